"""Runs on disk: one folder each, whose files appear whole or not at all.

The manifest is written last. The harness holds a `flock` on the folder while it runs, so a
`running` folder that nothing holds is read as `partial`.
"""

import contextlib
import fcntl
import os
import re
import secrets
from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import TypeAlias

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from data_container.errors import InputError, ReplaybenchError
from data_container.support.arrays import Ints, offsets_of
from data_container.support.files import replacing, tail
from evaluator.scoring.scores import Scores
from evaluator.store.derived import (
    Curves,
    Estimates,
    curves_of,
    estimates_of,
    estimates_table,
    read_estimates,
)
from evaluator.store.manifest import FORMAT, Manifest
from evaluator.store.requests import in_schema
from evaluator.store.summarize import summarize
from evaluator.store.summary import Summary

MANIFEST = "manifest.json"
METRICS = "metrics.json"
REQUESTS = "requests.parquet"
TIMELINE = "timeline.parquet"
ESTIMATES = "estimates.parquet"
CURVES = "curves.json"
LOG = "recommender.log"
RunFiles: TypeAlias = tuple[Summary, dict[str, object]]
"""A run's summary, and by name the other files that its kind of run has."""
_PARQUET_END = b"PAR1"
_ROW_GROUP_ROWS, _ROW_GROUP_BYTES = 1 << 15, 1 << 24
_DAMAGE = (OSError, ValueError, LookupError, RecursionError)


class _Versioned(msgspec.Struct):
    format: int


def is_run(path: Path) -> bool:
    """Whether a folder is a run's, in whatever state."""
    return any(os.path.lexists(path / name) for name in (MANIFEST, METRICS, REQUESTS, LOG))


def scored_results(manifest: Manifest, requests: pa.Table) -> RunFiles:
    """Scores the requests, and returns the summary and the other derived files."""
    scores = Scores(requests, manifest.scoring)
    files: dict[str, object] = {}
    if manifest.status != "running":
        files |= {CURVES: curves_of(scores), ESTIMATES: estimates_table(estimates_of(scores))}
    return summarize(manifest, requests, scores), files


def folder_name(recommender: str) -> str:
    return re.sub(r"[^A-Za-z0-9]+", "-", recommender)[-40:].strip("-").lower()


