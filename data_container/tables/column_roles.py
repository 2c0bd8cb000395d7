"""Which of a table's columns holds what."""

import re
from collections.abc import Iterator, Mapping, Sequence

import pyarrow as pa

from data_container.options import Reading
from data_container.tables.rows import TableSource
from data_container.tables.text.header import plain_heading, without_type
from data_container.tables.text.quoting import NUMBER
from data_container.tables.timestamps import DAY_AND_MONTH, TimeParser, order_shown
from data_container.tables.validation import MISSING, BadValue, excerpt, text


def _with_ids(nouns: str) -> list[str]:
    return [noun + ending for ending in ("", "id") for noun in nouns.split()]


CODES = ("asin", "isbn", "sku")
"""Ids from outside, which a side table may hold beside an id of its own."""
VAGUE = ("value", "score", "overall")
"""Names of a rating that other numbers have too."""
EVENT_VALUE = "eventvalue"
"""Amazon Personalize's column, which holds a rating or any other number, as the kind says."""
USUAL = {
    "user": [*_with_ids("user customer visitor member reviewer"), "uid"],
    "item": [*_with_ids("item movie product article book track"), "iid", *CODES],
    "rating": ["rating", "ratings", "stars", *VAGUE],
    "time": "time timestamp ts date datetime eventtime createdat ratedat unixreviewtime".split(),  # noqa: SIM905
    "kind": ["kind", "event", "eventtype", "action", "behavior", "behaviour", "interaction"],
    "group": _with_ids("group household"),
    "members": ["members"],
    "properties": ["properties"],
}

# These match a heading's words, as `_words` gives them.
_PERSON = r"(client|shopper|buyer|player|listener|reader|viewer|student|person|account|profile)"
_SESSION = r"\b(session|visit)( ?(id|key))?$"
_ID = rf"(\b(id|key|{'|'.join(CODES)})|\w{{3}}id(?<!paid|alid))$"
_CONTEXT = (
    r"^(id|key)$|\b(review|rating|row|event|interaction|transaction|order|invoice|request"
    r"|impression|recommendation|tag|category|genre|channel|device|store|country|user|customer"
    r"|group) ?(id|key)"
)
_RATING = r"(?<!average )(?<!avg )(?<!mean )\b(rating|stars)$|^(review|user|my) score$"
_TIME = r"(time|timestamp|date)\b|\b(ts|dt|dat|day|when)$|ed (at|on)$"
_OTHER_TIME = r"release|birth|publi|sign ?up|regist|join|upload|expir"
_OTHER_NUMBER = (
    r"\b(num|count|price|cost|amount|quantity|qty|duration|length|ms|ratio|plays|age|category|type"
    r"|tab|page|position|index|unnamed|day|month|year|hour|hourmin|votes)\b|time"
)
_CLICK = r"^((is|has|was) ?)?click(ed)?$"
_NO_TIMES = " If the data has no times, give --order file or --order shuffle."
_DIGIT = re.compile(r"\d").search
_ONE = {"1", "1.0"}
_FLAG = r"\b(is|has|click|like|follow|forward|search|view)\b"


def places_for(role: str, headings: Sequence[str], given: Mapping[str, str]) -> list[int]:
    """The columns that could have a role: as `--columns` says, or else by their usual names."""
    name = given.get(role)
    if name is None:
        taken = {place for other in given for place in places_for(other, headings, given)}
        usual = (n for n, heading in enumerate(headings) if plain_heading(heading) in USUAL[role])
        return [place for place in usual if place not in taken]
    if not name:
        return []
    exact = [place for place, heading in enumerate(headings) if heading == name]
    alike = [n for n, each in enumerate(headings) if plain_heading(each) == plain_heading(name)]
    return exact or alike


