"""Keeps a paced run's answers when the harness is killed, without scoring while it is timed.

They are noted in a journal in the run's folder, which opens as a partial run. A process that
outlives the harness turns the journal into the usual files, by running this module.
"""

import contextlib
import sys
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from data_container.errors import ReplaybenchError
from evaluator.plan.truth import Truth, joined_columns
from evaluator.scoring.answers import Answer, Answers
from evaluator.store.folder import MANIFEST, METRICS, REQUESTS, RunFolder
from evaluator.store.run import ANSWERS, CATALOG, PLANNED, Run, open_run
from orchestrator.launch.process import on_harness_death

_encode = msgspec.json.Encoder().encode


class Journal:
    """Writes answers to a file as they come.

    One thread may `add` while another `write`s, so that the first never waits for the disk.
    """

    def __init__(self, answers: Answers, path: Path) -> None:
        self._answers, self._path = answers, path
        self._lines: list[bytes] = []

    def add(self, answer: Answer) -> None:
        self._answers.add(answer)
        self._lines.append(_encode(answer) + b"\n")

    def write(self) -> None:
        lines = self._lines[:]
        del self._lines[: len(lines)]
        try:
            with self._path.open("ab") as file:
                file.write(b"".join(lines))
        except OSError as error:
            raise ReplaybenchError(f"Cannot write {self._path}: {error.strerror}.") from None


@contextlib.contextmanager
def journal_of(
    answers: Answers, requests: pa.Table, truth: Truth, folder: RunFolder
) -> Iterator[Journal]:
    _remove_journal(folder)
    try:
        asked = requests.drop_columns("names_truth")
        planned = joined_columns(asked, truth.table.take(asked["id"]))
        folder.write_files({PLANNED: planned, CATALOG: pa.table({"item": truth.catalog})})
        with on_harness_death('"$1" -Pm "$2" "$3"', sys.executable, __name__, str(folder.path)):
            yield Journal(answers, folder.path / ANSWERS)
    finally:
        _remove_journal(folder)


def _salvage(path: Path) -> None:
    if not isinstance(run := open_run(path), Run) or run.state == "running":
        return
    if run.state == "partial" and run.folder.has(ANSWERS):
        requests = run.folder.table(REQUESTS)
        run.folder.write_files({REQUESTS: requests, METRICS: run.summary, MANIFEST: run.manifest})
    _remove_journal(run.folder)


def _remove_journal(folder: RunFolder) -> None:
    for name in (ANSWERS, PLANNED, CATALOG):
        (folder.path / name).unlink(missing_ok=True)


if __name__ == "__main__":
    _salvage(Path(sys.argv[1]))
