"""Whole columns of ids, ratings, times and properties: converted, and checked for every format."""

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.limits import MAX_EVENT
from data_container.support.arrays import Mask

Scale: TypeAlias = tuple[float, float]
Convert: TypeAlias = Callable[[pa.Array], pa.Array]

ANY_SCALE = (-sys.float_info.max, sys.float_info.max)
MAX_ID = 500
MAX_KIND = 500
MAX_DEPTH = 32
"""How deeply objects and lists may nest, counting `properties` itself."""
TOO_DEEP = f"values are nested more than {MAX_DEPTH} deep. Flatten them."
MAX_PROPERTIES = MAX_EVENT - 12_000
"""Leaves room in an event for two ids and a kind, even if escaping makes them six times as long."""
END_OF_TIME = 4_102_444_800_000
"""The start of the year 2100. A later time is surely in the wrong unit."""
MISSING = (
    *("NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NAN", "NaT", "None", "none", "NONE"),
    *("NULL", "null", "Null", "(null)", "(NULL)", "[null]", "[NULL]", "<null>", "<NULL>"),
    *("\\N", "\\\\N", "nil", "<nil>", "undefined", "(none)", "(not set)"),
)
"""How programming languages, databases and analytics tools write a missing value."""

_NUMBER = r"^[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?$"
_SPREADSHEET_ERROR = r"#(N/A|NAME\?|(DIV/0|NULL|NUM|REF|VALUE)!)"


@dataclass
class BadValue(Exception):
    """Values that their column cannot hold. The reader adds the file and the line."""

    problem: str
    rows: Mask
    skippable: bool = True
    """Whether leaving the rows out is a remedy."""

    @classmethod
    def throughout(cls, values: pa.Array, problem: str) -> Self:
        return cls(problem, np.ones(len(values), bool), skippable=False)


def require(good: Any, values: pa.Array, problem: str, skippable: bool = True) -> None:
    """Blame the values that are not good. `{}` in the problem stands for the first of them."""
    good = np.asarray(good, bool)
    if not good.all():
        raise BadValue(problem.format(excerpt(values[good.argmin()].as_py())), ~good, skippable)


def by_code(convert: Convert, distinct: pa.Array, codes: pa.Array) -> pa.Array:
    """Convert the values that a column's codes stand for. Text stays coded, as a dictionary."""
    try:
        values = convert(distinct)
    except BadValue as bad:
        bad.rows = np.array(pa.array(bad.rows).take(codes).fill_null(False), bool)
        raise
    if values.type == pa.string():
        return pa.DictionaryArray.from_arrays(codes, values, safe=False)
    return values.take(codes)


def where(rows: Mask, convert: Convert, values: pa.Array) -> pa.Array:
    """Convert some rows of a column, and make the others null."""
    return by_code(convert, values.filter(rows), pa.array(np.cumsum(rows) - 1, mask=~rows))


def optional(convert: Convert, missing: Sequence[str]) -> Convert:
    """Extend a converter to texts that stand for no value, which become null."""
    return lambda texts: where(~np.array(pc.is_in(texts, pa.array(missing)), bool), convert, texts)


def matching(texts: pa.Array, pattern: str) -> Mask:
    return np.array(pc.match_substring_regex(texts, pattern), bool)


def as_json(values: Iterable[object]) -> pa.Array:
    return pa.array((msgspec.json.encode(each, enc_hook=str) for each in values), pa.string())


def excerpt(value: object) -> str:
    """A value as a message may show it: quoted, escaped and short."""
    shown = repr(value)
    return shown if len(shown) <= 70 else f"{shown[:67]}..."


def text(texts: pa.Array) -> pa.Array:
    return pc.utf8_trim_whitespace(texts)


def ids(texts: pa.Array) -> pa.Array:
    lengths = pc.binary_length(texts).to_numpy()
    require(lengths > 0, texts, "an id is empty. Fill it in or remove the line.")
    require(lengths <= MAX_ID, texts, f"the id {{}} is over {MAX_ID} bytes long. Shorten it.")
    return texts


@dataclass(frozen=True)
class Ids:
    """Checks a table's ids, which may have passed through programs that lose or rewrite them."""

    exact: bool = False
    """Whether `NA` and `1.0` are ids like any other."""
    optional: bool = False
    whole: bool = False
    """Whether ids that are numbers are known to be whole ones."""

    def __call__(self, texts: pa.Array) -> pa.Array:
        missing = pc.is_in(texts, pa.array(() if self.exact else MISSING, pa.string()))
        if self.optional:
            ids(pc.if_else(pc.equal(texts, ""), "none", texts))
            return pc.if_else(missing, "", texts)
        problem = (
            "the id {} stands for a missing value. Name another column with --columns, such as "
            "that of the session, or give --exact-ids if it is a real id."
        )
        require(pc.invert(missing), texts, problem)
        return ids(texts)

    def of_floats(self, values: pa.Array) -> pa.Array:
        """Take floats, which pandas makes of whole numbers. Past 2^53 they merge ids."""
        numbers = values.fill_null(0).to_numpy()
        if self.exact and (numbers != numbers.round()).any():
            return self(values.cast(pa.string()).fill_null(""))
        limit = 2.0 ** (24 if values.type.bit_width < 64 else 53)
        problem = "the id {} is a floating-point number. Save ids as text."
        require((numbers == numbers.round()) & (abs(numbers) < limit), values, problem)
        return self(values.cast(pa.int64()).cast(pa.string()).fill_null(""))

    def require_not_reformatted(self, texts: pa.Array) -> None:
        """Refuse 1.0, which no longer matches a side table, and 1.2E+15, which merges many ids."""
        if self.exact or pc.all(pc.ascii_is_decimal(texts)).as_py():
            return
        number = r"\d+([.,]\d+)+|\d+" if self.whole else r"\d+[.,]0|\d"
        rewritten = matching(texts, rf"^({number}([.,]\d+)?[eE]\+\d+|{_SPREADSHEET_ERROR})$")
        problem = (
            "the id {} has been reformatted as a number or an error. "
            "Save ids as text, or give --exact-ids to take them as they stand."
        )
        require(~rewritten, texts, problem)


