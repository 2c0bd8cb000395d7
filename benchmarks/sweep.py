"""Commands, calls and pages on a catalogue of 200,000 items, with 10,000 groups.

The log has a million synthetic ratings by 30,000 users. An item's chance falls with its rank, so
most have one or two. Commands are whole processes. The models' rows are median latencies in
process, there and on MovieLens 100K, which show whether a list costs more as the catalogue grows.
"""

import json
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import BenchmarkRow, replaybench, say, seconds, seconds_and_gb
from evaluator.dashboard.app import create_app
from recommender_env.models import BUILT_IN
from replaybench import open_runs

RATINGS, ITEMS, USERS, GROUPS = 1_000_000, 200_000, 30_000, 10_000
STRATEGIES = "approval", "borda", "gfar", "ep-fuzzda", "merge"


def rows(movielens: str) -> list[BenchmarkRow]:
    with tempfile.TemporaryDirectory() as scratch:
        data, runs = Path(scratch, "ratings.csv"), Path(scratch, "runs")
        _write_log(data)
        measured = [*_commands(data, runs), *_stored_run(runs), *_latencies(data, movielens)]
    return [
        BenchmarkRow(f"{ITEMS:,} items: {work}", *cells, "", "", None) for work, *cells in measured
    ]


def _write_log(path: Path) -> None:
    rng = np.random.default_rng(0)
    appeal, activity = 1 / (np.arange(ITEMS) + 20), rng.lognormal(size=USERS)
    drawn = rng.choice(ITEMS, RATINGS - ITEMS, p=appeal / appeal.sum())
    item = rng.permutation(np.append(np.arange(ITEMS), drawn))
    user = rng.choice(USERS, RATINGS, p=activity / activity.sum())
    liking = rng.normal(3.5, 0.5, ITEMS)[item] + rng.normal(0, 0.9, RATINGS)
    times = 1_600_000_000 + rng.integers(365 * 86_400, size=RATINGS)
    columns = {"user": user, "item": item, "rating": liking.round().clip(1, 5), "time": times}
    pd.DataFrame(columns).to_csv(path, index=False)


def _commands(data: Path, runs: Path) -> Iterator[tuple[str, str, str]]:
    groups, run = data.with_name("groups.csv"), ["run", data, "--max-requests", 2000]
    paper = "--min-ratings", 2, "--leave-out", 1, "--negatives", 100, "--group-count", 0
    commands = {
        "`inspect`": ["inspect", data],
        "`convert` to Parquet": ["convert", data, data.with_suffix(".parquet")],
        f"`groups`, drawing {GROUPS:,}": [
            "groups",
            data,
            "--size",
            4,
            "--sample",
            GROUPS,
            "-o",
            groups,
        ],
        "`run` of `bias+average` for those groups and 2,000 user-steps": [
            *run,
            "-r",
            "bias+average",
            "--groups",
            groups,
            "--runs-dir",
            runs,
        ],
        "`report` as HTML": ["report", runs, "-o", data.with_suffix(".html")],
        "`report`, scoring again": ["report", runs, "--k", 3, "--relevant", 5],
        "`run` of `popular` under the protocols of papers": [
            *run,
            "-r",
            "popular",
            *paper,
            "--runs-dir",
            data.with_name("paper"),
        ],
    }
    for work, arguments in commands.items():
        say(work)
        yield work, "{:.1f} s, {:.2f} GB".format(*seconds_and_gb(*arguments)), ""


def _stored_run(runs: Path) -> Iterator[tuple[str, str, str]]:
    """What Python and the dashboard make of the groups' run. No browser draws the pages."""
    own = {
        "metrics": {"length": lambda request: len(request.answer_items)},
        "slices": {"busy": lambda request: len(request.truth_items) > 5},
    }
    taken = seconds(partial(open_runs(runs).with_scores, **own))
    yield "a metric and a slice of your own", f"{taken:.1f} s", ""

    client, run = create_app(runs).test_client(), f"/runs/{next(runs.iterdir()).name}"

    def visit(page: str) -> None:
        assert client.get(page).status_code == 200, page

    pages = "/", *(f"{run}/{tab}" for tab in ("accuracy", "speed", "requests", "requests/0"))
    slowest = max(seconds(partial(visit, page)) for page in pages)
    yield "the dashboard's slowest page", f"{slowest:.1f} s", ""


def _latencies(data: Path, movielens: str) -> Iterator[tuple[str, str, str]]:
    names = [f"{model}+average" for model in BUILT_IN] + [f"bias+{each}" for each in STRATEGIES]
    say("Asking each model and strategy")
    large, small = (_list_latencies(each, names) for each in (data, movielens))
    for name in names:
        yield (
            f"a user's and a group's list by `{name}`",
            large[name],
            f"MovieLens 100K: {small[name]}",
        )


def _list_latencies(data: Path | str, names: list[str]) -> dict[str, str]:
    asked = "--tasks", "recommend", "--max-requests", 200, "--group-count", 10
    chosen = [word for name in names for word in ("-r", name)]
    with tempfile.TemporaryDirectory() as runs:
        options = "--transport", "inprocess", "--runs-dir", runs, "--json"
        summaries = json.loads(replaybench("run", data, *chosen, *asked, *options))
    return {
        summary["recommender"]: ", ".join(
            f"{summary['latency_ms_by_request'][kind]['p50']:.2f} ms"
            for kind in ("user_recommend", "group_recommend")
        )
        for summary in summaries
    }
