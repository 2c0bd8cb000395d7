"""The report that sets runs of one plan side by side."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence

from data_container.errors import InputError
from evaluator.compare import glossary
from evaluator.compare.labels import context_of, labels_of
from evaluator.compare.paired import against
from evaluator.compare.plans import require_one_plan
from evaluator.compare.timings import ranked_timings
from evaluator.report import cells, figures
from evaluator.report.document import (
    Block,
    Cell,
    Column,
    Document,
    Figure,
    Row,
    Section,
    Table,
    Text,
)
from evaluator.report.leaders import verdict_on
from evaluator.report.load_report import load_curves
from evaluator.report.run_report import (
    accuracy_figures,
    overview,
    page_headline,
    speed_figures,
    warnings_of,
)
from evaluator.report.text import slug
from evaluator.scoring.scores import SESSION_START
from evaluator.store.run import Run, Unreadable, ranked

_MOST_COLUMNS = 6


def compare(
    entries: Sequence[Run | Unreadable],
    baseline: Run | None = None,
    metrics: Collection[str] = (),
    first: tuple[str, str] | None = None,
    labels: Mapping[Run, str] | None = None,
) -> Document:
    """Builds the report that compares runs.

    Each is tested against the baseline, or else the first run. `metrics` may hold names, or `all`.
    `first` is a segment and a metric to put before the others, and `labels` name the runs.
    """
    runs = ranked(entries)
    require_one_plan(runs)
    document = Document("Comparison" if len(runs) > 1 else "Report", [])
    document.runs = [
        each.summary.as_json() for each in entries if isinstance(each, Run) and each.summary
    ]
    if runs:
        comparison = _Comparison(runs, baseline or runs[0], metrics, first, labels)
        document.sections = [part for part in comparison.sections() if part.blocks]
        document.context = context_of([*comparison.labels])
        document.warnings = warnings_of(comparison.labels)
    unranked = [e for e in entries if isinstance(e, Run) and e not in runs and not e.fault]
    for run in unranked:
        own = overview(run)
        for figure in own.blocks(Figure):
            figure.id += f"-{slug(run.id)}"
        blocks = [block for section in own.sections for block in section.blocks]
        document.sections.append(Section(f"{own.title} · {own.context}", blocks))
        document.warnings = list(dict.fromkeys(document.warnings + own.warnings))
    if apart := [entry for entry in entries if entry not in runs and entry not in unranked]:
        document.sections.append(Section("Set apart", [cells.unranked_table(apart)]))
    return document


class _Comparison:
    def __init__(
        self,
        runs: list[Run],
        baseline: Run,
        wanted: Collection[str],
        first: tuple[str, str] | None,
        labels: Mapping[Run, str] | None,
    ) -> None:
        self._runs = [baseline, *(run for run in runs if run is not baseline)]
        self._baseline, self._summaries = baseline, [run.summary for run in self._runs]
        self.labels = {run: labels[run] for run in self._runs} if labels else labels_of(self._runs)
        self._paths = self._choose(wanted, first)
        paths = [path for each in self._paths.values() for path in each]
        found = against(baseline, self._runs, [*map(glossary.metric_of, paths)])
        self._differences = dict(zip(paths, found, strict=True))

    def sections(self) -> list[Section]:
        speed = [*glossary.SPEED, "requests.failed", "requests.late"]
        paced = any(run.manifest.pace for run in self._runs)
        speed += glossary.PACED[2:] if paced else ()
        paired = [run for run in self._runs if any(run in d for d in self._differences.values())]
        note = "Latency is over all the requests that a run was sent"
        note += ", or in a paced run over its lists, from their scheduled time." if paced else "."
        note += f" {ranked_timings(self._runs).note}"
        verdict = verdict_on(self.labels, self._differences)
        return [
            Section("", [Text(verdict)] if verdict else []),
            Section("Accuracy", [*self._accuracy_tables()]),
            Section("", [*cells.settings_tables(self.labels)]),
            Section("Speed and cost", [self._table("", speed, note)]),
            *load_curves(self._runs),
            Section("Figures", [*self._figures()]),
            Section("Paired differences", [self._differences_table(run) for run in paired]),
            Section("", [cells.meanings([*self._differences, *speed])]),
        ]

    def _choose(
        self, wanted: Collection[str], first: tuple[str, str] | None
    ) -> dict[str, list[str]]:
        """The paths of the metrics to show, by segment."""
        found = glossary.measured_by_segment(self._summaries)
        names = dict.fromkeys(name for each in found.values() for name in each)
        if unknown := [name for name in wanted if name not in names and name != "all"]:
            raise InputError(
                f"These runs have no metric {unknown[0]!r}. Choose from all, {', '.join(names)}."
            )
        k, shown = self._baseline.k, dict(found)
        if "all" not in wanted:
            usual = "user", "known_user", "new_user", "group", *[SESSION_START] * bool(first)
            shown = {
                segment: list(wanted or glossary.headline(segment, k))
                for segment in found
                if wanted or segment in usual
            }
        if first:
            segment, metric = first
            own = shown.pop(segment, []) * bool(wanted)
            shown = {segment: [metric, *page_headline(segment, k), *own], **shown}
        found = {s: [n for n in each if n in found.get(s, ())] for s, each in shown.items()}
        return {
            segment: [
                glossary.metric_path(segment, name)
                for name in dict.fromkeys(chosen + glossary.beside_scores(self._summaries, segment))
            ]
            for segment, chosen in found.items()
            if chosen
        }

    def _accuracy_tables(self) -> Iterator[Table]:
        note = cells.INTERVALS
        if len(self._runs) > 1:
            note += (
                " The best is bold. ▲ is significantly better and ▼ significantly worse than "
                f"{self.labels[self._baseline]} (paired, Holm-corrected within a metric, p < 0.05)."
            )
        for segment, paths in self._paths.items():
            width = math.ceil(len(paths) / math.ceil(len(paths) / _MOST_COLUMNS))
            for first in range(0, len(paths), width):
                title = glossary.segment_label(segment)
                shown = paths[first : first + width]
                notes = [note, *self._group_notes(segment), *self._conflicts(shown)]
                yield self._table(title, shown, " ".join(notes))

    def _group_notes(self, segment: str) -> list[str]:
        notes = (note for run in self._runs for note in cells.group_notes(run.manifest))
        return list(dict.fromkeys(notes)) if segment == "group" else []

    def _conflicts(self, paths: Sequence[str]) -> Iterator[str]:
        for path in paths:
            found = {self.labels[run]: each for run, each in self._differences[path].items()}
            yield from cells.conflict_notes(path, self.labels[self._baseline], found)

    def _table(self, title: str, paths: Sequence[str], note: str) -> Table:
        rows = [Row([Cell(self.labels[run])], run.id) for run in self._runs]
        for path in paths:
            column = cells.run_cells(self._runs, path, self._runs)
            for run, row, cell in zip(self._runs, rows, column, strict=True):
                cell.mark = cells.mark_of(self._differences.get(path, {}).get(run), path)
                row.cells.append(cell)
        columns = [Column("Recommender"), *map(cells.figure_column, paths)]
        return cells.figure_table(title, columns, rows, note)

    def _differences_table(self, run: Run) -> Table:
        rows = []
        for segment, paths in self._paths.items():
            for path in paths:
                if difference := self._differences[path].get(run):
                    name = f"{glossary.segment_label(segment)}: {glossary.term(path).label}"
                    rows.append((name, cells.difference_cells(difference, path)))
        title = f"{self.labels[run]} minus {self.labels[self._baseline]}"
        note = "p is Holm-corrected within a metric; the intervals are not."
        table = cells.number_table(title, ("Metric", "Difference", "95% interval", "p"), rows, note)
        table.wide = False
        return table

    def _figures(self) -> Iterator[Block]:
        if len(self._runs) == 1:
            yield from (*accuracy_figures(self._baseline), *speed_figures(self._baseline))
            return
        directed = [path for path in self._differences if glossary.term(path).better]
        if directed:
            yield figures.trade_off(self.labels, *glossary.metric_of(directed[0]))
        for segment in dict.fromkeys([*[*self._paths][:1], "user", "group"]):
            own = [path for path in directed if path in self._paths.get(segment, ())]
            others = [p for p in own if p.endswith(".rmse") or ".satisfaction@" in p]
            for path in dict.fromkeys([*own[:1], *others]):
                if found := self._differences[path]:
                    yield figures.differences(found, self.labels, self._baseline, path)
        if len(self._runs) <= figures.MOST_SERIES:
            yield from figures.accuracy_over_time(self.labels)[:1]
            yield from self._latency()

    def _latency(self) -> Iterator[Figure]:
        """Plots the latency of the first kind of request that every run was sent."""
        curves = {label: run.curves().latency_ms for run, label in self.labels.items()}
        for kind in self._baseline.curves().latency_ms:
            if all(kind in each for each in curves.values()):
                title = f"Latency of {glossary.requests_label(kind).lower()}"
                yield figures.latency(title, {label: each[kind] for label, each in curves.items()})
                return
