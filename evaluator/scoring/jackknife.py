"""Estimates with 95% intervals and paired tests, from leaving out one person at a time.

Leaving out a person removes every group that they are in. That counts a group's own noise once for
each member, so the excess is taken off again, and groups that share no one get the usual standard
error. The degrees of freedom follow Kish's effective number of people. If every score is zero, the
interval is the exact binomial bound.
"""

import importlib
import math
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from functools import cached_property
from types import ModuleType
from typing import NamedTuple

import numpy as np

from data_container.support.arrays import Floats, Ints

ALPHA = 0.05
ROUNDING = 1e-12


def distributions() -> ModuleType:
    """Imports SciPy's distributions. That is slow, so a run does it while it waits anyway."""
    return importlib.import_module("scipy.special")


def student_quantile(degrees_of_freedom: float, alpha: float) -> float:
    """How many standard errors a two-sided interval reaches."""
    return float(distributions().stdtrit(degrees_of_freedom, 1 - alpha / 2))


class Membership(NamedTuple):
    """Pairs of a subject (a user or a group) and a person in it."""

    subject: Ints
    person: Ints


@dataclass(frozen=True)
class Estimate:
    value: float
    without: Floats
    """The value again with each person left out, along with every subject that they are in,
    and then with each group left out."""
    counts: Floats
    """How often each of those counts: once for a person, and 1 − its size for a group."""
    effective_people: float
    """Kish's effective sample size, which is smaller where a few people weigh the most."""
    _: KW_ONLY
    alternatives: tuple["Estimate", ...] = ()
    """The same figure under each of several assumptions, such as by each judge. If there are any,
    the interval spans theirs, and a difference is significant only if each of them finds it."""
    check: float | None = None
    """The figure by other evidence. A difference that it contradicts is not significant."""

    @property
    def degrees_of_freedom(self) -> float:
        return max(self.effective_people - 1, 1.0)

    @property
    def conflicts(self) -> bool:
        """Whether this difference and its check have opposite signs."""
        if self.check is None or min(abs(self.value), abs(self.check)) < ROUNDING:
            return False
        return self.value * self.check < 0

    @cached_property
    def standard_error(self) -> float | None:
        """The jackknife's, or None where one person is in every subject."""
        if len(self.without) < 2 or not np.isfinite(self.without).all():
            return None
        squares, is_person = np.square(self.without - self.value), self.counts > 0
        # A group's own noise comes in with each of its members, and must count once.
        spread = max(squares @ self.counts, squares[~is_person].sum())
        units = min(np.count_nonzero(is_person), np.count_nonzero(~is_person) or np.inf)
        return float(np.sqrt(spread * (units - 1) / units))

    def margin(self, alpha: float = ALPHA) -> float | None:
        """Half the width of Student's interval."""
        error = self.standard_error
        return None if error is None else student_quantile(self.degrees_of_freedom, alpha) * error

    def interval(self, low: float = -np.inf, high: float = np.inf) -> tuple[float, float] | None:
        """The 95% interval of a figure that cannot pass these bounds."""
        if not self.alternatives:
            return self._own_interval(low, high)
        ends = [end for each in self.alternatives for end in each.interval(low, high) or ()]
        return (min(self.value, *ends), max(self.value, *ends)) if ends else None

    def _own_interval(self, low: float, high: float) -> tuple[float, float] | None:
        """Student's. Between two bounds it is Wilson's, which leans away from the nearer one."""
        centre, margin, width = self.value, self.margin(), high - low
        if margin is None:
            return None
        if np.isfinite(width):
            share = (self.value - low) / width
            if 0 < share < 1:
                pull = (margin / width) ** 2 / (share * (1 - share))
                centre = low + width * (share + pull / 2) / (1 + pull)
                margin = math.hypot(margin, width * pull / 2) / (1 + pull)
            else:
                # All scores are at one end, so their spread says nothing: use the binomial bound.
                margin = width * (1 - (ALPHA / 2) ** (1 / self.effective_people))
        return max(low, centre - margin), min(high, centre + margin)

    def minus(self, other: "Estimate") -> "Estimate":
        """The paired difference. Both must leave out the same people, in the same order."""
        people = min(self.effective_people, other.effective_people)
        pairs = zip(self.alternatives, other.alternatives, strict=True)
        return Estimate(
            self.value - other.value,
            self.without - other.without,
            self.counts,
            people,
            alternatives=tuple(ours.minus(theirs) for ours, theirs in pairs),
            check=None if self.check is None or other.check is None else self.check - other.check,
        )

    def p_value(self) -> float | None:
        """Tests, two-sided, against a true value of zero. It is 1 if the evidence conflicts."""
        tests = self.alternatives or (self,)
        p_values = [p for each in tests if (p := each._own_p_value()) is not None]
        if not p_values:
            return None
        is_split = self.conflicts or any(each.value * self.value <= 0 for each in self.alternatives)
        return 1.0 if is_split else max(p_values)

    def _own_p_value(self) -> float | None:
        error = self.standard_error
        if error is None:
            return None
        if abs(self.value) < ROUNDING:
            return 1.0
        if error < ROUNDING:
            # Everyone differs by the same amount, so the spread says nothing: use the sign test.
            return float(0.5 ** (self.effective_people - 1))
        return float(2 * distributions().stdtr(self.degrees_of_freedom, -abs(self.value) / error))


def estimate(
    totals: Floats, weights: Floats, membership: Membership, root: bool = False
) -> Estimate | None:
    """Σ totals / Σ weights over subjects, or its square root. None if there is no weight."""
    total, weight = totals.sum(), weights.sum()
    if not weight:
        return None
    subject, person = membership
    sizes = np.bincount(subject, minlength=len(weights))
    groups = np.flatnonzero((sizes > 1) & (weights > 0))
    their_weight = np.bincount(person, weights[subject])
    people = their_weight > 0
    left_total = np.concatenate([np.bincount(person, totals[subject])[people], totals[groups]])
    left_weight = np.concatenate([their_weight[people], weights[groups]])
    rest = np.where(left_weight < weight, weight - left_weight, np.nan)
    # Rounding must not take what is left below the least that it can be.
    value, without = total / weight, np.maximum(total - left_total, totals[totals < 0].sum()) / rest
    if root:
        value, without = np.sqrt(value), np.sqrt(without)
    counts = np.concatenate([np.ones(people.sum()), 1 - sizes[groups]])
    effective = min(each.sum() ** 2 / np.square(each).sum() for each in (their_weight, weights))
    return Estimate(float(value), without, counts, float(effective))


def holm(p_values: Sequence[float], family: int = 0) -> list[float]:
    """Holm's corrected p-values. Members of a larger family that were not tested count as 1."""
    order = np.argsort(p_values)
    remaining = max(family, len(order)) - np.arange(len(order))
    corrected = np.empty(len(order))
    corrected[order] = np.maximum.accumulate(np.asarray(p_values)[order] * remaining)
    return [min(float(each), 1.0) for each in corrected]
