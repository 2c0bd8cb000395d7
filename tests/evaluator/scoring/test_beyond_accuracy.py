"""Novelty, long-tail share, diversity, Gini and session starts, against plain implementations."""

import itertools
import math
import random
from collections import Counter, defaultdict
from statistics import fmean

import numpy as np
import pytest

from evaluator.plan.build import make_plan
from evaluator.plan.history import items as item_history
from evaluator.plan.settings import PlanSettings
from evaluator.scoring.answers import Answer, Answers, Outcome
from evaluator.scoring.scores import SESSION_START, Scores
from tests.support.logs import make_log

MINUTE = 60_000
METRICS = "novelty", "long_tail_share", "diversity"


def random_rows(seed, users=90, items=60):
    """Sittings of a few ratings, some of them repeats, of items that keep arriving."""
    draw, rows = random.Random(seed), []
    for user in range(users):
        for _ in range(draw.choice([1, 2, 12])):
            time = draw.randrange(3000)
            for _ in range(draw.randint(1, 5)):
                time += draw.choice([0, 1, 30, 31])
                item = int(draw.random() ** 2 * items * (0.3 + time / 4000))
                rows.append((f"u{user}", str(item), time * MINUTE, float(draw.randint(1, 5))))
    return rows


def plan_of(rows, **settings):
    defaults = {"cut": 0.5, "k": (1, 3, 6), "tasks": ("recommend",), "group_count": 2}
    return make_plan(make_log(rows), PlanSettings(**defaults | settings))


def scores_of(plan, list_for):
    """A list of None is a failure."""
    answers = Answers()
    for request in plan.schedule.requests.select(["id", "time", "members"]).to_pylist():
        listed = list_for(random.Random(f"{request['time']} {request['members']}"))
        outcome = Outcome.ERROR if listed is None else Outcome.OK
        answers.add(Answer(request["id"], 0, 1, 1, outcome, answer_items=listed))
    return Scores(plan.truth.beside(plan.schedule.requests, answers.table()), plan.scoring)


def untidy(draw):
    listed = [str(int(draw.random() ** 2 * 75)) for _ in range(draw.choice([0, 2, 6, 6, 6]))]
    return listed if draw.random() < 0.9 else None


