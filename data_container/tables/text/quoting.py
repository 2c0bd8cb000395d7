"""What quotation marks mean in delimited text, the same wherever in a file they stand.

A cell that starts with a mark is one quoted value. Where it is not, or its marks enclose whole
rows, they are stray. Between tabs, where many programs quote nothing, stray marks are part of the
text. Elsewhere they make a bad row.
"""

import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import pyarrow as pa

from data_container.tables.files import MAX_LINE, Block
from data_container.tables.validation import matching

QUOTED = r'"[^"]*(?:""[^"]*)*"'
NUMBER = re.compile(r"[+-]?\d[\d.,:/ TZ+-]*")
"""A cell that holds a number or a date."""
_BACKSLASHED = r'"[^"\\]*+(?:\\[\s\S][^"\\]*+)*+"'
_ESCAPE = re.compile(r'\\(["\\])')
_UNENDED = "a quoted value does not end where its field does. Correct the quotes."
_ENCLOSING = (
    "a quotation mark here and one on {} enclose whole rows. Remove the stray marks or, if it "
    "really is one value, save the table as Parquet or JSON."
)


class RowShape(NamedTuple):
    """What a table's rows look like, by which they are known inside a quoted value."""

    separator: str
    first_row: list[str]
    is_spaced: bool
    """Whether a space follows its separators. Otherwise, one with a space after it is prose."""

    def has_room(self, count: Callable[[str], Any]) -> Any:
        """Whether text, whose parts `count` counts, has a line break and a row's separators."""
        separators = count(self.separator) - (0 if self.is_spaced else count(f"{self.separator} "))
        return (count("\n") > 0) & (separators >= len(self.first_row) - 1)

    def is_enclosed_by(self, cell: re.Match[str]) -> bool:
        """Whether a line of it has every column, and a digit where the first row has a number."""
        if not self.has_room((cell["doubled"] or cell["escaped"]).count):
            return False
        mark = re.escape(self.separator)
        other = f"[^{mark}\n]*"
        row = (rf"(?={other}\d){other}" if NUMBER.fullmatch(c) else other for c in self.first_row)
        rest = "" if cell["last"] else cell.string[cell.end() : cell.end() + MAX_LINE]
        lines = cell[0] + rest.partition("\n")[0]
        return self.separator == "\t" or bool(re.search("\n" + mark.join(row), lines))


def is_well_quoted(lines: bytes, separator: str, barred: str = "") -> bool:
    """Whether each cell is one quoted value, or else has no mark first and nothing `barred`."""
    ends = rf"{re.escape(separator)}\r\n"
    cell = rf'(?:{QUOTED}| *(?:[^ "{ends}][^{barred}{ends}]*)?)'
    return bool(matching(pa.array([lines]), rf"^{cell}(?:[{ends}]{cell})*$").all())


def quoted_rows(block: Block, shape: RowShape) -> Iterator[tuple[int, list[str], str | None]]:
    """Split a block into rows. Each has its line, its cells and any problem with its marks."""
    separator = shape.separator
    has_escapes = b'\\"' in block.data and not is_well_quoted(block.data, separator, '"')
    quoted = f"(?P<escaped>{_BACKSLASHED if has_escapes else '(?!)'})|(?P<doubled>{QUOTED})"
    bare = rf"(?P<bare>[^{re.escape(separator)}\n]*+)"
    end = rf"(?:(?P<last>[ \r]*(?:\n|\Z))| *{re.escape(separator)})"
    any_cell, bare_cell = re.compile(f" *+(?:{quoted}|{bare}){end}"), re.compile(f" *+{bare}{end}")
    text, position, line, breaks = block.data.decode(), 0, 0, 0
    cells, problem = list[str](), None
    while (position < len(text) or cells) and (found := any_cell.match(text, position)):
        value = found["doubled"] or found["escaped"]
        if value and "\n" in value and shape.is_enclosed_by(found):
            last = block.place(line + breaks + value.count("\n"))
            found, value = bare_cell.match(text, position) or found, None
            problem = _ENCLOSING.format(last)
        if value:
            inner, is_escaped = value[1:-1], "\\" in value and found["escaped"]
            cells.append(_ESCAPE.sub(r"\1", inner) if is_escaped else inner.replace('""', '"'))
            breaks += value.count("\n")
        else:
            cells.append(found["bare"])
            problem = problem or (_UNENDED if cells[-1].startswith('"') else None)
        position = found.end()
        if found["last"] is not None:
            yield line, cells, None if separator == "\t" else problem
            line, breaks, cells, problem = line + breaks + 1, 0, [], None
