"""Popularity among real groups, which often choose other things than people do alone."""

import numpy as np

from recommender_env.aggregation import Floats
from recommender_env.models.parts.arrays import with_room
from recommender_env.sdk.history import Codes, Items
from recommender_env.sdk.model import Model


class GroupCounter(Model):
    """Learns each real group as one more user, and also counts the groups' ratings apart."""

    learns_from_groups = True

    def __init__(self) -> None:
        self._group_counts = np.zeros(1)

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        if self.history.group_ids:
            np.add.at(self.group_counts(), items[self.history.by_groups(users)], 1.0)

    def rating_counts(self) -> Floats:
        """How many ratings each item has had, for every code and -1."""
        raise NotImplementedError

    def group_counts(self) -> Floats:
        """How many of those the real groups gave."""
        self._group_counts = with_room(self._group_counts, len(self.history.item_ids))
        return self._group_counts

    def rows_of(self, items: Items) -> Codes | slice:
        """The items' rows in a table by code. The catalogue's are a slice, to copy nothing."""
        history, codes = self.history, items.codes
        is_catalog = len(codes) == len(history.item_ids) and items is history.catalog()
        return slice(len(codes)) if is_catalog else codes

    def counts_for_asker(self, items: Codes | slice) -> Floats:
        """The items' rating counts or, if a real group asks, the groups' with those for ties."""
        counts = self.rating_counts()[items]
        if self.asking_group is None:
            return counts
        by_groups: Floats = self.group_counts()[items] + counts / (counts + 1)
        return by_groups
