import json
from datetime import UTC, datetime
from operator import itemgetter

import msgspec
import pytest
from msgspec.structs import replace

from data_container.load import load
from evaluator.dashboard.app import create_app
from evaluator.plan.build import make_plan
from evaluator.plan.settings import Pace, PlanSettings
from evaluator.report.cells import progress_of
from evaluator.report.comparison_report import compare
from evaluator.report.document import Document, Figure, Section, Table, Text
from evaluator.report.load_report import load_curves
from evaluator.report.render.svg import to_svg
from evaluator.store.live_windows import Totals, Window, append_window
from evaluator.store.run import open_run
from evaluator.store.summary import Capacity, CapacityTrial
from evaluator.studies import Study, save_study
from orchestrator.config.settings import Objective, RunSettings
from orchestrator.jobs.load.capacity import CapacitySearch
from orchestrator.launch.recommender import Recommender
from orchestrator.runner.execute import execute
from tests.support.logs import random_rows, write_events
from tests.support.running import cli
from tests.support.services import Scripted, over_http
from tests.support.stored import HOSTILE, copied, sample_plan, stored


@pytest.fixture
def get(tmp_path):
    client = create_app(tmp_path).test_client()

    def text_of(path):
        reply = client.get(path)
        assert reply.status_code == 200
        return reply.text

    return text_of


def test_runs_at_several_rates_give_a_curve_for_each_recommender(runs, tmp_path, get):
    paced = [
        copied(runs[name], tmp_path / f"{name}{rate}", pace=msgspec.to_builtins(Pace(rate=rate)))
        for name, rate in [("popular", 900), ("popular", 100), ("random", 100), ("random", 900)]
    ]
    lonely = copied(runs["bias"], tmp_path / "bias", pace=msgspec.to_builtins(Pace(rate=100)))
    figures = {figure.id: figure for figure in compare([*paced, lonely]).blocks(Figure)}
    popular, random = figures["ndcg-10-against-load-rate"].series
    assert (popular.label, random.label, popular.x) == ("popular", "random", [100, 900])
    assert popular.y == [runs["popular"].summary["metrics"]["user"]["ndcg@10"]] * 2
    assert "nDCG@10 against load" in get("/")
    assert "All lists" in get("/runs/popular100/speed")


def test_curves_have_no_empty_column_and_their_long_label_is_wrapped(runs, tmp_path):
    paced = [
        copied(runs["popular"], tmp_path / str(rate), pace=msgspec.to_builtins(Pace(rate=rate)))
        for rate in (100, 900)
    ]
    for run in paced:
        run.summary.metrics["user"]["rmse"] = None
    table, _, latency = load_curves(paced)[0].blocks
    assert [column.label for column in table.columns][2:4] == [
        "nDCG@10",
        "Latency p99 of users' lists, ms",
    ]
    assert ">ms (log scale)<" in to_svg(latency, compare(paced))


def test_curves_at_two_deadlines_are_named_by_them_and_by_no_rate(runs, tmp_path):
    paces = [Pace(rate=rate, deadline_ms=ms) for ms in (50, 500) for rate in (100, 900)]
    paced = [
        copied(runs["popular"], tmp_path / str(number), pace=msgspec.to_builtins(pace))
        for number, pace in enumerate(paces)
    ]
    lines = next(compare(paced).blocks(Figure)).series
    assert {line.label: line.x for line in lines} == {
        "popular, deadline 50 ms": [100, 900],
        "popular, deadline 500 ms": [100, 900],
    }


def test_no_recommender_is_left_off_the_curves(runs, tmp_path):
    paced = [
        copied(runs["bias"], tmp_path / f"{n}-{rate}", recommender=f"m{n}", pace={"rate": rate})
        for n in range(9)
        for rate in (100, 900)
    ]
    (section,) = load_curves(paced)
    assert [line.label for line in section.blocks[1].series] == [f"m{n}" for n in range(9)]


def test_a_capacity_search_is_listed_shown_and_reported(tmp_path, get):
    job = CapacitySearch(sample_plan(), Pace(deadline_ms=1000), 0.1, Objective("p99", 1e-6))
    result = execute(job, Recommender.parse("popular", "http"), RunSettings(tmp_path))
    assert "Loads and live runs" in get("/")
    for tab in ("", "/accuracy", "/requests", "/settings", "/log"):
        get(f"/runs/{result.folder.name}{tab}")
    assert "No rate was found" in get(f"/runs/{result.folder.name}")
    assert "/accuracy" not in get(f"/runs/{result.folder.name}")

    run = open_run(result.folder)
    capacity = run.summary.capacity
    assert all(trial.reason for trial in capacity.trials if trial.rate)
    flat_out = capacity.trials[0]
    trials = [replace(flat_out, rate=rate, valid=rate < 30) for rate in (20, 30, 10)]
    capacity.objective, capacity.trials = "p99<90000", [flat_out, *trials]
    figure = next(f for f in compare([run]).blocks(Figure) if f.title == "Latency against rate")
    assert figure.series[0].x == [10, 20]
    assert ">80k<" in to_svg(figure, compare([run])), "the axis reaches the bound"


