"""The sections that describe one run."""

import shlex
from collections.abc import Iterator, Mapping
from typing import Any

import msgspec

from evaluator.compare import glossary
from evaluator.compare.labels import context_of, labels_of
from evaluator.compare.plans import plan_options
from evaluator.compare.settings import as_text, leaves
from evaluator.report import cells, figures
from evaluator.report.document import (
    Block,
    Cell,
    Code,
    Document,
    Fact,
    Facts,
    Figure,
    Section,
    Table,
    Text,
)
from evaluator.report.load_report import live_sections, load_sections
from evaluator.report.text import without_colours
from evaluator.scoring.scores import SESSION_START
from evaluator.store.folder import LOG
from evaluator.store.run import Run

_LOG_KB = 64


def describe(run: Run, sections: list[Section]) -> Document:
    labels = labels_of([run])
    status = cells.progress_of(run) if run.state == "running" else run.fault
    warnings = [f"This run is {run.state}. {status}"] if status else []
    summaries = [run.summary.as_json()] if run.summary else []
    return Document(
        labels[run], sections, context_of([run]), warnings + warnings_of(labels), summaries
    )


def overview(run: Run) -> Document:
    """Builds the report of a load or a live run, which is not compared with others."""
    own = accuracy if run.manifest.kind == "live" else load_sections
    return describe(run, own(run))


def warnings_of(labels: Mapping[Run, str]) -> list[str]:
    warnings = []
    for run, label in labels.items():
        if run.manifest.data.synthetic:
            warnings.append("The data is synthetic, so the scores say nothing about real users.")
        if run.rescored:
            warnings.append("These runs were scored again, so they differ from the stored scores.")
        warnings += run.manifest.plan.notes
        warnings += [f"{label}: {note}" for note in notes_of(run)]
    return list(dict.fromkeys(warnings))


def notes_of(run: Run) -> list[str]:
    """What a reader should know about how the run went and what it answered."""
    manifest = run.manifest
    on_lists = run.summary.notes if run.summary else []
    notes = [*manifest.notes, *on_lists, manifest.disturbed]
    return list(dict.fromkeys(filter(None, notes)))


def accuracy(run: Run) -> list[Section]:
    if run.manifest.kind == "live":
        return [*live_sections(run), *_failure_sections(run)]
    if run.manifest.status != "complete" or not _segments(run, ""):
        return [Section("", [Text("Only a complete run of a plan has scores.")])]
    tables = [_scores_table(run, kind) for kind in ("user", "group") if _segments(run, kind)]
    found = glossary.measured_by_segment([run.summary]).values()
    meanings = cells.meanings(
        name for names in found for name in names if "@" not in name or name.endswith(f"@{run.k}")
    )
    return [
        *_headlines(run),
        *_failure_sections(run),
        Section("Figures", [*accuracy_figures(run)]),
        Section("Every score", [*tables, meanings]),
    ]


def _headlines(run: Run) -> Iterator[Section]:
    for segment in ("user", "group"):
        names = [*page_headline(segment, run.k), glossary.FALLBACK]
        paths = [glossary.metric_path(segment, name) for name in names]
        if (facts := cells.figure_facts("", run.summary, paths)).facts:
            caveats = glossary.caveats(p for p in paths if glossary.number_at(run.summary, p))
            notes = (Text(caveat, faint=True) for caveat in caveats)
            yield Section(glossary.segment_label(segment), [facts, *notes])


def page_headline(segment: str, k: int) -> list[str]:
    """Lists the six metrics that stand for a segment on the dashboard."""
    beyond = [] if "group" in segment else [f"novelty@{k}", f"diversity@{k}"]
    return [name for name in glossary.headline(segment, k) if name != "mae"] + beyond


def accuracy_figures(run: Run) -> Iterator[Figure]:
    yield from figures.accuracy_over_time({run: ""})
    ndcg = f"ndcg@{run.k}"
    served = [ndcg, f"mean_member_{ndcg}", f"worst_member_{ndcg}"]
    for title, segments, choices in (
        ("Known and new users", _segments(run, "_user") + _segments(run, SESSION_START), [ndcg]),
        ("Groups by size", _segments(run, "group_of_"), served),
    ):
        if segments:
            found = glossary.measured([run.summary], segments[0])
            metrics = [name for name in choices if name in found] or found[:1]
            yield figures.by_segment(run, title, segments, metrics)


def speed(run: Run) -> list[Section]:
    if run.manifest.kind == "load" and run.summary:
        over_time = Section("Over time", [*figures.timeline(run)])
        return [*load_sections(run), *_failure_sections(run), over_time]
    paced = glossary.PACED if run.manifest.pace else ()
    facts = cells.figure_facts("", run.summary, [*glossary.SPEED, *paced])
    blocks: list[Block] = [facts, *speed_figures(run)]
    if not run.summary:
        return [Section("", [Text("No answers have been saved yet."), *blocks[1:]])]
    return [Section("", blocks), Section("Requests", [_latency_table(run), *_failures(run)])]


