"""Idomaar's lines, as a table of the entities, relations and requests that they spell."""

import re
from collections import Counter
from itertools import chain, count
from typing import Any, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.formats.draft import KEY, Draft, Metadata
from data_container.formats.idomaar.records import COLUMNS, END, ITEM, LINKS, RATING, REQUEST, USER
from data_container.support.arrays import whole
from data_container.tables import validation
from data_container.tables.files import Block, File, blocks
from data_container.tables.json_rows import as_texts, decoded_lines
from data_container.tables.rows import Converters, Part, plain
from data_container.tables.text.quoting import QUOTED
from data_container.tables.timestamps import TimeParser
from data_container.tables.validation import excerpt, matching, optional, require

HEADER = re.compile(r'(?i)\W*[er]type[" ]*\t[" ]*[er]id[" ]*\t|(?=[^{]*+$)[^{]*\blinkedEntities')
UNKNOWN = "0"
"""NewsREEL's id for a user or an item that it does not know."""
ENTITY, RELATION, EXPECTED = "entity", "relation", "expected"

_JSON_LITERAL = re.compile(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?([eE][+-]?\d+)?", re.ASCII)
_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*+"?|[^\s{}\[\],:"][^{}\[\],:"]*')
_QUOTED = re.compile(QUOTED)
_decode_object = msgspec.json.Decoder(dict[str, Any]).decode


class Row(NamedTuple):
    """An entity, a relation to one object, a request, or an item that a request expects."""

    role: str
    kind: str
    time: str
    subject: str
    """An entity's own name. Names are `TYPE:ID`."""
    item: str | None
    properties: dict[str, Any]
    value: object = None
    domain: str | None = None
    """The publisher, in NewsREEL's records."""
    request: int | None = None


class _Object(msgspec.Struct):
    id: str | int
    type: str = ""


class _Evidence(msgspec.Struct):
    object: _Object
    evidence: dict[str, Any] = {}


class _Expected(msgspec.Struct):
    evidences: list[_Evidence] = []


class Parser:
    """Reads files into tables with the columns of `Row`, and counts what is odd in them."""

    def __init__(self, draft: Draft) -> None:
        self._draft, self._requests = draft, count()
        self.oddities: Counter[str] = Counter()

    def read(self, file: File) -> pa.Table:
        draft, reading = self._draft, self._draft.reading
        # The last line may give the unit of all times.
        parts = list(map(self._part, blocks(file, reading.encoding, small=True)))
        unit = reading.time_unit or draft.facts.time_unit
        times = optional(TimeParser(unit, reading.time_format, usual_unit="s"), ["", "-1"])
        converters: Converters = {
            "kind": _types,
            **dict.fromkeys(("subject", "item"), _names),
            "value": optional(lambda texts: validation.ratings(texts, draft.scale), [""]),
            "properties": validation.json_properties,
        }

        def dated(rows: pa.Table) -> pa.Table:
            return plain(rows.drop("time").append_column("time", times(whole(rows["time"]))))

        return draft.bad_rows.good_rows(part.converted(converters, dated) for part in parts)

    def _part(self, block: Block) -> Part:
        lines, found, faults = decoded_lines(block, self._rows, "a record")
        top = block.head() if block.first_line == 1 else []
        header = next((n for n, line in enumerate(top) if HEADER.match(line)), 0)
        faults = [each for each in faults if each.line >= header or "\t" in top[each.line].strip()]
        rows = list(chain.from_iterable(found))
        columns = [as_texts([row[place] for row in rows]) for place in range(len(Row._fields))]
        table = pa.table(columns, Row._fields)
        return Part(block, table, np.repeat(np.array(lines, int), list(map(len, found))), faults)

    def _rows(self, line: bytes) -> list[Row]:
        text = line.decode()
        stripped = map(str.strip, text.rstrip().split("\t"))
        cells = [_unquoted(cell) if cell.startswith('"') else cell for cell in stripped]
        kind, name, time, own, linked = [*cells, "", "", "", ""][:5]
        if HEADER.match(text):
            if [cell.lower()[:4] for cell in cells[2:]] != ["time", "prop", "link"]:
                raise ValueError(f"expected {', '.join(COLUMNS)}, separated by tabs")
            return []
        if kind == END or not any(cells):
            if KEY in own:
                self._draft.facts = msgspec.convert(self._object(own).get(KEY), Metadata)
            return []
        if not 3 <= len(cells) <= 5 and not (len(cells) == 2 and kind in (USER, ITEM)):
            raise ValueError(f"expected 5 columns separated by tabs, but found {len(cells)}")
        properties, links = self._object(own), self._object(linked)
        subject, items, domain = _ends(kind, links)
        properties |= {LINKS: links} if links else {}
        if subject is None:
            return [Row(ENTITY, kind, time, f"{kind}:{name}", None, properties)]
        if kind == REQUEST:
            properties.pop("reclen", None)
            truth = msgspec.convert(properties.pop("expected", None) or {}, _Expected).evidences
            number = next(self._requests)
            asked = Row(REQUEST, kind, time, subject, items[0], properties, None, domain, number)
            return [asked, *(asked._replace(**_expected(each)) for each in truth)]
        value = None
        if kind == RATING or (kind == "rating" and "rating" in properties):
            kind, value = RATING, _rating(properties.pop("rating", None))
            for key in properties:
                self.oddities[f"ratings' property {excerpt(key)} left out"] += 1
            properties = {}
        elif "rating" in properties:
            self.oddities[f"{excerpt(kind)} with a rating, read as unrated interactions"] += 1
        return [Row(RELATION, kind, time, subject, one, properties, value, domain) for one in items]

    def _object(self, text: str) -> dict[str, Any]:
        try:
            return _decode_object(text or "{}")
        except msgspec.DecodeError:
            self.oddities["JSON objects with bare words, read as text"] += 1
        try:
            return _decode_object(_TOKEN.sub(_as_json, text))
        except msgspec.DecodeError as error:
            raise ValueError(f"{excerpt(text)} is not a JSON object: {error}") from None


def _ends(kind: str, links: dict[str, Any]) -> tuple[str | None, list[Any], str | None]:
    """The subject, the objects and the domain. What they replace is taken out of `links`."""
    if "userID" in links and "subject" not in links:
        item = links.get("itemID") if kind == REQUEST else links.pop("itemID", None)
        given = [each or UNKNOWN for each in (links.pop("userID"), item, links.get("domainID"))]
        user, item, domain = msgspec.convert(given, list[str | int])
        return f"{USER}:{user}", [f":{item}"], str(domain)
    if kind not in (REQUEST, RATING) and "subject" not in links and "object" not in links:
        return None, [], None
    return _link(links, "subject")[0], [None] if kind == REQUEST else _link(links, "object"), None


def _link(links: dict[str, Any], role: str) -> list[Any]:
    given = links.pop(role, None)
    named = given if isinstance(given, list) and given else [given]
    sound = all(isinstance(each, str) and ":" in each for each in named)
    if not sound or (role == "subject" and len(named) > 1):
        raise ValueError(f'the links need "{role}":"TYPE:ID", but have {excerpt(given)}')
    return named


def _expected(given: _Evidence) -> dict[str, Any]:
    """The fields of the row for an item that a request expects."""
    is_rating = given.evidence.get("type") in ("rating", RATING)
    value = _rating(given.evidence.get("value")) if is_rating else None
    item = f"{given.object.type}:{given.object.id}"
    return {"role": EXPECTED, "item": item, "value": value, "properties": {}}


def _rating(given: object) -> object:
    if given in (None, ""):
        raise ValueError("the rating is missing")
    return given


def _names(texts: pa.Array) -> pa.Array:
    ids = pc.replace_substring_regex(texts, "^[^:]*:", "", max_replacements=1)
    validation.where(matching(texts, ":"), validation.ids, ids)
    return texts


def _types(texts: pa.Array) -> pa.Array:
    problem = f"{{}} is not a type, such as user or {RATING}. Put the type in the first column."
    require(~matching(texts, r"^(-?\d+(\.\d+)?)?$"), texts, problem)
    nearly = matching(texts, f"(?i)^({RATING}|{REQUEST})$") & matching(texts, "[A-Z]")
    require(~nearly, texts, f"the type {{}} is nearly {RATING} or {REQUEST}. Spell it so.")
    return validation.kinds(texts)


def _unquoted(cell: str) -> str:
    """Remove the quotes that a spreadsheet puts round a cell that holds a quotation mark."""
    return cell[1:-1].replace('""', '"') if _QUOTED.fullmatch(cell) else cell


def _as_json(token: re.Match[str]) -> str:
    word = token[0].rstrip()
    is_json = word.startswith('"') or _JSON_LITERAL.fullmatch(word)
    return token[0] if is_json else msgspec.json.encode(word).decode()
