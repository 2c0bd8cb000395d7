import pickle
from dataclasses import replace

import numpy as np
import pytest
from threadpoolctl import threadpool_limits

from evaluator.judges import panel
from evaluator.judges.biases import Ratings
from evaluator.judges.fitted import FittedJudges
from evaluator.judges.panel import JUDGES, Panel
from tests.support.logs import make_log

USERS, ITEMS = 200, 120
MEMBERS = np.arange(40)


@pytest.fixture(scope="module")
def log():
    """Half of a table of two opposite tastes, which biases alone cannot learn."""
    draw = np.random.default_rng(0)
    taste = np.outer(draw.choice([-1, 1], USERS), draw.choice([-1, 1], ITEMS))
    stars = np.rint(3 + taste + draw.normal(0, 0.5, taste.shape)).clip(1, 5)
    user, item = np.nonzero(draw.random(taste.shape) < 0.5)
    rows = [(f"u{u:03}", f"i{i:03}", 0, stars[u, i]) for u, i in zip(user, item, strict=True)]
    return make_log(rows).in_order(0)


def held_out(log):
    return np.isin(log.user, MEMBERS) & (log.item % 4 == 0)


def panel_of(log):
    return Panel(log, MEMBERS, log.pairs(log.user, log.item)[held_out(log)], 0)


def test_both_judges_learn_tastes_that_the_biases_cannot(log):
    record = panel_of(log).record
    assert (record.ratings, record.held_out_ratings) == (len(log), held_out(log).sum())
    assert max(record.rmse["factors"], record.rmse["neighbours"]) < 0.7
    assert record.rmse["biases"] > 1


def hidden_tastes(judge, spread, shown):
    """The true and the predicted tastes for unrated items, where the noise's deviation is 1."""
    draw = np.random.default_rng(1)
    taste = spread * draw.normal(size=(1000, 3)) @ draw.normal(size=(3, 100)) / np.sqrt(3)
    is_shown = draw.random(taste.shape) < shown
    ratings = (taste + draw.normal(size=taste.shape))[is_shown]
    judges = FittedJudges(Ratings(*np.nonzero(is_shown), ratings, taste.shape), 0)
    hidden = np.nonzero(~is_shown)
    return taste[hidden], judges.predict(judge, *hidden) - judges.predict("biases", *hidden)


@pytest.mark.parametrize("judge", JUDGES)
@pytest.mark.parametrize(("spread", "shown"), [(0.5, 0.3), (0.5, 0.8), (1, 0.3)])
def test_a_judge_neither_flattens_nor_exaggerates_tastes(judge, spread, shown):
    true, predicted = hidden_tastes(judge, spread, shown)
    assert true @ predicted / (predicted @ predicted) == pytest.approx(1, abs=0.25)


@pytest.mark.parametrize("judge", JUDGES)
def test_a_judge_finds_little_taste_in_noise(judge):
    assert hidden_tastes(judge, 0, 0.3)[1].std() < 0.15


def test_a_cross_fitted_prediction_does_not_know_its_own_rating(log):
    row = np.flatnonzero(held_out(log))[:1]
    changed = log.value.copy()
    changed[row] = 1 if changed[row] > 3 else 5
    before, after = (
        panel_of(each).judge(log.user[row], log.item[row])
        for each in (log, replace(log, value=changed))
    )
    assert before.cross_fitted == after.cross_fitted
    assert before.factors != after.factors


def test_judgements_are_the_same_to_the_last_digit_however_they_are_asked_for(log):
    member, item = np.divmod(np.arange(len(MEMBERS) * ITEMS), ITEMS)
    with threadpool_limits(1):
        expected = np.array(panel_of(log).judge(member, item))
    again = pickle.loads(pickle.dumps(panel_of(log)))
    np.testing.assert_array_equal(again.judge(member[::-7], item[::-7]), expected[:, ::-7])


def test_a_large_log_gives_all_the_members_and_a_sample_of_the_others(log, monkeypatch):
    monkeypatch.setattr(panel, "MOST_RATINGS_OF_OTHERS", 3000)
    record = panel_of(log).record
    assert 3000 - ITEMS < record.ratings - np.isin(log.user, MEMBERS).sum() <= 3000
    assert record.held_out_ratings == held_out(log).sum()


@pytest.mark.parametrize("rows", [[("a", "x", 0, 4.0)], [("a", "x", 0, 4.0), ("a", "x", 1, 1.0)]])
def test_one_rating_is_enough_and_a_repeat_is_ignored(rows):
    first = np.zeros(1, int)
    judges = Panel(make_log(rows).in_order(0), first, first, 0)
    assert judges.judge(first, first)[:2] == ([4.0], [4.0])
    assert judges.record.ratings == 1
