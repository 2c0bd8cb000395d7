"""A recommender that is up, started, fed and watched: what every kind of job works with."""

import contextlib
import time
from collections.abc import Callable, Iterator
from dataclasses import asdict, replace
from typing import TYPE_CHECKING, TypeAlias

import msgspec

from data_container.errors import InputError
from data_container.support.background import quick_thread_switches, repeating
from data_container.support.garbage import freeze_objects, unfreeze_objects
from evaluator.plan.schedule import Schedule
from orchestrator.config.settings import RunSettings
from orchestrator.feeds.broker import Broker
from orchestrator.feeds.feed import Feed
from orchestrator.feeds.lifecycle import RunSetup
from orchestrator.launch.recommender import Recommender
from orchestrator.launch.running import Running
from orchestrator.replay.group_proxy import Aggregation, GroupProxy
from orchestrator.replay.replies import require_answers
from orchestrator.replay.session import Session
from orchestrator.runner.recorder import Recorder
from orchestrator.runner.timed_period import TimedPeriod
from recommender_env import protocol

if TYPE_CHECKING:
    from orchestrator.feeds.kafka import KafkaTopic

OnProgress: TypeAlias = Callable[[str, int, int], None]
"""Told the phase, how much of it is done, and its size (0 if that is not known)."""

_SAMPLE_EVERY_S = 0.2
_ASIDE_EVERY_S = 0.5


