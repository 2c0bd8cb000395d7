"""Any table with a row for each rating or other interaction.

The ending tells the format: `.parquet` or `.pq`; `.jsonl`, `.ndjson` or `.json`, with objects one a
line or in an array; or else text separated by commas, semicolons, tabs, spaces, `|` or `::`. A
click flag gives the kinds `click` and `impression`.
"""

from collections.abc import Mapping
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from data_container.formats import known_sets, movielens, parquet
from data_container.formats.draft import Draft
from data_container.options import Reading
from data_container.support.arrays import whole
from data_container.tables import column_roles, validation
from data_container.tables.column_roles import EVENT_VALUE, USUAL, VAGUE, listed
from data_container.tables.files import File
from data_container.tables.rows import TableSource
from data_container.tables.sources import Parquet, open_table
from data_container.tables.text.delimited import Delimited
from data_container.tables.text.header import plain_heading
from data_container.tables.validation import Convert

_RATING_KIND = r"(?i)(^|[^a-z])(rat(e|ed|ings?)|review|stars?)($|[^a-z])"


def read(file: File, draft: Draft) -> None:
    known_sets.settle_encoding(file, draft)
    reading = draft.reading
    names = [each for each in reading.columns.values() if each]
    numbered = bool(names) and all(each.isdecimal() for each in names)

    def fit(cells: list[str]) -> int:
        found = column_roles.header_fit(cells, {} if numbered else reading.columns)
        return found if found > 3 * numbered else 0

    source = open_table(file, reading.encoding, fit)
    if isinstance(source, Delimited):
        if movielens.read_if_theirs(file, source, draft):
            return
        first = source.top.rows[0]
        if numbered:
            source.headings = [str(n + 1) for n in range(len(source.headings))]
            used = [int(each) - 1 for each in names]
            shown = column_roles.headings_among(source.top.rows, used)
            if shown and not source.top.has_header:
                raise source.error(
                    f"this looks like a header, since it holds {listed(shown)}. Give the columns "
                    "by name, as in --columns user=NAME,item=NAME. If it is a row, add a header."
                )
        elif not source.top.has_header:
            raise source.error(
                f"expected a header that names the user and the item, but found {listed(first)}. "
                "Name them, as in --columns user=NAME,item=NAME, or without a header number "
                "them, as in --columns user=1,item=2,rating=3,time=4."
            )
    read_source(source, draft)


def read_source(source: TableSource, draft: Draft) -> None:
    unrated = known_sets.settle(source, draft)
    reading = draft.reading
    is_own = isinstance(source, Parquet) and parquet.read_metadata(source, draft)
    has_groups = any(("groups" in draft.tables, reading.group_table, reading.columns.get("group")))
    places = _places(source, reading, ["group"] * has_groups + ["properties"] * is_own)
    headings = {role: source.headings[at] for role, at in places.items()}
    draft.notes = _how_read(source, headings, reading) | draft.notes
    ratings: Convert = partial(validation.ratings, scale=draft.scale)
    unrated += ["", *validation.MISSING] if "kind" in places else []
    ratings = validation.optional(ratings, unrated) if unrated else ratings
    by_kind = "kind" in places and "rating" not in reading.columns
    by_kind &= plain_heading(headings.get("rating", "")) == EVENT_VALUE
    exact = reading.exact_ids or is_own
    converters: dict[str, Convert] = {
        "user": validation.Ids(exact, optional="group" in places),
        "group": validation.Ids(exact, optional=True),
        "item": validation.Ids(exact),
        "value": validation.text if by_kind else ratings,
        "kind": _clicks if "clicks" in draft.notes else validation.kinds,
        "properties": validation.json_properties,
    }
    if "time" in places:
        converters["time"] = column_roles.time_parser(source, places["time"], reading)
    if "clicks" in draft.notes:
        draft.facts.relevant_kinds = ("click",)
    columns = {role.replace("rating", "value"): place for role, place in places.items()}
    finish = partial(_checked, ratings if by_kind else None)
    rows = draft.bad_rows.good_rows(source.parts(columns, converters, finish))
    if not rows.num_rows:
        raise source.error("there are no rows below the header.")
    # A side table's id has the heading that it has here, unless that is one of the usual nouns.
    keys = {
        role: each
        for role, each in headings.items()
        if plain_heading(each) in column_roles.CODES or plain_heading(each) not in USUAL[role]
    }
    draft.assume(columns=keys | reading.columns)
    draft.add(rows)


