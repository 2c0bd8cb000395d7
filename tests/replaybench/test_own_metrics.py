"""A user's own metrics and slices get all that the built-in ones do."""

import copy
import math
import shutil
from pathlib import Path

import pandas as pd
import pytest

import replaybench
from replaybench import InputError, Metric


def precision(request):
    ratings = zip(request.truth_items, request.truth_ratings, strict=True)
    liked = {item for item, rating in ratings if rating >= 4}
    return len(liked & set(request.answer_items[:10])) / 10 if liked else None


def run(folder, **options):
    options = {"transport": "inprocess", "group_count": 0, "relevant": 4} | options
    return replaybench.run("sample:4k", ["popular", "random"], runs_dir=folder, **options)


def scores(results, segment, metric):
    found = results.metrics().query("segment == @segment and metric == @metric")
    return found[["value", "low", "high"]].to_numpy()


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    return run(tmp_path_factory.mktemp("runs"))


@pytest.mark.parametrize("options", [{}, {"max_requests": 150}])
def test_a_copy_of_a_built_in_metric_and_segment_gives_its_figures(tmp_path, options):
    run(tmp_path, **options)
    stored = {path: path.read_bytes() for path in tmp_path.glob("*/*")}
    own = (
        replaybench.open_runs(tmp_path)
        .with_scores({"mine": Metric(precision, bounds=(0, 1))})
        .with_scores(slices={"old": lambda request: request.known})
    )
    for ours, theirs in (("user", "user"), ("user_old", "known_user")):
        assert len(expected := scores(own, theirs, "precision@10")) == 2
        assert scores(own, ours, "mine") == pytest.approx(expected)
        pd.testing.assert_frame_equal(
            own.compare("mine", ours), own.compare("precision@10", theirs)
        )
    assert "mine" in own.report("markdown", ["mine"])
    assert len(own.table("user_old")) == 2
    assert stored == {path: path.read_bytes() for path in tmp_path.glob("*/*")}


def test_a_sample_gives_only_pooled_figures_for_part_of_a_users_requests(tmp_path, results):
    def measure(found):
        return found.with_scores(
            {
                "pooled": Metric(lambda request: len(request.truth_items), pooled=True),
                "some": lambda request: 1 if request.time % 3 else None,
            },
            {"part": lambda request: request.time % 3 == 0},
        )

    whole, sample = measure(results), measure(run(tmp_path, max_requests=150))
    for key in (("user_part", "ndcg@10"), ("user", "some")):
        assert (len(scores(whole, *key)), len(scores(sample, *key))) == (2, 0)
    _, low, high = scores(sample, "user_part", "pooled")[0]
    assert low <= scores(whole, "user_part", "pooled")[0, 0] <= high


def test_a_request_can_be_kept_copied_and_shown_with_all_its_columns(results):
    kept = []
    results.with_scores(slices={"all": lambda request: not kept.append(request)})
    stored, request = results.requests("popular"), kept[5]
    assert [each.time for each in kept[: len(stored)]] == stored["time"].tolist()
    assert set(vars(request)) == set(stored.reset_index()) - {"index"}
    assert vars(copy.deepcopy(request)) == vars(request)
    assert f"members={list(stored['members'].iloc[5])}" in repr(request)


def test_a_metric_of_predictions(results):
    asked = Metric(lambda request: len(request.items), operation="predict", pooled=True)
    expected = results.requests("popular")["items"].dropna().map(len).mean()
    found = scores(results.with_scores({"asked": asked}), "user", "asked")
    assert found[0, 0] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("metrics", "slices", "message"),
    [
        ({"m": lambda request: 1 / 0}, {}, r"'m', on request \d+ .* raised ZeroDivisionError"),
        ({"m": lambda request: request.nothing}, {}, "raised AttributeError"),
        ({"m": lambda request: math.nan}, {}, "gave nan"),
        ({"m": lambda request: "1"}, {}, "gave '1'"),
        ({"m": Metric(lambda request: 2, bounds=(0, 1))}, {}, "gave 2. .* from 0 to 1"),
        ({"ndcg@10": precision}, {}, "built-in"),
        ({"a.b": precision}, {}, "cannot name a metric"),
        ({"m": 3}, {}, "must be a function"),
        ([precision], {}, "as a dict"),
        ({}, {"s": lambda request: request.time}, "Return True or False"),
        ({}, {"at_session_start": lambda request: True}, "Rename the slice"),
    ],
)
def test_mistakes_are_named(results, metrics, slices, message):
    with pytest.raises(InputError, match=message):
        results.with_scores(metrics, slices)


def test_the_new_built_in_metrics_are_reported_and_compared(results):
    names = ["novelty@10", "long_tail_share@10", "diversity@10"]
    for name in names:
        assert results.compare(name, baseline="popular").loc["random", "low"] > 0
    report = results.report("markdown", [*names, "gini@10"])
    for label in ("Novelty@10", "Long-tail share@10", "Diversity@10", "Gini@10", "session start"):
        assert label in report
    with pytest.raises(InputError, match="no paired test"):
        results.compare("gini@10")


def test_runs_of_format_1_take_own_metrics(tmp_path):
    shutil.unpack_archive(Path(__file__).parents[1] / "evaluator/report/format-1.zip", tmp_path)
    before = replaybench.open_runs(tmp_path)
    after = before.with_scores({"length": lambda request: len(request.answer_items)})
    assert len(scores(after, "user", "length")) == 3
    assert scores(after, "user", "rmse") == pytest.approx(scores(before, "user", "rmse"))
    assert not len(scores(after, "user", "novelty@10"))
