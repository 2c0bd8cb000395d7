"""The side tables that describe items, users and real groups.

The id's column is the one that `--columns` or a rule chose, then a usual `*_id`, then `id`, then
another usual name. A list of members is separated by commas, semicolons, `|` or spaces.
"""

import re
from collections import Counter
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path
from typing import Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.options import Reading
from data_container.tables import validation
from data_container.tables.column_roles import listed, one_of, places_for
from data_container.tables.rows import BadRows, TableSource
from data_container.tables.sources import open_table
from data_container.tables.text.delimited import Delimited
from data_container.tables.text.header import plain_heading, without_type

_WRAPPING = " \t\r\n[]\"'"


def read_side_tables(
    reading: Reading, data: Collection[pa.Table], bad_rows: BadRows
) -> dict[str, pa.Table]:
    """Read the tables that `reading` names for the events in `data`, for `build_log`."""
    sides = {}
    files = {"items": reading.item_table, "users": reading.user_table}
    for side, file in files.items():
        if file:
            sides[side] = _records(Path(file), side.removesuffix("s"), reading, bad_rows)
    if file := reading.group_table:
        users = _ids(data, "user") | _ids([sides["users"]] if "users" in sides else [], "id")
        files["groups"], sides["groups"] = file, _groups(Path(file), reading, users, bad_rows)
    for side, table in sides.items():
        others = [*data, *(each for each in sides.values() if each is not table)]
        known = _ids(data, "item") if side == "items" else _ids(others, "user", "members")
        if known and (own := _ids([table], "id", "members")).isdisjoint(known):
            its, theirs = (listed(sorted(ids)[:3]) or "none" for ids in (own, known))
            raise InputError(
                f"{files[side]} shares no id with the data: it has {its}, the data {theirs}. Check "
                "the file, and that its ids are in the column id or the one that --columns names."
            )
    return sides


def _ids(tables: Iterable[pa.Table], *names: str) -> set[str]:
    columns = (table[name] for table in tables for name in names if name in table.column_names)
    flat = (pc.list_flatten(each) if pa.types.is_list(each.type) else each for each in columns)
    return {each for column in flat for each in column.unique().cast(pa.string()).to_pylist()}


def _id_columns(role: str, headings: Sequence[str], reading: Reading, repeat: bool) -> list[int]:
    """The columns that could hold the id. Where ids repeat, `id` counts rows, so it comes last."""
    given = places_for(role, headings, {role: reading.columns.get(role, "")})
    usual = places_for(role, headings, {})
    keys = [place for place in usual if plain_heading(headings[place]).endswith("id")]
    bare = [] if usual and repeat else places_for(role, headings, {role: "id"})
    return given or keys or bare or usual


def _open(file: Path, role: str, reading: Reading) -> TableSource:
    def fit(cells: list[str]) -> int:
        # A line of one cell may be a title.
        return min(len(cells), 2) if _id_columns(role, cells, reading, False) else 0

    source = open_table(file, reading.encoding, fit)
    if isinstance(source, Delimited):
        source.headings = source.top.rows[0]
    return source


def _records(file: Path, role: str, reading: Reading, bad_rows: BadRows) -> pa.Table:
    source = _open(file, role, reading)
    key = one_of(role, _id_columns(role, source.headings, reading, False), source)
    names = {n: without_type(each) for n, each in enumerate(source.headings) if n != key and each}
    if len(set(names.values())) < len(names):
        raise source.error("two columns have the same heading. Rename one.")

    def finish(table: pa.Table) -> pa.Table:
        rows = zip(table["id"], *(_values(table[str(place)]) for place in names), strict=True)
        described = [
            {name: each for name, each in zip(names.values(), row, strict=True) if each is not None}
            for _, *row in rows
        ]
        ids = table["id"].cast(pa.string())
        return pa.table({"id": ids, "properties": validation.properties(described)})

    places = {"id": key, **{str(place): place for place in names}}
    ids = {"id": validation.Ids(reading.exact_ids)}
    table = bad_rows.good_rows(source.parts(places, ids, finish))
    if twice := [each for each, rows in Counter(table["id"].to_pylist()).items() if rows > 1]:
        raise InputError(f"{file} describes the {role} {listed(twice[:1])} twice. Keep one row.")
    return table


def _groups(file: Path, reading: Reading, users: set[str], bad_rows: BadRows) -> pa.Table:
    """Read a row for each member, or a row for each group with a list of `members`."""
    source = _open(file, "group", reading)
    role = "members" if places_for("members", source.headings, {}) else "user"
    key = one_of("group", _id_columns("group", source.headings, reading, role == "user"), source)
    if (place := one_of(role, _id_columns(role, source.headings, reading, True), source)) == key:
        raise source.error("there is no column of members. Add one called user or members.")

    def finish(table: pa.Table) -> pa.Table:
        if role == "user":
            lists = [[user] for user in table[role].to_pylist()]
        else:
            lists = [_list_of_ids(each, users) for each in _values(table[role])]
        return pa.table({"id": table["id"], "members": validation.members(lists)})

    ids = dict.fromkeys(("id", "user"), validation.Ids(reading.exact_ids))
    groups: dict[str, set[str]] = {}
    for row in bad_rows.good_rows(source.parts({"id": key, role: place}, ids, finish)).to_pylist():
        groups.setdefault(row["id"], set()).update(row["members"])
    members = validation.members(list(map(sorted, groups.values())))
    return pa.table({"id": pa.array(list(groups), pa.string()), "members": members})


def _list_of_ids(value: Any, users: set[str]) -> list[Any]:
    if isinstance(value, list):
        return value
    text = "" if value is None else str(value)
    if text in users:
        return [text]
    separator = "[,;|]" if re.search("[,;|]", text) or text.strip(_WRAPPING) in users else r"\s"
    return [each for part in re.split(separator, text) if (each := part.strip(_WRAPPING))]


def _values(column: pa.ChunkedArray) -> list[Any]:
    return list(map(msgspec.json.decode, column.cast(pa.string()).to_pylist()))
