"""A report as plain data. Every string in it is text, which each renderer escapes."""

from collections.abc import Iterator
from typing import Any, Literal, TypeAlias, TypeVar

from msgspec import Struct
from msgspec.structs import replace

Mark: TypeAlias = Literal["better", "worse", "tied", "untested"]
Style: TypeAlias = Literal["line", "points", "bars", "front"]
MARKS: dict[Mark, str] = {"better": "▲", "worse": "▼", "tied": "≈", "untested": "?"}


class _Part(Struct, omit_defaults=True, tag_field="type"):
    """A block of a section. In JSON, `type` says which kind it is."""


class Cell(Struct, omit_defaults=True):
    text: str
    value: float | None = None
    """The number behind the text, unrounded."""
    interval: tuple[float, float] | None = None
    aside: str = ""
    """Shown faintly after the text, such as the ends of the interval."""
    best: bool = False
    mark: Mark | None = None
    link: str | None = None
    at_least: bool = False
    """Whether the true figure may be any amount above `value`."""
    alarming: bool = False
    """Whether it says that something went wrong."""

    @property
    def shows_interval(self) -> bool:
        """Whether its aside is its interval, which may go on a second line."""
        return self.interval is not None and self.aside.startswith("[")


class Column(Struct, omit_defaults=True):
    label: str
    numeric: bool = False
    key: str | None = None
    """The path of its figure in a run's summary."""
    link: str | None = None
    order: Literal["ascending", "descending"] | None = None


class Row(Struct, omit_defaults=True):
    cells: list[Cell]
    """The first names the row."""
    run: str | None = None
    """The id of the run that it describes."""
    heading: bool = False
    """Whether its one cell names the rows below it."""


class Table(_Part, tag="table"):
    title: str
    columns: list[Column]
    rows: list[Row]
    note: str = ""
    wide: bool = True
    """Whether it takes a page's whole width, or may stand beside another block."""

    @property
    def has_figures(self) -> bool:
        """Whether it holds numbers, which must not be copied without the document's context."""
        return any(column.numeric for column in self.columns)


class Axis(Struct, omit_defaults=True):
    label: str = ""
    scale: Literal["linear", "log", "time"] = "linear"
    """Times are Unix milliseconds."""
    categories: list[str] = []
    """Names for the places 0, 1, 2, …"""
    ticks: list[float] = []
    """The values to mark, in place of round ones."""
    from_zero: bool = False
    reference: float | None = None
    """A value to draw a line at."""


class Series(Struct, omit_defaults=True):
    label: str
    x: list[float]
    y: list[float | None]
    intervals: list[tuple[float, float] | None] = []
    """Of y, or of x where the y axis has categories."""
    style: Style = "line"
    """A front rings its points, and joins them with steps."""
    muted: bool = False


class Figure(_Part, tag="figure"):
    id: str
    """Its file name, without `.svg`."""
    title: str
    x: Axis
    y: Axis
    series: list[Series]
    note: str = ""
    wide: bool = False
    file: str = ""
    """Where it has been saved, for formats that cannot hold a drawing themselves."""


class Fact(Struct, omit_defaults=True):
    label: str
    cell: Cell
    meaning: str = ""


class Facts(_Part, tag="facts"):
    title: str
    facts: list[Fact]
    prominent: bool = False


class Text(_Part, tag="text"):
    text: str
    faint: bool = False


class Code(_Part, tag="code"):
    title: str
    text: str


Block: TypeAlias = Table | Figure | Facts | Text | Code
Kind = TypeVar("Kind", bound=Block)


class Section(Struct):
    title: str
    blocks: list[Block]


class Document(Struct, omit_defaults=True):
    title: str
    sections: list[Section]
    context: str = ""
    """The data and the plan, in a line that goes with any table or figure that is taken out."""
    warnings: list[str] = []
    runs: list[dict[str, Any]] = []
    """The summaries behind it."""

    def blocks(self, kind: type[Kind]) -> Iterator[Kind]:
        return (each for part in self.sections for each in part.blocks if isinstance(each, kind))

    def flat_blocks(self) -> Iterator[Block]:
        """Yields the blocks for a format that has no sections.

        Prominent facts become tables, and a table without a title takes its section's.
        """
        for section in self.sections:
            for block in section.blocks:
                if isinstance(block, Facts) and block.prominent:
                    block = as_table(block)
                if not isinstance(block, Table):
                    yield block
                elif block.columns:
                    yield replace(block, title=block.title or section.title)

    def legend(self) -> list[str]:
        """The labels of all its figures. A label's place here gives it one look in all of them."""
        series = (each for figure in self.blocks(Figure) for each in figure.series)
        return list(dict.fromkeys(each.label for each in series if each.label and not each.muted))


def as_table(facts: Facts) -> Table:
    """Turns facts into a table, for renderers that have only tables."""
    rows = [Row([Cell(fact.label), fact.cell]) for fact in facts.facts]
    return Table(facts.title, [Column(""), Column("", facts.prominent)], rows)


def column_groups(table: Table, widths: list[int], room: int) -> list[list[int]]:
    """Splits the columns' places into groups that each fit the room beside the first column.

    A figure's spread between seeds stays with that figure.
    """
    units: list[list[int]] = []
    for place, column in enumerate(table.columns[1:], 1):
        if not (column.key or "").startswith("seed_sd."):
            units.append([])
        units[-1].append(place)
    groups = [[0]]
    for unit in units:
        if groups[-1][1:] and sum(widths[place] + 2 for place in groups[-1][1:] + unit) > room:
            groups.append([0])
        groups[-1] += unit
    return groups
