"""The Docker engine: its images, and containers and networks that never outlive the harness.

The engine is the one that `DOCKER_HOST` or the current Docker context names.
"""

import contextlib
import secrets
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar
from urllib.parse import urlsplit

import docker
from docker.errors import APIError, DockerException, ImageNotFound, NotFound

from data_container.errors import InputError
from orchestrator.launch.process import is_loopback, on_harness_death

LABEL = "replaybench.sandbox"
ENGINE_ERRORS = (DockerException, OSError)

# The engine's default driver may keep no log, or one without a bound.
_LOG = {"type": "json-file", "config": {"max-size": "20m", "max-file": "2"}}
_MOST_THREADS = 4096

Result = TypeVar("Result")


def connect_engine() -> Any:
    """A client of the engine that `DOCKER_HOST` or the current Docker context names."""
    try:
        engine = docker.from_env()
    except (*ENGINE_ERRORS, ValueError) as error:
        raise InputError(
            f"No Docker engine answers ({_root_cause(error)}). Start Docker, and check that "
            "`docker info` works for this user."
        ) from None
    # The SDK calls a Unix socket localhost.
    if not is_loopback(urlsplit(engine.api.base_url).hostname or ""):
        raise InputError(
            "The Docker engine is on another machine, where its containers cannot be reached. "
            "Run replaybench on that machine, or unset DOCKER_HOST."
        )
    return engine


def find_image(name: str, say: Callable[[str], None]) -> str:
    """The id of an image, which is pulled if the engine does not have it."""
    with contextlib.closing(connect_engine()) as engine:
        try:
            try:
                return str(engine.images.get(name).id)
            except ImageNotFound:
                say(f"Pulling {name}")
            for step in engine.api.pull(name, stream=True, decode=True):
                if "error" in step:
                    raise DockerException(step["error"])
            return str(engine.images.get(name).id)
        except ENGINE_ERRORS as error:
            raise InputError(
                f"Docker has no image {name}, and cannot pull it ({_root_cause(error)}). "
                "Check the name, build it with `docker build -t`, or `docker login`."
            ) from None


class Sandbox:
    """Creates containers and networks under one label, by which they are all removed."""

    def __init__(self, engine: Any) -> None:
        self.engine = engine
        self.name = f"replaybench-{secrets.token_hex(6)}"

    def network(self, *, internal: bool) -> Any:
        create, labels = self.engine.networks.create, {LABEL: self.name}
        return _to_the_end(lambda: create(self.name, internal=internal, labels=labels))

    def start(self, image: str, network: Any, **options: Any) -> Any:
        """Start a container with no mounts and no privileges."""
        container = _to_the_end(
            lambda: self.engine.containers.create(
                image,
                name=self.name,
                labels={LABEL: self.name},
                network=network.id,
                cap_drop=["ALL"],
                security_opt=["no-new-privileges"],
                pids_limit=_MOST_THREADS,
                log_config=_LOG,
                use_config_proxy=False,
                **options,
            )
        )
        container.start()
        container.reload()
        return container


@contextlib.contextmanager
def sandbox() -> Iterator[Sandbox]:
    # Twice, since the engine may still be creating something when the harness dies.
    script = '"$@"; sleep 1; "$@"'
    with contextlib.closing(connect_engine()) as engine:
        box = Sandbox(engine)
        with on_harness_death(script, sys.executable, "-Pm", __name__, box.name):
            try:
                yield box
            finally:
                with refusal_of(f"remove what is labelled {LABEL}={box.name}"):
                    _to_the_end(lambda: _remove(engine, box.name))


@contextlib.contextmanager
def refusal_of(action: str) -> Iterator[None]:
    try:
        yield
    except ENGINE_ERRORS as error:
        raise InputError(f"Docker could not {action}: {_root_cause(error)}") from None


def _to_the_end(call: Callable[[], Result]) -> Result:
    """Makes a call that Ctrl-C waits for, so that the engine does not finish it unobserved."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(call).result()


def _remove(engine: Any, name: str) -> None:
    ours = {"label": f"{LABEL}={name}"}
    for container in engine.api.containers(all=True, filters=ours):
        with contextlib.suppress(NotFound):
            engine.api.remove_container(container["Id"], v=True, force=True)
    for network in engine.networks.list(filters=ours, greedy=True):
        for guest in network.attrs["Containers"]:
            with contextlib.suppress(APIError):
                network.disconnect(guest, force=True)
        network.remove()


def _root_cause(error: BaseException) -> str:
    if isinstance(error, APIError):
        return str(error.explanation)
    while inner := error.__cause__ or error.__context__:
        if isinstance(inner, APIError):
            break
        error = inner
    return getattr(error, "strerror", None) or str(error)


if __name__ == "__main__":
    _remove(connect_engine(), sys.argv[1])
