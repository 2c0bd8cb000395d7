"""Starts or reaches a recommender, and connects a client to it."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any, Self
from urllib.parse import urlsplit

import msgspec
import psutil

from data_container.errors import ReplaybenchError
from orchestrator.clients import Client
from orchestrator.clients.access import Access
from orchestrator.clients.replicas import Replicas
from orchestrator.config.settings import Transport
from orchestrator.feeds.broker import Broker
from orchestrator.feeds.lifecycle import Lifecycle
from orchestrator.launch.output.spool import spool_for
from orchestrator.launch.process import LOOPBACK, exit_error, free_ports, process_group
from orchestrator.launch.recommender import BETWEEN_REPLICAS, Recommender
from orchestrator.launch.resources import TreeMeter, UsageSample
from orchestrator.replay.replies import NeverAnswered, RunFailed
from recommender_env.kafka.settings import ENVIRONMENT_VARIABLE
from recommender_env.llm import KEY_VARIABLE
from recommender_env.sdk.model_spec import ModelSpec

_LAUNCH_PATIENCE_S = 60.0
_ADDRESS_PATIENCE_S = 5.0


@dataclass(frozen=True)
class Running:
    client: Client
    patience_s: float = _LAUNCH_PATIENCE_S
    """How long it may take to come up, unless the user says otherwise."""
    ended: Callable[[], ReplaybenchError | None] = lambda: None
    """Says how the recommender ended, if it has."""
    doubt: Callable[[], str | None] = lambda: None
    """Says why its scores cannot be trusted, if that has come to light."""
    usage: Callable[[], UsageSample | None] = lambda: None
    refresh_usage: Callable[[], None] = lambda: None
    """Brings `usage` up to this moment. Too slow for use while anything is being timed."""
    processes: Callable[[], set[psutil.Process]] = set
    """Those that were started for it on this machine, outside any container."""
    image_id: str | None = None
    confinement: Mapping[str, str] = field(default_factory=dict)
    """The limits that only the launch could settle."""
    broker: Broker | None = None
    """The broker, with the address at which this recommender finds it."""
    lifecycle: Lifecycle = field(default_factory=Lifecycle)
    connect: Callable[[], Client] | None = None
    """Makes another client, in any process. None where only `client` can talk to it."""

    @classmethod
    def at(cls, address: str, access: Access | None = None, **more: Any) -> Self:
        """Connects to a recommender that speaks the protocol at an address."""
        new_client = partial(connect, address, access)
        return cls(new_client(), connect=new_client, **more)


@contextlib.contextmanager
def launch(recommender: Recommender, log: Path, broker: Broker | None) -> Iterator[Running]:
    environment = _environment(recommender, broker)
    with contextlib.ExitStack() as stack:
        if recommender.has_adapter:
            running = _adapted(recommender.target, recommender.access)
        elif recommender.kind == "address":
            address, access = recommender.target, recommender.access
            running = Running.at(address, access, patience_s=_ADDRESS_PATIENCE_S)
        elif recommender.kind == "service":
            running = _described(recommender.target, recommender.access)
        elif recommender.kind == "image":
            running = stack.enter_context(_container(recommender, log, environment, broker))
        elif recommender.kind == "command":
            command = ["/bin/sh", "-c", recommender.target]
            inherited = _withheld(broker) | environment
            running = stack.enter_context(
                _child(command, recommender.transport, log, inherited, reaped=psutil.LINUX)
            )
        elif recommender.transport == "inprocess":
            from orchestrator.launch.in_process import in_process

            spec = ModelSpec.parse(recommender.target, recommender.model_class)
            # A built-in prints a few tracebacks at most, so its log needs no process to cap it.
            is_quiet = recommender.is_built_in and not spec.strategy
            output = log if is_quiet else stack.enter_context(spool_for(log)).path
            client = stack.enter_context(in_process(spec, output, environment))
            running = Running(client)
        else:
            # -P: a file in the working directory must not hide a module that the SDK imports.
            command = [sys.executable, "-uP", "-m", "recommender_env", recommender.target]
            # Or a model that walks a set of ids would score differently each time.
            environment = {"PYTHONHASHSEED": str(recommender.seed % 2**32), **environment}
            running = stack.enter_context(_child(command, recommender.transport, log, environment))
        stack.callback(running.client.close)
        yield replace(running, broker=running.broker or broker)


def _environment(recommender: Recommender, broker: Broker | None) -> dict[str, str]:
    """Gives its variables. Kafka's login goes to an image or command only if the user says so."""
    given, variable = recommender.environment, ENVIRONMENT_VARIABLE
    environment = {name: value for name, value in given.items() if value is not None}
    if broker and broker.client and (recommender.kind == "model" or variable in given):
        environment.setdefault(variable, msgspec.json.encode(broker.client).decode())
    return environment


