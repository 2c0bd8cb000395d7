"""Apache Kafka as one KRaft node in its official image, for the host and for containers.

The host reaches it on a free port of 127.0.0.1. For a run of `docker://IMAGE` it joins that
container's network, where it is `kafka:19092`.
"""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

from orchestrator.feeds.broker import Broker
from orchestrator.launch.docker.sandbox import find_image, refusal_of, sandbox
from orchestrator.launch.kafka.jars import KAFKA_VERSION, Say
from orchestrator.launch.kafka.local import Listener, await_start, broker_properties
from orchestrator.launch.process import LOOPBACK, free_ports

IMAGE = f"apache/kafka:{KAFKA_VERSION}"
HOSTNAME = "kafka"
INNER_BOOTSTRAP = f"{HOSTNAME}:19092"
"""The broker's address on any Docker network that it has joined."""

_HOST_PORT = 9092


def environment(published_port: int) -> dict[str, str]:
    listeners = [
        Listener("CONTAINERS", ":19092", INNER_BOOTSTRAP),
        Listener("HOST", f":{_HOST_PORT}", f"{LOOPBACK}:{published_port}"),
    ]
    properties = broker_properties(listeners, f"{LOOPBACK}:9093", "/tmp/kafka-data")
    return {f"KAFKA_{name.upper().replace('.', '_')}": value for name, value in properties.items()}


@contextlib.contextmanager
def docker_broker(say: Say) -> Iterator[Broker]:
    """Runs a broker on a loopback address for the block. It is yielded as it starts."""
    image = find_image(IMAGE, say)
    say(f"Starting {IMAGE}")
    (port,) = free_ports(1)
    with sandbox() as box:
        with refusal_of(f"start {IMAGE}"):
            container = box.start(
                image,
                box.network(internal=False),
                hostname=HOSTNAME,
                environment=environment(port),
                ports={_HOST_PORT: (LOOPBACK, port)},
            )
        address = f"{LOOPBACK}:{port}"
        yield Broker(address, address, {}, container.id, partial(_await_start, container))


@refusal_of(f"start {IMAGE}")
def _await_start(container: Any) -> None:
    def has_exited() -> bool:
        container.reload()
        return bool(container.status != "running")

    await_start(container.logs, has_exited, "Check Docker's free memory and disk.", every_s=0.2)
