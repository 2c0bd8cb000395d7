"""What people rate next, after what this user rated last.

The `span` items that a user rates after an item are its followers, of which the latest 2,000 are
kept. Each of a user's last `span` items gives each of its followers 1 ÷ (its number of followers +
50), times `decay` for every rating since. It needs no `train`.
"""

import numpy as np

from recommender_env.aggregation import Floats
from recommender_env.models.parts.arrays import Arrays
from recommender_env.models.parts.parameters import number, whole_number
from recommender_env.models.trending import TasteRanker
from recommender_env.sdk.history import Codes

# An item's latest followers alone count, which bounds both memory and the work of a request.
MOST_FOLLOWERS = 2000
# Each item starts with this many followers of no kind, so that one sighting is no certainty.
DAMPING = 50


class NextItem(TasteRanker):
    """A Markov chain over items, in which a step may skip a few ratings.

    Args:
        span: How many of a user's ratings follow an item, and how many of their last are heard.
        decay: The weight of each of those last ratings against the one after it.
        trend: The weight of the trending score in the ranking.
    """

    def __init__(self, span: int = 10, decay: float = 0.7, trend: float = 0.2) -> None:
        super().__init__(trend)
        self.span = whole_number("span", span, least=1, most=100)
        self.decay = number("decay", decay, most=1)
        self._latest, self._followers = Arrays("i"), Arrays("i")

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        super().learn_batch(users, items, values)
        followers, span = self._followers, self.span
        for user, item in zip(users.tolist(), items.tolist(), strict=True):
            latest = self._latest[user]
            for earlier in latest:
                followers[earlier].append(item)
            latest.insert(0, item)
            del latest[span:]
            if len(followers[item]) > 2 * MOST_FOLLOWERS:
                del followers[item][:-MOST_FOLLOWERS]

    def affinities(self, user: str) -> Floats:
        latest = self._latest[self.history.user_code(user)]
        followers = [self._followers[item][-MOST_FOLLOWERS:] for item in latest]
        counts = list(map(len, followers))
        weights = [self.decay**age / (count + DAMPING) for age, count in enumerate(counts)]
        codes, size = np.frombuffer(b"".join(followers), np.intc), len(self.history.item_ids) + 1
        return np.bincount(codes, np.array(weights).repeat(counts), size).astype(float, copy=False)
