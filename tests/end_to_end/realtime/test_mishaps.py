"""Real processes that die, pause or run out of room: a right result, or one marked as not."""

import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import struct
import subprocess
import sys
import threading
from functools import partial

import psutil
import pytest

from data_container.load import load
from evaluator.dashboard.app import create_app
from evaluator.plan.build import make_plan
from evaluator.plan.settings import Pace, PlanSettings
from evaluator.scoring.answers import ANSWER_COLUMNS
from evaluator.store.folder import REQUESTS, TIMELINE, RunFolder
from evaluator.store.requests import SCHEMA
from evaluator.store.run import ANSWERS, open_run
from evaluator.store.summarize import summarize
from orchestrator.config.settings import RunSettings, Timeouts
from orchestrator.jobs.scored import ScoredRun
from orchestrator.launch.kafka.broker import open_broker
from orchestrator.launch.process import free_ports, process_group
from orchestrator.launch.recommender import Recommender
from orchestrator.runner.execute import execute
from tests.support.kafka import eventually, is_gone, quiet
from tests.support.running import COMMAND, cli_json, run, run_service, small_plan
from tests.support.services import Handler, Scripted, over_http

PACED = Pace(rate=100, deadline_ms=1000)
either_mode = pytest.mark.parametrize("pace", [None, PACED], ids=["lockstep", "paced"])
MODEL = """
import time
from recommender_env.models.bias import Bias

class Unhurried(Bias):
    def predict(self, user, items):
        time.sleep(0.002)
        return super().predict(user, items)
"""
SAVING_OFTEN = """
import runpy
from orchestrator.runner import recorder

recorder._CHECKPOINT_EVERY_S, recorder._CHECKPOINT_SHARE = 0.1, 1
runpy.run_module("orchestrator", run_name="__main__")
"""


@pytest.fixture(scope="module")
def plan():
    return make_plan(load("sample:4k"), PlanSettings(group_count=0, tasks=("predict",)))


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    (path := tmp_path_factory.mktemp("model") / "model.py").write_text(MODEL)
    return f"{path}:Unhurried"


@pytest.fixture(scope="module")
def right(plan, model, tmp_path_factory):
    return run(plan, model, tmp_path_factory.mktemp("runs")).summary["metrics"]


def run_into(mishap, plan, recommender, runs_dir, pace=None, broker=None, stall_s=5):
    """`mishap` happens once, on a thread, in the middle of the test period."""
    thread = threading.Thread(target=mishap)

    def on_progress(phase, done, total):
        if phase == "test" and 0 < done < total and thread.ident is None:
            thread.start()

    settings = RunSettings(runs_dir, timeouts=Timeouts(stall_s=stall_s))
    configured = Recommender.parse(recommender, "http")
    result = execute(ScoredRun(plan, pace), configured, settings, broker, (), on_progress)
    thread.join()
    folder = RunFolder(result.folder)
    assert folder.manifest().status == folder.summary()["status"] == result.summary["status"]
    assert folder.table(REQUESTS).num_rows == result.summary["requests"]["sent"]
    return result.summary


def child_running(word):
    (found,) = (p for p in psutil.Process().children(True) if word in " ".join(p.cmdline()))
    return found


def assert_not_ranked(summary, cause):
    assert (summary["status"], summary["valid"]) == ("failed", False)
    assert cause in summary["reason"]
    assert set(summary["metrics"]["user"].values()) == {None}


@either_mode
def test_a_killed_recommender(pace, plan, model, tmp_path):
    summary = run_into(lambda: child_running(model).kill(), plan, model, tmp_path, pace)
    assert_not_ranked(summary, "ended by signal 9")


@either_mode
def test_a_paused_recommender(pace, plan, model, right, tmp_path):
    def pause():
        process = child_running(model)
        process.suspend()
        threading.Event().wait(1.5)
        process.resume()

    summary = run_into(pause, plan, model, tmp_path, pace, stall_s=30)
    assert summary["status"] == "complete"
    assert summary["latency_ms"]["max"] >= 1000
    if pace:
        assert summary["requests"]["late"] >= 40
        assert summary["metrics"]["user"]["rmse"] > right["user"]["rmse"]
    else:
        assert summary["metrics"] == right


@either_mode
def test_a_restarted_recommender(pace, plan, model, tmp_path):
    (port,) = free_ports(1)
    serve = partial(
        process_group, [*COMMAND, "serve", model, "--port", str(port)], tmp_path / "log"
    )
    with contextlib.ExitStack() as stack:
        first = stack.enter_context(serve())

        def restart():
            first.kill()
            first.wait()
            stack.enter_context(serve())

        summary = run_into(restart, plan, f"http://127.0.0.1:{port}", tmp_path, pace, stall_s=30)
    assert_not_ranked(summary, "has restarted")


