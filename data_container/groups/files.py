"""Files of groups: one group a line, as its members' ids."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import takewhile
from pathlib import Path

import numpy as np

from data_container.errors import InputError
from data_container.log.log import Log
from data_container.support.arrays import Ints
from data_container.tables.files import blocks
from data_container.tables.validation import excerpt

_MOST_MEMBERS = 100
_MEMBER_COLUMN = re.compile(r"(member|user)s?[ _-]?(ids?)?[ _-]?(?P<number>\d*)", re.IGNORECASE)
_NOTES = ("# ", "sep=")
"""How a comment starts, and a spreadsheet's hint at the separator."""
_SEPARATOR = re.compile(r'"[^"]*"|([,;\t|])')


def format_groups(groups: Sequence[Ints], log: Log) -> str:
    """CSV with a column for each member."""
    text, ids = io.StringIO(), log.users.to_pylist()
    plain = not any(each.startswith(_NOTES) for each in ids)
    writer = csv.writer(
        text, lineterminator="\n", quoting=csv.QUOTE_MINIMAL if plain else csv.QUOTE_ALL
    )
    writer.writerow(f"member_{place + 1}" for place in range(max(map(len, groups), default=0)))
    writer.writerows([ids[user] for user in group] for group in groups)
    return text.getvalue()


def read_groups(path: Path, log: Log) -> list[Ints]:
    """Each group's user codes, in the file's order. Under a header, only members' columns count."""
    codes = {user: code for code, user in enumerate(log.users[: log.user_count].to_pylist())}
    lines: dict[frozenset[str], int] = {}
    groups: list[Ints] = []
    for line, ids in _members(path, codes):
        if problem := _problem(ids, codes, log.name, lines.get(frozenset(ids))):
            raise InputError(f"{path}, line {line}: {problem}")
        lines[frozenset(ids)] = line
        groups.append(np.array([codes[each] for each in ids]))
    if not groups:
        raise InputError(f"{path} holds no groups. Write one on each line, such as 196,22,305.")
    return groups


def _problem(ids: list[str], codes: dict[str, int], data: str, earlier: int | None) -> str | None:
    if "" in ids:
        return "a member's cell is empty. Fill it in, or move the later members to the left."
    if unknown := [each for each in ids if each not in codes]:
        return f"{data} has no user {excerpt(unknown[0])}. Correct the id, or remove the line."
    if not 2 <= len(ids) <= _MOST_MEMBERS:
        return (
            f"a group needs 2 to {_MOST_MEMBERS} members, and this has {len(ids)}. "
            "Write each whole group on a line of its own."
        )
    if repeated := [each for each in ids if ids.count(each) > 1]:
        return f"the user {excerpt(repeated[0])} stands twice in one group. Remove one."
    return f"the same group stands on line {earlier}. Remove one." if earlier else None


def _members(path: Path, codes: dict[str, int]) -> Iterator[tuple[int, list[str]]]:
    try:
        lines = b"".join(block.data for block in blocks(path)).decode().split("\n")
    except OSError as error:
        raise InputError(f"Cannot read {path} ({error.strerror}). Check the path.") from None
    rows = [[] if text.startswith(_NOTES) else _cells(text, codes) for text in lines]
    is_member, start = [True], 0
    for line, cells in enumerate(takewhile(lambda row: sum(c in codes for c in row) < 2, rows), 1):
        named = list(map(_MEMBER_COLUMN.fullmatch, cells))
        # A header counts from 1, so ids such as user7 are not taken for one.
        is_header = any(each and each["number"].lstrip("0") in ("", "1") for each in named)
        if is_header and not any(each and each[0] in codes for each in named):
            is_member, start = list(map(bool, named)), line
    for line, cells in enumerate(rows[start:], start + 1):
        kept = [cell for n, cell in enumerate(cells) if is_member[min(n, len(is_member) - 1)]]
        if cells:
            yield line, _cells(kept[0], codes) if len(kept) == 1 else _without_empty_end(kept)


def _without_empty_end(cells: list[str]) -> list[str]:
    return cells[: max((place + 1 for place, cell in enumerate(cells) if cell), default=0)]


def _cells(text: str, codes: dict[str, int]) -> list[str]:
    """Split at the line's first separator, or else at spaces."""
    separator = next(filter(None, _SEPARATOR.findall(text)), " ")
    text = text.replace("\r", " ").rstrip()
    cells = next(csv.reader([text], delimiter=separator, skipinitialspace=True), [])
    return _without_empty_end([cell if cell in codes else cell.strip() for cell in cells])
