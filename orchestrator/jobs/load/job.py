"""A load: the data's own requests against a warmed-up recommender, timed but not scored.

Each request is sent with a new id. With several partitions, the warm-up ends once the highest
`seen` reaches the total or stands still for 3 s. Its first rise may take 60 s, while the consumer
group shares out the partitions.
"""

import contextlib
import time
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from evaluator.plan.build import Plan
from evaluator.plan.settings import Pace
from evaluator.scoring.histogram import LoadTimings
from evaluator.store.folder import RunFiles
from evaluator.store.speed_summary import invalidity, summarize_load
from orchestrator.feeds.feed import Feed
from orchestrator.feeds.steady import SteadyEvents
from orchestrator.jobs.load.workers import SharedLoad, Worker
from orchestrator.replay.load_generator import LoadGenerator
from orchestrator.replay.requests import encode_requests
from orchestrator.runner.context import RunContext
from orchestrator.runner.recorder import Recorder

STRICTEST_DEADLINE_MS = Pace().deadline_ms
"""A load's deadline is only a timeout, so its lateness is judged as a default paced run's is."""
FLAT_OUT_CONNECTIONS = 64
_SETTLED_S = 3.0

Load: TypeAlias = LoadGenerator | SharedLoad


@dataclass(frozen=True)
class Traffic:
    """Who sends a load's requests, and how many events a second go with them."""

    event_rate: float | None = None
    workers: Sequence[Worker] = ()
    """With none, this process sends the requests."""


REQUESTS_ONLY = Traffic()


class LoadRun:
    def __init__(
        self, plan: Plan, pace: Pace, duration_s: float, traffic: Traffic = REQUESTS_ONLY
    ) -> None:
        self._plan, self._pace, self._duration_s = plan, pace, duration_s
        self._event_rate, self._workers = traffic.event_rate, traffic.workers
        self._timings = LoadTimings()

    def manifest_fields(self) -> dict[str, Any]:
        plan = self._plan
        fields = {"data": plan.data, "plan": plan.facts, "scoring": plan.scoring}
        return fields | {"kind": "load", "pace": self._pace}

    def run(self, context: RunContext) -> None:
        schedule = context.offered(self._plan.schedule)
        chosen = {"event_rate": self._event_rate, "workers": len(self._workers)}
        context.recorder.add_settings(**{name: value for name, value in chosen.items() if value})
        with contextlib.ExitStack() as stack:
            kinds = schedule.stream.log.relevant_kinds
            feed = stack.enter_context(context.started(schedule.scale, kinds))
            self._warm_up(context, feed)
            session, seed = context.session, self._plan.facts.settings.seed
            # A replica counts only its own share of the events, but that must not be none.
            has_replicas = context.topic is not None and context.topic.partitions > 1
            least_seen = min(session.published, 1) if has_replicas else session.published
            rate, requests = self._event_rate, list(encode_requests(schedule))
            events = SteadyEvents(feed, schedule.stream, rate) if rate else None
            load: Load
            if self._workers:
                load = SharedLoad(context, self._workers, events)
                stack.enter_context(load.connected(requests, seed, least_seen))
            else:
                load = LoadGenerator(requests, session, context.progress, seed, least_seen, events)
            with context.watched_aside(context.recorder.checkpoint):
                self._apply(context, load)

    def results(self, recorder: Recorder) -> RunFiles:
        manifest = recorder.manifest
        recorder.update(pace=self._pace)
        if manifest.status != "running":
            recorder.invalidate(self._invalidity(self._pace, self._timings))
        return summarize_load(manifest, self._timings), {}

    def _apply(self, context: RunContext, load: Load) -> None:
        pace, duration_s, timings = self._pace, self._duration_s, LoadTimings()
        try:
            with context.progress.phase("test", round((pace.rate or 0) * duration_s)):
                context.recorder.note(*load.apply(pace, duration_s, timings, self._keep))
        finally:
            self._keep(timings)

    def _keep(self, timings: LoadTimings) -> None:
        """Keeps timings for the checkpoints' thread, so nothing may add to them any more."""
        self._timings = timings

    def _warm_up(self, context: RunContext, feed: Feed) -> None:
        schedule, session, topic = self._plan.schedule, context.session, context.topic
        if topic is None or topic.partitions == 1:
            chunks = feed.chunks_until(schedule.stream, schedule.warm_up)
            return feed.warm_up(chunks, schedule.warm_up, context.progress)
        from orchestrator.jobs.publish import publish_log

        with context.progress.phase("warm-up"):
            log = schedule.stream.log.before(self._plan.facts.cut)
            context.progress.warm_up_events = publish_log(
                log,
                topic,
                seed=self._plan.facts.settings.seed,
                events_per_record=feed.events_per_chunk,
            )
            session.count_published(context.progress.warm_up_events)
            # A replica counts only its own share, so all that can be waited for is a standstill.
            # Before the first rise, a group may still be sharing out the partitions.
            deadline = time.monotonic() + session.timeouts.stall_s
            while session.seen < session.published and time.monotonic() < deadline:
                before = session.seen
                session.sync(may_fall=True)
                deadline = time.monotonic() + _SETTLED_S if session.seen > before else deadline
                context.watch()
                time.sleep(0.05)
        if session.seen < session.published:
            context.recorder.note(
                f"The highest seen was {session.seen:,} of {session.published:,} events. With "
                "replicas that is expected, and does not show that all were applied."
            )
        with context.progress.phase("train"):
            feed.train()

    @staticmethod
    def _invalidity(pace: Pace, timings: LoadTimings) -> str | None:
        deadline_ms = min(pace.deadline_ms, STRICTEST_DEADLINE_MS)
        late = invalidity(timings.lateness.distribution(), deadline_ms) if pace.rate else None
        return timings.invalid or late
