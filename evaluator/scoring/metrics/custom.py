"""Metrics and slices that a user writes as functions of one request."""

import math
import numbers
from collections.abc import Callable, Iterator
from dataclasses import KW_ONLY, dataclass
from functools import cache, partial
from types import SimpleNamespace
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from data_container.errors import InputError
from data_container.support.arrays import Mask, unpack
from evaluator.plan.settings import TASKS, Scoring, Task
from evaluator.scoring.per_request import Observation, equals, scored_lists

OfRequest: TypeAlias = Callable[[Any], Any]
"""Takes a request, whose attributes are the columns of `requests.parquet`."""


@dataclass(frozen=True)
class Metric:
    """A function that gives a request's score, or None to leave it out, and how to average it."""

    score: OfRequest
    _: KW_ONLY
    operation: Task = "recommend"
    pooled: bool = False
    """Whether every request weighs the same, rather than every user or group."""
    bounds: tuple[float, float] = (-math.inf, math.inf)

    def __post_init__(self) -> None:
        if self.operation not in TASKS:
            raise InputError(f"A metric's operation is {' or '.join(TASKS)}: {self.operation!r}.")
        if not self.bounds[0] < self.bounds[1]:
            raise InputError(f"A metric's bounds are the lowest and highest score: {self.bounds}.")

    def observe(self, name: str, requests: pa.Table, _: Scoring) -> dict[str, Observation]:
        """Scores the requests of its operation."""
        is_list, (low, high) = self.operation == "recommend", self.bounds
        asked = scored_lists(requests) if is_list else equals(requests["operation"], "predict")
        total, count = np.zeros(len(requests)), np.zeros(len(requests))
        results = _results(f"The metric {name!r}", self.score, requests.filter(asked))
        for row, (where, value) in zip(np.flatnonzero(asked), results, strict=True):
            if value is None:
                continue
            is_number = isinstance(value, numbers.Real | np.bool_) and math.isfinite(value)
            if not (is_number and low <= value <= high):
                raise InputError(
                    f"{where} gave {value!r:.60}. Return a finite number from {low:g} to {high:g}, "
                    "or None to leave the request out."
                )
            total[row], count[row] = value, 1
        return {name: Observation(total, count, self.pooled, lowest=low, highest=high)}


def select(name: str, belongs: OfRequest, requests: pa.Table) -> Mask:
    """Marks the requests that are in a slice."""
    selected = []
    for where, value in _results(f"The slice {name!r}", belongs, requests):
        if not isinstance(value, bool | np.bool_):
            raise InputError(f"{where} gave {value!r:.60}. Return True or False.")
        selected.append(value)
    return np.array(selected, bool)


def _results(what: str, function: OfRequest, requests: pa.Table) -> Iterator[tuple[str, Any]]:
    """Calls a function on each request, and yields words that name the call with its result."""
    names, column = requests.column_names, cache(partial(_values, requests))
    for row, call in enumerate(zip(*map(column, ("id", "operation", "outcome")), strict=True)):
        where = "{}, on request {} ({}, {}),".format(what, *call)
        try:
            value = function(_Request(names, column, row))
        except Exception as error:
            raise InputError(f"{where} raised {type(error).__name__}: {error}") from error
        yield where, value


def _values(requests: pa.Table, name: str) -> list[Any]:
    """A column as Python values. A request that failed lists nothing and predicts None."""
    values: list[Any] = requests[name].to_pylist()
    if name == "answer_items":
        return [each or [] for each in values]
    if name == "answer_ratings":
        asked = unpack(requests["items"])[0].tolist()
        return [each or [None] * count for each, count in zip(values, asked, strict=True)]
    return values


class _Request:
    """A row whose columns are converted only if they are read, since a few hold most values."""

    def __init__(self, names: list[str], column: Callable[[str], list[Any]], row: int) -> None:
        self._names, self._column, self._row = names, column, row

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name not in self._names:
            raise AttributeError(f"a request has no attribute {name!r}")
        return self._column(name)[self._row]

    @property
    def __dict__(self) -> dict[str, Any]:  # type: ignore[override]
        return {name: getattr(self, name) for name in self._names}

    def __reduce__(self) -> tuple[Any, ...]:
        return SimpleNamespace, (), vars(self)

    def __repr__(self) -> str:
        return repr(SimpleNamespace(**vars(self)))
