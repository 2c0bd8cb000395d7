"""Each strategy against an example that is small enough to follow on paper."""

import numpy as np
import pytest

from recommender_env.aggregation import average, least_misery, most_happiness
from recommender_env.aggregation.item_wise import borda_points
from tests.recommender_env.aggregation.asking import listed, made, opinions

# The literature's usual example: three people's ratings of A to J, from 1 to 10.
TEN = [
    [10, 4, 3, 6, 10, 9, 6, 8, 10, 8],
    [1, 9, 8, 9, 7, 9, 6, 9, 3, 8],
    [10, 5, 2, 7, 9, 8, 5, 6, 7, 6],
]
SUMS = np.array([21, 18, 13, 22, 26, 26, 17, 23, 20, 22])
PRODUCTS = np.array([100, 180, 48, 378, 630, 648, 180, 432, 210, 384])
LOWEST, HIGHEST = [1, 4, 2, 6, 7, 8, 5, 6, 3, 6], [10, 9, 8, 9, 10, 9, 6, 9, 10, 8]
MEANS = SUMS / 3


@pytest.mark.parametrize(
    ("name", "params", "order", "ratings"),
    [
        ("average", {}, "EFHDJAIBGC", MEANS),
        ("additive", {}, "EFHDJAIBGC", MEANS),
        ("multiplicative", {}, "FEHJDIBGAC", np.cbrt(PRODUCTS)),
        ("least-misery", {}, "FEDHJGBICA", LOWEST),
        ("most-happiness", {}, "AEIBDFHCJG", HIGHEST),
        ("most-pleasure", {}, "AEIBDFHCJG", HIGHEST),
        # A, C and I have a rating below 4. B has a 4, and stays.
        ("average-without-misery", {"threshold": 4}, "EFHDJBG", [1, 6, 2, *MEANS[3:8], 3, 22 / 3]),
        # Votes: 2 1 1 3 3 3 2 3 2 3, and then 2 1 1 2 3 3 0 2 2 2.
        ("approval", {"threshold": 6}, "EFHDJAIGBC", MEANS),
        ("approval", {"threshold": 7}, "EFHDJAIBCG", MEANS),
        # Points: 17 10 4.5 15.5 19 20.5 6 15.5 14.5 12.5.
        ("borda", {}, "FEAHDIJBGC", MEANS),
    ],
)
def test_the_ten_item_example(name, params, order, ratings):
    strategy = made(name, **params)
    assert listed(strategy, TEN) == order
    assert strategy.predict(opinions(TEN)) == pytest.approx(list(ratings))


def test_the_plain_functions_take_a_table_and_pass_over_gaps():
    table = np.array([[1, np.nan, np.nan], [4, 2, np.nan]])
    found = [combine(table) for combine in (average, least_misery, most_happiness)]
    np.testing.assert_equal(found, [[2.5, 2, np.nan], [1, 2, np.nan], [4, 2, np.nan]])


def test_borda_shares_the_points_of_tied_items():
    scores, gaps = np.array(TEN[0], float), np.array([-np.inf, -np.inf, -3, 7])
    assert borda_points(scores, np.sort(scores)).tolist() == [8, 1, 0, 2.5, 8, 6, 2.5, 4.5, 8, 4.5]
    assert borda_points(gaps, gaps).tolist() == [0, 0, 2, 3]


def test_members_pick_there_and_back_in_an_order_that_the_seed_draws():
    # One for each order of the three. Between equals, each picks what the others like more.
    first_rounds = {listed(made("fairness", seed=seed), TEN, k=3) for seed in range(40)}
    assert first_rounds == {"EFA", "EAF", "FEA", "FAE", "AEF", "AFE"}
    tastes = [[6, 5, 4, 3, 2, 1], [1, 2, 3, 4, 5, 6]]
    assert {listed(made("fairness", seed=seed), tastes) for seed in range(9)} == {
        "AFEBCD",
        "FABEDC",
    }


def test_gfar_turns_to_the_member_who_has_had_least():
    strategy = made("gfar", depth=3)
    scores = [[9, 8, 7, 1, 1], [9, 8, 7, 1, 1], [1, 1, 7, 9, 8]]
    chances = strategy.worth(np.array(scores, float))
    np.testing.assert_allclose(chances * 3, [[2, 1, 0, 0, 0], [2, 1, 0, 0, 0], [0, 0, 0, 2, 1]])
    # After A the first two still want something with a chance of 1/3 each.
    assert strategy.gains(chances, [0])[1:] == pytest.approx([2 / 9, 0, 2 / 3, 1 / 3])
    assert listed(strategy, scores) == "ADBEC"
    assert listed(made("average"), scores) == "CABDE"


def test_ep_fuzzda_gives_the_table_in_maleceks_thesis():
    worth = [[0.9, 0.6, 0.5, 0, 0.1, 0.2], [0.8, 0.5, 0.9, 0.1, 0.1, 0], [0, 0, 0, 0.9, 0.8, 0.7]]
    strategy = made("ep-fuzzda", scale=(0, 1))
    first, second = (strategy.gains(np.array(worth), above).round(2) for above in ([], [0]))
    assert first.tolist() == [1.13, 0.73, 0.93, 0.43, 0.53, 0.5]
    assert second[1:].tolist() == [0.17, 0.37, 1, 0.9, 0.7]
    assert listed(strategy, worth, k=2) == "AD"


def test_thresholds_read_the_ratings_while_the_scores_give_the_order():
    scores, ratings = [[30, 20, 10], [30, 20, 10]], [[2.9, 3, 4], [5, 3.9, 4]]
    assert listed(made("average-without-misery", scale=(1, 5)), scores, ratings) == "BC"
    assert listed(made("approval", scale=(1, 5)), scores, ratings) == "CAB"


def test_two_negative_scores_do_not_make_a_good_product():
    assert listed(made("multiplicative"), [[-9, 1, -1], [-9, 2, 3]]) == "BCA"
    assert made("multiplicative", scale=(-10, 10)).predict(
        opinions([[-8, -10], [-2, 10]])
    ) == pytest.approx([-6, -10])


def test_a_product_over_a_crowd_does_not_overflow():
    assert listed(made("multiplicative"), [[1e300, 1e-300]] + [[1e5, 1e9]] * 400) == "BA"


def test_a_member_without_an_opinion_adds_nothing_to_a_sum():
    scores = [[-1, -2, -5], [None, -2, -5]]
    assert (listed(made("additive"), scores), listed(made("average"), scores)) == ("BAC", "ABC")
