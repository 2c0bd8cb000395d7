"""In process, columns and batches give the answers that lines and single requests give."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_container.events.stream import Stream
from evaluator.dashboard.app import create_app
from evaluator.plan.build import make_plan
from evaluator.plan.settings import PlanSettings
from evaluator.store.folder import REQUESTS, RunFolder
from recommender_env import Model
from recommender_env.protocol import Start
from recommender_env.sdk.learning import Teacher, as_ratings, decode_events, teach
from tests.support.logs import make_log, random_rows, rating_rows
from tests.support.running import cli, run, small_plan

ROWS = random_rows(count=4000, users=90, items=300, seconds=200)
WINDOWS = {"cut": 0.4, "window_ms": 40_000}
MODELS = '''
import json
import numpy as np
from recommender_env import BatchModel, Model

class Matrix(Model):
    def score(self, user, items):
        return (items.codes * (3 + self.history.user_code(user))) % 17
    def score_batch(self, users, items):
        return [self.score(user, items) for user in users]

class Fitted(BatchModel):
    def fit(self, ratings):
        pass
    def score(self, user, items):
        return np.where(items % 5, (items * (3 + user)) % 17, np.nan)
    def score_batch(self, users, items):
        return [self.score(user, items) for user in users]

class Redefined(Matrix):
    def score(self, user, items):
        return items.codes

class Abstaining(Matrix):
    def score(self, user, items):
        return [each or None for each in super().score(user, items).tolist()]
    score_batch = Matrix.score_batch

class Faulty(Matrix):
    def score(self, user, items):
        return super().score(user, items) * (np.nan if user.endswith("7") else 1)
    score_batch = Matrix.score_batch

class OddIds(Model):
    def recommend(self, request):
        return [{"u1": "\\ud800", "u2": "x" * 5000}.get(request.members[0], "i1")]
    def recommend_batch(self, users, k):
        return [[{"u1": "\\ud800", "u2": "x" * 5000}.get(user, "i1")] for user in users]
    def predict_group(self, request):
        digit = int(request.id[-1])
        return [3 / digit] * (len(request.items) + (digit == 5))

class Cheat(Model):
    """Writes down all that can be reached from its arguments, and then spoils them."""
    def __init__(self, notes):
        self.notes = open(notes, "w", buffering=1)
    def spy(self, *arrays):
        for each in arrays:
            print(json.dumps([each.tolist(), repr(each.base)]), file=self.notes)
            each[:] = 0
        print(json.dumps([[*self.history.user_codes], self.history.item_ids]), file=self.notes)
    learn_batch = learn_times = spy
    def recommend(self, request):
        return []
    def recommend_batch(self, users, k):
        print(self.history.item_ids, self.history.all_rated()[1].tolist(), "asked", file=self.notes)
        return [[] for _ in users]
'''


@pytest.fixture
def models(tmp_path):
    (path := tmp_path / "models.py").write_text(MODELS)
    return path


class Keeper(Model):
    def __init__(self):
        self.learned, self.times = [], []

    def learn_batch(self, users, items, values):
        self.learned += zip(users.tolist(), items.tolist(), values.tolist(), strict=True)

    def learn_times(self, users, items, times):
        self.times += times.tolist()

    def state(self):
        history = self.history
        rated = [history.rated_ids(user) for user in history.user_codes]
        return self.learned, self.times, [*history.user_codes], history.item_ids, rated


@given(
    rating_rows,
    st.sampled_from([None, ["tag"], ["rating"], ["rating", "tag"]]),
    st.booleans(),
    st.lists(st.integers(0, 150), max_size=4),
)
def test_columns_teach_what_lines_teach(rows, kinds, upfront, cuts):
    log = make_log(rows, tags=[("ann", "3", 9000), ("tagger", "tagged", 20_000)])
    log = (log.judged_by(kinds) if kinds else log).in_order(0)
    stream = Stream.of(log, catalog_upfront=upfront)
    by_lines, by_columns = (Keeper.create(Start(scale=log.scale)) for _ in range(2))
    start = 0
    for stop in sorted(min(cut, len(stream)) for cut in [*cuts, len(stream)]):
        for chunk, _ in stream.chunks(start, stop):
            events = decode_events(chunk)
            teach(by_lines, as_ratings(events, kinds) if kinds else events)
        Teacher(by_columns).teach_columns(stream.columns(start, stop))
        assert by_columns.state() == by_lines.state()
        start = stop


@pytest.mark.parametrize(
    ("model", "is_batched"),
    [
        ("popular", True),
        ("item-knn+average", True),
        ("mf", False),
        (":Matrix", True),
        (":Fitted", True),
        (":Abstaining", True),
        (":Redefined", False),
        (":Faulty", False),
        (":OddIds", False),
    ],
)
def test_answers_are_those_of_a_socket(model, is_batched, models, tmp_path):
    plan, name = small_plan(ROWS, **WINDOWS), f"{models}{model}" if ":" in model else model
    results = [
        run(plan, name, tmp_path / "runs", transport=transport, retrain_ms=40_000)
        for transport in ("inprocess", "zmq")
    ]
    ours, theirs = (RunFolder(each.folder).table(REQUESTS) for each in results)
    timings = ["scheduled_s", "latency_ms", "service_ms"]
    assert ours.drop_columns(timings).to_pylist() == theirs.drop_columns(timings).to_pylist()
    summary = results[0].summary
    assert summary["status"] == "complete"
    assert summary["metrics"] == results[1].summary["metrics"]
    assert theirs["latency_ms"].null_count == 0
    assert (ours["latency_ms"].null_count > 200) == is_batched
    assert any("in batches" in note for note in summary["notes"]) == is_batched
    assert (summary["latency_ms"]["p99"] is None) == is_batched
    predicts = "predict" in theirs["operation"].to_pylist()
    assert (summary["latency_ms_by_request"]["user_predict"]["p99"] is not None) == predicts


def test_a_batch_counts_as_throughput_and_has_no_latency(tmp_path):
    plan = small_plan(ROWS, tasks=("recommend",), group_count=0, cut=0.5, holdout=True)
    result = run(plan, "popular", tmp_path, transport="inprocess")
    summary = result.summary
    assert set(summary["latency_ms"].values()) == set(summary["service_ms"].values()) == {None}
    rate = summary["requests"]["sent"] / summary["seconds"]["test"]
    assert summary["throughput"]["requests_per_s"] == pytest.approx(rate)
    assert "in batches" in cli("report", result.folder).stdout
    browser, page = create_app(tmp_path).test_client(), f"/runs/{summary['id']}"
    assert "in a batch" in browser.get(f"{page}/requests").text
    assert "in a batch" in browser.get(f"{page}/requests/0").text


def test_what_a_model_can_reach_is_the_same_whatever_the_future_holds(models, tmp_path):
    cut = sorted(row[2] for row in ROWS)[2000]
    past = [row for row in ROWS if row[2] < cut]
    # Ids that sort before those of the past would shift any code that the whole log gave.
    other = [(f"a{user}", f"a{item}", cut + 5000, 6 - value) for user, item, _, value in ROWS[:900]]
    seen = []
    for rows in (ROWS, [*past, *other]):
        log = make_log(rows)
        settings = PlanSettings(cut=f"{np.datetime64(cut, 'ms')}", holdout=True, group_count=0)
        notes = tmp_path / "notes"
        plan = make_plan(log, settings)
        result = run(plan, f"{models}:Cheat", tmp_path, None, "inprocess", {"notes": str(notes)})
        assert result.summary["status"] == "complete"
        before, asked, _ = notes.read_text().partition("asked")
        assert asked
        seen.append(before)
    assert seen[0] == seen[1]
    assert seen[0].count('"None"') == 6


@pytest.mark.parametrize("model", ["mf+average", ":OddIds", ":Faulty"])
def test_short_steps_and_a_long_one_among_them_give_a_sockets_answers(model, models, tmp_path):
    rows = random_rows(count=2600, users=40, items=300, seconds=900)
    middle = sorted(row[2] for row in rows)[1300]
    rows += [("burst", f"i{item}", middle, 1 + item % 5) for item in range(700)]
    plan, name = small_plan(rows, cut=0.1), f"{models}{model}" if ":" in model else model
    ours, theirs = (
        RunFolder(run(plan, name, tmp_path, transport=transport).folder)
        .table(REQUESTS)
        .drop_columns(["scheduled_s", "latency_ms", "service_ms"])
        for transport in ("inprocess", "zmq")
    )
    assert len(ours) > 2000
    assert ours.to_pylist() == theirs.to_pylist()
