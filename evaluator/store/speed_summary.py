"""The part of a summary that is about time and resources, and whether it can be trusted."""

from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.support.arrays import Floats, Mask
from evaluator.scoring.answers import Outcome
from evaluator.scoring.histogram import LoadTimings
from evaluator.scoring.latency import Distribution
from evaluator.scoring.metrics.timing import staleness
from evaluator.scoring.per_request import equals, request_kinds
from evaluator.store.manifest import Manifest
from evaluator.store.summary import (
    CapacityTrial,
    RequestCounts,
    Resources,
    Seconds,
    Staleness,
    Summary,
    Throughput,
)

_LATENESS_SHARE = 0.1


def invalidity(lateness: Distribution, deadline_ms: float) -> str | None:
    """Why timings cannot be trusted, if the harness sent its requests too late."""
    p99, allowed = lateness.summary()["p99"], _LATENESS_SHARE * deadline_ms
    if p99 is None or p99 <= allowed:
        return None
    return (
        f"The harness itself sent requests late: {p99:.1f} ms at p99, where {allowed:g} ms is "
        "allowed. Lower the rate, or give the harness a core of its own."
    )


def lower_bounds(figures: Summary | CapacityTrial, cut_off_ms: float | None) -> list[str]:
    """The paths of the timings that fall on an expired or failed request.

    Only those requests have a latency of `cut_off_ms` or more. It is None if there are none.
    """
    if cut_off_ms is None:
        return []
    latencies = {"latency_ms": figures.latency_ms}
    if isinstance(figures, Summary):
        by_request = figures.latency_ms_by_request.items()
        latencies = {f"latency_ms_by_request.{k}": each for k, each in by_request} | latencies
        # The same requests are missing from the top of the service times, or are cut short there.
        latencies["service_ms"] = figures.latency_ms
    return [
        f"{place}.{name}"
        for place, latency in latencies.items()
        for name in latency
        if (latency["max" if name == "mean" else name] or 0) >= cut_off_ms
    ]


def add_lower_bounds(summary: Summary, manifest: Manifest) -> None:
    """Works out `lower_bounds` for a summary that was stored without them."""
    trials = summary.capacity.trials if summary.capacity else []
    parts: list[Summary | CapacityTrial] = [summary, *trials]
    for figures in parts:
        if figures.lower_bounds is not None:
            continue
        cut_off_ms = None
        if figures.requests.failed or figures.requests.late:
            timeout_ms = manifest.settings["timeouts"]["request_s"] * 1000
            cut_off_ms = manifest.pace.deadline_ms if manifest.pace else timeout_ms
        figures.lower_bounds = lower_bounds(figures, cut_off_ms)


def timed_requests(manifest: Manifest, requests: pa.Table) -> Mask:
    """Marks the requests behind a run's headline latency."""
    # Lists in a batch have none, and the other requests alone would flatter the run.
    if requests["latency_ms"].null_count:
        return np.zeros(len(requests), bool)
    # Only lists keep to the schedule. A predict waits for them, and would hide their stalls.
    lists = equals(requests["operation"], "recommend")
    return lists if manifest.pace and lists.any() else np.ones(len(lists), bool)


def latency_by_kind(requests: pa.Table) -> dict[str, Distribution]:
    """The latencies of each kind of request. A kind has none if any of it was in a batch."""
    latency_ms = requests["latency_ms"].cast(pa.float64()).to_numpy()
    return {
        name: Distribution.of(latency_ms[rows & ~np.isnan(latency_ms[rows]).any()])
        for name, rows in request_kinds(requests).items()
    }


