import json
import subprocess
from collections import Counter
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from kafka import KafkaConsumer, TopicPartition
from kafka.partitioner import murmur2
from scipy import stats

from evaluator.plan.settings import Pace
from evaluator.report.load_report import load_sections
from evaluator.scoring.histogram import Histogram, LoadTimings
from evaluator.scoring.latency import Distribution
from evaluator.store.manifest import Manifest
from orchestrator.cli.exit_status import exit_status
from orchestrator.config.settings import Objective, RunSettings
from orchestrator.jobs.load.capacity import CapacitySearch
from orchestrator.jobs.load.job import LoadRun
from orchestrator.launch.recommender import Recommender
from orchestrator.replay.load_generator import LoadGenerator
from orchestrator.replay.requests import encode_requests
from orchestrator.runner.execute import Result, execute
from orchestrator.runner.recorder import Recorder
from tests.support.running import COMMAND, cli, cli_json, small_plan
from tests.support.services import Scripted, over_http
from tests.support.simulation import Simulation


def loaded(simulation, duration_s, **pace):
    schedule, timings = small_plan(tasks=("recommend",)).schedule, LoadTimings()
    load = LoadGenerator(encode_requests(schedule), simulation.session, simulation.progress, seed=0)
    load.apply(Pace(**{"deadline_ms": 10_000} | pace), duration_s, timings)
    return timings


class Empty(Scripted):
    def recommend(self, _):
        return {"items": []}


def searched(simulation, bound_ms=100, connections=64, status="complete"):
    """The summary of a capacity search, and what its report says of it."""
    plan = small_plan(tasks=("recommend",))
    pace = Pace(deadline_ms=2 * bound_ms, connections=connections)
    search = CapacitySearch(plan, pace, 10, Objective("p99", bound_ms))
    manifest = Manifest(
        **dict.fromkeys(["id", "recommender", "started", "transport"], ""),
        **{name: {} for name in ("settings", "versions", "machine")},
        **search.manifest_fields(),
        command=[],
        status=status,
    )
    load = LoadGenerator(
        encode_requests(plan.schedule), simulation.session, simulation.progress, seed=0
    )
    search._apply(SimpleNamespace(**vars(simulation), manifest=manifest), load)
    summary, _ = search.results(Recorder(Mock(), manifest, search.results))
    return summary, load_sections(SimpleNamespace(summary=summary))[1].blocks[0].text


@given(st.lists(st.floats(0.001, 1e6), min_size=1, max_size=300))
def test_a_histogram_never_understates_and_is_within_a_thousandth(values):
    histogram = Histogram()
    histogram.waiting += values
    counted = histogram.distribution().summary()
    for name, exact in Distribution.of(np.array(values)).summary().items():
        assert exact * (1 - 1e-9) <= counted[name] <= exact * (1.001 + 1e-9)


@pytest.mark.parametrize("size", [1, 10, 99, 100, 1000])
def test_a_latency_curve_ends_at_the_slowest_request(size):
    assert Distribution.of(np.arange(size) + 1.0).curve()[-1][1] == size


@pytest.mark.parametrize("connections", [1, 64])
def test_a_stall_shows_in_the_percentiles(connections):
    simulation = Simulation(Scripted(), lambda _, body: 1000 if b'"id":"300"' in body else 0.1)
    timings = loaded(simulation, 10, rate=100, connections=connections)
    latency = timings.latency.distribution()
    assert latency.size == 1000
    assert latency.summary()["p95"] == pytest.approx(505, abs=10)
    assert latency.summary()["p99"] == pytest.approx(901, abs=10)
    assert timings.lateness.distribution().summary()["max"] < 1


class SharedCore(Simulation):
    """The server waits out the harness's time slice of 4 ms, unless the harness sleeps."""

    def __init__(self):
        super().__init__(Scripted(), lambda *_: 4, serial=False)

    def sleep(self, seconds):
        super().sleep(seconds)
        if seconds:
            self.pending = sorted((self.now, *rest) for _, *rest in self.pending)


@pytest.mark.parametrize("rate", [700, 1000, 2000])
def test_polling_does_not_keep_the_recommender_off_its_core(rate):
    latency = loaded(SharedCore(), 0.5, rate=rate).latency.distribution().summary()
    assert latency["p99"] == pytest.approx(0.21, abs=0.02)


def test_poisson_arrivals_have_exponential_gaps_and_every_request_its_own_id():
    loaded(simulation := Simulation(Scripted()), 20, rate=100, arrivals="poisson")
    sent = [(at, body) for at, operation, body in simulation.sent if operation != "info"]
    gaps_s = np.diff([at for at, _ in sent]) / 1e9
    assert stats.kstest(gaps_s, stats.expon(scale=0.01).cdf).pvalue > 0.05
    ids = [json.loads(body)["id"] for _, body in sent]
    assert ids == [str(number) for number in range(len(ids))]


