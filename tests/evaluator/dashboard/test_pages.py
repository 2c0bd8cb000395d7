import json
import math
import re
import shutil
import signal
import socket
import subprocess
from urllib.request import urlopen

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from data_container.errors import InputError
from data_container.load import load
from evaluator.dashboard import leaderboard
from evaluator.dashboard.app import create_app
from evaluator.dashboard.paging import matching
from evaluator.hosting import serve_app
from evaluator.plan.build import make_plan
from evaluator.plan.settings import PlanSettings
from evaluator.report.document import Code, Document, Facts, Figure, Table, Text
from evaluator.store.folder import LOG, MANIFEST, METRICS, REQUESTS, TIMELINE
from tests.support.logs import random_rows
from tests.support.running import COMMAND
from tests.support.stored import DATA, copied, sample_plan, stored

TABS = ("accuracy", "speed", "requests", "settings", "log")


@pytest.fixture
def client(runs, tmp_path):
    for name, run in runs.items():
        shutil.copytree(run.folder.path, tmp_path / "runs" / name)
    return create_app(tmp_path / "runs", ["bench.example"]).test_client()


def document(client, path, **query):
    reply = client.get(path, query_string=query | {"format": "json"})
    assert reply.status_code == 200, reply.text
    return msgspec.json.decode(reply.data, type=Document)


def tables(client, path, **query):
    return list(document(client, path, **query).blocks(Table))


def order(client, **query):
    return [row.run for row in tables(client, "/", **query)[0].rows]


def test_the_board_is_ranked_sorted_and_filtered(runs, client):
    def by(metric, sign):
        return sorted(runs, key=lambda name: sign * runs[name].summary["metrics"]["user"][metric])

    assert order(client) == by("ndcg@10", -1)
    assert order(client, metric="rmse") == by("rmse", 1)
    assert order(client, sort="-metrics.user.rmse") == by("rmse", -1)
    assert order(client, sort="name") == sorted(runs)
    assert order(client, segment="group") == ["popular", "random", "bias"]
    (row,) = tables(client, "/", filter="RAND")[0].rows
    assert (row.run, row.cells[1].text) == ("random", "3")


def test_a_figure_of_which_no_value_is_best_sorts_both_ways(client, tmp_path):
    rising, key = order(client)[::-1], "metrics.user.fallback_share"
    for place, name in enumerate(rising, 1):
        path = tmp_path / "runs" / name / METRICS
        summary = json.loads(path.read_text())
        summary["metrics"]["user"]["fallback_share"] = place / 8
        path.write_text(json.dumps(summary))
    assert order(client, sort=key) == rising
    assert order(client, sort=f"-{key}") == rising[::-1]


def test_a_tie_is_marked_and_a_real_loss_is_not(runs, client, tmp_path):
    shutil.rmtree(tmp_path / "runs" / "bias")
    copied(runs["popular"], tmp_path / "runs" / "twin")
    rows = tables(client, "/")[0].rows
    assert [(r.cells[1].text, r.cells[2].mark) for r in rows] == [
        ("1", None),
        ("1", "tied"),
        ("3", None),
    ]


def test_each_pace_has_a_board_of_its_own_but_can_be_compared(runs, client, tmp_path):
    for rate in (50, 100):
        copied(runs["popular"], tmp_path / "runs" / f"at-{rate}", pace={"rate": rate})
    keys = re.findall(r'<option value="([0-9a-f]{16}[^"]*)"', client.get("/").text)
    boards = sorted(sorted(order(client, board=key)) for key in keys)
    assert boards == [["at-100"], ["at-50"], sorted(runs)]
    assert len(tables(client, "/compare", run=["at-50", "bias"])[0].rows) == 2


def test_doubtful_runs_are_set_apart_and_still_open(runs, client, tmp_path):
    changes = {
        "killed": {"status": "running"},
        "invalid": {"invalid": "The harness was late."},
        "load": {"kind": "load"},
        "live": {"kind": "live"},
    }
    for name, change in changes.items():
        copied(runs["popular"], tmp_path / "runs" / name, **change)
        assert {client.get(f"/runs/{name}/{tab}").status_code for tab in TABS} == {200}
    ranked, apart, unscored = tables(client, "/")
    assert {row.run for row in ranked.rows} == set(runs)
    assert {row.run for row in apart.rows} == {"killed", "invalid"}
    assert {row.run for row in unscored.rows} == {"load", "live"}
    assert "The harness was killed" in document(client, "/runs/killed").warnings[0]
    assert not tables(client, "/runs/killed/accuracy")


@pytest.mark.parametrize("name", [MANIFEST, METRICS, REQUESTS, TIMELINE])
def test_a_file_that_is_cut_short_is_named_and_breaks_no_other_run(client, tmp_path, name):
    assert "bias" in order(client)
    path = tmp_path / "runs" / "bias" / name
    path.write_bytes(path.read_bytes()[:200])
    (tmp_path / "runs" / "studies").mkdir()
    ranked, apart = tables(client, "/")
    assert [row.run for row in ranked.rows] == ["popular", "random"]
    assert [f"{name} is damaged" in row.cells[2].text for row in apart.rows] == [True]
    assert client.get("/runs/bias").status_code == 422


