"""What all of Idomaar's engines share: messages translated one for one, and unconfirmed events."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

import msgspec
import pyarrow as pa

from data_container.errors import InputError, ReplaybenchError
from orchestrator.adapters.idomaar.earlier_runs import EarlierRuns
from orchestrator.adapters.idomaar.lists import ItemIds, read_list
from orchestrator.clients import GARBLED, LATE, LOST, Client, Reply
from orchestrator.feeds.feed import Chunks, Feed, NoFeed
from orchestrator.feeds.lifecycle import FeedName, Lifecycle, RunSetup
from orchestrator.replay.progress import Progress
from orchestrator.replay.session import Session
from recommender_env import protocol

if TYPE_CHECKING:
    from orchestrator.feeds.kafka import KafkaTopic

_NOT_IMPLEMENTED = 501
_decode_question = msgspec.json.Decoder(protocol.Recommend).decode
_decode_events = msgspec.json.Decoder().decode_lines


class Message(NamedTuple):
    wire: Client
    operation: str
    body: bytes = b""
    translate: Callable[[bytes], object] = lambda _: {}
    """From a successful reply to the protocol's. Raises ValueError for one that is not sound."""


class Engine(Lifecycle, ABC):
    """The `Client` and the `Lifecycle` of an engine, which has no `start`, `events` or `stop`."""

    name: ClassVar[str]
    feed: ClassVar[str]
    defaults: ClassVar[Mapping[str, Any]]

    def __init__(self, control: Client) -> None:
        self.item_ids = ItemIds()
        self.earlier_runs = EarlierRuns(self.item_ids)
        self._last_asked: protocol.Recommend | None = None
        self._control = self._requests = control
        self._params = dict(self.defaults)
        self._pending: dict[int, Message] = {}
        self._refusals: list[Reply] = []
        self._note: Callable[[str], None] = lambda note: None

    def send(self, tag: int, operation: str, body: bytes) -> None:
        if operation == "recommend":
            self._last_asked = _decode_question(body)
            message: Message | None = self._ask(self._last_asked)
        else:
            message = self._control_message(operation)
        if message is None:
            problem = f"An engine of Idomaar's has no {operation}".encode()
            return self._refusals.append(Reply(tag, _NOT_IMPLEMENTED, problem, 0, 0))
        self._pending[tag] = message
        message.wire.send(tag, message.operation, message.body)

    def receive(self, timeout_s: float) -> list[Reply]:
        replies, self._refusals = self._refusals, []
        # Control messages and requests are never in flight together, so the newest names the wire.
        wire = next(reversed(self._pending.values())).wire if self._pending else self._requests
        return replies or [self._translated(reply) for reply in wire.receive(timeout_s)]

    def abandon(self, tag: int) -> None:
        if message := self._pending.pop(tag, None):
            message.wire.abandon(tag)

    def close(self) -> None:
        for wire in {self._control, self._requests}:
            wire.close()

    def choose_feed(self, offered: Sequence[str], has_broker: bool) -> FeedName:
        # Some of Idomaar's engines ignore Kafka, and nothing tells them from those that need it.
        if self.feed == "kafka" and not has_broker:
            return "none"
        return super().choose_feed(offered, has_broker)

    def expect_items(self, items: pa.Array) -> None:
        self.item_ids.learn(ids := items.to_pylist())
        self.earlier_runs = EarlierRuns(self.item_ids, ids)

    @contextlib.contextmanager
    def started(self, setup: RunSetup) -> Iterator[Feed]:
        params = setup.start.params
        if unknown := sorted(set(params) - set(self.defaults)):
            raise InputError(
                f"{self.name} engines have no parameter {unknown[0]}, only "
                f"{', '.join(self.defaults)}. To give a parameter to one recommender only, write "
                "--param RECOMMENDER:NAME=VALUE."
            )
        self._params.update(params)
        self._note = setup.note
        self._note(
            "It reports no seen, so nothing checked that it had applied the events before a "
            "request, or any at all: its scores may not repeat, staleness and events a second are "
            "not measured, and the timeline's seen stays at 0."
        )
        self._note("It cannot be reset, so it keeps these events. Restart it after a run.")
        with self._feeding(setup.session, setup.topic) as feed:
            try:
                yield feed
            finally:
                for tag in list(self._pending):
                    self.abandon(tag)
                if self._last_asked and self.earlier_runs.markers:
                    self._exchange_markers(setup, feed, self._last_asked.time or 0)

    def _exchange_markers(self, setup: RunSetup, feed: Feed, time: int) -> None:
        """Asks for an earlier run's markers, and leaves them for the next run to find."""
        session, earlier = setup.session, self.earlier_runs
        # The test period is over, so a failure now costs the run nothing.
        with contextlib.suppress(ReplaybenchError):
            reply = session.call("recommend", earlier.question(time), session.timeouts.request_s)
            if feed.takes_events and reply.status not in (LATE, LOST):
                feed.publish(earlier.marker_events(setup.start, time))
                feed.await_applied()

    @abstractmethod
    def _feeding(
        self, session: Session, topic: "KafkaTopic | None"
    ) -> contextlib.AbstractContextManager[Feed]: ...

    @abstractmethod
    def _ask(self, question: protocol.Recommend) -> Message: ...

    def _control_message(self, operation: str) -> Message | None:
        if operation == "train":
            raise InputError(f"{self.name} engines cannot be retrained. Leave out --retrain.")
        return Message(self._control, "info", b"", self._info) if operation == "info" else None

    def _info(self, _: bytes) -> protocol.Info:
        return protocol.Info(protocol.VERSION, f"{self.name} engine", feeds=[self.feed])

    def _list(self, body: bytes) -> object:
        items = list(map(self.item_ids.restore, read_list(body)))
        self.earlier_runs.check_list(items, self._note)
        return {"items": items}

    def _context(self, question: protocol.Recommend) -> dict[str, Any]:
        context = question.context or {}
        if question.candidates is None:
            return context
        self._note("Candidates are sent as a property that Idomaar does not define.")
        return context | {"candidates": question.candidates}

    def _events(self, chunk: bytes) -> list[dict[str, Any]]:
        events = _decode_events(chunk)
        self.item_ids.learn(event["item"] for event in events if "item" in event)
        self.earlier_runs.note_events(events)
        by_users = [event for event in events if "group" not in event]
        if len(by_users) < len(events):
            self._note("Idomaar has no groups, so it was not sent real groups or their ratings.")
        return by_users

    def _translated(self, reply: Reply) -> Reply:
        translate = self._pending.pop(reply.tag).translate
        if 200 <= reply.status < 300:
            try:
                reply.status, reply.body = 200, msgspec.json.encode(translate(reply.body))
            except ValueError as error:
                reply.status, reply.body = GARBLED, str(error).encode()
        return reply


class UnconfirmedFeed(Feed):
    """Waits until events have been handed over, since nothing says when they are applied."""

    def __init__(
        self,
        session: Session,
        publish: Callable[[bytes], None],
        flush: Callable[[], None] = lambda: None,
        train_once: Callable[[], None] | None = None,
    ) -> None:
        self.session, self._publish = session, publish
        self._flush, self._train_once = flush, train_once

    def publish(self, chunk: bytes) -> None:
        self._publish(chunk)

    def await_applied(self) -> None:
        self._flush()

    def warm_up(self, chunks: Chunks, size: int, progress: Progress) -> None:
        with progress.phase("warm-up"):
            self.deliver(chunks)
        if self._train_once:
            with progress.phase("train"):
                self._train_once()
        self.session.note_progress()


class TrainingOnly(NoFeed):
    """Sends no events, but still tells the engine to train."""

    def __init__(self, session: Session, train_once: Callable[[], None]) -> None:
        super().__init__(session)
        self._train_once = train_once

    def warm_up(self, chunks: Chunks, size: int, progress: Progress) -> None:
        with progress.phase("train"):
            self._train_once()
        self.session.note_progress()
