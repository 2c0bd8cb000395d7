"""Who is asked at which step, about which items, and which ratings are their truth."""

from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.log.hashing import derive_seed, mix
from data_container.log.log import Log, Questions
from data_container.log.ordering import by_time_and_hash
from data_container.support.arrays import (
    Hashes,
    Ints,
    Mask,
    find,
    first_occurrences,
    lists_of,
    owners_of,
    places_of,
    run_starts,
    unpack,
)
from evaluator.plan.history.sessions import starts_session
from evaluator.plan.sampling import SAMPLE_COLUMNS, sample_columns, sample_weights
from evaluator.plan.settings import BY_THE_GROUP, REAL, PlanSettings
from evaluator.plan.steps import Steps

_CODES = pa.list_(pa.int32())
CASES = pa.schema(
    {
        "step": pa.int64(),
        "subject": pa.int32(),
        "group_kind": pa.string(),
        "members": _CODES,
        "items": _CODES,
        "names_truth": pa.bool_(),
        "candidates": _CODES,
        "context": pa.string(),
        "truth_members": pa.list_(pa.int16()),
        "truth_items": _CODES,
        "truth_ratings": pa.list_(pa.float64()),
        **SAMPLE_COLUMNS,
    }
)
"""A case is a user or a group at one step. A synthetic group has no `subject`."""


def user_cases(
    ratings: Log, is_first: Mask, steps: Steps, settings: PlanSettings
) -> tuple[pa.Table, int]:
    """A case for each user or real group that rates in a step, and how many before sampling."""
    test = slice(steps.first_rating, steps.first_rating + len(steps.of_rating))
    user, item, value = ratings.user[test], ratings.item[test], ratings.value[test]
    seed = derive_seed(settings.seed, "requests")
    draw, step, subject, user_step = user_steps(ratings, user, steps, seed)
    named = first_occurrences(user_step.astype(np.int64) * len(ratings.items) + item)
    counted = named if settings.allow_repeats else is_first[test]

    weights = sample_weights(draw, subject, settings.max_requests)
    asked = np.flatnonzero(weights)
    asked = asked[np.argsort(step[asked], kind="stable")]
    sample = {}
    if len(asked) < len(draw):
        starts = starts_session(ratings, subject, steps.time[step])
        sample = sample_columns(weights, subject, asked, user_step[counted], value[counted], starts)

    case_of = np.full(len(draw), -1, np.int32)
    case_of[asked] = np.arange(len(asked))
    case = case_of[user_step]
    rows = np.flatnonzero(case >= 0)
    # Sorting these keys is several times as fast as a stable `argsort`.
    rows = np.sort(case[rows].astype(np.int64) << 32 | rows) & 0xFFFFFFFF
    truth, listed = rows[counted[rows]], rows[named[rows]]
    return case_table(
        ratings,
        step[asked],
        subject[asked],
        (case[truth], item[truth], value[truth]),
        items=_shuffled(ratings, case[listed], item[listed], len(asked), seed),
        **sample,
    ), len(draw)


def user_steps(log: Log, user: Ints, steps: Steps, seed: int) -> tuple[Hashes, Ints, Ints, Ints]:
    """Each user-step's draw, step and subject, in order of draw, and each rating's user-step."""
    draw = mix(seed, steps.time[steps.of_rating], log.user_hashes[user])
    order = np.argsort(draw)
    starts = run_starts(draw[order])
    user_step = np.empty(len(draw), np.int32)
    user_step[order] = np.cumsum(starts, dtype=np.int32) - 1
    first = order[starts]
    return draw[first], steps.of_rating[first].astype(np.int32), user[first], user_step


def question_cases(
    ratings: Log, questions: Questions, steps: Steps, settings: PlanSettings
) -> tuple[pa.Table, int]:
    """A case for each request that the data holds, and how many before sampling."""
    seed = derive_seed(settings.seed, "requests")
    draw = ratings.question_hashes(questions, seed)
    by_value = ratings.question_hashes(questions, seed, with_values=True)
    order = np.lexsort((by_value, draw, questions.time))
    step, subject = np.searchsorted(steps.time, questions.time[order]), questions.subject[order]
    # Copies of one request are drawn one by one.
    copy = places_of(np.bincount(np.cumsum(run_starts(draw[order])) - 1))
    weights = sample_weights(mix(draw[order], copy), subject, settings.max_requests)
    asked, width = np.flatnonzero(weights), len(ratings.items)

    offered = questions.candidates.take(order)
    lengths, codes = unpack(offered)
    keys = np.unique(owners_of(lengths) * width + codes.to_numpy())

    lengths, codes = unpack(questions.truth_items.take(order))
    request, item = owners_of(lengths), codes.to_numpy()
    value = unpack(questions.truth_ratings.take(order))[1].to_numpy()
    open_ended = offered.is_null().to_numpy(zero_copy_only=False)
    counts = first_occurrences(request * width + item)
    counts &= open_ended[request] | (find(keys, request * width + item) >= 0)
    request, item, value = request[counts], item[counts], value[counts]

    pairs, pair = np.unique(ratings.pairs(subject[request], item), return_inverse=True)
    np.maximum.at(last_asked := np.zeros(len(pairs), np.int64), pair, step[request])
    # Naming an item would give away the truth of a later request that has it too.
    named = ~np.isnan(value) & (step[request] == last_asked[pair])
    best = ratings.scale[1] if ratings.scale else 1.0
    value = np.where(np.isnan(value) | (ratings.scale is None), best, value)

    case = find(asked, request)
    starts = starts_session(ratings, subject, steps.time[step])
    truth, listed = case >= 0, (case >= 0) & named
    keys = keys[weights[keys // width] > 0]
    # Files often put the right answer first or last.
    candidates = _shuffled(ratings, find(asked, keys // width), keys % width, len(asked), seed)
    return case_table(
        ratings,
        step[asked],
        subject[asked],
        (case[truth], item[truth], value[truth]),
        items=_shuffled(ratings, case[listed], item[listed], len(asked), seed),
        candidates=pc.if_else(open_ended[asked], None, candidates),
        context=questions.context.take(order[asked]),
        **sample_columns(weights, subject, asked, request, value, starts),
    ), len(draw)


def _shuffled(log: Log, case: Ints, item: Ints, count: int, seed: int) -> pa.Array:
    """A list for each case, in an order that tells nothing."""
    if len(case):
        case = case.astype(np.int64)
        hashes = mix(seed, case, log.item_hashes[item])
        item = item[by_time_and_hash(case, hashes.__getitem__, np.zeros(len(case)))[0]]
    return lists_of(np.bincount(case, minlength=count), item)


def case_table(
    log: Log, step: Ints, subject: Ints, truth: tuple[Ints, Ints, Any], **asked: pa.Array
) -> pa.Table:
    """Makes the cases of users and real groups. `truth` is each rating's case, item and value."""
    case, item, value = truth
    counts, is_group = np.bincount(case, minlength=len(step)), subject >= log.user_count
    columns = {
        "step": step,
        "subject": subject,
        "group_kind": pa.array([REAL]).take(pa.array(np.zeros(len(step), int), mask=~is_group)),
        "members": log.members_of(subject),
        "names_truth": np.ones(len(step), bool),
        "truth_members": lists_of(counts, np.where(is_group[case], BY_THE_GROUP, 0)),
        "truth_items": lists_of(counts, item),
        "truth_ratings": lists_of(counts, value),
        **asked,
    }
    return pa.table(
        [columns.get(name, pa.nulls(len(step))) for name in CASES.names], CASES.names
    ).cast(CASES)