def test_no_edit_of_one_run_breaks_the_others(client, tmp_path):
    @settings(max_examples=80)
    @given(st.sampled_from([MANIFEST, METRICS]), st.data())
    def check(name, data):
        path = tmp_path / "runs" / "bias" / name
        original = path.read_text()
        parent = tree = json.loads(original)
        key = data.draw(st.sampled_from(sorted(tree)))
        while isinstance(parent[key], dict) and parent[key] and data.draw(st.booleans()):
            parent = parent[key]
            key = data.draw(st.sampled_from(sorted(parent)))
        parent[key] = data.draw(st.sampled_from([None, -1, "x", [], {}, {"a": []}]))
        path.write_text(json.dumps(tree))
        try:
            assert document(client, "/").sections
            assert client.get("/compare?run=popular&run=bias&format=csv").status_code < 500
        finally:
            path.write_text(original)

    check()


def test_a_request_shows_its_hits_truth_and_history(runs, client):
    def hits(request):
        truth = dict(zip(request["truth_items"], request["truth_ratings"], strict=True))
        return [truth.get(item, 0) >= 4 for item in request["answer_items"] or ()]

    requests = runs["popular"].folder.table(REQUESTS).to_pylist()
    request = next(
        each for each in requests if each["known"] and not each["group"] and any(hits(each))
    )
    page = document(client, f"/runs/popular/requests/{request['id']}")
    answer, truth, history = page.blocks(Table)
    assert [row.cells[2].text == "hit" for row in answer.rows] == hits(request)
    assert answer.rows[0].cells[0].text.endswith(f" [{request['answer_items'][0]}]")
    assert sorted(row.cells[1].value for row in truth.rows) == sorted(request["truth_ratings"])
    gain = sum(hit / math.log2(place + 2) for place, hit in enumerate(hits(request)))
    ideal = sum(1 / math.log2(n + 2) for n in range(sum(r >= 4 for r in request["truth_ratings"])))
    facts = {fact.label: fact.cell.value for fact in next(page.blocks(Facts)).facts}
    assert facts["nDCG@10"] == pytest.approx(gain / ideal)
    log = load(DATA)
    own = log.user == log.users.to_pylist().index(request["members"][0])
    earlier = (own & log.is_rating & (log.time < request["time"])).sum()
    assert len(history.rows) == earlier


def test_requests_are_found_by_kind_and_member(runs, client):
    requests = runs["popular"].folder.table(REQUESTS).to_pylist()
    member = next(each for each in requests if each["group"])["members"][1]
    expected = [str(r["id"]) for r in requests if r["group"] and member in r["members"]]
    (found,) = tables(client, "/runs/popular/requests", **{"show": "groups", "for": member})
    assert [row.cells[0].text for row in found.rows] == expected
    (last,) = tables(client, "/runs/popular/requests", page=10**6)
    assert last.rows[-1].cells[0].text == str(requests[-1]["id"])
    assert not tables(client, "/runs/popular/requests", show="failed")


def test_agreed_ratings_are_no_part_of_the_history(tmp_path):
    run = stored(sample_plan(group_truth="agreement", group_count=2), "popular", tmp_path)
    request = next(each for each in run.folder.table(REQUESTS).to_pylist() if each["group"])
    client = create_app(tmp_path).test_client()
    history = tables(client, f"/runs/{run.id}/requests/{request['id']}")[-1]
    items = {row.cells[0].text.rpartition("[")[2].rstrip("]") for row in history.rows}
    assert items
    assert not items & set(request["truth_items"])


def test_clicks_have_no_ratings(tmp_path):
    data = tmp_path / "clicks.csv"
    rows = (f"{user},{item},{time}\n" for user, item, time, _ in random_rows(count=200))
    data.write_text("user,item,time\n" + "".join(rows))
    plan = make_plan(load(str(data)), PlanSettings(group_count=0), str(data))
    run = stored(plan, "popular", tmp_path)
    shown = tables(create_app(tmp_path).test_client(), f"/runs/{run.id}/requests/0")
    assert [[column.label for column in table.columns] for table in shown] == [
        ["Item", "Rank", "Result"],
        ["Item"],
        ["Item", "User", "Time"],
    ]


def test_one_heading_means_one_figure(runs, client):
    pages = [document(client, "/"), document(client, "/", segment="group")]
    pages.append(document(client, "/compare", run=["popular", "random"]))
    columns = {(c.label, c.key) for p in pages for t in p.blocks(Table) for c in t.columns}
    latencies = [(label, key) for label, key in columns if label.startswith("Latency p99")]
    assert sorted(latencies) == [
        ("Latency p99 of groups' lists, ms", "latency_ms_by_request.group_recommend.p99"),
        ("Latency p99 of users' lists, ms", "latency_ms_by_request.user_recommend.p99"),
        ("Latency p99, ms", "latency_ms.p99"),
    ]


