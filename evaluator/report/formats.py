"""The files that a document can be saved as."""

import csv
import io
from collections.abc import Callable
from typing import NamedTuple

import msgspec

from evaluator.report.document import Document, Table, Text
from evaluator.report.render.html import to_html
from evaluator.report.render.latex import to_latex
from evaluator.report.render.markdown import to_markdown
from evaluator.report.text import one_line

_CSV_HEADER = "context,table,row,run,column,text,value,low,high,best,mark"


class Format(NamedTuple):
    label: str
    suffix: str
    render: Callable[[Document], str]


def to_json(document: Document) -> str:
    return msgspec.json.format(msgspec.json.encode(document)).decode() + "\n"


def to_csv(document: Document) -> str:
    """Renders a document as CSV.

    One line for each warning, text and cell, so that tables of any shape share one header.
    """
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    writer.writerow(_CSV_HEADER.split(","))
    remarks = [("Warnings", warning) for warning in document.warnings]
    for kind, remark in remarks + [("Text", block.text) for block in document.blocks(Text)]:
        names: list[str | None] = [document.context, kind, None, None, None, remark]
        writer.writerow([*map(_inert, names), None, None, None, False, None])
    for table in (block for block in document.flat_blocks() if isinstance(block, Table)):
        for row in table.rows:
            place = document.context, table.title, row.cells[0].text, row.run
            for column, cell in zip(table.columns[1:], row.cells[1:], strict=True):
                is_number = column.numeric and not cell.at_least
                names = [*place, column.label, None if is_number else cell.text]
                numbers = cell.value, *(cell.interval or (None, None))
                if not column.numeric or cell.value is not None:
                    writer.writerow([*map(_inert, names), *numbers, cell.best, cell.mark])
    return text.getvalue()


def _inert(text: str | None) -> str:
    """Text that a spreadsheet will not take for a formula."""
    text = one_line(text or "")
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) else text


FORMATS = {
    "html": Format("HTML", ".html", to_html),
    "markdown": Format("Markdown", ".md", to_markdown),
    "latex": Format("LaTeX", ".tex", to_latex),
    "csv": Format("CSV", ".csv", to_csv),
    "json": Format("JSON", ".json", to_json),
}