def speed_figures(run: Run) -> Iterator[Figure]:
    over_time = figures.timeline(run)
    saved = run.manifest.kind == "run" and run.summary and run.state != "running"
    if saved and (curves := run.curves().latency_ms):
        named = {glossary.requests_label(kind): curve for kind, curve in curves.items()}
        figure = figures.latency("Latency by percentile", named)
        figure.wide = len(over_time) % 2 == 0
        yield figure
    yield from over_time


def settings(run: Run) -> list[Section]:
    manifest = run.manifest
    launch = {
        "id": run.id,
        "started": manifest.started,
        "recommender": manifest.recommender,
        "transport": manifest.transport,
        "feed": manifest.feed,
        "image": manifest.image_id,
        "pace": msgspec.to_builtins(manifest.pace),
        "info": manifest.info,
    }
    sizes = msgspec.structs.asdict(manifest.plan)
    sizes = {name: size for name, size in sizes.items() if name not in ("settings", "notes", "cut")}
    blocks: list[Block] = [
        Code("To repeat it", shlex.join(manifest.command)),
        _facts("Recommender", launch | manifest.settings),
        _facts("Plan", plan_options(manifest.data, manifest.plan) | sizes),
        _facts("Machine and versions", manifest.machine | manifest.versions),
    ]
    return [Section("", blocks if manifest.command else blocks[1:])]


def log(run: Run) -> list[Section]:
    text = without_colours(run.folder.log_tail(_LOG_KB * 1000)) if run.folder.has(LOG) else ""
    title = f"What the recommender printed, up to the last {_LOG_KB} kB"
    return [Section("", [Code(title, text) if text else Text("Its log is empty.")])]


def _segments(run: Run, part: str) -> list[str]:
    return [name for name in glossary.measured_by_segment([run.summary]) if part in name]


def _scores_table(run: Run, kind: str) -> Table:
    segments, rows = _segments(run, kind), []
    for metric in glossary.measured([run.summary], kind):
        paths = (glossary.metric_path(segment, metric) for segment in segments)
        scores = [cells.figure_cell(run.summary, path) for path in paths]
        rows.append((glossary.term(metric).label, scores))
    counted = {"subjects": f"{kind.title()}s asked", "lists": "Lists", "ratings": "Ratings"}
    for name, label in counted.items():
        counts = (glossary.number_at(run.summary, f"scored.{each}.{name}") for each in segments)
        rows.append((label, [cells.count_cell(count or 0) for count in counts]))
    headings = ["Metric", *map(glossary.segment_label, segments)]
    notes = [cells.INTERVALS, "A known user has a rating before the cut."]
    notes += cells.group_notes(run.manifest) if kind == "group" else []
    notes += glossary.caveats(glossary.measured([run.summary], kind))
    return cells.number_table(glossary.segment_label(kind), headings, rows, " ".join(notes))


def _latency_table(run: Run) -> Table:
    kinds = run.summary.latency_ms_by_request if run.summary else {}
    # A paced run's own latency is that of its lists, since only they keep to the schedule.
    paced_lists = run.manifest.pace and "recommend" in run.manifest.plan.settings.tasks
    places = {"All lists" if paced_lists else "All": "latency_ms"}
    places |= {glossary.requests_label(kind): f"latency_ms_by_request.{kind}" for kind in kinds}
    names = ("p50", "p90", "p95", "p99", "p999", "max")
    rows = [
        (label, [cells.figure_cell(run.summary, f"{place}.{name}") for name in names])
        for label, place in places.items()
        if glossary.number_at(run.summary, f"{place}.max") is not None
    ]
    headings = ["Requests", *(name.replace("999", "99.9") for name in names)]
    return cells.number_table("Latency, ms", headings, rows)


def _failure_sections(run: Run) -> list[Section]:
    return [Section("", [*_failures(run)])] if run.summary and run.summary.failures else []


def _failures(run: Run) -> Iterator[Block]:
    if not (run.summary and (counts := run.summary.failures)):
        yield Text("No request failed or came late.")
        return
    rows = [(cause, [cells.count_cell(count)]) for cause, count in counts.items()]
    title = f"Failures among {run.summary.requests.sent:,} requests"
    note = f"The first: {run.summary.first_failure}"
    yield cells.number_table(title, ("Cause", "Requests"), rows, note)


def _facts(title: str, values: Mapping[str, Any]) -> Facts:
    known = ((name, value) for name, value in leaves(values) if value is not None)
    return Facts(title, [Fact(name, Cell(as_text(value))) for name, value in known])
