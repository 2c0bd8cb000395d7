"""Writes a file so that nobody sees it half written, and reads the end of one of any size."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Give a hidden path to write to, which replaces `target` if the block ends without error."""
    draft = target.with_name(f".draft-{os.urandom(4).hex()}{target.suffix}")
    try:
        yield draft
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)


def tail(path: Path, most_bytes: int) -> bytes:
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - most_bytes, 0))
        return file.read(most_bytes)
