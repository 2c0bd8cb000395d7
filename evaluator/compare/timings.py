"""Decides which runs' timings may be ranked against each other."""

from collections.abc import Iterable
from typing import NamedTuple

from evaluator.store.manifest import Manifest
from evaluator.store.run import Run

SHARED = "It shared a machine with other runs, so its timings are not comparable."
"""The note on a run that a cluster did beside others."""


class RankedTimings(NamedTuple):
    runs: list[Run]
    note: str
    """Why the other runs are left out, if any are."""


def ranked_timings(runs: Iterable[Run]) -> RankedTimings:
    """The undisturbed runs, provided that all of them were timed in the same way."""
    runs = list(runs)
    quiet = [run for run in runs if not why_disturbed(run)]
    if differing := differing_conditions(quiet):
        return RankedTimings([], f"Timings are not ranked, since the runs differ in {differing}.")
    note = "Timings that were disturbed by other work on the machine are not ranked."
    return RankedTimings(quiet, note if len(quiet) < len(runs) else "")


def why_disturbed(run: Run) -> str | None:
    """Says what other work did to a run's timings, if it makes them incomparable."""
    return SHARED if SHARED in run.manifest.notes else run.manifest.disturbed


def differing_conditions(runs: Iterable[Run]) -> str | None:
    """Names what differs in how the runs were timed, if anything does."""
    conditions = [_conditions(run.manifest) for run in runs]
    for own in conditions:
        if differing := [name for name, value in own.items() if value != conditions[0][name]]:
            return " and ".join(differing)
    return None


def _conditions(manifest: Manifest) -> dict[str, object]:
    return {
        "transport": manifest.transport,
        "feed": manifest.feed == "kafka",
        "pace": manifest.pace,
        "machine": manifest.machine,
    }
