"""replaybench beside its peers. Each module has `rows(movielens)`, which measures and reports."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from typing import NamedTuple

import psutil

COMMAND = [sys.executable, "-m", "orchestrator"]


class BenchmarkRow(NamedTuple):
    work: str
    ours: str
    peer: str
    ratio: str
    target: str
    met: bool | None


def at_least(work: str, ours: str, peer: str, ratio: float, target: float | None) -> BenchmarkRow:
    """A row whose ratio is our speed over the peer's."""
    if target is None:
        return BenchmarkRow(work, ours, peer, f"{ratio:.2f}×", "", None)
    return BenchmarkRow(work, ours, peer, f"{ratio:.2f}×", f"{target:g}×", ratio >= target)


def say(message: str) -> None:
    print(message, file=sys.stderr, flush=True)


def seconds(work: Callable[[], object]) -> float:
    began = time.perf_counter()
    work()
    return time.perf_counter() - began


def replaybench(*arguments: object) -> bytes:
    """The standard output of a command that must succeed."""
    done = subprocess.run([*COMMAND, *map(str, arguments)], capture_output=True)
    if done.returncode:
        sys.exit(done.stderr.decode())
    return done.stdout


def seconds_and_gb(*arguments: object) -> tuple[float, float]:
    """How long a command takes, and its peak memory without that of its recommenders."""
    with tempfile.TemporaryFile() as errors:
        began, peak = time.perf_counter(), 0
        command = [*COMMAND, *map(str, arguments)]
        process = psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=errors)
        while process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                peak = max(peak, process.memory_info().rss)
            time.sleep(0.02)
        if process.returncode:
            errors.seek(0)
            sys.exit(errors.read().decode())
        return time.perf_counter() - began, peak / 1e9
