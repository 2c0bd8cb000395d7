"""A scored run: one recommender through one plan, in lockstep or paced."""

from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from data_container.times import format_duration
from evaluator.plan.build import Plan
from evaluator.plan.schedule import Schedule
from evaluator.plan.settings import Pace
from evaluator.scoring.answers import Answers
from evaluator.scoring.latency import Distribution
from evaluator.store.speed_summary import invalidity
from orchestrator.clients.inprocess import InProcessClient
from orchestrator.config.settings import RunSettings
from orchestrator.conformance.probe import Probe
from orchestrator.feeds.broker import Broker
from orchestrator.feeds.feed import Feed
from orchestrator.launch.recommender import Recommender
from orchestrator.replay.group_proxy import Aggregation
from orchestrator.replay.lockstep import Lockstep
from orchestrator.replay.lockstep.in_process import InProcessLockstep
from orchestrator.replay.paced import Paced, with_due_times
from orchestrator.runner.context import RunContext
from orchestrator.runner.recorder import Recorder
from orchestrator.runner.recovery import journal_of

_LONGEST_FEED_DELAY_S = 1.0
_REMEMBERS = (
    "The recommender does not forget on start: it kept ratings from one run to the next. Make "
    "start drop all that it has learnt, in memory and on disk, and clear what it holds now."
)
_PRETRAINED = (
    "Its predictions followed the warm-up's ratings before it was sent any, so it has priors or "
    "was trained elsewhere. If that was on the test period too, its scores are too good."
)


class ScoredRun:
    def __init__(
        self,
        plan: Plan,
        pace: Pace | None = None,
        aggregation: Aggregation | None = None,
        retrain_ms: int | None = None,
        probes: bool = True,
    ) -> None:
        assert not (pace and (aggregation or retrain_ms)), "Only lockstep can aggregate or retrain"
        self._plan, self._pace, self._aggregation = plan, pace, aggregation
        self._retrain_ms, self._answers = retrain_ms, Answers()
        self._probes = probes

    def manifest_fields(self) -> dict[str, Any]:
        plan = self._plan
        return {"data": plan.data, "plan": plan.facts, "scoring": plan.scoring, "pace": self._pace}

    def probe(
        self,
        recommender: Recommender,
        settings: RunSettings,
        broker: Broker | None,
        recorder: Recorder,
    ) -> None:
        """Marks the run as invalid if the recommender still holds an earlier one's ratings."""
        if not self._probes:
            return
        if self._aggregation:
            own = self._aggregation.kind.split(recommender.params)[1]
            recommender = replace(recommender, params=own)
        plan, output = self._plan, recorder.folder.log
        log = plan.schedule.stream.log
        broker = broker and broker.with_prefix(settings.topic)
        verdict = Probe(
            recommender, log, plan.facts.cut, output, broker, settings.timeouts
        ).verdict()
        # Tracebacks that the probe provoked would pass for the run's own.
        output.write_bytes(b"")
        if verdict == "remembers":
            is_service = recommender.kind == "service"
            recorder.invalidate(
                _REMEMBERS.replace("start", "[reset]") if is_service else _REMEMBERS
            )
        elif verdict == "pretrained":
            recorder.note(_PRETRAINED)

    def run(self, context: RunContext) -> None:
        schedule, pace, answers = self._plan.schedule, self._pace, self._answers
        aggregation = self._aggregation
        schedule = with_due_times(schedule, pace) if pace else schedule
        schedule = context.offered(schedule, aggregated=aggregation is not None)
        route = context.route_groups(aggregation, schedule) if aggregation else None
        session, progress, size = context.session, context.progress, schedule.requests.num_rows
        with context.started(schedule.scale, schedule.stream.log.relevant_kinds) as feed:
            warm_up = feed.chunks_until(schedule.stream, schedule.warm_up)
            feed.warm_up(warm_up, schedule.warm_up, progress)
            if pace:
                self._run_paced(context, schedule, feed, pace)
            else:
                retrain_before = self._retraining(context, schedule) if feed.takes_events else set()
                kind = (
                    InProcessLockstep if isinstance(session.client, InProcessClient) else Lockstep
                )
                lockstep = kind(session, feed, progress, context.tick, route)
                with progress.phase("test", size):
                    lockstep.run(schedule, answers, retrain_before)

    def _run_paced(self, context: RunContext, schedule: Schedule, feed: Feed, pace: Pace) -> None:
        plan, recorder, progress = self._plan, context.recorder, context.progress
        journal = recorder.until_finished.enter_context(
            journal_of(self._answers, plan.schedule.requests, plan.truth, recorder.folder)
        )
        paced = Paced(schedule, context.session, feed, progress, journal.add, pace)
        with (
            context.watched_aside(journal.write),
            progress.phase("test", schedule.requests.num_rows),
        ):
            recorder.note(*paced.run())
        journal.write()
        if context.feed_delay_s > max(_LONGEST_FEED_DELAY_S, pace.deadline_ms / 1000):
            recorder.invalidate(
                f"Kafka held events up for {context.feed_delay_s:.1f} s, so answers were stale "
                "through no fault of the recommender. Check the broker, and run again."
            )

    def _retraining(self, context: RunContext, schedule: Schedule) -> set[int]:
        """The ids of the requests that are the first of each interval after the first."""
        if not self._retrain_ms:
            return set()
        context.recorder.add_settings(retrain=format_duration(self._retrain_ms))
        interval = (schedule.requests["time"].to_numpy() - self._plan.facts.cut) // self._retrain_ms
        return set(schedule.requests["id"].to_numpy()[np.diff(interval, prepend=0) > 0].tolist())

    def results(self, recorder: Recorder) -> pa.Table:
        requests = self._plan.truth.beside(self._plan.schedule.requests, self._answers.table())
        recorder.update(judges=self._plan.truth.judges_record(requests))
        if self._pace:
            lateness = Distribution.of(requests["lateness_ms"].to_numpy())
            recorder.invalidate(invalidity(lateness, self._pace.deadline_ms))
        return requests
