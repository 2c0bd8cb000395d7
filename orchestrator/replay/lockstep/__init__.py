"""The default replay: nothing is asked until `seen` has caught up, and one thing at a time."""

from collections.abc import Callable, Iterable

from data_container.events.stream import Stream
from evaluator.plan.schedule import Schedule
from evaluator.scoring.answers import Answer, Answers, Outcome
from orchestrator.clients import Reply
from orchestrator.feeds.feed import Feed
from orchestrator.replay.group_proxy import GroupProxy
from orchestrator.replay.progress import NS, Progress
from orchestrator.replay.replies import RunFailed, judge
from orchestrator.replay.requests import Request, encode_requests
from orchestrator.replay.session import Session

_TICK_NS = NS // 4


class Lockstep:
    def __init__(
        self,
        session: Session,
        feed: Feed,
        progress: Progress,
        on_tick: Callable[[], None],
        route: GroupProxy | None = None,
    ) -> None:
        """`on_tick` is called a few times a second, between requests."""
        self._session, self._feed, self._progress = session, feed, progress
        self._on_tick, self._next_tick_ns = on_tick, 0
        self._route = route
        self._retrain_before: set[int] = set()
        self._timing_out_since: dict[str, int] = {}

    def run(self, schedule: Schedule, answers: Answers, retrain_before: Iterable[int] = ()) -> None:
        self._retrain_before = set(retrain_before)
        self._ask_all(schedule, answers)
        self._feed.deliver_until(schedule.stream, len(schedule.stream))

    def ask(self, request: Request, keep: Callable[[Answer], None]) -> None:
        session, progress = self._session, self._progress
        timeout_s = session.timeouts.request_s
        if (route := self._route) and request.id in route.request_ids:
            with progress.off_the_clock():
                route.read_until(request.published)
            reply = route.answer(request, timeout_s)
        else:
            reply = session.call(request.operation, request.body, timeout_s)
        self._take_reply(request, reply, keep)

    def _ask_all(self, schedule: Schedule, answers: Answers) -> None:
        for request in encode_requests(schedule):
            self._prepare(schedule.stream, request.id, request.published)
            self.ask(request, answers.add)

    def _prepare(self, stream: Stream, number: int, published: int) -> None:
        """Publishes what precedes a request, and has the recommender train if that is due."""
        if published > self._session.published:
            self._feed.deliver_until(stream, published)
        if number in self._retrain_before:
            self._retrain_before.remove(number)
            with self._progress.retraining():
                self._feed.train()

    def _take_reply(self, request: Request, reply: Reply, keep: Callable[[Answer], None]) -> None:
        session = self._session
        timeout_ms = session.timeouts.request_s * 1000
        answer = judge(request, reply, timeout_ms, reply.sent_ns, self._progress)
        keep(answer)
        if answer.error is None:
            session.note_progress(reply.received_ns)
            if answer.seen is not None and answer.seen != session.seen:
                self._feed.note_seen(answer.seen, reply.received_ns)
        else:
            session.require_progress(answer.error)
            if answer.outcome in (Outcome.LOST, Outcome.LATE):
                session.await_return()
        if answer.outcome is Outcome.LATE:
            self._note_timeout(request.operation, reply)
        elif self._timing_out_since:
            self._timing_out_since.pop(request.operation, None)
        if reply.received_ns > self._next_tick_ns:
            self._tick()

    def _tick(self) -> None:
        with self._progress.off_the_clock():
            self._on_tick()
        self._next_tick_ns = self._progress.clock.perf_counter_ns() + _TICK_NS

    def _note_timeout(self, operation: str, reply: Reply) -> None:
        """A recommender that takes events but never answers would otherwise take days to score."""
        stall_s = self._session.timeouts.stall_s
        since = self._timing_out_since.setdefault(operation, reply.received_ns)
        if self._session.is_overdue(since, stall_s, reply.received_ns):
            raise RunFailed(f"Every {operation} has timed out for {stall_s:g} s.")
