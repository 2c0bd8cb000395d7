"""How events get to a recommender, whichever way they travel."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, Protocol, TypeAlias

from data_container.events.stream import Stream
from orchestrator.feeds.nonblocking import Publisher
from orchestrator.replay.progress import Progress
from orchestrator.replay.session import Session

if TYPE_CHECKING:
    from orchestrator.feeds.kafka import KafkaTopic

Chunks: TypeAlias = Iterable[tuple[Any, int]]
"""Blocks of events as a feed's `publish` takes them, usually lines, each with its size."""


class Feed(Protocol):
    """Publishes events to a recommender. A subclass needs only `session` and `publish`.

    The defaults suit a recommender that reports `seen`.
    """

    session: Session
    events_per_chunk: int | None = None
    takes_events: bool = True

    def publish(self, chunk: bytes) -> None:
        """Sends one chunk, which the session has already counted."""

    def chunks_until(self, stream: Stream, stop: int) -> Chunks:
        """The events before `stop` that are still to be published."""
        return stream.chunks(self.session.published, stop, self.events_per_chunk)

    def deliver_until(self, stream: Stream, stop: int) -> None:
        """Delivers the events before `stop` that are still to be published."""
        self.deliver(self.chunks_until(stream, stop))

    def deliver(self, chunks: Chunks) -> None:
        """Publishes the chunks, and waits until the recommender has applied them."""
        session = self.session
        for place, (chunk, count) in enumerate(chunks):
            if place:
                session.on_wait()
            session.count_published(count)
            self.publish(chunk)
        self.await_applied()

    def await_applied(self) -> None:
        """Waits until the recommender has applied all that was published."""
        if self.session.seen < self.session.published:
            self.session.catch_up()

    def warm_up(self, chunks: Chunks, size: int, progress: Progress) -> None:
        """Delivers the warm-up, and has the recommender train on it."""
        with progress.phase("warm-up", size):
            self.deliver(chunks)
        progress.warm_up_events = self.session.published
        with progress.phase("train"):
            self.train()

    def train(self) -> None:
        """Has the recommender train on what it has been sent, and waits until it has."""
        self.session.train()

    def note_seen(self, seen: int, at_ns: int, at_least: int | None = None) -> None:
        """Checks and records the `seen` that came with an answer."""
        self.session.note_seen(seen, at_ns, at_least)

    def publisher(self, stream: Stream) -> Publisher:
        """What publishes the stream during a paced replay, which must never wait."""
        return Publisher(stream, self)


class TopicFeed(Feed):
    """Publishes to the Kafka topic that the recommender reads."""

    def __init__(self, session: Session, topic: "KafkaTopic", events_per_chunk: int | None) -> None:
        self.session, self._topic, self.events_per_chunk = session, topic, events_per_chunk

    def publish(self, chunk: bytes) -> None:
        self._topic.publish(chunk)


class NoFeed(Feed):
    """Sends nothing, for a recommender that was trained elsewhere."""

    takes_events = False

    def __init__(self, session: Session) -> None:
        self.session = session

    def publish(self, chunk: bytes) -> None:
        pass

    def chunks_until(self, stream: Stream, stop: int) -> Chunks:
        return ()

    def deliver(self, chunks: Chunks) -> None:
        pass

    def warm_up(self, chunks: Chunks, size: int, progress: Progress) -> None:
        pass

    def note_seen(self, seen: int, at_ns: int, at_least: int | None = None) -> None:
        pass
