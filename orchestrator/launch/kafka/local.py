"""Apache Kafka as one KRaft node on the machine's own Java.

The node starts while the data loads, on free ports of 127.0.0.1, without TLS or SASL, and with a
heap of up to 1 GB. Java's optimising compiler is off, since in a run of a minute or so it takes
more CPU time than it saves. `_JAVA_OPTIONS=-XX:TieredStopAtLevel=4` turns it on for a long one.
"""

import contextlib
import hashlib
import json
import os
import shutil
import subprocess
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from data_container.cache import cache_dir
from data_container.errors import InputError
from orchestrator.feeds.broker import Broker
from orchestrator.launch.kafka.jars import (
    KAFKA_VERSION,
    Say,
    cached,
    classpath,
    find_java,
    run_once,
    scratch,
)
from orchestrator.launch.process import LOOPBACK, free_ports, indented, process_group

CONTROLLER = "CONTROLLER"
_LOG_SETTINGS = Path(__file__).absolute().with_name("kafka-log4j2.properties")
LOG_OPTION = f"-Dlog4j2.configurationFile={_LOG_SETTINGS.as_uri()}"

_CLUSTER_ID = "cmVwbGF5YmVuY2gtbG9jYQ"
_JVM_FLAGS = (
    *("-Xms256m", "-Xmx1g", "-XX:+UseSerialGC", "-XX:-UsePerfData", "-Dlog4j2.disableJmx=true"),
    # The optimising compiler takes more CPU time than it saves in a run of a minute or so.
    "-XX:TieredStopAtLevel=1",
)
_START_TIMEOUT_S = 120


@dataclass(frozen=True)
class Listener:
    name: str
    address: str
    """HOST:PORT that the broker binds."""
    advertised: str
    """HOST:PORT that its clients are sent to."""
    protocol: str = "PLAINTEXT"


def broker_properties(listeners: Sequence[Listener], controller: str, data: str) -> dict[str, str]:
    """All properties of a single node. It talks to itself on the first listener."""
    every = [*listeners, Listener(CONTROLLER, controller, controller)]
    return {
        "process.roles": "broker,controller",
        "node.id": "1",
        "log.dirs": data,
        "controller.quorum.voters": f"1@{controller}",
        "controller.listener.names": CONTROLLER,
        "inter.broker.listener.name": listeners[0].name,
        "listeners": ",".join(f"{each.name}://{each.address}" for each in every),
        "advertised.listeners": ",".join(f"{each.name}://{each.advertised}" for each in listeners),
        "listener.security.protocol.map": ",".join(f"{e.name}:{e.protocol}" for e in every),
        "auto.create.topics.enable": "false",
        # For recommenders that join a group or use transactions.
        "group.initial.rebalance.delay.ms": "0",
        "offsets.topic.num.partitions": "1",
        "offsets.topic.replication.factor": "1",
        "transaction.state.log.num.partitions": "1",
        "transaction.state.log.replication.factor": "1",
        "transaction.state.log.min.isr": "1",
        # A finished run's topic leaves the disk at once.
        "log.segment.delete.delay.ms": "1000",
        # The default reserves 128 MB at start.
        "log.cleaner.dedupe.buffer.size": "2097152",
        # A node is ready only after a heartbeat or two.
        "broker.heartbeat.interval.ms": "100",
        # Or it writes to its disk twice a second, with nothing to record.
        "metadata.max.idle.interval.ms": "0",
        # A lone node has no one to fail over to, so a pause must not fence it.
        "broker.session.timeout.ms": "600000",
        "socket.receive.buffer.bytes": "-1",
        "socket.send.buffer.bytes": "-1",
        "num.network.threads": "2",
        "num.io.threads": "2",
    }


