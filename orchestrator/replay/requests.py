"""The schedule's requests, as typed questions and as the bytes that are sent."""

import itertools
from collections.abc import Iterator
from typing import Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.support.arrays import Mask, offsets_of, run_starts, unpack
from evaluator.plan.schedule import Schedule
from evaluator.plan.settings import REAL
from recommender_env.protocol import Predict, Recommend

FEWEST_IN_A_BATCH, _MOST_IN_A_BATCH = 32, 4096
_ROWS_AT_ONCE = 1024
_encode = msgspec.json.Encoder().encode


class Request(msgspec.Struct, gc=False):
    id: int
    operation: str
    published: int
    """The number of events that precede it."""
    size: int
    """How long the answer should be: k, or the number of items to rate."""
    body: bytes


Asked: TypeAlias = tuple[int, str, int, int, Recommend | Predict]
"""The fields of a `Request`, with its question in place of the body."""


def questions_of(requests: pa.Table, k: int) -> Iterator[Asked]:
    real_group = pc.if_else(pc.equal(requests["group_kind"], REAL), requests["group"], None)
    columns = requests.select(["id", "operation", "time", "published", "members", "items"])
    columns = columns.append_column("group", real_group)
    for name in ("candidates", "context"):
        columns = columns.append_column(name, requests[name])
    for batch in columns.to_batches(_ROWS_AT_ONCE):
        yield from map(_asked, itertools.repeat(k), *map(_values, batch.columns))


def encode_requests(schedule: Schedule) -> Iterator[Request]:
    return itertools.starmap(encoded, questions_of(schedule.requests, schedule.k))


def encode_request(
    k: int,
    number: int,
    operation: str,
    time: int,
    published: int,
    members: list[str],
    items: list[str] | None,
) -> Request:
    """Encodes one user's request. `items` is None for `recommend`."""
    return encoded(*_asked(k, number, operation, time, published, members, items, None, None, None))


def encoded(
    number: int, operation: str, published: int, size: int, question: Recommend | Predict
) -> Request:
    return Request(number, operation, published, size, _encode(question))


def are_plain(requests: pa.Table, operation: str) -> Mask:
    """Which requests ask this of one user, with no candidates and no context."""
    is_plain: Mask = pc.equal(requests["operation"], operation).to_numpy()
    for name in ("group", "candidates", "context"):
        is_plain = is_plain & requests[name].is_null().to_numpy()
    return is_plain


def split_at_batches(requests: pa.Table) -> Iterator[tuple[pa.Table, bool]]:
    """Consecutive requests, and whether they ask many users for a plain list at one moment."""
    is_plain = are_plain(requests, "recommend")
    keys = is_plain, requests["time"].to_numpy(), requests["published"].to_numpy()
    edges = np.append(np.flatnonzero(np.any([*map(run_starts, keys)], axis=0)), len(requests))
    done = 0
    for run in np.flatnonzero(is_plain[edges[:-1]] & (np.diff(edges) >= FEWEST_IN_A_BATCH)):
        start, stop = edges[run : run + 2].tolist()
        yield requests[done:start], False
        for first in range(start, stop, _MOST_IN_A_BATCH):
            yield requests[first : min(first + _MOST_IN_A_BATCH, stop)], True
        done = stop
    yield requests[done:], False


def _values(column: pa.Array) -> list[Any]:
    """As `to_pylist`, which is several times slower on lists."""
    if not pa.types.is_list(column.type) or column.null_count == len(column):
        values: list[Any] = column.to_pylist()
        return values
    lengths, joined = unpack(column)
    values, offsets = joined.to_pylist(), offsets_of(lengths).tolist()
    lists: list[Any] = [values[start:stop] for start, stop in itertools.pairwise(offsets)]
    for row in np.flatnonzero(column.is_null()).tolist():
        lists[row] = None
    return lists


def _asked(
    k: int,
    number: int,
    operation: str,
    time: int,
    published: int,
    members: list[str],
    items: list[str] | None,
    group: str | None,
    candidates: list[str] | None,
    context: str | None,
) -> Asked:
    question: Recommend | Predict
    if items is None:
        question = Recommend(id=str(number), time=time, members=members, k=k, candidates=candidates)
    else:
        question = Predict(id=str(number), time=time, members=members, items=items)
    if group is not None or context:
        question.group = group
        question.context = msgspec.json.decode(context) if context else None
    return number, operation, published, k if items is None else len(items), question