def one_of(role: str, places: Sequence[int], source: TableSource, name: str | None = None) -> int:
    """The only place, for a role that needs a column. `name` is the one that was asked for."""
    remedy = f"Name the right one with --columns {role}=NAME."
    if len(places) > 1:
        twins = listed([source.headings[place] for place in places])
        raise source.error(f"two columns could be the {role} ({twins}). {remedy}")
    if not places:
        remedy += _NO_TIMES if role == "time" else ""
        wanted = f"called {excerpt(name)}" if name else f"for the {role}"
        raise source.error(f"there is no column {wanted} among {listed(source.headings)}. {remedy}")
    return places[0]


def find_roles(source: TableSource, reading: Reading, extra: Sequence[str]) -> dict[str, int]:
    """Give each role its column: the one named, the one with a usual name, or that of a rule."""
    headings, given = source.headings, reading.columns
    roles = ("user", "item", "rating", "time", "kind", *extra)
    places = {role: places_for(role, headings, given) for role in roles}
    for role in ("time", "user", "item", "rating", "kind"):
        if role not in given:
            taken = {place for each in places.values() for place in each}
            free = {n: _words(each) for n, each in enumerate(headings) if n not in taken}
            if role == "time":
                places[role] = _time(free, places[role], source, reading)
            places[role] = places[role] or _by_rule(role, free, places, source)
    needed = {"user": not places.get("group"), "item": True, "time": not reading.order}
    found = {
        role: one_of(role, each, source, given.get(role))
        for role, each in places.items()
        if each or needed.get(role) or given.get(role)
    }
    if len(set(found.values())) < len(found):
        raise source.error("--columns gives one column two roles. Give each role its own.")
    return found


