"""Scores each request of a run against its truth."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.support.arrays import (
    Floats,
    Ints,
    Mask,
    find,
    lists_of,
    offsets_of,
    owners_of,
    places_of,
    unpack,
)
from evaluator.plan.settings import BY_THE_GROUP, TASKS, Scoring
from evaluator.scoring.answers import Outcome
from evaluator.scoring.metrics import rating
from evaluator.scoring.metrics.fairness import fairness
from evaluator.scoring.metrics.ranking import Hits

_ROUNDING = 1e-9
"""Keeps a mean that is exactly on the threshold from falling below it in floating point."""


class PredictionCheck(NamedTuple):
    """For every request, a metric by predictions alone, and how far real ratings fell from them."""

    total: Floats
    error: Floats
    """The sum of real rating minus prediction."""
    ratings: Floats
    """How many real ratings that sum is over."""


@dataclass(frozen=True)
class Observation:
    """One metric for every request, as a total and the number of things that it adds up."""

    total: Floats
    count: Floats
    pooled: bool = False
    """Whether every counted thing weighs the same, rather than every user or group."""
    root: bool = False
    highest: float = 1.0
    groups_only: bool = False
    lowest: float = 0.0
    alternatives: tuple[Floats, ...] = ()
    """The totals behind an estimate's `alternatives`."""
    check: PredictionCheck | None = None


class JointTruth(NamedTuple):
    """The one held-out rating of an item that a user or a group is scored against."""

    rating: float
    raters: int
    is_shared: bool
    """Whether enough members rated it for a prediction of it to be scored."""


def joined(parts: Sequence[Observation]) -> Observation:
    """One metric's observations of consecutive requests, as one."""
    total = np.concatenate([each.total for each in parts])
    count = np.concatenate([each.count for each in parts])
    return replace(parts[0], total=total, count=count)


def is_relevant(ratings: Floats, scoring: Scoring) -> Mask:
    return ratings >= scoring.relevant - _ROUNDING


def equals(column: pa.ChunkedArray, text: str) -> Mask:
    mask: Mask = pc.equal(column, text).to_numpy()
    return mask


def request_kinds(requests: pa.Table) -> dict[str, Mask]:
    """Marks the requests of each kind that is timed apart, such as `group_recommend`."""
    is_group = requests["group"].is_valid().to_numpy()
    return {
        f"{subject}_{task}": rows & equals(requests["operation"], task)
        for subject, rows in (("user", ~is_group), ("group", is_group))
        for task in TASKS
    }


def scored_lists(requests: pa.Table) -> Mask:
    """Marks the requests for a list that have a held-out rating, relevant or not."""
    lengths: Ints = pc.list_value_length(requests["truth_items"]).fill_null(0).to_numpy()
    return equals(requests["operation"], "recommend") & (lengths > 0)


