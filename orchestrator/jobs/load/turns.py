"""Loads several recommenders in short alternating turns, so that noise hits them all alike.

Each one's duration is cut into 20 to 200 turns, of half a second where that fits, in a random order
each round. One stall delays many requests, so a round counts as one observation, and intervals come
from a sign-flip test of the rounds. An end is null where the rounds set no bound, and a thin
percentile above p50 is left out.
"""

import contextlib
import random
from collections import deque
from collections.abc import Iterable, Sequence

import msgspec
import numpy as np

from data_container.errors import ReplaybenchError
from evaluator.compare.slowdown import doubt_from_failures, latency_ratios
from evaluator.plan.build import Plan
from evaluator.plan.settings import Pace
from evaluator.scoring.histogram import LoadTimings
from evaluator.scoring.latency import Distribution
from evaluator.store.folder import RunFiles
from evaluator.store.manifest import Contention
from evaluator.store.summary import Slowdown
from orchestrator import messages
from orchestrator.config.settings import RunSettings
from orchestrator.feeds.broker import Broker
from orchestrator.jobs.from_config import PreparedJob, report_problem
from orchestrator.jobs.load.job import Load, LoadRun, Traffic
from orchestrator.runner.contention import disturbance
from orchestrator.runner.context import OnProgress, RunContext
from orchestrator.runner.execute import Result, execute
from orchestrator.runner.recorder import Recorder

_TURN_S = 0.5
_FEWEST_ROUNDS, _MOST_ROUNDS = 20, 200


def turn_lengths(rate: float | None, duration_s: float) -> list[float]:
    """Cuts the duration into turns, each with a whole number of requests if there is a rate."""
    rounds = min(max(round(duration_s / _TURN_S), _FEWEST_ROUNDS), _MOST_ROUNDS)
    if rate is None:
        return [duration_s / rounds] * rounds
    counts = np.diff(np.linspace(0, max(rate * duration_s, 1), rounds + 1).round())
    return [count / rate for count in counts.tolist() if count]


class Turns:
    """Starts each run inside the one before, and takes the turns once all are warmed up."""

    def __init__(self, settings: RunSettings, broker: Broker | None) -> None:
        self._settings, self._broker = settings, broker
        self._waiting: deque[tuple[int, PreparedJob]] = deque()
        self._results: dict[int, Result] = {}
        self._ready: list[LoadInTurns] = []

    def execute(self, jobs: Sequence[PreparedJob]) -> list[Result]:
        self._waiting.extend(enumerate(jobs))
        self.first = jobs[0][0]
        with (
            messages.progress_bar("In turns") as self._show,
            contextlib.suppress(KeyboardInterrupt),
        ):
            self._start_the_rest()
        results = [self._results[place] for place in sorted(self._results)]
        if not results:
            raise KeyboardInterrupt
        for result in results:
            report_problem(result)
        return results

    def join(self, job: "LoadInTurns", lengths_s: list[float], seed: int) -> None:
        """Adds a job that is warmed up, and returns once all turns have been taken."""
        self._ready.append(job)
        self._start_the_rest()
        jobs, self._ready = self._ready, []
        order = random.Random(seed)
        for length_s in lengths_s:
            for each in order.sample(jobs, len(jobs)):
                each.take_turn(length_s)

    def _start_the_rest(self) -> None:
        while self._waiting:
            place, (job, recommender, command) = self._waiting.popleft()
            show = self._while_latest(recommender.name)
            result = execute(job, recommender, self._settings, self._broker, command, show)
            self._results[place] = result
            if isinstance(result.error, KeyboardInterrupt):
                raise KeyboardInterrupt

    def _while_latest(self, name: str) -> OnProgress:
        """Shows a run's progress until the next one starts."""
        waiting = len(self._waiting)

        def show(phase: str, done: int, size: int) -> None:
            if len(self._waiting) == waiting:
                self._show(phase if phase == "test" else f"{name}, {phase}", done, size)

        return show


class LoadInTurns(LoadRun):
    def __init__(
        self, plan: Plan, pace: Pace, duration_s: float, traffic: Traffic, turns: Turns
    ) -> None:
        super().__init__(plan, pace, duration_s, traffic)
        self._turns = turns
        self._latencies: list[Distribution] = []
        self._contentions: list[Contention] = []
        self._failure: ReplaybenchError | None = None

    def take_turn(self, length_s: float) -> None:
        """Loads it for a while. A failure is kept for its own run, and spares the others."""
        if self._failure:
            return
        context, turn, total = self._context, LoadTimings(), self._timings.copy()
        try:
            with context.progress.phase("test", round((self._pace.rate or 0) * self._duration_s)):
                context.recorder.note(*self._load.apply(self._pace, length_s, turn))
            if turn.failures:
                self._load.drain()
            self._latencies.append(turn.latency.distribution())
        except ReplaybenchError as failure:
            self._failure = failure
        finally:
            total.merge(turn)
            total.seconds += turn.seconds
            self._keep(total)
            self._contentions += filter(None, [context.manifest.contention])

    def results(self, recorder: Recorder) -> RunFiles:
        manifest, first = recorder.manifest, self._turns.first
        measured = msgspec.structs.replace(manifest.measured, test_s=self._timings.seconds)
        recorder.update(measured=measured)
        if self._contentions and manifest.status != "running":
            rows = np.array([*map(msgspec.structs.astuple, self._contentions)])
            sums = Contention(*rows.sum(axis=0).tolist())
            sums.other_cores /= len(rows)
            sums.waiting_share /= len(rows)
            recorder.update(contention=sums, disturbed=disturbance(sums))
        summary, tables = super().results(recorder)
        if isinstance(first, LoadInTurns) and first is not self and manifest.status == "complete":
            summary.slowdown = self._slowdown_from(first)
        return summary, tables

    def _apply(self, context: RunContext, load: Load) -> None:
        self._context, self._load = context, load
        lengths_s = turn_lengths(self._pace.rate, self._duration_s)
        self._turns.join(self, lengths_s, self._plan.facts.settings.seed)
        if self._failure:
            raise self._failure

    def _slowdown_from(self, first: "LoadInTurns") -> Slowdown | None:
        if len(first._latencies) != len(self._latencies):
            return None
        ratios = latency_ratios(first._latencies, self._latencies)
        doubt = first._doubt_from_failures(ratios) or self._doubt() or first._doubt()
        return Slowdown(first._context.manifest.id, ratios, doubt)

    def _doubt_from_failures(self, percentiles: Iterable[str]) -> str | None:
        failed, sent = self._timings.failures.total(), self._timings.latency.distribution().size
        return doubt_from_failures(failed, sent, percentiles)

    def _doubt(self) -> str | None:
        """Says why a slowdown may be hidden.

        Lateness hits both sides alike, and hides a slowdown only where it fills the latency.
        """
        timings = self._timings
        late_ms = timings.lateness.distribution().summary()["p50"] or 0
        latency_ms = timings.latency.distribution().summary()["p50"] or 0
        is_mostly_late = 2 * late_ms > latency_ms
        return self._invalidity(self._pace, timings) if is_mostly_late else timings.invalid
