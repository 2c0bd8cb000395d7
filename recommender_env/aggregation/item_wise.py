"""Strategies that judge each item on its own.

An item that nobody scores is left out. Where every member scores every item, `additive` ranks as
`average` does. In `average`, `average-without-misery`, `least-misery` and `most-happiness`, a tie
goes to the older item or the earlier candidate. In all other strategies it goes to the higher mean
score first. Ratings are clipped to the scale before they meet a threshold, and are shifted as
utilities are for a geometric mean.
"""

from collections.abc import Sequence

import numpy as np

from recommender_env.aggregation.arrays import (
    Floats,
    average,
    best_first,
    least_misery,
    most_happiness,
    or_none,
)
from recommender_env.aggregation.strategy import Opinions, Strategy
from recommender_env.models.parts.parameters import number


class LeastMisery(Strategy):
    def combine(self, values: Floats) -> Floats:
        return least_misery(values)


class MostHappiness(Strategy):
    def combine(self, values: Floats) -> Floats:
        return most_happiness(values)


class Additive(Strategy):
    """The sum. It differs from the mean where a member has no opinion, which adds nothing."""

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        return opinions.best_by(np.nansum(self.utilities(opinions.scores), axis=0), k)


class Multiplicative(Strategy):
    """The product, as a geometric mean: that cannot overflow, and lies on the rating scale."""

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        # Rounded, so that equal products of different factors tie.
        return opinions.best_by(_mean_log(self.utilities(opinions.scores)).round(12), k)

    def predict(self, opinions: Opinions) -> Sequence[float | None]:
        zero = min(self.scale[0], 0.0)
        ratings = zero + np.exp(_mean_log(opinions.ratings.clip(*self.scale) - zero))
        return or_none(ratings.clip(*self.scale))


class AverageWithoutMisery(Strategy):
    """The mean score, among the items that no member is predicted to rate below `threshold`.

    Args:
        threshold: A rating. By default, the middle of the scale.
    """

    needs = "ratings"

    def __init__(self, threshold: float | None = None) -> None:
        self.threshold = _threshold(threshold, self.scale, default_share=0.5)

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        miserable = least_misery(opinions.ratings.clip(*self.scale)) < self.threshold
        return best_first(np.where(miserable, np.nan, opinions.mean_scores), k)

    def predict(self, opinions: Opinions) -> Sequence[float | None]:
        ratings = opinions.ratings.clip(*self.scale)
        lowest = least_misery(ratings)
        return or_none(np.where(lowest < self.threshold, lowest, average(ratings)))


class Approval(Strategy):
    """The number of members who are predicted to rate the item `threshold` or more.

    Args:
        threshold: A rating. By default, three quarters of the way up the scale.
    """

    needs = "ratings"

    def __init__(self, threshold: float | None = None) -> None:
        self.threshold = _threshold(threshold, self.scale, default_share=0.75)

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        approving = opinions.ratings.clip(*self.scale) >= self.threshold
        return opinions.best_by(approving.sum(axis=0, dtype=np.float64), k)


class Borda(Strategy):
    """Each member gives an item a point for each item that it beats, and half for each tie."""

    needs = "order"

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        means = opinions.mean_scores
        if not (likely := best_first(means, k)):
            return []
        scores = np.where(np.isnan(opinions.scores), -np.inf, opinions.scores)
        rising, (members, items) = np.sort(scores, axis=1), scores.shape
        reached = sum(map(borda_points, scores[:, likely], rising), np.zeros(1)).min()
        # With fewer points from one member, full points from the others would not reach that.
        least = max(0, int(reached) - (members - 1) * (items - 1))
        places = np.flatnonzero((scores >= rising[:, [least]]).all(axis=0) & ~np.isnan(means))
        totals = sum(map(borda_points, scores[:, places], rising), np.zeros(1))
        return [places.item(each) for each in best_first(totals, k, ties=means[places])]


def borda_points(scores: Floats, rising: Floats) -> Floats:
    """The points for some of a member's scores, given all of theirs in rising order.

    An item without a score has -inf. It gets no points, and is beaten by all that have one.
    """
    levels, level = np.unique(scores, return_inverse=True)
    points = (rising.searchsorted(levels) + rising.searchsorted(levels, "right") - 1) / 2
    return np.where(levels == -np.inf, 0.0, points)[level]


def _mean_log(utilities: Floats) -> Floats:
    with np.errstate(divide="ignore"):
        return average(np.log(utilities))


def _threshold(given: float | None, scale: tuple[float, float], default_share: float) -> float:
    low, high = scale
    if given is None:
        return low + default_share * (high - low)
    return number("threshold", given, low, high)