def _withheld(broker: Broker | None) -> dict[str, None]:
    """The harness's own variables that hold Kafka's login or a language model's key."""
    client = broker.client if broker else {}
    passwords = {value for setting, value in client.items() if setting.endswith("password")}
    holders = [name for name, value in os.environ.items() if value and value in passwords]
    return dict.fromkeys([ENVIRONMENT_VARIABLE, KEY_VARIABLE, *holders])


def _described(file: str, access: Access) -> Running:
    """A service that is already up, and is asked through its own API."""
    from orchestrator.adapters.service.client import ServiceClient
    from orchestrator.adapters.service.description import read_description
    from orchestrator.adapters.service.lifecycle import ServiceLifecycle

    description = read_description(file)
    client = ServiceClient(description, access)
    lifecycle = ServiceLifecycle(description, client)
    another = partial(ServiceClient.joining, description, access, client.run_values)
    return Running(
        client,
        _ADDRESS_PATIENCE_S,
        doubt=lambda: lifecycle.doubt,
        lifecycle=lifecycle,
        connect=another,
    )


def _adapted(address: str, access: Access) -> Running:
    """A recommender that is already up, behind the adapter that the address's scheme names."""
    from orchestrator.adapters.idomaar.engine import Engine
    from orchestrator.adapters.idomaar.trained import HttpEngine, ZmqEngine
    from orchestrator.adapters.newsreel import NewsreelEngine

    engines: dict[str, Callable[[str, Access], Engine]] = {
        "idomaar+http": HttpEngine,
        "idomaar+tcp": ZmqEngine,
        "newsreel+http": NewsreelEngine,
    }
    scheme = urlsplit(address).scheme.replace("https", "http")
    engine = engines[scheme](address.partition("+")[2], access)
    return Running(
        engine, _ADDRESS_PATIENCE_S, doubt=lambda: engine.earlier_runs.doubt, lifecycle=engine
    )


def connect(address: str, access: Access | None = None) -> Client:
    """A client for a recommender that speaks the protocol, over HTTP or 0MQ."""
    if len(addresses := BETWEEN_REPLICAS.split(address)) > 1:
        return Replicas([connect(each, access) for each in addresses])
    if address.lower().startswith("tcp://"):
        from orchestrator.clients.zeromq import ZmqClient

        return ZmqClient(f"tcp://{urlsplit(address).netloc}")
    from orchestrator.clients.http import HttpClient

    return HttpClient(address, access)


def local_address(transport: Transport, port: int, host: str = LOOPBACK) -> str:
    return f"{'tcp' if transport == 'zmq' else 'http'}://{host}:{port}"


@contextlib.contextmanager
def _child(
    command: Sequence[str],
    transport: Transport,
    log: Path,
    environment: Mapping[str, str | None],
    reaped: bool = False,
) -> Iterator[Running]:
    (port,) = free_ports(1)
    environment = {**environment, "PORT": str(port), "TRANSPORT": transport}
    with (
        spool_for(log) as output,
        process_group(command, output.path, environment, reaped=reaped) as process,
        _explaining(f"{transport} on {LOOPBACK}:$PORT", output.last_lines),
    ):

        def ended() -> ReplaybenchError | None:
            status = process.poll()
            return None if status is None else exit_error(status, output.last_lines())

        address = local_address(transport, port)
        meter = TreeMeter(process.pid, is_reaper=reaped)
        yield Running.at(address, ended=ended, usage=meter.usage, processes=meter.processes)


@contextlib.contextmanager
def _container(
    recommender: Recommender, log: Path, environment: Mapping[str, str], broker: Broker | None
) -> Iterator[Running]:
    from orchestrator.launch.docker.container import PORT, run_container
    from orchestrator.launch.docker.relay import IMAGE as RELAY_IMAGE
    from orchestrator.launch.kafka.in_docker import INNER_BOOTSTRAP

    transport, cpus, memory = recommender.transport, recommender.cpus, recommender.memory_bytes
    environment = {**environment, "TRANSPORT": transport}
    if broker and broker.container:
        broker = replace(broker, recommender_bootstrap=INNER_BOOTSTRAP)
    with (
        run_container(recommender.target, environment, cpus, memory, broker, log) as container,
        _explaining(f"{transport} on 0.0.0.0:$PORT ({PORT})", container.log_ending),
    ):
        host, port = container.address()
        confinement = {"network": "isolated" if container.isolated else "open"}
        yield Running.at(
            local_address(transport, port, host),
            ended=container.ended,
            usage=container.usage,
            refresh_usage=container.refresh_usage,
            image_id=container.image_id,
            confinement=confinement | ({"relay": RELAY_IMAGE} if container.relay_address else {}),
            broker=broker,
        )


@contextlib.contextmanager
def _explaining(expected: str, log_ending: Callable[[], str]) -> Iterator[None]:
    """Adds what only the launcher knows to a failure of the conversation."""
    try:
        yield
    except NeverAnswered as failure:
        raise RunFailed(
            f"{failure.cause} It must serve {expected}. "
            f"If it is slow to start, allow more with --startup-timeout.{log_ending()}"
        ) from None
    except RunFailed as failure:
        raise RunFailed(f"{failure}{log_ending()}") from None
