"""Does an experiment's runs in processes of this machine, which end when the command does."""

import contextlib
import os
import queue
from concurrent.futures import ProcessPoolExecutor
from concurrent.futures.process import BrokenProcessPool
from pathlib import Path

from evaluator.scoring.jackknife import distributions
from orchestrator.experiment.planned_run import PlannedRun
from orchestrator.runner.interrupts import interrupt_when_stopped
from orchestrator.runner.workers import ProcessPools, end_at_once_when_stopped

_TRIES = 2


class Processes:
    def __init__(self, count: int) -> None:
        self._pools = ProcessPools()
        self._idle = queue.LifoQueue[ProcessPoolExecutor | None]()
        # One for each core starts now, and imports while the plans are made. Others wait for work.
        for left in reversed(range(count)):
            if pool := self._pools.new() if left < (os.cpu_count() or 1) else None:
                # A pool whose process has died is replaced when it is given a run.
                with contextlib.suppress(BrokenProcessPool):
                    pool.submit(_import_libraries)
            self._idle.put(pool)

    def perform(self, planned: PlannedRun, runs_dir: Path, notes: tuple[str, ...]) -> str | None:
        """Does a run in an idle process, and once more in a new one if that dies."""
        for _ in range(_TRIES):
            pool = self._idle.get()
            try:
                if self._pools.closed:
                    break
                pool = pool or self._pools.new()
                return pool.submit(_perform, planned, runs_dir, notes).result()
            except BrokenProcessPool:
                pool = None
            finally:
                self._idle.put(pool)
        return "Its process died each time. If memory ran out, give fewer --jobs."

    def close(self) -> None:
        """Interrupts the runs in progress, and waits until they have saved and cleaned up."""
        self._pools.close()


def _import_libraries() -> None:
    """Imports SciPy. To find this function, a process has imported all else that a run needs."""
    distributions()


def _perform(planned: PlannedRun, runs_dir: Path, notes: tuple[str, ...]) -> str | None:
    try:
        interrupt_when_stopped()
        return planned.perform(runs_dir, notes)
    except KeyboardInterrupt:
        # The pool would hand the interrupt to the command, and wait for more work.
        os._exit(1)
    finally:
        end_at_once_when_stopped()
