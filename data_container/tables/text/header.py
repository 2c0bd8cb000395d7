"""Finds the header and the separator of delimited text."""

import csv
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from typing import NamedTuple, TypeAlias

from data_container.tables.files import Block

SEPARATORS = (",", ";", "\t", "|", "::", " ")
_COMMENT = re.compile(r"[#%](\s|$)")

Fit: TypeAlias = Callable[[list[str]], int]
"""How much a row looks like the header. Zero if it is not one."""


class Top(NamedTuple):
    """How a file starts."""

    separator: str
    line: int
    """That of the header, or else of the first row."""
    has_header: bool
    rows: list[list[str]]
    """The cells of that line, and of the next few that are not blank."""


def find_header(start: Block, fit: Fit, separators: Sequence[str] = SEPARATORS) -> Top:
    """Choose the line and the separator that fit best. Titles and comments on top are skipped."""
    lines = start.head()
    split = {each: [_cells(line, each) for line in lines] for each in separators}

    def top(separator: str, line: int, has_header: bool) -> Top:
        return Top(separator, line, has_header, list(filter(any, split[separator][line:])) or [[]])

    def splits_most(separator: str, line: int = 0) -> bool:
        rows = top(separator, line, False).rows
        return 2 * sum(len(row) > 1 for row in rows) > len(rows)

    # Titles and values hold spaces too, so spaces separate only where nothing else does.
    others = [each for each in separators if each != " "]
    usual = [each for each in separators if splits_most(each) and each in others]
    places = [
        (each, line)
        for each in separators
        for line, row in enumerate(split[each])
        if each in others or _heads_columns(row, split[each][line + 1 :], others)
    ]
    fits = {(each, line): fit(split[each][line]) for each, line in places}
    best = max(fits, key=lambda at: (fits[at], -at[1], len(split[at[0]][at[1]])), default=None)
    if best and fits[best]:
        _require_only_titles(start, split[best[0]][: best[1] + 1])
        return top(*best, has_header=True)
    spaces = [" "] if " " in separators and splits_most(" ") else []
    separator = max(usual or spaces or separators, key="\n".join(lines).count)
    filled = (n for n, row in enumerate(split[separator]) if any(row))
    return top(separator, next((n for n in filled if not _COMMENT.match(lines[n])), 0), False)


def _heads_columns(row: list[str], below: list[list[str]], others: list[str]) -> bool:
    """Whether words with only spaces between them stand above rows of as many, or one more."""
    widths = [len(each) for each in below if each]
    alone = not any(separator in cell for cell in row for separator in others)
    return alone and 2 * (widths.count(len(row)) + widths.count(len(row) + 1)) > len(widths)


def _require_only_titles(start: Block, rows: list[list[str]]) -> None:
    """What stands above a header is skipped, so it must not be a row."""
    *titles, headings = rows
    width = sum(map(bool, headings))
    for line, cells in enumerate(titles):
        is_full = len(cells) >= width and sum(map(bool, cells)) >= min(max(width, 2), 3)
        if is_full and not any(cells[len(headings) :]):
            raise start.error(line, "a row stands above the header. Move it below, or remove it.")


def _cells(line: str, separator: str) -> list[str]:
    if len(separator) > 1:
        return [cell.strip() for cell in line.split(separator)]
    line = line.strip() if separator == " " else line
    try:
        cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True))
    except csv.Error:
        cells = line.split(separator)
    return [cell.strip() for cell in cells]


@lru_cache(4096)
def plain_heading(heading: str) -> str:
    """A heading without case, spaces, `_`, `-` or type."""
    return re.sub(r"[\s_-]", "", without_type(heading)).lower()


def without_type(heading: str) -> str:
    """Drop the type from a heading such as RecBole's `user_id:token`."""
    return re.sub(r":(token|float)(_seq)?$", "", heading.strip())
