"""The protocol's events as Idomaar's records, for files and for engines."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import msgspec

from data_container.errors import InputError
from data_container.tables.validation import excerpt

RATING, REQUEST, END = "rating.explicit", "recommendation", "EOF"
USER, SESSION, ITEM = "user", "session", "movie"
LINKS = "linkedEntities"
"""The property that holds a record's links, other than its subject and object."""
COLUMNS = ("rtype", "rid", "timestamp", "properties", LINKS)
UNITS_MS = {"s": 1000, "ms": 1}


def line(kind: str, name: object, time: object, properties: object, links: object) -> bytes:
    head = f"{kind}\t{name}\t{time}"
    if head.count("\t") != 2 or "\n" in head or "\r" in head:
        raise InputError(f"Idomaar's format cannot hold the tab or line break in {excerpt(head)}.")
    return b"\t".join([head.encode(), msgspec.json.encode(properties), msgspec.json.encode(links)])


def split_links(properties: Mapping[str, Any] | None) -> tuple[dict[str, Any], dict[str, Any]]:
    own = dict(properties or {})
    return own, own.pop(LINKS) if isinstance(own.get(LINKS), dict) else {}


def subject_link(user: str) -> str:
    return user if user.startswith(f"{SESSION}:") else f"{USER}:{user}"


def unpadded(name: str) -> str:
    """What is left of an id once something has read it as a number."""
    return name.lstrip("0") or "0" if name.isascii() and name.isdigit() else name


@dataclass
class RecordWriter:
    time_unit: str = "s"
    item_type: str = ITEM
    relations: int = 0

    def time(self, milliseconds: int | None) -> int:
        return -1 if milliseconds is None else milliseconds // UNITS_MS[self.time_unit]

    def event(self, event: Mapping[str, Any]) -> bytes:
        """Write a decoded event, which concerns no real group, in Idomaar's format."""
        kind, time = event["type"], self.time(event.get("time"))
        properties, links = split_links(event.get("properties"))
        if kind == "user":
            kind, _, name = subject_link(event["user"]).partition(":")
            return line(kind, name, time, properties, links)
        if kind == "item":
            return line(self.item_type, event["item"], time, properties, links)
        if kind == "rating":
            properties = {"rating": plain_number(event["value"])}
        item = f"{self.item_type}:{event['item']}"
        ends = {"subject": subject_link(event["user"]), "object": item}
        self.relations += 1
        return line(event.get("kind", RATING), self.relations, time, properties, links | ends)


def plain_number(value: float) -> float:
    """Give 4 for 4.0, since engines read ratings as integers."""
    return int(value) if value == int(value) and abs(value) < 2**53 else value
