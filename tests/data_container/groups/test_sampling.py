"""Samples are uniform, and a stream's groups know nothing of the future."""

import subprocess
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import chisquare

from data_container.errors import InputError
from data_container.group_kinds import KINDS
from data_container.groups import Formation, People, sample_groups, sampling
from data_container.groups.files import read_groups
from data_container.groups.sampling import agreed_items
from data_container.groups.stream import stream_groups
from data_container.log.build import build_log
from tests.support.groups import BruteForce, dense_rows, named
from tests.support.logs import make_log

STEPS = np.arange(40, 90, 2) * 1000


@given(
    seed=st.integers(0, 10_000),
    kind=st.sampled_from(KINDS),
    size=st.integers(3, 8),
    testable=st.booleans(),
)
def test_asking_for_more_than_there_are_gives_each_once(seed, kind, size, testable):
    rows = dense_rows(seed, stars=(1, 3, 5))
    log = make_log(rows)
    sample = sample_groups(Formation.of(People(log), kind), size, 10_000, seed, testable)
    assert sorted(named(log, sample.groups)) == BruteForce(rows).groups(kind, size, testable)
    assert sample.pool is None


@pytest.mark.parametrize("way", ["no matrix", "refined", "listed"])
@pytest.mark.parametrize(
    ("kind", "size", "testable"),
    [("random", 3, True), ("high", 4, False), ("high", 3, True), ("minority", 4, True)],
)
def test_every_group_is_as_likely(monkeypatch, way, kind, size, testable):
    draw = sampling.GroupSample._draw

    def draw_only_from_some(sample, offered, *rest):
        return way == "refined" and offered.missing == 2 and draw(sample, offered, *rest)

    if way == "no matrix":
        monkeypatch.setattr(sampling, "MATRIX_USERS", 0)
    else:
        monkeypatch.setattr(sampling.GroupSample, "_draw", draw_only_from_some)
    rows = dense_rows(5, users=16, items=20, stars=(1, 3, 5))
    log, expected = make_log(rows), BruteForce(rows).groups(kind, size, testable)
    formation, each_time = Formation.of(People(log), kind), len(expected) // 8
    samples = (sample_groups(formation, size, each_time, seed, testable) for seed in range(250))
    drawn = Counter(group for sample in samples for group in named(log, sample.groups))
    assert len(expected) > 20
    assert sorted(drawn) == expected
    assert chisquare(list(drawn.values())).pvalue > 0.001
    assert ("matrices" in vars(formation)) == (way != "no matrix")


@pytest.mark.parametrize("limit", [(sampling, "MATRIX_USERS", 80), (sampling, "MOST_ENTRIES", 400)])
def test_rare_groups_beyond_the_memory_limits_come_from_pools(monkeypatch, limit):
    monkeypatch.setattr(*limit)
    monkeypatch.setattr(sampling, "_TRIES_BEFORE_POOLING", 100)
    rows = dense_rows(1, users=100, items=20)
    log, brute = make_log(rows), BruteForce(rows)
    sample = sample_groups(Formation.of(People(log), "high"), 7, 10)
    assert 7 <= sample.pool <= 50
    assert len(set(named(log, sample.groups))) == 10
    assert all(brute.holds("high", group) for group in named(log, sample.groups))


def test_testable_groups_and_the_items_that_they_agree_on():
    rows = dense_rows(2, users=30, items=20)
    log, brute = make_log(rows), BruteForce(rows)
    groups = sampling.testable_groups(log, "minority", [2, 3, 4], 15, seed=1)
    assert Counter(map(len, groups)) == {3: 15, 4: 15}
    agreed = [log.items.take(items).to_pylist() for items in agreed_items(log, groups)]
    assert all(agreed)
    assert agreed == [brute.agreed(group) for group in named(log, groups)]
    shuffled = make_log(rows[::-1])
    for seed in (1, 2):
        again = sampling.testable_groups(shuffled, "minority", [3, 4], 15, seed)
        assert (named(log, again) == named(log, groups)) == (seed == 1)


@pytest.mark.parametrize(("kind", "size"), [("minority", 2), ("high", 9), ("alike", 2)])
def test_an_impossible_kind_or_size_is_refused(kind, size):
    with pytest.raises(InputError, match=f"not {size}|no kind"):
        sampling.testable_groups(make_log(dense_rows(0)), kind, [size], 1, 0)


@pytest.mark.parametrize("delay_ms", [0, 10_000])
@pytest.mark.parametrize("kind", KINDS)
def test_a_streams_groups_hold_on_published_ratings_and_ignore_later_ones(kind, delay_ms):
    rows = dense_rows(4, users=25, items=30)
    log = make_log(rows).in_order(0)
    groups = stream_groups(log, STEPS, kind, [3, 4], 8, 0, delay_ms)
    members = named(log, [group.members for group in groups])
    assert Counter(map(len, set(map(frozenset, members)))) == {3: 8, 4: 8}
    assert [group.step for group in groups] == sorted(group.step for group in groups)
    for group, ids in zip(groups, members, strict=True):
        now = STEPS[group.step]
        published = [row for row in rows if row[2] < now and row[2] + delay_ms <= now]
        assert group.kind == kind
        assert BruteForce(published).holds(kind, ids)
        for user in ids:
            earlier = Counter(row[2] < now for row in rows if row[0] == user)
            assert min(earlier[True], earlier[False]) >= 5

    def formed(ratings):
        groups = stream_groups(ratings, STEPS[5:6], kind, [3], 8, 0, delay_ms)
        return [group.members.tolist() for group in groups]

    unpublished = (log.time >= STEPS[5]) | (log.time + delay_ms > STEPS[5])
    altered = replace(log, value=np.where(unpublished, 1.25 + log.item % 3, log.value))
    assert formed(log) == formed(altered) != []


def test_a_stream_without_such_groups_gives_none():
    log = make_log([(*row[:3], 3.0) for row in dense_rows(0, items=30)]).in_order(0)
    assert stream_groups(log, STEPS, "low", [2], 5, 0) == []
    assert stream_groups(log, STEPS * 10, "medium", [2], 5, 0) == []


def test_a_real_group_is_never_a_member_even_with_a_users_id(tmp_path):
    rows = [
        {"user": user, "by_group": by_group, "item": item, "time": item * 4000, "value": 3.0}
        for user, by_group in (("a", False), ("b", False), ("a", True))
        for item in range(30)
    ]
    households = pa.table({"id": ["a"], "members": [["a", "b"]]})
    log = build_log("test", pa.Table.from_pylist(rows), (1, 5), groups=households).in_order(0)
    (tmp_path / "groups.csv").write_text("a,b")
    for groups in (
        read_groups(tmp_path / "groups.csv", log),
        sampling.testable_groups(log, "medium", [2, 3], 9, 0),
        [group.members for group in stream_groups(log, STEPS, "random", [2, 3], 9, 0)],
    ):
        assert [sorted(group) for group in groups] == [[0, 1]]


def test_random_groups_load_no_compiler():
    script = """
import sys
from data_container.groups.stream import stream_groups
from data_container.load import load
log = load("sample").in_order(0)
assert stream_groups(log, log.time[::100], "random", [2], 5, 0) and "numba" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True)
