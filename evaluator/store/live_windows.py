"""A live run's `windows.jsonl`: a line of scores for each window, which is also its checkpoint."""

import os
from pathlib import Path
from typing import Any

import msgspec

from data_container.errors import InputError, ReplaybenchError

FILE = "windows.jsonl"
_LONGEST_LINE = 1 << 14


class Totals(msgspec.Struct):
    """A live run's counts of events and requests since it first began."""

    events: int = 0
    requests: int = 0
    ratings_scored: int = 0
    late_events: int = 0
    malformed_events: int = 0
    first_malformed: str | None = None
    deleted_events: int = 0
    """Read before a restart, and gone from the source by then."""


class LinesRead(msgspec.Struct):
    """Checksums of the source up to a position, by which a restart knows it again."""

    count: int = 0
    checksum: int = 0
    last: dict[str, int] = {}
    """Of each part's last line."""


class Window(msgspec.Struct):
    ended: int
    """By the wall clock, in Unix milliseconds."""
    stream_time: int | None
    position: dict[str, int]
    totals: Totals
    figures: dict[str, Any]
    """`metrics`, `intervals`, `scored`, `latency_ms` and `requests`, for this window's users."""
    recommender: str | None = None
    """A digest of the recommender's version or image, and of its variables."""
    read: LinesRead | None = None


def append_window(folder: Path, window: Window) -> None:
    """Saves a window's scores and position in one write, so a restart counts no event twice."""
    try:
        with (folder / FILE).open("ab+") as file:
            start = max(file.tell() - 64 * _LONGEST_LINE, 0)
            file.seek(start)
            # A crash may have left half a line, which never counted.
            file.truncate(start + file.read().rfind(b"\n") + 1)
            file.write(msgspec.json.encode(window) + b"\n")
            file.flush()
            os.fsync(file.fileno())
    except OSError as error:
        raise ReplaybenchError(f"Cannot write {folder / FILE}: {error.strerror}.") from error


def last_windows(folder: Path, count: int) -> list[Window]:
    try:
        with (folder / FILE).open("rb") as file:
            start = file.seek(max(file.seek(0, os.SEEK_END) - (count + 64) * _LONGEST_LINE, 0))
            lines = file.read().split(b"\n")[1 if start else 0 : -1]
        return [msgspec.json.decode(line, type=Window) for line in lines[-count:]]
    except FileNotFoundError:
        return []
    except (OSError, msgspec.DecodeError) as error:
        raise InputError(f"{folder / FILE} is damaged: {error}") from error
