"""Keeps a paced run's answers when the harness is killed, without scoring while it is timed.

They are noted in a journal in the run's folder, which opens as a partial run. A process that
outlives the harness turns the journal into the usual files, by running this module. It also has
the truth, which gives the metrics that need the data.
"""

import contextlib
import pickle
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import msgspec
import pyarrow as pa

from data_container.errors import ReplaybenchError
from evaluator.plan.truth import Truth, joined_columns
from evaluator.scoring.answers import ANSWER_COLUMNS, Answer, Answers
from evaluator.store.folder import MANIFEST, METRICS, REQUESTS, RunFolder, scored_results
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
        with _nameless_pickle((requests, truth.limited_to(requests))) as plan:
            arguments = sys.executable, __name__, str(folder.path), str(plan)
            with on_harness_death('"$1" -Pm "$2" "$3" "$4"', *arguments, pass_fds=[plan]):
                yield Journal(answers, folder.path / ANSWERS)
    finally:
        _remove_journal(folder)


@contextlib.contextmanager
def _nameless_pickle(value: object) -> Iterator[int]:
    """Yields the descriptor of a file that holds the value, and goes with its last process."""
    with contextlib.ExitStack() as stack:
        try:
            file = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            with open(file.fileno(), "wb", closefd=False) as buffered:
                pickle.dump(value, buffered, pickle.HIGHEST_PROTOCOL)
            file.seek(0)
        except OSError as error:
            raise ReplaybenchError(
                f"Cannot write temporary files: {error.strerror}. Set TMPDIR to a folder with room."
            ) from None
        yield file.fileno()


def _salvage(path: Path, plan: int) -> None:
    if not isinstance(run := open_run(path), Run) or run.state == "running":
        return
    if run.state == "partial" and run.folder.has(ANSWERS):
        with open(plan, "rb") as file:
            planned, truth = pickle.load(file)
        requests = truth.beside(planned, run.folder.table(REQUESTS, [*ANSWER_COLUMNS]))
        run.manifest.judges = truth.judges_record(requests)
        run.folder.write_requests(requests)
        summary, files = scored_results(run.manifest, requests)
        run.folder.write_files(files | {METRICS: summary, MANIFEST: run.manifest})
    _remove_journal(run.folder)


def _remove_journal(folder: RunFolder) -> None:
    for name in (ANSWERS, PLANNED, CATALOG):
        (folder.path / name).unlink(missing_ok=True)


if __name__ == "__main__":
    _salvage(Path(sys.argv[1]), int(sys.argv[2]))
