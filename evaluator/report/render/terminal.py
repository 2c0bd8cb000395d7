"""Prints a document on a terminal, without its figures."""

from collections.abc import Iterator

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from evaluator.report import document as parts
from evaluator.report.text import one_line, plain


def print_on(out: Console, document: parts.Document) -> None:
    """Prints the texts and tables, with the context under any figures, and then the notes."""
    if document.title:
        out.print(one_line(f"{document.title}: {document.context}".rstrip(": ")), style="bold")
    for warning in document.warnings:
        out.print(one_line(warning), style="yellow")
    notes = []
    for block in document.flat_blocks():
        if isinstance(block, parts.Table):
            if title := one_line(block.title):
                out.print(f"\n{title}", style="bold")
            elif document.title:
                out.print()
            out.print(*_fitted(block, out.width))
            if document.context and block.has_figures:
                out.print(one_line(document.context), style="dim")
            notes.append(block.note)
        elif isinstance(block, parts.Text) and block.faint:
            out.print(plain(block.text), style="dim", soft_wrap=True)
        elif isinstance(block, parts.Text | parts.Code):
            out.print(plain(block.text), soft_wrap=True)
    for note in filter(None, dict.fromkeys(notes)):
        out.print(one_line(note), style="dim")


def _fitted(table: parts.Table, screen: int) -> Iterator[Table]:
    """Fits a table to the screen, with every number whole.

    If it is too wide, intervals go under their figures, and then it is split into parts that
    repeat the first column.
    """
    indent = int(any(row.heading for row in table.rows))
    for before_interval in " \n":
        texts = [_texts(row, len(table.columns), before_interval) for row in table.rows]
        widths = [
            max([1, *map(len, column.label.split()), *(_width(row[place]) for row in texts)])
            for place, column in enumerate(table.columns)
        ]
        room = screen - min(widths[0] + indent, screen * 3 // 10) - 2
        if sum(width + 2 for width in widths[1:]) <= room:
            break
    for places in parts.column_groups(table, widths, room):
        headed = any(column.label for column in table.columns)
        shown = Table(box=box.HORIZONTALS, pad_edge=False, padding=(0, 1, 0, 0), show_header=headed)
        for place in places:
            column = table.columns[place]
            heading = Text(one_line(column.label))
            if column.numeric:
                shown.add_column(heading, justify="right", width=widths[place])
            else:
                shown.add_column(heading, overflow="fold")
        for row, cells in zip(table.rows, texts, strict=True):
            first = Padding.indent(cells[0], indent) if indent and not row.heading else cells[0]
            shown.add_row(first, *(cells[place] for place in places[1:]))
        yield shown


def _width(text: Text) -> int:
    return max(line.cell_len for line in text.split(allow_blank=True))


def _texts(row: parts.Row, columns: int, before_interval: str) -> list[Text]:
    if row.heading:
        return [Text(one_line(row.cells[0].text), "bold"), *[Text()] * (columns - 1)]
    return [_styled(cell, before_interval) for cell in row.cells]


def _styled(cell: parts.Cell, before_interval: str) -> Text:
    mark = (
        (f"{parts.MARKS[cell.mark]} ", "red" if cell.mark == "worse" else "blue")
        if cell.mark
        else ""
    )
    gap = before_interval if cell.shows_interval else "" if cell.aside in ("", "*") else " "
    aside = gap + one_line(cell.aside)
    style = "bold red" if cell.alarming else "bold" if cell.best else ""
    return Text.assemble(mark, (one_line(cell.text), style), (aside, "dim"))