def summarize_requests(manifest: Manifest, requests: pa.Table) -> Summary:
    """A summary with the timings of some requests, and as yet no scores."""

    def column(name: str) -> Floats:
        values: Floats = requests[name].cast(pa.float64()).to_numpy()
        return values

    outcomes = pc.value_counts(requests["outcome"]).to_pylist()
    failures = Counter({each["values"]: each["counts"] for each in outcomes})
    del failures[Outcome.OK]
    first_failure = next(iter(requests["error"].drop_null()[:1].to_pylist()), None)
    latency, timed = column("latency_ms"), timed_requests(manifest, requests)
    timings = [Distribution.of(column(f"{name}_ms")[timed]) for name in ("latency", "service")]
    timings.append(Distribution.of(column("lateness_ms")))
    # In lockstep a quick failure would save time, so it takes the timeout here too.
    penalty_s = 0.0 if manifest.pace else float(np.nansum(latency - column("service_ms"))) / 1000
    test_s = manifest.measured.test_s
    summary = _summary_of(
        manifest, len(latency), timings, failures, first_failure, test_s, penalty_s
    )
    if batched := requests["latency_ms"].null_count:
        summary.notes.append(
            f"{batched:,} of the {len(latency):,} requests were answered in batches. They count "
            "towards throughput, and have no latency, so neither has their kind or the whole run."
        )
    kinds = latency_by_kind(requests)
    summary.latency_ms_by_request = {name: each.summary() for name, each in kinds.items()}
    summary.thin_percentiles_by_request = {n: each.thin_percentiles() for n, each in kinds.items()}
    unanswered = latency[~equals(requests["outcome"], Outcome.OK)]
    summary.lower_bounds = lower_bounds(summary, unanswered.min() if failures else None)
    if manifest.pace and manifest.feed != "none":
        published, scheduled_s = requests["published"].to_numpy(), column("scheduled_s")

        def behind(known: Floats) -> Staleness:
            lags = staleness(published, known, scheduled_s)
            return Staleness(*(Distribution.of(each).summary() for each in lags))

        summary.staleness = behind(column("seen"))
        # A paced run calls `train` only after the warm-up.
        summary.model_age = behind(np.full(len(latency), float(manifest.measured.warm_up_events)))
    return summary


def summarize_load(manifest: Manifest, load: LoadTimings) -> Summary:
    """The summary of a load, which has timings and no scores."""
    timings = [each.distribution() for each in (load.latency, load.service, load.lateness)]
    latency, failed = timings[0], load.failures.total()
    summary = _summary_of(
        manifest, latency.size, timings, load.failures, load.first_failure, load.seconds
    )
    cut_off_ms = latency.at_ranks(np.array([latency.size - failed + 1]))[0] if failed else None
    summary.latency_curve = latency.curve()
    summary.lower_bounds = lower_bounds(summary, cut_off_ms)
    return summary


def _summary_of(
    manifest: Manifest,
    sent: int,
    timings: list[Distribution],
    failures: Counter[str],
    first_failure: str | None,
    test_s: float | None,
    penalty_s: float = 0.0,
) -> Summary:
    latency, service, lateness = timings
    measured, late = manifest.measured, failures[Outcome.LATE]
    unknown = dict.fromkeys(latency.summary())
    complete = manifest.status == "complete"
    return Summary(
        id=manifest.id,
        kind=manifest.kind,
        recommender=manifest.recommender,
        status=manifest.status,
        reason=manifest.reason,
        invalid=manifest.invalid,
        disturbed=manifest.disturbed,
        notes=list(manifest.notes),
        data=manifest.data,
        plan=manifest.plan,
        pace=manifest.pace,
        feed=manifest.feed,
        transport=manifest.transport,
        valid=complete and not manifest.invalid,
        partial=not complete,
        latency_ms=latency.summary(),
        thin_percentiles=latency.thin_percentiles(),
        service_ms=service.summary(),
        lateness_ms=lateness.summary(),
        staleness=Staleness(unknown, unknown),
        throughput=Throughput(
            events_per_s=_rate(measured.warm_up_events, measured.warm_up_s) or None,
            requests_per_s=_rate(sent - failures.total(), test_s and test_s + penalty_s),
        ),
        requests=RequestCounts(sent, failures.total() - late, late),
        failures=dict(failures),
        first_failure=first_failure,
        resources=Resources(measured.cpu_s, measured.peak_memory_mb),
        seconds=Seconds(measured.warm_up_s, measured.train_s, test_s, measured.duration_s),
    )


def _rate(count: int, seconds: float | None) -> float | None:
    return count / seconds if seconds else None
