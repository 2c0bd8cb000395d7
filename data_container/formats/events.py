"""A file of the protocol's event lines."""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain, compress
from operator import attrgetter
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.events.encode import LineWriter
from data_container.events.schema import input_decoder
from data_container.formats.draft import KEY, Draft, Metadata
from data_container.log.log import ALWAYS, Log
from data_container.options import SIDE_TABLES, Reading
from data_container.support.arrays import side_by_side, whole
from data_container.tables import validation
from data_container.tables.files import Block, File, json_blocks, plain_name
from data_container.tables.json_rows import as_texts, decoded_lines, first_objects, flat_columns
from data_container.tables.rows import Converters, Part
from data_container.tables.sources import JSON

SUFFIXES = (".jsonl", ".ndjson")
_OPTIONS = ("encoding", "order", "order_seed", "time_unit", "skip_bad_rows")
_LINES_AT_ONCE = 1 << 16
_RATING = ("type", "time", "user", "item", "value")
_RECORDS = {"user", "item", "group"}


class _Envelope(msgspec.Struct, gc=False):
    """Unknown fields are ignored, so any line can carry the facts and still be an event."""

    facts: Metadata | None = msgspec.field(default=None, name=KEY)


def recognises(path: File, encoding: str | None = None) -> bool:
    """Whether a JSON file starts with events. Any other is a table."""
    is_json = plain_name(path).suffix in JSON
    rows = first_objects(next(json_blocks(path, encoding, small=True))) if is_json else []
    first, *later = list(map(_type_of, rows)) or [None]
    return first in ("rating", "interaction") or not _RECORDS.isdisjoint([first, *later])


def _type_of(row: dict[str, Any]) -> str | None:
    """The type of an event. A table's row may have a `type` too, but is never only a subject."""
    kind, named = str(row.get("type")).strip().lower(), _RECORDS & set(row)
    return kind if (named == {kind} if kind in _RECORDS else named) else None


def read(file: File, draft: Draft) -> None:
    reading, draft.notes["format"] = draft.reading, "event lines"
    reading.allow_only("event lines", *_OPTIONS, *SIDE_TABLES)
    if reading.time_unit not in (None, "ms"):
        raise InputError(f"The times of event lines are milliseconds. Write {file} so.")
    if not (acts := read_lines(json_blocks(file, reading.encoding, small=True), draft)):
        return
    first, last = pc.min_max(acts["time"]).as_py().values()
    if not reading.time_unit and first >= 10**8 and last < validation.END_OF_TIME // 1000:
        raise InputError(
            f"The times in {file} look like seconds, but event lines have milliseconds. Multiply "
            "them by 1000, or give --time-unit ms if they really are in early 1970."
        )
    draft.add(acts.sort_by("time").drop_columns("time") if reading.order else acts)


def write(log: Log, path: Path) -> None:
    lines, facts = interaction_lines(log), msgspec.json.encode({KEY: Metadata.of(log)})
    with path.open("wb") as file:
        file.writelines(chain(record_lines(log), [next(lines)[:-2], b",", facts[1:], b"\n"], lines))


def interaction_lines(log: Log) -> Iterator[bytes]:
    writer = LineWriter(log)
    for start in range(0, len(log), _LINES_AT_ONCE):
        yield from writer.interactions(start, start + _LINES_AT_ONCE).cast(pa.binary()).tolist()


def record_lines(log: Log) -> Iterator[bytes]:
    """Every user's, group's and item's record, with a time only if it has one."""
    writer = LineWriter(log)
    for kind, each in (("user", log.user_records), ("item", log.item_records)):
        lines = writer.records(kind, each.subject, each.time, each.properties)
        yield from lines.cast(pa.large_binary()).tolist()


def read_lines(blocks: Iterable[Block], draft: Draft) -> pa.Table:
    """Give the draft the facts and the records. Returns the ratings and the interactions."""
    parts = side_by_side(partial(_parts, draft.reading), _noting_facts(blocks, draft))
    rows = draft.bad_rows.good_rows(chain.from_iterable(parts))
    for name in {"users", "items", "groups"} & set(rows.column_names):
        kept = ["members"] if name == "groups" else ["time", "properties"]
        records = rows.select([name, *kept]).filter(rows[name].is_valid())
        draft.tables[name] = records.rename_columns(["id", *kept])
        rows = rows.filter(rows[name].is_null())
    return rows


