"""Files in a folder or a zip, read in blocks of whole lines that know their line numbers."""

import bz2
import codecs
import gzip
import io
import lzma
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import IO, Any, TypeAlias

import msgspec
import numpy as np
import pyarrow as pa

from data_container.errors import InputError
from data_container.limits import MAX_EVENT

File: TypeAlias = Path | zipfile.Path

BLOCK_BYTES = 8_000_000
SMALL_BLOCK_BYTES = 500_000
"""For lines that become Python objects, which are twice as fast while they fit the cache."""
HEAD_LINES = 50
MAX_LINE = MAX_EVENT
MAX_UNPACKED = 4_000_000_000
MAX_MEMBERS = 5_000

_DAMAGE = (zipfile.BadZipFile, zlib.error, lzma.LZMAError, EOFError, UnicodeDecodeError)
_FIRST_BYTES = 16_000
_FITS_IN_CACHE = 1 << 17
_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")
_UNPACKERS: dict[str, Callable[[IO[bytes]], Any]] = {
    ".gz": gzip.open,
    ".gzip": gzip.open,
    ".bz2": bz2.open,
    ".xz": lzma.open,
    ".zst": lambda packed: pa.CompressedInputStream(packed, "zstd"),
}


@dataclass(frozen=True)
class Block:
    """Consecutive whole lines of a file, as UTF-8."""

    file: File
    first_line: int
    data: bytes
    unit: str = "line"
    """What messages call a line: one of a JSON array, or of typed columns, is a row."""

    @cached_property
    def line_breaks(self) -> int:
        # Several times as fast as `bytes.count`.
        data = np.frombuffer(self.data, np.uint8)
        parts = np.array_split(data, len(data) // _FITS_IN_CACHE + 1)
        return sum(int(np.count_nonzero(part == ord("\n"))) for part in parts)

    @property
    def line_count(self) -> int:
        return self.line_breaks + (self.data[-1:] != b"\n")

    def head(self) -> list[str]:
        return [line.decode().rstrip("\r\n") for line in islice(io.BytesIO(self.data), HEAD_LINES)]

    def place(self, line: int) -> str:
        return f"{self.unit} {self.first_line + line}"

    def error(self, line: int, problem: str) -> InputError:
        """Blame a line, counted from zero within the block."""
        if self.data and line == self.line_breaks:
            problem += " The file ends inside this line: if it was cut short, copy it again."
        return InputError(f"{self.file}, {self.place(line)}: {problem}")


def plain_name(file: File) -> Path:
    """A file's name as it tells its format: `a.csv` for `a.CSV.gz`."""
    return Path((file.stem if is_packed(file) else file.name).lower())


def is_packed(file: File) -> bool:
    return file.suffix.lower() in _UNPACKERS


def damaged(file: object, form: str, error: Exception) -> InputError:
    cause = str(error).strip()
    return InputError(f"{file} is damaged, cut short or not {form} ({cause}). Copy it again.")


def pieces(file: File, size: int = BLOCK_BYTES) -> Iterator[bytes]:
    """Read a file's bytes, unpacked. A plain file's pieces end with a line, which spares a copy."""
    with file.open("rb") as stream:
        if not is_packed(file):
            yield from iter(lambda: stream.read(size) + stream.readline(MAX_LINE), b"")
            return
        try:
            with _UNPACKERS[file.suffix.lower()](stream) as plain:
                for count, piece in enumerate(iter(lambda: plain.read(size), b"")):
                    if count * size + len(piece) > MAX_UNPACKED:
                        raise InputError(
                            f"{file} unpacks to more than the limit of {MAX_UNPACKED:,} bytes. "
                            "If you trust it, unpack it first."
                        )
                    yield piece
        except (OSError, *_DAMAGE) as error:
            raise damaged(file, f"a {file.suffix} file", error) from None


def first_bytes(path: File) -> bytes:
    """The start of a file, by which a format knows it. A folder has none."""
    return b"" if path.is_dir() else next(pieces(path, _FIRST_BYTES), b"")[:_FIRST_BYTES]


def _as_utf_8(file: File, encoding: str | None, size: int) -> Iterator[bytes]:
    """Decode a file piece by piece. A UTF-8 byte-order mark overrides `encoding`."""
    source = pieces(file, size)
    first, encoding = next(source, b""), encoding or "UTF-8"
    encoding = "UTF-8" if first.startswith(codecs.BOM_UTF8) else encoding
    decoder = codecs.getincrementaldecoder(encoding)()
    keeps_ascii = codecs.lookup(encoding).name in ("utf-8", "iso8859-1", "cp1252")
    for done, piece in enumerate(chain([first], source, [b""])):
        is_plain = keeps_ascii and piece.isascii() and not decoder.getstate()[0]
        try:
            yield piece if is_plain else decoder.decode(piece, final=not piece).encode()
        except UnicodeError as error:
            at = getattr(error, "start", 0)
            before = chain(islice(pieces(file, size), done), [piece[:at]])
            line = sum(each.count(b"\n") for each in before) + 1
            raise InputError(
                f"{file}, line {line}: byte 0x{piece[at : at + 1].hex().upper()} is not "
                f"{encoding}. Name its encoding with --encoding, such as latin-1, cp1252 or utf-16."
            ) from None


def blocks(
    file: File, encoding: str | None = None, small: bool = False, quoted: bool = False
) -> Iterator[Block]:
    """Read a text file in blocks of whole lines, or with `quoted` of whole quoted values."""
    size = min(SMALL_BLOCK_BYTES, BLOCK_BYTES) if small else BLOCK_BYTES
    source = filter(None, _as_utf_8(file, encoding, size))
    data = next(source, b"").removeprefix(codecs.BOM_UTF8)
    if not data or data.isspace():
        raise InputError(f"{file} is empty. Copy or download it again.")
    if b"\0" in data[:1000]:
        raise InputError(
            f"{file} holds a NUL byte: it may be compressed, a spreadsheet or UTF-16. "
            "Save it as plain text, give it its usual ending, or give --encoding utf-16."
        )
    ends_with_cr = re.match(rb"[^\r\n]*+\r++(?!\n)", data)
    line, started = 1, b""
    while data:
        more = next(source, b"")
        if len(more) < size // 8:
            # The form of a last line's time is judged with those before it.
            data, more = data + more, next(source, b"")
        data = started + (data.replace(b"\r", b"\n") if ends_with_cr else data)
        _check_line_lengths(Block(file, line, data))
        end = _end_of_rows(data, quoted) if more else len(data)
        block, started, data = Block(file, line, data[:end]), data[end:], more
        if end:
            yield block
            line += block.line_breaks


def _end_of_rows(data: bytes, quoted: bool) -> int:
    """Find the last line break that is outside quotation marks, if one is near."""
    last = start = data.rfind(b"\n") + 1
    marks = data.count(b'"', 0, last) if quoted and b'"' in data else 0
    while marks % 2 and last - start <= MAX_LINE:
        end, start = start, data.rfind(b"\n", 0, start - 1) + 1
        marks -= data.count(b'"', start, end)
    return last if marks % 2 else start


def json_blocks(file: File, encoding: str | None = None, small: bool = False) -> Iterator[Block]:
    """Read JSON Lines in blocks, or a JSON array with each element put on a line."""
    start = next(_as_utf_8(file, encoding, SMALL_BLOCK_BYTES)).removeprefix(codecs.BOM_UTF8)
    if not start.lstrip().startswith(b"["):
        yield from blocks(file, encoding, small)
        return
    text = b"".join(_as_utf_8(file, encoding, BLOCK_BYTES)).removeprefix(codecs.BOM_UTF8)
    try:
        # In JSON, a line break can only stand between values.
        rows = msgspec.json.decode(text.translate(_ONE_LINE), type=list[msgspec.Raw])
    except (msgspec.DecodeError, RecursionError) as error:
        raise InputError(f"{file} is not a JSON array ({error}). Correct it.") from None
    size = len(rows) * (SMALL_BLOCK_BYTES if small else BLOCK_BYTES) // len(text) + 1
    for first in range(0, len(rows) or 1, size):
        yield Block(file, first + 1, b"\n".join([*rows[first : first + size], b""]), "row")


def _check_line_lengths(block: Block) -> None:
    start = 0
    while len(block.data) - start > MAX_LINE:
        end = block.data.rfind(b"\n", start, start + MAX_LINE + 1)
        if end < 0:
            line = block.place(block.data.count(b"\n", 0, start))
            raise InputError(
                f"{block.file}, {line}: longer than the limit of {MAX_LINE:,} bytes. "
                "Each row or event needs a shorter line of its own."
            )
        start = end + 1


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.Path]:
    """Open an archive as a folder. Nothing is extracted."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
            if len(members) > MAX_MEMBERS or sum(each.file_size for each in members) > MAX_UNPACKED:
                raise InputError(
                    f"{path} holds more than the limit of {MAX_UNPACKED:,} bytes or "
                    f"{MAX_MEMBERS:,} files. If you trust it, unpack it and name the folder."
                )
            yield zipfile.Path(archive)
    except _DAMAGE as error:
        raise damaged(path, "a zip", error) from None
    except RuntimeError as error:  # A password, or an unknown way of packing.
        raise InputError(f"{path} cannot be read as it is ({error}). Unpack it first.") from None


def children(folder: File) -> list[File]:
    """What a folder holds, without hidden files and what macOS adds to zips."""
    hidden = (".", "__MACOSX")
    return sorted((each for each in folder.iterdir() if not each.name.startswith(hidden)), key=str)
