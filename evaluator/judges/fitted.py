"""Both judges, fitted on one set of ratings."""

from collections.abc import Callable

import numpy as np
from threadpoolctl import threadpool_limits

from data_container.support.arrays import Floats, Ints
from evaluator.judges.biases import Biases, Ratings
from evaluator.judges.factors import ResidualFactors
from evaluator.judges.neighbours import ResidualNeighbours

_TRUSTING, _DOUBTING = 10.0, 50.0
"""The judges' damping of item biases. How far a few ratings can be trusted depends on a bias that
no log reveals, so the judges differ in it, and a verdict that rests on it is not significant."""


class _Judge:
    """Biases, and a model of what they leave."""

    def __init__(
        self,
        ratings: Ratings,
        item_damping: float,
        fit: Callable[[Ratings], ResidualFactors | ResidualNeighbours],
    ) -> None:
        self.biases = Biases(ratings, item_damping)
        left = ratings.value - self.biases.predict(ratings.user, ratings.item)
        # In units of their own spread, so that the judges' settings suit any scale.
        self._unit = float(np.sqrt(np.square(left).sum() / max(len(left), 1)))
        self._model = fit(ratings._replace(value=left / (self._unit or 1.0)))

    def predict(self, user: Ints, item: Ints) -> Floats:
        return self.biases.predict(user, item) + self._unit * self._model.predict(user, item)


class FittedJudges:
    def __init__(self, ratings: Ratings, seed: int) -> None:
        # More threads would go on spinning while the recommender is timed.
        with threadpool_limits(1, "blas"):
            factors = _Judge(ratings, _TRUSTING, lambda residuals: ResidualFactors(residuals, seed))
            neighbours = _Judge(ratings, _DOUBTING, ResidualNeighbours)
        self._models: dict[str, _Judge | Biases] = {
            "factors": factors,
            "neighbours": neighbours,
            "biases": factors.biases,
        }

    def predict(self, judge: str, user: Ints, item: Ints) -> Floats:
        """By `factors`, `neighbours` or the `biases` alone. It is not clipped to the scale."""
        return self._models[judge].predict(user, item)