def _noting_facts(blocks: Iterable[Block], draft: Draft) -> Iterator[Block]:
    decode, known = msgspec.json.Decoder(_Envelope).decode, None
    for block in blocks:
        if f'"{KEY}"'.encode() in block.data:
            numbers, lines, faults = decoded_lines(block, decode, "an event")
            if damaged := [fault for fault in faults if f"$.{KEY}" in fault.problem]:
                raise block.error(damaged[0].line, damaged[0].problem)
            for number, line in zip(numbers, lines, strict=True):
                if line.facts and line.facts != (known := known or line.facts):
                    raise block.error(number, f"its {KEY!r} differs from an earlier one. Keep one.")
            draft.facts = known or draft.facts
        yield block


def _parts(reading: Reading, block: Block) -> list[Part]:
    """Make a part of each type of event, after one that holds the faults of them all."""
    flat = flat_columns(block, _RATING, "error")
    if flat and not reading.order and _are_ratings(flat):
        return [_checked("rating", Part(block, flat.drop("type"), np.arange(len(flat))), reading)]
    numbers, events, faults = decoded_lines(block, input_decoder().decode, "an event")
    parts, types = [Part(block, pa.table({}), np.zeros(0, int), faults)], list(map(type, events))
    for event_type in dict.fromkeys(types):
        kind, chosen = event_type.__name__.lower(), [each is event_type for each in types]
        lines, own = np.array(numbers)[chosen], list(compress(events, chosen))
        fields = {name: list(map(attrgetter(name), own)) for name in own[0].__struct_fields__}
        times = pa.array(fields.pop("time"), pa.int64())
        if reading.order and kind not in _RECORDS:
            if times.null_count < len(times):
                first = lines[np.argmax(times.is_valid())]
                raise block.error(first, "the event has a time, so leave --order out.")
            times = pa.array(block.first_line + lines)
        table = pa.table({"time": times, **{name: as_texts(each) for name, each in fields.items()}})
        parts.append(replace(_checked(kind, Part(block, table, lines, faults), reading), faults=[]))
    return parts


def _are_ratings(flat: pa.Table) -> bool:
    """Whether the columns that Arrow has parsed hold what the decoder would take as ratings."""
    _, time, user, item, value = flat.schema.types
    is_typed = time == pa.int64() and pa.float64() not in (user, item) and value != pa.string()
    is_full = not any(column.null_count for column in flat.columns)
    return is_typed and is_full and flat["type"].unique().to_pylist() == ["rating"]


def _checked(kind: str, part: Part, reading: Reading) -> Part:
    """Check events of one type. A record's id moves to the column `users`, `items` or `groups`."""
    either = {"user", "group"} <= set(part.table.column_names)
    converters: Converters = {
        **dict.fromkeys(("user", "group"), validation.Ids(exact=True, optional=either)),
        "item": validation.ids,
        "value": partial(validation.ratings, scale=reading.scale or validation.ANY_SCALE),
        "kind": validation.kinds,
        "properties": validation.json_properties,
        "members": lambda lists: validation.members(list(map(msgspec.json.decode, lists.tolist()))),
    }

    def finish(rows: pa.Table) -> pa.Table:
        times = whole(rows["time"])
        validation.require_possible(times.fill_null(0).to_numpy(), times, "Unix milliseconds")
        if kind in _RECORDS:
            rows = rows.drop("time").append_column("time", times.fill_null(int(ALWAYS)))
            return rows.rename_columns({kind: f"{kind}s"})
        remedy = "Add one or, if none has, give --order file or --order shuffle."
        validation.require(times.is_valid(), times, f"the event has no time. {remedy}")
        return validation.with_subjects(rows) if either else rows

    return part.converted(converters, finish)
