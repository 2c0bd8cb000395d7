"""Stored runs as reports see them: found by name, opened whatever their state, scored again."""

import functools
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.support.arrays import Ints, lists_of, unpack
from evaluator.plan.settings import Scoring, relevance_threshold
from evaluator.plan.truth import joined_columns
from evaluator.scoring.answers import Answer, Answers
from evaluator.scoring.scores import NO_ADDITIONS, Additions, Scores
from evaluator.store.derived import Curves, Estimates, curves_of, estimates_of
from evaluator.store.folder import METRICS, REQUESTS, RunFolder, is_run
from evaluator.store.manifest import Manifest
from evaluator.store.requests import in_schema
from evaluator.store.speed_summary import add_lower_bounds
from evaluator.store.summarize import summarize
from evaluator.store.summary import ScoredAgain, Summary, look_up

Found = TypeVar("Found")
ANSWERS, PLANNED, CATALOG = "journal.jsonl", "journal-plan.parquet", "journal-items.parquet"
"""A paced run's journal: its answers so far, its requests with their truth, and its item ids."""


@dataclass(frozen=True)
class Unreadable:
    """A folder that is damaged, half written or of a newer format."""

    id: str
    reason: str


@dataclass(frozen=True, eq=False)
class Run:
    folder: RunFolder
    manifest: Manifest
    summary: Summary | None
    """None until a run in progress has first saved its answers."""
    derived: tuple[Estimates, Curves] | None = None
    """Of a run that was scored again, in place of the stored one."""
    additions: Additions = NO_ADDITIONS

    @property
    def rescored(self) -> bool:
        return self.derived is not None

    @property
    def id(self) -> str:
        return self.folder.path.name

    @property
    def k(self) -> int:
        return max(self.manifest.scoring.k, default=0)

    @property
    def state(self) -> str:
        manifest = self.manifest
        return "invalid" if manifest.status == "complete" and manifest.invalid else manifest.status

    @property
    def fault(self) -> str | None:
        """Why its figures may not be relied on."""
        if self.state == "complete":
            return None
        return self.manifest.reason or self.manifest.invalid or "The run has not finished."

    @property
    def why_unranked(self) -> str | None:
        kind = self.manifest.kind
        return self.fault or (None if kind == "run" else f"A {kind} run is not ranked.")

    def scores(self) -> Scores:
        """Scores every request, which takes seconds for a large run."""
        return _scores(self)

    def estimates(self) -> Estimates:
        return self.derived[0] if self.derived else _estimates(self)

    def curves(self) -> Curves:
        return self.derived[1] if self.derived else _derived(self, self.folder.curves, curves_of)

    def scored_again(
        self, k: Sequence[int] | None, relevant: float | None, additions: Additions = NO_ADDITIONS
    ) -> "Run":
        """Scores the run with other cut-offs, threshold or metrics. The folder is left as it is."""
        before = self.manifest.scoring
        if k and max(k) > self.k:
            raise InputError(
                f"--k {max(k)} is more than the {self.k} items that {self.id} asked for. "
                f"Choose at most {self.k}, or run it again with --k {max(k)}."
            )
        scoring = msgspec.structs.replace(
            before,
            k=tuple(k or before.k),
            relevant=relevance_threshold(
                before.scale, before.relevant if relevant is None else relevant
            ),
        )
        if (scoring, additions) == (before, self.additions):
            return self
        manifest = msgspec.structs.replace(self.manifest, scoring=scoring)
        scores = _score(self.folder, scoring, additions)
        with self.folder.reading(REQUESTS):
            summary = summarize(manifest, scores.requests, scores)
            derived = estimates_of(scores), curves_of(scores)
        if look_up(self.summary, "scored.user.lists") and not summary.scored["user"]["lists"]:
            raise InputError(
                f"No test rating of {self.id} reaches --relevant {scoring.relevant:g}, so no list "
                "could be scored. Choose a lower one."
            )
        summary.scored_again = ScoredAgain(scoring.k, scoring.relevant)
        return Run(self.folder, manifest, summary, derived, additions)


