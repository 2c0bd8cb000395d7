"""Searches for the highest rate at which a recommender meets a latency objective."""

import msgspec

from evaluator.plan.build import Plan
from evaluator.plan.settings import Pace
from evaluator.report.load_report import rate_text
from evaluator.scoring.histogram import LoadTimings
from evaluator.store.folder import RunFiles
from evaluator.store.speed_summary import summarize_load
from evaluator.store.summary import Capacity, CapacityTrial
from orchestrator.config.settings import Objective
from orchestrator.jobs.load.job import FLAT_OUT_CONNECTIONS, REQUESTS_ONLY, Load, LoadRun, Traffic
from orchestrator.runner.context import RunContext
from orchestrator.runner.recorder import Recorder

_PRECISION = 0.05
_MOST_RATES = 16


class CapacitySearch(LoadRun):
    """Bisects between zero and the flat-out rate. The run's own figures are the best trial's."""

    def __init__(
        self,
        plan: Plan,
        pace: Pace,
        duration_s: float,
        objective: Objective,
        traffic: Traffic = REQUESTS_ONLY,
    ) -> None:
        super().__init__(plan, pace, duration_s, traffic)
        self._objective, self._asked = objective, pace
        self._trials: list[CapacityTrial] = []
        self._capacity: float | None = None

    def results(self, recorder: Recorder) -> RunFiles:
        manifest = recorder.manifest
        above = [each for each in self._trials if (each.rate or 0) > (self._capacity or 0)]
        # Of a trial and its repetition, the later one counts.
        nearest = min(reversed(above), key=lambda each: each.rate or 0, default=None)
        limited_by_harness = bool(nearest and not nearest.valid)
        # Each trial is judged alone, so a pause in one that was repeated spoils nothing.
        recorder.update(invalid=None)
        if nearest and limited_by_harness and manifest.status == "complete":
            recorder.invalidate(
                f"The search could not tell whether {rate_text(nearest.rate or 0)} requests a "
                "second hold, because the harness twice failed to keep to that rate. Run it on a "
                "quieter or faster machine."
            )
        if nearest and manifest.status != "running":
            recorder.note(*(nearest.notes or ()))
        summary, tables = super().results(recorder)
        rate = self._capacity if summary.valid else None
        summary.capacity = Capacity(str(self._objective), rate, limited_by_harness, [*self._trials])
        return summary, tables

    def _apply(self, context: RunContext, load: Load) -> None:
        def measure(rate: float | None) -> CapacityTrial:
            """Tries a rate, and once more if the trial is invalid."""
            trial = self._try(context, load, rate)
            return trial if trial.valid else self._try(context, load, rate)

        def may_try(rate: float) -> bool:
            tried = {each.rate for each in self._trials}
            return len(tried) < _MOST_RATES and rate * self._duration_s >= 1

        with context.progress.while_timing():
            flat_out = measure(None).throughput.requests_per_s or 0.0
            low, high = 0.0, flat_out * (1 + 2 * _PRECISION)
            # A slow service that works on many requests at once does better with more of them.
            while may_try(high) and measure(high).holds:
                low, high = high, 2 * high
            while high - low > _PRECISION * high and may_try(rate := (low + high) / 2):
                low, high = (rate, high) if measure(rate).holds else (low, rate)

    def _try(self, context: RunContext, load: Load, rate: float | None) -> CapacityTrial:
        pace, timings = msgspec.structs.replace(self._asked, rate=rate), LoadTimings()
        if rate is None:
            # Its requests queue behind each other, and must not expire for that.
            most = min(pace.connections, FLAT_OUT_CONNECTIONS)
            deadline_ms = max(pace.deadline_ms, context.session.timeouts.request_s * 1000)
            pace = msgspec.structs.replace(pace, connections=most, deadline_ms=deadline_ms)
        # The last trial's abandoned requests may still be queued, ahead of this one.
        load.drain()
        now = context.session.clock.perf_counter_ns
        began_ns = now()
        with context.progress.phase(f"trial at {rate_text(rate)}/s" if rate else "trial, flat out"):
            notes = load.apply(pace, self._duration_s, timings)
        notes += filter(None, [timings.invalid])
        figures = summarize_load(context.manifest, timings)
        latency_ms = figures.latency_ms[self._objective.percentile]
        was_paused = context.session.pauses.within(began_ns, now()) > 0
        invalid = "The harness was paused." if was_paused else self._invalidity(pace, timings)
        answered = figures.throughput.requests_per_s or 0.0
        # A queue that is still growing when the trial ends has not yet shown in the percentile.
        keeps_up = rate is not None and answered >= (1 - _PRECISION) * (
            figures.requests.sent / self._duration_s
        )
        is_known = f"latency_ms.{self._objective.percentile}" not in (figures.lower_bounds or ())
        is_met = is_known and latency_ms is not None and latency_ms < self._objective.bound_ms
        holds = not invalid and keeps_up and is_met
        faults = {
            invalid or "": invalid,
            "Too many requests failed or expired.": not is_known,
            f"{self._objective} ms was not met.": not is_met,
            "Answers came more slowly than requests.": not keeps_up,
        }
        self._trials.append(
            CapacityTrial(
                rate=rate,
                holds=holds,
                valid=not invalid,
                reason=next(filter(faults.get, faults), "") if rate else "",
                notes=notes,
                latency_ms=figures.latency_ms,
                lower_bounds=figures.lower_bounds,
                thin_percentiles=figures.thin_percentiles,
                throughput=figures.throughput,
                requests=figures.requests,
            )
        )
        if holds:
            self._pace, self._timings, self._capacity = pace, timings, rate
        return self._trials[-1]
