"""What runs in a worker: its share of a load, which lasts from call to call."""

import time
from collections.abc import Callable
from concurrent import futures
from typing import Any, NamedTuple

import msgspec

from data_container.support.background import quick_thread_switches
from data_container.support.garbage import freeze_objects
from evaluator.plan.settings import Pace
from evaluator.scoring.histogram import LoadTimings
from orchestrator.clients import Client
from orchestrator.config.settings import Timeouts
from orchestrator.replay.load_generator import LoadGenerator, Share
from orchestrator.replay.progress import Progress
from orchestrator.replay.replies import NeverAnswered, RunFailed
from orchestrator.replay.session import Session

REPORT_EVERY_S = 2.0
SILENCE_S = 10.0
"""A worker that gives no report for this long is lost. Asked for none in twice that, it stops."""
_GREETING_S = 5.0


class Report(NamedTuple):
    timings: LoadTimings
    never_answered: dict[str, str]
    notes: list[str]
    is_final: bool


class Sender:
    """Sends one worker's share on a thread, so that it can report its timings meanwhile."""

    def __init__(
        self,
        connect: Callable[[], Client],
        timeouts: Timeouts,
        load: Callable[..., LoadGenerator],
        share: Share,
    ) -> None:
        self._session, self._progress = Session(connect(), timeouts, lambda: None), Progress()
        self._load, self._share = load(self._session, self._progress, share=share), share
        self._thread = futures.ThreadPoolExecutor(1)
        try:
            self._session.greet(_GREETING_S)
        except NeverAnswered as failure:
            raise RunFailed(f"{failure.cause} Every worker must reach its address.") from None
        self._session.on_wait = self._require_wanted
        self._renew()

    def open_connections(self, pace: Pace) -> None:
        self._renew()
        self._load.open_connections(self._own(pace))

    def begin(self, pace: Pace, duration_s: float, began_ns: int) -> None:
        self._renew()
        self._keep(LoadTimings())
        self._sending = self._thread.submit(self._send, self._own(pace), duration_s, began_ns)

    def report(self) -> Report:
        """The timings so far, after a wait for the last of them."""
        self._renew()
        is_final = bool(futures.wait([self._sending], REPORT_EVERY_S).done)
        notes = self._sending.result() if is_final else []
        return Report(self._timings, self._progress.never_answered.copy(), notes, is_final)

    def drain(self) -> None:
        self._renew(self._session.timeouts.stall_s)
        self._load.drain()

    def close(self) -> None:
        self._wanted_until_s = 0.0
        self._thread.shutdown()
        self._session.client.close()

    def _send(self, pace: Pace, duration_s: float, began_ns: int) -> list[str]:
        pauses, timings = self._session.pauses, LoadTimings()
        with pauses.watching(), quick_thread_switches():
            notes = self._load.apply(pace, duration_s, timings, self._keep, began_ns)
            if pauses.within(began_ns, time.perf_counter_ns()):
                timings.invalid = f"Worker {self._share.place + 1} was paused. Run it again."
        self._keep(timings)
        return notes

    def _keep(self, timings: LoadTimings) -> None:
        self._timings = timings

    def _own(self, pace: Pace) -> Pace:
        place, senders = self._share
        connections = len(range(place, pace.connections, senders)) or 1
        return msgspec.structs.replace(pace, connections=connections)

    def _renew(self, extra_s: float = 0) -> None:
        self._wanted_until_s = time.monotonic() + 2 * SILENCE_S + extra_s

    def _require_wanted(self) -> None:
        """Stops the load once the command is silent, since a cluster's worker outlives it."""
        if time.monotonic() > self._wanted_until_s:
            raise RunFailed("A worker stopped, since it heard nothing from the command.")


_senders: dict[str, Sender] = {}


def add_sender(key: str, make: Callable[[], Sender]) -> None:
    _senders[key] = make()
    freeze_objects()


def call(key: str, method: Callable[..., Any], *arguments: object) -> Any:
    return method(_senders[key], *arguments)


def remove_sender(key: str) -> None:
    _senders.pop(key).close()
