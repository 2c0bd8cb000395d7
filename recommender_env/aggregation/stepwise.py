"""Strategies that choose each item in view of those above it, to be fair over the whole list.

In GFAR, the chance that an item is relevant to a member is its share of the Borda points among
their best `depth` items.
"""

import itertools
import random
from collections.abc import Iterator

import numpy as np

from recommender_env.aggregation.arrays import Floats, best_first
from recommender_env.aggregation.strategy import Opinions, Strategy
from recommender_env.models.parts.parameters import whole_number

_TIE = 1e-12
"""Gains that differ by less than this share are equal but for rounding."""
_SLACK = 0.8
"""How far below the gain that it expects EP-FuzzDA looks, so that it seldom has to look again."""


class Fairness(Strategy):
    """The members take turns to pick their best remaining item: A B C, C B A, A B C, …

    The order is drawn from the seed and the members, so that no kind of id always goes first.
    """

    needs = "order"

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        wishes = [iter(opinions.best_by(row, k)) for row in opinions.scores]
        length = min(k, np.count_nonzero(~np.isnan(opinions.mean_scores)))
        picks: dict[int, None] = {}
        for member in self._turns(opinions.request.members):
            if len(picks) == length:
                break
            # A member with no opinion of what is left passes.
            if (wish := next((w for w in wishes[member] if w not in picks), None)) is not None:
                picks[wish] = None
        return list(picks)

    def _turns(self, members: list[str]) -> Iterator[int]:
        order = sorted(range(len(members)), key=members.__getitem__)
        random.Random(f"{self.seed} {sorted(members)}").shuffle(order)
        return itertools.cycle(order + order[::-1])


class Greedy(Strategy):
    """Adds the item of the greatest gain, again and again. A tie goes to the higher mean score."""

    def gains(self, worth: Floats, listed: list[int]) -> Floats:
        """What each item would add to those listed so far, from its worth to each member."""
        raise NotImplementedError

    def pick(self, worth: Floats, k: int) -> tuple[list[int], float]:
        """Up to k columns, which must be in order of mean score, and the least that one gained."""
        listed: list[int] = []
        least = np.inf
        for _ in range(min(k, worth.shape[1])):
            gains = self.gains(worth, listed)
            gains[listed] = -1
            least = min(least, greatest := gains.max())
            listed.append(int(np.argmax(gains >= greatest * (1 - _TIE))))
        return listed, least


class Gfar(Greedy):
    """Raises the expected number of members who find a relevant item (Kaya et al., 2020).

    Args:
        depth: How many of a member's best items may be relevant to them.
    """

    needs = "order"

    def __init__(self, depth: int = 20) -> None:
        self.depth = whole_number("depth", depth, least=2)

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        places = opinions.contenders(opinions.scores, self.depth, k)
        listed, _ = self.pick(self.worth(opinions.scores.take(places, axis=1)), k)
        return [places[each] for each in listed]

    def worth(self, scores: Floats) -> Floats:
        """The chance of relevance: the item's share of the Borda points in the member's list."""
        chances = np.zeros_like(scores)
        for own_chances, own_scores in zip(chances, scores, strict=True):
            best = best_first(own_scores, self.depth)
            points = np.arange(len(best))[::-1]
            own_chances[best] = points / max(points.sum(), 1)
        return chances

    def gains(self, worth: Floats, listed: list[int]) -> Floats:
        still_wanting = (1 - worth[:, listed]).prod(axis=1, keepdims=True)
        gains: Floats = (worth * still_wanting).sum(axis=0)
        return gains


class EpFuzzDa(Greedy):
    """Counts a member's utility only up to an equal share of the list's (Maleček and Peška)."""

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        """No item gains more than its total utility, so those with too little are left out."""
        worth, means = np.fmax(self.utilities(opinions.scores), 0), opinions.mean_scores
        totals = np.where(np.isnan(means), np.nan, worth.sum(axis=0))
        least_gain = totals[best_first(totals, k)].min(initial=np.inf)
        while True:
            least_total = _SLACK * least_gain
            places = np.flatnonzero(totals >= least_total)
            places = places[best_first(means[places], len(places))]
            listed, least_gain = self.pick(worth.take(places, axis=1), k)
            if least_gain * (1 - 2 * _TIE) >= least_total:
                return [places.item(each) for each in listed]

    def gains(self, worth: Floats, listed: list[int]) -> Floats:
        received = worth[:, listed].sum(axis=1, keepdims=True)
        equal_share = (received.sum() + worth.sum(axis=0)) / len(worth)
        gains: Floats = np.minimum(worth, np.maximum(equal_share - received, 0)).sum(axis=0)
        return gains
