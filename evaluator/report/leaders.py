"""The verdict that opens a comparison: who leads, and whom the data cannot tell from the leader."""

from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, TypeAlias

from msgspec.structs import replace

from evaluator.compare import glossary
from evaluator.compare.paired import Difference, against, paired, tied_with_best
from evaluator.report.document import Axis, Cell, Document, Figure, Series, Table, Text
from evaluator.report.text import slug
from evaluator.store.run import Run, ranked

_Marked: TypeAlias = Mapping[str, Mapping[Run, Difference]]
_MOST_NAMED = 6
_PREFERRED = ("satisfaction", "ndcg")


class _Score(NamedTuple):
    label: str
    value: float
    tied: bool
    """Whether it is not significantly different from the best."""


def verdict_on(labels: Mapping[Run, str], marked: _Marked | None = None) -> str:
    """Says who leads among runs. It is empty unless two complete runs of one plan have a score.

    The first run is the baseline. `marked` has the tests that a table shows, by metric's path,
    and the verdict is then on the main ones of those metrics.
    """
    runs = ranked([*labels])
    if len(runs) < 2 or len({run.manifest.plan.fingerprint for run in runs}) > 1:
        return ""
    measured = [
        path
        for path in marked or glossary.headline_paths(runs[0].k)
        if sum(glossary.interval_at(run.summary, path) is not None for run in runs) > 1
    ]
    if marked and not _main(measured):
        return verdict_on(labels)
    tested = {path: _tested(runs, labels, path, marked or {}) for path in _main(measured)}
    return " ".join(_sentence(path, scores) for path, scores in tested.items())


def _main(paths: Iterable[str]) -> list[str]:
    """The one metric that stands for users, and the one for groups."""
    directed = [path for path in paths if glossary.term(path).better]
    main = []
    for segment in ("user", "group"):
        own = [path for path in directed if glossary.metric_of(path)[0] == segment]
        # Cut-offs come in rising order, and the largest is the headline.
        preferred = [path for name in _PREFERRED for path in own[::-1] if f".{name}@" in path]
        main += (preferred or own)[:1]
    return main


def _tested(
    runs: Sequence[Run], labels: Mapping[Run, str], path: str, marked: _Marked
) -> list[_Score]:
    metric, better = glossary.metric_of(path), glossary.term(path).better
    values = {run: v for run in runs if (v := glossary.number_at(run.summary, path)) is not None}
    leaders = sorted(values, key=lambda run: -better * values[run])
    tied = set(tied_with_best(leaders, len(leaders), lambda a, b: paired(a, b, *metric)))
    # A pair with the baseline keeps the test behind its ▲ or ▼, which corrects for fewer pairs.
    for run, difference in (marked.get(path) or against(runs[0], runs, [metric])[0]).items():
        if difference.significant and leaders[0] in (run, runs[0]):
            tied -= {run, runs[0]}
    return [_Score(labels[run], values[run], run in tied) for run in leaders]


def _sentence(path: str, scores: Sequence[_Score]) -> str:
    term, (segment, _) = glossary.term(path), glossary.metric_of(path)
    scores = sorted(scores, key=lambda each: -term.better * each.value)
    best = scores[0].value
    first = [each.label for each in scores if each.value == best]
    close = [each.label for each in scores[len(first) :] if each.tied]
    behind = [each.label for each in scores[len(first) :] if not each.tied]
    verb = "leads" if len(first) == 1 else "share the lead" if close or behind else "are level"
    sentence = (
        f"For {glossary.segment_label(segment).lower()}, {_listed(first)} {verb} "
        f"on {term.label} ({best:{term.form}})"
    )
    if behind:
        sentence += f", significantly ahead of {_listed(behind)}"
    if close:
        sentence += "; the data" if behind else ", but not significantly: the data"
        sentence += f" cannot tell {'it' if len(first) == 1 else 'them'} from {_listed(close)}"
    return f"{sentence}."


def _listed(labels: list[str]) -> str:
    """Joins labels as a sentence does. One with a comma is quoted, or it would read as two."""
    labels = [f"“{label}”" if "," in label else label for label in labels]
    if len(labels) > _MOST_NAMED:
        labels = [*labels[: _MOST_NAMED - 1], f"{len(labels) - _MOST_NAMED + 1:,} others"]
    return " and ".join(filter(None, [", ".join(labels[:-1]), labels[-1]]))


def with_verdicts(document: Document) -> Document:
    """Gives each section of an experiment its verdict and figures, read from its own tables."""
    sections = []
    for number, section in enumerate(document.sections, 1):
        columns = {
            column.key: [(row.cells[0].text, row.cells[place]) for row in table.rows]
            for table in section.blocks
            if isinstance(table, Table)
            for place, column in enumerate(table.columns)
            if column.key and column.key.startswith("metrics.")
        }
        sentences, figures = [], []
        for path in _main(p for p, own in columns.items() if any(c.interval for _, c in own)):
            shown = [(label, cell) for label, cell in columns[path] if cell.value is not None]
            scores = [_Score(label, c.value or 0, c.mark == "tied") for label, c in shown]
            sentences += [_sentence(path, scores)] * (len(scores) > 1)
            figures.append(_figure(f"{number} {section.title}", section.title, path, shown))
        if sentences and len(document.sections) > 1:
            sentences.insert(0, f"{section.title}:")
        verdict = [Text(" ".join(sentences))] if sentences else []
        sections.append(replace(section, blocks=[*verdict, *section.blocks, *figures]))
    return replace(document, sections=sections)


def _figure(name: str, title: str, path: str, shown: list[tuple[str, Cell]]) -> Figure:
    term, (segment, metric) = glossary.term(path), glossary.metric_of(path)
    shown = sorted(shown, key=lambda each: -term.better * (each[1].value or 0))
    x, intervals = [cell.value or 0 for _, cell in shown], [cell.interval for _, cell in shown]
    return Figure(
        slug(f"{name} {segment} {metric}"),
        f"{glossary.segment_label(segment)}: {term.label} · {title}",
        Axis(f"{term.label} ({'higher' if term.better > 0 else 'lower'} is better)"),
        Axis(categories=[label for label, _ in shown]),
        [Series("", x, list(range(len(x))), intervals, "points")],
        "Points are means over the seeds, and bars are 95% intervals. The tests are paired, so "
        "two whose bars overlap may still differ significantly.",
    )
