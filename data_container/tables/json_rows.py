"""A table whose rows are JSON objects: one a line, or the elements of one array."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial
from itertools import chain
from types import NoneType
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.json as arrow_json

from data_container.support.arrays import side_by_side
from data_container.tables import validation
from data_container.tables.files import Block, File, json_blocks
from data_container.tables.rows import Converters, Fault, Finish, Part, TableSource

MAX_KEYS = 1_000
_LONG_TEXT = 100
_decode = msgspec.json.Decoder(dict[str, Any]).decode


class JsonRows(TableSource):
    """Arrow reads the blocks whose keys keep one type, and msgspec the others.

    Any row may bring a new key, so the whole file is parsed for its headings. Columns of short
    values are kept from that pass, and the file is read again only for others.
    """

    def __init__(self, file: File, encoding: str | None) -> None:
        self.label, self._blocks = file, partial(json_blocks, file, encoding)
        start = next(self._blocks(small=True))
        self.form = "JSON Lines" if start.unit == "line" else "a JSON array"
        self._first_rows = first_objects(start)
        keys, self._kept = zip(*side_by_side(_keys_and_columns, self._blocks()), strict=True)
        self.headings = _keys(keys)
        if len(self.headings) > MAX_KEYS:
            raise self.error(f"there are over {MAX_KEYS:,} keys. Keep fewer.")
        if not self.headings:
            bad = decoded_lines(start)[2]
            raise start.error(*bad[0][:2]) if bad else self.error("there are no rows.")

    def sample(self, place: int) -> list[str]:
        return [_as_text(row.get(self.headings[place])) for row in self._first_rows]

    def parts(
        self, places: Mapping[str, int], converters: Converters, finish: Finish
    ) -> Iterator[Part]:
        keys = {name: self.headings[place] for name, place in places.items()}

        def suits(table: pa.Table) -> bool:
            """Whether it has every column, to be converted, and no id as a float."""
            ids = (keys[n] for n in keys if isinstance(converters.get(n), validation.Ids))
            has_all = set(keys.values()) <= set(table.column_names) and set(keys) <= set(converters)
            return has_all and not any(table[key].type == pa.float64() for key in ids)

        def part(block: Block, table: pa.Table) -> Part:
            if not (suits(table) or suits(table := flat_columns(block, keys.values(), "ignore"))):
                return _from_objects(block, keys, converters)
            return Part(block, pa.table({n: table[keys[n]] for n in keys}), np.arange(len(table)))

        tables = [table for _, table in self._kept]
        read = self._kept if all(map(suits, tables)) else zip(self._blocks(), tables, strict=False)
        return side_by_side(lambda each: part(*each).converted(converters, finish), read)


def _from_objects(block: Block, keys: Mapping[str, str], converters: Converters) -> Part:
    single = [key for name, key in keys.items() if name in converters]

    def decode(line: bytes) -> dict[str, Any]:
        row = _decode(line)
        if key := next((key for key in single if isinstance(row.get(key), dict | list)), None):
            raise ValueError(
                f"{validation.excerpt(key)} holds several values; write an object for each row"
            )
        return row

    lines, rows, faults = decoded_lines(block, decode)
    columns = {
        name: (as_texts if name in converters else validation.as_json)([r.get(key) for r in rows])
        for name, key in keys.items()
    }
    return Part(block, pa.table(columns), np.array(lines, int), faults)


def decoded_lines(
    block: Block, decode: Callable[[bytes], Any] = _decode, what: str = "a JSON object on one line"
) -> tuple[list[int], list[Any], list[Fault]]:
    """Decode each line that is not blank. Returns the good ones' numbers and values, and faults."""
    numbers, values, faults = [], [], []
    for number, line in enumerate(block.data.split(b"\n")):
        try:
            values.append(decode(line))
            numbers.append(number)
        except RecursionError:
            faults.append(Fault(number, validation.TOO_DEEP))
        except (msgspec.DecodeError, ValueError) as error:
            if line.strip():
                problem = f"not {what} ({str(error)[:200]}). Correct it or remove it."
                faults.append(Fault(number, problem))
    return numbers, values, faults


def first_objects(block: Block) -> list[dict[str, Any]]:
    return decoded_lines(Block(block.file, 1, "\n".join(block.head()).encode()))[1]


def _keys_and_columns(block: Block) -> tuple[list[str], tuple[Block, pa.Table]]:
    table = flat_columns(block, _keys(first_objects(block)), "error")
    short = [key for key in table.column_names if table[key].nbytes < _LONG_TEXT * len(table)]
    keys = table.column_names or _keys(decoded_lines(block)[1])
    return keys, (replace(block, data=b""), table.select(short))


def _keys(rows: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(chain.from_iterable(rows)))


def flat_columns(block: Block, keys: Iterable[str], others: str) -> pa.Table:
    """The keys' columns, or none unless each line is a row and each key keeps its first type."""
    rows = first_objects(block)
    types = {key: _arrow_type({type(row.get(key)) for row in rows} - {NoneType}) for key in keys}
    if not 0 < len(types) <= MAX_KEYS or not all(types.values()):
        return pa.table({})
    try:
        table = arrow_json.read_json(
            pa.BufferReader(block.data),
            arrow_json.ReadOptions(use_threads=False, block_size=len(block.data) + 1),
            arrow_json.ParseOptions(pa.schema(types), unexpected_field_behavior=others),
        )
    except pa.ArrowInvalid:
        return pa.table({})
    return table if len(table) == block.line_count else pa.table({})


def _arrow_type(seen: set[type]) -> pa.DataType | None:
    kinds = (({str}, pa.string()), ({int}, pa.int64()), ({int, float}, pa.float64()))
    return next((kind for held, kind in kinds if seen <= held), None)


def as_texts(values: list[Any]) -> pa.Array:
    try:
        return pa.array(values, pa.string())
    except pa.ArrowTypeError:
        return pa.array([each if each is None else _as_text(each) for each in values], pa.string())


def _as_text(value: object) -> str:
    """Spell a value as delimited text would. JSON has one kind of number, so 12.0 is 12."""
    if isinstance(value, dict | list):
        return msgspec.json.encode(value).decode()
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        value = int(value)
    return "" if value is None else str(value)
