"""The items' damped mean ratings, which `popular` predicts and `bias` starts from."""

import numpy as np

from recommender_env.aggregation import Floats
from recommender_env.models.parts.arrays import FEW, with_room
from recommender_env.sdk.history import Codes, History


class ItemMeans:
    """Counts and totals by item code. Values are added in order, so no sum depends on batches.

    Args:
        damping: How many ratings at the global mean each item starts with.
    """

    def __init__(self, history: History, scale: tuple[float, float], damping: float) -> None:
        self._ids, self._damping = history.item_ids, damping
        self._count, self._total = 1, sum(scale) / 2
        self._counts, self._totals = np.zeros((2, 1))

    def counts(self) -> Floats:
        """For every code, and -1. It makes room for new items, so other methods call it first."""
        if (items := len(self._ids)) >= len(self._counts):
            self._counts = with_room(self._counts, items)
            self._totals = with_room(self._totals, items)
        return self._counts

    def add(self, items: Codes, values: Floats) -> None:
        counts, totals = self.counts(), self._totals
        self._count += len(values)
        if len(values) <= FEW:
            for item, value in zip(items.tolist(), values.tolist(), strict=True):
                counts[item] += 1.0
                totals[item] += value
                self._total += value
        else:
            np.add.at(counts, items, 1.0)
            np.add.at(totals, items, values)
            self._total = np.append(self._total, values).cumsum().item(-1)

    def of_all(self, items: Codes | slice) -> Floats:
        mean, counts = self._total / self._count, self.counts()[items]
        excess = self._totals[items] - mean * counts
        means: Floats = mean + excess / np.maximum(counts + self._damping, 1.0)
        return means

    def of(self, item: int) -> float:
        mean, count = self._total / self._count, self.counts().item(item)
        excess: float = self._totals.item(item) - mean * count
        return mean + excess / (count + self._damping) if count else mean
