"""Sends events to the recommender itself, as `events` requests."""

from collections.abc import Sequence
from time import perf_counter_ns

from data_container.events.columns import Columns
from data_container.events.stream import Stream
from evaluator.scoring.answers import Outcome
from orchestrator.feeds.feed import Chunks, Feed
from orchestrator.feeds.nonblocking import DirectPublisher, Publisher
from orchestrator.replay.replies import SEEN, BadReply, RunFailed, gave_up, read
from orchestrator.replay.session import Session
from recommender_env.protocol import Event
from recommender_env.sdk.learning import decode_events
from recommender_env.sdk.service import Service

_FEWEST_IN_COLUMNS, _MOST_IN_COLUMNS = 512, 1 << 18
"""Fewer events are read from their lines in less time than it takes to make the arrays."""
_DECODED_AT_ONCE = 2 * _FEWEST_IN_COLUMNS


class EventsCallFeed(Feed):
    def __init__(self, session: Session) -> None:
        self.session = session

    def publisher(self, stream: Stream) -> Publisher:
        return DirectPublisher(stream, self)

    def publish(self, chunk: bytes) -> None:
        session = self.session
        reply = session.call("events", chunk, session.timeouts.stall_s)
        try:
            session.note_seen(read(reply, SEEN).seen, reply.received_ns)
        except BadReply as failure:
            # A chunk is never sent twice, so the run goes on only if it was applied after all.
            if failure.outcome is Outcome.ERROR:
                session.sync()
            else:
                session.catch_up(f"events: {failure}")
            if session.seen < session.published:
                raise RunFailed(f"It refused events: {failure}") from None


class InProcessFeed(Feed):
    """Hands a started service typed events, and many at once as columns if its model takes them."""

    def __init__(self, session: Session, service: Service) -> None:
        self.session, self._service, self._run = session, service, service.current()
        self._takes_columns = self._run.teacher.takes_columns()
        self._decoded: list[Event | None] = []
        self._decoded_from = self._decoded_until = 0

    def publisher(self, stream: Stream) -> Publisher:
        return EventsCallFeed(self.session).publisher(stream)

    def chunks_until(self, stream: Stream, stop: int) -> Chunks:
        start = self.session.published
        if stop - start < _FEWEST_IN_COLUMNS or not self._takes_columns or len(stream.log.members):
            return stream.chunks(start, stop)
        firsts = range(start, stop, _MOST_IN_COLUMNS)
        parts = (stream.columns(first, min(first + _MOST_IN_COLUMNS, stop)) for first in firsts)
        return ((part, part.event_count) for part in parts)

    def deliver_until(self, stream: Stream, stop: int) -> None:
        """Takes a short step's events from those that were decoded ahead, many steps at once."""
        start = self.session.published
        if stop > self._decoded_until:
            if stop - start >= _FEWEST_IN_COLUMNS:
                return super().deliver_until(stream, stop)
            until = min(start + _DECODED_AT_ONCE, len(stream))
            chunks = stream.chunks(start, until)
            self._decoded = [event for chunk, _ in chunks for event in decode_events(chunk)]
            self._decoded_from, self._decoded_until = start, until
        self.session.count_published(stop - start)
        self.publish(self._decoded[start - self._decoded_from : stop - self._decoded_from])

    def publish(self, chunk: bytes | Sequence[Event | None] | Columns) -> None:
        try:
            self._run.take_in(decode_events(chunk) if isinstance(chunk, bytes) else chunk)
        except (Exception, SystemExit) as error:
            raise gave_up(self._service.report(error)) from None
        self.session.note_seen(self._run.seen, perf_counter_ns())
