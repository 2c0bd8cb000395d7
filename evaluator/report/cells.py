"""How figures are written, wherever they are shown."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from typing import TypeAlias

from data_container.errors import InputError
from evaluator.compare import glossary
from evaluator.compare.labels import data_label, differences_of, labels_of
from evaluator.compare.paired import Difference
from evaluator.compare.timings import ranked_timings
from evaluator.report.document import Cell, Column, Fact, Facts, Mark, Row, Table
from evaluator.store.folder import TIMELINE
from evaluator.store.manifest import Manifest
from evaluator.store.run import Run, Unreadable
from evaluator.store.summary import Figures, look_up

NOTHING = "–"
THIN = "* marks an unsteady percentile: fewer than ten requests were slower."
AT_LEAST = "A time that falls on an expired or failed request is only known to be at least that."
INTERVALS = "Brackets hold the 95% interval."
CONFLICTS = "evidence conflicts"
NamedCells: TypeAlias = tuple[str, Sequence[Cell]]


def number_cell(
    value: float | None, form: str = ".2f", interval: tuple[float, float] | None = None
) -> Cell:
    """Writes a number with its interval, if it has one. None is a dash."""
    if value is None:
        return Cell(NOTHING)
    ends = interval_text(interval, form) if interval else ""
    return Cell(_number_text(value, form), value, interval, ends)


def count_cell(count: float | None) -> Cell:
    return number_cell(count, ",.0f")


def figure_cell(summary: Figures, path: str) -> Cell:
    """Writes the figure at a path of a summary, marked if it is unsteady or a lower bound."""
    value, interval = glossary.number_at(summary, path), glossary.interval_at(summary, path)
    cell = number_cell(value, glossary.term(path).form, interval)
    if value is not None and glossary.is_lower_bound(summary, path):
        cell.text, cell.at_least = f"at least {cell.text}", True
    if value is not None and _is_thin(summary, path):
        cell.aside = "*"
    return cell


def interval_text(interval: tuple[float, float], form: str) -> str:
    """Writes an interval by its ends, since it is seldom as long on both sides."""
    low, high = (_number_text(end, f"z{form.lstrip('+z')}") for end in interval)
    return f"[{low}, {high}]"


def p_text(p: float | None) -> str:
    return NOTHING if p is None else "<0.001" if p < 0.001 else f"{p:.3f}"


def _number_text(value: float, form: str) -> str:
    return format(value, form).replace("-", "−")


def footnotes(shown: Sequence[Cell]) -> str:
    """Explains the stars and the lower bounds among some cells."""
    needed = {THIN: any(c.aside == "*" for c in shown), AT_LEAST: any(c.at_least for c in shown)}
    return " ".join(note for note, is_needed in needed.items() if is_needed)


def _is_thin(summary: Figures, path: str) -> bool:
    """Whether a percentile has too few requests beyond it for a repeat to reproduce it."""
    place, _, name = path.rpartition(".")
    kind = place.partition("_by_request.")[2]
    thin = look_up(summary, f"thin_percentiles_by_request.{kind}" if kind else "thin_percentiles")
    return "_ms" in place and name in (thin or ())


def figure_table(title: str, columns: list[Column], rows: list[Row], note: str = "") -> Table:
    """Builds a table whose note ends with the footnotes that its columns and cells need."""
    caveats = glossary.caveats(column.key for column in columns if column.key)
    explained = " ".join([*caveats, footnotes([cell for row in rows for cell in row.cells])])
    return Table(title, columns, rows, f"{note.strip()} {explained}".strip())


def number_table(
    title: str, headings: Sequence[str], rows: Iterable[NamedCells], note: str = ""
) -> Table:
    """Builds a table whose first column names the rows, and whose others hold numbers."""
    columns = [Column(label, numeric=place > 0) for place, label in enumerate(headings)]
    return figure_table(title, columns, [Row([Cell(name), *own]) for name, own in rows], note)


def figure_column(path: str) -> Column:
    return Column(glossary.term(path).label, numeric=True, key=path)


def figure_facts(title: str, summary: Figures, paths: Iterable[str]) -> Facts:
    terms = ((glossary.term(path), figure_cell(summary, path)) for path in paths)
    facts = [
        Fact(term.label, cell, f"{term.meaning} {footnotes([cell])}".strip())
        for term, cell in terms
        if cell.value is not None
    ]
    return Facts(title, facts, prominent=True)


def mark_of(difference: Difference | None, path: str) -> Mark | None:
    better = glossary.term(path).better
    if not (difference and difference.significant and better):
        return None
    return "better" if difference.value * better > 0 else "worse"


def difference_cells(difference: Difference, path: str) -> list[Cell]:
    """Writes a difference, its interval and its p-value."""
    value, interval, form = difference.value, difference.interval, f"+z{glossary.term(path).form}"
    return [
        Cell(_number_text(value, form), value, interval, mark=mark_of(difference, path)),
        Cell(" to ".join(_number_text(end, form) for end in interval or ()) or NOTHING),
        Cell(p_text(difference.p), difference.p, aside=CONFLICTS * difference.conflicts),
    ]


def conflict_notes(path: str, other: str, differences: Mapping[str, Difference]) -> list[str]:
    """Names those whose difference from `other` the real ratings contradict."""
    names = ", ".join(label for label, each in differences.items() if each.conflicts)
    note = (
        f"{glossary.term(path).label}: the {CONFLICTS} on {names} against {other}. The real "
        "held-out ratings point the other way, so the difference is not significant."
    )
    return [note] if names else []


def group_notes(manifest: Manifest) -> list[str]:
    """Says how many people a run's groups rest on, and how accurate its judges are."""
    plan, judges, notes = manifest.plan, manifest.judges, []
    if plan.groups and plan.people_in_groups:
        groups = "group rests" if plan.groups == 1 else f"{plan.groups:,} groups rest"
        notes.append(f"The {groups} on {plan.people_in_groups:,} people.")
    if judges and judges.rmse:
        notes.append(
            "The two judges that estimate satisfaction have an RMSE of {factors:.3f} and "
            "{neighbours:.3f} on ratings that they were not fitted on. User and item biases alone "
            "have {biases:.3f}.".format(**judges.rmse)
        )
    return notes


