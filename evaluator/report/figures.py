"""What each figure plots."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from msgspec.structs import replace

from evaluator.compare import glossary
from evaluator.compare.paired import Difference
from evaluator.compare.timings import ranked_timings
from evaluator.report.cells import NamedCells, figure_cell
from evaluator.report.document import Axis, Cell, Figure, Series, Style
from evaluator.report.text import slug
from evaluator.store.folder import TIMELINE
from evaluator.store.run import Run

MOST_SERIES = 8
_PERCENTILES = ["0", "90", "99", "99.9", "99.99", "99.999", "99.9999", "99.99999", "99.999999"]
_TIMELINE = {
    "requests_per_s": ("Requests", "Requests a second"),
    "events_per_s": ("Events applied", "Events a second"),
    "lag": ("Lag", "Events not yet applied"),
    "cpu_cores": ("CPU", "Cores in use"),
    "memory_mb": ("Memory", "Resident memory, MB"),
}


def series_of(
    label: str, x: Iterable[float], cells: Sequence[Cell], style: Style = "line"
) -> Series:
    """Plots the numbers behind some cells, with their intervals."""
    intervals = [cell.interval for cell in cells]
    return Series(label, [*x], [cell.value for cell in cells], intervals * any(intervals), style)


def by_category(
    name: str,
    title: str,
    x: Axis,
    y_label: str,
    plotted: Iterable[NamedCells],
    style: Style = "bars",
) -> Figure:
    """Plots series that each have a cell for every category of `x`."""
    series = [series_of(label, range(len(own)), own, style) for label, own in plotted]
    return Figure(name, title, x, Axis(y_label, from_zero=True), series)


def pareto_front(points: Mapping[Run, tuple[float, float]], better: int) -> list[Run]:
    """Finds the (cost, score) points that no other beats on one and matches on the other."""
    front: list[Run] = []
    for run in sorted(points, key=lambda run: (points[run][0], -better * points[run][1])):
        last = points[front[-1]] if front else None
        if not last or points[run] == last or better * (points[run][1] - last[1]) > 0:
            front.append(run)
    return front


def trade_off(
    labels: Mapping[Run, str], segment: str, metric: str, unnamed: Collection[Run] = ()
) -> Figure:
    """Plots accuracy against latency, with a Pareto front of the runs that may be ranked.

    The front's runs are named first, the most accurate of them foremost, and then the others.
    Those in `unnamed` are only dots, but still count for the front.
    """
    path, kind = glossary.metric_path(segment, metric), glossary.requests_behind(segment, metric)
    term, points, cost_path = glossary.term(path), {}, f"latency_ms_by_request.{kind}.p99"
    for run in labels:
        cost = glossary.number_at(run.summary, cost_path)
        if cost and (score := glossary.number_at(run.summary, path)) is not None:
            points[run] = cost, score

    def series(label: str, runs: Sequence[Run]) -> Series:
        x, y = [points[run][0] for run in runs], [points[run][1] for run in runs]
        return Series(label, x, list(y), style="points", muted=True)

    timed, note = ranked_timings(labels)
    cut_off = {run for run in points if glossary.is_lower_bound(run.summary, cost_path)}
    ranked = {run: points[run] for run in timed if run in points and run not in cut_off}
    if len(ranked) == 1 < len(points):
        # Alone on a front, it would seem to have beaten the others.
        ranked = {}
    names = {run: labels[run] + " (at least this slow)" * (run in cut_off) for run in points}
    # One run stands for all that share its place on the front.
    front = list({points[run]: run for run in reversed(pareto_front(ranked, term.better))}.values())
    chosen = [run for run in dict.fromkeys([*front, *points]) if run not in unnamed]
    named = {run: series(names[run], [run]) for run in points if run in chosen[:MOST_SERIES]}
    for run, each in named.items():
        each.muted, each.intervals = False, [glossary.interval_at(run.summary, path)]
    plotted = [*named.values(), series("Other runs", [run for run in points if run not in named])]
    if front:
        plotted.append(replace(series("Pareto front", front[::-1]), style="front"))
        note = f"No ranked run is both faster and more accurate than one on the front. {note}"
    return Figure(
        "accuracy-against-latency",
        "Accuracy against latency",
        Axis(f"{glossary.term(cost_path).label} (log scale)", "log"),
        Axis(f"{term.label}, {glossary.segment_label(segment).lower()}"),
        plotted,
        f"Bars are 95% intervals. {note}".strip(),
        wide=True,
    )


def differences(
    found: Mapping[Run, Difference], labels: Mapping[Run, str], baseline: Run, path: str
) -> Figure:
    term, (segment, _) = glossary.term(path), glossary.metric_of(path)
    x, intervals = [each.value for each in found.values()], [d.interval for d in found.values()]
    return Figure(
        slug(f"difference {segment} {term.label}"),
        f"{glossary.segment_label(segment)}: {term.label} against {labels[baseline]}",
        Axis(f"Difference in {term.label}", reference=0),
        Axis(categories=[labels[run] for run in found]),
        [Series("", x, list(range(len(x))), intervals, "points")],
        f"{'Right' if term.better > 0 else 'Left'} of the line is better. "
        "Bars are 95% intervals, each on its own.",
    )


def accuracy_over_time(labels: Mapping[Run, str]) -> list[Figure]:
    series: dict[str, list[Series]] = {}
    for run, label in labels.items():
        for metric, periods in run.curves().accuracy.items():
            x, y = [each.time for each in periods], [each.value for each in periods]
            intervals = [each.interval for each in periods] if len(labels) == 1 else []
            if len(periods) > 1:
                series.setdefault(metric, []).append(Series(label, x, list(y), intervals))
    band = " The band is the 95% interval." if len(labels) == 1 else ""
    return [
        Figure(
            slug(f"{metric} over time"),
            f"{glossary.term(metric).label} over the stream",
            Axis("Time in the data, UTC", "time"),
            Axis(f"{glossary.term(metric).label}, users"),
            lines,
            f"Each point stands for about the same number of requests.{band}",
        )
        for metric, lines in series.items()
    ]


def by_segment(run: Run, title: str, segments: Sequence[str], metrics: Sequence[str]) -> Figure:
    plotted = []
    for metric in metrics:
        scores = [figure_cell(run.summary, glossary.metric_path(s, metric)) for s in segments]
        plotted.append((glossary.term(metric).label if len(metrics) > 1 else "", scores))
    x = Axis(categories=[glossary.segment_label(segment) for segment in segments])
    figure = by_category(slug(title), title, x, glossary.term(metrics[0]).label, plotted)
    return replace(figure, note="Lines are 95% intervals.")


def latency(title: str, curves: Mapping[str, Sequence[tuple[float, float]]]) -> Figure:
    series = [
        Series(label, [nines for nines, _ in curve], [ms for _, ms in curve])
        for label, curve in curves.items()
    ]
    reach = max((nines for each in series for nines in each.x), default=0)
    x = Axis("Percentile", categories=_PERCENTILES[: int(reach) + 1])
    note = (
        "An expired or failed request is drawn at its deadline or timeout, and took at least that."
    )
    return Figure(slug(title), title, x, Axis("Latency, ms (log scale)", "log"), series, note)


def timeline(run: Run) -> list[Figure]:
    """Plots against time each measure that ever rose above zero."""
    if not run.folder.has(TIMELINE):
        return []
    table = run.folder.table(TIMELINE)
    with run.folder.reading(TIMELINE):
        x = table["elapsed_s"].to_pylist()
    return [
        Figure(
            slug(f"{title} over time"),
            title,
            Axis("Time since the start, s", from_zero=True),
            Axis(unit, from_zero=True),
            [Series("", x, table[name].to_pylist())],
        )
        for name, (title, unit) in _TIMELINE.items()
        if name in table.column_names and any(table[name].to_pylist())
    ]
