"""How far a replay has come, and how long each phase has taken."""

import contextlib
import time
from collections.abc import Callable, Iterator
from typing import Protocol, TypeAlias

NS = 1_000_000_000
Span: TypeAlias = Callable[[], contextlib.AbstractContextManager[None]]


class Clock(Protocol):
    def perf_counter_ns(self) -> int: ...
    def sleep(self, seconds: float, /) -> None: ...


class Progress:
    def __init__(self, clock: Clock = time) -> None:
        self.clock = clock
        self.current_phase, self.phase_size = "start", 0
        self.requests = self.failures = self.warm_up_events = 0
        self.never_answered: dict[str, str] = {}
        """The first failure of each operation that has so far only failed."""
        self.while_timing: Span = contextlib.nullcontext
        """Is entered around the test period, outside its clock."""
        self.while_retraining: Span = contextlib.nullcontext
        self._answered: set[str] = set()
        self._origin_ns = self._phase_began_ns = clock.perf_counter_ns()
        self._finished: dict[str, float] = {}

    def count(self, operation: str, failure: str | None = None, times: int = 1) -> None:
        """Counts requests that have ended, well or with this failure."""
        self.requests += times
        if failure is not None:
            self.failures += times
        if operation in self._answered:
            return
        if failure is None:
            self._answered.add(operation)
            self.never_answered.pop(operation, None)
        else:
            self.never_answered.setdefault(operation, failure)

    def done(self, seen: int) -> int:
        """How much of the phase is done: its requests, or else the events that were seen."""
        return self.requests if self.current_phase == "test" else seen

    def seconds_at(self, moment_ns: int) -> float:
        return (moment_ns - self._origin_ns) / NS

    def elapsed_s(self) -> float:
        return self.seconds_at(self.clock.perf_counter_ns())

    def seconds_in(self, phase: str) -> float | None:
        if phase == self.current_phase and phase not in self._finished:
            return (self.clock.perf_counter_ns() - self._phase_began_ns) / NS
        return self._finished.get(phase)

    @contextlib.contextmanager
    def phase(self, name: str, size: int = 0) -> Iterator[None]:
        """Times a phase. `size` is how many events or requests it has, if that is known."""
        with self.while_timing() if name == "test" else contextlib.nullcontext():
            self._phase_began_ns = self.clock.perf_counter_ns()
            self.current_phase, self.phase_size = name, size
            try:
                yield
            finally:
                self._finished[name] = (self.clock.perf_counter_ns() - self._phase_began_ns) / NS

    @contextlib.contextmanager
    def retraining(self) -> Iterator[None]:
        """Counts a span as part of `train`, not of the test period."""
        began = self.clock.perf_counter_ns()
        with self.off_the_clock(), self.while_retraining():
            yield
        self._finished["train"] += (self.clock.perf_counter_ns() - began) / NS

    @contextlib.contextmanager
    def off_the_clock(self) -> Iterator[None]:
        """Leaves out of the test period a span of bookkeeping, in which the recommender idles."""
        began = self.clock.perf_counter_ns()
        yield
        if self.current_phase == "test":
            self._phase_began_ns += self.clock.perf_counter_ns() - began
