"""The ratios of latency and their gate, on simulated turns whose true ratio is known."""

import numpy as np
import pyarrow as pa
import pytest

from evaluator.compare.gates import Gates, Requirement
from evaluator.compare.slowdown import judge_slowdown, judge_speed, latency_ratios
from evaluator.compare.timings import SHARED
from evaluator.scoring.latency import Distribution
from evaluator.scoring.per_request import request_kinds
from evaluator.store.folder import CURVES, REQUESTS, scored_results
from evaluator.store.summary import Slowdown
from tests.support.stored import copied


def turns(random, factor=1.0, added_ms=0.0, rounds=20, size=100):
    """A busy machine: its speed drifts by round and by turn, and stalls hit single turns."""
    drift = random.lognormal(0, 0.5, (rounds, 1)) * random.lognormal(0, 0.2, (2, rounds, 1))
    latency = random.lognormal(0, 0.5, (2, rounds, size)) * drift
    stall_ms = (random.random((2, rounds, 1)) < 0.15) * random.exponential(60, (2, rounds, 1))
    old, new = latency + np.maximum(stall_ms - 5 * np.arange(size), 0)
    return [[*map(Distribution.of, side)] for side in (old, new * factor + added_ms)]


def outcome(sides, allowed=0.3):
    return judge_slowdown(Slowdown("old", latency_ratios(*sides)), allowed).outcome


def test_the_intervals_hold_the_true_ratio_together():
    random = np.random.default_rng(0)
    found = [latency_ratios(*turns(random, factor=1.5)) for _ in range(200)]
    covered = [all((r.low or 0) <= 1.5 <= (r.high or np.inf) for r in f.values()) for f in found]
    assert np.mean(covered) >= 0.95
    assert np.median([each["p50"].high / each["p50"].low for each in found]) < 1.6


@pytest.mark.parametrize(
    ("change", "expected"),
    [({}, "passes"), ({"added_ms": 100}, "fails"), ({"factor": 2.5}, "fails")],
)
def test_equal_releases_pass_on_a_busy_machine_and_slower_ones_fail(change, expected):
    random = np.random.default_rng(1)
    assert {outcome(turns(random, **change)) for _ in range(50)} == {expected}


def test_a_ratio_is_that_of_the_pooled_percentiles():
    before, after = turns(np.random.default_rng(2), added_ms=3)
    old, new = (Distribution.pooled(side).summary() for side in (before, after))
    assert {name: each.value for name, each in latency_ratios(before, after).items()} == {
        name: new[name] / old[name] for name in ("p50", "p90", "p95", "p99")
    }


def test_a_slower_tail_alone_fails():
    usual = np.ones(100)
    sides = [[Distribution.of(each)] * 20 for each in (usual, np.r_[usual[3:], 50, 50, 50])]
    verdict = judge_slowdown(Slowdown("old", latency_ratios(*sides)), 0.3)
    assert verdict.outcome == "fails"
    assert verdict.message.startswith("it is more than 30% slower than old: p99 50.00× [50.00,")


@pytest.mark.parametrize("size", [0, 1])
def test_a_handful_of_requests_is_inconclusive(size):
    sides = turns(np.random.default_rng(3), added_ms=100, rounds=3, size=size)
    assert outcome(sides) == "is inconclusive"


