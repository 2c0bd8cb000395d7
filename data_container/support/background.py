"""Work that a thread does while something else goes on."""

import contextlib
import sys
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

Result = TypeVar("Result")
_SWITCH_INTERVAL_S = 0.0001
"""How long another thread may keep a timing thread waiting for the interpreter."""
_switching = threading.Lock()
_intervals_before: list[float] = []


def in_background(work: Callable[..., Result], *arguments: object) -> Future[Result]:
    """Begins work on a thread of its own, which ends with it."""
    return ThreadPoolExecutor(1).submit(work, *arguments)


@contextlib.contextmanager
def quick_thread_switches() -> Iterator[None]:
    """Shortens Python's switch interval until the last of any overlapping blocks has ended."""
    with _switching:
        _intervals_before.append(sys.getswitchinterval())
        sys.setswitchinterval(_SWITCH_INTERVAL_S)
    try:
        yield
    finally:
        with _switching:
            # Python rounds the interval down to a whole microsecond.
            sys.setswitchinterval(_intervals_before.pop() + 1e-7)


@contextlib.contextmanager
def repeating(action: Callable[[], None], every_s: float) -> Iterator[None]:
    """Calls `action` on another thread, at this interval, until the block ends."""
    over = threading.Event()

    def repeat() -> None:
        while not over.wait(every_s):
            action()

    thread = threading.Thread(target=repeat, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
