"""Lines of a live source, checked and rewritten as the protocol wants them."""

import time
import zlib
from collections.abc import Iterable, Iterator
from typing import Protocol, TypeAlias

import msgspec

from data_container.events.schema import input_decoder
from data_container.limits import MAX_CHUNK, MAX_EVENT

Position: TypeAlias = dict[str, int]
"""For each part of a source, a cursor that every line up to there is at or below."""

ANOTHER_NAME = "Start a new run with another --name."

_FURTHEST_AHEAD_MS = 3_600_000
_decode = input_decoder().decode


class SourceLine(msgspec.Struct, gc=False):
    part: str
    cursor: int
    checksum: int
    """Of the line as the source holds it, and of its cursor."""
    problem: str | None = None
    """Why the line is malformed. Then nothing below is set."""
    line: bytes = b""
    type: str = ""
    time: int | None = None
    user: str = ""
    item: str = ""
    value: float = 0.0
    group: str = ""

    @property
    def is_record(self) -> bool:
        """Whether it describes a user, an item or a group, and is no interaction."""
        return self.type in ("user", "item", "group")


class LiveSource(Protocol):
    def beginning(self) -> Position:
        """The position before all that the source holds."""

    def end(self) -> Position:
        """The position of all that has been written so far."""

    def entries(
        self, after: Position, until: Position | None = None
    ) -> Iterator[SourceLine | None]:
        """Reads the source's lines from a position.

        Without `until` it never ends, and gives None several times a second while idle.
        """


def parse(line: bytes, part: str, cursor: int, scale: tuple[float, float]) -> SourceLine:
    checksum = zlib.crc32(line, zlib.crc32(b"%d" % cursor))
    try:
        if len(line) > MAX_EVENT:
            raise ValueError(f"longer than {MAX_EVENT:,} bytes")
        given = {key: v for key, v in msgspec.to_builtins(_decode(line)).items() if v is not None}
        for name in ("user", "item", "group"):
            if name in given:
                given[name] = str(given[name])
        if "members" in given:
            given["members"] = list(map(str, given["members"]))
        moment = given.get("time")
        by_group = given["type"] == "rating" and "group" in given
        acts = given["type"] in ("rating", "interaction")
        if acts and (moment is None or ("user" in given) == ("group" in given)):
            raise ValueError("it needs a user and a time")
        if not scale[0] <= given.get("value", scale[0]) <= scale[1]:
            raise ValueError(f"the rating {given['value']:g} is off the scale")
        # One such time would make every later event count as late.
        if moment is not None and moment > time.time() * 1000 + _FURTHEST_AHEAD_MS:
            raise ValueError("its time is more than an hour ahead of this machine's clock")
        line = msgspec.json.encode({"time": 0} | given) + b"\n"
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        return SourceLine(part, cursor, checksum, str(error)[:200])
    return SourceLine(
        part,
        cursor,
        checksum,
        line=line,
        type="group rating" if by_group else given["type"],
        time=moment,
        user=given.get("user", ""),
        item=given.get("item", ""),
        value=given.get("value", 0.0),
        group=given.get("group", ""),
    )


def chunks_of(entries: Iterable[SourceLine], most: int | None) -> Iterator[tuple[bytes, int]]:
    lines: list[bytes] = []
    size = 0
    for entry in entries:
        if lines and (size + len(entry.line) > MAX_CHUNK or len(lines) == most):
            yield b"".join(lines), len(lines)
            lines, size = [], 0
        lines.append(entry.line)
        size += len(entry.line)
    if lines:
        yield b"".join(lines), len(lines)
