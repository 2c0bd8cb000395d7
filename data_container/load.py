"""From what a user types as DATA to a log.

A folder or zip holds its ratings file at most two folders down, and a zip of one file may call it
anything. Saving a file again changes nothing: not a byte-order mark, CRLF or CR, blank rows, spaces
around values, a trailing or different separator, decimal commas, times written as dates, or a
header in another case or order, with extra columns or below a title. No encoding is guessed. A
quoted value over several lines is one value, unless it holds whole rows.
"""

import os
import re
import zipfile
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from data_container import synthetic
from data_container.cache import CHECKSUMS, fetch
from data_container.errors import InputError
from data_container.formats import camra, events, movielens, netflix, tabular
from data_container.formats.draft import Draft
from data_container.formats.idomaar import reader as idomaar
from data_container.log.log import Log
from data_container.options import AS_FOUND, Reading
from data_container.tables.files import File, children, open_zip
from data_container.tables.sources import Frame
from data_container.tables.timestamps import SPREADSHEET_DAYS
from data_container.tables.validation import text

if TYPE_CHECKING:
    import pandas as pd

_FOLDER_DEPTH = 3
_RATINGS_FILES = (*movielens.RATINGS_FILES, "bx-book-ratings.csv")
_INVISIBLE = "[\u00ad\u200b\u200e\u200f\u2060\ufeff]"


def load(
    data: "str | os.PathLike[str] | pd.DataFrame",
    reading: Reading = AS_FOUND,
    *,
    download: bool = True,
    **options: Any,
) -> Log:
    """Read a MovieLens name, a folder, a zip, a file, `sample[:SIZE]` or a DataFrame.

    Args:
        data: a path that exists wins over a name.
        download: whether a MovieLens set that is not in the cache may be downloaded.
        options: fields of `Reading`, as values or as the command line's text.
    """
    reading = Reading.of(**msgspec.structs.asdict(reading) | options)
    try:
        log = _resolve(data, reading, download)
    except OSError as error:
        raise InputError(
            f"Cannot read {error.filename or data} ({error.strerror or error}). "
            "Check the path and its permissions."
        ) from None
    pa.default_memory_pool().release_unused()
    return replace(log, read_as={**log.read_as, **_doubts(log, reading)})


def with_reading(log: Log, reading: Reading) -> Log:
    """Apply a scale and relevant kinds to a loaded log. Only a reader can apply other options."""
    for name in reading.__struct_fields__:
        if getattr(reading, name) and name not in ("scale", "relevant_kind"):
            raise InputError(
                f"{name} says how to read data, and {log.name} is already loaded. "
                "Give the option to replaybench.load instead."
            )
    if reading.scale and not log.scale:
        raise InputError(f"{log.name} is not judged by ratings, so it takes no scale.")
    log = log.on_scale(reading.scale) if reading.scale else log
    return log.judged_by(reading.relevant_kind) if reading.relevant_kind else log


def _doubts(log: Log, reading: Reading) -> dict[str, str]:
    """Note what was read as it stands, but was probably meant otherwise."""
    notes = {}
    for role, ids in (("user", log.users[: log.user_count]), ("item", log.items)):
        if pc.all(pc.string_is_ascii(ids), min_count=0).as_py():
            continue
        forms = text(pc.replace_substring_regex(pc.utf8_normalize(ids, "NFKD"), _INVISIBLE, ""))
        alike = pa.table({"form": forms, "id": ids}).group_by("form", use_threads=False)
        lists = alike.aggregate([("id", "list")])["id_list"]
        if twins := lists.filter(pc.greater(pc.list_value_length(lists), 1)).to_pylist():
            notes[f"near-duplicate {role} ids"] = (
                f"{sum(map(len, twins)):,} differ only in Unicode form, a no-break space or an "
                f"invisible character, such as {twins[0][0]!a} and {twins[0][1]!a}. They are kept "
                "apart; if they are the same, spell them alike"
            )
    low, high = SPREADSHEET_DAYS
    if reading.time_unit == "s" and low * 1000 <= log.time.min() <= log.time.max() < high * 1000:
        notes["times"] = (
            "read as seconds of 1 January 1970, but they look like a spreadsheet's day numbers. "
            "If they are, give --time-unit spreadsheet"
        )
    return notes


