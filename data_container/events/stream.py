"""The events as they are published: an ordered log with user and item records woven in."""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import pyarrow as pa

from data_container.events.columns import Columns, Counts
from data_container.events.encode import LineWriter
from data_container.limits import MAX_CHUNK
from data_container.log.hashing import derive_seed, mix
from data_container.log.log import ALWAYS, Log, Records
from data_container.support.arrays import Hashes, Ints, Mask, first_rows, run_starts, unpack

_BLOCK = 1 << 14


@dataclass(frozen=True)
class PublishingPauses:
    """The moments at which publishing waits for requests to be answered."""

    time: Ints
    visible: Ints
    """How many of the log's rows are published before each pause."""
    first_naming: Ints
    """For each user, the first pause with a request for them, or the number of pauses."""


class _Placed(NamedTuple):
    """Records, each with the log row and the pause that it precedes."""

    row: Ints
    pause: Ints
    tie: Hashes
    subject: Ints
    lines: pa.Array


class Stream:
    """The lines of a log's events, written a block at a time so that they take little memory."""

    def __init__(
        self, log: Log, pauses: PublishingPauses, seed: int, catalog_upfront: bool
    ) -> None:
        self.log = log
        self._writer = LineWriter(log)
        self._pauses = pauses
        self._seed = derive_seed(seed, "records")
        placed = self._place_users(), self._place_items(catalog_upfront)
        row, pause, tie, subject = (np.concatenate([part[i] for part in placed]) for i in range(4))
        order = np.lexsort((tie, pause, row))
        self._record_lines = pa.concat_arrays([part.lines for part in placed]).take(order)
        self._record_places = row[order] + np.arange(len(order))
        self._record_subjects = subject[order].astype(log.user.dtype)
        self._is_user_record = order < len(placed[0].row)
        records_by_then = np.searchsorted(pause[order], np.arange(len(pauses.time)), "right")
        self.published: Ints = pauses.visible + records_by_then
        """How many events precede each pause."""
        self._block_number = -1
        self._block_text = b""
        self._block_offsets: Sequence[int] = ()

    @classmethod
    def of(cls, log: Log, seed: int = 0, catalog_upfront: bool = False) -> Self:
        """The stream of an ordered log when nothing is asked."""
        none = np.zeros(0, np.int64)
        pauses = PublishingPauses(none, none, np.zeros(len(log.users), np.int64))
        return cls(log, pauses, seed, catalog_upfront)

    def __len__(self) -> int:
        return len(self.log) + len(self._record_places)

    def chunks(
        self, start: int, stop: int, max_events: int | None = None
    ) -> Iterator[tuple[bytes, int]]:
        """Events `start` to `stop` as chunks of whole lines, each with its number of lines."""
        while start < stop:
            number, first = divmod(start, _BLOCK)
            if number != self._block_number:
                self._write_block(number)
            offsets = self._block_offsets
            last = min(first + stop - start, first + (max_events or _BLOCK), _BLOCK)
            limit = offsets[first] + MAX_CHUNK
            if offsets[last] > limit:
                last = max(bisect_right(offsets, limit, first, last) - 1, first + 1)
            yield self._block_text[offsets[first] : offsets[last]], last - first
            start += last - first

    def columns(self, start: int, stop: int) -> Columns:
        """Events `start` to `stop` of a log that has no real groups, in arrays of their own."""
        first, last = np.searchsorted(self._record_places, [start, stop])
        log, kinds = self.log.take(slice(start - first, stop - last)), self.log.relevant_kinds
        rated = log.is_rating if kinds is None else np.isin(self.log.kinds, kinds)[log.detail]
        places = self._record_places[first:last] - start - np.arange(last - first)
        subjects, is_user = self._record_subjects[first:last], self._is_user_record[first:last]
        user_ids, users = _as_named(log.users, log.user, places[is_user], subjects[is_user])
        item_ids, items = _as_named(log.items, log.item, places[~is_user], subjects[~is_user])
        values = log.value[rated] if kinds is None else np.ones(np.count_nonzero(rated))
        ratings = users[rated], items[rated], values, log.time[rated]
        return Columns(stop - start, user_ids, item_ids, *ratings)

    def counts_before(self, places: Ints) -> Counts:
        """What precedes each of these places, in a log that has no real groups."""
        log, is_user = self.log, self._is_user_record
        rows = places - np.searchsorted(self._record_places, places)
        return Counts(
            rows - np.searchsorted(np.flatnonzero(~log.is_rating), rows),
            np.searchsorted(self._first_namings(log.user, len(log.users), is_user), places),
            np.searchsorted(self._first_namings(log.item, len(log.items), ~is_user), places),
        )

    def _first_namings(self, codes: Ints, count: int, records: Mask) -> Ints:
        """The places of the events that name each id first, in order."""
        rows = first_rows(codes, count)
        record_rows = self._record_places - np.arange(len(self._record_places))
        places = rows + np.searchsorted(record_rows, rows, "right")
        np.minimum.at(places, self._record_subjects[records], self._record_places[records])
        return np.sort(places)

    def _write_block(self, number: int) -> None:
        start, stop = number * _BLOCK, min((number + 1) * _BLOCK, len(self))
        first, last = np.searchsorted(self._record_places, [start, stop])
        lines = self._writer.interactions(start - first, stop - last)
        if last > first:
            before = self._record_places[first:last] - start - np.arange(last - first)
            order = np.insert(np.arange(len(lines)), before, len(lines) + np.arange(last - first))
            lines = pa.concat_arrays([lines, self._record_lines[first:last]]).take(order)
        _, offsets, text = lines.buffers()
        self._block_offsets = np.frombuffer(offsets, np.int64, len(lines) + 1).data
        self._block_text, self._block_number = text.to_pybytes(), number

    def _place_users(self) -> _Placed:
        log, pauses = self.log, self._pauses
        records = log.user_records
        first = first_rows(log.user, len(log.users))
        sizes, members = unpack(log.members)
        np.minimum.at(first, members.to_numpy(), np.repeat(first[log.user_count :], sizes))
        row, pause, time = self._with_first_interaction(records, first)
        naming = pauses.first_naming[records.subject]
        named = np.flatnonzero(naming < pause)
        named = named[records.time[named] <= pauses.time[naming[named]]]
        pause[named] = naming[named]
        row[named], time[named] = pauses.visible[pause[named]], pauses.time[pause[named]]
        return self._placed("user", records, log.user_hashes, row, pause, time)

    def _place_items(self, upfront: bool) -> _Placed:
        log = self.log
        records = log.item_records
        if upfront:
            records = _one_for_each(records, len(log.items), int(log.time[0]))
        row, pause, time = self._with_first_interaction(
            records, first_rows(log.item, len(log.items))
        )
        if upfront:
            first = run_starts(records.subject)
            row[first], pause[first], time[first] = 0, -1, log.time[0]
        return self._placed("item", records, log.item_hashes, row, pause, time)

    def _with_first_interaction(self, records: Records, first_row: Ints) -> tuple[Ints, Ints, Ints]:
        """Place each record before its subject's first interaction, or at its own time if later.

        The row is -1 for a subject that never interacts.
        """
        log = self.log
        first = first_row[records.subject]
        row = np.maximum(first, np.searchsorted(log.time, records.time))
        time = np.maximum(log.time[np.minimum(first, len(log) - 1)], records.time)
        pause = np.searchsorted(self._pauses.visible, row, "right")
        return np.where(first < len(log), row, -1), pause, time

    def _placed(
        self, kind: str, records: Records, hashes: Hashes, row: Ints, pause: Ints, time: Ints
    ) -> _Placed:
        kept = np.flatnonzero(row >= 0)
        records = records.take(kept)
        lines = self._writer.records(kind, records.subject, time[kept], records.properties)
        tie = mix(self._seed, hashes[records.subject])
        if kind == "user":
            # A group's record names its members, so it follows theirs.
            tie = np.where(records.subject < self.log.user_count, tie >> 1, tie | (1 << 63))
        return _Placed(row[kept], pause[kept], tie, records.subject, lines)


def _as_named(ids: pa.Array, codes: Ints, places: Ints, subjects: Ints) -> tuple[list[str], Ints]:
    """The ids in order of first naming, and each row's place among them.

    A record of each of the `subjects` comes before the row at its place.
    """
    named = pa.array(np.insert(codes, places, subjects)).dictionary_encode()
    of_rows = np.delete(named.indices.to_numpy(), places + np.arange(len(places)))
    return ids.take(named.dictionary).to_pylist(), of_rows


def _one_for_each(records: Records, count: int, time: int) -> Records:
    """The same records, after an empty one for each subject that has none by that time."""
    missing = np.setdiff1d(np.arange(count), records.subject[records.time <= time])
    return records.plus(
        Records(missing, np.full(len(missing), ALWAYS), pa.repeat("{}", len(missing)))
    )
