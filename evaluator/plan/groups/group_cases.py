"""Synthetic groups: which there are, when each is asked, and what its truth is."""

from collections import Counter
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from data_container.errors import InputError
from data_container.group_kinds import KINDS
from data_container.groups import stream
from data_container.groups.files import read_groups
from data_container.groups.sampling import agreed_items, testable_groups
from data_container.groups.stream import RATINGS_ON_EACH_SIDE, FormedGroup, eligible_steps
from data_container.log.hashing import derive_seed, mix
from data_container.log.log import Log
from data_container.support.arrays import Ints, Mask, first_rows, offsets_of, owners_of
from evaluator.plan.cases import CASES
from evaluator.plan.settings import PlanSettings
from evaluator.plan.steps import Steps, published_by

GROUP_PREDICT_ITEMS = 1000
MOST_AGREED_ITEMS = 10
"""Of each group. Withholding all would take a good part of the stream from the recommender."""
GIVEN = "given"


class AgreeingGroup(NamedTuple):
    kind: str
    members: Ints
    items: Ints
    ratings: list[float]


def wanted_kinds(log: Log, settings: PlanSettings) -> tuple[str, ...]:
    has_its_own = len(log.members) or log.questions
    kinds = settings.groups or (() if has_its_own else ("random",))
    if settings.groups and log.questions:
        raise InputError(f"{log.name} holds its own requests, so --groups does not apply.")
    by_ratings = settings.group_truth != "mean" or (set(KINDS) - {"random"}) & set(kinds)
    if log.scale is None and by_ratings:
        raise InputError(f"Similarity and --group-truth need ratings, and {log.name} is not rated.")
    if not kinds and settings.group_truth != "mean":
        raise InputError("--group-truth is for synthetic groups. Choose some with --groups.")
    return kinds if settings.group_count else ()


def stream_groups(
    ratings: Log, is_first: Mask, steps: Steps, settings: PlanSettings, notes: list[str]
) -> list[FormedGroup]:
    """Forms groups from the stream, in the order of their steps."""
    if not (kinds := wanted_kinds(ratings, settings)):
        return []
    active = np.bincount(ratings.user[steps.first_rating :], minlength=len(ratings.users)) > 0
    active[ratings.user_count :] = False
    counted = active[ratings.user] & is_first
    firsts = ratings if counted.all() else ratings.take(counted)
    sizes, count, seed = settings.group_sizes, settings.group_count, settings.seed
    each_side = 1 if settings.leave_out else RATINGS_ON_EACH_SIDE
    groups = []
    for kind in kinds:
        if kind in KINDS:
            found = stream.stream_groups(
                firsts, steps.time, kind, sizes, count, seed, settings.delay_ms, each_side
            )
            condition = f"have {_ratings(each_side)} on each side of a step"
            notes += _shortage(kind, [each.members for each in found], condition, settings)
        else:
            given = read_groups(Path(kind), ratings)
            found = _placed(given, firsts, steps, seed, each_side, notes)
        groups += found
    return sorted(groups, key=lambda group: group.step)


def stream_cases(
    groups: list[FormedGroup], ratings: Log, is_first: Mask, steps: Steps, delay_ms: int
) -> pa.Table:
    rows_of = _rows_by_user(ratings, is_first, [group.members for group in groups])
    most_rated = max((sum(len(rows_of[m]) for m in each.members) for each in groups), default=0)
    popularity = _Popularity(ratings, most_left_out=most_rated)
    cases = []
    for step, members, kind in groups:
        member_rows = [rows_of[member] for member in members.tolist()]
        rows = np.concatenate(member_rows)
        item = ratings.item[rows]
        published = int(published_by(ratings.time, steps.time[step], delay_ms))
        # The question may rest only on what was published; the truth excludes all earlier ratings.
        asked = popularity.top(published, leave_out=item[rows < published])
        earlier = item[ratings.time[rows] < steps.time[step]]
        in_truth = _not_among(item, earlier, len(ratings.items))
        raters = owners_of(np.array([len(own) for own in member_rows]))
        truth = raters[in_truth], item[in_truth], ratings.value[rows[in_truth]]
        cases.append(_case(step, kind, members, asked, truth, names_truth=False))
    return pa.Table.from_pylist(cases, CASES)


def agreements(
    ratings: Log, is_first: Mask, settings: PlanSettings, notes: list[str]
) -> list[AgreeingGroup]:
    """Groups whose members all gave some items the same rating, anywhere in the log."""
    firsts = ratings.take(is_first & (ratings.user < ratings.user_count))
    sizes, count, seed = settings.group_sizes, settings.group_count, settings.seed
    groups: list[tuple[str, Ints]] = []
    for kind in wanted_kinds(ratings, settings):
        if kind in KINDS:
            found = testable_groups(firsts, kind, sizes, count, seed)
            notes += _shortage(kind, found, "agree on a rating", settings)
        else:
            kind, found = GIVEN, read_groups(Path(kind), ratings)
        groups += [(kind, members) for members in found]
    memberships = [members for _, members in groups]
    rows_of = _rows_by_user(firsts, np.ones(len(firsts), bool), memberships)
    agreed = []
    for (kind, members), items in zip(groups, agreed_items(firsts, memberships), strict=True):
        draw = mix(derive_seed(seed, f"agreed {members.tolist()}"), ratings.item_hashes[items])
        items, rows = items[np.argsort(draw)[:MOST_AGREED_ITEMS]], rows_of[int(members[0])]
        rating_of = dict(zip(firsts.item[rows].tolist(), firsts.value[rows].tolist(), strict=True))
        if len(items):
            agreed.append(
                AgreeingGroup(kind, members, items, [rating_of[i] for i in items.tolist()])
            )
    if len(agreed) < len(groups):
        notes.append(f"{len(groups) - len(agreed):,} groups agree on no rating, and are not asked.")
    return agreed


