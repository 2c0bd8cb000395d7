"""What all kinds of run share: a folder, a launch, and an ending that is always recorded."""

import contextlib
import time
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Protocol, runtime_checkable

from data_container.errors import ReplaybenchError
from evaluator.scoring.jackknife import distributions
from evaluator.store.folder import RunFolder
from evaluator.store.manifest import Manifest, Status
from evaluator.store.summary import Summary
from orchestrator.config.settings import RunSettings
from orchestrator.feeds.broker import Broker, without_hosts
from orchestrator.launch.identity import secrets_digest
from orchestrator.launch.recommender import Recommender
from orchestrator.launch.running import Running, launch
from orchestrator.runner.context import OnProgress, RunContext
from orchestrator.runner.interrupts import interrupts_held
from orchestrator.runner.machine import machine, versions
from orchestrator.runner.recorder import LESS_MEMORY, JobOutput, Recorder
from recommender_env.protocol import with_infinity_as_text

_EXIT_NOTICED_S = 0.1


class Job(Protocol):
    """One kind of run: scored, a load, or live."""

    def manifest_fields(self) -> dict[str, Any]:
        """The manifest's `kind`, `data`, `plan`, `scoring` and `pace`."""

    def run(self, context: RunContext) -> None: ...

    def results(self, recorder: Recorder) -> JobOutput: ...


@runtime_checkable
class ProbingJob(Protocol):
    def probe(
        self,
        recommender: Recommender,
        settings: RunSettings,
        broker: Broker | None,
        recorder: Recorder,
    ) -> None:
        """Examines the recommender before it is launched for the run."""


@dataclass(frozen=True)
class Result:
    folder: Path
    summary: Summary
    error: BaseException | None
    """What ended the run early. After a KeyboardInterrupt the caller should stop too."""


def execute(
    job: Job,
    recommender: Recommender,
    settings: RunSettings,
    broker: Broker | None = None,
    command: Sequence[str] = (),
    on_progress: OnProgress = lambda phase, done, total: None,
    into: contextlib.AbstractContextManager[RunFolder] | None = None,
    notes: Sequence[str] = (),
) -> Result:
    """Launches the recommender, runs the job and saves the result, even on failure.

    The run is saved in a new folder, or in the one that `into` yields.
    """
    started = datetime.now(UTC)
    with into or RunFolder.create(settings.runs_dir, recommender.name, started) as folder:
        manifest = Manifest(
            id=folder.path.name,
            recommender=recommender.name,
            started=started.isoformat(timespec="seconds"),
            command=list(command),
            settings={
                "params": with_infinity_as_text(dict(recommender.params)),
                "model_seed": recommender.seed,
                "limits": recommender.limits,
                # Shows that runs differ in `--env` or in an address's query, without showing how.
                "private_digest": secrets_digest(recommender)[:8] or None,
                "events_per_record": settings.events_per_record,
                "timeouts": asdict(settings.timeouts),
            },
            transport=recommender.transport,
            notes=list(notes),
            versions=versions(),
            machine=machine(),
            **job.manifest_fields(),
        )
        recorder = Recorder(folder, manifest, job.results)
        status: Status = "complete"
        error: BaseException | None = None
        try:
            if isinstance(job, ProbingJob):
                job.probe(recommender, settings, broker, recorder)
            with launch(recommender, folder.log, broker) as running:
                if recommender.transport != "inprocess":
                    distributions()
                recorder.update(image_id=running.image_id)
                recorder.add_settings(limits={**recommender.limits, **running.confinement})
                with _blaming_an_exit(running, manifest):
                    job.run(RunContext(running, recommender, settings, recorder, on_progress))
        except ReplaybenchError as failure:
            status, error = "failed", failure
        except MemoryError:
            status, error = "failed", ReplaybenchError(f"Memory ran out. {LESS_MEMORY}")
        except KeyboardInterrupt:
            status, error = "partial", KeyboardInterrupt("The run was interrupted.")
        reason = str(error) if error else None
        if reason and broker:
            reason = without_hosts(reason, broker.bootstrap)
        with interrupts_held() as interrupts:
            try:
                summary = recorder.finish(status, reason)
            except ReplaybenchError as failure:
                summary, error = recorder.finish_unsaved(str(failure)), failure
        if interrupts and not error:
            error = KeyboardInterrupt("Interrupted after the run was complete.")
        return Result(folder.path, summary, error)


@contextlib.contextmanager
def _blaming_an_exit(running: Running, manifest: Manifest) -> Iterator[None]:
    """If the recommender has ended, that says more than the broken connection which it left."""
    try:
        yield
    except ReplaybenchError as failure:
        time.sleep(_EXIT_NOTICED_S)
        if (ending := running.ended()) is None:
            raise
        # Once it has answered, an exit status no longer speaks of how it was started.
        raise (ReplaybenchError(str(ending)) if manifest.info else ending) from failure