class RunContext:
    """Greets a launched recommender, and lets a job start, feed and watch it."""

    def __init__(
        self,
        running: Running,
        recommender: Recommender,
        settings: RunSettings,
        recorder: Recorder,
        on_progress: OnProgress,
    ) -> None:
        self._running, self._recommender, self._broker = running, recommender, running.broker
        self.settings, self.recorder, self._on_progress = settings, recorder, on_progress
        self.progress, self.manifest = recorder.progress, recorder.manifest
        self.connect = running.connect
        self.session = Session(running.client, settings.timeouts, self.watch)
        self._timed_period = TimedPeriod(running, recorder, self.session.pauses)
        self.progress.while_timing = self._timed_period.timing
        self.progress.while_retraining = self._timed_period.training
        self.topic: KafkaTopic | None = None
        self.feed_delay_s = 0.0
        """The longest that Kafka left an event unacknowledged, while watched aside."""
        self._next_sample = 0.0
        self._tasks: list[str] | None = None
        self.info = self.session.greet(settings.timeouts.startup_s or running.patience_s)
        recorder.update(info=msgspec.to_builtins(self.info))

    def offered(self, schedule: Schedule, aggregated: bool = False) -> Schedule:
        """The part of a schedule that this recommender answers."""
        self._running.lifecycle.expect_items(schedule.stream.log.items)
        schedule = schedule.limited_to(self.info.tasks, self.info.groups or aggregated)
        if not schedule.requests.num_rows:
            tasks = ", ".join(self.info.tasks) or "none"
            raise InputError(f"It offers none of the tasks that are asked. Its tasks: {tasks}.")
        if not aggregated:
            self._tasks = sorted(schedule.requests["operation"].unique().to_pylist())
        return schedule

    def route_groups(self, aggregation: Aggregation, schedule: Schedule) -> GroupProxy:
        """Makes the proxy that answers for groups.

        Call it before `started`, since the strategy's parameters are kept from the recommender.
        """
        recommender = self._recommender
        self.recorder.add_settings(aggregate=asdict(aggregation))
        route = GroupProxy(
            aggregation, schedule, self.session, self.info, recommender.params, recommender.seed
        )
        self._recommender = replace(recommender, params=route.service_params)
        self.recorder.note(route.note())
        return route

    @contextlib.contextmanager
    def started(
        self, scale: tuple[float, float] | None, kinds: list[str] | None = None
    ) -> Iterator[Feed]:
        """Starts the recommender, yields its feed, and stops it."""
        with contextlib.ExitStack() as stack:
            stack.enter_context(self.session.pauses.watching())
            setup = self._set_up(stack, scale, kinds)
            self.recorder.save_manifest()
            stack.callback(self._record_reported_usage)
            stack.callback(self._record_doubt)
            feed = stack.enter_context(self._running.lifecycle.started(setup))
            stack.callback(self._sample)
            stack.callback(self._running.refresh_usage)
            # A collection that walks every imported module would show in the latency.
            freeze_objects()
            stack.callback(unfreeze_objects)
            yield feed
            self.watch()
            require_answers(self.progress)

    def watch(self) -> None:
        """Raises if the recommender or the broker is gone, and now and then takes a sample."""
        if self.topic:
            self.topic.check()
        self._look()

    def tick(self) -> None:
        self.watch()
        self.recorder.checkpoint()

    @contextlib.contextmanager
    def watched_aside(self, save: Callable[[], None]) -> Iterator[None]:
        """Has another thread watch and `save`, for when this one has a schedule to keep."""
        alarms: list[Exception] = []

        def look() -> None:
            try:
                if not alarms:
                    self._look()
                    save()
            except Exception as alarm:
                alarms.append(alarm)

        def raise_alarm() -> None:
            if alarms:
                raise alarms[0]
            if self.topic:
                self.feed_delay_s = max(self.feed_delay_s, self.topic.delay_s())

        freeze_objects()
        self.session.on_wait = raise_alarm
        try:
            with quick_thread_switches(), repeating(look, _ASIDE_EVERY_S):
                yield
        finally:
            self.session.on_wait = self.watch
        raise_alarm()

    def _set_up(
        self,
        stack: contextlib.ExitStack,
        scale: tuple[float, float] | None,
        kinds: list[str] | None,
    ) -> RunSetup:
        """Chooses the feed, and creates its topic if it is Kafka."""
        manifest, recorder, broker = self.manifest, self.recorder, self._broker
        if broker:
            broker.await_start()  # Even if it goes unused, its start must not be timed.
        name = self._running.lifecycle.choose_feed(self.info.feeds, broker is not None)
        source: protocol.DirectFeed | protocol.KafkaFeed = protocol.DirectFeed()
        if name == "none":
            recorder.note(
                "It takes no events, so it was trained elsewhere, perhaps on the test period too."
            )
        elif broker and name == "kafka":
            self.topic = stack.enter_context(self._new_topic(broker))
            source = protocol.KafkaFeed(broker.recommender_bootstrap, self.topic.name)
            if self.settings.keep_topic:
                recorder.note(f"Its Kafka topic is kept as {self.topic.name}.")
        elif broker:
            recorder.note("It does not read Kafka, so its events were sent directly.")
        recorder.update(feed=name)
        seed, params = self._recommender.seed, dict(self._recommender.params)
        events = manifest.plan.events if manifest.kind != "live" else None
        start = protocol.Start(manifest.id, seed, scale, params, source, events, kinds, self._tasks)
        return RunSetup(
            self.session, start, name, self.topic, self.settings.events_per_record, recorder.note
        )

    def _new_topic(self, broker: Broker) -> "KafkaTopic":
        from orchestrator.feeds.kafka import KafkaTopic

        settings = self.settings
        return KafkaTopic(
            broker,
            broker.numbered(settings.topic or f"{broker.topic_prefix}-{self.manifest.id}"),
            partitions=settings.partitions,
            keep=settings.keep_topic,
            timeout_s=settings.timeouts.stall_s,
        )

    def _record_reported_usage(self) -> None:
        """What the harness starts it measures, and in process the figures would be its own."""
        if self._recommender.kind == "address" and (usage := self.session.reported_usage):
            self.recorder.report_usage(usage)

    def _look(self) -> None:
        if ending := self._running.ended():
            raise ending
        if time.monotonic() >= self._next_sample:
            self._sample()
            self._timed_period.review()

    def _record_doubt(self) -> None:
        if self.manifest.kind != "load":
            self.recorder.invalidate(self._running.doubt())

    def _sample(self) -> None:
        session, progress = self.session, self.progress
        self._record_doubt()
        self.recorder.sample(session.published, session.seen, self._running.usage())
        self._on_progress(progress.current_phase, progress.done(session.seen), progress.phase_size)
        self._next_sample = time.monotonic() + _SAMPLE_EVERY_S
