"""A compiled model's kernels give the answers of single requests, and see none of the future."""

import os

import pytest

from evaluator.plan.build import make_plan
from evaluator.plan.settings import PlanSettings
from evaluator.store.folder import REQUESTS, RunFolder
from tests.support.logs import make_log, random_rows
from tests.support.running import cli_json, run

ROWS = random_rows(count=9000, users=400, items=2500, seconds=4000)
TAGS = [(f"tagger{n % 7}", f"tagged{n}", row[2]) for n, row in enumerate(ROWS[::90])]
MODELS = '''
import sys
from functools import partial
from typing import NamedTuple
import numba
import numpy as np
from recommender_env import CompiledModel, Kernels
from recommender_env.models.mf import MatrixFactorization

@numba.njit
def learned(state, user, item):
    return state[0] + state[1]

@numba.njit
def learn(state, user, item, value):
    state[0] += 1

class Counter(CompiledModel):
    """Predicts how many ratings it has learned."""
    def __init__(self, broken=False):
        self.state = np.array([0, np.nan if broken else 0.0])
    def learn_batch(self, users, items, values):
        self.state[0] += len(values)
    def predict(self, user, items):
        return [self.state.sum()] * len(items)
    def kernels(self, room):
        return Kernels(partial(learned, self.state), partial(learn, self.state))

@numba.njit
def without_item(state, user):
    return state[0]

@numba.njit
def failing(state, user, item, value):
    raise ValueError("cannot learn")

class Mistaken(Counter):
    def __init__(self, kernels):
        super().__init__()
        self.source = kernels
    def kernels(self, room):
        good, learning = partial(learned, self.state), partial(learn, self.state)
        return eval(self.source)

class NeverLearns(CompiledModel):
    predict, kernels, __init__ = Counter.predict, Counter.kernels, Counter.__init__

class State(NamedTuple):
    counts: np.ndarray

@numba.njit
def learned_in(state, user, item):
    return state.counts[0]

class WithOwnType(Counter):
    def kernels(self, room):
        return Kernels(partial(learned_in, State(self.state)), partial(learn, self.state))

class Redefined(MatrixFactorization):
    def predict_group(self, request):
        return [2.0] * len(request.items)
'''


@pytest.fixture
def models(tmp_path):
    (path := tmp_path / "models.py").write_text(MODELS)
    return path


def plan_of(**settings):
    settings = {"cut": 0.1, "tasks": ("predict",), "group_count": 0} | settings
    return make_plan(make_log(ROWS, tags=TAGS), PlanSettings(**settings))


def requests_of(result):
    assert result.summary["status"] == "complete"
    return RunFolder(result.folder).table(REQUESTS)


@pytest.mark.parametrize(
    ("settings", "retrain_ms"),
    [
        ({"cut": 0}, None),
        ({"catalog": "upfront", "max_requests": 300}, 700_000),
        ({"holdout": True}, None),
        ({"delay_ms": 60_000, "max_requests": 300}, None),
    ],
)
def test_kernels_answer_as_a_socket_does(settings, retrain_ms, tmp_path):
    plan = plan_of(**settings)
    ours, theirs = (
        requests_of(run(plan, "mf", tmp_path, transport=transport, retrain_ms=retrain_ms))
        for transport in ("inprocess", "zmq")
    )
    assert ours["latency_ms"].null_count == len(ours) > 100
    timings = ["scheduled_s", "latency_ms", "service_ms"]
    assert ours.drop_columns(timings).to_pylist() == theirs.drop_columns(timings).to_pylist()


def test_a_kernel_has_learned_exactly_the_ratings_before_each_request(models, tmp_path):
    requests = requests_of(run(plan_of(), f"{models}:Counter", tmp_path, transport="inprocess"))
    assert requests["latency_ms"].null_count == len(requests)
    for request in requests.to_pylist()[::50]:
        earlier = sum(row[2] < request["time"] for row in ROWS)
        assert set(request["answer_ratings"]) == {earlier}


def test_a_kernel_that_predicts_nan_fails_the_run(models, tmp_path):
    result = run(plan_of(), f"{models}:Counter", tmp_path, None, "inprocess", {"broken": True})
    assert result.summary["status"] == "failed"
    assert "NaN or infinite" in result.summary["reason"]


@pytest.mark.parametrize(
    ("model", "settings"),
    [(":Redefined", {}), ("mf", {"tasks": ("recommend", "predict")})],
)
def test_requests_are_timed_singly_where_kernels_do_not_apply(model, settings, models, tmp_path):
    plan, name = (
        plan_of(max_requests=100, **settings),
        f"{models}{model}" if ":" in model else model,
    )
    requests = requests_of(run(plan, name, tmp_path, transport="inprocess"))
    assert requests["latency_ms"].null_count == 0


@pytest.mark.parametrize(
    ("kernels", "cause"),
    [
        ("good, learning", "must return Kernels("),
        ("Kernels(learned, learn)", "must return Kernels("),
        ("Kernels(learning, good)", "must return Kernels("),
        ("Kernels(partial(without_item, self.state), learning)", "predict(*arrays, user, item)"),
        ("Kernels(partial(learned.py_func, self.state), learning)", "@numba.njit"),
        ("Kernels(good, partial(failing, self.state))", "cannot learn"),
        ("Kernels(good, learning, lambda *_: sys.exit(3))", "SystemExit"),
        ("sys.exit(3)", "SystemExit"),
    ],
)
def test_mistaken_kernels_fail_the_run_and_say_why(kernels, cause, models, tmp_path):
    name, params = f"{models}:Mistaken", {"kernels": kernels}
    summary = run(plan_of(max_requests=20), name, tmp_path, None, "inprocess", params).summary
    assert summary["status"] == "failed"
    assert cause in summary["reason"]


def test_kernels_without_learn_batch_are_refused_since_they_would_miss_ratings(models, tmp_path):
    result = run(plan_of(max_requests=20), f"{models}:NeverLearns", tmp_path, None, "inprocess")
    assert "Define learn_batch" in result.summary["reason"]


def test_a_kernel_that_takes_the_models_own_type_does_not_spoil_later_runs(models, tmp_path):
    (other := tmp_path / "other.py").write_text(MODELS)
    options = "--tasks", "predict", "--group-count", 0, "--transport", "inprocess"
    env = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "compiled")}
    first, second = (
        cli_json("run", "sample:2k", "-r", name, *options, "--runs-dir", tmp_path, env=env)
        for name in (f"{models}:WithOwnType", f"{other}:Counter")
    )
    assert first[0]["metrics"] == second[0]["metrics"]