def column_cells(summaries: Sequence[Figures], path: str) -> list[Cell]:
    """A figure of each run. The best is marked if any does worse."""
    column, better = [figure_cell(each, path) for each in summaries], glossary.term(path).better
    values = {cell.value for cell in column}
    scores = [value * better for value in values if value is not None]
    if better and len(scores) > 1:
        best = max(scores) * better
        for cell in column:
            cell.best = cell.value == best and not cell.at_least
    return column


def run_cells(shown: Sequence[Run], path: str, compared: Sequence[Run]) -> list[Cell]:
    """A figure of each run that is shown, with the best of those that may be ranked marked."""
    comparable = compared if path.startswith("metrics.") else ranked_timings(compared).runs
    ranked = dict(
        zip(comparable, column_cells([run.summary for run in comparable], path), strict=True)
    )
    return [ranked.get(run) or figure_cell(run.summary, path) for run in shown]


def settings_tables(labels: Mapping[Run, str]) -> list[Table]:
    """A table of every setting that differs between the runs, if any does."""
    if not (found := differences_of([*labels])):
        return []
    rows = [
        Row([Cell(label), *map(Cell, values)], run.id)
        for (run, label), *values in zip(labels.items(), *found.values(), strict=True)
    ]
    return [Table("Settings that differ", [Column("Recommender"), *map(Column, found)], rows)]


def meanings(paths: Iterable[str]) -> Facts:
    ways = {glossary.HIGHER: " Higher is better.", glossary.LOWER: " Lower is better."}
    terms = dict.fromkeys(map(glossary.term, paths))
    facts = [Fact(t.label, Cell(t.meaning + ways.get(t.better, ""))) for t in terms if t.meaning]
    return Facts("What the figures mean", facts)


def unranked_table(entries: Sequence[Run | Unreadable]) -> Table:
    """Lists runs with their status, and how far they have come or why they are not ranked."""
    labels, rows = labels_of([entry for entry in entries if isinstance(entry, Run)]), []
    for run in entries:
        if isinstance(run, Unreadable):
            rows.append(Row([Cell(run.id), Cell("unreadable"), Cell(run.reason)]))
            continue
        data = data_label(run.manifest.data.name, run.manifest.data.synthetic)
        details = progress_of(run) if run.state == "running" else run.why_unranked or ""
        rows.append(Row([Cell(labels[run], aside=data), Cell(run.state), Cell(details)], run.id))
    return Table("", [Column("Run"), Column("Status"), Column("Details")], rows)


def progress_of(run: Run) -> str:
    """Says how far a run in progress has come, and how long its phase will take at this speed."""
    try:
        samples = run.folder.table(TIMELINE).to_pylist()
    except InputError:
        samples = []
    if not samples:
        return "It is starting."
    last = samples[-1]
    first = next(each for each in samples if each["phase"] == last["phase"])
    text = f"Phase: {last['phase']}"
    if (share := last.get("phase_share")) is not None:
        text += f", {int(share * 100)}% done"
        if (gained := share - (first["phase_share"] or 0)) > 0:
            left_s = (1 - share) / gained * (last["elapsed_s"] - first["elapsed_s"])
            text += f", about {timedelta(seconds=round(left_s))} left"
    return f"{text}. So far {last['requests']:,} requests, {last['failures']:,} failed or late."
