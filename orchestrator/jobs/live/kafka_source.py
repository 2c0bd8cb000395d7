"""An existing Kafka topic, read without a group, so that nothing on the cluster changes."""

import contextlib
import math
from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from kafka import KafkaConsumer, TopicPartition
from kafka.errors import KafkaError, OffsetOutOfRangeError

from data_container.errors import InputError, ReplaybenchError
from orchestrator.feeds.broker import without_hosts
from orchestrator.jobs.live.entries import ANOTHER_NAME, Position, SourceLine, parse
from recommender_env.kafka.network import client_keywords

_LINES = 1 << 24
"""A cursor is a record's offset times this, plus the line's number in the record."""
_POLL_MS = 100


class KafkaSource:
    def __init__(
        self, bootstrap: str, topic: str, client: Mapping[str, Any], scale: tuple[float, float]
    ) -> None:
        self._keywords, self._topic, self._scale = client_keywords(bootstrap, client), topic, scale
        self._bootstrap = bootstrap
        self.end()

    def beginning(self) -> Position:
        with self._consumer() as (consumer, partitions):
            return _position(consumer.beginning_offsets(partitions))

    def end(self) -> Position:
        with self._consumer() as (consumer, partitions):
            return _position(consumer.end_offsets(partitions))

    def entries(
        self, after: Position, until: Position | None = None
    ) -> Iterator[SourceLine | None]:
        """Reads the partitions, merged by event time so that one with a backlog cannot lead."""
        with self._consumer() as (consumer, partitions):
            first, ends = consumer.beginning_offsets(partitions), consumer.end_offsets(partitions)
            self._require_held(until or after, _position(first), _position(ends))
            bounds = {}
            for each in partitions:
                part = str(each.partition)
                start, stop = after.get(part, 0), (until or {}).get(part, 0)
                bounds[each] = start, math.inf if until is None else stop
                consumer.seek(each, max(first[each], start // _LINES))
            yield from self._merged(consumer, bounds, ends, following=until is None)

    def _require_held(self, position: Position, first: Position, end: Position) -> None:
        """Refuses a topic that does not hold all that follows a position."""
        for part, cursor in position.items():
            if cursor > end.get(part, -1):
                raise InputError(
                    f"Topic {self._topic} is shorter than when this run stopped, so it is "
                    f"another topic. {ANOTHER_NAME}"
                )
            if first[part] - cursor >= _LINES:
                raise InputError(self._deleted_unread())

    def _deleted_unread(self) -> str:
        return f"Topic {self._topic} deleted events before this run had read them. {ANOTHER_NAME}"

    def _merged(
        self, consumer: Any, bounds: dict[Any, tuple[int, float]], ends: Any, following: bool
    ) -> Iterator[SourceLine | None]:
        queues: dict[Any, deque[SourceLine]] = {each: deque() for each in bounds}
        while True:
            behind = set()
            for each, (_, until) in bounds.items():
                end = max(ends[each], consumer.highwater(each) or 0)
                if consumer.position(each) * _LINES < min(end * _LINES, until):
                    behind.add(each)
            while all(queues[each] for each in behind) and any(queues.values()):
                waiting = filter(None, queues.values())
                yield min(waiting, key=lambda queue: _merge_time(queue[0])).popleft()
            if not following and not behind:
                return
            wanted = {each for each in (queues if following else behind) if not queues[each]}
            consumer.pause(*(queues.keys() - wanted))
            consumer.resume(*wanted)
            fetched = consumer.poll(_POLL_MS)
            for each, records in fetched.items():
                queues[each] += self._entries_of(records, *bounds[each])
            if not fetched:
                yield None

    def _entries_of(self, records: list[Any], after: int, until: float) -> Iterator[SourceLine]:
        for record in records:
            for number, line in enumerate((record.value or b"").split(b"\n"), 1):
                cursor = record.offset * _LINES + number
                if line.strip() and after < cursor <= until:
                    yield parse(line, str(record.partition), cursor, self._scale)

    @contextlib.contextmanager
    def _consumer(self) -> Iterator[tuple[Any, list[Any]]]:
        try:
            with KafkaConsumer(
                **self._keywords,
                enable_auto_commit=False,
                auto_offset_reset="none",
                isolation_level="read_committed",
                fetch_max_wait_ms=_POLL_MS,
                max_poll_records=50,
                metrics_enabled=False,
            ) as consumer:
                if self._topic not in consumer.topics():
                    raise InputError(f"There is no Kafka topic {self._topic} that can be read.")
                numbers = sorted(consumer.partitions_for_topic(self._topic))
                consumer.assign(partitions := [TopicPartition(self._topic, n) for n in numbers])
                yield consumer, partitions
        except OffsetOutOfRangeError:
            raise ReplaybenchError(self._deleted_unread()) from None
        except KafkaError as error:
            cause = without_hosts(str(error), self._bootstrap)
            raise ReplaybenchError(f"Cannot read Kafka topic {self._topic}: {cause}") from None


def _merge_time(entry: SourceLine) -> float:
    """The time to merge by. A record has none, so that it holds up no rating behind it."""
    return -math.inf if entry.is_record or entry.time is None else entry.time


def _position(offsets: Mapping[Any, int]) -> Position:
    return {str(each.partition): offsets[each] * _LINES for each in sorted(offsets)}