def new_id(name: str, when: datetime) -> str:
    """Makes the id of a new run or study, which is also its folder's name."""
    return f"{when:%Y%m%d-%H%M%S}-{folder_name(name)}-{secrets.token_hex(2)}"


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.log = path / LOG

    @classmethod
    def create(
        cls, runs_dir: Path, recommender: str, started: datetime
    ) -> contextlib.AbstractContextManager["RunFolder"]:
        return cls.claim(runs_dir / new_id(recommender, started), exist_ok=False)

    @classmethod
    @contextlib.contextmanager
    def claim(cls, path: Path, exist_ok: bool = True) -> Iterator["RunFolder"]:
        """Makes a folder, and locks it for as long as its run goes on."""
        run = cls(path)
        try:
            path.mkdir(parents=True, exist_ok=exist_ok)
            run.log.touch()
        except OSError as error:
            raise InputError(
                f"Cannot save runs in {path.parent}: {error.strerror}. Choose another --runs-dir."
            ) from error
        if run._is_alive():
            raise InputError(f"{path} is in use by a run that is still going on.")
        with run._locked(fcntl.LOCK_EX):
            yield run

    def write_files(self, files: dict[str, object]) -> None:
        for name, content in files.items():
            (self.write_table if isinstance(content, pa.Table) else self.write_json)(name, content)

    def write_requests(self, requests: pa.Table) -> None:
        self.write_table(REQUESTS, in_schema(requests))

    def write_json(self, name: str, value: object) -> None:
        self.write_bytes(name, msgspec.json.format(msgspec.json.encode(value)) + b"\n")

    def write_bytes(self, name: str, content: bytes) -> None:
        with self._replacing(name) as draft:
            draft.write_bytes(content)

    def write_table(self, name: str, table: pa.Table) -> None:
        with self._replacing(name) as draft:
            # Statistics and dictionaries would take most of the time, and nothing reads by them.
            plain = {"write_statistics": False, "use_dictionary": False}
            rows = min(_ROW_GROUP_ROWS, 1 + len(table) * _ROW_GROUP_BYTES // (table.nbytes + 1))
            pq.write_table(table, draft, row_group_size=rows, compression="zstd", **plain)

    def has(self, name: str) -> bool:
        return os.path.lexists(self.path / name)

    def manifest(self) -> Manifest:
        """Reads the manifest.

        A run that says it is running while no process holds its lock was killed: partial.
        """
        # Asked before reading, since a run writes its last manifest before it lets go of the lock.
        alive = self._is_alive()
        with self.reading(MANIFEST) as path:
            text = path.read_bytes()
            version = msgspec.json.decode(text, type=_Versioned).format
            if version > FORMAT:
                raise InputError(
                    f"{self.path} has format {version}, from a newer replaybench; this one reads "
                    f"format {FORMAT}. Upgrade replaybench to open it."
                )
            manifest = msgspec.json.decode(text, type=Manifest)
        if manifest.status == "running" and not alive:
            manifest.status, manifest.reason = "partial", "The harness was killed during the run."
        elif manifest.unscored and alive:
            manifest.status = "running"
        return manifest

    def summary(self) -> Summary:
        """The stored summary, or one worked out now if the run ended before it was scored."""
        if not self.has(METRICS) and (manifest := self.manifest()).unscored:
            with self.reading(REQUESTS):
                return summarize(manifest, self.table(REQUESTS))
        with self.reading(METRICS) as path:
            return msgspec.json.decode(path.read_bytes(), type=Summary)

    def curves(self) -> Curves:
        with self.reading(CURVES) as path:
            return msgspec.json.decode(path.read_bytes(), type=Curves)

    def estimates(self) -> Estimates:
        with self.reading(ESTIMATES):
            return read_estimates(self.table(ESTIMATES))

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        with self.reading(name) as path, pq.ParquetFile(path) as file:
            # Reading all at once takes several times the table's size.
            parts = [file.read_row_group(n, columns) for n in range(file.num_row_groups)]
            return pa.concat_tables(parts) if parts else file.read(columns)

    def check_tables(self) -> None:
        """Finds a table that was cut short, as by a copy that broke off, without reading it."""
        for name in filter(self.has, (REQUESTS, TIMELINE)):
            if self._tail(name, len(_PARQUET_END)) != _PARQUET_END:
                raise InputError(f"{self.path / name} is damaged: its end is missing.")

    def requests_at(self, rows: Ints) -> pa.Table:
        """Some rows, given in rising order, without reading the whole file."""
        with self.reading(REQUESTS) as path, pq.ParquetFile(path) as file:
            sizes = [file.metadata.row_group(n).num_rows for n in range(file.num_row_groups)]
            starts = offsets_of(np.array(sizes, np.int64))
            group = np.searchsorted(starts, rows, "right") - 1
            parts = [
                file.read_row_group(n).take(rows[group == n] - starts[n]) for n in np.unique(group)
            ]
            return pa.concat_tables([file.schema_arrow.empty_table(), *parts]).combine_chunks()

    def log_tail(self, most_bytes: int) -> str:
        return self._tail(LOG, most_bytes).decode(errors="replace")

    def _tail(self, name: str, most_bytes: int) -> bytes:
        with self.reading(name) as path:
            return tail(path, most_bytes)

    def _is_alive(self) -> bool:
        try:
            with self._locked(fcntl.LOCK_SH | fcntl.LOCK_NB):
                return False
        except OSError as error:
            return isinstance(error, BlockingIOError)

    @contextlib.contextmanager
    def _locked(self, how: int) -> Iterator[None]:
        descriptor = os.open(self.path, os.O_RDONLY)
        try:
            fcntl.flock(descriptor, how)
            yield
        finally:
            os.close(descriptor)

    @contextlib.contextmanager
    def _replacing(self, name: str) -> Iterator[Path]:
        try:
            with replacing(self.path / name) as draft:
                yield draft
        except OSError as error:
            cause = os.strerror(error.errno) if error.errno else error
            raise ReplaybenchError(f"Cannot write {self.path / name}: {cause}.") from error

    @contextlib.contextmanager
    def reading(self, name: str) -> Iterator[Path]:
        """Yields a file's path, and reports any failure to make sense of it as damage."""
        path = self.path / name
        try:
            yield path
        except FileNotFoundError as error:
            raise InputError(f"{self.path} has no {name}.") from error
        except PermissionError as error:
            raise InputError(f"Cannot read {path}: {error.strerror}.") from error
        except MemoryError:
            raise InputError(f"There is too little free memory to read and score {path}.") from None
        except (*_DAMAGE, msgspec.DecodeError, pa.ArrowException) as error:
            raise InputError(f"{path} is damaged: {error}") from error
