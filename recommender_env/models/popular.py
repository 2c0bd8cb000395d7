"""The baseline that is hard to beat when most users are new.

Items are ranked by their number of ratings, high or low. A prediction is (the sum of the item's
ratings + damping × global mean) ÷ (its count + damping). The global mean starts with one rating at
the middle of the scale.
"""

from collections.abc import Sequence

import numpy as np

from recommender_env.aggregation import Floats, Strategy, best_first
from recommender_env.models.parts.arrays import FEW, AtHand
from recommender_env.models.parts.chart import Chart
from recommender_env.models.parts.means import ItemMeans
from recommender_env.models.parts.parameters import number
from recommender_env.models.parts.ranking import PopularityRanker
from recommender_env.protocol import Predict, Recommend
from recommender_env.sdk.history import UNKNOWN, Codes, Items

_MANY = 4096


class Popular(PopularityRanker):
    """Recommends the most-rated items, and predicts each item's damped mean rating.

    Args:
        damping: How many ratings at the global mean each item starts with.
    """

    groups = True
    learns_at_once = True

    def __init__(self, damping: float = 5.0) -> None:
        super().__init__()
        self._means = ItemMeans(self.history, self.scale, number("damping", damping))
        self._chart = Chart()
        self._rated_at_hand = AtHand[set[int]](most_users=256)

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        super().learn_batch(users, items, values)
        self._means.add(items, values)
        if len(items) > _MANY:
            self._chart.moved.update(np.bincount(items).nonzero()[0].tolist())
            self._rated_at_hand.clear()
            return
        codes = items.tolist()
        self._chart.moved.update(codes)
        if at_hand := self._rated_at_hand:
            for place, user in enumerate(users.tolist()):
                if user in at_hand:
                    at_hand[user].add(codes[place])

    def rating_counts(self) -> Floats:
        return self._means.counts()

    def score(self, user: str, items: Items) -> Floats:
        return self.counts_for_asker(items.codes)

    def predict(self, user: str, items: Items) -> Floats:
        return self._means.of_all(items.codes).clip(*self.scale)

    def predict_group(self, request: Predict) -> Sequence[float | None]:
        if not self._unanimous(request.members):
            return super().predict_group(request)
        if len(request.items) > FEW:
            ratings: list[float] = self.predict("", self.history.items(request.items)).tolist()
            return ratings
        mean_of, code_of, (low, high) = self._means.of, self.history.item_codes.get, self.scale
        ratings = []
        for item in request.items:
            mean = mean_of(code_of(item, UNKNOWN))
            ratings.append(low if mean < low else high if mean > high else mean)
        return ratings

    def recommend(self, request: Recommend) -> Sequence[str]:
        """The list that `score` implies, read off the top of the chart."""
        members, ids = request.members, self.history.item_ids
        self._begin_answer(request)
        if request.candidates is not None or self.asking_group or not self._unanimous(members):
            return super().recommend(request)
        rated = self._rated(members[0])
        if len(members) > 1:
            rated = rated.union(*map(self._rated, members[1:]))
        best = self._chart.top(self._means.counts(), len(ids), request.k, rated)
        return [ids[item] for item in best]

    def recommend_batch(self, users: list[str], k: int) -> Sequence[Sequence[str]]:
        """Each user's list lies within as many places of the chart as k and their ratings."""
        ids, (starts, rated) = self.history.item_ids, self.history.all_rated(users)
        k, sizes = min(k, len(ids)), np.diff(starts)
        chart = best_first(self._means.counts()[: len(ids)], k + sizes.max())
        places = np.full(len(ids), len(rated) + k, np.intc)
        places[chart] = np.arange(len(chart))
        # Each user has a stretch of places, whose last stands for all that are further down.
        firsts = starts + (k + 1) * np.arange(len(starts))
        is_free = np.ones(firsts[-1], bool)
        taken = np.minimum(places.take(rated), np.repeat((sizes + k).astype(np.intc), sizes))
        is_free[np.repeat(firsts[:-1], sizes) + taken] = False
        free = is_free.nonzero()[0]
        best = free[free.searchsorted(firsts[:-1])[:, None] + np.arange(k)] - firsts[:-1, None]
        listed = np.array([ids[item] for item in chart], object).take(best, mode="clip").tolist()
        lengths = (best < len(ids)).sum(axis=1).tolist()
        return [row[:length] for row, length in zip(listed, lengths, strict=True)]

    def _unanimous(self, members: list[str]) -> bool:
        """Whether the answer is the same for anyone, as it is for a user and for an average."""
        return self.is_built_in and (len(members) == 1 or type(self.strategy) is Strategy)

    def _rated(self, user: str) -> set[int]:
        at_hand, code = self._rated_at_hand, self.history.user_code(user)
        if code not in at_hand:
            at_hand.keep(code, set(self.history.rated(user).tolist()))
        return at_hand[code]
