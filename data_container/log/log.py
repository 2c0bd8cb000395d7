"""The log: who did what to which item and when, in columns, with what is known of both."""

import hashlib
import json
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import compress
from typing import Any, Self

import msgspec
import numpy as np
import pyarrow as pa

from data_container.errors import InputError
from data_container.log.hashing import derive_seed, hash_texts, mix
from data_container.log.ordering import by_time_and_hash
from data_container.support import arrays
from data_container.support.arrays import Floats, Hashes, Ints, Mask, gathered, unpack

ALWAYS = np.iinfo(np.int64).min
"""The time of a record that has always been true."""


@dataclass(frozen=True)
class Records:
    """Descriptions of users or of items, sorted by subject and time. A subject may have several."""

    subject: Ints
    time: Ints
    properties: pa.Array
    """JSON objects, as text."""

    def take(self, rows: Ints) -> "Records":
        return Records(self.subject[rows], self.time[rows], self.properties.take(rows))

    def plus(self, other: "Records") -> "Records":
        subject = np.concatenate([self.subject, other.subject])
        time = np.concatenate([self.time, other.time])
        joined = Records(subject, time, pa.concat_arrays([self.properties, other.properties]))
        return joined.take(np.lexsort((time, subject)))


@dataclass(frozen=True)
class Questions:
    """Requests that the data itself holds, each with its truth. Lists hold codes of items."""

    time: Ints
    subject: Ints
    candidates: pa.Array
    context: pa.Array
    truth_items: pa.Array
    truth_ratings: pa.Array
    """NaN for an item that is relevant, but has no rating."""


