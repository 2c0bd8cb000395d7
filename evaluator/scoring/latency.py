"""Percentiles of timings."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from data_container.support.arrays import Floats, Ints

PERCENTILES = {"p50": 500, "p90": 900, "p95": 950, "p99": 990, "p999": 999, "max": 1000}
"""In thousandths, so that a rank is never off by a rounding error."""
_SAMPLES_BEYOND = 10
_POINTS_PER_NINE = 16


@dataclass(frozen=True)
class Distribution:
    values: Floats
    """Ascending."""
    counts: Ints

    @classmethod
    def of(cls, samples: Floats) -> Self:
        """Counts the samples. NaN is one that was not taken."""
        return cls(*np.unique(samples[~np.isnan(samples)], return_counts=True))

    @classmethod
    def pooled(cls, parts: Sequence["Distribution"]) -> Self:
        """Counts the samples of all the parts together."""
        values, places = np.unique(np.hstack([each.values for each in parts]), return_inverse=True)
        counts = np.bincount(places, np.hstack([each.counts for each in parts]))
        return cls(values, counts.astype(np.int64))

    @property
    def size(self) -> int:
        return int(self.counts.sum())

    def at_ranks(self, ranks: Ints) -> list[float]:
        found: list[float] = self.values[np.searchsorted(np.cumsum(self.counts), ranks)].tolist()
        return found

    def quantiles(self, shares: Floats) -> Floats:
        """The nearest-rank value at each share from 0 to 1."""
        return np.array(self.at_ranks(np.ceil((shares * self.size).round(6)).astype(np.int64)))

    def summary(self) -> dict[str, float | None]:
        """Gives the mean and the nearest-rank percentiles, each a value that occurred."""
        if not self.size:
            return dict.fromkeys([*PERCENTILES, "mean"])
        ranks = -(-np.array(list(PERCENTILES.values())) * self.size // 1000)
        mean = float(np.average(self.values, weights=self.counts))
        return dict(zip([*PERCENTILES, "mean"], [*self.at_ranks(ranks), mean], strict=True))

    def thin_percentiles(self) -> list[str]:
        """Names the percentiles with fewer than ten samples beyond them, which would not repeat."""
        return [
            name
            for name, thousandths in PERCENTILES.items()
            if name != "max" and self.size * (1000 - thousandths) < _SAMPLES_BEYOND * 1000
        ]

    def curve(self) -> list[tuple[float, float]]:
        """Pairs of nines (2 is the 99th percentile) and the value there, as far as the largest."""
        if not (size := self.size):
            return []
        nines = np.arange(np.floor(np.log10(size) * _POINTS_PER_NINE) + 2) / _POINTS_PER_NINE
        larger = np.minimum(size // 10**nines, size - 1).astype(np.int64)
        return list(zip(nines.tolist(), self.at_ranks(size - larger), strict=True))
