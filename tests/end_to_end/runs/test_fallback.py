"""The share of a batch model's answers that came from its fallback."""

import pytest

import replaybench
from evaluator.dashboard.app import create_app
from evaluator.report.formats import FORMATS
from evaluator.store.folder import REQUESTS, RunFolder
from orchestrator.cli import tables
from orchestrator.cli.terminal import out
from orchestrator.config.settings import RunSettings
from orchestrator.jobs.scored import ScoredRun
from orchestrator.launch.recommender import Recommender
from orchestrator.replay.group_proxy import Aggregation
from orchestrator.runner.execute import execute
from tests.support.running import cli, run, small_plan
from tests.support.services import Scripted, over_http

MODEL = """
from recommender_env import BatchModel

class Means(BatchModel):
    def fit(self, ratings):
        self.means = ratings.groupby("item")["rating"].mean().to_numpy()

    def predict(self, user, items):
        return self.means[items]
"""
# The warm-up knows u0 and u1. Of the 8 tested, 2 are theirs, and 6 are by "new".
ROWS = [
    (f"u{n % 2}" if n < 34 else "new", f"i{n % 17}", 1_700_000_000_000 + 1000 * n, 4.0 + n % 2)
    for n in range(40)
]


@pytest.fixture
def model(tmp_path):
    (tmp_path / "means.py").write_text(MODEL)
    return f"{tmp_path}/means.py:Means"


@pytest.fixture
def data(tmp_path):
    lines = [f"{user},{item},{value},{time}" for user, item, time, value in ROWS]
    (tmp_path / "log.csv").write_text("\n".join(["user,item,rating,time", *lines]))
    return tmp_path / "log.csv"


@pytest.mark.parametrize(
    ("transport", "retrain_ms", "share"),
    [("inprocess", None, 6 / 8), ("http", None, 6 / 8), ("zmq", 4000, 2 / 8)],
)
def test_the_share_is_that_of_users_new_since_the_fit(
    model, tmp_path, transport, retrain_ms, share
):
    plan = small_plan(ROWS, group_count=0)
    result = run(plan, model, tmp_path, transport=transport, retrain_ms=retrain_ms)
    shares = {name: each.get("fallback_share") for name, each in result.summary["metrics"].items()}
    assert (shares["user"], shares["known_user"]) == (share, 0)
    assert sum(RunFolder(result.folder).table(REQUESTS)["used_fallback"].to_pylist()) == 16 * share


def test_it_stands_beside_the_scores_everywhere(model, data, tmp_path):
    runs_dir = tmp_path / "runs"
    results = replaybench.run(
        data, [model, "popular"], transport="inprocess", group_count=0, runs_dir=runs_dir
    )
    assert results.table()["fallback_share"].fillna(-1).tolist() == [0.75, -1]
    summaries = [*results.summaries.values()]
    with out.capture() as terminal:
        folders = [runs_dir / each["id"] for each in summaries]
        tables.print_runs([RunFolder(each).summary() for each in folders], 10, folders)
    pages = map(create_app(runs_dir).test_client().get, ["/", f"/runs/{summaries[0]['id']}"])
    shown = [terminal.get(), *(page.text for page in pages), results.report("markdown", ["rmse"])]
    for text in [*shown, *map(results.report, FORMATS)]:
        assert "Fallback" in text
        assert "75.0" in text or ",0.75," in text


def test_a_group_falls_back_only_if_every_member_does(tmp_path):
    class Modest(Scripted):
        def recommend(self, request):
            return {"items": ["i1"], "used_fallback": request["members"] != ["u1"]}

    plan = small_plan(group_count=20, tasks=("recommend",))
    with over_http(Modest()) as address:
        job = ScoredRun(plan, aggregation=Aggregation("borda", 10))
        result = execute(job, Recommender.parse(address, "http"), RunSettings(tmp_path))
    rows = [row for row in RunFolder(result.folder).table(REQUESTS).to_pylist() if row["group"]]
    assert {("u1" in row["members"], row["used_fallback"]) for row in rows} == {
        (True, False),
        (False, True),
    }


def test_an_experiment_shows_it(model, data, tmp_path):
    (tmp_path / "e.toml").write_text(
        f'data = ["{data}"]\n[options]\ngroup-count = 0\ntransport = "inprocess"\n'
        f'[[recommender]]\nname = "{model}"\n'
    )
    shown = cli("experiment", tmp_path / "e.toml", "--runs-dir", tmp_path / "runs").stdout
    assert "Fallback" in shown
    assert "75.0%" in shown
