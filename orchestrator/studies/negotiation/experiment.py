"""Runs the grid of random negotiations, and sums them up.

The six catalogue sizes, the uniform and independent draws, and giving both heuristics the same
instances are our choices. The seed fixes every figure but the times.
"""

import itertools
import time
from dataclasses import replace

import numpy as np
from msgspec import Struct

from data_container.log.hashing import derive_seed
from data_container.support.arrays import Floats
from orchestrator.runner.context import OnProgress
from orchestrator.studies.means import Mean, estimate_mean
from recommender_env.negotiation.engine import negotiate
from recommender_env.negotiation.rules import HEURISTICS, STYLES, Heuristic, Rules

GRID = {"items": (20, 50, 100, 250, 500, 1000), "members": (3, 4, 5), "size": (1, 2, 3, 4, 5)}
PAPER_SUCCESS_RATE = {"search-in-domain": 0.99, "reference-point": 0.77}


class NegotiationSummary(Struct):
    runs: int
    success_rate: Mean | None
    rounds: Mean | None
    """Of the runs that ended in agreement."""
    cpu_ms: Mean | None


class NegotiationResults(Struct):
    rule: str
    concede_chance: float
    reservation: float
    seed: int
    runs_per_setting: int
    success_rate: dict[Heuristic, float]
    paper_success_rate: dict[str, float]
    overall: dict[Heuristic, NegotiationSummary]
    by: dict[str, dict[Heuristic, dict[int, NegotiationSummary]]]
    """By each dimension of the grid, heuristic, and value of that dimension."""


def run_experiment(rules: Rules, runs: int, seed: int, progress: OnProgress) -> NegotiationResults:
    """Has both heuristics negotiate `runs` instances of each setting of the grid."""
    settings = list(itertools.product(*GRID.values()))
    measured = []
    for done, setting in enumerate(settings):
        progress(f"{setting[0]} items", done, len(settings))
        measured.append(_simulate(setting, rules, runs, seed))
    shape = (*map(len, GRID.values()), runs, len(HEURISTICS), -1)
    grids = dict(zip(HEURISTICS, np.moveaxis(np.reshape(measured, shape), -2, 0), strict=True))
    by = {
        dimension: {
            name: {value: _summarize(grid.take(place, axis)) for place, value in enumerate(values)}
            for name, grid in grids.items()
        }
        for axis, (dimension, values) in enumerate(GRID.items())
    }
    return NegotiationResults(
        rule=rules.rule,
        concede_chance=rules.concede_chance,
        reservation=rules.reservation,
        seed=seed,
        runs_per_setting=runs,
        success_rate={name: float(grid[..., 0].mean()) for name, grid in grids.items()},
        paper_success_rate=PAPER_SUCCESS_RATE,
        overall={name: _summarize(grid) for name, grid in grids.items()},
        by=by,
    )


def _simulate(setting: tuple[int, ...], rules: Rules, runs: int, seed: int) -> Floats:
    """For each run and heuristic: whether it agreed, its rounds, and its milliseconds."""
    items, members, size = setting
    rng = np.random.default_rng(derive_seed(seed, f"negotiation {setting}"))
    variants = [replace(rules, heuristic=name) for name in HEURISTICS]
    every_style, measured = list(STYLES.values()), np.empty((runs, len(variants), 3))
    for run in range(runs):
        ratings = rng.integers(1, 5, (members, items), endpoint=True).astype(np.float64)
        styles = [every_style[each] for each in rng.integers(len(STYLES), size=members)]
        own_seed = int(rng.integers(2**32))
        # They take turns to go first, since the second finds the processor's caches warm.
        for place in np.roll(range(len(variants)), run):
            started = time.process_time()
            outcome = negotiate(ratings, styles, size, variants[place], seed=own_seed)
            spent_ms = 1000 * (time.process_time() - started)
            measured[run, place] = outcome.agreed, len(outcome.rounds), spent_ms
    return measured


def _summarize(measured: Floats) -> NegotiationSummary:
    agreed, rounds, cpu_ms = measured.reshape(-1, measured.shape[-1]).T
    return NegotiationSummary(
        len(agreed), _mean(agreed, most=1), _mean(rounds[agreed == 1]), _mean(cpu_ms)
    )


def _mean(values: Floats, most: float = np.inf) -> Mean | None:
    if not len(values):
        return None
    found = estimate_mean(values)
    return Mean(found.value, found.interval(0, most))