@dataclass(frozen=True)
class Log:
    """Ratings and other interactions, one a row. Make one with `build.build_log`."""

    name: str
    scale: tuple[float, float] | None
    """None if the truth is not ratings, but interactions, each of which is relevant."""
    synthetic: bool
    users: pa.Array
    """The ids that the codes in `user` stand for: users, sorted, and then real groups, sorted."""
    members: pa.Array
    """For each real group, the codes of its members."""
    items: pa.Array
    details: pa.Array
    """The distinct `"kind":…,"properties":…` JSON fragments, after an empty one for ratings."""
    feedback: Mask
    """For each detail, whether it is of a kind that can be a truth."""
    user_records: Records
    """A real group's record holds the list of its members."""
    item_records: Records
    time: Ints
    user: Ints
    item: Ints
    value: Floats
    """The rating, or zero where the row is another kind of interaction."""
    detail: Ints
    cut: int | None = None
    """Where the test period begins, if the data says so."""
    questions: Questions | None = None
    read_as: Mapping[str, str] = field(default_factory=dict)
    """How the data was read, in words."""

    def __len__(self) -> int:
        return len(self.time)

    @property
    def is_rating(self) -> Mask:
        return np.equal(self.detail, 0)

    @property
    def is_feedback(self) -> Mask:
        return self.feedback[self.detail]

    @property
    def user_count(self) -> int:
        """The number of users. Codes from here on are real groups."""
        return len(self.users) - len(self.members)

    @cached_property
    def kinds(self) -> list[str]:
        """The kind of each detail."""
        return [
            "rating",
            *(json.loads(f"{{{each}}}")["kind"] for each in self.details[1:].tolist()),
        ]

    @cached_property
    def relevant_kinds(self) -> list[str] | None:
        """The kinds of event that are the truth, or None where ratings on a scale are."""
        return None if self.scale else sorted(set(compress(self.kinds, self.feedback)))

    @cached_property
    def user_hashes(self) -> Hashes:
        hashes = hash_texts(self.users)
        # A group may have the same id as a user.
        return np.concatenate([hashes[: self.user_count], ~hashes[self.user_count :]])

    @cached_property
    def item_hashes(self) -> Hashes:
        return hash_texts(self.items)

    def pairs(self, user: Ints, item: Ints) -> Ints:
        """One number for each (user, item), which sorts by user first."""
        return user.astype(np.int64) * len(self.items) + item

    def take(self, rows: Ints | Mask | slice) -> Self:
        columns = {name: getattr(self, name)[rows] for name in ("time", "user", "item", "value")}
        if not (detail := self.detail[rows]).any():
            detail = np.zeros(len(detail), detail.dtype)  # Never written, they take no memory.
        return replace(self, detail=detail, **columns)

    def members_of(self, subjects: Ints) -> pa.Array:
        """The codes of each subject's members. A user is a group of one."""
        alone = arrays.lists_of(
            np.ones(self.user_count, int), np.arange(self.user_count, dtype=np.int32)
        )
        return pa.concat_arrays([alone, self.members]).take(subjects)

    def judged_by(self, kinds: Collection[str]) -> Self:
        """The same log, in which interactions of these kinds are the truth."""
        present = {self.kinds[detail] for detail in np.flatnonzero(np.bincount(self.detail))}
        if absent := sorted(set(kinds) - present):
            shown = ", ".join(sorted(present)[:20])
            raise InputError(f"{self.name} has no {absent[0]!r} events. Its kinds: {shown}.")
        return replace(self, scale=None, feedback=np.isin(self.kinds, list(kinds)))

    def on_scale(self, scale: tuple[float, float] | None) -> Self:
        """The same log on a scale that holds all ratings, expected ones too, or on their range."""
        values = self.value[self.is_rating] if len(self.details) > 1 else self.value
        if self.questions:
            values = np.append(values, unpack(self.questions.truth_ratings)[1])
        least, most = float(np.nanmin(values)), float(np.nanmax(values))
        low, high = scale or (least, most)
        if low == high:
            raise InputError(f"Every rating in {self.name} is {low:g}. Give --scale MIN,MAX.")
        if least < low or most > high:
            raise InputError(
                f"{self.name}: the rating {least if least < low else most:g} is off the scale of "
                f"{low:g} to {high:g}. Widen --scale or leave it out."
            )
        return replace(self, scale=(float(low), float(high)))

    def before(self, time: int) -> Self:
        """The log as it stood just before a time."""
        return replace(
            self.take(self.time < time),
            cut=None,
            questions=None,
            user_records=self.user_records.take(np.flatnonzero(self.user_records.time < time)),
            item_records=self.item_records.take(np.flatnonzero(self.item_records.time < time)),
        )

    def in_order(self, seed: int) -> Self:
        """Sort by time, and within one time by a seeded hash that ignores the rating's value."""
        hashes_of = self._row_hasher(derive_seed(seed, "order"))
        order, time = by_time_and_hash(self.time, hashes_of, self.value)
        names = ["user", "item", "value"] + (["detail"] if len(self.details) > 1 else [])
        columns: dict[str, Any] = {name: gathered(getattr(self, name), order) for name in names}
        return replace(self, time=time, **columns)

    def fingerprint(self) -> str:
        """A digest of the content, whatever the order of the rows or the format of the file."""
        digest = hashlib.sha256(repr(self.scale).encode())
        hashes_of, hashes = self._row_hasher(0), np.empty(len(self), np.uint64)
        arrays.in_slices(
            len(self), lambda rows: np.copyto(hashes[rows], mix(hashes_of(rows), self.value[rows]))
        )
        hashes.sort()
        digest.update(hashes.data)
        for ids, records in ((self.users, self.user_records), (self.items, self.item_records)):
            described = ids.take(records.subject), records.time, records.properties
            digest.update(msgspec.json.encode([column.tolist() for column in described]))
        if self.cut is not None or self.scale is None:
            digest.update(repr(self.cut).encode() + self.feedback.tobytes())
        if self.questions:
            digest.update(np.sort(self.question_hashes(self.questions, 0, with_values=True)).data)
        return digest.hexdigest()

    def question_hashes(self, questions: Questions, seed: int, with_values: bool = False) -> Hashes:
        hashes = mix(seed, questions.time, self.user_hashes[questions.subject])
        hashes = mix(hashes, hash_texts(questions.context.fill_null("")))
        for column in (questions.candidates, questions.truth_items):
            lengths, codes = unpack(column)
            each = self.item_hashes[codes.to_numpy()]
            if with_values and column is questions.truth_items:
                each = mix(each, unpack(questions.truth_ratings)[1].to_numpy())
            np.add.at(sums := np.zeros(len(lengths), np.uint64), arrays.owners_of(lengths), each)
            hashes = mix(hashes, sums)
        return hashes

    def _row_hasher(self, seed: int) -> Callable[[Ints | slice], Hashes]:
        users, items, details = self.user_hashes, self.item_hashes, hash_texts(self.details)
        return lambda rows: mix(
            seed,
            self.time[rows],
            users.take(self.user[rows]),
            items.take(self.item[rows]),
            details.take(self.detail[rows]) if len(details) > 1 else details,
        )
