"""EASE, from Steck, "Embarrassingly Shallow Autoencoders for Sparse Data" (2019).

With the default `most_items` it keeps about 16 MB, and needs a few times that during `train`, whose
time grows with users × most_items² and with most_items³.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TypeAlias

import numpy as np
import numpy.typing as npt
from scipy import linalg
from threadpoolctl import threadpool_limits

from recommender_env.aggregation import Floats
from recommender_env.models.parts.arrays import AtHand, Fitted
from recommender_env.models.parts.parameters import number, whole_number
from recommender_env.models.trending import TasteRanker
from recommender_env.sdk.history import UNKNOWN, Codes

Matrix: TypeAlias = npt.NDArray[np.float32]
_USERS_A_BLOCK = 1024
_ITEMS_A_STRIP = 96
_LARGEST_MATRIX = 10_000


@dataclass(frozen=True)
class _Weights(Fitted):
    rows: Matrix


@dataclass
class _Sum:
    """The rows of a user's items, added up as far as their first `ratings` ratings."""

    total: Matrix
    ratings: int = 0
    places: set[int] = field(default_factory=set)


class Ease(TasteRanker):
    """A ridge regression of whether a user rated an item on which other items they rated.

    The matrix is dense, so it covers only the most-rated items. Each has a *place* in it. All
    others share the last place, whose row and column are zero.

    Args:
        penalty: The weight of the squared coefficients in the loss.
        most_items: How many of the most-rated items the regression covers.
        trend: The weight of the trending score in the ranking.
    """

    def __init__(self, penalty: float = 100.0, most_items: int = 2000, trend: float = 0.1) -> None:
        super().__init__(trend)
        self.penalty = number("penalty", penalty, least=0.001)
        self.most_items = whole_number("most_items", most_items, least=1, most=_LARGEST_MATRIX)
        self._covered: Codes = np.empty(0, dtype=np.intp)
        self._places: Codes = np.full(1, UNKNOWN)
        self._fitted = _Weights(np.zeros((1, 1), dtype=np.float32))
        self._at_hand = AtHand[_Sum](most_users=64)
        self._notes: list[str] = []

    def train(self) -> None:
        counts = self.rating_counts()[: len(self.history.item_ids)]
        most_rated = (-counts).argsort(kind="stable")[: np.count_nonzero(counts)]
        self._covered = most_rated[: self.most_items]
        self._places = np.full(len(counts) + 1, UNKNOWN)
        self._places[self._covered] = np.arange(len(self._covered))
        # With more threads, the last digits would depend on the number of cores.
        with threadpool_limits(1, "blas"):
            self._fitted = _Weights(self._regress(self._rated_together()))
        self._at_hand.clear()
        if len(left_out := most_rated[self.most_items :]):
            self._notes = [
                f"ease left out the {len(left_out):,} least-rated of {len(most_rated):,} items, "
                f"which have {counts[left_out].sum() / counts.sum():.1%} of the ratings, and "
                f"ranked them by trend alone. --param most_items goes up to {_LARGEST_MATRIX:,}."
            ]

    def run_notes(self) -> Sequence[str]:
        return self._notes

    def affinities(self, user: str) -> Floats:
        affinities = np.zeros(len(self.history.item_ids) + 1)
        affinities[self._covered] = self._sum_of(user)[:-1]
        return affinities

    def _rated_together(self) -> Matrix:
        """How many users have rated each pair of places, counted a block of users at a time."""
        users, size = list(self.history.user_codes), len(self._covered) + 1
        strips = [slice(first, first + _ITEMS_A_STRIP) for first in range(0, size, _ITEMS_A_STRIP)]
        together = np.zeros((size, size), dtype=np.float32)
        for first in range(0, len(users), _USERS_A_BLOCK):
            some = users[first : first + _USERS_A_BLOCK]
            block = np.zeros((len(some), size), dtype=np.float32)
            for row, user in zip(block, some, strict=True):
                row[self._places[self.history.rated(user)]] = 1
            block[:, UNKNOWN] = 0
            for strip in strips:
                # Places go by falling popularity, so most users add nothing to the later strips.
                raters = block[block[:, strip].any(axis=1), : strip.stop]
                together[strip, : strip.stop] += raters[:, strip].T @ raters
        for strip in strips:
            together[: strip.start, strip] = together[strip, : strip.start].T
        return together

    def _regress(self, together: Matrix) -> Matrix:
        gram = together.T.astype(np.float64)  # It is symmetric, and LAPACK reads by columns.
        gram[np.diag_indices_from(gram)] += self.penalty
        # These two steps invert in place, and fill the upper triangle alone.
        factor = linalg.cholesky(gram, overwrite_a=True, check_finite=False)
        precision, _ = linalg.lapack.dpotri(factor, overwrite_c=True)
        weights: Matrix = np.add(precision, precision.T, order="C", dtype=np.float32)
        weights /= -precision.diagonal()
        np.fill_diagonal(weights, 0)
        return weights

    def _sum_of(self, user: str) -> Matrix:
        code, rated = self.history.user_code(user), self.history.rated(user)
        if code not in self._at_hand:
            self._at_hand.keep(code, _Sum(np.zeros(len(self._covered) + 1, dtype=np.float32)))
        own = self._at_hand[code]
        for place in self._places[np.minimum(rated[own.ratings :], len(self._places) - 1)].tolist():
            if place not in own.places:
                own.total += self._fitted.rows[place]
                own.places.add(place)
        own.ratings = len(rated)
        return own.total
