"""What descriptors look at: each user's ratings and properties, and what two users share.

Ratings are read to a thousandth of a star, and borders are decided in whole numbers, since
thousands of MovieLens pairs lie exactly on one.
"""

import copy
import math
from dataclasses import dataclass
from fractions import Fraction
from functools import cache, cached_property, reduce
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.log.log import Log
from data_container.support import arrays
from data_container.support.arrays import Floats, Ints, Mask, first_occurrences

_MOST_TICKS = 10_000
_FEWEST_TICKS = 100
_PAIRS_FOR_A_THREAD = 1 << 13
_NEAR = 1e-9


class People:
    """The users of a log, by their codes, with their first rating of each item in time order.

    An *opinion* is an item together with a rating of it. Users who hold the same one agree.
    Real groups are nobody's fellow members, so their ratings are left out.
    """

    def __init__(self, log: Log) -> None:
        self.log = ratings = _first_ratings(log)
        rows = np.lexsort((ratings.time, ratings.user))
        self.rating_counts: Ints = np.bincount(ratings.user, minlength=len(log.users))
        self._starts = arrays.offsets_of(self.rating_counts)[:-1]
        self._items, self._times = ratings.item[rows], ratings.time[rows]
        self._ticks = _ticks(ratings.value, log.scale or (0, 1))[rows]
        # Adding zero turns -0.0 into 0.0.
        self._values = np.sort(pc.unique(ratings.value + 0.0))
        self._is_blurred = _is_blurred(ratings.value, self._values, log.scale or (0, 1))
        self.numbers, self.categories = cache(self._numbers), cache(self._categories)

    def __len__(self) -> int:
        return len(self.rating_counts)

    def require_scale(self) -> tuple[float, float]:
        if self.log.scale is None:
            raise InputError(
                f"{self.log.name} has no ratings, so its users have no correlation. Use random "
                "groups, or data with ratings."
            )
        return self.log.scale

    def until(self, time: int, users: Ints) -> Self:
        """Those users alone, as they were known from their ratings up to and including a time."""
        counts = self.rating_counts[users]
        entries = np.repeat(self._starts[users], counts) + arrays.places_of(counts)
        known = self._times[entries] <= time
        earlier = copy.copy(self)
        earlier.rating_counts = np.bincount(np.repeat(users, counts)[known], minlength=len(self))
        return earlier

    @cached_property
    def opinions(self) -> tuple[Any, Ints]:
        """A sparse matrix of who (a row) holds which opinion, and the item of each opinion."""
        from scipy.sparse import csr_array

        log, levels = self.log, len(self._values)
        held = log.item.astype(np.int64) * levels + np.searchsorted(self._values, log.value)
        distinct, columns = np.unique(held, return_inverse=True)
        cells = np.ones(len(log), bool), (log.user, columns)
        return csr_array(cells, (len(self), len(distinct))), distinct // levels

    def agreements(self, groups: Ints) -> tuple[Ints, Ints]:
        """For groups of one size: where each one's shared opinions start, and those, in order."""
        held = (self.opinions[0][members] for members in groups.T)
        shared = reduce(lambda so_far, own: so_far.multiply(own), held)
        return shared.indptr[:-1], shared.indices

    def values_of(self, name: str) -> list[Any]:
        """Each user's latest value of a property, such as `occupation`, or None."""
        values: list[Any] = [None] * len(self)
        records = self.log.user_records
        for user, text in zip(records.subject, records.properties.to_pylist(), strict=True):
            if user < self.log.user_count:
                values[user] = msgspec.json.decode(text).get(name, values[user])
        if all(value in (None, "") for value in values):
            raise InputError(
                f"{self.log.name} does not give its users' {name}. Leave that condition out, or "
                "use data that does, such as ml-100k or ml-1m."
            )
        return values

    def _numbers(self, name: str) -> Floats:
        """A numeric property of each user, or NaN."""
        import pandas as pd

        numbers = np.array(pd.to_numeric(list(map(str, self.values_of(name))), "coerce"), float)
        if np.isnan(numbers).all():
            raise InputError(f"The users' {name} in {self.log.name} is not a number.")
        return numbers

    def _categories(self, name: str) -> Floats:
        """For each user, a number that stands for their value of a property, or NaN."""
        codes = {"None": np.nan, "": np.nan}
        return np.array([codes.setdefault(str(each), len(codes)) for each in self.values_of(name)])

    def moments(self, first: Ints, second: Ints) -> Ints:
        """Four rows, over each pair's co-rated items: n, then n² × covariance and each variance."""
        from data_container.groups.kernels import pair_moments

        if self._is_blurred:
            raise InputError(
                f"A few values in {self.log.name} lie so far from the rest that similarity cannot "
                "tell the rest apart. Cap or rescale them, for instance by their logarithm."
            )
        pairs = np.array([first, second], np.int64)
        parts = np.array_split(pairs, len(first) // _PAIRS_FOR_A_THREAD + 1, axis=1)
        profiles = self._starts, self.rating_counts, self._items, self._ticks, len(self.log.items)
        found = arrays.side_by_side(lambda part: pair_moments(*profiles, *part), parts)
        return np.hstack(list(found))


@dataclass(frozen=True)
class Pairs:
    """Many pairs of users. Everything about them is an array with one value for each pair."""

    people: People
    first: Ints
    second: Ints

    @cached_property
    def _moments(self) -> Ints:
        return self.people.moments(self.first, self.second)

    @property
    def co_rated(self) -> Ints:
        counts: Ints = self._moments[0]
        return counts

    @property
    def _spreads(self) -> Ints:
        self.people.require_scale()
        return self._moments[1:]

    @cached_property
    def correlation(self) -> Floats:
        """Pearson's, about the means of the co-rated items, and zero if either side is constant."""
        covariance, first, second = self._spreads.astype(np.float64)
        correlation: Floats = covariance / np.sqrt(np.maximum(first * second, 1))
        return correlation

    def correlation_reaches(self, border: float) -> Mask:
        """Whether the correlation is at least `border`, decided in whole numbers where close."""
        if border == 0:
            return np.asarray(self._spreads[0] >= 0)
        reaches = self.correlation >= border
        near = np.flatnonzero(abs(self.correlation - border) < _NEAR)
        covariance, first, second = self._spreads[:, near].astype(object)
        top, bottom = Fraction(str(border)).as_integer_ratio()
        variances = np.maximum(first * second, 1)
        reaches[near] = covariance * abs(covariance) * bottom**2 >= top * abs(top) * variances
        return reaches


def _first_ratings(log: Log) -> Log:
    by_users = log.is_feedback & (log.user < log.user_count)
    ratings = log if by_users.all() else log.take(by_users)
    if first_occurrences(ratings.pairs(ratings.user, ratings.item)).all():
        return ratings
    ratings = ratings.in_order(0)
    return ratings.take(first_occurrences(ratings.pairs(ratings.user, ratings.item)))


def _is_blurred(ratings: Floats, distinct: Floats, scale: tuple[float, float]) -> bool:
    """Whether ticks merge values, and are coarse beside the range that most ratings lie in."""
    if len(np.unique(_ticks(distinct, scale))) == len(distinct):
        return False
    low, high = _ticks(np.quantile(ratings, [0.1, 0.9]), scale)
    return bool(high - low < _FEWEST_TICKS)


def _ticks(values: Floats, scale: tuple[float, float]) -> Ints:
    """Ratings as whole numbers, to a thousandth of a star on five stars."""
    per_point = 10.0 ** math.floor(math.log10(_MOST_TICKS / (scale[1] - scale[0])))
    return np.rint((values - scale[0]) * per_point).astype(np.int32)
