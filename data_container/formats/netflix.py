"""The Netflix Prize's layout: a line such as `17:` names the film of the rows below it."""

import re
from collections.abc import Iterator
from dataclasses import replace

from data_container.formats.draft import Draft
from data_container.formats.tabular import read_source
from data_container.options import SIDE_TABLES
from data_container.tables.files import Block, File, blocks, children, first_bytes
from data_container.tables.text.delimited import Delimited, Dialect

_SCALE = (1.0, 5.0)
_COLUMNS = {"user": "1", "rating": "2", "time": "3"}
_START = re.compile(rb"\W*(\d+:[ ,]*[\r\n]+)+\d+ *,")
_FILM = re.compile(rb"(?m)^ *(\w*):[ ,]*\r?$")
_PUBLISHED_NAME = re.compile(r"(mv|combined_data)_\d+\.txt")


def recognises(path: File) -> bool:
    return bool(_files(path) if path.is_dir() else _START.match(first_bytes(path)))


def read(path: File, draft: Draft) -> None:
    reading = draft.reading
    used = ["columns"] * (reading.columns.items() <= _COLUMNS.items())
    reading.allow_only(path, "encoding", "time_format", "skip_bad_rows", *SIDE_TABLES, *used)
    draft.assume(scale=reading.scale or _SCALE, columns={})
    read_source(_Films(_files(path) if path.is_dir() else [path], reading.encoding), draft)


def _files(folder: File) -> list[File]:
    return [file for file in children(folder) if _PUBLISHED_NAME.fullmatch(file.name)]


class _Films(Delimited):
    """The files as one table."""

    def __init__(self, files: list[File], encoding: str | None) -> None:
        super().__init__(files[0], encoding, dialect=Dialect([","], quoted=False, width=4))
        self._files, self.form = files, "the Netflix Prize's"
        self.headings = ("item", "user", "rating", "time")

    def _body(self) -> Iterator[Block]:
        """Put the film before each row, and blank its own line."""
        for block in (each for file in self._files for each in blocks(file, self._encoding)):
            if block.first_line == 1:
                film = b""
            pieces = [film, *_FILM.split(block.data)]
            rows = (
                re.sub(rb"(?m)^(?=.*\S)", each + b",", lines)
                for each, lines in zip(pieces[::2], pieces[1::2], strict=True)
            )
            yield replace(block, data=b"".join(rows))
            film = pieces[-2]
