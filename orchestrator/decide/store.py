"""Decisions in SQLite: each is one JSON document, found by any of its links' tokens."""

import contextlib
import sqlite3
from collections.abc import Iterator
from pathlib import Path

import msgspec

from data_container.errors import InputError
from orchestrator.decide.decision import Decision

_SCHEMA = (
    "CREATE TABLE about (format INTEGER NOT NULL, data TEXT NOT NULL)",
    "CREATE TABLE decisions (id TEXT PRIMARY KEY, state TEXT NOT NULL)",
    "CREATE TABLE links (token TEXT PRIMARY KEY, decision TEXT NOT NULL REFERENCES decisions)",
)
_APPLICATION_ID = int.from_bytes(b"rbde")
_FORMAT = 1
_LOCK_WAIT_S = 5
_decode = msgspec.json.Decoder(Decision).decode


class UnknownLink(LookupError):
    pass


class ReplacedLink(LookupError):
    pass


class Store:
    def __init__(self, path: Path, data: str) -> None:
        """Open or make the file. It stays with one data set, since item ids mean nothing alone."""
        self._path = path
        with self._explaining_errors():
            if not path.exists():
                path.touch(mode=0o600)
            with self._transaction() as database:
                version, own_data = self._about(database, data)
        if version > _FORMAT:
            raise InputError(f"{path} is from a newer replaybench. Upgrade to open it.")
        if own_data != data:
            raise InputError(
                f"{path} holds decisions about {own_data}, not {data}. Choose another --database."
            )

    def add(self, decision: Decision) -> None:
        """Save a new decision, unless one with its key is there already."""
        with self._transaction() as database:
            if not database.execute(
                "SELECT 1 FROM links WHERE token = ?", (decision.key,)
            ).fetchone():
                _save(database, decision)

    def find(self, token: str) -> Decision:
        with self._transaction("DEFERRED") as database:
            return _find(database, token)

    @contextlib.contextmanager
    def changing(self, token: str) -> Iterator[Decision]:
        """The decision, which nobody else can change meanwhile. An exception saves nothing."""
        with self._transaction() as database:
            yield (decision := _find(database, token))
            _save(database, decision)

    def all(self) -> Iterator[Decision]:
        """Yields one at a time, since each holds its whole pool of items."""
        with self._explaining_errors(), self._transaction("DEFERRED") as database:
            for (state,) in database.execute("SELECT state FROM decisions"):
                yield _decode(state)

    @contextlib.contextmanager
    def _explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, sqlite3.Error) as error:
            locked = getattr(error, "sqlite_errorcode", None) == sqlite3.SQLITE_BUSY
            remedy = "Close the program that is using it" if locked else "Choose another --database"
            cause = getattr(error, "strerror", error)
            raise InputError(
                f"Cannot keep decisions in {self._path}: {cause}. {remedy}."
            ) from error

    @contextlib.contextmanager
    def _transaction(self, kind: str = "IMMEDIATE") -> Iterator[sqlite3.Connection]:
        with (
            contextlib.closing(sqlite3.connect(self._path, timeout=_LOCK_WAIT_S)) as database,
            database,
        ):
            database.execute(f"BEGIN {kind}")
            yield database

    @staticmethod
    def _about(database: sqlite3.Connection, data: str) -> tuple[int, str]:
        if not database.execute("SELECT 1 FROM sqlite_master").fetchone():
            for statement in (*_SCHEMA, f"PRAGMA application_id = {_APPLICATION_ID}"):
                database.execute(statement)
            database.execute("INSERT INTO about VALUES (?, ?)", (_FORMAT, data))
        if database.execute("PRAGMA application_id").fetchone() != (_APPLICATION_ID,):
            raise sqlite3.DatabaseError("it is another program's database")
        about: tuple[int, str] = database.execute("SELECT format, data FROM about").fetchone()
        return about


def _find(database: sqlite3.Connection, token: str) -> Decision:
    query = "SELECT state FROM links JOIN decisions ON id = decision WHERE token = ?"
    if not (row := database.execute(query, (token,)).fetchone()):
        raise UnknownLink
    if token not in (decision := _decode(row[0])).tokens:
        raise ReplacedLink
    return decision


def _save(database: sqlite3.Connection, decision: Decision) -> None:
    state = msgspec.json.encode(decision).decode()
    database.execute("REPLACE INTO decisions VALUES (?, ?)", (decision.id, state))
    links = [(token, decision.id) for token in decision.tokens]
    database.executemany("REPLACE INTO links VALUES (?, ?)", links)
