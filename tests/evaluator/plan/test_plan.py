from collections import Counter, defaultdict

import pytest
from hypothesis import given
from hypothesis import strategies as st

from data_container.errors import InputError
from data_container.load import load
from evaluator.plan.build import make_plan
from evaluator.plan.groups import group_cases
from evaluator.plan.settings import PlanSettings
from tests.support.logs import events_of, random_rows, rating_rows
from tests.support.running import small_plan

schedules = st.fixed_dictionaries(
    {"cut": st.sampled_from([0.0, 0.3, 0.8]), "seed": st.integers(0, 3)},
    optional={
        "delay_ms": st.sampled_from([1000, 2500]),
        "window_ms": st.sampled_from([1000, 7000]),
        "max_requests": st.integers(1, 5),
        "catalog": st.just("upfront"),
    },
)


def requests_of(plan):
    return plan.schedule.requests.to_pylist()


@given(rating_rows, schedules)
def test_a_request_follows_exactly_the_ratings_that_were_due(rows, settings):
    plan = small_plan(rows, **settings)
    events, delay = events_of(plan.schedule.stream), settings.get("delay_ms", 1)
    for request in requests_of(plan):
        before = events[: request["published"]]
        due = [row for row in rows if row[2] + delay <= request["time"]]
        assert sum(event["type"] == "rating" for event in before) == len(due)
        assert all(event["time"] <= request["time"] for event in before)
        assert set(request["members"]) <= {e["user"] for e in before if e["type"] == "user"}
        if "catalog" not in settings:
            assert {e["item"] for e in before if e["type"] == "item"} == {row[1] for row in due}


@given(rating_rows, schedules)
def test_what_is_asked_does_not_depend_on_the_values(rows, settings):
    flipped = [(user, item, time, 6 - value) for user, item, time, value in rows]
    assert requests_of(small_plan(flipped, **settings)) == requests_of(small_plan(rows, **settings))


@given(rating_rows)
def test_each_user_in_a_step_is_asked_for_a_list_before_anyone_is_asked_for_ratings(rows):
    cut = sorted(row[2] for row in rows)[len(rows) * 8 // 10]
    expected = defaultdict(set)
    for user, item, time, _ in rows:
        if time >= cut:
            expected[time, user].add(item)
    requests = requests_of(small_plan(rows))
    phases = [(r["time"], r["group"] is None, r["operation"] == "predict") for r in requests]
    assert phases == sorted(phases)
    for operation in ("recommend", "predict"):
        asked = [r for r in requests if r["operation"] == operation and not r["group"]]
        assert sorted((r["time"], *r["members"]) for r in asked) == sorted(expected)
    assert all(sorted(r["items"]) == sorted(expected[r["time"], *r["members"]]) for r in asked)


@pytest.mark.parametrize(("delay_ms", "most"), [(0, 1000), (20_000, 1000), (0, 5)])
def test_groups_are_eligible_distinct_and_asked_about_the_most_rated_items(
    delay_ms, most, monkeypatch
):
    monkeypatch.setattr(group_cases, "GROUP_PREDICT_ITEMS", most)
    rows = random_rows(count=3000, users=25, items=2500)
    requests = requests_of(small_plan(rows, group_count=10, delay_ms=delay_ms))
    lists = [r for r in requests if r["group"] and r["operation"] == "recommend"]
    assert Counter(len(r["members"]) for r in lists) == dict.fromkeys((2, 3, 4, 5), 10)
    assert len({frozenset(r["members"]) for r in lists}) == 40
    for request in (r for r in requests if r["group"] and r["operation"] == "predict"):
        now, members = request["time"], request["members"]
        for member in members:
            earlier = {row[1] for row in rows if row[0] == member and row[2] < now}
            assert len(earlier) >= 5
            assert len({row[1] for row in rows if row[0] == member} - earlier) >= 5
        out = [row for row in rows if row[2] + max(delay_ms, 1) <= now]
        rated = {row[1] for row in out if row[0] in members}
        counts = Counter(row[1] for row in out if row[1] not in rated)
        expected = sorted(counts.values(), reverse=True)[:most]
        assert [counts[item] for item in request["items"]] == expected


def test_too_few_eligible_users_gives_fewer_groups_and_says_so():
    facts = small_plan(random_rows(users=3, items=2000), group_count=100).facts
    assert facts.groups == 4
    assert "3 of size 2, 1 of size 3, 0 of size 4, 0 of size 5" in facts.notes[0]


def test_a_sample_of_user_steps_is_asked_and_every_event_is_still_published():
    whole, sampled = (small_plan(group_count=0, max_requests=most) for most in (50_000, 20))
    steps = [{(r["time"], *r["members"]) for r in requests_of(plan)} for plan in (whole, sampled)]
    assert len(steps[1]) == 20
    assert steps[1] < steps[0]
    assert sampled.facts.events == whole.facts.events
    assert f"20 of the {len(steps[0])} user-steps" in sampled.facts.notes[0]


def test_the_cut_is_exact_for_any_fraction_or_date():
    rows = [("a", str(day), day * 86_400_000, 3.0) for day in range(100)]
    assert small_plan(rows, cut=0.29).facts.warm_up_ratings == 29
    assert small_plan(rows, cut="1970-02-01").facts.warm_up_ratings == 31
    with pytest.raises(InputError, match="from 1970-01-01 00:00:00 UTC to 1970-04-10"):
        small_plan(rows, cut="1971-01-01")


def test_validation_never_touches_the_test_period():
    rows = [("a", str(number), number, 3.0) for number in range(100)]
    plan = small_plan(rows, split="validation")
    assert (plan.facts.warm_up_ratings, plan.facts.test_ratings) == (64, 16)
    assert max(event["time"] for event in events_of(plan.schedule.stream)) == 79


def test_windows_start_at_the_cut_and_a_holdout_is_one_step():
    rows = [("a", str(time), time, 3.0) for time in (0, 1, 10, 11, 15, 31)]
    times = [r["time"] for r in requests_of(small_plan(rows, cut=0.34, window_ms=5))]
    assert times == [10, 10, 15, 15, 30, 30]
    (_, predict) = requests_of(small_plan(rows, cut=0.34, holdout=True))
    assert (predict["time"], sorted(predict["items"])) == (10, ["10", "11", "15", "31"])


def test_plans_that_differ_have_different_fingerprints():
    changes = [{}, {"seed": 1}, {"cut": 0.7}, {"delay_ms": 5000}, {"window_ms": 5000}]
    changes += [{"holdout": True}, {"relevant": 3}, {"allow_repeats": True}, {"k": (20,)}]
    changes += [{"tasks": ("predict",)}, {"catalog": "upfront"}, {"split": "validation"}]
    changes += [{"group_count": 2}, {"max_requests": 9}]
    assert len({small_plan(**each).facts.fingerprint for each in changes}) == len(changes)
    assert small_plan(max_requests=9999).facts.fingerprint == small_plan().facts.fingerprint


@pytest.mark.parametrize(
    ("name", "cut", "before", "after"),
    [("ml-100k", 889237269, 79_999, 20_001), ("ml-latest-small", 1458635171, 80_668, 20_168)],
)
def test_the_default_cut_of_movielens(real_data, name, cut, before, after):
    facts = make_plan(load(str(real_data / name)), PlanSettings()).facts
    assert (facts.cut, facts.warm_up_ratings, facts.test_ratings) == (cut * 1000, before, after)
    assert facts.groups == 400
