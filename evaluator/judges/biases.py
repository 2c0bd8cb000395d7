"""Damped user and item biases, which both judges build on."""

from typing import NamedTuple

import numpy as np

from data_container.support.arrays import Floats, Ints

_USER_DAMPING, _SLOPE_DAMPING = 5.0, 5.0
_SWEEPS = 4


class Ratings(NamedTuple):
    """At most one rating for each user and item."""

    user: Ints
    item: Ints
    value: Floats
    shape: tuple[int, int]
    """How many users and items there are, rated or not."""


class Biases:
    """Predicts the mean, plus a user's and an item's offset from it.

    An item with few ratings is drawn towards items that are rated about as often. Drawing it
    towards the mean would flatter it, since the mean is mostly of popular and well-liked items.
    """

    def __init__(self, ratings: Ratings, item_damping: float) -> None:
        user, item, value, (users, items) = ratings
        self._mean = value.sum() / max(len(value), 1)
        user_counts = np.bincount(user, minlength=users)
        item_counts = np.bincount(item, minlength=items)
        centred, self._user = value - self._mean, np.zeros(users)
        for _ in range(_SWEEPS):
            totals = np.bincount(item, centred - self._user[user], items).astype(np.float64)
            prior = _offsets_by_popularity(totals, item_counts, item_damping)
            self._item = (totals + item_damping * prior) / (item_counts + item_damping)
            left = np.bincount(user, centred - self._item[item], users)
            self._user = left / (user_counts + _USER_DAMPING)

    def predict(self, user: Ints, item: Ints) -> Floats:
        predicted: Floats = self._mean + self._user[user] + self._item[item]
        return predicted


def _offsets_by_popularity(totals: Floats, counts: Ints, damping: float) -> Floats:
    """A straight line through the items' mean offsets, against the logarithms of their counts."""
    if not counts.any():
        return np.zeros(len(counts))
    weights, means = counts / (counts + damping), totals / np.maximum(counts, 1)
    popularity = np.log1p(counts) - np.average(np.log1p(counts), weights=weights)
    spread = (weights * popularity**2).sum() + _SLOPE_DAMPING
    slope = (weights * popularity * means).sum() / spread
    offsets: Floats = np.average(means, weights=weights) + slope * popularity
    return offsets
