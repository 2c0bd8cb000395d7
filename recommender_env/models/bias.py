"""The usual baseline for rating prediction.

A prediction is the item's damped mean, as in `popular`, plus the damped mean of the user's
differences from the current means of the items that they rated. It always equals a fit from
scratch.
"""

import numpy as np

from recommender_env.aggregation import Floats
from recommender_env.models.parts.arrays import with_room
from recommender_env.models.parts.means import ItemMeans
from recommender_env.models.parts.parameters import number
from recommender_env.models.parts.ranking import RatingRanker
from recommender_env.sdk.history import Codes, Items


class Bias(RatingRanker):
    """Predicts the global mean plus damped offsets for the item and the user.

    Only counts and totals are kept. The offsets are worked out from them when asked for, so they
    always equal those of a fit from scratch.

    Args:
        item_damping: How many ratings at the global mean each item starts with.
        user_damping: How many ratings at the items' own means each user starts with.
        popularity: The weight of an item's rating count in the ranking.
    """

    def __init__(
        self, item_damping: float = 5.0, user_damping: float = 5.0, popularity: float = 0.3
    ) -> None:
        super().__init__(popularity)
        self.means = ItemMeans(self.history, self.scale, number("item_damping", item_damping))
        self.user_damping = number("user_damping", user_damping)
        self._user_totals = np.zeros(1)

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        super().learn_batch(users, items, values)
        self.means.add(items, values)
        self._user_totals = with_room(self._user_totals, len(self.history.user_codes))
        np.add.at(self._user_totals, users, values)

    def predict(self, user: str, items: Items) -> Floats:
        ratings = self.means.of_all(rows := self.rows_of(items))
        rated = self.history.rated(user)
        if len(rated):
            means = ratings[rated] if isinstance(rows, slice) else self.means.of_all(rated)
            ratings += self._offset(self.history.user_code(user), means)
        return ratings.clip(*self.scale)

    def rating_counts(self) -> Floats:
        return self.means.counts()

    def _offset(self, user: int, rated_means: Floats) -> float:
        excess: float = self._user_totals[user] - rated_means.sum()
        return excess / (len(rated_means) + self.user_damping)
