"""A figure's mean over model seeds, whose uncertainty comes from both people and seeds."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from data_container.support.arrays import Floats
from evaluator.scoring.jackknife import ALPHA, ROUNDING, Estimate, student_quantile

_SMALLEST_P = 1e-15


@dataclass(frozen=True)
class SeedMean(Estimate):
    by_seed: Floats

    @classmethod
    def of(cls, estimates: Sequence[Estimate], root: bool = False) -> "SeedMean":
        """Averages the estimates of runs with different seeds.

        As if each request's score were averaged over runs, which must share their requests.
        """
        power, first = 2 if root else 1, estimates[0]
        by_seed = np.array([each.value for each in estimates])
        value = np.mean(by_seed**power) ** (1 / power)
        without = np.mean([each.without**power for each in estimates], axis=0) ** (1 / power)
        alternatives = zip(*(each.alternatives for each in estimates), strict=True)
        checks = [each.check for each in estimates if each.check is not None]
        return cls(
            float(value),
            without,
            first.counts,
            first.effective_people,
            by_seed,
            alternatives=tuple(cls.of(each, root) for each in alternatives),
            check=float(np.mean(checks)) if checks else None,
        )

    @cached_property
    def seed_deviation(self) -> float | None:
        """The standard deviation between seeds, of which one seed says nothing."""
        if len(self.by_seed) < 2:
            return None
        deviation = float(np.std(self.by_seed, ddof=1))
        return deviation if deviation > ROUNDING else 0.0

    def margin(self, alpha: float = ALPHA) -> float | None:
        """Adds the margins for people and for seeds as squares, which is Banerjee's method.

        Welch's degrees of freedom would be too many whenever a few seeds agree by chance.
        """
        people, seeds = super().margin(alpha), len(self.by_seed)
        if people is None or not self.seed_deviation:
            return people
        error = self.seed_deviation / math.sqrt(seeds)
        return math.hypot(people, student_quantile(seeds - 1, alpha) * error)

    def minus(self, other: Estimate) -> "SeedMean":
        """Subtracts, paired by seed too, since two entries may share what a seed decides."""
        assert isinstance(other, SeedMean)
        return SeedMean(**vars(super().minus(other)), by_seed=self.by_seed - other.by_seed)

    def _own_p_value(self) -> float | None:
        """The level at which the interval just reaches zero."""
        over_people = super()._own_p_value()
        if over_people is None or over_people == 1 or not self.seed_deviation:
            return over_people

        def excess(log_p: float) -> float:
            return (self.margin(math.exp(log_p)) or 0.0) - abs(self.value)

        if excess(lowest := math.log(_SMALLEST_P)) <= 0:
            return _SMALLEST_P
        # Slow to import, and needed only when seeds differ.
        from scipy.optimize import brentq

        return math.exp(brentq(excess, lowest, 0.0))
