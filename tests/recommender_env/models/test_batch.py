"""What a batch model is told, and its answers for people who are new since its last fit."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pytest

from recommender_env import BatchModel, Model
from recommender_env.protocol import Item
from tests.recommender_env.aggregation.asking import Served
from tests.recommender_env.models.driving import rating
from tests.support.running import cli_json

COUNTS = {"rare": 1, "common": 3, "seen": 4, "middling": 2}
LOG = [rating(f"u{n}", item, 3) for item, count in COUNTS.items() for n in range(count)]


class Contrarian(BatchModel):
    def fit(self, ratings):
        self.counts = ratings.groupby("item").size().to_numpy()

    def score(self, user, items):
        return -self.counts[items]


@pytest.mark.parametrize("strategy", ["average", "least-misery", "gfar", "negotiation"])
@pytest.mark.parametrize(
    ("members", "best"),
    [
        (["new"], ["common", "middling", "rare"]),
        (["new", "newer"], ["common", "middling", "rare"]),
        (["new", "u3"], ["rare", "middling", "common"]),
    ],
)
def test_new_users_get_the_most_rated_items_unless_a_member_is_known(strategy, members, best):
    served = Served(f"{__name__}:Contrarian+{strategy}", LOG)
    served.call("train")
    served.feed([rating("new", "seen", 5)])
    assert served.call("recommend", members=members, k=5)["items"] == best


@pytest.mark.parametrize(
    ("strategy", "members", "used"),
    [
        ("average", ["u3"], False),
        ("average", ["new"], True),
        ("average", ["new", "newer"], True),
        ("average", ["new", "u3"], False),
        ("merge", ["new"], True),
        ("merge", ["new", "newer"], False),
        ("merge", ["newer", "newest"], True),
    ],
)
def test_an_answer_says_if_the_model_had_no_part_in_it(strategy, members, used):
    served = Served(f"{__name__}:Contrarian+{strategy}", LOG)
    served.call("train")
    served.feed([rating("new", "seen", 5)])
    assert served.call("recommend", members=members, k=5).get("used_fallback", False) is used


class BatchChain(BatchModel):
    """Counts which item follows which, and masks those that never followed the last one."""

    def fit(self, ratings):
        self.follows = np.zeros((ratings["item"].max() + 1,) * 2)
        for _, items in ratings.groupby("user")["item"]:
            np.add.at(self.follows, (items.to_numpy()[:-1], items.to_numpy()[1:]), 1)

    def score(self, user, items, sequence):
        with np.errstate(divide="ignore"):
            return np.log(self.follows[sequence[-1], items])


class Chain(Model):
    """The same, written without `BatchModel`."""

    def train(self):
        sequences = [self.history.rated_ids(user) for user in self.history.user_codes]
        self.counts = Counter(item for items in sequences for item in items)
        self.follows = Counter(pair for items in sequences for pair in pairwise(items))

    def score(self, user, items):
        known = [item for item in self.history.rated_ids(user) if item in self.counts]
        if not known:
            return [self.counts[item] for item in items]
        return [self.follows[known[-1], item] or None for item in items]


def test_a_sequential_model_scores_the_same_as_a_batch_model_and_as_a_model(tmp_path):
    names = [word for name in ("BatchChain", "Chain") for word in ("-r", f"{__file__}:{name}")]
    options = "--transport", "inprocess", "--max-requests", "300", "--runs-dir", tmp_path
    batch, plain = (run["metrics"] for run in cli_json("run", "sample", *names, *options))
    for segment in plain:
        assert batch[segment]["ndcg@10"] == plain[segment]["ndcg@10"]
    assert plain["user"]["ndcg@10"] > 0


class Echo(BatchModel):
    calls = None

    def fit(self, ratings):
        self.ids = dict(zip(ratings["item"], ratings["item_id"], strict=True))

    def predict(self, user, items, sequence):
        self.calls.append((user, [self.ids[item] for item in sequence]))
        return np.full(len(items), 2.0)


@pytest.mark.parametrize("operation", ["recommend", "predict"])
def test_a_sequence_is_current_and_lets_a_new_user_be_asked(operation, monkeypatch):
    served = Served(f"{__name__}:Echo+average", LOG)
    monkeypatch.setattr(Echo, "calls", calls := [])
    served.call("train")
    later = [("new", "seen"), ("new", "unfitted"), ("new", "rare"), ("u3", "rare"), ("x", "other")]
    served.feed([rating(user, item, 5) for user, item in later])
    replies = [
        served.call(operation, members=members.split(), k=1, items=["common"])
        for members in ("new", "u3", "x", "x new")
    ]
    assert calls == [(None, ["seen", "rare"]), (3, ["seen", "rare"]), (None, ["seen", "rare"])]
    assert [reply.get("used_fallback", False) for reply in replies] == [False, False, True, False]


class Masking(Model):
    def __init__(self, mask):
        self.mask = float(mask)

    def score(self, user, items):
        return np.array([self.mask if item == "common" else 1.0 for item in items])


class BatchMasking(BatchModel):
    def __init__(self, mask):
        self.mask = float(mask)

    def fit(self, ratings):
        pass

    def score(self, user, items):
        return np.where(items == 1, self.mask, 1.0)


@pytest.mark.parametrize("name", ["Masking", "BatchMasking"])
@pytest.mark.parametrize("members", [["u3"], ["u3", "u2"]])
def test_minus_infinity_leaves_an_item_out_and_plus_infinity_is_a_fault(name, members):
    def reply(mask):
        served = Served(f"{__name__}:{name}+average", LOG, mask=mask)
        served.call("train")
        return served.call("recommend", members=members, k=9, candidates=list(COUNTS))

    assert reply("-inf")["items"] == ["rare", "seen", "middling"]
    assert "returned NaN or infinity" in reply("inf")["error"]


class Given(BatchModel):
    """Scores the items with the numbers that it is given, and keeps them."""

    def __init__(self, scores):
        self.scores = np.array([float(each) for each in scores.split()])

    def fit(self, ratings):
        pass

    def score(self, user, items):
        return self.scores


def test_a_list_leaves_out_what_is_rated_masked_or_newer_than_the_fit():
    log = [Item(time=0, item="unrated"), *LOG, rating("other", "last", 3)]
    served = Served(f"{__name__}:Given", log, scores="nan 2 9 -inf 2")
    served.call("train")
    served.feed([rating("u3", "newer", 5)])
    assert served.call("recommend", members=["u3"], k=9)["items"] == ["common", "last"]
    assert served.call("recommend", members=["other"], k=9)["items"] == ["seen", "common"]


def test_an_infinite_score_fails_the_request():
    served = Served(f"{__name__}:Given", LOG, scores="1 inf 2 3")
    served.call("train")
    assert "score returned infinity" in str(served.call("recommend", members=["u3"], k=1))
