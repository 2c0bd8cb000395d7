"""The newest runs' figures in Prometheus's text format."""

import hashlib
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

import msgspec
from prometheus_client import generate_latest
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.registry import Collector

from evaluator.compare.labels import labels_of, pace_label
from evaluator.store.run import Run, Unreadable

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_STATES = ("running", "complete", "invalid", "partial", "failed", "unreadable")
_SERIES = ("recommender", "setup", "kind", "data", "plan", "pace")
_GAUGES = {
    "run_info": ("The id and state of the newest run.", "id", "state"),
    "run_start_time_seconds": ("When it started.",),
    "run_ok": ("1 if its figures can be relied on, and so are given.",),
    "score": ("A score, as in the run's summary.", "segment", "metric"),
    "latency_seconds": ("From when a request was due until its answer.", "statistic"),
    "staleness_seconds": ("How far the recommender was behind the events.", "statistic"),
    "requests": ("Requests that were sent, and those that failed or were late.", "outcome"),
    "requests_per_second": ("The rate of requests.",),
    "events_per_second": ("The rate of events.",),
    "capacity_requests_per_second": ("The highest rate that met the objective.", "objective"),
}


def exposition(entries: Sequence[Run | Unreadable]) -> bytes:
    """Describes runs, which are given newest first. Repeating a run adds no series of figures."""
    return generate_latest(_Gauges(entries))


@dataclass
class _Gauges(Collector):
    entries: Sequence[Run | Unreadable]

    def collect(self) -> list[GaugeMetricFamily]:
        return _gauges(self.entries)


def _gauges(entries: Sequence[Run | Unreadable]) -> list[GaugeMetricFamily]:
    states = Counter(each.state if isinstance(each, Run) else "unreadable" for each in entries)
    stored = GaugeMetricFamily("replaybench_runs", "Stored runs.", labels=["state"])
    for state in _STATES:
        stored.add_metric([state], states[state])
    gauges = {
        name: GaugeMetricFamily(f"replaybench_{name}", meaning, labels=[*_SERIES, *labels])
        for name, (meaning, *labels) in _GAUGES.items()
    }
    newest: dict[tuple[str, ...], Run] = {}
    for run in entries:
        if isinstance(run, Run) and (run.state != "running" or run.manifest.kind == "live"):
            newest.setdefault(_series(run), run)
    for series, run in newest.items():
        for name, labels, value in _samples(run):
            if value is not None:
                gauges[name].add_metric([*series, *labels], value)
    return [stored, *gauges.values()]


def _series(run: Run) -> tuple[str, ...]:
    manifest = run.manifest
    plan, pace = manifest.plan.fingerprint[:8], pace_label(manifest.pace)
    # The label is shortened, and leaves out most of how the recommender was run.
    launch = [manifest.recommender, manifest.transport, manifest.feed, manifest.settings]
    setup = hashlib.sha256(msgspec.json.encode(launch, order="sorted")).hexdigest()[:8]
    return labels_of([run])[run], setup, manifest.kind, manifest.data.name, plan, pace


def _samples(run: Run) -> Iterator[tuple[str, tuple[str, ...], float | None]]:
    summary = run.summary if run.state in ("complete", "running") else None
    yield "run_info", (run.id, run.state), 1
    yield "run_start_time_seconds", (), datetime.fromisoformat(run.manifest.started).timestamp()
    yield "run_ok", (), summary is not None
    if summary is None:
        return
    for segment, scores in summary.metrics.items():
        for metric, score in scores.items():
            yield "score", (segment, metric), score
    for name, timings in (("latency", summary.latency_ms), ("staleness", summary.staleness.ms)):
        for statistic, ms in timings.items():
            yield f"{name}_seconds", (statistic,), None if ms is None else ms / 1000
    for outcome, count in msgspec.structs.asdict(summary.requests).items():
        yield "requests", (outcome,), count
    yield "requests_per_second", (), summary.throughput.requests_per_s
    yield "events_per_second", (), summary.throughput.events_per_s
    if capacity := summary.capacity:
        yield "capacity_requests_per_second", (capacity.objective,), capacity.rate or 0
