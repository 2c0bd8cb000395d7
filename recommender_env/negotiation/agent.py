"""The agent that speaks for one member."""

from bisect import bisect_left
from itertools import islice

import numpy as np

from recommender_env.aggregation.arrays import Floats
from recommender_env.negotiation.rules import Concessions, Rules
from recommender_env.negotiation.transcript import Offer, Response

TOLERANCE = 1e-9
TOP_RATING = 5


class Agent:
    def __init__(self, own: Floats, concessions: Concessions, size: int, rules: Rules) -> None:
        self._concessions, self._rules, self._full_marks = concessions, rules, size * TOP_RATING
        self.know(own)
        self.aspiration = self.utility(tuple(self.best_first[:size]))
        self.reservation = rules.reservation * self.aspiration

    def know(self, ratings: Floats) -> None:
        """Take the member's ratings so far, with NaN for the rest."""
        known = np.count_nonzero(~np.isnan(ratings))
        self._rating = ratings.tolist().__getitem__
        self.best_first: list[int] = (-ratings).argsort(kind="stable")[:known].tolist()
        self._worst_first: list[int] = ratings.argsort(kind="stable")[:known].tolist()

    def utility(self, offer: Offer) -> float:
        total: float = sum(map(self._rating, offer))
        return total / self._full_marks

    def judge(self, proposal: Offer, phase: int, would_concede: bool) -> Response:
        """Accept or reject, and move the aspiration accordingly."""
        utility = self.utility(proposal)
        threshold = max(self.reservation, self.aspiration - self._concessions[phase])
        if utility >= threshold - TOLERANCE:
            if utility < self.aspiration or self._rules.rule == "paper":
                self.aspiration = utility
            return Response(utility, threshold, True)
        conceded = would_concede and threshold < self.aspiration
        if conceded:
            self.aspiration = threshold
        return Response(utility, threshold, False, conceded)

    def counter_offer(self, proposal: Offer, modest: bool) -> Offer:
        """The fewest substitutions that reach the aspiration: Search in Domain.

        If `modest`, each new item is then the lowest-rated that will do: Reference Point.
        """
        rating = self._rating
        lacking = (self.aspiration - TOLERANCE - self.utility(proposal)) * self._full_marks
        worst_first = sorted(sorted(proposal, reverse=True), key=rating)
        outside = (item for item in self.best_first if item not in proposal)
        added: list[int] = []
        for old, new in zip(worst_first, outside, strict=False):
            if lacking <= 0 or rating(new) <= rating(old):
                break
            lacking -= rating(new) - rating(old)
            added.append(new)
        if modest:
            self._lower_additions(added, proposal, spare=-lacking)
        return (*added, *worst_first[len(added) :])

    def _lower_additions(self, added: list[int], proposal: Offer, spare: float) -> None:
        """Replaces each added item by the lowest-rated one that `spare` allows, last first."""
        rating = self._rating
        for place in reversed(range(len(added))):
            old = added[place]
            start = bisect_left(self._worst_first, rating(old) - spare, key=rating)
            enough = islice(self._worst_first, start, None)
            free = (item for item in enough if item == old or item not in (*proposal, *added))
            added[place] = next(free, old)
            spare -= rating(old) - rating(added[place])
