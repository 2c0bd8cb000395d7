"""`trending`, `next-item`, `ease` and `item-knn`, against their definitions in plain Python."""

import math
from collections import Counter, defaultdict

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from recommender_env.models import ease, next_item
from recommender_env.models.parts.similar_items import MOST_ITEMS_A_USER
from recommender_env.sdk.learning import teach
from tests.recommender_env.models.driving import (
    ITEMS,
    LOGS,
    SEEDS,
    USERS,
    predict,
    random_log,
    rating,
    ratings_in,
    recommend,
    taught,
)

DAY = 86_400_000
NEWCOMER = [rating("u10", item, value) for item, value in [("i1", 5), ("i15", 2), ("i2", 1)]]
MOST_ITEMS = st.sampled_from([1, 7, 2000])
quick = settings(max_examples=25)


def scores(model, user):
    return list(model.score(user, model.history.items(ITEMS)))


def profiles(log):
    found = defaultdict(dict)
    for r in ratings_in(log):
        found[r.user][r.item] = r.value
    return found


def blended(affinities, log, discounted=False):
    """With `trend=0.25`, on a log whose ratings all have one time."""
    counts = Counter(r.item for r in ratings_in(log))
    trending = [counts[item] / max(counts.values(), default=1) for item in ITEMS]
    if (highest := max(affinities.values(), default=0)) <= 0:
        return pytest.approx(trending)
    shares = [affinities.get(item, 0) / highest for item in ITEMS]
    trend = 0.25 * (10 / (highest + 10) if discounted else 1)
    return pytest.approx(np.add(shares, np.multiply(trend, trending)), abs=1e-5)


def most_rated(log, most):
    counts = Counter(r.item for r in ratings_in(log))
    rated = [item for item in dict.fromkeys(event.item for event in log) if counts[item]]
    return sorted(rated, key=lambda item: -counts[item])[:most]


def nearest(similarities, count):
    """A tie goes to the earlier entry."""
    return dict(sorted(similarities.items(), key=lambda entry: -round(entry[1], 9))[:count])


def trained(name, log, later, **params):
    """It has several blocks of users and strips of items, and learns more after `train`."""
    model = taught(name, log, trend=0.25, **params)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(ease, "_USERS_A_BLOCK", 4)
        patch.setattr(ease, "_ITEMS_A_STRIP", 5)
        model.train()
    teach(model, later)
    return model


@given(log=LOGS, half_life=st.sampled_from([0.001, 0.1, 7]), start=st.sampled_from([-9, 20_000]))
def test_trending_halves_a_ratings_weight_with_each_half_life(log, half_life, start):
    log = [replace(r, time=(start + n) * DAY) for n, r in enumerate(ratings_in(log))]
    weights = Counter()
    for r in log:
        weights[r.item] += 0.5 ** ((log[-1].time - r.time) / DAY / half_life)
    expected = [weights[item] / max(weights.values(), default=1) for item in ITEMS]
    assert scores(taught("trending", log, half_life=half_life), "u0") == pytest.approx(expected)


@quick
@given(log=LOGS, span=st.integers(1, 5), decay=st.sampled_from([0, 0.5, 1]), most=MOST_ITEMS)
def test_next_item_counts_what_followed_the_users_last_items(log, span, decay, most):
    sequences, followers = defaultdict(list), defaultdict(list)
    for r in ratings_in(log):
        for earlier in sequences[r.user][-span:]:
            followers[earlier].append(r.item)
        sequences[r.user].append(r.item)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(next_item, "MOST_FOLLOWERS", most)
        model = taught("next-item", log, span=span, decay=decay, trend=0.25)
        for user in USERS:
            affinities = Counter()
            for age, last in enumerate(reversed(sequences[user][-span:])):
                for item in (latest := followers[last][-most:]):
                    affinities[item] += decay**age / (len(latest) + 50)
            assert scores(model, user) == blended(affinities, log)


def test_next_item_follows_the_direction_of_a_series():
    log = [rating(user, f"part {part}", 4) for user in USERS for part in range(1, 7)]
    model = taught("next-item", [*log, rating("new", "part 3", 4)], span=1)
    assert recommend(model, "new", 1) == ["part 4"]


@quick
@given(seed=SEEDS, penalty=st.sampled_from([0.5, 30]), most_items=st.sampled_from([7, 2000]))
def test_ease_equals_one_ridge_regression_for_each_item(seed, penalty, most_items):
    log, later = random_log(seed, 90), random_log(seed + 1, 10, items=15) + NEWCOMER
    items = most_rated(log, most_items)
    rated = np.array([[item in own for item in items] for own in profiles(log).values()], float)
    weights = {}
    for place, item in enumerate(items):
        others = np.vstack([np.delete(rated, place, 1), penalty**0.5 * np.eye(len(items) - 1)])
        target = np.r_[rated[:, place], np.zeros(len(items) - 1)]
        names = items[:place] + items[place + 1 :]
        weights[item] = dict(zip(names, np.linalg.lstsq(others, target)[0], strict=True))
    model = trained("ease", log, later, penalty=penalty, most_items=most_items)
    for user, own in profiles(log + later).items():
        affinities = {item: sum(weights[item].get(each, 0) for each in own) for item in items}
        assert scores(model, user) == blended(affinities, log + later)


