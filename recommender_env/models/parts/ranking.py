"""How the built-in models rank, without scoring the long tail of a large catalogue."""

import math
from collections.abc import Sequence
from typing import ClassVar

import numpy as np

from recommender_env.aggregation import Floats, Strategy, best_first
from recommender_env.aggregation.item_wise import LeastMisery, MostHappiness
from recommender_env.models.parts.arrays import with_room
from recommender_env.models.parts.group_counts import GroupCounter
from recommender_env.models.parts.parameters import number
from recommender_env.protocol import Recommend
from recommender_env.sdk.history import Codes, Items

_USUAL_SHORTFALL = 0.4
"""A guess at how far the last listed item's rating lies below the top, in widths of the scale."""
_ROUNDING = 1e-9
_WITHIN_MEMBERS = Strategy, LeastMisery, MostHappiness
"""The strategies that rank by `combine`, and give no item more than its highest member's score."""
_BUILT_INS = "recommender_env.models."


class PopularityRanker(GroupCounter):
    """A model in which an item's popularity limits its score, unless a user's taste favours it.

    A list is that of scoring every item, but only those that could get into it are scored.
    """

    small_catalog: ClassVar[int] = 10_000
    """Up to this many items, scoring them all is quicker."""
    first_guess = 0.25
    """The popularity that a listed item needs, as a share of that of the k-th most popular."""
    is_built_in: ClassVar[bool]
    """A user's subclass may score in any way, so its lists take no shortcut past `score`."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.is_built_in = cls.__module__.startswith(_BUILT_INS)

    @classmethod
    def answers_batches(cls) -> bool:
        is_shortcut = cls.recommend_batch.__module__.startswith(_BUILT_INS)
        return super().answers_batches() and (cls.is_built_in or not is_shortcut)

    def popularities(self) -> Floats:
        """Each item's popularity with whoever asks, by code. By default, its rating count."""
        return self.group_counts() if self.asking_group else self.rating_counts()

    def least_popularity(self, score: float) -> float:
        """What an item that is not favoured needs to reach this score. By default, that count."""
        # A real group's counts have a fraction added, which breaks ties.
        return score - 1 if self.asking_group else score

    def favoured(self, user: str) -> Codes:
        """The items that may score higher with this user than their popularity allows."""
        return np.empty(0, np.intp)

    def _best_of_catalog(self, request: Recommend, members: list[str]) -> Sequence[str]:
        history, k = self.history, request.k
        if len(history.item_ids) <= self.small_catalog or not self._can_skip_items(members):
            return super()._best_of_catalog(request, members)
        rated = self._rated_by_any(members)
        popularities = self.popularities()[: len(history.item_ids)].copy()
        popularities[rated] = np.nan
        most_popular = best_first(popularities, k)
        if not most_popular:
            return []
        least = self.first_guess * popularities.item(most_popular[-1])
        for user in {*members, self.asking_group or members[0]}:
            popularities[self.favoured(user)] = np.inf
        popularities[rated] = np.nan
        while True:
            contenders = history.items_at((popularities >= least).nonzero()[0])
            rows = [self.score(member, contenders) for member in members]
            scores = self.strategy.combine(np.array(rows)) if rows[1:] else np.asarray(rows[0])
            best = best_first(scores, k)
            lowest = scores.item(best[-1])
            needed = self.least_popularity(lowest - _ROUNDING * (1 + abs(lowest)))
            if needed >= least or least <= 0 or len(best) < k:
                return [history.item_ids[item] for item in contenders.codes[best].tolist()]
            least = needed

    def _can_skip_items(self, members: list[str]) -> bool:
        """Whether the list goes by scores that `least_popularity` is true of."""
        return self.is_built_in and (len(members) == 1 or type(self.strategy) in _WITHIN_MEMBERS)


class RatingRanker(PopularityRanker):
    """Ranks by predicted rating plus `popularity` × the scale's width × log(1 + rating count).

    The predicted rating alone, which `popularity=0` gives, favours items that a handful of
    people loved and nobody else goes on to rate.
    """

    def __init__(self, popularity: float) -> None:
        super().__init__()
        self.popularity = number("popularity", popularity)
        low, high = self.scale
        self.width = (high - low) or 1.0
        self.first_guess = math.exp(-_USUAL_SHORTFALL / self.popularity) if popularity else 0.0
        self._counted, self._boosts = np.zeros((2, 1))

    def least_popularity(self, score: float) -> float:
        weight, lacking = self.popularity * self.width, score - self.scale[1]
        if lacking <= 0 or not weight:
            return 0.0
        return super().least_popularity(math.expm1(lacking / weight))

    def score(self, user: str, items: Items) -> Floats:
        scores: Floats = self._boosts_of(items) + np.asarray(self.predict(user, items))
        return scores

    def _boosts_of(self, items: Items) -> Floats:
        """What popularity adds, worked out only where a count has changed, as few do at a time."""
        if (size := len(self.history.item_ids)) >= len(self._boosts):
            self._counted = with_room(self._counted, size)
            self._boosts = with_room(self._boosts, size)
        counts = self.counts_for_asker(rows := self.rows_of(items))
        changed = (counts != self._counted[rows]).nonzero()[0]
        codes, new = items.codes[changed], counts[changed]
        self._counted[codes] = new
        self._boosts[codes] = self.popularity * self.width * np.log1p(new)
        return self._boosts[rows]