def test_connections_for_a_burst_are_opened_before_the_schedule_begins():
    timings = loaded(simulation := Simulation(Empty(), serial=False), 0.01, rate=30_000)
    waves = Counter(at for at, operation, _ in simulation.sent if operation == "info")
    assert list(waves.values()) == [1, 2, 4, 9, 18, 37, 75, 150, 300]
    assert max(waves) < min(at for at, operation, _ in simulation.sent if operation != "info")
    assert timings.latency.distribution().size == 300


def test_flat_out_keeps_every_connection_busy():
    simulation = Simulation(Scripted(), lambda *_: 10, serial=False)
    timings = loaded(simulation, 2, connections=8)
    assert (timings.latency.distribution().size, simulation.most_in_flight) == (1600, 8)
    assert timings.seconds == pytest.approx(2, abs=0.02)


def test_failures_count_as_the_deadline():
    service = Scripted()
    service.recommend = lambda request: {"items": None if request["id"][-1] == "0" else []}
    timings = loaded(Simulation(service), 1, rate=100, deadline_ms=250)
    assert timings.failures == {"malformed": 10}
    assert timings.latency.distribution().summary()["p95"] == 250


@pytest.mark.parametrize("transport", ["http", "zmq"])
def test_a_load_gives_one_summary_without_metrics(transport, tmp_path):
    arguments = ["-r", "popular", "--rate", "max", "--duration", 0.5, "--transport", transport]
    summary = cli_json("load", "sample:4k", *arguments, "--runs-dir", tmp_path)
    assert "metrics" not in summary
    assert (summary["valid"], summary["failures"]) == (True, {})
    assert summary["requests"]["sent"] > 64
    assert summary["resources"]["peak_memory_mb"] > 10


@pytest.mark.parametrize(
    ("takes_ms", "serial", "bound_ms", "connections", "capacity"),
    [(50, True, 100, 1000, 20), (10, True, 100, 64, 100), (800, False, 2000, 100, 125)],
)
def test_the_search_finds_a_simulated_capacity(takes_ms, serial, bound_ms, connections, capacity):
    simulation = Simulation(Empty(), lambda *_: takes_ms, serial, poll_ns=250_000)
    summary, finding = searched(simulation, bound_ms, connections)
    assert summary["capacity"]["rate"] == pytest.approx(capacity, rel=0.07)
    assert (summary["valid"], "holds up to" in finding) == (True, True)


def test_a_search_that_the_harness_cannot_keep_up_with_is_invalid():
    """The service holds 1,000 a second, and the harness sends at most 50."""
    simulation = Simulation(Empty(), lambda *_: 1, send_ms=20, poll_ns=250_000)
    summary, finding = searched(simulation)
    assert (summary["valid"], summary["capacity"]["rate"]) == (False, None)
    assert exit_status([Result(None, summary, None)]) == 3
    assert finding.startswith("The harness could not keep to the next rate, so the capacity is not")


def test_one_invalid_trial_does_not_lower_the_capacity():
    class Hiccups(Simulation):
        def send(self, tag, operation, body):
            if tag == 3000:
                self.sleep(1)
            super().send(tag, operation, body)

    summary, _ = searched(Hiccups(Empty(), lambda *_: 10, poll_ns=250_000))
    assert [trial["valid"] for trial in summary["capacity"]["trials"]].count(False) == 1
    assert summary["capacity"]["rate"] == pytest.approx(100, rel=0.07)


def test_a_slow_trial_is_labelled_with_its_own_rate():
    simulation = Simulation(Empty(), lambda *_: 400, poll_ns=250_000)
    summary, _ = searched(simulation, bound_ms=1000)
    label = simulation.progress.current_phase.removeprefix("trial at ").removesuffix("/s")
    assert float(label) == pytest.approx(summary["capacity"]["trials"][-1]["rate"], abs=0.005)


def test_an_unfinished_search_says_what_held():
    simulation = Simulation(Empty(), lambda *_: 50, poll_ns=250_000)
    summary, finding = searched(simulation, status="partial")
    assert summary["capacity"]["rate"] is None
    assert finding.startswith("The search did not finish")
    assert float(finding.partition("held at ")[2].split()[0]) == pytest.approx(20, rel=0.07)