def kinds(texts: pa.Array) -> pa.Array:
    problem = f"the kind {{}} is over {MAX_KIND} bytes long. Shorten it."
    require(pc.binary_length(texts).to_numpy() <= MAX_KIND, texts, problem)
    return texts


def whole_numbers(texts: pa.Array) -> pa.Array:
    require(matching(texts, r"^\d{1,18}$"), texts, "{} is not a whole number. Correct it.")
    return texts.cast(pa.int64())


def ratings(texts: pa.Array, scale: Scale) -> pa.Array:
    texts = text(texts)
    pointed = with_decimal_point(texts)
    problem = "the rating {} is not a number. Correct it or remove the line."
    require(pc.match_substring_regex(pointed, _NUMBER), texts, problem)
    values = pointed.cast(pa.float64())
    require(
        (values.to_numpy() >= scale[0]) & (values.to_numpy() <= scale[1]),
        values,
        f"the rating {{}} is off the scale of {scale[0]:g} to {scale[1]:g}. "
        "Correct it, or give the data's own scale with --scale MIN,MAX.",
    )
    return values


def require_clear_points(texts: pa.Array) -> None:
    """Refuse 1.250 beside 980 or 3,5, unless another number shows that points mark decimals."""
    doubtful = matching(texts, r"^[+-]?[1-9]\d{0,2}\.\d{3}$")
    if matching(texts, r",|^\d{3}$").any() and (doubtful == matching(texts, r"\.")).all():
        problem = "the point in {} could mark decimals or thousands. Drop it, or add a decimal."
        require(~doubtful, texts, problem, skippable=False)


def with_subjects(rows: pa.Table) -> pa.Table:
    """Fold `group` into `user`, and add `by_group`. Each row must fill exactly one of the two."""
    columns = {"user": pa.repeat("", len(rows)), **{name: rows[name] for name in rows.column_names}}
    users, groups = (columns.pop(name).cast(pa.string()) for name in ("user", "group"))
    by_user, by_group = pc.not_equal(users, ""), pc.not_equal(groups, "")
    require(pc.or_(by_user, by_group), users, "it names no user. Add one or remove the line.")
    problem = "it names both a user and a group. Keep the one who acted."
    require(pc.xor(by_user, by_group), users, problem)
    acting = pc.if_else(by_group, groups, users).dictionary_encode()
    return pa.table(columns | {"user": acting, "by_group": by_group})


def members(groups: Sequence[Sequence[str | int]]) -> pa.Array:
    def is_id(member: object) -> bool:
        return type(member) in (str, int) and 0 < len(str(member).encode()) <= MAX_ID

    named = pa.array([list(map(str, group)) for group in groups], pa.list_(pa.string()))
    problem = f"an id is empty, over {MAX_ID} bytes, or not text or a whole number. Correct it."
    require([all(map(is_id, group)) for group in groups], named, problem)
    problem = "a group needs members, each named once. Correct the list."
    require([0 < len(group) == len(set(group)) for group in named.tolist()], named, problem)
    return named


def require_possible(milliseconds: Any, written: pa.Array, unit: str) -> None:
    problem = f"the time {{}} is not between the years 1970 and 2100. Write times in {unit}."
    require((milliseconds >= 0) & (milliseconds < END_OF_TIME), written, problem)


def properties(objects: Sequence[Mapping[str, Any]]) -> pa.Array:
    """Encode each object as compact JSON on one line, and check its depth and its size."""
    encoded = pa.array(map(msgspec.json.encode, objects), pa.binary()).cast(pa.string())
    deep = np.array(pc.count_substring_regex(encoded, r"[{\[]")) > MAX_DEPTH
    deep[deep] = [_deeper_than(objects[row], MAX_DEPTH) for row in np.flatnonzero(deep).tolist()]
    require(~deep, encoded, TOO_DEEP)
    problem = f"the properties take more than {MAX_PROPERTIES:,} bytes as JSON. Shorten them."
    require(pc.binary_length(encoded).to_numpy() <= MAX_PROPERTIES, encoded, problem)
    return encoded


def json_properties(texts: pa.Array) -> pa.Array:
    """Check properties that are JSON already."""
    decode = msgspec.json.Decoder(dict[str, Any]).decode
    try:
        return properties([decode(each or "{}") for each in texts.tolist()])
    except (msgspec.DecodeError, RecursionError) as error:
        problem = f"properties from here on are not a JSON object ({error}). Correct them."
        raise BadValue.throughout(texts, problem) from None


def _deeper_than(value: object, depth: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    inner = value.values() if isinstance(value, dict) else value
    return depth == 0 or any(_deeper_than(part, depth - 1) for part in inner)


def with_decimal_point(texts: pa.Array) -> pa.Array:
    problem = "the comma in {} could mark decimals or thousands. Write a point, or no comma."
    require(~matching(texts, r"^[+-]?[1-9]\d{0,2},\d{3}$"), texts, problem, skippable=False)
    return pc.replace_substring(texts, ",", ".")