@contextlib.contextmanager
def local_broker(
    say: Say,
    listeners: Sequence[Listener] = (),
    properties: Mapping[str, str] | None = None,
    jvm_options: Sequence[str] = (),
) -> Iterator[Broker]:
    """Runs a broker on a plain loopback address for the block. It is yielded as it starts.

    `listeners`, `properties` and `jvm_options` are added to its own.
    """
    java, version = find_java()
    jars = classpath(say)
    command = [java, *_JVM_FLAGS, LOG_OPTION, "-cp", jars]
    prepared = _prepare(command, version + jars + " ".join(_JVM_FLAGS), say)
    say(f"Starting Apache Kafka {KAFKA_VERSION}")
    command += [f"-XX:SharedArchiveFile={prepared / 'classes.jsa'}", *jvm_options]
    with scratch() as folder:
        shutil.copytree(prepared / "data", folder / "data")
        address = _configure(folder, listeners, properties or {})
        with _running(command, folder) as process:
            yield _broker(address, process, folder)


def _prepare(command: Sequence[str], identity: str, say: Say) -> Path:
    """What makes later starts quick: formatted storage, and the JVM's archive of parsed classes.

    An archive suits only the Java build, classpath and flags that `identity` stands for.
    """

    def build(output: Path) -> None:
        from orchestrator.feeds.kafka import KafkaTopic

        say("Preparing Kafka for this Java; this happens once")
        with scratch() as folder:
            address = _configure(folder, (), {})
            arguments = ["format", f"--cluster-id={_CLUSTER_ID}", "-c", str(folder / "properties")]
            run_once(
                [*command, "kafka.tools.StorageTool", *arguments],
                folder,
                _START_TIMEOUT_S,
                f"Kafka could not format its storage. {_start_remedy()}",
            )
            shutil.copytree(folder / "data", output / "data")
            # A JVM that cannot write or read the archive only starts more slowly.
            archiving = [*command, f"-XX:ArchiveClassesAtExit={output / 'classes.jsa'}"]
            with _running(archiving, folder) as process:
                # The archive holds only the classes that were used.
                with KafkaTopic(_broker(address, process, folder), "first") as topic:
                    topic.publish(b"{}")
                    topic.flush()
                process.terminate()
                try:
                    process.wait(_START_TIMEOUT_S)
                except subprocess.TimeoutExpired:
                    (output / "classes.jsa").unlink(missing_ok=True)

    key = hashlib.sha256(os.fsencode(identity)).hexdigest()[:12]
    return cached(f"prepared-{KAFKA_VERSION}-{key}", build, say)


def _configure(folder: Path, listeners: Sequence[Listener], extra: Mapping[str, str]) -> str:
    address, controller = (f"{LOOPBACK}:{port}" for port in free_ports(2))
    every = [Listener("PLAINTEXT", address, address), *listeners]
    properties = {**broker_properties(every, controller, str(folder / "data")), **extra}
    # Java reads the file as Latin-1 with \u escapes, as JSON writes them.
    lines = (f"{name}={json.dumps(value)[1:-1]}\n" for name, value in properties.items())
    (folder / "properties").write_text("".join(lines))
    return address


def _running(
    java: Sequence[str], folder: Path
) -> contextlib.AbstractContextManager[subprocess.Popen[bytes]]:
    command = [*java, f"-Djava.io.tmpdir={folder}", "kafka.Kafka", str(folder / "properties")]
    # No grace: an orderly shutdown would only save data that is about to be removed.
    return process_group(command, folder / "kafka.log", grace_s=0)


def _broker(address: str, process: subprocess.Popen[bytes], folder: Path) -> Broker:
    log = folder / "kafka.log"
    wait = partial(await_start, log.read_bytes, lambda: process.poll() is not None, _start_remedy())
    return Broker(address, address, {}, await_start=wait)


def await_start(
    read_log: Callable[[], bytes],
    has_exited: Callable[[], bool],
    remedy: str,
    every_s: float = 0.01,
) -> None:
    """Waits until a broker's log says that it has started."""
    deadline = time.monotonic() + _START_TIMEOUT_S
    while b"Kafka Server started" not in read_log():
        if (exited := has_exited()) or time.monotonic() > deadline:
            what = "exited while starting" if exited else f"took over {_START_TIMEOUT_S} s"
            ending = indented(read_log()[-4000:])
            raise InputError(f"Kafka {what}. {remedy} Its log ends:{ending}")
        time.sleep(every_s)


def _start_remedy() -> str:
    return f"Check free memory and disk; if its files are damaged, delete {cache_dir() / 'kafka'}."