@pytest.mark.parametrize(
    ("added_ms", "waited_ms", "changes", "expected"),
    [
        (0, 0, {}, "passes"),
        (5, 0, {}, "fails"),
        (0, 5, {}, "passes"),
        (0.9, 0, {}, "passes"),
        (5, 5, {}, "is inconclusive"),
        (100, 5, {}, "fails"),
        (100, 0, {"transport": "zmq"}, "is inconclusive"),
    ],
)
def test_a_run_against_a_baseline(runs, tmp_path, added_ms, waited_ms, changes, expected):
    requests = runs["popular"].folder.table(REQUESTS)
    place, size = requests.column_names.index("latency_ms"), len(requests)
    waits = {"other_cores": 1, "waiting_s": waited_ms * size / 1000, "waiting_share": 0}
    old = copied(runs["popular"], tmp_path / "old", disturbed=None)
    changes = changes | {"disturbed": None}
    new = copied(runs["popular"], tmp_path / "new", contention=waits | {"paused_s": 0}, **changes)
    for run, latency_ms in ((old, 1.0), (new, 1.0 + added_ms)):
        timed = requests.set_column(place, "latency_ms", pa.array([latency_ms] * size))
        run.folder.write_table(REQUESTS, timed)
    assert Gates(baseline=old, max_slowdown=0.3).check(new)[-1].outcome == expected
    assert "covers accuracy alone" in Gates(baseline=old).check(new)[-1].message


@pytest.fixture
def quiet(runs, tmp_path):
    return copied(runs["popular"], tmp_path / "quiet", disturbed=None)


@pytest.mark.parametrize(("failed", "expected"), [(1, "passes"), (10**6, "is inconclusive")])
def test_a_baseline_whose_percentile_falls_on_failures(quiet, tmp_path, failed, expected):
    requests = quiet.folder.table(REQUESTS)
    outcomes = pa.array(np.where(np.arange(len(requests)) < failed, "late", "ok"))
    old = copied(quiet, tmp_path / "old")
    place = requests.column_names.index("outcome")
    old.folder.write_table(REQUESTS, requests.set_column(place, "outcome", outcomes))
    verdict = judge_speed(quiet, old, 0.3)
    assert (verdict.outcome, "failed or expired" in verdict.message) == (expected, failed > 1)


def test_quick_predictions_do_not_pass_for_lists_that_were_answered_in_batches(quiet, tmp_path):
    requests = quiet.folder.table(REQUESTS)
    place = requests.column_names.index("latency_ms")
    is_list = requests["operation"].to_numpy() == "recommend"
    latency_ms = pa.array(np.full(len(requests), 0.001), mask=is_list)
    batched = copied(quiet, tmp_path / "batched")
    batched.folder.write_table(REQUESTS, requests.set_column(place, "latency_ms", latency_ms))
    for pair in ((batched, quiet), (quiet, batched), (batched, batched)):
        verdict = judge_speed(*pair, 0.3)
        assert (verdict.outcome, "in batches" in verdict.message) == ("is inconclusive", True)


@pytest.mark.parametrize("mark", [{"notes": [SHARED]}, {"disturbed": "The machine was busy."}])
def test_a_run_that_shared_its_machine_gives_no_verdict_on_speed(quiet, tmp_path, mark):
    busy = copied(quiet, tmp_path / "busy", **mark)
    assert judge_speed(quiet, quiet, 0.3).outcome == "passes"
    for pair in ((quiet, busy), (busy, quiet)):
        verdict = judge_speed(*pair, 0.3)
        assert verdict.outcome == "is inconclusive"
        assert "busy was disturbed" in verdict.message


def test_a_kind_of_request_that_was_partly_batched_has_no_latency(quiet):
    requests = quiet.folder.table(REQUESTS)
    in_batch = np.zeros(len(requests), bool)
    in_batch[np.flatnonzero(request_kinds(requests)["user_recommend"])[1:]] = True
    latency_ms = pa.array(np.full(len(requests), 2.0), mask=in_batch)
    place = requests.column_names.index("latency_ms")
    summary, files = scored_results(
        quiet.manifest, requests.set_column(place, "latency_ms", latency_ms)
    )
    assert set(summary.latency_ms_by_request["user_recommend"].values()) == {None}
    assert set(summary.latency_ms_by_request["user_predict"].values()) == {2.0}
    assert "user_recommend" not in files[CURVES].latency_ms
    gate = Requirement.parse("latency_ms_by_request.user_recommend.p99<20")
    assert gate.check(summary).outcome == "fails"
