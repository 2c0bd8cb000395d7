"""Consecutive events as arrays, for a model in the harness's own process."""

from typing import Any, NamedTuple

import numpy as np
import numpy.typing as npt


class Columns(NamedTuple):
    """Whom and what some events name, and the ratings among them. It says nothing of others.

    In data without ratings, each event of a relevant kind is a rating of 1.
    """

    event_count: int
    user_ids: list[str]
    item_ids: list[str]
    """Both in the order in which these events first name them."""
    users: npt.NDArray[np.signedinteger[Any]]
    items: npt.NDArray[np.signedinteger[Any]]
    """For each rating, its place in `user_ids` and in `item_ids`."""
    values: npt.NDArray[np.float64]
    times: npt.NDArray[np.signedinteger[Any]]


class Counts(NamedTuple):
    """For each of some places in a stream: the ratings before it, and the ids named before it."""

    ratings: npt.NDArray[np.intp]
    users: npt.NDArray[np.intp]
    items: npt.NDArray[np.intp]