class Observer:
    def __init__(self, requests: pa.Table, scoring: Scoring) -> None:
        self._requests, self._scoring = requests, scoring
        self._size = requests.num_rows
        self.is_list = equals(requests["operation"], "recommend")
        self._member_counts = unpack(requests["members"])[0]
        counts, items = unpack(requests["truth_items"])
        self._request = owners_of(counts)
        self._items = pc.dictionary_encode(items)
        self._ratings: Floats = unpack(requests["truth_ratings"])[1].to_numpy()
        self._rater: Ints = unpack(requests["truth_members"])[1].to_numpy()
        # The members' ratings of one item become the group's, and a count of how many gave one.
        self._width = len(self._items.dictionary) + 1
        keys = self._request * self._width + self._items.indices.to_numpy()
        self._keys, entry, raters = np.unique(keys, return_inverse=True, return_counts=True)
        self._raters = raters
        self._joint = np.bincount(entry, self._ratings).astype(np.float64) / raters
        if scoring.group_truth == "minimum":
            np.minimum.at(self._joint, entry, self._ratings)
        self._is_shared = raters >= np.minimum(self._member_counts, 2)[self._keys // self._width]
        self._is_shared[entry[self._rater == BY_THE_GROUP]] = True

    def observations(self) -> dict[str, Observation]:
        found = self._rating_observations()
        for k in self._scoring.k:
            found |= {f"{name}@{k}": value for name, value in self._list_observations(k).items()}
        return found

    def truth_of(self, row: int) -> dict[str, JointTruth]:
        """Returns one request's truth, by item."""
        own = np.flatnonzero(self._keys // self._width == row)
        items = self._items.dictionary.take(self._keys[own] % self._width).to_pylist()
        columns = (each[own].tolist() for each in (self._joint, self._raters, self._is_shared))
        return dict(zip(items, map(JointTruth, *columns), strict=True))

    @cached_property
    def hits(self) -> Hits:
        request, item = np.divmod(self._keys, self._width)
        relevant = is_relevant(self._joint, self._scoring) & self.is_list[request]
        counts = np.bincount(request[relevant], minlength=self._size)
        items = pa.DictionaryArray.from_arrays(item[relevant], self._items.dictionary)
        return Hits.find(self._requests["answer_items"], lists_of(counts, items))

    @cached_property
    def _member_hits(self) -> tuple[Hits, Ints]:
        """Each group's list against each member's own relevant items, and each member's request."""
        sizes = np.where(self.is_list & (self._member_counts > 1), self._member_counts, 0)
        request = owners_of(sizes)
        by_a_member = (sizes > 0)[self._request] & (self._rater != BY_THE_GROUP)
        rows = np.flatnonzero(is_relevant(self._ratings, self._scoring) & by_a_member)
        member = offsets_of(sizes)[self._request[rows]] + self._rater[rows]
        items = self._items.take(rows[np.argsort(member, kind="stable")])
        relevant_lists = lists_of(np.bincount(member, minlength=len(request)), items)
        return Hits.find(self._requests["answer_items"].take(request), relevant_lists), request

    def _list_observations(self, k: int) -> dict[str, Observation]:
        scored = (self.hits.relevant > 0).astype(np.float64)
        found = {name: Observation(each, scored) for name, each in self.hits.metrics(k).items()}
        member_hits, request = self._member_hits
        counted = member_hits.relevant > 0
        members = {name: each[counted] for name, each in member_hits.metrics(k).items()}
        judged = scored * (np.bincount(request[counted], minlength=self._size) > 0)
        for name, values in fairness(members, request[counted], self._size).items():
            found[name] = Observation(values * judged, judged, groups_only=True)
        lengths, rated = unpack(self._requests["already_rated"])
        shown = rated.to_numpy(zero_copy_only=False) & (places_of(lengths) < k)
        found["already_rated"] = Observation(
            self._sum(owners_of(lengths), shown),
            np.minimum(lengths, k).astype(np.float64),
            pooled=True,
        )
        return found

    def _rating_observations(self) -> dict[str, Observation]:
        requests, (low, high) = self._requests, self._scoring.scale
        counts, items = unpack(requests["items"])
        request = owners_of(counts)
        item = pc.index_in(items, self._items.dictionary).fill_null(self._width - 1).to_numpy()
        entry = find(self._keys, request * self._width + item)
        scored = np.append(self._is_shared, False)[entry]

        failed = ~equals(requests["outcome"], Outcome.OK)[request]
        predicted = np.full(len(request), np.nan)
        predicted[~failed] = unpack(requests["answer_ratings"])[1].to_numpy(zero_copy_only=False)
        request, predicted = request[scored], predicted[scored]
        fallback = requests["fallback"].to_numpy()[request]
        truth = self._joint[entry[scored]]
        errors = rating.errors(predicted, truth, fallback, failed[scored], (low, high))
        count = self._sum(request, np.ones(len(request)))
        squares, answered = self._sum(request, errors**2), self._sum(request, ~np.isnan(predicted))
        return {
            "rmse": Observation(squares, count, pooled=True, root=True, highest=high - low),
            "mae": Observation(self._sum(request, errors), count, pooled=True, highest=high - low),
            "prediction_coverage": Observation(answered, count, pooled=True),
        }

    def _sum(self, request: Ints, values: Floats | Mask) -> Floats:
        return np.bincount(request, values, self._size).astype(np.float64)
