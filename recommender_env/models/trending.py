"""Popularity that fades, and the models that add a user's own taste to it.

An item's trending score is its number of ratings, each halved for every half-life of its age, as a
share of the highest item's. Models that add taste use the default half-life, and place an item that
they do not cover by this score alone.
"""

import math

import numpy as np

from recommender_env.aggregation import Floats
from recommender_env.models.bias import Bias
from recommender_env.models.parts.arrays import FEW, with_room
from recommender_env.models.parts.parameters import number
from recommender_env.sdk.history import Codes, Items

_DAY_MS = 86_400_000
# Weights double with each half-life, and are all scaled down before they could overflow.
_MOST_DOUBLINGS = 500


class FadingCounts:
    """Each item's number of ratings, each halved for every half-life of its age."""

    def __init__(self, half_life_ms: float) -> None:
        self._half_life_ms, self._origin = half_life_ms, -math.inf
        self._weights, self._top_weight = np.zeros(1), 0.0

    def add(self, items: Codes, times: Codes, item_count: int) -> None:
        weights = self.weights(item_count)
        while len(items):
            doublings = (times - self._origin) / self._half_life_ms
            if (first := doublings.item(0)) > _MOST_DOUBLINGS:
                weights *= 2**-first
                self._top_weight *= 2**-first
                self._origin = times.item(0)
                continue
            if len(items) <= FEW and max(doublings.tolist()) <= _MOST_DOUBLINGS:
                for item, weight in zip(items.tolist(), np.exp2(doublings).tolist(), strict=True):
                    weights[item] = total = weights.item(item) + weight
                    self._top_weight = max(self._top_weight, total)
                return
            stop = int((doublings > _MOST_DOUBLINGS).argmax()) or len(items)
            np.add.at(weights, items[:stop], np.exp2(doublings[:stop]))
            self._top_weight = max(self._top_weight, weights[items[:stop]].max())
            items, times = items[stop:], times[stop:]

    def weights(self, item_count: int) -> Floats:
        """For every code and for -1, in units of which the highest has `top_weight`."""
        self._weights = with_room(self._weights, item_count)
        return self._weights

    @property
    def top_weight(self) -> float:
        return self._top_weight or 1.0


class Trending(Bias):
    """Recommends the items most rated of late, and predicts as `bias` does.

    Args:
        half_life: The days after which a rating counts half.
    """

    learns_at_once = True

    def __init__(self, half_life: float = 30.0) -> None:
        super().__init__()
        half_life_ms = number("half_life", half_life, least=0.001) * _DAY_MS
        self.recent, self._recent_by_groups = FadingCounts(half_life_ms), FadingCounts(half_life_ms)

    def learn_times(self, users: Codes, items: Codes, times: Codes) -> None:
        item_count = len(self.history.item_ids)
        self.recent.add(items, times, item_count)
        if self.history.group_ids:
            by_groups = self.history.by_groups(users)
            self._recent_by_groups.add(items[by_groups], times[by_groups], item_count)

    def score(self, user: str, items: Items) -> Floats:
        return self.trending(items)

    def trending(self, items: Items) -> Floats:
        """Each item's faded count, as a share of the highest. A real group gets the groups'."""
        return self.popularities()[self.rows_of(items)] / self._recent_for_asker().top_weight

    def popularities(self) -> Floats:
        return self._recent_for_asker().weights(len(self.history.item_ids))

    def least_popularity(self, score: float) -> float:
        return score * self._recent_for_asker().top_weight

    def _recent_for_asker(self) -> FadingCounts:
        return self._recent_by_groups if self.asking_group else self.recent


class TasteRanker(Trending):
    """Ranks by a user's affinity, as a share of their highest, plus `trend` × the trending score.

    The second term is all that there is for a user or an item that the model knows nothing of.
    In a real group, a member's share is averaged with that of the group's own ratings.
    """

    def __init__(self, trend: float) -> None:
        super().__init__()
        self.trend = number("trend", trend)

    def affinities(self, user: str) -> Floats:
        """One for each item's code, and a last that is zero."""
        raise NotImplementedError

    def favoured(self, user: str) -> Codes:
        return (self.affinities(user) > 0).nonzero()[0]

    def least_popularity(self, score: float) -> float:
        return super().least_popularity(score / max(self.trend, 1.0))

    def score(self, user: str, items: Items) -> Floats:
        scores, shares = self.trending(items), []
        for asker in [user, self.asking_group] if self.asking_group else [user]:
            affinities = self.affinities(asker)
            if (highest := affinities.item(affinities.argmax())) > 0:
                shares.append(self._share(affinities, highest, self.rows_of(items)))
        if shares:
            scores *= self.trend
            scores += shares[0] if len(shares) == 1 else (shares[0] + shares[1]) / 2
        return scores

    def _share(self, affinities: Floats, highest: float, rows: Codes | slice) -> Floats:
        """Some items' affinities, as they count in a score."""
        return affinities[rows] / highest
