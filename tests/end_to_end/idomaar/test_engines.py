"""Idomaar's engines score as the same model does on replaybench's own protocol."""

import json
import socket
from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_container.errors import InputError
from evaluator.plan.settings import Pace
from evaluator.store.run import open_run
from orchestrator.adapters.idomaar.lists import ItemIds, read_list
from orchestrator.config.settings import RunSettings, Timeouts
from orchestrator.jobs.scored import ScoredRun
from orchestrator.launch.recommender import Recommender
from orchestrator.runner.execute import execute
from tests.end_to_end.idomaar import engines
from tests.end_to_end.idomaar.engines import Popular, most_popular
from tests.support.logs import random_rows
from tests.support.running import run, run_service, small_plan
from tests.support.services import Scripted

ROWS = [
    (user[1:], item[1:].zfill(4), time, value)
    for user, item, time, value in random_rows(count=300, users=60, items=40)
]
PLAN = small_plan(ROWS, group_count=0)
WARM_UP = Counter(int(item) for _, item, time, _ in ROWS if time < PLAN.facts.cut)
both_transports = pytest.mark.parametrize("serve", [engines.idomaar_http, engines.idomaar_tcp])


class Native(Scripted):
    tasks = ("recommend",)

    def __init__(self, keeps_learning):
        super().__init__()
        self.keeps_learning = keeps_learning

    def recommend(self, request):
        known = self.log if self.keeps_learning else self.log[: self.seen_at_train]
        counts = Counter(event["item"] for event in known if event["type"] == "rating")
        return {"items": most_popular(counts, request["k"])}


def native_metrics(tmp_path, keeps_learning=False):
    metrics = run_service(PLAN, Native(keeps_learning), tmp_path).summary["metrics"]
    assert metrics["user"]["ndcg@10"] > 0
    return metrics


def is_invented(item):
    return item >= 9_876_500


def notes(summary):
    return " ".join(summary["notes"])


