"""Times as people write them, turned into Unix milliseconds."""

import re
from calendar import day_abbr, day_name, month_abbr, month_name
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.options import TimeUnit
from data_container.tables import validation
from data_container.tables.validation import END_OF_TIME, BadValue, excerpt, matching, require

SPREADSHEET_DAYS = (30_000, 60_000)
"""The numbers that a spreadsheet has for the days from 1982 to 2064."""
DAY_AND_MONTH = re.compile(r"\d\d?[/.-]\d\d?[/.-]\d\d")

_PER_SECOND: dict[TimeUnit, int] = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}
_EARLIEST_S = 10**8
"""March 1973. From then until 2100, the size of a number shows its unit."""
_SPREADSHEET_1970, _DAY_MS = 25_569, 86_400_000
_SAMPLE = 99
_UNREAD = np.iinfo(np.int64).min

_DAYS = np.arange("1970", "2100", dtype="datetime64[D]")
_MAY_OVERFLOW = (_DAYS - (_DAYS.astype("datetime64[M]") - 1)).astype(int) < 31
"""For each day, whether it could be taken for the 29th, 30th or 31st of the month before."""
_ARROW_CODES = {f"%{code}" for code in "YmdbBaAHIpMS"}
_EMPTY = "the time is empty. Fill it in or remove the row."
_NO_SUCH_DATE = "there is no such date as {}. Correct it."
_TWO_READINGS = (
    "the date {} has several readings. Say whether the day or the month is first, as in "
    "--time-format %d/%m/%Y or %m/%d/%Y, with %y for a year of two digits."
)
_NUMBER = r"^-?\d+([.,]\d+)?$"
_COMPACT = r"^(19|20)\d\d(0[1-9]|1[0-2])(0[1-9]|[12]\d|3[01])([0-2]\d([0-5]\d){0,2})?$"
_ORDERS = {
    ("%d", "%m"): r"^\D*(1[3-9]|[23]\d)\D+\d\d?(\D+\d{4}|[/.-]\d\d)",
    ("%m", "%d"): r"^\D*\d\d?\D+(1[3-9]|[23]\d)(\D+\d{4}|[/-]\d\d)",
}
_WORDS = {"%b": month_abbr[1:], "%B": month_name[1:], "%a": day_abbr[:], "%A": day_name[:]}
_CODES = {
    r"^(19|20)\d{6}(?=$|\D|\d{6}$)": "%Y%m%d",
    r"(?:(?<=%d)|(?<=%d[T _-]))\d{6}": "%H%M%S",
    r"(?<![\d.:])\d\d?(?=(:\d\d[\d:.]*)? ?[ap]m)": "%I",
    r"(?:(?<![\d:+])|(?<=\d{4}:))\d\d?(?=:\d\d)": "%H",
    r"(?<=%[HI]:)\d\d": "%M",
    r"(?<=%M:)\d\d": "%S",
    r"(?<=%S[.,])\d+": "%f",
    r"(?:(?<=%[MSf])|(?<= )|(?<=GMT|UTC))[+-]\d\d(:?\d\d)?": "%z",
    r"(?<![a-z]{2})[ap]m\b": "%p",
    **{rf"(?<![a-z])({'|'.join(names)})(?![a-z])": code for code, names in _WORDS.items()},
    r"(?<![a-z])sep(?=t\b)": "%b",
    r"\d{4}": "%Y",
    r"(?:(?<=\d[ -]%b[ -])|(?<=\d%b)|(?<=\d, ))\d\d\b": "%y",
}
"""What to replace in a date, in this order, to get its format but for day and month numbers."""


