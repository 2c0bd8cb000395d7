"""A recommender's image in a fresh container: confined, metered and logged.

It has no capabilities, no way to gain privileges, no swap, no health check and at most 4,096
threads. A kill for exceeding `--memory` is reported as such. On Docker Engine on Linux it is asked
at its address on an internal network, and otherwise at a port of 127.0.0.1. Its memory is counted
as in `docker stats`, and its output is written to the log when the run ends.
"""

import contextlib
import threading
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import psutil

from data_container.errors import ReplaybenchError
from orchestrator.feeds.broker import Broker
from orchestrator.launch.docker.log import ContainerLog
from orchestrator.launch.docker.relay import published_address, relay_image, run_relay
from orchestrator.launch.docker.sandbox import ENGINE_ERRORS, refusal_of, sandbox
from orchestrator.launch.kafka.in_docker import HOSTNAME
from orchestrator.launch.process import LOOPBACK, exit_error, indented
from orchestrator.launch.resources import MB, UsageSample

PORT = 8000
_LAST_MESSAGES = 100
_LAST_BYTES = 4000


class Container:
    """A running recommender's container, whose exit and usage can be read without waiting.

    Two threads wait on the engine, so that `ended` and `usage` never do.
    """

    def __init__(self, container: Any, network: Any) -> None:
        self._container = container
        self.relay_address: tuple[str, int] | None = None
        self.isolated: bool = network.attrs["Internal"]
        self.image_id: str = container.attrs["Image"]
        self._usage: UsageSample | None = None
        self._recording = threading.Lock()
        self._exited = threading.Event()
        for watch in (self._await_exit, self._follow_stats):
            threading.Thread(target=watch, daemon=True).start()

    def address(self) -> tuple[str, int]:
        if self._container.status != "running":
            raise self._ending()
        if not self.isolated:
            return published_address(self._container, PORT)
        (endpoint,) = self._container.attrs["NetworkSettings"]["Networks"].values()
        return self.relay_address or (endpoint["IPAddress"], PORT)

    def ended(self) -> ReplaybenchError | None:
        return self._ending() if self._exited.is_set() else None

    def usage(self) -> UsageSample | None:
        return self._usage

    def refresh_usage(self) -> None:
        """Asks the engine for the usage now. Unasked, it reports only once a second."""
        with contextlib.suppress(*ENGINE_ERRORS):
            self._record(self._container.stats(stream=False, one_shot=True))

    def log_ending(self) -> str:
        """What may explain a failure of a container that still runs."""
        output = b""
        with contextlib.suppress(*ENGINE_ERRORS):
            self._container.reload()
            output = self._container.logs(tail=_LAST_MESSAGES)
        return f"{self._out_of_memory()}{indented(output[-_LAST_BYTES:])}"

    def _ending(self) -> ReplaybenchError:
        output, state = self.log_ending(), self._container.attrs["State"]
        if state["Running"]:
            return ReplaybenchError("Its container was removed, or the Docker engine stopped.")
        if state["OOMKilled"]:
            return ReplaybenchError(f"The recommender was killed.{output}")
        return exit_error(state["ExitCode"], output)

    def _out_of_memory(self) -> str:
        if not self._container.attrs["State"]["OOMKilled"]:
            return ""
        if limit := self._container.attrs["HostConfig"]["Memory"]:
            return f" It ran out of memory at its limit of {limit / MB:g} MB; raise --memory."
        return " It ran out of memory; give Docker more."

    def _await_exit(self) -> None:
        with contextlib.suppress(*ENGINE_ERRORS):
            self._container.wait()
        self._exited.set()

    def _follow_stats(self) -> None:
        # The SDK lets urllib3's errors through when a stream breaks; `ended` reports the cause.
        with contextlib.suppress(Exception):
            for stats in self._container.stats(decode=True):
                self._record(stats)

    def _record(self, stats: Mapping[str, Any]) -> None:
        with self._recording:
            self._usage = usage_after(self._usage, stats)


def usage_after(before: UsageSample | None, stats: Mapping[str, Any]) -> UsageSample | None:
    """Updates the usage from the engine's statistics.

    Memory is as `docker stats` shows it, without the page cache that could be given back.
    """
    memory = stats["memory_stats"]
    if "usage" not in memory:
        return before
    detail = memory.get("stats", {})
    cache = detail.get("total_inactive_file", detail.get("inactive_file", 0))  # cgroup v1, v2
    memory_mb = max(0, memory["usage"] - cache) / MB
    cpu_s = stats["cpu_stats"]["cpu_usage"]["total_usage"] / 1e9
    before = before or UsageSample(0, 0, 0)
    return UsageSample(max(cpu_s, before.cpu_s), memory_mb, max(memory_mb, before.peak_memory_mb))


@contextlib.contextmanager
def run_container(
    image: str,
    environment: Mapping[str, str],
    cpus: float | None,
    memory_bytes: int | None,
    broker: Broker | None,
    log: Path,
) -> Iterator[Container]:
    """Runs an image on an internal network, unless it must reach a Kafka cluster outside."""
    with sandbox() as box, contextlib.ExitStack() as stack:
        with refusal_of(f"start {image}"):
            isolated = not broker or bool(broker.container)
            network = box.network(internal=isolated)
            relay = relay_image() if isolated and not _is_within_reach(network) else None
            if broker and broker.container:
                network.connect(broker.container, aliases=[HOSTNAME])
            started = box.start(
                image,
                network,
                environment={**environment, "PORT": str(PORT)},
                ports={} if isolated else {PORT: (LOOPBACK, None)},
                nano_cpus=round(cpus * 1e9) if cpus else None,
                mem_limit=memory_bytes,
                memswap_limit=memory_bytes,
                # An image's own probe would take CPU time from the measurement.
                healthcheck={"test": ["NONE"]},
            )
            stack.callback(ContainerLog(started, log).save)
        container = Container(started, network)
        if relay:
            relayed = run_relay(relay, network, *container.address())
            container.relay_address = stack.enter_context(relayed)
        yield container


def _is_within_reach(network: Any) -> bool:
    """Whether the harness can use an internal network's bridge, and so needs no relay.

    It cannot where the engine runs in a virtual machine (Docker Desktop) or without root.
    """
    return f"br-{network.id[:12]}" in psutil.net_if_addrs()