def agreed_pairs(log: Log, agreed: list[AgreeingGroup]) -> Ints:
    pairs = [log.pairs(each.members[:, None], each.items).ravel() for each in agreed]
    return np.concatenate([np.zeros(0, np.int64), *pairs])


def agreement_cases(agreed: list[AgreeingGroup], step: int) -> pa.Table:
    cases = []
    for kind, members, items, ratings in agreed:
        size = len(members)
        truth = np.repeat(np.arange(size), len(items)), np.tile(items, size), ratings * size
        cases.append(_case(step, kind, members, items, truth, names_truth=True))
    return pa.Table.from_pylist(cases, CASES)


def _case(
    step: int, kind: str, members: Ints, items: Ints, truth: tuple[Any, ...], names_truth: bool
) -> dict[str, Any]:
    raters, truth_items, truth_ratings = truth
    return {
        "step": step,
        "group_kind": kind,
        "members": members.astype(np.int32),
        "items": items.astype(np.int32),
        "names_truth": names_truth,
        "truth_members": raters.astype(np.int16),
        "truth_items": truth_items.astype(np.int32),
        "truth_ratings": truth_ratings,
    }


def _placed(
    given: list[Ints], firsts: Log, steps: Steps, seed: int, each_side: int, notes: list[str]
) -> list[FormedGroup]:
    """Each at a seeded step where all its members are eligible, or else at the first."""
    since, until = eligible_steps(firsts, steps.time, each_side)
    groups, ineligible = [], 0
    for members in given:
        first, stop = int(since[members].max()), int(until[members].min())
        draw = derive_seed(seed, f"step of {np.sort(firsts.user_hashes[members]).tolist()}")
        groups.append(
            FormedGroup(first + draw % (stop - first) if first < stop else 0, members, GIVEN)
        )
        ineligible += first >= stop
    if ineligible:
        notes.append(
            f"For {ineligible:,} of the {len(given):,} given groups, no step has "
            f"{_ratings(each_side)} by each member on each side, so they are asked at the "
            "cut, and scored only if a member goes on to rate. See --group-truth agreement."
        )
    return groups


def _ratings(count: int) -> str:
    return "a rating" if count == 1 else f"{count} ratings"


def _shortage(kind: str, groups: list[Ints], condition: str, settings: PlanSettings) -> list[str]:
    if len(groups) == settings.group_count * len(settings.group_sizes):
        return []
    formed = Counter(map(len, groups))
    counts = ", ".join(f"{formed[size]} of size {size}" for size in settings.group_sizes)
    return [
        f"Too few users {condition} for {settings.group_count} {kind} groups of each size. "
        f"There are {counts}."
    ]


def _rows_by_user(ratings: Log, counted: Mask, groups: list[Ints]) -> dict[int, Ints]:
    if not groups:
        return {}
    users = np.unique(np.concatenate(groups))
    rows = np.flatnonzero(np.isin(ratings.user, users, kind="table") & counted)
    rows = rows[np.argsort(ratings.user[rows], kind="stable")]
    ends = offsets_of(np.bincount(ratings.user[rows], minlength=len(ratings.users))[users])[1:-1]
    return dict(zip(users.tolist(), np.split(rows, ends), strict=True))


class _Popularity:
    """Follows the most-rated items as the stream goes on. A tie goes to the older item."""

    def __init__(self, ratings: Log, most_left_out: int) -> None:
        self._item, self._depth = ratings.item, GROUP_PREDICT_ITEMS + most_left_out
        self._counts = np.zeros(len(ratings.items), np.int64)
        self._first_rows = first_rows(ratings.item, len(ratings.items))
        self._leaders: Ints = np.zeros(0, np.int64)
        self._counted = 0

    def top(self, published: int, leave_out: Ints) -> Ints:
        new, counts = np.unique(self._item[self._counted : published], return_counts=True)
        self._counts[new] += counts
        self._counted = published
        # Counts only rise, so only an item with a new rating can join the leaders.
        items = np.append(self._leaders, new[_not_among(new, self._leaders, len(self._counts))])
        keys = self._first_rows[items] - self._counts[items] * len(self._item)
        self._leaders = items[np.argsort(keys, kind="stable")[: self._depth]]
        kept = _not_among(self._leaders, leave_out, len(self._counts))
        return self._leaders[kept][:GROUP_PREDICT_ITEMS]


def _not_among(codes: Ints, others: Ints, size: int) -> Mask:
    """Marks the codes, all below `size`, that are not among the others. `np.isin` is slower."""
    is_other = np.zeros(size, bool)
    is_other[others] = True
    return ~is_other[codes]
