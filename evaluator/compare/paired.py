"""Paired comparisons between runs of one plan."""

import itertools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple, TypeVar

import numpy as np

from evaluator.scoring.jackknife import ALPHA, Estimate, holm
from evaluator.store.run import Run

Key = TypeVar("Key")
_MOST_PAIRED = 20


class Difference(NamedTuple):
    value: float
    interval: tuple[float, float] | None
    """95%, for this difference alone."""
    p: float | None
    """Holm-corrected. None where there are too few people for a test."""
    conflicts: bool = False
    """Whether other evidence points the other way, so that it is not significant."""

    @property
    def significant(self) -> bool:
        return self.p is not None and self.p < ALPHA


def paired(run: Run, other: Run, segment: str, metric: str) -> Estimate | None:
    """One run's score less the other's, over the requests that both were scored on."""
    ours, theirs = (each.estimates().get((segment, metric)) for each in (run, other))
    if ours is None or theirs is None:
        return None
    if ours.requests == theirs.requests:
        return ours.estimate.minus(theirs.estimate)
    both = run.scores(), other.scores()
    ids = [each.requests["id"].to_numpy() for each in both]
    rows = [each.scored_rows(metric, each.segments[segment]) for each in both]
    shared = np.intersect1d(ids[0][rows[0]], ids[1][rows[1]])
    left, right = (
        each.estimate(metric, np.isin(own, shared)) for each, own in zip(both, ids, strict=True)
    )
    return left.minus(right) if left and right else None


def corrected(differences: Mapping[Key, Estimate | None], family: int = 0) -> dict[Key, Difference]:
    """The tests of one family, without the differences that do not exist."""
    found = {key: each for key, each in differences.items() if each}
    tested = {key: p for key, each in found.items() if (p := each.p_value()) is not None}
    p_values = dict(zip(tested, holm(list(tested.values()), family), strict=True))
    return {
        key: Difference(each.value, each.interval(), p_values.get(key), each.conflicts)
        for key, each in found.items()
    }


def against(
    baseline: Run, runs: Sequence[Run], metrics: Sequence[tuple[str, str]]
) -> list[dict[Run, Difference]]:
    """For each segment and metric, the other runs' differences from the baseline."""
    # Run by run, since only a few runs' estimates are held in memory.
    found = {
        run: [paired(run, baseline, *metric) for metric in metrics]
        for run in runs
        if run is not baseline
    }
    return [corrected({run: own[n] for run, own in found.items()}) for n in range(len(metrics))]


def tied_with_best(
    leaders: Sequence[Key], compared: int, difference: Callable[[Key, Key], Estimate | None]
) -> dict[Key, Difference]:
    """Finds those that do not differ significantly from the first, each with its difference.

    The first was picked by its score, so the family is every pair of runs: correcting for
    its own pairs alone would crown one of several equal recommenders too often. Far down the
    ranking only pairs with the first are tested, which can only make the correction stricter.
    """
    with_best = [(leaders[0], each) for each in leaders[1:]]
    pairs = [*itertools.combinations(leaders[1:_MOST_PAIRED], 2), *with_best]
    tests = corrected({pair: difference(*pair) for pair in pairs}, math.comb(compared, 2))
    found = {pair[1]: tests.get(pair, Difference(math.nan, None, None)) for pair in with_best}
    return {each: test for each, test in found.items() if not test.significant}
