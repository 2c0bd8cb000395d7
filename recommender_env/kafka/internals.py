"""All that uses kafka-python's internals. `test_kafka_internals.py` watches a workaround."""

import socket
from collections.abc import Iterator
from selectors import PollSelector
from typing import Any

from kafka.errors import CorruptRecordError, KafkaConnectionError
from kafka.net.compat import KafkaNetClient
from kafka.net.selector import NetworkSelector
from kafka.protocol.consumer import FetchRequest
from kafka.protocol.metadata import MetadataRequest
from kafka.record import MemoryRecords

RETRY_BACKOFF_MS = 20


class _InlineLoop(NetworkSelector):  # type: ignore[misc]
    """A network loop without a thread, for a consumer that does the network's work itself.

    kafka-python's own I/O thread costs four hand-overs a fetch, and a fetch that lands between
    two of them makes `poll` sleep for a whole retry backoff.
    """

    def start(self) -> None:
        pass

    def wakeup(self) -> None:
        pass


def network_client(inline: bool, **config: Any) -> Any:
    """kafka-python's connection layer, kept from creating the topics that it asks about."""
    loop = _InlineLoop if inline else NetworkSelector
    client = KafkaNetClient(loop(selector=PollSelector, slow_task_threshold_secs=0), **config)
    # Version 3.0.13 accepts these keywords, but never passes them on.
    client.cluster.config.update(allow_auto_create_topics=False, retry_backoff_ms=RETRY_BACKOFF_MS)
    return client


def ask_for_brokers(client: Any, node: Any) -> Any:
    """Asks one node for the cluster's brokers, and returns the future of its answer."""
    return client.send(node.node_id, MetadataRequest(topics=[]))


def fetch_directly(consumer: Any, partition: Any) -> Iterator[list[Any]]:
    """Yields the records of one fetch after another, for as long as all goes well.

    It blocks on the consumer's own connection, at a fraction of what `poll` costs, which a
    lockstep run pays at every step. Any trouble, such as a new leader, is left to `poll`.
    """
    manager = consumer._manager
    connection = manager._conns.get(manager.cluster.leader_for_partition(partition))
    if not connection or not connection.connected or connection.in_flight_requests:
        return
    wanted = FetchRequest.FetchTopic.FetchPartition(
        partition=partition.partition,
        fetch_offset=consumer.position(partition),
        partition_max_bytes=consumer.config["max_partition_fetch_bytes"],
    )
    request = FetchRequest(
        max_wait_ms=consumer.config["fetch_max_wait_ms"],
        min_bytes=1,
        topics=[FetchRequest.FetchTopic(topic=partition.topic, partitions=[wanted])],
        max_version=11,  # Later ones take longer to encode, and add nothing that is used here.
    )
    request.API_VERSION = connection.broker_version_data.api_version(request)
    peer = connection.transport._sock
    peer.settimeout(consumer.config["request_timeout_ms"] / 1000)
    try:
        while topics := _exchange(peer, connection.parser, request).responses:
            (answer,) = topics[0].partitions
            if answer.error_code:
                break
            records = _records_from(wanted.fetch_offset, answer.records)
            wanted.fetch_offset += len(records)
            yield records
        peer.setblocking(False)
    except OSError as error:
        connection.close(KafkaConnectionError(error))
    consumer.seek(partition, wanted.fetch_offset)


def _exchange(peer: socket.socket, parser: Any, request: Any) -> Any:
    parser.send_request(request)
    peer.sendall(parser.send_bytes())
    while received := peer.recv(1 << 16):
        for _, response in parser.receive_bytes(received):
            return response
    raise ConnectionResetError


def _records_from(offset: int, fetched: bytes) -> list[Any]:
    """The fetched records from this offset on. The first batch may begin before it."""
    records: list[Any] = []
    for batch in iter(MemoryRecords(fetched).next_batch, None):
        if not batch.validate_crc():
            raise CorruptRecordError(f"The batch at offset {batch.base_offset} is damaged.")
        records += [record for record in batch if record.offset >= offset]
    return records
