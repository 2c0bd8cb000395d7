"""Curves against load, and the sections that describe a load or a live run."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from msgspec.structs import replace

from evaluator.compare import glossary
from evaluator.compare.labels import labels_without_pace, pace_conditions
from evaluator.report import cells, figures
from evaluator.report.document import Axis, Block, Cell, Column, Figure, Row, Section, Table, Text
from evaluator.report.text import slug
from evaluator.store.live_windows import last_windows
from evaluator.store.run import Run
from evaluator.store.summary import Capacity, CapacityTrial, Slowdown, look_up

_LISTS = "latency_ms_by_request.user_recommend.p99"
_MOST_WINDOWS, _MOST_TICKS = 360, 5
_TOTALS = ("events", "requests", "ratings_scored", "late_events", "malformed_events")


def load_curves(runs: Sequence[Run]) -> list[Section]:
    """Plots against load each recommender with valid runs of one plan at two loads or more."""
    sections = []
    for by, unit in (("rate", "User-steps a second"), ("speed", "Times real time")):
        if lines := _lines(runs, by):
            paths = [glossary.metric_path("user", name) for name in (f"ndcg@{runs[0].k}", "rmse")]
            paths += [_LISTS, "staleness.events.p99"]
            summaries = [run.summary for line in lines.values() for run in line.values()]
            paths = [p for p in paths if any(look_up(each, p) is not None for each in summaries)]
            plots = (_against_load(lines, path, by, unit) for path in paths)
            table = _load_table(lines, [*paths, "requests.failed", "requests.late"], unit)
            blocks: list[Block] = [table, *(plot for plot in plots if plot.series)]
            sections.append(Section(f"Against load ({by})", blocks))
    return sections


def load_sections(run: Run) -> list[Section]:
    if not (summary := run.summary):
        return [Section("Load", [Text("No timings have been saved yet.")])]
    paths = ["capacity.rate", "throughput.requests_per_s", "latency_ms.p50", "latency_ms.p99"]
    paths += ["latency_ms.max", "service_ms.p99", "lateness_ms.p99", *glossary.COUNTS]
    blocks: list[Block] = [cells.figure_facts("", summary, [*paths, *glossary.SPEED[-2:]])]
    if curve := summary.latency_curve:
        figure = figures.latency("Latency by percentile", {"": curve})
        blocks.append(replace(figure, wide=True))
    if failure := summary.first_failure:
        blocks.append(Text(f"The first failure: {failure}"))
    sections = [Section("Load", blocks)]
    if slowdown := summary.slowdown:
        sections.append(Section("In alternating turns", [_slowdown_table(slowdown)]))
    if capacity := summary.capacity:
        sections.append(Section("Capacity search", [*_capacity(capacity, summary.partial)]))
    return sections


def live_sections(run: Run) -> list[Section]:
    windows = [each for each in last_windows(run.folder.path, _MOST_WINDOWS) if each.figures]
    if not windows:
        return [Section("", [Text("No window has been scored yet.")])]
    scores = [glossary.metric_path("user", name) for name in (f"ndcg@{run.k}", "rmse")]
    predicts = "predict" in run.manifest.plan.settings.tasks
    totals = [f"live.{name}" for name in _TOTALS if predicts or name != "ratings_scored"]
    blocks: list[Block] = [cells.figure_facts("", run.summary, totals)]
    if problem := windows[-1].totals.first_malformed:
        blocks.append(Text(f"The first malformed event: {problem}"))
    paths = [
        *scores,
        glossary.metric_path("user", glossary.FALLBACK),
        "latency_ms.p50",
        "latency_ms.p99",
    ]
    plots: list[Block] = []
    for path in paths:
        scored = [cells.figure_cell(each.figures, path.replace(".user.", ".")) for each in windows]
        if any(cell.value is not None for cell in scored):
            series = figures.series_of("", (each.ended for each in windows), scored)
            x, title = Axis("End of the window, UTC", "time"), f"{_name(path)} by window"
            note = "The band is the 95% interval." * bool(series.intervals) + _cut_off(scored)
            plots.append(Figure(slug(title), title, x, _axis_of(path), [series], note))
    latest = Section("Latest requests", [cells.figure_facts("", run.summary, paths), *plots])
    return [latest, Section("The whole stream", blocks)]


def _name(path: str) -> str:
    """Names a figure without its unit."""
    return glossary.term(path).label.partition(",")[0]


def _lines(runs: Sequence[Run], by: str) -> dict[str, dict[float, Run]]:
    """The newest run at each load, for each recommender and all its other settings."""
    oldest_first = sorted(runs, key=lambda run: run.manifest.started)
    paces = {run: pace for run in oldest_first if (pace := run.manifest.pace) and getattr(pace, by)}
    mixed = len(set(map(pace_conditions, paces.values()))) > 1
    lines: dict[str, dict[float, Run]] = defaultdict(dict)
    for run, label in labels_without_pace([*paces], unique=False).items():
        conditions = f", {pace_conditions(paces[run])}" if mixed else ""
        lines[label + conditions][getattr(paces[run], by)] = run
    return {label: dict(sorted(line.items())) for label, line in lines.items() if len(line) > 1}


def _against_load(lines: dict[str, dict[float, Run]], path: str, by: str, unit: str) -> Figure:
    series, shown = [], []
    for name, line in lines.items():
        own = [cells.figure_cell(run.summary, path) for run in line.values()]
        if any(cell.value is not None for cell in own):
            series.append(figures.series_of(name, line, own))
            shown += own
    label = glossary.term(path).label
    y_axis = Axis(f"{label} (log scale)", "log") if path == _LISTS else _axis_of(path)
    loads = sorted({load for line in lines.values() for load in line})
    x_axis = Axis(f"{unit} (log scale)", "log", ticks=loads if len(loads) <= _MOST_TICKS else [])
    title = f"{_name(path)} against load"
    note = "The intervals are 95%." if path.startswith("metrics") else _cut_off(shown)
    return Figure(slug(f"{title} {by}"), title, x_axis, y_axis, series, note)


def _cut_off(plotted: Iterable[Cell]) -> str:
    """The note for a figure in which some point is only a lower bound."""
    return cells.AT_LEAST * any(cell.at_least for cell in plotted)


def _axis_of(path: str) -> Axis:
    """Makes an axis that starts at zero, except for RMSE, which that would flatten."""
    return Axis(glossary.term(path).label, from_zero=not path.endswith(".rmse"))


def _load_table(lines: dict[str, dict[float, Run]], paths: list[str], unit: str) -> Table:
    rows = []
    for name, line in lines.items():
        for load, run in line.items():
            measured = (cells.figure_cell(run.summary, path) for path in paths)
            rows.append(Row([Cell(name), cells.number_cell(load, ",g"), *measured], run.id))
    columns = [Column("Recommender"), Column(unit, numeric=True), *map(cells.figure_column, paths)]
    note = f"{cells.INTERVALS} Latency is of users' lists, from their scheduled time."
    return cells.figure_table("Accuracy, latency and staleness", columns, rows, note)


def _slowdown_table(slowdown: Slowdown) -> Table:
    rows = [(name, [Cell(str(each), each.value)]) for name, each in slowdown.latency.items()]
    note = f"Against {slowdown.against}. The intervals hold together at 95%. {slowdown.doubt or ''}"
    return replace(cells.number_table("", ("Latency", "Times as long"), rows, note), wide=False)


def _finding(capacity: Capacity, unfinished: bool) -> str:
    objective = f"{capacity.objective} ms"
    held = max((each.rate or 0 for each in capacity.trials if each.holds), default=None)
    if unfinished:
        doubt = "The search did not finish"
    elif capacity.limited_by_harness:
        doubt = "The harness could not keep to the next rate"
    elif held:
        return f"{objective} holds up to {rate_text(held)} requests a second."
    else:
        return f"No rate was found at which {objective} holds."
    so_far = f" {objective} held at {rate_text(held)} requests a second." if held else ""
    return f"{doubt}, so the capacity is not known.{so_far}"


def _capacity(capacity: Capacity, unfinished: bool) -> Iterator[Block]:
    objective, trials = capacity.objective, capacity.trials
    percentile, _, bound = objective.partition("<")
    yield Text(_finding(capacity, unfinished))
    path = f"latency_ms.{percentile}"
    paths = ["throughput.requests_per_s", path, "requests.failed", "requests.late"]
    paced = sorted((each for each in trials if each.rate), key=lambda each: each.rate or 0)
    rows = []
    for each in [*paced, *(each for each in trials if not each.rate)]:
        rate = Cell(rate_text(each.rate), each.rate) if each.rate else Cell("flat out")
        measured = (cells.figure_cell(each, name) for name in paths)
        rows.append(Row([rate, Cell(_verdict(each)), *measured, Cell(each.reason)]))
    columns = [Column("Rate"), Column("Verdict"), *map(cells.figure_column, paths), Column("Why")]
    note = "In an invalid trial, which is repeated once, the harness sent too late or was paused."
    valid = [each for each in paced if each.valid]
    yield cells.figure_table("Trials", columns, rows, note)
    if valid:
        plotted = [cells.figure_cell(each, path) for each in valid]
        note = f"The level line is the bound. Invalid trials are left out. {_cut_off(plotted)}"
        yield Figure(
            "latency-against-rate",
            "Latency against rate",
            Axis("Requests a second", from_zero=True),
            Axis(glossary.term(path).label, from_zero=True, reference=float(bound)),
            [figures.series_of("", (each.rate or 0 for each in valid), plotted)],
            note.strip(),
            wide=True,
        )


def rate_text(rate: float) -> str:
    """Writes a rate with three digits or more, which tell apart any two that a search tries."""
    return f"{rate:,.0f}" if rate >= 100 else f"{rate:.3g}"


def _verdict(trial: CapacityTrial) -> str:
    if not trial.valid:
        return "invalid"
    return "holds" if trial.holds else "fails" if trial.rate else ""