def locate(data: str) -> str:
    """DATA in a form that `load` finds from any folder: an absolute path, or the name as it is."""
    path = _existing(data)
    return os.path.abspath(path) if path else data  # noqa: PTH100


def _existing(data: str) -> Path | None:
    path = os.path.expanduser(data)  # noqa: PTH111
    return Path(path) if os.path.exists(path) else None  # noqa: PTH110


def _resolve(data: Any, reading: Reading, download: bool) -> Log:
    if not isinstance(data, str | os.PathLike):
        tabular.read_source(Frame(data), draft := Draft("DataFrame", reading))
        return draft.build()
    if path := _existing(data := os.fspath(data)):
        return _read_path(path, reading)
    if data in CHECKSUMS:
        return _read_path(fetch(data, download=download), reading)
    if data.partition(":")[0] == "sample":
        reading.allow_only(data)
        log = synthetic.sample(_sample_size(data), name=data)
        return with_reading(log, msgspec.structs.replace(reading, exact_ids=False))
    raise InputError(
        f"There is no file, folder or data set called {data!r}. Give a path, sample, "
        f"or one of {', '.join(CHECKSUMS)}."
    )


def _sample_size(data: str) -> int:
    match = re.fullmatch(r"sample:(\d{1,12}(?:\.\d{1,6})?)([km]?)", data.lower())
    size = round(float(match[1]) * {"": 1, "k": 10**3, "m": 10**6}[match[2]]) if match else 0
    if data != "sample" and not synthetic.MIN_SIZE <= size <= synthetic.MAX_SIZE:
        raise InputError(
            f"{data!r} needs a size from {synthetic.MIN_SIZE:,} to {synthetic.MAX_SIZE:,} "
            "ratings, such as sample:50k or sample:32m."
        )
    return size or synthetic.DEFAULT_SIZE


def _read_path(path: Path, reading: Reading) -> Log:
    absolute = Path(locate(str(path)))
    if not (path.is_file() or path.is_dir()):
        raise InputError(f"{path} is a pipe or a device. Save the data as a file first.")
    if path.is_file() and path.suffix.lower() == ".zip":
        with open_zip(path) as folder:
            return _read(folder, Draft(path.stem, reading))
    in_own_folder = path.name in movielens.RATINGS_FILES and absolute.parent.name.startswith("ml-")
    return _read(path, Draft((absolute.parent if in_own_folder else absolute).name, reading))


def _read(path: File, draft: Draft) -> Log:
    """Read a file or a folder, on disk or in a zip, in the first format that recognises it."""
    inside = children(path) if path.is_dir() else []
    is_wrapped = len(inside) == 1 and inside[0].is_dir() and inside[0].name.lower() != "test"
    for reader in (camra, idomaar, netflix):
        if reader.recognises(data := inside[0] if is_wrapped else path):
            reader.read(data, draft)
            return draft.build()
    if not path.is_file():
        return _read(_find_ratings(path), draft)
    (events if events.recognises(path, draft.reading.encoding) else tabular).read(path, draft)
    return draft.build()


def _find_ratings(top: File) -> File:
    """The one ratings file nearest to the top, or else a zip's only file."""
    folders, files = [top], list[File]()
    for _ in range(_FOLDER_DEPTH):
        level = [child for folder in folders for child in children(folder)]
        files += [child for child in level if child.is_file()]
        found = [file for file in files if file.name.lower() in _RATINGS_FILES]
        if len(found) > 1:
            names = ", ".join(map(str, found[:5]))
            raise InputError(f"{top} holds several ratings files ({names}). Name one of them.")
        if found:
            return found[0]
        folders = [child for child in level if child.is_dir()]
    if isinstance(top, zipfile.Path) and len(files) == 1:
        return files[0]
    raise InputError(
        f"{top} holds none of {', '.join(_RATINGS_FILES)}. "
        "If the ratings are in a file of another name, give that file's path."
    )
