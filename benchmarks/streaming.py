"""Test-then-train matrix factorisation over MovieLens 100K, beside River's BiasedMF.

Both sides start from ratings in memory, learn all of them in one order, and end with the RMSE.
A rate is all the ratings over the CPU time, which for replaybench includes storing the run.
`mf` answers through its kernels. A subclass without them shows what a call for each step costs.
"""

import tempfile
from functools import partial
from importlib.util import find_spec

import replaybench
from benchmarks import BenchmarkRow, at_least
from benchmarks._racing import no_worse, not_installed, quickest, ratings_of
from data_container.log.log import Log
from recommender_env.models.mf import MatrixFactorization

WORK = "Test-then-train matrix factorisation"
CASES = {
    "the last 20% tested": ("mf", 0.8),
    "every rating tested": ("mf", 0),
    "every rating tested, a call for each step": (f"{__name__}:StepByStep", 0),
}


class StepByStep(MatrixFactorization):
    @classmethod
    def has_kernels(cls) -> bool:
        return False


def rows(movielens: str) -> list[BenchmarkRow]:
    if not find_spec("river"):
        return not_installed(WORK, "River")
    from benchmarks.peers import river_stream

    log, found = replaybench.load(movielens), []
    ratings = list(ratings_of(log).itertuples(index=False, name=None))
    for name, (model, cut) in CASES.items():
        *_, time = ratings[int(cut * len(ratings))]
        mine, ours = quickest(partial(_rmse, log, model, cut))
        peer, theirs = quickest(partial(river_stream.rmse, ratings, time))
        rate, peer_rate = (f"{len(ratings) / each:,.0f} ratings/s" for each in (mine, peer))
        found.append(at_least(f"{WORK}, {name}", rate, f"River {peer_rate}", peer / mine, 3))
        found.append(no_worse("The same", "rmse", ours, "River", theirs))
    return found


def _rmse(log: Log, model: str, cut: float) -> float:
    options = {"tasks": "predict", "group_count": 0, "max_requests": len(log), "cut": cut}
    with tempfile.TemporaryDirectory() as runs:
        results = replaybench.run(log, model, transport="inprocess", runs_dir=runs, **options)
        (summary,) = results.summaries.values()
        return summary["metrics"]["user"]["rmse"]
