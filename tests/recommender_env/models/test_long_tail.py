"""Skipping the items that cannot be listed changes no list."""

import copy
import pkgutil
import random

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from recommender_env.aggregation import Strategy, best_first
from recommender_env.models import BUILT_IN
from recommender_env.models.bias import Bias
from recommender_env.models.parts.arrays import Arrays
from recommender_env.protocol import Item, Rating, Recommend, Start
from recommender_env.sdk.learning import teach
from tests.recommender_env.aggregation.asking import Served
from tests.recommender_env.models.driving import SEEDS, names, predict, recommend, taught

WEIGHTS = {"bias": "popularity", "mf": "popularity", "user-knn": "popularity"}
WEIGHTS |= dict.fromkeys(["item-knn", "ease", "next-item"], "trend")


def long_tailed(seed, length=600):
    """Ratings by users and by real groups, a day apart, and items that nobody rates."""
    rng = random.Random(seed)
    events = [Item(time=0, item=item) for item in names("unrated", 5)]
    for day in range(length):
        who = rng.choice(["user", "user", "group"])
        item, value = f"i{int(150 ** rng.random())}", float(rng.randint(1, 5))
        events.append(Rating(day * 86_400_000, item, value, **{who: f"u{rng.randrange(25)}"}))
    return events


@pytest.mark.parametrize("name", sorted(set(BUILT_IN) - {"random"}))
@settings(max_examples=15, deadline=None)
@given(
    seed=SEEDS,
    k=st.sampled_from([0, 1, 3, 10, 200]),
    strategy=st.sampled_from(["average", "least-misery", "most-happiness", "borda"]),
    weight=st.sampled_from([0, 1e-300, 0.05, 0.3, 5]),
    scale=st.sampled_from([(1, 5), (1, 5), (-10, -2), (-3, 100), (3, 3)]),
)
def test_a_list_is_that_of_scoring_every_item(name, seed, k, strategy, weight, scale):
    params = {WEIGHTS[name]: weight} if name in WEIGHTS else {}
    model = taught(name, long_tailed(seed), strategy=strategy, scale=scale, **params)
    model.train()
    teach(model, [Rating(0, "late", 5.0, "u1")])
    for members in ("u1", "stranger", "u2 u3", "u4 stranger u1"):
        for group in (None, "u1", "new"):
            request = Recommend(members=members.split(), group=group, k=k)
            model.small_catalog = 10**9
            of_all = model.recommend(request)
            model.small_catalog = 0
            assert model.recommend(request) == of_all


@pytest.mark.parametrize("members", [["u1"], ["u1", "u2"]])
def test_a_served_model_does_not_score_the_long_tail(monkeypatch, members):
    tail = [Item(time=0, item=item) for item in names("tail", 20_000)]
    served, asked, original = Served("bias+average", long_tailed(0) + tail), [], Bias.predict

    def counting(self, user, items):
        asked.append(len(items))
        return original(self, user, items)

    monkeypatch.setattr(Bias, "predict", counting)
    assert len(served.call("recommend", members=members, k=3, time=0)["items"]) == 3
    assert 0 < max(asked) < 150


def test_a_subclass_may_lift_an_item_that_nobody_rated():
    class Promoting(Bias):
        small_catalog = 0

        def predict(self, user, items):
            return super().predict(user, items) + [100 * (item == "unrated3") for item in items]

    model = Promoting.create(Start(seed=0, scale=(1, 5)))
    teach(model, long_tailed(0))
    assert recommend(model, "u1", k=1) == ["unrated3"]


@pytest.mark.parametrize(
    ("name", "method"),
    [
        *((name, "score") for name in sorted(set(BUILT_IN) - {"random"})),
        *((name, "trending") for name in ("trending", "item-knn", "ease", "next-item")),
    ],
)
def test_no_shortcut_passes_over_what_a_subclass_redefines(name, method):
    built_in = pkgutil.resolve_name(BUILT_IN[name])

    def promoting(self, *asked):
        lift = [1000 * (item == "unrated3") for item in asked[-1]]
        return getattr(built_in, method)(self, *asked) + lift

    own = type("Own", (built_in,), {method: promoting, "small_catalog": 0, "__module__": "own"})
    teach(model := own.create(Start(scale=(1, 5))), long_tailed(0))
    assert recommend(model, "u1", k=1) == ["unrated3"]
    assert not own.answers_batches()


@pytest.mark.parametrize("name", ["popular", "mf"])
def test_a_subclass_predicts_in_its_own_way(name):
    class Own(pkgutil.resolve_name(BUILT_IN[name])):
        def predict(self, user, items):
            return [1.25] * len(items)

    assert predict(Own.create(Start(scale=(1, 5))), "u1", ["i1"]) == [1.25]


@pytest.mark.parametrize("name", ["popular", "bias", "trending"])
@pytest.mark.parametrize("rule", [np.sum, lambda values, axis: 1000 - values.min(axis)])
def test_a_users_strategy_may_combine_scores_in_any_way(name, rule):
    class Own(Strategy):
        def combine(self, values):
            return rule(values, axis=0)

    model = pkgutil.resolve_name(BUILT_IN[name]).create(Start(scale=(1, 5)), Own)
    teach(model, long_tailed(0))
    of_all = recommend(model, "u1 u2 u3")
    model.small_catalog = 0
    assert recommend(model, "u1 u2 u3") == of_all


def test_a_users_strategy_gets_the_items_as_a_list():
    class Alphabetical(Strategy):
        def choose(self, opinions, k):
            (in_order := opinions.items.copy()).sort()
            return [opinions.items.index(item) for item in in_order[:k]]

    model = Bias.create(Start(scale=(1, 5)), Alphabetical)
    teach(model, [Rating(0, item, 3.0, user) for user, item in ("ub", "vd", "vc", "va")])
    assert recommend(model, "u w") == ["a", "c", "d"]


@pytest.mark.parametrize("missing", [0, 0.5, 0.9995, 1])
@pytest.mark.parametrize("levels", [2, 10**9])
def test_the_best_of_many_scores_are_those_of_a_full_sort(missing, levels):
    rng = np.random.default_rng(0)
    scores, ties = rng.integers(levels, size=(2, 20_000)).astype(float)
    scores[rng.random(len(scores)) < missing] = np.nan
    scored = np.flatnonzero(~np.isnan(scores)).tolist()
    plain = sorted(scored, key=lambda place: -scores[place])
    with_ties = sorted(scored, key=lambda place: (-scores[place], -ties[place]))
    for k in (1, 20, 4095, 5000):
        assert best_first(scores, k) == plain[:k]
        assert best_first(scores, k, ties) == with_ties[:k]


def test_copies_of_arrays_and_their_original_change_apart():
    original = Arrays("i")
    original[0].append(1)
    first = copy.deepcopy(original)
    original[0].append(2)
    second = copy.deepcopy(original)
    first[0].append(3)
    second[1].append(4)
    held = [[each[code].tolist() for code in (0, 1)] for each in (original, first, second)]
    assert held == [[[1, 2], []], [[1, 3], []], [[1, 2], [4]]]