def _words(heading: str) -> str:
    """`unixReviewTime` as `unix review time`."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", without_type(heading))
    return " ".join(re.findall(r"[^\W_]+", spaced.lower()))


def _named(free: Mapping[int, str], pattern: str, unless: str = "(?!)") -> list[int]:
    return [n for n, w in free.items() if re.search(pattern, w) and not re.search(unless, w)]


def _by_rule(
    role: str, free: Mapping[int, str], places: Mapping[str, list[int]], source: TableSource
) -> list[int]:
    """The columns that could have a role which no usual name has settled."""
    ids = _named(free, _ID, unless=f"{_CONTEXT}|{_SESSION}|^{_PERSON} ?id$")
    if role == "user" and not places.get("group"):
        # Another word for a person, or a session if no other id could be one.
        sessions = [] if places["item"] and ids else _named(free, _SESSION)
        return _named(free, rf"^{_PERSON}( ?id)?$|\buser ?(id|name|key)$") or sessions
    if role == "item":
        # The remaining id, unless that is the id of a row or its context.
        bare = [n for n in _named(free, "^id$") if len(set(s := source.sample(n))) < len(s)]
        return ids or bare or _named(free, "^(artist|song|video)$")
    if role == "rating":
        return ([] if places["kind"] else _named(free, _RATING)) or _named(free, "^event ?value$")
    # Without kinds or ratings, a click flag tells clicks from items that were only shown.
    return _named(free, _CLICK) if role == "kind" and not places["rating"] else []


def is_click_flag(heading: str) -> bool:
    return bool(re.search(_CLICK, _words(heading)))


def _time(
    free: Mapping[int, str], usual: list[int], source: TableSource, reading: Reading
) -> list[int]:
    """Of several spellings of one moment, take the timestamp. Other names must hold times."""
    parser = TimeParser(reading.time_unit, reading.time_format)
    names = {n: plain_heading(source.headings[n]) for n in usual}
    stamps = [n for n in usual if names[n] not in ("time", "date", "datetime")]
    if len(usual) > 1:
        is_clear = len(stamps) == 1 and names[stamps[0]] in ("timestamp", "ts", "unixreviewtime")
        return stamps if is_clear else usual
    if reading.order:
        return usual
    named = _named(free, _TIME, unless=_OTHER_TIME)
    timed = [n for n in named if _holds_times(source.sample(n), parser)]
    if not usual:
        return timed or _named(free, r"(date|timestamp)\b", unless=_OTHER_TIME)
    # Beside days such as 20220411, a finer time wins.
    is_date = timed and names[usual[0]] == "date" and parser == TimeParser()
    is_coarse = is_date and all(re.fullmatch(r"\d{8}", day) for day in source.sample(usual[0]))
    return timed if is_coarse else usual


def _holds_times(values: list[str], parser: TimeParser) -> bool:
    try:
        return len(parser(pa.array(list(filter(None, values)), pa.string()))) > 0
    except BadValue as bad:
        return bad.skippable and bool(bad.rows.mean() < 0.5)


def _texts(source: TableSource, place: int) -> Iterator[pa.ChunkedArray]:
    """Read a whole column, part by part."""
    parts = source.parts({"text": place}, {"text": text}, lambda rows: rows)
    return (part.table["text"].cast(pa.string()) for part in parts)


def time_parser(source: TableSource, place: int, reading: Reading) -> TimeParser:
    """Make the parser of a column, which is searched for the order of dates like 01/02/2023."""
    is_open = not reading.time_format and any(map(DAY_AND_MONTH.match, source.sample(place)))
    orders = filter(None, map(order_shown, _texts(source, place) if is_open else ()))
    return TimeParser(reading.time_unit, reading.time_format, order=next(orders, None))


def may_be_rating(source: TableSource, place: int) -> bool:
    """Whether a column holds small numbers, not all 1, that its heading does not explain."""
    words = dict(enumerate(map(_words, source.headings)))
    # One flag may be all the feedback that there is. Among several, none is the rating.
    flags = _named(words, _FLAG)
    if re.search(f"^$|{_ID}|{_OTHER_NUMBER}", words[place]) or (place in flags and flags[1:]):
        return False
    values = [each for each in source.sample(place) if each and each not in MISSING]
    if set(values) & _ONE and all(set(c.unique().tolist()) <= _ONE for c in _texts(source, place)):
        return False
    small = [each for each in values if re.fullmatch(r"[+-]?(100|\d\d?)([.,]\d+)?", each)]
    return 2 * len(small) >= len(values)


def header_fit(cells: list[str], given: Mapping[str, str]) -> int:
    """How much a row looks like the header of a table of events. Usual names count double."""
    if len(cells) < 2:
        return 0
    usual = sum(bool(places_for(role, cells, given)) for role in ("user", "item", "rating", "time"))
    ids = any(re.search(r"^\D+ (id|key)$", _words(cell)) for cell in cells)
    return 2 * usual + (ids and not any(map(NUMBER.fullmatch, cells)))


def headings_among(rows: Sequence[list[str]], used: Sequence[int]) -> list[str]:
    """The cells that show that a first row is a header: usual names, and words above numbers."""
    first, *below = rows
    has_numbers = any(map(NUMBER.fullmatch, first))
    if len(first) > 2 and list(filter(None, first)) == list(map(str, range(sum(map(bool, first))))):
        return first  # As pandas heads columns that have no names.

    def is_heading(place: int, cell: str) -> bool:
        column = [row[place] for row in below if len(row) > place and row[place] not in MISSING]
        if not cell.lstrip("_#")[:1].isalpha() or cell in MISSING or cell in column:
            return False
        if any(plain_heading(cell) in names for names in USUAL.values()):
            return place in used or not has_numbers
        is_word = place in used and len(column) > 1 and not _DIGIT(cell)
        if column and all(map(NUMBER.fullmatch, column)):
            return is_word or not has_numbers
        is_name = re.search(rf"^(\D+ )?(id|name)$|^(title|{_PERSON})$", _words(cell))
        return not has_numbers and bool(is_name or (is_word and all(map(_DIGIT, column))))

    return [cell for place, cell in enumerate(first) if is_heading(place, cell)]


def listed(headings: Sequence[str]) -> str:
    return ", ".join(map(excerpt, headings[:20])) + (", ..." if len(headings) > 20 else "")
