"""Who has rated what so far. It grows with the stream, so it is kept in a temporary file."""

import json
import sqlite3
from collections.abc import Iterable

from orchestrator.jobs.live.entries import SourceLine

_WRITTEN_AT_ONCE = 50_000


class Past:
    def __init__(self, scale: tuple[float, float]) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE rated (user TEXT, item TEXT, PRIMARY KEY (user, item)) WITHOUT ROWID;"
            "CREATE TABLE items (item TEXT PRIMARY KEY) WITHOUT ROWID;"
        )
        self._middle, self._total, self._ratings = sum(scale) / 2, 0.0, 0
        self._catalog_size = 0
        self._new_items: set[str] = set()
        self._new_ratings: list[tuple[str, str]] = []

    @property
    def catalog_size(self) -> int:
        self._write()
        return self._catalog_size

    @property
    def mean_rating(self) -> float:
        return self._total / self._ratings if self._ratings else self._middle

    def add(self, entry: SourceLine) -> SourceLine:
        if entry.item:
            self._new_items.add(entry.item)
        if entry.type == "rating":
            self._new_ratings.append((entry.user, entry.item))
            self._total, self._ratings = self._total + entry.value, self._ratings + 1
        if len(self._new_items) + len(self._new_ratings) >= _WRITTEN_AT_ONCE:
            self._write()
        return entry

    def knows(self, user: str) -> bool:
        self._write()
        query = "SELECT 1 FROM rated WHERE user = ? LIMIT 1"
        return self._database.execute(query, (user,)).fetchone() is not None

    def has_rated(self, user: str, items: Iterable[str]) -> list[bool]:
        return self._each("rated WHERE user = ?2 AND item = value", items, user)

    def in_catalog(self, items: Iterable[str]) -> list[bool]:
        return self._each("items WHERE item = value", items)

    def close(self) -> None:
        self._database.close()

    def _write(self) -> None:
        """Stores what has been added. In order, so that each page of the file is visited once."""
        if self._new_items or self._new_ratings:
            execute = self._database.executemany
            added = execute("INSERT OR IGNORE INTO items VALUES (?)", zip(sorted(self._new_items)))
            self._catalog_size += added.rowcount
            execute("INSERT OR IGNORE INTO rated VALUES (?, ?)", sorted(self._new_ratings))
            self._new_items, self._new_ratings = set(), []

    def _each(self, source: str, items: Iterable[str], *more: str) -> list[bool]:
        self._write()
        query = f"SELECT EXISTS (SELECT 1 FROM {source}) FROM json_each(?1) ORDER BY key"
        rows = self._database.execute(query, (json.dumps(list(items)), *more))
        return [bool(found) for (found,) in rows]
