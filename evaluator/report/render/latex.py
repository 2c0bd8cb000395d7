"""A document's tables for a paper. They need the packages booktabs and graphicx."""

import textwrap
import unicodedata
from collections.abc import Iterator

from evaluator.report.document import MARKS, Cell, Document, Figure, Row, Table, Text, column_groups
from evaluator.report.text import one_line

_SPECIAL = {
    **{char: f"\\{char}" for char in "&%$#_{}"},
    **{char: f"{{{char}}}" for char in "[]*-"},
    **{char: char for char in "ßæÆœŒøØłŁ"},
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    "`": r"\textasciigrave{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    '"': "''",
    "“": "``",
    "”": "''",
    "’": "'",  # noqa: RUF001
    "–": "--",
    "−": "$-$",
    "±": r"$\pm$",
    "×": r"$\times$",
    "·": r"$\cdot$",
    "…": r"\dots{}",
    MARKS["better"]: r"$\scriptstyle\bigtriangleup$",
    MARKS["worse"]: r"$\scriptstyle\bigtriangledown$",
    MARKS["tied"]: r"$\approx$",
}
_ACCENTS = "\u0300\u0301\u0302\u0303\u0308\u030a\u030c\u0327"
_LAST_LATIN = "\u017f"
_LINE_LETTERS, _PARAGRAPH_LETTERS, _PAGE_LINES = 100, 40, 32
"""What a page holds, in a table that is shrunk no further than can be read."""
_MOST_WAITING = 16
"""Floats in a row, since LaTeX stops when too many are waiting for a place."""


def to_latex(document: Document) -> str:
    parts = [r"% Needs \usepackage{booktabs,graphicx}.", f"% {_escape(document.title)}"]
    for number, part in enumerate(_parts(document), 1):
        parts += [r"\clearpage"] * (number % _MOST_WAITING == 0) + [part]
    if not any(part.endswith(r"\end{table}") for part in parts):
        parts += [f"\n{_escape(line)}" for line in document.warnings]
    return "\n".join(parts) + "\n"


def _parts(document: Document) -> Iterator[str]:
    for block in document.flat_blocks():
        if isinstance(block, Table):
            for number, piece in enumerate(_pieces(block)):
                yield _table(piece, block.title + " (continued)" * bool(number), document)
        elif isinstance(block, Figure) and block.file:
            yield _figure(block, document)
        elif isinstance(block, Text):
            yield f"\n{_escape(block.text)}"


def _pieces(table: Table) -> Iterator[Table]:
    """Splits a table into pieces that each fit a page, and repeat its first column."""
    widths = [
        max([*map(len, column.label.split()), *(_width(row.cells[place]) for row in table.rows), 0])
        for place, column in enumerate(table.columns)
    ]
    for places in column_groups(table, widths, _LINE_LETTERS - widths[0]):
        columns, rows, lines = [table.columns[place] for place in places], list[Row](), 0
        for row in table.rows:
            if lines >= _PAGE_LINES:
                yield Table("", columns, rows, table.note)
                rows, lines = [], 0
            rows.append(Row(cells := [row.cells[place] for place in places]))
            lines += max(1 + c.shows_interval + len(c.text) // _PARAGRAPH_LETTERS for c in cells)
        yield Table("", columns, rows, table.note)


def _width(cell: Cell) -> int:
    """Measures a cell in letters. An aside is set smaller."""
    text, aside = min(len(cell.text), _PARAGRAPH_LETTERS), len(cell.aside) * 3 // 4
    return max(text, aside) if cell.shows_interval else text + aside


def _caption(*sentences: str) -> str:
    caption = " ".join(f"{part.rstrip('.')}." for part in sentences if part)
    return rf"\caption{{{_escape(caption)}}}"


def _figure(figure: Figure, document: Document) -> str:
    lines = [
        "",
        r"\begin{figure}[htbp]",
        rf"\centering\includegraphics[width=\linewidth,height=0.7\textheight,keepaspectratio]"
        rf"{{{figure.file}}}",
        _caption(figure.title, document.context, figure.note),
        r"\end{figure}",
    ]
    return "\n".join(lines)


def _table(table: Table, title: str, document: Document) -> str:
    """Writes a table as a float, with the document's warnings, since it may be taken out alone."""
    alignment = "".join(_alignment(table, place) for place in range(len(table.columns)))
    lines = [
        "",
        r"\begin{table}[htbp]",
        r"\centering\small\setlength{\tabcolsep}{4pt}",
        _caption(title, document.context, table.note),
        r"\smallskip\resizebox{\ifdim\width>\linewidth\linewidth\else\width\fi}{!}{%",
        rf"\begin{{tabular}}{{{alignment}}}",
        r"\toprule",
        " & ".join(_heading(column.label) for column in table.columns) + r" \\",
        r"\midrule",
        *(line for row in table.rows for line in _row(row)),
        r"\bottomrule",
        r"\end{tabular}}",
        *(
            rf"\par\smallskip{{\footnotesize\raggedright {_escape(line)}\par}}"
            for line in document.warnings
        ),
        r"\end{table}",
    ]
    return "\n".join(lines)


def _row(row: Row) -> Iterator[str]:
    """The figures, and their intervals on a second line."""
    yield " & ".join(map(_cell, row.cells)) + r" \\"
    if any(cell.shows_interval for cell in row.cells):
        yield " & ".join(_aside(cell) * cell.shows_interval for cell in row.cells) + r" \\[2pt]"


def _alignment(table: Table, place: int) -> str:
    if table.columns[place].numeric:
        return "r"
    is_long = any(len(row.cells[place].text) > _PARAGRAPH_LETTERS for row in table.rows)
    return "p{18em}" if is_long else "l"


def _heading(label: str) -> str:
    """Writes a heading, on several lines if that keeps its column narrow."""
    lines = [*map(_escape, textwrap.wrap(label, 12, break_long_words=False))]
    return r"\shortstack[r]{" + r"\\".join(lines) + "}" if len(lines) > 1 else _escape(label)


def _cell(cell: Cell) -> str:
    text = rf"\textbf{{{_escape(cell.text)}}}" if cell.best else _escape(cell.text)
    if cell.mark:
        text = rf"{_escape(MARKS[cell.mark])}\,{text}"
    return rf"{text}\,{_aside(cell)}" if cell.aside and not cell.shows_interval else text


def _aside(cell: Cell) -> str:
    return rf"{{\scriptsize {_escape(cell.aside)}}}"


def _escape(text: str) -> str:
    return "".join(_SPECIAL.get(char) or _letter(char) for char in one_line(text))


def _letter(char: str) -> str:
    """Keeps a character that pdfLaTeX can set, and gives any other by its code."""
    if char <= _LAST_LATIN and unicodedata.normalize("NFD", char).rstrip(_ACCENTS).isascii():
        return char
    return f"(U+{ord(char):04X})"