def _places(source: TableSource, reading: Reading, extra: list[str]) -> dict[str, int]:
    places = column_roles.find_roles(source, reading, extra)
    if not {"rating", "kind"} & {*places, *reading.columns}:
        unused = (n for n in range(len(source.headings)) if n not in places.values())
        if likely := [source.headings[n] for n in unused if column_roles.may_be_rating(source, n)]:
            raise source.error(
                f"there is no column for the rating, unless it is among {listed(likely)}. Name it "
                "with --columns rating=NAME, or give --columns rating= if the data has no ratings."
            )
    if "time" in places and reading.order:
        raise source.error(
            "the data has times, so leave --order out, or add --columns time= to ignore them."
        )
    return places


def _how_read(source: TableSource, headings: Mapping[str, str], reading: Reading) -> dict[str, str]:
    """Say which columns were chosen, and what is in doubt about the rating's."""
    chosen = ", ".join(f"{role}={heading}" for role, heading in headings.items())
    read_as = {"format": source.form, "columns": chosen}
    if unused := [each for each in source.headings if each and each not in headings.values()]:
        read_as["unused columns"] = listed(unused)
    if "kind" not in reading.columns and column_roles.is_click_flag(headings.get("kind", "")):
        read_as["clicks"] = (
            f"rows whose {headings['kind']!r} is 0 are of the kind 'impression', and the others "
            "'click'. Only clicks are the truth, unless --relevant-kind says otherwise"
        )
    if "rating" in reading.columns or "clicks" in read_as:
        return read_as
    rating = headings.get("rating", "")
    if not rating and unused:
        read_as["rating column"] = (
            f"none, so the data is read as unrated. If it is among {listed(unused)}, give "
            "--columns rating=NAME; if not, --columns rating= says so"
        )
    elif plain_heading(rating) == EVENT_VALUE and "kind" in headings:
        read_as["rating column"] = (
            f"{rating!r}, but only for kinds such as 'rating'; --columns rating={rating} takes all"
        )
    elif plain_heading(rating) in (VAGUE if "kind" in headings else [EVENT_VALUE]):
        read_as["rating column"] = (
            f"{rating!r}, going by its name alone. If it holds something else, such as prices, "
            f"give --columns rating= to ignore it; --columns rating={rating} confirms it"
        )
    return read_as


def _clicks(flags: pa.Array) -> pa.Array:
    """Name the kinds that a column such as `is_click` stands for."""
    is_click = validation.matching(flags, r"(?i)^([1-9]\d*(\.0)?|true|yes)$")
    is_flag = is_click | validation.matching(flags, r"(?i)^(0(\.0)?|false|no)$")
    remedy = "Correct it, or give --columns kind= to ignore the column."
    validation.require(is_flag, flags, f"the click flag {{}} is neither 0 nor 1. {remedy}")
    return pc.if_else(is_click, "click", "impression")


def _checked(ratings_by_kind: Convert | None, rows: pa.Table) -> pa.Table:
    """Check what spans several columns. An event's value may be a rating only for some kinds."""
    if "kind" in rows.column_names:
        kinds = whole(rows["kind"].cast(pa.string()))
        if ratings_by_kind:
            rates, texts = validation.matching(kinds, _RATING_KIND), rows["value"].cast(pa.string())
            ratings = validation.where(rates, ratings_by_kind, whole(texts))
            rows = rows.drop_columns("value").append_column("value", ratings)
        said = pc.not_equal(kinds, "")
        said = pc.or_(said, rows["value"].is_valid()) if "value" in rows.column_names else said
        problem = "there is neither a rating nor a kind. Add one or remove the row."
        validation.require(said, kinds, problem)
    return validation.with_subjects(rows) if "group" in rows.column_names else rows
