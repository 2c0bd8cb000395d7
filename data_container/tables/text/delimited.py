"""The one reader of delimited text. Blocks of lines are parsed side by side, into columns."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from statistics import mode

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv as arrow_csv

from data_container.errors import InputError
from data_container.support.arrays import Ints, offsets_of, side_by_side
from data_container.tables import validation
from data_container.tables.files import Block, File, blocks
from data_container.tables.rows import Converters, Fault, Finish, Part, TableSource, plain
from data_container.tables.text import quoting
from data_container.tables.text.header import SEPARATORS, Fit, find_header
from data_container.tables.timestamps import TimeParser
from data_container.tables.validation import Convert

_FILLED = r"[^\s\pZ]"
_CODED_TEXT, _CELLS = pa.dictionary(pa.int32(), pa.string()), pa.list_(pa.string())


@dataclass(frozen=True)
class Dialect:
    """What a format fixes about its text."""

    separators: Sequence[str] = SEPARATORS
    quoted: bool = True
    """Otherwise a quotation mark is a character like any other."""
    width: int | None = None
    """The number of columns of a file without a header."""
    free_text: int | None = None
    """In a file without quoting, the one column that may itself hold the separator."""


class Delimited(TableSource):
    """Where no line fits as a header, the columns are called 1, 2, 3 and so on."""

    def __init__(
        self, file: File, encoding: str | None, fit: Fit = lambda _: 0, dialect: Dialect = Dialect()
    ) -> None:
        self.label, self._encoding, self._dialect = file, encoding, dialect
        self._start = next(blocks(file, encoding, small=True))
        self.top = top = find_header(self._start, fit, dialect.separators)
        first = top.rows[0]
        self._width = len(first) if top.has_header else mode(map(len, top.rows))
        if dialect.width and not top.has_header:
            self._width = dialect.width + (first[dialect.width :] == [""])
        numbers = [str(n + 1) for n in range(self._width)]
        self.headings = first if top.has_header else numbers
        self._quoted = dialect.quoted and len(top.separator) == 1
        first_row = ["".join(self.sample(place)[:1]) for place in range(self._width)]
        is_spaced = f"{top.separator} " in self._start.head()[top.line]
        self._shape = quoting.RowShape(top.separator, first_row, is_spaced)
        header = f"with a header on line {top.line + 1}" if top.has_header else "without a header"
        self.form = f"{encoding or 'UTF-8'} text separated by {top.separator!r}, {header}"

    def sample(self, place: int) -> list[str]:
        return [row[place] for row in self.top.rows[self.top.has_header :] if len(row) > place]

    def error(self, problem: str) -> InputError:
        return self._start.error(self.top.line, problem)

    def parts(
        self, places: Mapping[str, int], converters: Converters, finish: Finish
    ) -> Iterator[Part]:
        types, trimming = [pa.string()] * self._width, dict[str, Convert]()
        for name, place in places.items():
            if isinstance(convert := converters.get(name), TimeParser):
                is_whole = not convert.format and all(map(str.isdecimal, self.sample(place)))
                types[place], trimming[name] = pa.int64() if is_whole else pa.string(), convert
            else:
                types[place], trimming[name] = _CODED_TEXT, partial(self._from_text, convert)
        parse = partial(self._part, types=types, places=places)
        return side_by_side(lambda block: parse(block).converted(trimming, finish), self._body())

    def _body(self) -> Iterator[Block]:
        rest = blocks(self.label, self._encoding, quoted=self._quoted)
        skipped = self.top.line + self.top.has_header
        body = b"".join(next(rest).data.split(b"\n", skipped)[skipped:])
        return chain([Block(self.label, 1 + skipped, body)], rest)

    def _from_text(self, convert: Convert | None, texts: pa.Array) -> pa.Array:
        texts = validation.text(texts)
        if convert is None:
            return validation.as_json(each or None for each in texts.to_pylist())
        if isinstance(convert, validation.Ids):
            convert.require_not_reformatted(texts)
        values = convert(texts)
        if pa.types.is_floating(values.type) and self.top.separator != ",":
            validation.require_clear_points(texts)
        return values

    def _part(self, block: Block, types: list[pa.DataType], places: Mapping[str, int]) -> Part:
        has_marks = self._quoted and b'"' in block.data
        if regular := self._regular_rows(block, types, has_marks):
            table, lines = regular
            return Part(block, pa.table({name: table[at] for name, at in places.items()}), lines)
        rows, lines, faults = self._split(block, has_marks)
        is_filled = validation.matching(pc.binary_join(rows, ""), _FILLED)
        fits = np.array(rows.value_lengths()) == self._width
        for row in np.flatnonzero(is_filled & ~fits):
            cells, separator = rows[row].as_py(), self.top.separator
            expected = f"expected {self._width} fields separated by {separator!r}"
            found = f"found {len(cells)}: {validation.excerpt(separator.join(cells).strip())}"
            faults.append(Fault(lines[row], f"{expected}, but {found}. Correct it or remove it."))
        rows = rows.filter(is_filled & fits)
        columns = {name: pc.list_element(rows, place) for name, place in places.items()}
        return Part(block, pa.table(columns), lines[is_filled & fits], faults)

    def _regular_rows(
        self, block: Block, types: list[pa.DataType], has_marks: bool
    ) -> tuple[pa.Table, Ints] | None:
        """Parse a block at Arrow's full speed, if no row needs a closer look. Gives their lines."""
        data, separator = block.data, self.top.separator
        # Arrow would drop stray quotation marks in silence.
        may_stray = has_marks and not quoting.is_well_quoted(data, separator)
        if may_stray or self._dialect.free_text:
            return None
        if separator == "::":
            data, separator = data.replace(b"::", b"\x1f"), "\x1f"  # Arrow splits at one byte.
        named = {str(place): each for place, each in enumerate(types)}
        read = arrow_csv.ReadOptions(column_names=list(named), use_threads=False)
        parse = arrow_csv.ParseOptions(delimiter=separator, ignore_empty_lines=False)
        read.block_size, parse.newlines_in_values = len(data) + 2, has_marks
        parse.quote_char = has_marks and '"'
        convert = arrow_csv.ConvertOptions(check_utf8=False, column_types=named, null_values=[])
        try:
            table = arrow_csv.read_csv(pa.BufferReader(data), read, parse, convert).combine_chunks()
        except pa.ArrowInvalid:
            return None
        # A coded column shows cheaply that no row is blank.
        coded = (each.chunk(0).dictionary for each in table.columns if each.type == _CODED_TEXT)
        filled = (validation.matching(each, _FILLED).all() for each in sorted(coded, key=len))
        if len(table) >= block.line_count and any(filled):
            return table, np.arange(len(table))
        texts = pc.binary_join_element_wise(*(c.cast(pa.string()) for c in table.columns), "\f")
        count = cache(lambda part: np.array(pc.count_substring(texts, part)))
        if has_marks and self._shape.has_room(count).any():
            return None
        kept = validation.matching(texts, _FILLED)
        return plain(table.filter(kept)), offsets_of(count("\n") + 1)[:-1][kept]

    def _split(self, block: Block, has_marks: bool) -> tuple[pa.Array, Ints, list[Fault]]:
        """Split any block into rows of cells. Gives their lines too, and the faults of marks."""
        separator, free = self.top.separator, self._dialect.free_text
        if has_marks:
            found = list(quoting.quoted_rows(block, self._shape))
            faults = [Fault(line, problem) for line, _, problem in found if problem]
            rows = pa.array([[] if problem else cells for _, cells, problem in found], _CELLS)
            return rows, np.array([line for line, _, _ in found]), faults
        lines = pc.split_pattern(pa.array([block.data]).cast(pa.string()), "\n").flatten()
        lines = pc.utf8_trim(lines, " \r")
        if free:
            starts = pc.split_pattern(lines, separator, max_splits=free).to_pylist()
            after = self._width - free - 1
            rows = pa.array([[*row[:-1], *row[-1].rsplit(separator, after)] for row in starts])
        elif separator == " ":
            rows = pc.split_pattern_regex(lines, " +")
        else:
            rows = pc.split_pattern(lines, separator)
        return rows, np.arange(len(rows)), []
