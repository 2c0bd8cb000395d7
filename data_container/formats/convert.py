"""Writes a log in another format, and proves by reading it back that nothing was lost."""

from collections.abc import Callable
from pathlib import Path

from data_container.errors import InputError
from data_container.formats import events, parquet
from data_container.formats.idomaar import writer as idomaar
from data_container.load import load
from data_container.log.log import Log
from data_container.support.files import replacing
from data_container.tables.sources import PARQUET

_WRITERS: dict[str, Callable[[Log, Path], None]] = {
    **dict.fromkeys(PARQUET, parquet.write),
    **dict.fromkeys(events.SUFFIXES, events.write),
    ".dat": idomaar.write,
}


def check_target(target: Path, overwrite: bool) -> None:
    if target.suffix.lower() not in _WRITERS:
        raise InputError(f"The ending of {target} chooses the format. Use {', '.join(_WRITERS)}.")
    if target.is_dir() or (target.exists() and not overwrite):
        raise InputError(f"{target} exists. Choose another name, or give --overwrite for a file.")


def convert(log: Log, target: Path, *, overwrite: bool = False) -> str:
    """Write a log in order of time. Returns the fingerprint that both sides have."""
    check_target(target, overwrite)
    if log.questions and target.suffix.lower() != ".dat":
        raise InputError(f"{log.name} holds its own requests, which only a .dat file can hold.")
    fingerprint = log.fingerprint()
    log = log.in_order(0)
    try:
        with replacing(target) as draft:
            _WRITERS[target.suffix.lower()](log, draft)
            name = log.name
            del log
            if load(str(draft)).fingerprint() != fingerprint:
                raise InputError(
                    f"A {target.suffix} file cannot hold all of {name}, so none was written. "
                    "Choose another format."
                )
    except OSError as error:
        raise InputError(
            f"Cannot write {target} ({error.strerror or error}). Check its folder and the disk."
        ) from None
    return fingerprint
