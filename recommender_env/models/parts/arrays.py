"""Containers that keep up with new users and items, and that `+merge` can copy quickly."""

from array import array
from typing import Any, Self, TypeVar

import numpy as np

from recommender_env.aggregation import Floats

Value = TypeVar("Value")

FEW = 16
"""Up to this many values, as in most steps, a plain loop is quicker than calls to NumPy."""


def with_room(table: Floats, codes: int) -> Floats:
    """The table, or a longer copy, with a row for each code and a last row that stays zero.

    That spare row is what the code -1, a user or item never seen, reads.
    """
    if codes < len(table):
        return table
    longer = np.zeros((2 * codes + 1, *table.shape[1:]))
    longer[: len(table)] = table
    return longer


class Arrays(dict[int, "array[Any]"]):
    """An array for each code, empty at first. Read it by `[code]` alone.

    A copy shares the arrays with its original, until either asks for one and so gets its own.
    """

    def __init__(self, typecode: str) -> None:
        self._typecode = typecode
        self._shared: dict[int, array[Any]] = {}

    def __missing__(self, code: int) -> "array[Any]":
        return self.setdefault(code, array(self._typecode, self._shared.get(code, ())))

    def __deepcopy__(self, memo: object) -> Self:
        twin = type(self)(self._typecode)
        twin._shared = self._shared = self._shared | self
        self.clear()
        return twin


class AtHand(dict[int, Value]):
    """What was worked out for the users who asked lately, since people rate in bursts."""

    def __init__(self, most_users: int) -> None:
        self._most_users = most_users

    def keep(self, user: int, value: Value) -> None:
        if len(self) == self._most_users:
            self.clear()
        self[user] = value

    def __deepcopy__(self, memo: object) -> Self:
        return type(self)(self._most_users)


class Fitted:
    """What `train` replaces whole and nothing alters, so that copies of a model can share it."""

    def __deepcopy__(self, memo: object) -> Self:
        return self
