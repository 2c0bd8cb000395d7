"""Counts groups exactly, on every core, unless an estimate shows that it would take too long."""

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import numpy as np

from data_container.groups.descriptors import TooMuchWork, require_few_users
from data_container.groups.formation import Formation, unpacked
from data_container.groups.sampling import seeded

MOST_SECONDS = 3600.0
_PROBES = 2000
_SECONDS_A_PAIR = 1e-9
_PAIRS_A_WORD = 100
"""Counting among m users takes about m² × (1 + m / this) steps of `_SECONDS_A_PAIR`."""


class Counts(NamedTuple):
    valid: int
    testable: int


class EstimatedCount(NamedTuple):
    valid: float
    core_seconds: float


def count_groups(
    formation: Formation,
    size: int,
    most_seconds: float = MOST_SECONDS,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> Counts:
    """Raises TooMuchWork if it would take one core longer than `most_seconds`."""
    from data_container.groups.kernels import count_cliques

    estimate = estimate_count(formation, size)
    if estimate.core_seconds > most_seconds:
        raise TooMuchWork(
            f"There are about {estimate.valid:.1e} such groups of {size}, and counting them would "
            f"take one core about {estimate.core_seconds / 3600:,.0f} hours. Count a smaller size, "
            "add conditions, or draw a sample, which needs no count."
        )
    users = formation.users
    held = formation.people.opinions[0][users]
    holders = held.T.tocsr()

    def count_for(anchor: int) -> tuple[int, int]:
        agrees = holders[held.indices[held.indptr[anchor] : held.indptr[anchor + 1]]].toarray()
        others = np.flatnonzero(formation.joinable(np.array([anchor])))
        if size == 2:
            return len(others), int(agrees[:, others].any(axis=0).sum())
        return count_cliques(formation.matrices[0], others, agrees, size - 1)

    valid = testable = 0
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        for done, counts in enumerate(pool.map(count_for, range(len(users))), 1):
            valid, testable = valid + counts[0], testable + counts[1]
            progress(done, len(users))
    return Counts(valid, testable)


def estimate_count(formation: Formation, size: int) -> EstimatedCount:
    """Follows a crowd of partial groups down the search, each chosen as often as it branches."""
    formation.usable([size])
    count = len(formation.users)
    remedy = "Admit fewer (--min-ratings), or draw a sample, which needs no count."
    require_few_users(formation.people, count, "Counting groups", remedy)
    random = seeded(0, "estimate")
    rows = formation.joinable(random.permutation(count)[:_PROBES])
    groups, seconds = float(count), 0.0
    for members in range(1, size):
        branches = rows.sum(axis=1)
        if not branches.any():
            return EstimatedCount(0.0, seconds)
        if size > 2 and members == max(size - 3, 1):
            steps = np.square(branches) * (1 + (size > 3) * branches / _PAIRS_A_WORD)
            seconds = groups * steps.mean() * _SECONDS_A_PAIR
        groups *= branches.mean()
        chosen = random.choice(np.flatnonzero(rows), _PROBES)
        parent, member = np.divmod(chosen, count)
        later = np.arange(count) > member[:, None]
        rows = rows[parent] & later & unpacked(formation.matrices[0][member], count)
    return EstimatedCount(groups, seconds)