def test_a_run_records_how_much_of_its_phase_is_done(runs):
    assert progress_of(runs["popular"]).startswith("Phase: test, 100% done")


def test_close_trials_are_told_apart_and_give_their_reasons(runs, tmp_path):
    run = copied(runs["popular"], tmp_path / "load", kind="load")
    own = run.summary
    figures = {name: getattr(own, name) for name in ("latency_ms", "throughput", "requests")}
    held = CapacityTrial(rate=18.6, holds=True, valid=True, thin_percentiles=[], **figures)
    paused = replace(held, rate=19.4, holds=False, valid=False, reason="The harness was paused.")
    own.capacity = Capacity("p99<100", None, True, [paused, held])
    (trials,) = (table for table in compare([run]).blocks(Table) if table.title == "Trials")
    assert [[row.cells[n].text for n in (0, 1, -1)] for row in trials.rows] == [
        ["18.6", "holds", ""],
        ["19.4", "invalid", "The harness was paused."],
    ]


def test_a_live_run_of_lists_shows_its_failures_and_no_ratings(tmp_path, get):
    class Flaky(Scripted):
        def recommend(self, request):
            return super().recommend(request) if len(self.asked) % 4 else (500, {"error": "Full"})

    data = write_events(tmp_path / "events.jsonl", sorted(random_rows(count=40), key=itemgetter(2)))
    options = "--scale", "1,5", "--tasks", "recommend", "--from-start", "--duration", 3
    with over_http(service := Flaky()) as address:
        done = cli("live", data, "-r", address, *options, "--runs-dir", tmp_path)
    page = f"/runs/{next(tmp_path.glob('live-*')).name}"
    for text in (done.stdout, get(page)):
        assert f"Failures among {len(service.asked)} requests" in text
        assert "Full" in text
        assert "Ratings scored" not in text
    assert "keeps no copy of its stream" in get(f"{page}/requests/1")


def test_a_live_run_of_interactions_says_why_it_scores_nothing(tmp_path):
    click = {"type": "interaction", "time": 1, "user": "u", "item": "i", "kind": "view"}
    (data := tmp_path / "clicks.jsonl").write_text(
        "".join(json.dumps(click | {"time": time}) + "\n" for time in range(5))
    )
    options = "--scale", "0,1", "--from-start", "--duration", 3, "--runs-dir", tmp_path
    assert "write them as ratings of 1" in cli("live", data, "-r", "popular", *options).stdout


@pytest.mark.parametrize("kind", ["run", "live"])
@pytest.mark.parametrize("is_rated", [False, True])
def test_without_the_data_only_ratings_have_a_truth_column(kind, is_rated, tmp_path, get):
    rows = [f"{u},{i},{t}" + f",{v > 3:d}" * is_rated for u, i, t, v in random_rows(count=200)]
    data = tmp_path / "data.csv"
    data.write_text("\n".join(["user,item,time" + ",rating" * is_rated, *rows]))
    plan = make_plan(load(str(data)), PlanSettings(group_count=0, tasks=("recommend",)), str(data))
    assert plan.scoring.scale == (0, 1)
    copied(stored(plan, "popular", tmp_path), tmp_path / "shown", kind=kind)
    data.unlink()
    page = get("/runs/shown/requests/0")
    assert ("Truth" in page, "relevant from" in page) == (is_rated, is_rated)


def test_a_live_run_shows_its_windows(runs, tmp_path, get):
    live = copied(runs["popular"], tmp_path / "live", kind="live")
    assert "No window has been scored yet" in get("/runs/live")
    for minute, ndcg in enumerate([0.25, 0.5]):
        figures = {"metrics": {"ndcg@10": ndcg}}
        window = Window(minute * 60_000, None, {}, Totals(first_malformed=HOSTILE), figures)
        append_window(live.folder.path, window)
    assert "<img" not in get("/runs/live")
    blocks = json.loads(get("/runs/live?format=json"))["sections"][0]["blocks"]
    assert [block["series"][0]["y"] for block in blocks if "series" in block] == [[0.25, 0.5]]


def test_studies_are_listed_and_shown_and_a_damaged_one_breaks_nothing(tmp_path, get):
    document = Document(HOSTILE, [Section("", [Text("What was found")])])
    study = Study(name="x", when=datetime.now(UTC), command="c", results={}, document=document)
    sound, damaged = (save_study(study, tmp_path) for _ in range(2))
    (damaged / "study.json").write_text("{")
    assert f"/studies/{sound.name}" in get("/")
    assert "study.json is damaged" in get("/")
    assert "What was found" in get(f"/studies/{sound.name}")
    assert "<img" not in get("/") + get(f"/studies/{sound.name}")
