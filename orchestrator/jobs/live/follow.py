"""Several recommenders on one live stream, each on a thread, so that none holds another back."""

import contextlib
import hashlib
import secrets
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec

from data_container.errors import InputError
from data_container.support.background import quick_thread_switches
from evaluator.store.folder import RunFolder, folder_name
from orchestrator.config.settings import RunSettings
from orchestrator.feeds.broker import Broker
from orchestrator.jobs.live.entries import LiveSource
from orchestrator.jobs.live.job import LiveRun, LiveSettings
from orchestrator.launch.kafka.broker import open_broker
from orchestrator.launch.recommender import Recommender
from orchestrator.runner.execute import Result, execute
from orchestrator.runner.interrupts import interrupts_held
from recommender_env.protocol import with_infinity_as_text


def open_source(
    text: str, client: Mapping[str, Any], scale: tuple[float, float]
) -> tuple[LiveSource, str]:
    """The source, and a name for it that does not depend on the working directory."""
    if not text.startswith("kafka://"):
        from orchestrator.jobs.live.file_source import FileSource

        return FileSource(Path(text), scale), str(Path(text).resolve())
    from orchestrator.jobs.live.kafka_source import KafkaSource

    bootstrap, _, topic = text.removeprefix("kafka://").partition("/")
    if not topic or ":" not in bootstrap:
        raise InputError("Name a broker and a topic, as in kafka://localhost:9092/ratings.")
    with open_broker(bootstrap, client, print) as cluster:
        return KafkaSource(cluster.bootstrap, topic, client, scale), text


def follow_stream(
    source: LiveSource,
    live: LiveSettings,
    recommenders: list[tuple[Recommender, list[str]]],
    settings: RunSettings,
    broker: Broker | None,
    duration_s: float | None,
    on_end: Callable[[Result], None],
) -> list[Result]:
    """Runs until Ctrl-C, the end of the duration, or the failure of every recommender."""
    over = threading.Event()

    def follow(
        recommender: Recommender, command: list[str], folder: RunFolder, job: LiveRun
    ) -> Result:
        stopped = False

        def stop_warming_up(phase: str, done: int, size: int) -> None:
            nonlocal stopped
            if over.is_set() and phase != "test" and not stopped:
                stopped = True
                raise KeyboardInterrupt

        # A topic of the same name may be left from a harness that was killed.
        own = replace(settings, topic=f"replaybench-{folder.path.name}-{secrets.token_hex(2)}")
        into = contextlib.nullcontext(folder)
        on_end(result := execute(job, recommender, own, broker, command, stop_warming_up, into))
        return result

    with contextlib.ExitStack() as stack:
        stack.enter_context(quick_thread_switches())
        followers = []
        for recommender, command in recommenders:
            folder = stack.enter_context(_folder(settings, live, recommender))
            job = LiveRun(source, live, over.is_set)
            job.resume(folder, recommender)
            followers.append((recommender, command, folder, job))
        pool = stack.enter_context(ThreadPoolExecutor(len(recommenders)))
        stack.callback(over.set)
        futures = [pool.submit(follow, *each) for each in followers]
        with contextlib.suppress(KeyboardInterrupt):
            wait(futures, duration_s)
        with interrupts_held():
            over.set()
            wait(futures)
    return [future.result() for future in futures]


@contextlib.contextmanager
def _folder(
    settings: RunSettings, live: LiveSettings, recommender: Recommender
) -> Iterator[RunFolder]:
    """Claims the run's folder, which the same command finds again, and so resumes."""
    params = with_infinity_as_text(dict(recommender.params))
    identity = live.data.fingerprint, recommender.name, params, recommender.seed
    digest = hashlib.sha256(msgspec.json.encode(identity, order="sorted")).hexdigest()[:8]
    with RunFolder.claim(
        settings.runs_dir / f"live-{folder_name(recommender.name)}-{digest}"
    ) as folder:
        yield folder