def _score(folder: RunFolder, scoring: Scoring, additions: Additions) -> Scores:
    with folder.reading(REQUESTS):
        return Scores(folder.table(REQUESTS), scoring, additions)


def _derived(run: Run, read: Callable[[], Found], derive: Callable[[Scores], Found]) -> Found:
    """Reads a derived file, or works it out again if it is absent or damaged."""
    try:
        return read()
    except InputError:
        return derive(run.scores())


@functools.lru_cache(maxsize=2)
def _scores(run: Run) -> Scores:
    return _score(run.folder, run.manifest.scoring, run.additions)


@functools.lru_cache(maxsize=32)
def _estimates(run: Run) -> Estimates:
    return _derived(run, run.folder.estimates, estimates_of)


class _KilledFolder(RunFolder):
    """Reads a killed run's requests from its journal. The folder may be read-only."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        answers, decode = Answers(), msgspec.json.Decoder(Answer).decode
        with self.reading(ANSWERS) as journal, journal.open("rb") as lines:
            for line in lines:
                if line.endswith(b"\n"):
                    answers.add(decode(line))
            answered, planned = answers.table(), self.table(PLANNED)
            lengths, items = unpack(answered["answer_items"])
            in_catalog = lists_of(lengths, pc.is_in(items, self.table(CATALOG)["item"]))
            # Only the data could tell what had been rated already.
            listed = pa.table({"in_catalog": in_catalog, "already_rated": pa.nulls(len(lengths))})
            asked = planned.take(pc.index_in(answered["id"], planned["id"]).fill_null(-1))
            self._requests = in_schema(joined_columns(asked, answered, listed))

    def has(self, name: str) -> bool:
        return name in (REQUESTS, METRICS) or super().has(name)

    def summary(self) -> Summary:
        return summarize(self.manifest(), self._requests)

    def table(self, name: str, columns: list[str] | None = None) -> pa.Table:
        if name != REQUESTS:
            return super().table(name, columns)
        return self._requests.select(columns or self._requests.column_names)

    def requests_at(self, rows: Ints) -> pa.Table:
        return self._requests.take(rows).combine_chunks()


def open_run(path: Path) -> Run | Unreadable:
    folder = RunFolder(path)
    try:
        manifest = folder.manifest()
        folder.check_tables()
        if manifest.status == "partial" and not manifest.unscored and folder.has(ANSWERS):
            folder = _KilledFolder(path)
        if (manifest.kind, manifest.status) == ("run", "complete") and not folder.has(REQUESTS):
            manifest.invalid = (
                f"It has lost its {REQUESTS}, so its scores cannot be checked or tested. "
                "Restore the file, or run it again."
            )
        saved = manifest.status == "complete" or folder.has(METRICS)
        summary = folder.summary() if saved else None
        if summary:
            with folder.reading(METRICS):
                add_lower_bounds(summary, manifest)
        return Run(folder, manifest, summary)
    except InputError as error:
        return Unreadable(path.name, str(error).replace(str(path), path.name))


def ranked(runs: Sequence[Run | Unreadable]) -> list[Run]:
    return [run for run in runs if isinstance(run, Run) and not run.why_unranked]


def find_runs(name: str, runs_dir: Path) -> list[Path]:
    """The folders that a name stands for: a run's folder, a run's id, or a folder of runs."""
    try:
        for path in (Path(name).expanduser().resolve(), (runs_dir / name).resolve()):
            if is_run(path):
                return [path]
            if path.is_dir() and (inside := sorted(filter(is_run, path.iterdir()))):
                return inside
    except OSError as error:
        raise InputError(f"Cannot read {name}: {error.strerror}.") from error
    raise InputError(
        f"There is no run at {name}. Give a run's folder, a folder of runs, or the id of a run "
        f"in {runs_dir} (--runs-dir)."
    )