@quick
@given(log=LOGS, neighbours=st.sampled_from([1, 3, 20]), shrinkage=st.sampled_from([0, 2]))
def test_item_knn_adds_the_cosines_of_each_rated_items_nearest(log, neighbours, shrinkage):
    raters = {e.item: {r.user for r in ratings_in(log) if r.item == e.item} for e in log}
    raters = dict(sorted(raters.items(), key=lambda entry: -len(entry[1])))
    model = trained("item-knn", log, NEWCOMER, neighbours=neighbours, shrinkage=shrinkage)
    for user, own in profiles(log + NEWCOMER).items():
        affinities = Counter()
        for item in own.keys() & raters:
            cosines = {
                other: shared / (math.sqrt(len(raters[item]) * len(theirs)) + shrinkage)
                for other, theirs in raters.items()
                if other != item and (shared := len(raters[item] & theirs))
            }
            affinities.update(nearest(cosines, neighbours))
        assert scores(model, user) == blended(affinities, log + NEWCOMER, discounted=True)


@pytest.mark.parametrize(("name", "weight"), [("item-knn", "trend"), ("user-knn", "popularity")])
@quick
@given(seed=SEEDS, k=st.integers(0, 70), value=st.sampled_from([0, 0.3, 5]))
def test_a_list_from_the_catalogue_is_that_of_ranking_every_unrated_item(
    name, weight, seed, k, value
):
    model = taught(name, random_log(seed, 400, items=60), **{weight: value})
    model.train()
    teach(model, random_log(seed + 1, 20, items=70))
    for user in USERS:
        rated = model.history.rated_ids(user)
        unrated = [item for item in model.history.item_ids if item not in rated]
        assert recommend(model, user, k) == recommend(model, user, k, unrated)


def baselines(log):
    """What `bias` predicts, which these logs keep well inside the scale."""
    bias = taught("bias", log)
    return {user: dict(zip(ITEMS, predict(bias, user, ITEMS), strict=True)) for user in USERS}


@quick
@given(seed=SEEDS, neighbours=st.sampled_from([1, 3, 20]), tasks=st.sampled_from([None, []]))
def test_item_knn_predicts_from_the_nearest_rated_items(seed, neighbours, tasks):
    log, later = random_log(seed), random_log(seed + 1, 10, items=15) + NEWCOMER
    then, now, given = baselines(log), baselines(log + later), profiles(log)
    columns = {
        item: np.array(
            [own.get(item, then[user][item]) - then[user][item] for user, own in given.items()]
        )
        for item in ITEMS
    }
    added = 20 * sum(c @ c for c in columns.values()) / sum(map(len, given.values()))

    def cosine(x, y):
        return max(0, x @ y / (np.linalg.norm(x) * np.linalg.norm(y) + added))

    model = taught("item-knn", log, neighbours=neighbours, damping=1)
    model.expected_tasks = tasks
    model.train()
    teach(model, later)
    for user, own in profiles(log + later).items():
        expected = []
        for item in ITEMS:
            cosines = {each: cosine(columns[item], columns[each]) for each in own if each != item}
            heard = nearest(cosines, neighbours)
            votes = sum(cosine * (own[each] - now[user][each]) for each, cosine in heard.items())
            expected.append(np.clip(now[user][item] + votes / (sum(heard.values()) + 1), 1, 5))
        assert predict(model, user, ITEMS) == pytest.approx(expected, abs=1e-5)


def test_ease_covers_the_most_rated_items_and_says_what_it_left_out():
    rare = [rating("collector", f"rare {n}", 3) for n in range(1978)]
    pairs = [rating(user, item, 4) for user in USERS for item in ("i0", "i1")]
    model = trained("ease", rare + pairs, [rating("new", "i0", 5)], most_items=2)
    assert recommend(model, "new", 2) == ["i1", "rare 0"]
    [note] = model.run_notes()
    assert "the 1,978 least-rated of 1,980 items, which have 98.9% of the ratings" in note
    assert not trained("ease", pairs, [], most_items=2).run_notes()
    with pytest.raises(ValueError, match="most_items must be a whole number from 1 to 10,000"):
        taught("ease", most_items=100_000)


def test_item_knn_knows_the_rarest_items_of_a_large_catalogue():
    log = [rating(f"u{n // 2}", f"rare {n}", 3) for n in range(60_000)]
    model = trained("item-knn", log, [rating("new", "rare 59998", 5)])
    assert recommend(model, "new", 1) == ["rare 59999"]
    assert not model.run_notes()


def test_item_knn_pairs_only_the_latest_items_of_a_huge_profile_and_says_so():
    log = [rating("collector", f"i{n}", 3) for n in range(MOST_ITEMS_A_USER + 1)]
    model = taught("item-knn", log, neighbours=1)
    model.expected_tasks = ["recommend"]
    model.train()
    teach(model, [rating("early", "i0", 5), rating("late", "i2", 5)])
    assert [model.affinities(user).any() for user in ("early", "late")] == [False, True]
    assert "latest 10,000 items" in model.run_notes()[0]
