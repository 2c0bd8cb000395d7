"""The first judge: matrix factorisation, by alternating least squares that allow for doubt.

Each side is fitted to the other's means and covariances (variational Bayes). Plain least squares
take noisy factors for exact ones, and so need a ridge that flattens people's real tastes too.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from data_container.support.arrays import Floats, Ints
from evaluator.judges.biases import Ratings

_FACTORS = 6
_USER_RIDGE, _ITEM_RIDGE = 0.75, 65.0
_POWER_STEPS, _SWEEPS = 6, 4
_ROWS_AT_ONCE = 16_384


class Weights(NamedTuple):
    """A vector for each row of a table, and the upper triangle of its covariance."""

    means: Floats
    covariances: Floats | float = 0.0


class ResidualFactors:
    """Predicts residuals, whose standard deviation is 1, from a few factors."""

    def __init__(self, residuals: Ratings, seed: int) -> None:
        user, item, value, shape = residuals
        by_user = sparse.csr_array((value, (user, item)), shape)
        by_item = by_user.T.tocsr()
        items = Weights(_first_item_factors(by_item, seed))
        for _ in range(_SWEEPS):
            users = ridge_regression(by_user, items, _USER_RIDGE)
            items = ridge_regression(by_item, users, _ITEM_RIDGE)
        self._users, self._items = users.means, items.means

    def predict(self, user: Ints, item: Ints) -> Floats:
        predicted: Floats = (self._users[user] * self._items[item]).sum(axis=1)
        return predicted


def _first_item_factors(by_item: sparse.csr_array, seed: int) -> Floats:
    """The strongest patterns of taste, by power iteration. From them, a few sweeps are enough."""
    items, users = by_item.shape
    counts = np.diff(by_item.indptr)[:, None]
    # Without this, the first patterns would be those of the few people who rate the most.
    activity = np.sqrt(np.bincount(by_item.indices, minlength=users) + 10.0)[:, None]
    factors: Floats = np.random.default_rng(seed).normal(size=(items, _FACTORS))
    for _ in range(_POWER_STEPS):
        tastes = np.linalg.qr(by_item.T @ factors / activity).Q * np.sqrt(users)
        factors = by_item @ (tastes * activity.mean() / activity) / (counts + _ITEM_RIDGE)
    return factors


def ridge_regression(values: sparse.csr_array, features: Weights, ridge: float) -> Weights:
    """For each row, the weights that best give its stored values from their columns' features."""
    means, size = features.means, features.means.shape[1]
    stored = sparse.csr_array((np.ones(values.nnz), values.indices, values.indptr), values.shape)
    first, second = np.triu_indices(size)
    triangles = stored @ (means[:, first] * means[:, second] + features.covariances)
    products = values @ means
    weights = np.empty_like(products)
    for start in range(0, len(weights), _ROWS_AT_ONCE):
        rows = slice(start, start + _ROWS_AT_ONCE)
        grams = np.empty((len(weights[rows]), size, size))
        grams[:, first, second] = grams[:, second, first] = triangles[rows]
        inverses = np.linalg.inv(grams + ridge * np.eye(size))
        weights[rows] = np.einsum("rij,rj->ri", inverses, products[rows])
        triangles[rows] = inverses[:, first, second]
    # The variance of the noise is what the weights leave unexplained.
    triangles *= (np.square(values.data).sum() - (weights * products).sum()) / max(values.nnz, 1)
    return Weights(weights, triangles)
