"""Publishes events in order during a paced replay, without ever waiting for them."""

from typing import TYPE_CHECKING

from data_container.events.stream import Stream
from evaluator.scoring.answers import Outcome
from orchestrator.clients import Reply
from orchestrator.replay.open_loop import NEVER
from orchestrator.replay.progress import NS
from orchestrator.replay.replies import SEEN, BadReply, RunFailed, read

if TYPE_CHECKING:
    from orchestrator.feeds.feed import Feed

_SYNC_PAUSE_NS = NS // 20


class Publisher:
    """Hands the feed a chunk at a time, for a feed whose chunks get no reply from the client."""

    def __init__(self, stream: Stream, feed: "Feed") -> None:
        self._stream, self._feed, self._session = stream, feed, feed.session
        self.wake_ns = NEVER
        """When `advance` should next be called, even if nothing else happens."""

    @property
    def is_waiting(self) -> bool:
        """Whether the client owes it a reply."""
        return False

    def advance(self, allowed: int) -> None:
        """Publishes the next chunk, if fewer than `allowed` events have left."""
        session = self._session
        if session.published < allowed:
            for chunk, count in self._feed.chunks_until(self._stream, allowed):
                session.count_published(count)
                self._publish(chunk, allowed)
                break

    def on_reply(self, reply: Reply) -> None:
        """Takes a reply that belongs to no request."""

    def finish(self) -> None:
        """Publishes the rest, and waits until all has been applied."""
        self._session.note_progress()
        self._feed.deliver_until(self._stream, len(self._stream))

    def _publish(self, chunk: bytes, allowed: int) -> None:
        self._feed.publish(chunk)
        self.wake_ns = 0 if self._session.published < allowed else NEVER


class DirectPublisher(Publisher):
    """Keeps one `events` request in flight, so that chunks cannot overtake each other."""

    def __init__(self, stream: Stream, feed: "Feed") -> None:
        super().__init__(stream, feed)
        self._tag: int | None = None
        self._sent_ns = self._seen_then = 0
        self._doubt: str | None = None
        """Why the last chunk may not have arrived. No other leaves until `seen` has it."""

    @property
    def is_waiting(self) -> bool:
        return self._tag is not None

    def advance(self, allowed: int) -> None:
        if self._tag is not None or self._doubt:
            self._follow_up()
        elif self._session.published < allowed:
            super().advance(allowed)

    def on_reply(self, reply: Reply) -> None:
        session = self._session
        self._tag, self.wake_ns = None, NEVER
        try:
            session.note_seen(read(reply, SEEN).seen, reply.received_ns, self._seen_then)
        except BadReply as failure:
            if failure.outcome is Outcome.ERROR and self._doubt:
                raise RunFailed(f"It refused events: {self._doubt}") from None
            self._doubt = self._doubt or str(failure)
        if session.seen == session.published:
            self._doubt = None
        elif self._doubt:
            self.wake_ns = reply.received_ns + _SYNC_PAUSE_NS

    def finish(self) -> None:
        session = self._session
        while self._tag is not None:
            for reply in session.client.receive(0.25):
                self.on_reply(reply)
            session.on_wait()
            self._require_progress()
        if self._doubt:
            session.catch_up(self._doubt)
        super().finish()

    def _publish(self, chunk: bytes, allowed: int) -> None:
        self._send("events", chunk)

    def _follow_up(self) -> None:
        self._require_progress()
        if self._tag is None and self._session.clock.perf_counter_ns() >= self.wake_ns:
            self.wake_ns = NEVER
            self._send("sync", b'{"count":%d}' % self._session.published)

    def _send(self, operation: str, body: bytes) -> None:
        session = self._session
        self._tag, self._seen_then = next(session.tags), session.seen
        if operation == "events":
            self._sent_ns = session.clock.perf_counter_ns()
        session.client.send(self._tag, operation, body)

    def _require_progress(self) -> None:
        stall_s = self._session.timeouts.stall_s
        if self._session.is_overdue(self._sent_ns, stall_s):
            cause = self._doubt or "no reply"
            raise RunFailed(f"It has not applied events sent {stall_s:g} s ago ({cause}).")
