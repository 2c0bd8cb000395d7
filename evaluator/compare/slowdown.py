"""How many times slower one recommender is than another, and whether that is too much."""

from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import pyarrow as pa

from data_container.support.arrays import Floats
from evaluator.compare.timings import differing_conditions, why_disturbed
from evaluator.compare.verdict import Verdict
from evaluator.scoring.answers import Outcome
from evaluator.scoring.jackknife import ALPHA, distributions
from evaluator.scoring.latency import PERCENTILES, Distribution
from evaluator.store.folder import REQUESTS
from evaluator.store.run import Run
from evaluator.store.speed_summary import timed_requests
from evaluator.store.summary import Ratio, Slowdown

_COMPARED = ("p50", "p90", "p95", "p99")
_SHIFTS = np.linspace(-1, 1, 1001)
_STRETCHES = 20
_UNREPEATABLE_MS = 1.0
"""How far the latency of one recommender may differ between runs on a quiet machine."""
_WAITED = "Waiting for a core could explain that. Run it again on a quiet machine."


def latency_ratios(
    before: Sequence[Distribution], after: Sequence[Distribution]
) -> dict[str, Ratio]:
    """Each percentile after over the same one before, with intervals that hold together at 95%.

    The latencies come in pairs of turns. A pair counts as one observation, since one stall delays
    many requests. An interval has the ratios at which a sign-flip test of the pairs finds the two
    sides alike in their share of slower requests. Thin percentiles are left out, except the median.
    """
    old, new = Distribution.pooled(before), Distribution.pooled(after)
    if not (old.size and new.size):
        return {}
    thin = {*old.thin_percentiles(), *new.thin_percentiles()} - {"p50"}
    names = [name for name in _COMPARED if name not in thin]
    critical = -distributions().ndtri(ALPHA / 2 / len(names))
    found = {}
    for name in names:
        # Each trial ratio sets a higher quantile of one side against a lower one of the other.
        share = PERCENTILES[name] / 1000
        shifts = _SHIFTS * (1 - share)
        ratios = new.quantiles(share + shifts) / old.quantiles(share - shifts)
        gaps = _excess(after, new, share, shifts) - _excess(before, old, share, -shifts)
        alike = np.flatnonzero(2 * abs(shifts) <= critical * np.linalg.norm(gaps, axis=0))
        low, high = alike[0] - 1, alike[-1] + 1
        found[name] = Ratio(
            float(ratios[len(ratios) // 2]),
            float(ratios[low]) if low >= 0 else None,
            float(ratios[high]) if high < len(ratios) else None,
        )
    return found


def _excess(
    turns: Sequence[Distribution], pooled: Distribution, share: float, shifts: Floats
) -> Floats:
    """For each turn and shift, how far its requests below the shifted quantile exceed `share`."""
    ranks, rows = np.r_[0, np.cumsum(pooled.counts)], []
    for turn in turns:
        up_to = np.r_[0, np.cumsum(turn.counts)]
        at_ranks = np.r_[0, up_to[np.searchsorted(turn.values, pooled.values, "right")]]
        # Interpolating shares out equal latencies among the turns that had them.
        rows.append(np.interp((share + shifts) * pooled.size, ranks, at_ranks) - share * turn.size)
    return np.array(rows) / pooled.size


def doubt_from_failures(failed: int, sent: int, percentiles: Iterable[str]) -> str | None:
    """Says which of the old side's percentiles falls on failed requests, if any does.

    A failure counts as the deadline, and nothing can be shown to be slower than that.
    """
    for name in percentiles:
        if 1000 * failed > (1000 - PERCENTILES[name]) * sent:
            return (
                f"{failed:,} of that one's {sent:,} requests failed or expired, so its {name} "
                "is not known. Mend it, lower --rate, or raise --deadline or --timeout."
            )
    return None


def judge_slowdown(
    slowdown: Slowdown, allowed: float, noise: Mapping[str, float] | None = None
) -> Verdict:
    """Fails if a percentile is significantly slower by more than the `allowed` share.

    `noise` is a further share for each percentile, which the machine may have added.
    """
    ratios, noise = slowdown.latency, noise or {}
    over = {name: each.low for name, each in ratios.items() if each.low and each.low > 1 + allowed}
    slower = [name for name, low in over.items() if low > 1 + allowed + noise.get(name, 0)]
    figures = ", ".join(f"{name} {ratios[name]}" for name in slower or ratios)
    claim = f"more than {100 * allowed:g}% slower than {slowdown.against}"
    if slower:
        return Verdict("fails", f"it is {claim}: {figures}.")
    if "p50" not in ratios or ratios["p50"].low is None:
        return Verdict("is inconclusive", f"too few requests to tell whether it is {claim}.")
    if slowdown.doubt:
        return Verdict("is inconclusive", f"it may be {claim}. {slowdown.doubt}")
    excuse = " The machine could explain that between separate runs: use `load -r OLD -r NEW`."
    return Verdict("passes", f"it is not significantly {claim}: {figures}.{excuse * bool(over)}")


def judge_speed(run: Run, baseline: Run, allowed: float) -> Verdict:
    """Judges the latency of the requests that both runs made, in stretches of the test period."""
    if differing := differing_conditions([run, baseline]):
        problem = f"its speed cannot be compared, since {baseline.id} differs in {differing}."
        return Verdict("is inconclusive", problem)
    for each in (run, baseline):
        if cause := why_disturbed(each):
            problem = f"its speed cannot be compared, since {each.id} was disturbed. {cause}"
            return Verdict("is inconclusive", problem)
    theirs, ours = _timed(baseline), _timed(run)
    if not (len(theirs) and len(ours)):
        problem = "requests answered in batches have no latency. Use --transport http or zmq."
        return Verdict("is inconclusive", problem)
    _, *rows = np.intersect1d(theirs["id"], ours["id"], return_indices=True)
    before, after = (
        [*map(Distribution.of, np.array_split(table["latency_ms"].to_numpy()[own], _STRETCHES))]
        for table, own in zip((theirs, ours), rows, strict=True)
    )
    ratios, usual = latency_ratios(before, after), Distribution.pooled(before).summary()
    # Other work hit only this run. At worst, both sides' waits all fell on the slowest requests.
    waited_ms = 2000 * run.manifest.contention.waiting_s if run.manifest.contention else 0
    noise, with_waits = {}, {}
    for name in ratios:
        slowest = len(rows[0]) * (1 - PERCENTILES[name] / 1000)
        noise[name] = _UNREPEATABLE_MS / (usual[name] or 1)
        with_waits[name] = (_UNREPEATABLE_MS + waited_ms / slowest) / (usual[name] or 1)
    failed = np.count_nonzero(theirs["outcome"].to_numpy()[rows[0]] != Outcome.OK.value)
    doubt = doubt_from_failures(int(failed), len(rows[0]), ratios)
    slowdown = Slowdown(baseline.id, ratios, doubt)
    verdict = judge_slowdown(slowdown, allowed, noise)
    if verdict.outcome == "fails" != judge_slowdown(slowdown, allowed, with_waits).outcome:
        return Verdict("is inconclusive", f"{verdict.message} {_WAITED}")
    return verdict


def _timed(run: Run) -> pa.Table:
    requests = run.folder.table(REQUESTS, ["id", "operation", "outcome", "latency_ms"])
    return requests.filter(timed_requests(run.manifest, requests))
