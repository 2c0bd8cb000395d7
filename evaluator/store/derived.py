"""What pages and comparisons need from a run's requests, small enough to open at once."""

import hashlib
from dataclasses import replace
from typing import NamedTuple, TypeAlias

import numpy as np
import pyarrow as pa
from msgspec import Struct

from data_container.support.arrays import Floats, lists_of, offsets_of, unpack
from evaluator.scoring.jackknife import Estimate
from evaluator.scoring.scores import Scores
from evaluator.store.speed_summary import latency_by_kind

_PERIODS = 12


class Pairable(NamedTuple):
    estimate: Estimate
    requests: str
    """A fingerprint of the ids of the requests that it was scored on."""
    highest: float = 1.0
    root: bool = False
    lowest: float = 0.0
    """All three as in its `Observation`."""

    def interval(self) -> tuple[float, float] | None:
        return self.estimate.interval(self.lowest, self.highest)


Estimates: TypeAlias = dict[tuple[str, str], Pairable]
"""By segment and metric."""


class Period(Struct):
    time: float
    value: float
    interval: tuple[float, float] | None


class Curves(Struct):
    accuracy: dict[str, list[Period]]
    """Users' scores by metric, in periods of the stream that hold equally many requests."""
    latency_ms: dict[str, list[tuple[float, float]]]
    """By kind of request: nines (2 is the 99th percentile) and the latency there."""


def estimates_of(scores: Scores) -> Estimates:
    ids, found = scores.requests["id"].to_numpy(), {}
    for segment, selected in scores.segments.items():
        for metric, estimate in scores.estimates[segment].items():
            if estimate:
                scored = np.sort(ids[scores.scored_rows(metric, selected)])
                requests = hashlib.sha256(scored.data).hexdigest()
                kind = scores.observations[metric]
                found[segment, metric] = Pairable(
                    estimate, requests, kind.highest, kind.root, kind.lowest
                )
    return found


def estimates_table(estimates: Estimates) -> pa.Table:
    """A row for each estimate, followed by a row with the same names for each alternative."""
    rows = [
        (key, own, each)
        for key, own in estimates.items()
        for each in (own.estimate, *own.estimate.alternatives)
    ]
    found = [each for _, _, each in rows]
    lengths = np.array([len(each.without) for each in found], np.int64)
    return pa.table(
        {
            "segment": [segment for (segment, _), _, _ in rows],
            "metric": [metric for (_, metric), _, _ in rows],
            "requests": [own.requests for _, own, _ in rows],
            "lowest": [float(own.lowest) for _, own, _ in rows],
            "highest": [float(own.highest) for _, own, _ in rows],
            "root": [own.root for _, own, _ in rows],
            "value": [each.value for each in found],
            "check": pa.array([each.check for each in found], pa.float64()),
            "effective_people": [each.effective_people for each in found],
            "without": lists_of(lengths, np.concatenate([[], *(each.without for each in found)])),
            "counts": lists_of(lengths, np.concatenate([[], *(each.counts for each in found)])),
        }
    )


def read_estimates(table: pa.Table) -> Estimates:
    """What `estimates_table` stored. Older runs have no `lowest` and no `check`."""
    rows, found = table.drop_columns(["without", "counts"]).to_pylist(), Estimates()
    lists = _arrays(table["without"]), _arrays(table["counts"])
    for row, without, counts in zip(rows, *lists, strict=True):
        own = Estimate(
            row["value"], without, counts, row["effective_people"], check=row.get("check")
        )
        if first := found.get(key := (row["segment"], row["metric"])):
            own = replace(first.estimate, alternatives=(*first.estimate.alternatives, own))
        found[key] = Pairable(
            own, row["requests"], row["highest"], row["root"], row.get("lowest", 0.0)
        )
    return found


def _arrays(column: pa.ChunkedArray) -> list[Floats]:
    lengths, values = unpack(column)
    return np.split(values.to_numpy(), offsets_of(lengths)[1:])[:-1]


def curves_of(scores: Scores) -> Curves:
    return Curves(
        {name: _periods(scores, name) for name in (f"ndcg@{max(scores.scoring.k)}", "rmse")},
        {
            name: each.curve()
            for name, each in latency_by_kind(scores.requests).items()
            if each.size
        },
    )


def _periods(scores: Scores, metric: str) -> list[Period]:
    time, users = scores.requests["time"].to_numpy(), scores.segments["user"]
    scored = time[scores.scored_rows(metric, users)]
    if not len(scored):
        return []
    starts = np.unique(np.quantile(scored, np.arange(_PERIODS) / _PERIODS, method="lower"))
    periods = []
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
        selected = users & (time >= start) & (time < stop)
        if found := scores.estimate(metric, selected):
            interval = found.interval(0.0, scores.observations[metric].highest)
            periods.append(Period(float(np.median(time[selected])), found.value, interval))
    return periods