@both_transports
def test_an_engine_reads_kafka_between_two_end_markers(serve, kafka_broker, tmp_path):
    summary = run_service(PLAN, engine := Popular(), tmp_path, serve, broker=kafka_broker).summary
    assert summary["metrics"] == native_metrics(tmp_path)
    assert engine.calls == ["HELLO"] * (serve is engines.idomaar_tcp) + ["TRAIN", "TEST", "STOP"]
    training, test = (
        sorted(
            (*json.loads(links).values(), int(time), properties)
            for kind, _, time, properties, links in part
            if kind == "rating.explicit"
        )
        for part in engine.parts
    )
    test = [row for row in test if not is_invented(engines.number(row[1]))]
    for part, is_test in ((training, False), (test, True)):
        assert part == sorted(
            (f"user:{user}", f"movie:{item}", time // 1000, f'{{"rating":{value:g}}}')
            for user, item, time, value in ROWS
            if (time >= PLAN.facts.cut) == is_test
        )
    assert "reports no seen" in notes(summary)
    assert (summary["feed"], summary["throughput"]["events_per_s"]) == ("kafka", None)


@both_transports
@pytest.mark.parametrize("pace", [None, Pace(rate=300, deadline_ms=20_000)])
def test_without_kafka_an_engine_is_trained_elsewhere(serve, pace, tmp_path):
    summary = run_service(PLAN, engine := Popular(WARM_UP), tmp_path, serve, pace=pace).summary
    assert summary["metrics"] == native_metrics(tmp_path)
    assert (summary["feed"], engine.told) == ("none", ("none", "none"))
    assert "Add --kafka" in notes(summary)
    assert {json.dumps(properties) for properties, _ in engine.asked} == {'{"reclen": 10}'}


@both_transports
def test_a_late_list_costs_only_itself(serve, tmp_path):
    engine, timeouts = engines.SlowOnce(WARM_UP), Timeouts(request_s=1)
    summary = run_service(PLAN, engine, tmp_path, serve, timeouts=timeouts).summary
    assert (summary["status"], summary["requests"]["late"]) == ("complete", 1)


@both_transports
def test_an_engine_that_cannot_train_fails_and_is_stopped(serve, tmp_path):
    (engine := Popular()).trained = "KO"
    result = run_service(PLAN, engine, tmp_path, serve)
    assert "train failed: it answered 'KO'" in str(result.error)
    assert engine.calls[-2:] == ["TRAIN", "STOP"]


def test_retraining_is_refused(tmp_path):
    with engines.newsreel(Popular()) as address:
        recommender, settings = Recommender.parse(address, "http"), RunSettings(runs_dir=tmp_path)
        result = execute(ScoredRun(PLAN, retrain_ms=1000), recommender, settings)
    assert "Leave out --retrain" in str(result.error)


def test_a_wrongly_announced_endpoint_can_be_overridden(tmp_path):
    with socket.socket() as deaf, engines.idomaar_http(engine := Popular(WARM_UP)) as address:
        deaf.bind(("127.0.0.1", 0))
        engine.trained = f"OK\nhttp://127.0.0.1:{deaf.getsockname()[1]}/"
        failed = run(PLAN, address, tmp_path, timeouts=Timeouts(request_s=2))
        endpoint = f"{address.removeprefix('idomaar+')}/ask"
        mended = run(PLAN, address, tmp_path, params={"endpoint": endpoint})
    assert "--param endpoint=" in str(failed.error)
    assert mended.summary["metrics"] == native_metrics(tmp_path)


@pytest.mark.parametrize("params", [{"factors": 3}, {"time_unit": "h"}, {"endpoint": "there"}])
def test_a_bad_parameter_is_named(params, tmp_path):
    error = run_service(PLAN, Popular(), tmp_path, engines.idomaar_http, params=params).error
    assert isinstance(error, InputError)
    assert next(iter(params)) in str(error)


@pytest.mark.parametrize("pace", [None, Pace(rate=300, deadline_ms=20_000)])
def test_a_newsreel_engine_is_posted_every_event(pace, tmp_path):
    summary = run_service(PLAN, engine := Popular(), tmp_path, engines.newsreel, pace=pace).summary
    posted = [
        (links["userID"], links["itemID"])
        for kind, _, links in engine.calls
        if links["itemID"] and not is_invented(links["itemID"])
    ]
    assert sorted(posted) == sorted((int(u), int(i)) for u, i, _, _ in ROWS if int(i))
    assert (summary["requests"]["failed"], summary["throughput"]["events_per_s"]) == (0, None)
    assert "reports no seen" in notes(summary)
    assert pace or summary["metrics"] == native_metrics(tmp_path, keeps_learning=True)


def verdicts(engines_in_turn, serve, tmp_path, plan=PLAN, **options):
    """Whether each run says that its engine was not restarted."""
    runs = [run_service(plan, each, tmp_path, serve, **options) for each in engines_in_turn]
    assert {each.summary["status"] for each in runs} == {"complete"}
    return ["Restart it" in (open_run(each.folder).manifest.invalid or "") for each in runs]


@pytest.mark.parametrize("catalog", ["upfront", "gradual"])
@pytest.mark.parametrize("pace", [None, Pace(rate=300, deadline_ms=20_000)])
def test_a_second_run_without_a_restart_is_invalid(pace, catalog, tmp_path):
    engine, plan = Popular(), small_plan(ROWS, group_count=0, catalog=catalog)
    turns = [engine, engine, Popular()]
    assert verdicts(turns, engines.newsreel, tmp_path, plan, pace=pace) == [False, True, False]


class Neighbours(Popular):
    """Lists what the users who share an item with this one chose, and never what they chose."""

    def __init__(self, forgets):
        super().__init__()
        self.forgets = forgets

    def train(self, cluster, topic):
        self.parts = [] if self.forgets else self.parts
        super().train(cluster, topic)
        self.chosen = defaultdict(set)
        for kind, *_, links in (row for part in self.parts for row in part):
            if kind == "rating.explicit":
                self.chosen[json.loads(links)["subject"]].add(json.loads(links)["object"])

    def recommend(self, properties, links):
        own = self.chosen.get(json.loads(links)["subject"], set())
        near = Counter(
            item for theirs in self.chosen.values() if theirs & own for item in theirs - own
        )
        return [{"id": item} for item in most_popular(near, 10)]


@both_transports
@pytest.mark.parametrize("forgets", [True, False])
def test_a_personal_model_that_keeps_the_test_period(forgets, serve, kafka_broker, tmp_path):
    turns = [Neighbours(forgets)] * 2
    assert verdicts(turns, serve, tmp_path, broker=kafka_broker) == [False, not forgets]


def test_a_fixed_list_of_later_hits_gets_only_a_note(kafka_broker, tmp_path):
    class Fixed(Popular):
        def recommend(self, properties, links):
            return [{"id": 777}, {"id": 9_876_500}]

    last = max(time for _, _, time, _ in ROWS)
    hits = [(str(n), i, last + 1000 * n, 5.0) for n in range(1, 31) for i in ("0777", "09876500")]
    plan, engine = small_plan(ROWS + hits, group_count=0), Fixed()
    for _ in range(2):
        result = run_service(plan, engine, tmp_path, engines.idomaar_http, broker=kafka_broker)
        assert result.summary["valid"] and "no event had named" in notes(result.summary)


def test_a_run_that_failed_halfway_is_found_too(tmp_path):
    class RefusesOnce(Popular):
        @property
        def status(self):
            is_due = len(self.calls) > 280 and not self.parts
            self.parts += [is_due] * is_due
            return 500 if is_due else 200

    assert run_service(PLAN, engine := RefusesOnce(), tmp_path, engines.newsreel).error
    assert verdicts([engine], engines.newsreel, tmp_path) == [True]


def test_newsreel_refuses_what_it_cannot_carry_or_deliver(tmp_path):
    named = run_service(small_plan(group_count=0), Popular(), tmp_path, engines.newsreel)
    assert "ids are whole numbers" in str(named.error)
    (engine := Popular()).status = 500
    assert "refused an impression" in str(
        run_service(PLAN, engine, tmp_path, engines.newsreel).error
    )


@pytest.mark.parametrize("address", ["idomaar+tcp://localhost", "newsreel+tcp://localhost:1"])
def test_an_address_that_cannot_work_is_refused(address):
    with pytest.raises(InputError, match=r"idomaar\+http://"):
        Recommender.parse(address, "http")


@given(st.permutations(range(1, 13)), st.sampled_from([str, int]))
def test_rank_gives_the_order_as_a_number(ranks, spelled):
    entries = [{"id": spelled(100 + rank), "rank": spelled(rank)} for rank in ranks]
    for body in (json.dumps({"rec": entries}, indent="\t"), "{}\t" + json.dumps(entries)):
        assert read_list(body.encode()) == [str(item) for item in range(101, 113)]


@pytest.mark.parametrize(
    "body", [b"", b"No such user", b'{"GT":{}}', b'[{"id":1,"rank":1},{"id":2}]', b"\xff\t\xff"]
)
def test_anything_else_is_no_list(body):
    with pytest.raises(ValueError, match=r"list|rec|rank"):
        read_list(body)


def test_ids_get_their_zeros_back_unless_that_is_ambiguous():
    (ids := ItemIds()).learn(["0077", "007", "07", "5", "05", "a:b", "000"])
    returned = ["77", "movie:77", "movie:0077", "7", "5", "05", "a:b", "0", "9"]
    expected = ["0077", "0077", "0077", "7", "5", "05", "a:b", "000", "9"]
    assert list(map(ids.restore, returned)) == expected
