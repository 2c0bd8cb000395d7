"""Keeps a run's folder up to date while it goes on, and completes it at the end."""

import contextlib
from collections.abc import Callable
from typing import Any, TypeAlias

import pyarrow as pa

from data_container.errors import ReplaybenchError
from data_container.support.background import in_background
from evaluator.scoring.jackknife import distributions
from evaluator.store.folder import (
    MANIFEST,
    METRICS,
    TIMELINE,
    RunFiles,
    RunFolder,
    scored_results,
)
from evaluator.store.manifest import Manifest, Measured, Status
from evaluator.store.summarize import summarize
from evaluator.store.summary import Summary
from evaluator.store.timeline import Sample, Timeline
from orchestrator.launch.resources import UsageSample
from orchestrator.replay.progress import Progress
from recommender_env import protocol

JobOutput: TypeAlias = RunFiles | pa.Table
"""A run's files, or its answered requests, which are saved first and then scored."""
LESS_MEMORY = "Lower --k or --max-requests, or free some memory."
_TIMELINE_EVERY_S = 2.0
_CHECKPOINT_EVERY_S = 10.0
_CHECKPOINT_SHARE = 0.02
"""The most of a run's time that saving its answers so far may take."""


class Recorder:
    """Owns a run's manifest, which others only read, and writes the run's files."""

    def __init__(
        self, folder: RunFolder, manifest: Manifest, results: Callable[["Recorder"], JobOutput]
    ) -> None:
        self.folder, self.manifest, self._results = folder, manifest, results
        self.progress = Progress()
        self.until_finished = contextlib.ExitStack()
        """Holds what must last until the results have been saved."""
        self._timeline = Timeline()
        self._usage: UsageSample | protocol.Usage | None = None
        self._published = 0
        self._next_timeline_s, self._next_checkpoint_s = _TIMELINE_EVERY_S, _CHECKPOINT_EVERY_S
        self.save_manifest()

    def update(self, **fields: Any) -> None:
        """Sets fields of the manifest, which are written with the next save."""
        for name, value in fields.items():
            setattr(self.manifest, name, value)

    def invalidate(self, reason: str | None) -> None:
        """Marks the run as invalid, if there is a reason. The first reason is kept."""
        self.manifest.invalid = self.manifest.invalid or reason

    def add_settings(self, **settings: object) -> None:
        self.manifest.settings |= settings

    def note(self, *notes: str) -> None:
        """Tells the readers of the run something. A repeated note is kept once."""
        for note in notes:
            if note not in self.manifest.notes:
                self.manifest.notes.append(note)

    def sample(self, published: int, seen: int, usage: UsageSample | None) -> None:
        progress = self.progress
        self._published, self._usage = published, usage or self._usage
        elapsed_s = progress.elapsed_s()
        counts = published, seen, progress.requests, progress.failures
        cpu_s, memory_mb = (usage.cpu_s, usage.memory_mb) if usage else (None, None)
        share = min(progress.done(seen) / size, 1.0) if (size := progress.phase_size) else None
        self._timeline.add(
            Sample(elapsed_s, progress.current_phase, *counts, cpu_s, memory_mb, share)
        )
        if elapsed_s > self._next_timeline_s:
            self.folder.write_table(TIMELINE, self._timeline.table())
            self._next_timeline_s = elapsed_s + _TIMELINE_EVERY_S

    def report_usage(self, usage: protocol.Usage) -> None:
        """Takes the recommender's word for what it used, where that cannot be sampled."""
        self._usage = usage

    def checkpoint(self) -> None:
        """Saves, now and then, enough that a harness that is killed leaves its answers behind."""
        began = self.progress.elapsed_s()
        if began > self._next_checkpoint_s:
            with contextlib.suppress(MemoryError):
                self.save()
            cost_s = self.progress.elapsed_s() - began
            self._next_checkpoint_s = began + max(_CHECKPOINT_EVERY_S, cost_s / _CHECKPOINT_SHARE)

    def finish(self, status: Status, reason: str | None) -> Summary:
        self.manifest.status, self.manifest.reason = status, reason
        with self.until_finished, contextlib.suppress(MemoryError):
            return self.save()
        if self.manifest.unscored:
            raise ReplaybenchError(
                "Memory ran out while scoring. Every answer is saved: with more memory free, "
                f"`replaybench report {self.folder.path}` scores them."
            )
        raise ReplaybenchError(f"Memory ran out while saving the answers. {LESS_MEMORY}")

    def finish_unsaved(self, reason: str) -> Summary:
        """Ends a run whose results could not be written, and summarises it if memory allows.

        If the answers were saved, the folder is left to be scored when it is opened. If not even
        the manifest can be written, the run reads as partial.
        """
        self.manifest.status, self.manifest.reason = "failed", reason
        if not self.manifest.unscored:
            with contextlib.suppress(ReplaybenchError):
                self.save_manifest()
        with contextlib.suppress(MemoryError):
            results = self._results(self)
            if not isinstance(results, pa.Table):
                return results[0]
            return summarize(self.manifest, results[:0] if self.manifest.unscored else results)
        raise ReplaybenchError(reason)

    def save_manifest(self) -> None:
        self.folder.write_json(MANIFEST, self.manifest)

    def save(self) -> Summary:
        progress, usage = self.progress, self._usage
        self.manifest.measured = Measured(
            duration_s=progress.elapsed_s(),
            events=self._published,
            warm_up_events=progress.warm_up_events,
            warm_up_s=progress.seconds_in("warm-up"),
            train_s=progress.seconds_in("train"),
            test_s=progress.seconds_in("test"),
            cpu_s=usage.cpu_s if usage else None,
            peak_memory_mb=usage.peak_memory_mb if usage else None,
        )
        results = self._results(self)
        self.folder.write_table(TIMELINE, self._timeline.table())
        if isinstance(results, pa.Table):
            self._save_answers(results)
            results = scored_results(self.manifest, results)
        summary, files = results
        self.manifest.unscored = False
        self.folder.write_files(files | {METRICS: summary})
        # Last, so that a manifest that is not `unscored` vouches for the other files.
        self.save_manifest()
        return summary

    def _save_answers(self, requests: pa.Table) -> None:
        """At the end, leaves a folder that opens whole even if the harness dies in scoring."""
        # Writing leaves the interpreter free. A run in process has had no other wait to use.
        in_background(distributions)
        self.folder.write_requests(requests)
        if self.manifest.status != "running":
            (self.folder.path / METRICS).unlink(missing_ok=True)
            self.manifest.unscored = True
            self.save_manifest()