@dataclass(frozen=True)
class TimeParser:
    """Converts a column of text, numbers or Arrow times. A date is UTC unless it names a zone."""

    unit: TimeUnit | None = None
    format: str | None = None
    usual_unit: TimeUnit | None = None
    """What the data's format says of numbers that do not show their unit."""
    order: tuple[str, str] | None = None
    """The codes of day and month, in the order that another part of the column has shown."""

    def __call__(self, column: pa.Array) -> pa.Array:
        if column.null_count:
            require(column.is_valid(), column, _EMPTY)
        if not len(column):
            return pa.array([], pa.int64())
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            times = _milliseconds(column)
        elif self.format:
            times = _formatted(validation.text(column.cast(pa.string())), self.format)
            problem = "the time {} does not fit --time-format. Correct one of the two."
            require(times != _UNREAD, column, problem)
        elif pa.types.is_integer(column.type) or pa.types.is_floating(column.type):
            times = self._counted(column.to_numpy(), column)
        else:
            times = self._written(column.cast(pa.string()))
        validation.require_possible(times, column, "that span")
        return pa.array(times)

    def _written(self, texts: pa.Array) -> Any:
        # Most files have whole numbers, or dates in a form that Arrow reads as it is.
        if pc.all(pc.ascii_is_decimal(texts)).as_py():
            return self._counted(_exactly(texts), texts)
        for zone in ("UTC", None):
            with suppress(pa.ArrowInvalid):
                texts[:_SAMPLE].cast(pa.timestamp("ns", zone))
                return _milliseconds(texts.cast(pa.timestamp("ns", zone)))
        texts = validation.text(texts)
        require(pc.not_equal(texts, ""), texts, _EMPTY)
        is_number = matching(texts, _NUMBER)
        if is_number.all():
            return self._counted(_exactly(validation.with_decimal_point(texts)), texts)
        times = []
        for rows, read in ((~is_number, partial(_dates, self.order)), (is_number, self)):
            try:
                times.append(validation.where(rows, read, texts))
            except BadValue as bad:
                bad.skippable |= bool(rows.mean() < 0.5)
                raise
        return pc.coalesce(*times).to_numpy()

    def _counted(self, numbers: Any, written: pa.Array) -> Any:
        step = len(numbers) // _SAMPLE + 1
        some = written[::step].cast(pa.string())
        if not self.unit and matching(some, _COMPACT).mean() > 0.5:
            if len(first := some[0].as_py()) not in (10, 12):
                return _dates(None, written.cast(pa.string())).to_numpy()
            problem = f"the time {excerpt(first)} could be a date or a Unix time."
            remedy = "Give --time-format, such as %Y%m%d%H, or --time-unit."
            raise BadValue.throughout(written, f"{problem} {remedy}")
        unit = self.unit or self._shown_unit(numbers[::step], written)
        if unit == "spreadsheet":
            times = np.rint(np.nan_to_num(numbers.clip(0, 10**6)) * float(_DAY_MS))
            return times.astype(np.int64) - _SPREADSHEET_1970 * _DAY_MS
        per_second = _PER_SECOND[unit]
        low = 0 if unit in (self.unit, self.usual_unit) else _EARLIEST_S * per_second
        require(
            (numbers >= low) & (numbers < END_OF_TIME // 1000 * per_second),
            written,
            f"the time {{}} is not between the years {1973 if low else 1970} and 2100. "
            f"Write times in Unix {_NAMES[unit]}, or give their unit with --time-unit.",
        )
        if numbers.dtype.kind == "f":
            return np.rint(numbers.astype(np.float64) * 1000 / per_second).astype(np.int64)
        numbers = numbers.astype(np.int64, copy=False)
        return numbers * 1000 if unit == "s" else numbers // (per_second // 1000)

    def _shown_unit(self, numbers: Any, written: pa.Array) -> TimeUnit:
        middle = np.sort(numbers)[len(numbers) // 2]
        for unit, per_second in _PER_SECOND.items():
            if _EARLIEST_S <= middle / per_second < END_OF_TIME / 1000:
                return unit
        problem = "does not show its unit. Give --time-unit s, ms, us or ns."
        if SPREADSHEET_DAYS[0] <= middle < SPREADSHEET_DAYS[1]:
            problem = "looks like a spreadsheet's day number. If so, give --time-unit spreadsheet."
        elif self.usual_unit and middle % 1 == 0:
            return self.usual_unit
        raise BadValue.throughout(written, f"the time {excerpt(written[0].as_py())} {problem}")


def _exactly(numbers: pa.Array) -> Any:
    """Parse numbers as integers where they are, since a float cannot hold nanoseconds."""
    with suppress(pa.ArrowInvalid):
        numbers[:_SAMPLE].cast(pa.int64())
        return numbers.cast(pa.int64()).to_numpy()
    return numbers.cast(pa.float64()).to_numpy()


def _milliseconds(times: pa.Array) -> Any:
    whole = times.cast(pa.timestamp("ms"), safe=False).cast(pa.int64())
    return whole.fill_null(_UNREAD).to_numpy(zero_copy_only=False, writable=True)


def order_shown(dates: pa.Array) -> tuple[str, str] | None:
    """Find the order of day and month that a date with a number above 12 has."""
    return next((order for order, rule in _ORDERS.items() if matching(dates, rule).any()), None)


def _dates(order: tuple[str, str] | None, texts: pa.Array) -> pa.Array:
    """Read dates whose format their look shows. A column may have several, as with 1st and 2nd."""
    times = np.full(len(texts), _UNREAD)
    if not order and not texts[0].as_py()[:4].isdecimal():
        order = order_shown(texts)
    tried: set[str | None] = {None}
    while len(rows := np.flatnonzero(times == _UNREAD)) and len(tried) < _SAMPLE:
        unread = texts.take(rows) if len(rows) < len(texts) else texts
        formats = (_format_of(each, order) for each in unread[:: len(rows) // _SAMPLE + 1].tolist())
        if not (found := next((each for each in formats if each not in tried), None)):
            break
        tried.add(found)
        times[rows] = _formatted(unread, found)
    is_read = times != _UNREAD
    first = "" if is_read.all() else texts[is_read.argmin()].as_py()
    if order and matching(texts.filter(~is_read), _ORDERS[order[::-1]]).any():
        require(is_read, texts, _TWO_READINGS, skippable=False)
    if DAY_AND_MONTH.match(first) and not (order and re.search(r"\d{4}", first)):
        require(is_read, texts, _TWO_READINGS, skippable=is_read.mean() >= 0.5)
    remedy = "Write it as 881250949 or 1997-12-04T15:55:49Z, or give --time-format."
    unclear = f"the time {{}} is neither a Unix time nor a clear date. {remedy}"
    require(is_read, texts, _NO_SUCH_DATE if _format_of(first, order) else unclear)
    return pa.array(times)


def _format_of(date: str, order: tuple[str, str] | None) -> str | None:
    """The format of a date, if it is clear. `order` is that of day and month before the year."""
    if "%" in date:
        return None
    for pattern, code in _CODES.items():
        date = re.sub(pattern, code, date, count=1, flags=re.IGNORECASE)
    if order == ("%m", "%d") and "%y" not in date.lower():
        # 11/14/23 has one reading, but 14/11/23 could start with its year.
        date = re.sub(r"^(\d+[/-]\d+[/-])\d\d\b", r"\1%y", date)
    codes = ["%d"] if "%b" in date.lower() else ["%m", "%d"] if date.startswith("%Y") else order
    codes = [] if "%d" in date else codes
    pieces = re.split(r"\d+", date)
    # Any other word may be a time zone, which would be read as UTC.
    rest = re.sub(r"%bt|%z \(.*|%.|UTC|GMT|[TZ]|\b(at|of)\b|(?<=\d)(st|nd|rd|th)", "", date)
    words = re.search("[A-Za-z]", rest)
    if words or "%y" not in date.lower() or codes is None or len(pieces) != len(codes) + 1:
        return None
    return "".join(piece + code for piece, code in zip(pieces, (*codes, ""), strict=True))


def _formatted(texts: pa.Array, time_format: str) -> Any:
    """Parse with Arrow, and again with pandas wherever Arrow may be wrong."""
    try:
        _by_pandas(texts[:1], time_format)
    except (re.error, ValueError) as error:
        is_twice = isinstance(error, re.error)
        cause = "it has a code twice; %m is the month, and %M the minute" if is_twice else error
        raise BadValue.throughout(texts, f"--time-format cannot be used ({cause}).") from None
    if not {"%d", "%Y"} <= set(re.findall("%.", time_format)) <= _ARROW_CODES:
        return _by_pandas(texts, time_format)
    times = _milliseconds(pc.strptime(texts, time_format, "ms", error_is_null=True))
    # Arrow turns 30 February into 2 March.
    may_overflow = _MAY_OVERFLOW.take(times // _DAY_MS, mode="clip")
    doubtful = np.flatnonzero((times == _UNREAD) | may_overflow)
    doubtful = doubtful[(times[doubtful] == _UNREAD) | matching(texts.take(doubtful), "29|30|31")]
    times[doubtful] = _by_pandas(texts.take(doubtful), time_format)
    return times


def _by_pandas(texts: pa.Array, time_format: str) -> Any:
    import pandas as pd

    times = pd.to_datetime(texts.to_pandas(), format=time_format, utc=True, errors="coerce")
    milliseconds = times.dt.tz_localize(None).to_numpy("datetime64[ms]").view(np.int64)
    # pandas reads "now" and "today" under any format.
    return np.where(matching(texts, r"\d"), milliseconds, _UNREAD)
