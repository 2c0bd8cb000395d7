"""A mean with its 95% interval, as every study works it out and shows it."""

import numpy as np
from msgspec import Struct

from data_container.support.arrays import Floats
from evaluator.report.cells import number_cell
from evaluator.report.document import Cell
from evaluator.scoring.jackknife import Estimate, Membership, estimate


class Mean(Struct):
    value: float
    interval: tuple[float, float] | None


def estimate_mean(values: Floats, by: Membership | None = None, root: bool = False) -> Estimate:
    """Estimates the mean of one value or more, which are independent unless they share members."""
    each = np.arange(len(values))
    found = estimate(values, np.ones(len(values)), by or Membership(each, each), root)
    assert found
    return found


def mean_cell(mean: Mean | None, form: str = ".2f") -> Cell:
    return number_cell(mean.value, form, mean.interval) if mean else number_cell(None)
