"""A log file that grows, and may be rotated.

A line counts once its newline is written.
"""

import codecs
import hashlib
import os
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from data_container.errors import InputError
from data_container.limits import MAX_EVENT
from orchestrator.jobs.live.entries import ANOTHER_NAME, Position, SourceLine, parse

_POLL_S = 0.05


class FileSource:
    """Follows a file, known by its first line. A cursor is the offset at which a line ends."""

    def __init__(self, path: Path, scale: tuple[float, float]) -> None:
        self._path, self._scale = path, scale
        self._open().close()

    def beginning(self) -> Position:
        return {}

    def end(self) -> Position:
        with self._open() as file:
            return {_identity(file): file.seek(0, os.SEEK_END)}

    def entries(
        self, after: Position, until: Position | None = None
    ) -> Iterator[SourceLine | None]:
        with self._open() as file:
            ((part, cursor),) = list((until or after).items())[-1:] or [("", 0)]
            if part and (part != _identity(file) or cursor > os.fstat(file.fileno()).st_size):
                raise InputError(
                    f"{self._path} is not the file that this run stopped in, so it cannot go on "
                    f"without scoring something twice. {ANOTHER_NAME}"
                )
            yield from self._read(file, 0 if until else cursor, cursor if until else None)
        while until is None:
            with self._open() as file:
                yield from self._read(file, 0, None)

    def _read(self, file: BinaryIO, after: int, until: int | None) -> Iterator[SourceLine | None]:
        """Reads lines up to `until`, or until the file is read out and has been replaced."""
        part = _identity(file)
        if after:
            # A line that was half written when the position was taken comes after it.
            file.seek(start := max(after - MAX_EVENT, 0))
            after = start + file.read(after - start).rfind(b"\n") + 1
        file.seek(after)
        replaced = False
        while True:
            line, end = _whole_line(file), file.tell()
            if until is not None and (line is None or end > until):
                return
            if line is not None:
                after = end
                part = part or _identity(file)
                if line := line.removeprefix(codecs.BOM_UTF8).strip():
                    yield parse(line, part, end, self._scale)
                continue
            file.seek(after)
            if replaced:
                return
            yield None
            time.sleep(_POLL_S)
            if part and (part != _identity(file) or after > os.fstat(file.fileno()).st_size):
                return
            replaced = self._is_replaced(file)

    def _is_replaced(self, file: BinaryIO) -> bool:
        try:
            # Until the writer has moved to the new file, it may still add to the old one.
            current = self._path.stat()
            return current.st_size > 0 and not os.path.samestat(current, os.fstat(file.fileno()))
        except FileNotFoundError:
            return False

    def _open(self) -> BinaryIO:
        try:
            return self._path.open("rb")
        except OSError as error:
            raise InputError(f"Cannot follow {self._path}: {error.strerror}.") from error


def _whole_line(file: BinaryIO) -> bytes | None:
    """Reads a line, or None until its newline is written. An overlong one is cut, but stays so."""
    line = rest = file.readline(MAX_EVENT + 2)
    while rest and not rest.endswith(b"\n"):
        if len(line) <= MAX_EVENT:
            return None
        rest = file.readline(MAX_EVENT)
    return line if rest else None


def _identity(file: BinaryIO) -> str:
    first, newline, _ = (start := os.pread(file.fileno(), 4096, 0)).partition(b"\n")
    return hashlib.sha256(first).hexdigest()[:16] if newline or len(start) == 4096 else ""