def test_a_filter_leaves_the_front_as_it_is(runs, tmp_path):
    for name, latency_ms in (("popular", 1), ("random", 2)):
        path = copied(runs[name], tmp_path / name, disturbed=None).folder.path / METRICS
        summary = json.loads(path.read_text())
        summary["latency_ms_by_request"]["user_recommend"]["p99"] = latency_ms
        path.write_text(json.dumps(summary))
    (plot,) = document(create_app(tmp_path).test_client(), "/", filter="random").blocks(Figure)
    places = {series.label: series.x for series in plot.series}
    assert places == {"random": [2], "Other runs": [1], "Pareto front": [1]}


def test_on_a_long_board_no_untested_run_looks_worse(runs, client, tmp_path, monkeypatch):
    monkeypatch.setattr(leaderboard, "_MOST_TESTED", 3)
    monkeypatch.setattr(leaderboard, "_TESTED_OF_MORE", 2)
    copied(runs["popular"], tmp_path / "runs" / "twin")
    marks = [row.cells[2].mark for row in tables(client, "/")[0].rows]
    assert marks == [None, "tied", "untested", "untested"]


def test_a_run_without_its_tables_is_set_apart_and_ties_remain(runs, client, tmp_path):
    copied(runs["popular"], tmp_path / "runs" / "twin")
    for path in (tmp_path / "runs" / "bias").glob("*.parquet"):
        path.unlink()
    ranked, apart = tables(client, "/")
    assert [row.cells[2].mark for row in ranked.rows] == [None, "tied", None]
    assert [row.run for row in apart.rows] == ["bias"]
    assert "lost its requests.parquet" in apart.rows[0].cells[2].text
    assert {client.get(f"/runs/bias/{tab}").status_code for tab in TABS} == {200}


@pytest.mark.parametrize(
    ("words", "found"),
    [("seed 2", [0]), ("MF seed", [0, 1, 2]), ("seed 20 mf", [1]), ("2af", [3]), ("(", [])],
)
def test_the_filter_takes_numbers_whole(words, found):
    names = ["mf k=5, seed 2", "mf k=5, seed 20", "mf k=2, seed 1", "bias, seed 1 #2af3"]
    assert matching(names, words) == {names[place] for place in found}


@pytest.mark.parametrize("words", ["k=5", "k 5", "rate=0.1", "rate 0.1", "0.1"])
def test_the_filter_takes_parameters_and_fractions_whole(words):
    assert matching(["mf k=5 rate=0.1", "mf k=50 rate=0.15"], words) == {"mf k=5 rate=0.1"}


def test_the_log_shows_no_part_of_a_colours_reset(client, tmp_path):
    (tmp_path / "runs" / "bias" / LOG).write_text("\x1b[32mready\x1b(B\x1b[m (B) [m")
    (log,) = document(client, "/runs/bias/log").blocks(Code)
    assert log.text == "ready (B) [m"


def test_data_that_is_not_the_runs_own_is_not_shown(runs, client, tmp_path):
    data = msgspec.to_builtins(runs["popular"].manifest.data) | {"source": "sample:5k"}
    copied(runs["popular"], tmp_path / "runs" / "moved", data=data)
    (text,) = document(client, "/runs/moved/requests/0").blocks(Text)
    assert "not at sample:5k" in text.text


def test_nothing_outside_the_runs_folder_is_reached(runs, client, tmp_path):
    copied(runs["popular"], tmp_path / "outside")
    (tmp_path / "private").write_text("private words")
    (tmp_path / "runs" / "linked").symlink_to(tmp_path / "outside")
    (tmp_path / "runs" / "bias" / LOG).unlink()
    (tmp_path / "runs" / "bias" / LOG).symlink_to(tmp_path / "private")
    paths = ["/runs/linked", "/runs/..", "/runs/..%2Foutside", "/compare?run=../outside"]
    paths += ["/static/../app.py", "/runs/popular/requests/" + "9" * 30]
    assert {client.get(path).status_code for path in paths} == {404}
    assert "is a link" in client.get("/runs/bias/log").text
    assert client.post("/").status_code == 405


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:18050", 200),
        ("[::1]:8050", 200),
        ("Bench.example", 200),
        ("other.example", 400),
        ("localhost.other.example", 400),
    ],
)
def test_only_known_names_are_answered(client, host, status):
    assert client.get("/runs/bias/log", headers={"Host": host}).status_code == status


def test_the_command_serves_on_loopback_until_it_is_stopped(tmp_path):
    command = [*COMMAND, "dashboard", "--runs-dir", tmp_path / "none", "--port", "0"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
        try:
            urls = (re.search(r"http://127\.0\.0\.1:\d+/", line) for line in server.stderr)
            with urlopen(next(filter(None, urls))[0]) as reply:
                assert b"replaybench run sample" in reply.read()
        finally:
            server.send_signal(signal.SIGTERM)
    assert server.returncode == 0
    assert not (tmp_path / "none").exists()


def test_a_port_in_use_is_explained():
    taken = socket.create_server(("127.0.0.1", 0))
    with taken, pytest.raises(InputError, match="Choose another --host or --port"):
        serve_app(create_app, "127.0.0.1", taken.getsockname()[1], [], print)
