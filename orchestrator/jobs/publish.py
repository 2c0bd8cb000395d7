"""Publishing a whole log to Kafka, with nothing asked."""

from collections.abc import Callable
from io import BytesIO

import msgspec
import numpy as np
from kafka.partitioner import murmur2

from data_container.events.stream import Stream
from data_container.log.log import Log
from orchestrator.feeds.kafka import KafkaTopic

LINGER_MS = 5
"""For a topic that is filled in bulk: the wait that makes batches of small records large."""
_EVENTS_PER_TURN = 1 << 14


class _Owned(msgspec.Struct):
    user: str | None = None


_decode_owner = msgspec.json.Decoder(_Owned).decode


def publish_log(
    log: Log,
    topic: KafkaTopic,
    *,
    seed: int = 0,
    events_per_record: int | None = None,
    catalog_upfront: bool = False,
    on_progress: Callable[[int, int], None] | None = None,
) -> int:
    """Publishes a log in order, and returns the number of events once all are acknowledged."""
    shares = _by_user(log.in_order(seed), topic.partitions)
    streams = {
        partition: Stream.of(share, seed, catalog_upfront)
        for partition, share in enumerate(shares)
        if len(share)
    }
    total = sum(map(len, streams.values()))
    turns = -(-total // _EVENTS_PER_TURN)
    keyed = events_per_record == 1 and topic.partitions > 1
    for turn in range(turns):
        for partition, stream in streams.items():
            start, stop = (len(stream) * each // turns for each in (turn, turn + 1))
            if events_per_record == 1:
                # Splitting whole chunks is far quicker than cutting each line from the stream.
                chunks = stream.chunks(start, stop)
                records = BytesIO(b"".join(chunk for chunk, _ in chunks)).readlines()
            else:
                records = [chunk for chunk, _ in stream.chunks(start, stop, events_per_record)]
            topic.publish_all(records, partition, [*map(_key, records)] if keyed else None)
        if on_progress:
            on_progress(total * (turn + 1) // turns, total)
    topic.flush()
    return total


def _by_user(log: Log, partitions: int) -> list[Log]:
    """Splits a log as Kafka's own partitioner would split records keyed by user."""
    if partitions == 1:
        return [log]
    hashes = np.array([murmur2(user.encode()) & 0x7FFFFFFF for user in log.users.to_pylist()])
    partition = (hashes % partitions).astype(np.int16)[log.user]
    return [log.take(partition == number) for number in range(partitions)]


def _key(line: bytes) -> bytes | None:
    user = _decode_owner(line).user
    return None if user is None else user.encode()
