"""Forms the groups, predicts each item that they agree on, and scores the strategies.

A case is a group and an item that it agrees on. A neighbour needs a similarity of at least 0.5 over
at least 5 co-rated items, and a case is dropped, and counted, if a member has none. Held out, the
members' ratings of the item are removed from similarities, means and neighbours.

Errors are pooled over the cases, and predictions are not clipped to the scale as they are in a run.
Holm's correction applies within a metric and protocol. A count of all possible groups that would
take one core over a minute is left out.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations, product

import numpy as np
from msgspec import Struct, field

from data_container.errors import InputError
from data_container.groups import Formation, People, count_groups, sample_groups
from data_container.groups.descriptors import (
    ANYONE,
    CO_RATED,
    HIGH,
    MOST_USERS,
    TooMuchWork,
    min_neighbours,
)
from data_container.groups.people import Pairs
from data_container.groups.sampling import agreed_items
from data_container.log.log import Log
from data_container.support.arrays import Floats, Ints, owners_of
from evaluator.scoring.jackknife import Membership, holm
from orchestrator.runner.context import OnProgress
from orchestrator.studies.means import Mean, estimate_mean
from recommender_env.aggregation import average, least_misery, most_happiness
from recommender_env.models.parts.neighbours import Neighbourhoods

LEVELS = ("high", "medium", "low")
PROTOCOLS = ("held_out", "left_in")
METRICS = ("rmse", "mae")
STRATEGIES = {"average": average, "least-misery": least_misery, "most-happiness": most_happiness}
NEIGHBOURS = 50
MOST_RATINGS = 2_000_000
_COUNTING_SECONDS = 60.0
_PADDING = -1


class Test(Struct):
    """The first strategy's error less the second's."""

    metric: str
    first: str
    second: str
    difference: Mean
    p: float | None
    """Leaving out one member at a time. Holm-corrected, as is the next."""
    p_by_case: float | None
    """The usual paired t-test, which takes cases for independent."""


class GroupTestScores(Struct):
    cases: int
    dropped: int
    errors: dict[str, dict[str, Mean]]
    """By metric and strategy. Empty if there is no case."""
    tests: list[Test]


class Condition(Struct):
    similarity: str
    size: int
    valid: int | None
    testable: int | None
    groups: int
    pool: int | None
    mean_truth: float | None = None
    outcomes: dict[str, GroupTestScores] = field(default_factory=dict)
    """By protocol."""


class GroupTestResults(Struct):
    data: str
    synthetic: bool
    fingerprint: str
    seed: int
    groups: int
    min_neighbours: int
    users: int
    mean_similarity: dict[str, float | None]
    conditions: list[Condition]


@dataclass(frozen=True)
class Cases:
    """The test cases, each a group and an item that it agrees on."""

    members: Ints
    item: Ints


def run_experiment(
    log: Log,
    sizes: Sequence[int] = (2, 3, 4, 5),
    groups: int = 5000,
    seed: int = 0,
    neighbours_needed: int = 0,
    progress: OnProgress = lambda phase, done, total: None,
) -> GroupTestResults:
    if log.is_rating.sum() > MOST_RATINGS:
        raise InputError(
            f"{log.name} has {log.is_rating.sum():,} ratings, and this study takes up to "
            f"{MOST_RATINGS:,}. Use a smaller set, such as ml-100k or ml-1m."
        )
    people = People(log)
    admitted = min_neighbours(neighbours_needed) if neighbours_needed else ANYONE
    formations = {level: Formation.of(people, level, admitted) for level in LEVELS}
    formations["high"].usable(sizes)
    conditions, parts = [], []
    for done, (level, size) in enumerate(product(LEVELS, sizes)):
        progress("forming groups", done, len(LEVELS) * len(sizes))
        sample = sample_groups(formations[level], size, groups, seed, testable=True)
        valid, testable = _counts(formations[level], size)
        conditions.append(Condition(level, size, valid, testable, len(sample.groups), sample.pool))
        parts.append(_cases(people, sample.groups, size, max(sizes)))
    cases = Cases(np.vstack([p.members for p in parts]), np.concatenate([p.item for p in parts]))
    if not len(cases.item):
        raise InputError(
            f"No group in {log.name} has {CO_RATED} co-rated items in each pair and an item that "
            "all rated alike. Use denser data or smaller --sizes, or lower --min-neighbours."
        )
    truth, predictions = _predict(people, cases, progress)
    owners = owners_of(np.array([len(part.item) for part in parts]))
    for number, condition in enumerate(conditions):
        own = np.s_[owners == number, : condition.size]
        condition.mean_truth = float(truth[own[0]].mean()) if condition.groups else None
        for protocol, predicted in predictions.items():
            condition.outcomes[protocol] = _score(cases.members[own], truth[own[0]], predicted[own])
    _correct(conditions)
    return GroupTestResults(
        data=log.name,
        synthetic=log.synthetic,
        fingerprint=log.fingerprint(),
        seed=seed,
        groups=groups,
        min_neighbours=neighbours_needed,
        users=len(formations["high"].users),
        mean_similarity={level: _mean_similarity(formations[level]) for level in LEVELS},
        conditions=conditions,
    )


def _counts(formation: Formation, size: int) -> tuple[int, int] | tuple[None, None]:
    try:
        return count_groups(formation, size, _COUNTING_SECONDS)
    except TooMuchWork:
        return None, None


def _mean_similarity(formation: Formation) -> float | None:
    users, total, pairs = formation.users, 0.0, 0
    for place, user in enumerate(users if len(users) <= MOST_USERS else ()):
        others = users[formation.joinable(np.array([place]))[0]]
        total += Pairs(formation.people, np.full(len(others), user), others).correlation.sum()
        pairs += len(others)
    return float(total / pairs) if pairs else None


def _cases(people: People, groups: list[Ints], size: int, width: int) -> Cases:
    items = agreed_items(people, groups)
    members = np.full((len(groups), width), _PADDING)
    members[:, :size] = np.reshape(groups, (-1, size))
    repeated = np.repeat(members, [len(each) for each in items], axis=0)
    return Cases(repeated, np.concatenate([np.empty(0, np.int64), *items]))


def _predict(
    people: People, cases: Cases, progress: OnProgress
) -> tuple[Floats, dict[str, Floats]]:
    """Each case's agreed rating, and for each protocol its members' predictions, unclipped."""
    log, (low, high) = people.log, people.require_scale()
    model = Neighbourhoods(high - low, NEIGHBOURS, HIGH, CO_RATED)
    model.rate(log.user.astype(np.intp), log.item.astype(np.intp), log.value.astype(np.float64))
    held_out, left_in = np.full((2, *cases.members.shape), np.nan)
    case, place = np.nonzero(cases.members != _PADDING)
    order = np.argsort(cases.members[case, place], kind="stable")
    users, starts = np.unique(cases.members[case, place][order], return_index=True)
    for done, (user, rows) in enumerate(zip(users, np.split(order, starts[1:]), strict=True)):
        progress("predicting", done, len(users))
        own, items = (case[rows], place[rows]), cases.item[case[rows]]
        held_out[own] = model.held_out(int(user), items, cases.members[case[rows]])
        left_in[own] = model.estimates(int(user), items.astype(np.intp))
    rated = log.pairs(log.user, log.item)
    by_pair = np.argsort(rated)
    rows = by_pair[np.searchsorted(rated[by_pair], log.pairs(cases.members[:, 0], cases.item))]
    return log.value[rows], dict(zip(PROTOCOLS, (held_out, left_in), strict=True))


def _score(members: Ints, truth: Floats, predictions: Floats) -> GroupTestScores:
    kept = ~np.isnan(predictions).any(axis=1)
    outcome = GroupTestScores(int(kept.sum()), int((~kept).sum()), {}, [])
    cases = np.arange(outcome.cases)
    by_member = Membership(np.repeat(cases, members.shape[1]), members[kept].ravel())
    errors = {
        name: combine(predictions[kept].T) - truth[kept] for name, combine in STRATEGIES.items()
    }
    for metric in METRICS if outcome.cases else ():
        squared = metric == "rmse"
        losses = {name: np.abs(error) ** (1 + squared) for name, error in errors.items()}
        found = {name: estimate_mean(loss, by_member, squared) for name, loss in losses.items()}
        plain = {name: estimate_mean(loss) for name, loss in losses.items()}
        outcome.errors[metric] = {n: Mean(e.value, e.interval(0)) for n, e in found.items()}
        for first, second in combinations(STRATEGIES, 2):
            gap, by_case = found[first].minus(found[second]), plain[first].minus(plain[second])
            difference = Mean(gap.value, gap.interval())
            outcome.tests.append(
                Test(metric, first, second, difference, gap.p_value(), by_case.p_value())
            )
    return outcome


def _correct(conditions: list[Condition]) -> None:
    """Holm's correction, over all the tests of one metric under one protocol."""
    for protocol, metric, kind in product(PROTOCOLS, METRICS, ("p", "p_by_case")):
        family = [t for c in conditions for t in c.outcomes[protocol].tests if t.metric == metric]
        tested = [test for test in family if getattr(test, kind) is not None]
        corrected = holm([getattr(test, kind) for test in tested], len(family))
        for test, p in zip(tested, corrected, strict=True):
            setattr(test, kind, p)
