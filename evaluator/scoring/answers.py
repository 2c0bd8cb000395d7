"""Collects what the recommender answered, and how fast, into columns."""

from enum import StrEnum

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from msgspec import Struct
from msgspec.structs import astuple

from data_container.support.arrays import batches_of, whole

_BATCH = 256
"""Small, since requests that fall due while a batch is packed leave late."""


class Outcome(StrEnum):
    OK = "ok"
    LATE = "late"
    ERROR = "error"
    MALFORMED = "malformed"
    LOST = "lost"


class Answer(Struct, gc=False):
    id: int
    scheduled_s: float
    latency_ms: float
    service_ms: float | None
    outcome: Outcome = Outcome.OK
    error: str | None = None
    answer_items: list[str] | None = None
    answer_ratings: list[float | None] | None = None
    seen: int | None = None
    lateness_ms: float | None = None
    used_fallback: bool = False


ANSWER_COLUMNS = {
    "id": pa.int64(),
    "scheduled_s": pa.float64(),
    "latency_ms": pa.float64(),
    "service_ms": pa.float64(),
    "outcome": pa.string(),
    "error": pa.string(),
    "answer_items": pa.list_(pa.string()),
    "answer_ratings": pa.list_(pa.float64()),
    "seen": pa.int64(),
    "lateness_ms": pa.float64(),
    "used_fallback": pa.bool_(),
}
_SCHEMA = pa.schema(ANSWER_COLUMNS)


class Answers:
    def __init__(self) -> None:
        self._waiting: list[Answer] = []
        self._batches: list[pa.RecordBatch] = []

    def add(self, answer: Answer) -> None:
        self._waiting.append(answer)
        if len(self._waiting) == _BATCH:
            self._pack()

    def add_batch(self, ids: pa.ChunkedArray, scheduled_s: float, **columns: object) -> None:
        """Adds answers that were given all at once, and so have no latency of their own."""
        self._pack()
        shared = {"scheduled_s": scheduled_s, "outcome": Outcome.OK.value, "used_fallback": False}
        columns["id"] = whole(ids)
        for name in ANSWER_COLUMNS.keys() - columns.keys():
            columns[name] = pa.repeat(pa.scalar(shared.get(name), ANSWER_COLUMNS[name]), len(ids))
        self._batches.append(pa.record_batch(columns, schema=_SCHEMA))

    def table(self) -> pa.Table:
        """Returns the answers in the order of the requests, whatever order they came in."""
        self._pack()
        table = pa.Table.from_batches(self._batches, _SCHEMA)
        order = pc.sort_indices(table["id"]).to_numpy().astype(np.int64)
        if (np.diff(order) == 1).all():
            return table
        # `take` first joins all that it takes from, and answers come nearly in order.
        parts = (order[batch] for batch in batches_of(table))
        table = pa.concat_tables(
            table[rows.min() : rows.max() + 1].take(rows - rows.min()) for rows in parts
        )
        self._batches = table.to_batches()
        return table

    def _pack(self) -> None:
        if self._waiting:
            columns = list(zip(*map(astuple, self._waiting), strict=True))
            batch = pa.record_batch(columns, schema=_SCHEMA)
            self._waiting = []
            self._batches.append(batch)
