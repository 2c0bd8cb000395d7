"""Holds back the records of users, items and groups, which would tell who or what comes next."""

import sqlite3
from collections.abc import Iterable, Iterator

import msgspec

from orchestrator.jobs.live.entries import SourceLine

_MOST_REMEMBERED = 100_000


class HeldRecords:
    """Releases each record where `run` would publish it.

    A record waits for its subject's first interaction, and for its own time if it has one. One
    with no time that comes after that interaction waits for the next. They are kept in a
    temporary file, since a catalogue may be large.
    """

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._database.executescript(
            "PRAGMA journal_mode = OFF;"
            "CREATE TABLE active (kind TEXT, id TEXT, PRIMARY KEY (kind, id)) WITHOUT ROWID;"
            # `due` is the record's time, once only that holds it back.
            "CREATE TABLE held (kind TEXT, id TEXT, line BLOB, time INTEGER, due INTEGER,"
            " UNIQUE (kind, id, line));"
            "CREATE INDEX by_due ON held (due) WHERE due IS NOT NULL;"
        )
        self._holds_any = False
        self._up_to_date: set[tuple[str, str]] = set()
        """Subjects with no new record since their last interaction, which need no query."""

    def hold(self, record: SourceLine) -> None:
        subject = record.type, getattr(record, record.type)
        due = record.time if self._is_active(*subject) else None
        row = *subject, record.line, record.time, due
        self._database.execute("INSERT OR IGNORE INTO held VALUES (?, ?, ?, ?, ?)", row)
        self._holds_any = True
        self._up_to_date.discard(subject)

    def before_request(self, user: str, moment: int) -> list[SourceLine]:
        """The records of a user who is named for the first time."""
        return [] if self._is_active("user", user) else self._activate("user", user, moment)

    def with_records(self, interactions: Iterable[SourceLine]) -> Iterator[SourceLine]:
        """Each interaction, after the records that it releases."""
        for entry in interactions:
            moment = entry.time or 0
            yield from self._release("due <= ?", [moment], None)
            actor = ("group", entry.group) if entry.group else ("user", entry.user)
            if len(self._up_to_date) >= _MOST_REMEMBERED:
                self._up_to_date.clear()
            for subject in actor, ("item", entry.item):
                if subject not in self._up_to_date:
                    self._up_to_date.add(subject)
                    yield from self._activate(*subject, moment)
            yield entry

    def warm_up(self, entries: Iterable[SourceLine]) -> Iterator[SourceLine]:
        """Yields a history with its records. Those that followed their subject's ratings end it."""
        moment = 0
        for entry in entries:
            if entry.is_record:
                self.hold(entry)
            else:
                moment = max(moment, entry.time or 0)
                yield from self.with_records([entry])
        yield from self._release("due <= ?", [moment], None)
        untimed = "time IS NULL AND (kind, id) IN (SELECT kind, id FROM active)"
        yield from self._release(untimed, [], moment)

    def close(self) -> None:
        self._database.close()

    def _is_active(self, kind: str, name: str) -> bool:
        query = "SELECT 1 FROM active WHERE kind = ? AND id = ?"
        return self._database.execute(query, (kind, name)).fetchone() is not None

    def _activate(self, kind: str, name: str, moment: int) -> list[SourceLine]:
        execute, subject = self._database.execute, "kind = ? AND id = ?"
        ready = f"{subject} AND (time IS NULL OR time <= ?)"
        released = self._release(ready, [kind, name, moment], moment)
        if execute("INSERT OR IGNORE INTO active VALUES (?, ?)", (kind, name)).rowcount:
            execute(f"UPDATE held SET due = time WHERE {subject}", (kind, name))
        return released

    def _release(self, condition: str, values: list[object], at: int | None) -> list[SourceLine]:
        """The records that meet a condition, dated `at`, or else by their own time."""
        if not self._holds_any:
            return []
        execute, released = self._database.execute, []
        query = f"SELECT kind, line FROM held WHERE {condition} ORDER BY time, rowid"
        if rows := execute(query, values).fetchall():
            execute(f"DELETE FROM held WHERE {condition}", values)
        for kind, line in rows:
            record = msgspec.json.decode(line) | ({} if at is None else {"time": at})
            for member in record.get("members", ()):
                released += self._activate("user", member, record["time"])
            dated = msgspec.json.encode(record) + b"\n"
            released.append(SourceLine("", 0, 0, line=dated, type=kind))
        return released