def plain_figures(rows, plan, requests, k):
    settings, raters = plan.facts.settings, defaultdict(set)
    delay = max(settings.delay_ms, 1)
    for user, item, time, _ in rows:
        if time <= plan.facts.cut - delay:
            raters[item].add(user)
    users, counts = len(set().union(*raters.values())), sorted(map(len, raters.values()))[::-1]
    catalog = {row[1] for row in rows}

    def distance(a, b):
        sizes = len(raters[a]) * len(raters[b])
        return 1 - len(raters[a] & raters[b]) / math.sqrt(sizes) if sizes else 1

    by_subject, shown = defaultdict(lambda: defaultdict(list)), Counter()
    for request in requests:
        out = {item for _, item, time, _ in rows if time <= request["time"] - delay}
        listed = set((request["answer_items"] or [])[:k])
        listed &= catalog if settings.catalog == "upfront" else out
        shown.update(listed)
        totals = {
            "novelty": sum(-math.log2(max(len(raters[i]), 1) / users) for i in listed) / k,
            "long_tail_share": sum(len(raters[i]) <= counts[len(counts) // 5] for i in listed) / k,
        }
        if pairs := math.comb(k, 2):
            each = itertools.starmap(distance, itertools.combinations(listed, 2))
            totals["diversity"] = sum(each) / pairs
        for name, total in totals.items() if request["truth_items"] else ():
            by_subject[name][request["group"] or request["members"][0]].append(total)
    found = {f"{name}@{k}": fmean(map(fmean, own.values())) for name, own in by_subject.items()}
    exposure = sorted(shown[item] for item in catalog)
    exposure[-1] += k * len(requests) - sum(exposure)
    gaps = sum(abs(a - b) for a in exposure for b in exposure)
    return found | {f"gini@{k}": gaps / (2 * len(exposure) * sum(exposure))}


def figures(scores, segment, k):
    found = scores.estimates[segment]
    names = [name for metric in METRICS if (name := f"{metric}@{k}") in found]
    gini = scores.exposure(k)[segment][f"gini@{k}"]
    return {name: found[name].value for name in names} | {f"gini@{k}": gini}


@pytest.mark.parametrize(
    ("seed", "settings"),
    list(enumerate([{}, {"delay_ms": 200 * MINUTE}, {"catalog": "upfront"}, {"holdout": True}])),
)
def test_each_figure_equals_a_plain_implementation(seed, settings):
    plan = plan_of(rows := random_rows(seed), **settings)
    scores = scores_of(plan, untidy)
    for segment, k in itertools.product(("user", "known_user", "group"), (1, 3, 6)):
        requests = scores.requests.filter(scores.segments[segment]).to_pylist()
        assert figures(scores, segment, k) == pytest.approx(plain_figures(rows, plan, requests, k))


@pytest.mark.parametrize(
    "spoil",
    [
        lambda listed: None,
        lambda listed: listed[1:],
        lambda listed: [listed[-1], *listed[1:]],
        lambda listed: ["no such item", *listed[1:]],
        lambda listed: ["not out yet", *listed[1:]],
    ],
)
def test_a_spoiled_list_never_helps(spoil):
    """What is spoiled is the most popular item, whose loss would flatter a careless definition."""
    plan = plan_of([*random_rows(0), ("u0", "not out yet", 9000 * MINUTE, 5.0)])

    def whole(draw):
        return ["0", *map(str, draw.sample(range(1, 25), 5))]

    good = figures(scores_of(plan, whole), "user", 6)
    bad = figures(scores_of(plan, lambda draw: spoil(whole(draw))), "user", 6)
    assert bad.pop("gini@6") >= good.pop("gini@6") - 1e-12
    assert all(bad[name] <= good[name] + 1e-12 for name in good)
    assert bad["diversity@6"] < good["diversity@6"]


def test_a_sample_of_users_estimates_diversity(monkeypatch):
    rows = random_rows(1, users=2000)
    settings = {"holdout": True, "group_count": 0}
    exact = figures(scores_of(plan_of(rows, **settings), untidy), "user", 6)
    monkeypatch.setattr(item_history, "_MOST_BITS", 20_000)
    sampled = figures(scores_of(plan_of(rows, **settings), untidy), "user", 6)
    diversity = exact.pop("diversity@6")
    assert 0 < abs(sampled.pop("diversity@6") - diversity) < 0.02
    assert sampled == exact


def test_a_session_starts_after_more_than_half_an_hour_without_a_rating():
    scores = scores_of(plan_of(rows := random_rows(2)), untidy)
    expected = [
        not request["group"]
        and not any(
            [user] == request["members"] and 0 < request["time"] - time <= 30 * MINUTE
            for user, _, time, _ in rows
        )
        for request in scores.requests.to_pylist()
    ]
    assert scores.segments[SESSION_START].tolist() == expected
    assert 0.2 < fmean(expected) < 0.8
    assert SESSION_START not in scores_of(plan_of(rows, holdout=True), untidy).segments


def test_samples_estimate_the_whole_run_also_at_session_starts():
    """Heavy users get other lists than light ones, so a wrong weight would show."""
    rows, seeds = random_rows(3, users=200), 40
    heavy = {user for user, count in Counter(row[0] for row in rows).items() if count > 15}

    def estimates(**settings):
        plan = plan_of(rows, k=(3,), group_count=0, **settings)
        members = iter(plan.schedule.requests["members"].to_pylist())
        scores = scores_of(
            plan, lambda _: ["0", "1", "2"] if next(members)[0] in heavy else ["0", "20", "25"]
        )
        gini = scores.exposure(3)["user"]["gini@3"]
        assert (gini is None) == bool(settings)
        return [
            scores.estimates[segment][f"{metric}@3"]
            for segment in ("user", SESSION_START)
            for metric in (*METRICS, "ndcg")
        ]

    whole = np.array([each.value for each in estimates()])
    samples = [estimates(seed=seed, max_requests=250) for seed in range(seeds)]
    values = np.array([[each.value for each in sample] for sample in samples])
    assert (abs(values.mean(axis=0) - whole) < 3.5 * values.std(axis=0) / seeds**0.5).all()
    low, high = np.array([[each.interval() for each in sample] for sample in samples]).T
    assert np.mean((whole >= low.T) & (whole <= high.T)) > 0.93