@pytest.mark.parametrize("behind", [1, 10**9])
def test_a_load_fails_if_a_worker_answers_without_the_whole_warm_up(behind, tmp_path):
    service = Scripted()
    service.recommend = lambda request: {
        "items": [],
        "seen": max(service.seen - behind, 0) if int(request["id"]) % 2 else service.seen,
    }
    with over_http(service) as address:
        job = LoadRun(small_plan(tasks=("recommend",)), Pace(rate=50, deadline_ms=5000), 0.1)
        summary = execute(job, Recommender.parse(address, "http"), RunSettings(tmp_path)).summary
    assert summary["status"] == "failed"
    assert f"seen = {max(service.seen - behind, 0)}," in summary["reason"]


def test_a_load_runs_every_recommender_and_gates_each(tmp_path):
    arguments = ["-r", "popular", "-r", "random", "--rate", "max", "--duration", 0.1]
    gate = ["--require", "requests.sent<1", "--json"]
    done = cli("load", "sample:4k", *arguments, *gate, "--runs-dir", tmp_path, status=1)
    summaries = json.loads(done.stdout)
    assert [each["recommender"] for each in summaries] == ["popular", "random"]
    assert all(f"{each['id']} fails" in done.stderr for each in summaries)


def test_a_load_with_no_good_answer_fails(tmp_path):
    service = Scripted()
    service.recommend = lambda _: (500, {"error": "broken"})
    with over_http(service) as address:
        job = LoadRun(small_plan(tasks=("recommend",)), Pace(rate=50, deadline_ms=5000), 0.1)
        summary = execute(job, Recommender.parse(address, "http"), RunSettings(tmp_path)).summary
    assert (summary["status"], summary["requests"]["failed"]) == ("failed", 5)


def test_a_search_in_which_no_rate_holds_says_so(tmp_path):
    search = ["load", "sample:4k", "-r", "popular", "--duration", 0.05, "--deadline", "5s"]
    search += ["--find-capacity", "p50<0.001", "--runs-dir", tmp_path]
    done = subprocess.run([*COMMAND, *map(str, search)], capture_output=True, text=True)
    # On a busy machine the last trial may be invalid.
    assert {1: "No rate was found", 3: "capacity is not known"}[done.returncode] in done.stdout


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("load sample -r popular", "Give either --rate"),
        ("load sample -r popular --rate fast", "is not max or a number"),
        ("load sample -r popular --find-capacity p42<1", "is not a percentile"),
        ("load sample -r popular --rate 1 --partitions 2", "--partitions needs --kafka"),
        ("run sample -r popular --rate 1 --speed 1", "Choose one"),
        ("run sample -r popular --deadline 5", "need --rate or --speed"),
        ("run sample -r popular --rate 1 --holdout", "are for lockstep"),
        ("run sample -r popular --rate 1 --transport inprocess", "need a socket"),
    ],
)
def test_bad_usage_is_named(arguments, message, tmp_path):
    stderr = cli(*arguments.split(), status=2, cwd=tmp_path).stderr
    assert message in " ".join(stderr.replace("│", " ").split())


def test_each_partition_is_a_whole_stream_for_the_users_keyed_to_it(kafka_broker):
    arguments = ["--kafka", kafka_broker.bootstrap, "--partitions", 3, "--events-per-record", 1]
    replayed = cli_json("replay", "sample:4k", *arguments)
    ratings = 0
    with KafkaConsumer(bootstrap_servers=kafka_broker.bootstrap) as consumer:
        for number in range(3):
            partition, records = TopicPartition(replayed["topic"], number), []
            consumer.assign([partition])
            consumer.seek(partition, 0)
            while len(records) < consumer.end_offsets([partition])[partition]:
                records += consumer.poll(1000).get(partition, [])
            events, described = [json.loads(record.value) for record in records], set()
            assert [e["time"] for e in events] == sorted(e["time"] for e in events)
            for record, event in zip(records, events, strict=True):
                if event["type"] == "item":
                    described.add(event["item"])
                    continue
                assert record.key == event["user"].encode()
                assert (murmur2(record.key) & 0x7FFFFFFF) % 3 == number
                assert event.get("item") in {None, *described}
                ratings += event["type"] == "rating"
    assert ratings == 4000


def test_a_load_on_a_partitioned_topic_reaches_a_single_service_whole(kafka_broker, tmp_path):
    arguments = ["--kafka", kafka_broker.bootstrap, "--partitions", 3, "--runs-dir", tmp_path]
    summary = cli_json(
        "load", "sample:4k", "-r", "popular", "--rate", "max", "--duration", 0.2, *arguments
    )
    assert (summary["feed"], summary["failures"], summary["notes"]) == ("kafka", {}, [])
