"""Writes the protocol's event lines, a column at a time."""

from collections.abc import Iterable

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.log.log import ALWAYS, Log
from data_container.support.arrays import Ints

_TEXT = pa.large_string()


class LineWriter:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._heads = _texts(f'{{"type":"{kind}","time":' for kind in ("rating", "interaction"))
        subjects = log.users.to_pylist()
        users, groups = subjects[: log.user_count], subjects[log.user_count :]
        self._fields = {
            "user": pa.concat_arrays([_fields("user", users), _fields("group", groups)]),
            "item": _fields("item", log.items.to_pylist()),
        }
        self._details = _join(",", log.details.cast(_TEXT))

    def interactions(self, start: int, stop: int) -> pa.Array:
        log = self._log.take(slice(start, stop))
        values = pc.dictionary_encode(pa.array(log.value))
        tails = _fields("value", values.dictionary.to_pylist()).take(values.indices)
        is_rating = log.is_rating
        if not is_rating.all():
            tails = pc.if_else(is_rating, tails, self._details.take(log.detail))
        return _join(
            self._heads.take((~is_rating).view(np.int8)),
            pa.array(log.time).cast(_TEXT),
            self._fields["user"].take(log.user),
            self._fields["item"].take(log.item),
            tails,
            "}\n",
        )

    def records(self, kind: str, subject: Ints, time: Ints, properties: pa.Array) -> pa.Array:
        """Write the lines of `user` or `item` records. A real group's is of the kind user."""
        is_group = ((subject >= self._log.user_count) & (kind == "user")).view(np.int8)
        return _join(
            _texts(f'{{"type":"{each}"' for each in (kind, "group")).take(is_group),
            _join(',"time":', pa.array(time, mask=time == ALWAYS).cast(_TEXT)).fill_null(""),
            self._fields[kind].take(subject),
            _texts([',"properties":', ',"members":']).take(is_group),
            properties.cast(_TEXT),
            "}\n",
        )


def _texts(texts: Iterable[str]) -> pa.Array:
    return pa.array(texts, _TEXT)


def _fields(name: str, values: Iterable[str | float]) -> pa.Array:
    return _texts(f',"{name}":{msgspec.json.encode(value).decode()}' for value in values)


def _join(*parts: str | pa.Array) -> pa.Array:
    typed = [pa.scalar(part, _TEXT) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*typed)
