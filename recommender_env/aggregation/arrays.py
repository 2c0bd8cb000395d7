"""From one row for each member to one row, and from a row to a list. NaN stands for no opinion."""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt

Floats: TypeAlias = npt.NDArray[np.float64]
_SAMPLE = 4096


def average(scores: Floats) -> Floats:
    means: Floats = scores.sum(axis=0) / len(scores)
    if np.isnan(means).any():
        with np.errstate(invalid="ignore"):
            means = np.nansum(scores, axis=0) / np.sum(~np.isnan(scores), axis=0)
    return means


def least_misery(scores: Floats) -> Floats:
    lowest: Floats = np.fmin.reduce(scores, axis=0)
    return lowest


def most_happiness(scores: Floats) -> Floats:
    highest: Floats = np.fmax.reduce(scores, axis=0)
    return highest


def best_first(scores: Floats, k: int, ties: Floats | None = None) -> list[int]:
    """The places of the k highest scores, NaN left out.

    A tie goes to the higher value in `ties`, and then to the earlier place.
    """
    if len(scores) > 4 * _SAMPLE and 0 < k < _SAMPLE:
        # The k-th highest of a sample rules out most scores in one quick pass.
        floor = -np.partition(-scores[:: len(scores) // _SAMPLE], k - 1)[k - 1]
        if floor == floor:
            kept = (scores >= floor).nonzero()[0]
            best = _best_of_all(scores[kept], k, None if ties is None else ties[kept])
            return [kept.item(place) for place in best]
    return _best_of_all(scores, k, ties)


def _best_of_all(scores: Floats, k: int, ties: Floats | None) -> list[int]:
    costs = -scores
    limit = np.partition(costs, k - 1)[k - 1] if 0 < k < len(costs) else np.inf
    # NaN sorts last, so a NaN limit means that fewer than k items have a score.
    places = (costs <= (limit if limit == limit else np.inf)).nonzero()[0]
    keys = [costs[places]] if ties is None else [-ties[places], costs[places]]
    best: list[int] = places[np.lexsort(keys)[:k]].tolist()
    return best


def or_none(ratings: Floats) -> list[float | None]:
    return [rating if rating == rating else None for rating in ratings.tolist()]
