"""Five windows of 30 days with a fit before each, lists only, beside RecTools' `cross_validate`.

Each side is a whole process that reads the same file, and may use every core. Every rating is
relevant. replaybench also asks new users, works out more metrics, with intervals, and stores the
run. Its nDCG is worked out here as RecTools' is: over known users, a window at a time.

`$RECTOOLS_PYTHON` is a Python that has RecTools, which needs an environment of its own.
"""

import os
import subprocess
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import BenchmarkRow, at_least, replaybench, say
from benchmarks._racing import no_worse, quickest, ratings_of
from data_container.load import load
from evaluator.store.folder import REQUESTS

WORK = "Five monthly windows"
ROUNDS = {"sample:2m": 3, "sample:10m": 1}
PEER = Path(__file__).parent / "peers" / "rectools_windows.py"
OPTIONS = (
    "--window 30d --retrain 30d --tasks recommend --k 10 --relevant 1 --group-count 0 "
    "--max-requests 100000000 --transport inprocess --json"
)
GAINS = 1 / np.log2(np.arange(10) + 2)


def rows(movielens: str) -> list[BenchmarkRow]:
    if not (python := os.environ.get("RECTOOLS_PYTHON")):
        return [
            BenchmarkRow(WORK, "", "RECTOOLS_PYTHON is not set: `make bench` sets it", "", "", None)
        ]
    with tempfile.TemporaryDirectory() as runs:
        # No row should pay for a first compilation.
        replaybench("run", "sample", "-r", "item-knn", *OPTIONS.split(), "--runs-dir", runs)
    return [row for sample, rounds in ROUNDS.items() for row in _race(python, sample, rounds)]


def _race(python: str, sample: str, rounds: int) -> list[BenchmarkRow]:
    ratings, found = ratings_of(load(sample)), []
    last_day = pd.Timestamp(ratings["time"].max(), unit="s").floor("D")
    cut = (last_day + pd.Timedelta(days=1 - 5 * 30)).date()
    with tempfile.TemporaryDirectory() as scratch:
        ratings.to_csv(data := Path(scratch, "ratings.csv"), index=False)
        for model in ("popular", "item-knn"):
            say(f"Running {model} on {sample}")
            runs = Path(scratch, model)
            run = ["run", data, "-r", model, "--cut", cut, *OPTIONS.split(), "--runs-dir", runs]
            job = partial(subprocess.check_output, [python, PEER, data, model])
            mine, my_time, _ = _timed(partial(replaybench, *run), rounds)
            peer, peer_time, theirs = _timed(job, rounds)
            ours = _ndcg(runs, ratings)
            work = f"{WORK} of `{sample}`, `{model}`"
            found.append(at_least(work, my_time, f"RecTools {peer_time}", peer / mine, 2))
            found.append(no_worse("The same", "ndcg@10", ours, "RecTools", float(theirs)))
    return found


def _timed(work: Callable[[], bytes], rounds: int) -> tuple[float, str, bytes]:
    """The fewest seconds by the clock, those and the CPU time in words, and what was printed."""
    times = []
    for _ in range(rounds):
        began = time.perf_counter()
        cpu_s, printed = quickest(work, rounds=1)
        times.append((time.perf_counter() - began, cpu_s))
    seconds, cpu_s = min(times)
    return seconds, f"{seconds:.1f} s ({cpu_s:.1f} s of CPU)", printed


def _ndcg(runs: Path, ratings: pd.DataFrame) -> float:
    requests = pd.read_parquet(next(runs.glob(f"*/{REQUESTS}")))
    arrived_ms = ratings.groupby("user")["time"].min() * 1000
    known = requests[requests["members"].str[0].map(arrived_ms) < requests["time"]]
    scores = [
        GAINS @ [item in truth for item in listed] / GAINS[: len(truth)].sum()
        for listed, truth in zip(known["answer_items"], map(set, known["truth_items"]), strict=True)
    ]
    return float(pd.Series(scores, known["time"]).groupby(level=0).mean().mean())