@either_mode
@pytest.mark.parametrize("comes_back", [True, False])
def test_a_killed_broker(comes_back, pace, plan, model, right, tmp_path, kafka_installed):
    with contextlib.ExitStack() as stack:
        before = set(psutil.Process().children())
        broker = stack.enter_context(open_broker("local", {}, quiet))
        (java,) = (p for p in set(psutil.Process().children()) - before if p.name() == "java")
        command = java.cmdline()

        def crash():
            java.kill()
            eventually(lambda: java.status() == psutil.STATUS_ZOMBIE)
            if comes_back:
                timeout = "broker.session.timeout.ms=3000"
                stack.enter_context(
                    process_group([*command, "--override", timeout], tmp_path / "log")
                )

        # A paced run has published its last event by the time that the first one fails.
        stall_s = 60 if comes_back else 5 if pace else 3
        summary = run_into(crash, plan, model, tmp_path, pace, broker, stall_s)
    if not comes_back:
        assert_not_ranked(summary, "did not take events" if pace else "")
    elif pace:
        assert (summary["status"], summary["valid"]) == ("complete", False)
        assert summary["invalid"].startswith("Kafka held events up for")
    else:
        assert (summary["reason"], summary["metrics"]) == (None, right)


@either_mode
def test_reset_connections(pace, tmp_path):
    class Resets(Handler):
        def reply(self, status, body):
            if len(self.server.service.calls) % 17 or "st" in self.path or "train" in self.path:
                return super().reply(status, body)
            self.close_connection = True
            linger = struct.pack("ii", 1, 0)
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, linger)
            self.rfile.close()
            self.connection.close()

    plan, serve = small_plan(tasks=("predict",)), partial(over_http, handler=Resets)
    sound = run_service(plan, in_step := Scripted(), tmp_path).summary
    summary = run_service(plan, service := Scripted(), tmp_path, serve, pace=pace).summary
    if summary["status"] == "complete":
        assert service.log == in_step.log
        assert summary["metrics"]["user"]["rmse"] >= sound["metrics"]["user"]["rmse"]
    else:
        assert_not_ranked(summary, "events were published")


@pytest.fixture
def small_disk(tmp_path):
    (disk := tmp_path / "disk").mkdir()
    mount = ["mount", "-t", "tmpfs", "-o", "size=1m", "tmpfs", disk]
    if not shutil.which("mount") or subprocess.run(mount, capture_output=True).returncode:
        pytest.skip("This user cannot mount a tmpfs")
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)


@either_mode
def test_a_disk_that_fills_during_a_run(pace, plan, model, small_disk):
    def fill(phase, done, total):
        if phase == "test" and not filler.exists():
            with pytest.raises(OSError, match="No space left"):
                filler.write_bytes(bytes(2**20))

    filler, runs = small_disk / "filler", small_disk / "runs"
    configured = Recommender.parse(model, "http")
    result = execute(ScoredRun(plan, pace), configured, RunSettings(runs), on_progress=fill)
    assert_not_ranked(result.summary, "No space left on device")
    assert open_run(result.folder).state in ("partial", "failed")
    assert not [file for file in result.folder.iterdir() if "draft" in file.name]


def test_results_that_are_too_large_to_write(tmp_path):
    def with_little_room():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    arguments = ["run", "sample:4k", "-r", "popular", "--runs-dir", tmp_path]
    (summary,) = cli_json(*arguments, status=1, preexec_fn=with_little_room)
    assert_not_ranked(summary, "Cannot write")
    (path,) = tmp_path.iterdir()
    assert RunFolder(path).manifest().status == "failed"
    assert not [file for file in path.iterdir() if "draft" in file.name or file.name == REQUESTS]


@contextlib.contextmanager
def harness_of(command, runs_dir, **options):
    with subprocess.Popen(
        [*command, "--runs-dir", runs_dir, "--json"], stdout=subprocess.PIPE, **options
    ) as harness:
        try:
            yield harness
        finally:
            harness.kill()


def stop(harness, how, with_children=False):
    """Its output, once all that it started has ended too."""
    children = psutil.Process(harness.pid).children(recursive=with_children)
    if with_children:
        harness.send_signal(signal.SIGSTOP)
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
    harness.send_signal(how)
    output = harness.communicate()[0]
    eventually(lambda: all(map(is_gone, children)), 60)
    return output


