"""Recommends to a real group what similar groups have chosen.

A vote weighs the squared cosine of the two groups' sets of members, or of items. An item's score is
votes by members ÷ their highest + taste × votes by items ÷ their highest + trend × the groups'
trending score. The votes need no `train`, and a new group needs only a member who has been in
another. Under a strategy other than `average`, the model is `item-knn` with that strategy.

The defaults were chosen on Mafengwo's training file, by ranking one held-out row of a group among
100 random items. The gain levels off at about this `taste`.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from itertools import chain
from typing import Generic, TypeVar

import numpy as np

from recommender_env.aggregation import Floats, Strategy, best_first
from recommender_env.models.item_knn import ItemKnn
from recommender_env.models.parts.parameters import number, whole_number
from recommender_env.protocol import Event, Group, Recommend
from recommender_env.sdk.history import Codes, group_as_user

Element = TypeVar("Element")


class _GroupSets(Generic[Element]):
    """A set for each group, such as its members, and for each element the groups that have it."""

    def __init__(self) -> None:
        self._sets: dict[str, set[Element]] = {}
        self._groups: defaultdict[Element, set[str]] = defaultdict(set)

    def of(self, group: str) -> Collection[Element]:
        return self._sets.get(group, ())

    def add(self, group: str, element: Element) -> None:
        self._sets.setdefault(group, set()).add(element)
        self._groups[element].add(group)

    def forget(self, group: str) -> None:
        for element in self._sets.pop(group, ()):
            self._groups[element].remove(group)

    def squared_cosines(self, own: Collection[Element]) -> dict[str, float]:
        """The similarity of each group whose set overlaps this one."""
        shared = Counter(chain.from_iterable(self._groups.get(each, ()) for each in own))
        return {group: n * n / (len(own) * len(self._sets[group])) for group, n in shared.items()}


class GroupKnn(ItemKnn):
    """Ranks by the votes of the groups that share members, and of those that chose the same items.

    `item-knn` predicts the ratings, and ranks for anyone who has no such groups.

    Args:
        neighbours: How many of the most similar groups of each kind are heard.
        taste: The weight of the groups that chose the same items.
        trend: The weight of the trending score among groups.
    """

    groups = True

    def __init__(self, neighbours: int = 200, taste: float = 8.0, trend: float = 0.03) -> None:
        self.most_groups = whole_number("neighbours", neighbours, least=1)
        self.taste, self.group_trend = number("taste", taste), number("trend", trend)
        self._members, self._choices = _GroupSets[str](), _GroupSets[int]()
        super().__init__()

    def observe(self, event: Event) -> None:
        if isinstance(event, Group):
            self._members.forget(group := group_as_user(event.group))
            for member in event.members:
                self._members.add(group, member)

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        super().learn_batch(users, items, values)
        if group_ids := self.history.group_ids:
            for user, item in zip(users.tolist(), items.tolist(), strict=True):
                if user in group_ids:
                    self._choices.add(group_as_user(group_ids[user]), item)

    def recommend(self, request: Recommend) -> Sequence[str]:
        self._begin_answer(request)
        group, history = self.asking_group, self.history
        if group is None or type(self.strategy) is not Strategy:
            return super().recommend(request)
        by_members = self._members.squared_cosines(set(request.members))
        by_items = self._choices.squared_cosines(self._choices.of(group))
        votes = np.zeros(len(history.item_ids) + 1)
        for weight, similarities in (1.0, by_members), (self.taste, by_items):
            chosen, shares = self._votes(group, similarities)
            votes[chosen] += weight * shares
        if not votes.any():
            return super().recommend(request)
        whole_catalog = request.candidates is None
        items = history.catalog() if whole_catalog else history.items(request.candidates or [])
        scores = self.group_trend * self.trending(items) + votes[self.rows_of(items)]
        if whole_catalog:
            scores[history.rated(group)] = np.nan
        return [items[place] for place in best_first(scores, request.k)]

    def _votes(self, asker: str, similarities: dict[str, float]) -> tuple[Codes, Floats]:
        """The items that the most similar groups chose, and their votes over the highest."""
        others = (group for group in similarities if group != asker and self._choices.of(group))
        # The sort is stable, so equally similar groups stay in the order of their ids.
        voters = sorted(sorted(others), key=similarities.__getitem__, reverse=True)
        del voters[self.most_groups :]
        choices = [self._choices.of(group) for group in voters]
        items, places = np.unique(np.fromiter(chain(*choices), np.intp), return_inverse=True)
        weights = np.repeat([similarities[group] for group in voters], list(map(len, choices)))
        votes = np.bincount(places, weights)
        return items, votes / votes.max(initial=0)
