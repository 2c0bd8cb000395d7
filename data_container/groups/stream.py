"""Forms synthetic groups from the users who are active around a step.

A step is chosen at random, and then a group uniformly among at most 256 of the users who are
eligible there. A size is given up after 200 steps in a row without a new group.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from data_container.groups.formation import Formation
from data_container.groups.people import People
from data_container.groups.sampling import GroupSample, seeded
from data_container.log.log import Log
from data_container.support.arrays import Ints, offsets_of

RATINGS_ON_EACH_SIDE = 5
_DRAWS_PER_GROUP = 50
_MISSES_IN_A_ROW = 200
_USERS_AT_A_STEP = 256


class FormedGroup(NamedTuple):
    step: int
    members: Ints
    kind: str = "random"


def stream_groups(
    ratings: Log,
    step_times: Ints,
    kind: str,
    sizes: Sequence[int],
    count: int,
    seed: int,
    delay_ms: int = 0,
    each_side: int = RATINGS_ON_EACH_SIDE,
) -> list[FormedGroup]:
    """Up to `count` distinct groups of each size, each at a step where its members are eligible.

    The kind holds on the ratings published before that step. A minority member comes last, and
    there is no minority group of two.

    Args:
        ratings: in order of time, and only each user's first rating of an item.
        each_side: how many ratings a member needs before the step, and from it on.
    """
    since, until = eligible_steps(ratings, step_times, each_side)
    since[ratings.user_count :] = until[ratings.user_count :] = 0
    if kind == "random":
        return _random_groups(since, until, sizes, count, seed)
    formation = Formation.of(People(ratings.take((since < until)[ratings.user])), kind)
    samples = [
        GroupSample(size, seeded(seed, f"{kind} groups of {size}"))
        for size in formation.usable(sizes)
    ]
    steps = np.flatnonzero(_eligible_counts(since, until) >= 2)
    misses = dict.fromkeys(samples if count and len(steps) else [], 0)
    random, groups = seeded(seed, f"steps of {kind} groups"), []
    while misses:
        step = int(steps[random.randint(len(steps))])
        eligible = np.flatnonzero((since <= step) & (step < until))
        users = random.permutation(eligible)[:_USERS_AT_A_STEP]
        known = formation.people.until(step_times[step] - max(delay_ms, 1), users)
        at_step = replace(formation, people=known).among(users)
        for sample in list(misses):
            before = len(sample.groups)
            sample.fill(at_step, before + 1)
            groups += [FormedGroup(step, members, kind) for members in sample.groups[before:]]
            misses[sample] = 0 if sample.groups[before:] else misses[sample] + 1
            if len(sample.groups) == count or misses[sample] == _MISSES_IN_A_ROW:
                del misses[sample]
    return sorted(groups, key=lambda group: group.step)


def eligible_steps(ratings: Log, step_times: Ints, each_side: int) -> tuple[Ints, Ints]:
    """For each user, the steps [from, until) with enough ratings before them and from them on.

    The ratings are in order of time.
    """
    user, time, users = ratings.user, ratings.time, len(ratings.users)
    counts = np.bincount(user, minlength=users)
    enough = counts >= 2 * each_side
    offsets = offsets_of(counts)
    by_user = np.argsort(user, kind="stable")
    earliest = time[by_user[offsets[:-1][enough] + each_side - 1]]
    latest = time[by_user[offsets[1:][enough] - each_side]]
    since, until = np.zeros((2, users), np.int64)
    since[enough] = np.searchsorted(step_times, earliest, "right")
    until[enough] = np.searchsorted(step_times, latest, "right")
    return since, until


def _random_groups(
    since: Ints, until: Ints, sizes: Sequence[int], count: int, seed: int
) -> list[FormedGroup]:
    """Up to `count` distinct groups of each size: a random step, then random eligible users."""
    eligible = _eligible_counts(since, until)
    users = np.flatnonzero(since < until)
    since, until = since[users], until[users]
    groups: dict[frozenset[int], FormedGroup] = {}
    for size in sizes:
        random = seeded(seed, f"groups of {size}")
        steps = np.flatnonzero(eligible >= size)
        wanted = len(groups) + count
        for _ in range(count * _DRAWS_PER_GROUP if len(steps) else 0):
            step = int(steps[random.randint(len(steps))])
            members = random.choice(users[(since <= step) & (step < until)], size, replace=False)
            groups.setdefault(frozenset(members.tolist()), FormedGroup(step, members))
            if len(groups) == wanted:
                break
    return sorted(groups.values(), key=lambda group: group.step)


def _eligible_counts(since: Ints, until: Ints) -> Ints:
    bins = int(until.max(initial=0)) + 1
    return np.cumsum(np.bincount(since, minlength=bins) - np.bincount(until, minlength=bins))