@pytest.mark.parametrize(
    ("how", "with_children"),
    [(signal.SIGKILL, False), (signal.SIGKILL, True), (signal.SIGINT, False)],
)
def test_a_harness_that_is_stopped_in_a_paced_run(how, with_children, tmp_path):
    def counted():
        """The timeline's count of requests at the sample before its last."""
        timelines = [RunFolder(path.parent) for path in runs.glob(f"*/{TIMELINE}")]
        return sum(sum(each.table(TIMELINE)["requests"][-2:-1].to_pylist()) for each in timelines)

    runs, scratch = tmp_path / "runs", tmp_path / "scratch"
    scratch.mkdir()
    command = [*COMMAND, "run", "sample", "-r", "random", "--rate", "50", "--deadline", "30s"]
    with harness_of(command, runs, env=os.environ | {"TMPDIR": str(scratch)}) as harness:
        eventually(counted)
        at_least, output = counted(), stop(harness, how, with_children)
    (path,) = runs.iterdir()
    if with_children:
        with (path / ANSWERS).open("ab") as journal:
            journal.write(b'{"id":')
    files = set(path.iterdir())
    requests = (kept := open_run(path)).folder.table(REQUESTS)
    assert set(path.iterdir()) == files
    if not with_children:
        assert RunFolder(path).table(REQUESTS) == requests and not list(path.glob("journal*"))
    assert (kept.state, kept.summary["valid"]) == ("partial", False)
    assert kept.summary["requests"]["sent"] == requests.num_rows >= at_least
    assert set(kept.summary["metrics"]["user"].values()) == {None}
    assert set(requests["outcome"].to_pylist()) == {"ok"}
    whole = make_plan(load("sample"), kept.manifest.plan.settings)
    expected = whole.truth.beside(whole.schedule.requests, requests.select([*ANSWER_COLUMNS]))
    for metric in ("ndcg@10", "recall@10", "catalog_coverage@10"):
        right = summarize(kept.manifest, expected).partial_metrics["user"][metric]
        assert kept.summary.partial_metrics["user"][metric] == right
    if with_children:
        assert kept.summary.partial_metrics["user"]["already_rated@10"] is None
        expected = expected.select([*SCHEMA.names]).drop_columns("already_rated")
    assert requests.select(expected.column_names).to_pylist() == expected.to_pylist()
    client, first = create_app(runs).test_client(), requests["id"][0].as_py()
    for page in ("accuracy", "speed", "requests", f"requests/{first}"):
        assert client.get(f"/runs/{kept.id}/{page}").status_code == 200
    assert list(scratch.iterdir()) == []
    if how == signal.SIGINT:
        assert json.loads(output)[0]["requests"]["sent"] == requests.num_rows


@pytest.mark.parametrize("goal", [["--rate", "200"], ["--find-capacity", "p50<5000"]])
def test_a_harness_that_is_killed_in_a_load(goal, tmp_path):
    def saved():
        summaries = [RunFolder(path.parent).summary() for path in tmp_path.glob("*/metrics.json")]
        return any(s.requests.sent or (s.capacity and s.capacity.trials) for s in summaries)

    command = [sys.executable, "-c", SAVING_OFTEN, "load", "sample:4k", "-r", "popular", *goal]
    command += ["--duration", "1h" if "--rate" in goal else "1"]
    with harness_of(command, tmp_path) as harness:
        eventually(saved)
        stop(harness, signal.SIGKILL)
    (kept,) = map(open_run, tmp_path.iterdir())
    assert (kept.state, kept.summary["valid"], kept.summary["failures"]) == ("partial", False, {})
    if "--rate" in goal:
        assert 0 < kept.summary["throughput"]["requests_per_s"] <= 201
    else:
        assert kept.summary["capacity"]["rate"] is None


@pytest.mark.parametrize(("transport", "through_kafka"), [("http", True), ("zmq", False)])
def test_several_rates_give_a_run_each(transport, through_kafka, tmp_path, kafka_broker):
    arguments = ["run", "sample:4k", "-r", "popular", "--rate", "150,300", "--deadline", "5s"]
    arguments += ["--transport", transport, "--runs-dir", tmp_path]
    slow, fast = cli_json(*arguments, *(["--kafka", kafka_broker.bootstrap] * through_kafka))
    assert [each["pace"]["rate"] for each in (slow, fast)] == [150, 300]
    for summary in (slow, fast):
        assert (summary["valid"], summary["failures"]) == (True, {})
        assert summary["metrics"]["user"]["ndcg@10"] > 0
        assert summary["staleness"]["events"]["p99"] is not None
