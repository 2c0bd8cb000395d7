"""Groups a live stream's entries into steps, and decides which ratings came too late to score.

A user counts as known once they have any rating. A step that has not ended when the run stops is
left for the next start.
"""

import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from orchestrator.jobs.live.entries import SourceLine

LINGER_S = 2.0
"""A step ends with an interaction of another time, or after this long with none."""
MOST_ENTRIES = 10_000


@dataclass
class Step:
    time: int | None = None
    entries: list[SourceLine] = field(default_factory=list)
    on_time: list[SourceLine] = field(default_factory=list)
    """The ratings that can be asked about."""
    late: int = 0


class Stepper:
    def __init__(self, max_lateness_ms: int) -> None:
        self._max_lateness_ms = max_lateness_ms
        self.newest: int | None = None
        self._last_closed: int | None = None

    def note(self, entry: SourceLine) -> SourceLine:
        """Take account of an entry that is forwarded without being asked about."""
        if entry.time is not None and not entry.is_record:
            self._last_closed = entry.time
            self._advance(entry.time)
        return entry

    def steps(self, entries: Iterable[SourceLine | None]) -> Iterator[Step | None]:
        """Groups lines into steps. None stands for a moment of idleness."""
        step, idle_since = Step(), None
        for entry in entries:
            if entry is None:
                idle_since = idle_since or time.monotonic()
                ended = bool(step.entries) and time.monotonic() > idle_since + LINGER_S
            else:
                idle_since = None
                another = entry.time not in (None, step.time) and not self._is_late(entry)
                begins = another and not entry.is_record and bool(step.entries)
                ended = begins or len(step.entries) == MOST_ENTRIES
            if ended:
                self._last_closed = self._last_closed if step.time is None else step.time
                yield step
                step = Step()
            if entry is None:
                yield None
            else:
                self._add(step, entry)

    def _add(self, step: Step, entry: SourceLine) -> None:
        step.entries.append(entry)
        if entry.time is None or entry.is_record:
            return
        if self._is_late(entry):
            step.late += entry.type == "rating"
            return
        step.time = entry.time
        self._advance(entry.time)
        if entry.type == "rating":
            step.on_time.append(entry)

    def _advance(self, moment: int) -> None:
        self.newest = moment if self.newest is None else max(self.newest, moment)

    def _is_late(self, entry: SourceLine) -> bool:
        """Whether it is well behind the newest, or belongs to a step that was already sent."""
        if entry.time is None or self.newest is None:
            return False
        return entry.time == self._last_closed or entry.time < self.newest - self._max_lateness_ms
