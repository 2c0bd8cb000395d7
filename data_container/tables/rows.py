"""Converts a table part by part, and counts its bad rows by cause."""

import re
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeAlias

import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.support.arrays import Ints, whole
from data_container.tables import validation
from data_container.tables.files import Block
from data_container.tables.timestamps import TimeParser
from data_container.tables.validation import BadValue, Convert

Converters: TypeAlias = Mapping[str, Convert]
Finish: TypeAlias = Callable[[pa.Table], pa.Table]
"""Reshapes a part of a table, and may raise `BadValue`."""

_MOST_CAUSES = 8
_VALUE_SHOWN = re.compile(r"""(['"]).*(\1|\.\.\.)|\S*\d\S*""")


class Fault(NamedTuple):
    """Rows that are bad for one cause, with the line in its block and the problem of the first."""

    line: int
    problem: str
    rows: int = 1
    column: str = ""


@dataclass
class Part:
    """The rows of a block, the line of each, and the faults of the rows that were left out."""

    block: Block
    table: pa.Table
    lines: Ints
    faults: list[Fault] = field(default_factory=list)

    def converted(self, converters: Converters, finish: Finish) -> "Part":
        """Convert the columns that have a converter, leaving rows out until none is bad."""
        table, lines = self.table, self.lines
        while True:
            columns = dict(zip(table.column_names, table.columns, strict=True))
            try:
                for name in filter(columns.__contains__, converters):
                    columns[name] = _converted(whole(table[name]), converters[name])
                name = ""
                return Part(self.block, finish(pa.table(columns)), lines, self.faults)
            except BadValue as bad:
                line = int(lines[bad.rows.argmax()]) if len(lines) else 0
                if not bad.skippable:
                    raise self.block.error(line, bad.problem) from None
                self.faults.append(Fault(line, bad.problem, int(bad.rows.sum()), name))
                table, lines = plain(table.filter(~bad.rows)), lines[~bad.rows]


class TableSource(ABC):
    """A table with named columns, whatever holds it."""

    label: Any
    form: str
    headings: Sequence[str]

    @abstractmethod
    def sample(self, place: int) -> list[str]:
        """The first few values of a column, as text."""

    def error(self, problem: str) -> InputError:
        """Blame the headings."""
        return InputError(f"{self.label}: {problem}")

    @abstractmethod
    def parts(
        self, places: Mapping[str, int], converters: Converters, finish: Finish
    ) -> Iterable[Part]:
        """Read the columns at these places. One that has no converter is kept, as JSON."""


@dataclass
class BadRows:
    """The bad rows of the files that make one log. `skip` is None where none may be left out."""

    skip: bool | None = None
    _good: int = 0
    _counts: Counter[str] = field(default_factory=Counter)
    _examples: dict[str, str] = field(default_factory=dict)
    _first: InputError | None = None

    def good_rows(self, parts: Iterable[Part]) -> pa.Table:
        """Join one file's parts. Refuses bad rows, unless they may be skipped and leave some."""
        self._good *= bool(self.skip)
        tables = []
        for part in parts:
            self._good += len(part.table)
            tables.append(part.table)
            for line, problem, rows, column in sorted(part.faults):
                self._first = self._first or part.block.error(line, problem)
                self._counts[cause := _VALUE_SHOWN.sub("", problem) + column] += rows
                what = re.split(r"\. (?=[A-Z][a-z]+ )", problem)[0].removesuffix(".")
                self._examples.setdefault(cause, f"{part.block.place(line)} ({what})")
        if self._first and not (self.skip and self._good):
            can_skip = self.skip is False and self._good
            remedy = " Give --skip-bad-rows to leave them out." if can_skip else ""
            raise InputError(f"{self._first} Bad rows: {self.summary()}.{remedy}")
        return pa.concat_tables(list(filter(len, tables)) or tables[:1], promote_options="default")

    def summary(self) -> str:
        """Count the bad rows by cause. Empty if there are none."""
        bad = self._counts.total()
        total = self._good + bad
        causes = "; ".join(
            f"{rows:,} ({100 * rows / total:.3g}%) like {self._examples[cause]}"
            for cause, rows in self._counts.most_common(_MOST_CAUSES)
        )
        return causes and f"{bad:,} of {total:,}, of which {causes}"


def plain(table: pa.Table) -> pa.Table:
    """Decode a table's dictionaries, which may hold values that no row has."""
    types = {field.name: field.type for field in table.schema}
    coded = {name: each.value_type for name, each in types.items() if pa.types.is_dictionary(each)}
    return table.cast(pa.schema(types | coded))


def _converted(values: pa.Array, convert: Convert) -> pa.Array:
    """Hand a column of any type to a converter of texts, once for each distinct value."""
    try:
        if isinstance(convert, TimeParser):
            return convert(values)
        coded = pc.dictionary_encode(values, null_encoding="encode")
        if isinstance(convert, validation.Ids) and pa.types.is_floating(values.type):
            return validation.by_code(convert.of_floats, coded.dictionary, coded.indices)
        texts = coded.dictionary.cast(pa.string()).fill_null("")
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        problem = f"a column of {values.type} cannot be used. Save it as text."
        raise BadValue.throughout(values, problem) from None
    return validation.by_code(convert, texts, coded.indices)
