"""From one row for each member to one row, and from a row to a list. NaN stands for no opinion."""

from typing import TypeAlias

import numpy as np
import numpy.typing as npt

Floats: TypeAlias = npt.NDArray[np.float64]
_COLUMNS = 400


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
    leaders = scores
    if (depth := len(scores) // (_COLUMNS + 8 * k)) > 4:
        # Laid out as a table, its columns' k-th highest maximum lets few more than k through.
        leaders = np.fmax.reduce(scores[len(scores) % depth :].reshape(depth, -1))
    least = -np.inf
    if 0 < k < len(leaders):
        (costs := -leaders).partition(k - 1)
        # NaN sorts last, so it stands here only if fewer than k have a score.
        least = max(least, -costs.item(k - 1))
    places = (scores >= least).nonzero()[0]
    costs = -scores[places]
    order = costs.argsort(kind="stable") if ties is None else np.lexsort([-ties[places], costs])
    best: list[int] = places[order[:k]].tolist()
    return best


def or_none(ratings: Floats) -> list[float | None]:
    return [rating if rating == rating else None for rating in ratings.tolist()]
