"""The second judge: the user's own ratings of similar items."""

import numpy as np
from scipy import sparse

from data_container.support.arrays import Floats, Ints, run_starts
from evaluator.judges.biases import Ratings

_MOST_ITEMS, _MOST_USERS = 3000, 8192
"""Similarities are among the most rated items, by the most active users, which bounds the cost."""
_FEWEST_RATINGS = 10
"""An item with fewer has no similarities, which would be mostly noise."""
_STEPS, _MOST_STEPS = 8, 32
"""Residuals are counted in whole eighths, up to 32. Their products then add up exactly in single
precision, so the similarities do not depend on the order in which a library adds."""
_SHRINKAGE = np.float32(25.0 * _STEPS**2)
_DAMPING = 1.5
_CALIBRATING_USERS, _CALIBRATING_RATINGS = 256, 32


class ResidualNeighbours:
    """Predicts residuals, whose standard deviation is 1, from a mean weighted by shrunk cosine.

    A negative cosine counts too: disliking an item's opposite speaks for it.
    """

    def __init__(self, residuals: Ratings) -> None:
        user, item, value, (users, items) = residuals
        self._column = _places_of_commonest(item, items, _MOST_ITEMS, _FEWEST_RATINGS)
        width = int(self._column.max()) + 1
        covered = self._column[item] >= 0
        user, column, value = user[covered], self._column[item[covered]], value[covered]
        self._by_user = sparse.csr_array((value, (user, column)), (users, width))

        active = np.flatnonzero(_places_of_commonest(user, users, _MOST_USERS) >= 0)
        steps = self._by_user[active].astype(np.float32)
        steps.data = np.rint(steps.data * _STEPS).clip(-_MOST_STEPS, _MOST_STEPS)
        table = steps.toarray()
        self._similarity = table.T @ table
        norms = np.sqrt(self._similarity.diagonal())
        self._similarity /= np.outer(norms, norms) + _SHRINKAGE
        np.fill_diagonal(self._similarity, 0)
        self._gain = self._fit_gain(table[:: len(table) // _CALIBRATING_USERS + 1], norms)

    def predict(self, user: Ints, item: Ints) -> Floats:
        """Zero for an item that has no similarities."""
        column, predicted = self._column[item], np.zeros(len(user))
        rows = np.flatnonzero(column >= 0)
        rows = rows[np.argsort(user[rows], kind="stable")]
        for own in np.split(rows, np.flatnonzero(run_starts(user[rows])))[1:]:
            rated = slice(*self._by_user.indptr[user[own[0]] : user[own[0]] + 2])
            weights = self._similarity[column[own][:, None], self._by_user.indices[rated]]
            predicted[own] = _weighted_means(weights, self._by_user.data[rated])
        return self._gain * predicted

    def _fit_gain(self, table: Floats, norms: Floats) -> float:
        """The multiple of the means that best predicts these users' ratings, each from the rest.

        A mean of neighbours varies less than tastes do, which would flatter impersonal lists.
        """
        product = square = 1.0
        for row in table:
            rated = np.flatnonzero(row)
            asked = rated[:: len(rated) // _CALIBRATING_RATINGS + 1, None]
            # The user's own part in each similarity would give the rating away.
            own = row[asked] * row[rated] / (norms[asked] * norms[rated] + _SHRINKAGE)
            weights = (self._similarity[asked, rated] - own) * (asked != rated)
            means = _weighted_means(weights, row[rated] / _STEPS)
            product += float(means @ row[asked[:, 0]]) / _STEPS
            square += float(means @ means)
        return max(product / square, 0.0)


def _weighted_means(weights: Floats, values: Floats) -> Floats:
    means: Floats = (weights * values).sum(axis=1) / (np.abs(weights).sum(axis=1) + _DAMPING)
    return means


def _places_of_commonest(codes: Ints, size: int, most: int, fewest: int = 1) -> Ints:
    """Numbers the commonest codes that occur at least `fewest` times, and gives -1 to the rest."""
    counts = np.bincount(codes, minlength=size)
    commonest = np.argsort(-counts, kind="stable")[: min(most, np.count_nonzero(counts >= fewest))]
    places = np.full(size, -1)
    places[commonest] = np.arange(len(commonest))
    return places
