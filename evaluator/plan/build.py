"""Makes the plan: a schedule and its truth, a pure function of data, settings and seed."""

import hashlib
from dataclasses import dataclass

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.events.stream import PublishingPauses, Stream
from data_container.log.log import Log
from data_container.options import AS_FOUND, Reading
from data_container.support.arrays import Ints, first_rows, lists_of, owners_of, unpack, whole
from data_container.support.background import in_background
from evaluator.plan.draft import Draft, draft_plan
from evaluator.plan.groups.judged import panel_for
from evaluator.plan.history.items import ItemHistory
from evaluator.plan.history.sessions import starts_session
from evaluator.plan.offline.core import keep_core
from evaluator.plan.order import order_requests
from evaluator.plan.records import DataRecord, PlanRecord
from evaluator.plan.sampling import SAMPLE_COLUMNS
from evaluator.plan.schedule import Schedule
from evaluator.plan.settings import TASKS, PlanSettings, Scoring, relevance_threshold
from evaluator.plan.steps import apply_split, published_by
from evaluator.plan.truth import Truth

_ROUTINE = ("format", "columns", "unused columns")
"""What a reader always says, which cannot change a score unnoticed."""
_UNRATED = (0.0, 1.0)
"""The scale on which data without ratings is scored: every interaction is a 1."""


@dataclass(frozen=True)
class Plan:
    schedule: Schedule
    truth: Truth
    scoring: Scoring
    data: DataRecord
    facts: PlanRecord


def make_plan(
    log: Log, settings: PlanSettings, source: str = "", reading: Reading = AS_FOUND
) -> Plan:
    if log.scale is None and ("recommend" not in settings.tasks or settings.relevant is not None):
        raise InputError(f"{log.name} is not rated, so predict and --relevant do not apply.")
    if log.questions and any(settings.offline):
        raise InputError(
            f"{log.name} holds its own requests, which fix its split and its candidates. Run it "
            "without --leave-out, --negatives and --min-ratings."
        )
    scale, notes = log.scale or _UNRATED, list[str]()
    relevant = relevance_threshold(scale, settings.relevant)
    read_as = [
        f"{what.capitalize()}: {how}." for what, how in log.read_as.items() if what not in _ROUTINE
    ]
    # Each stage takes the name, so that the copy before it is freed.
    log = log.in_order(settings.seed)
    content = in_background(log.fingerprint)
    log = keep_core(log, settings.min_ratings, notes)
    log, cut = apply_split(log, settings, notes)
    draft = draft_plan(log, cut, settings, notes)
    log, steps = draft.log, draft.steps
    data = DataRecord(log.name, source, log.synthetic, content.result(), reading)
    items = in_background(ItemHistory, log, draft.ratings, steps.cut, settings)
    cases = pa.concat_tables([draft.synthetic, draft.own]).combine_chunks()

    upfront = settings.catalog == "upfront"
    stream = Stream(log, _pauses(draft, cases, settings.delay_ms), settings.seed, upfront)
    tasks = settings.tasks if log.scale else ("recommend",)
    case, task, sent_at = order_requests(draft, cases, tasks, settings.delay_ms, notes)
    requests = _requests(draft, cases, stream.published[1:][sent_at], case, task)
    truth = _truth(draft, cases, scale, settings.delay_ms).take(case)
    # Under these options a request is not asked when its user came.
    if not (settings.window_ms or settings.holdout or settings.leave_out):
        truth = truth.append_column("starts_session", _session_starts(draft).take(case))
    catalog = log.items if upfront else log.items.take(np.flatnonzero(np.bincount(log.item)))
    scoring = Scoring(scale, relevant, settings.k, len(catalog), settings.group_truth)
    schedule = Schedule(stream, int(stream.published[0]), requests, max(settings.k), log.scale)
    facts = PlanRecord(
        fingerprint=_fingerprint(data, settings, scoring, schedule, cases, case, task),
        settings=settings,
        cut=steps.cut,
        events=len(stream),
        warm_up_ratings=steps.first_rating,
        test_ratings=draft.test_ratings,
        test_steps=len(steps.time),
        user_steps=draft.own.num_rows,
        groups=pc.count_distinct(requests["group"]).as_py(),
        notes=notes + read_as,
        people_in_groups=_people_in_groups(cases),
    )
    judges = panel_for(draft.ratings, draft.synthetic, settings.seed)
    held_out = Truth(truth, draft.ratings, catalog, items.result(), judges)
    return Plan(schedule, held_out, scoring, data, facts)


def _people_in_groups(cases: pa.Table) -> int:
    members = cases["members"].filter(cases["group_kind"].is_valid())
    return len(pc.unique(unpack(members)[1]))


def _pauses(draft: Draft, cases: pa.Table, delay_ms: int) -> PublishingPauses:
    """One pause for `train`, at the cut, and then one for each step."""
    log, own = draft.log, draft.own
    time = np.concatenate([[draft.steps.cut], draft.steps.time])
    first_naming = np.full(len(log.users), len(time))
    sizes, members = unpack(cases["members"])
    np.minimum.at(first_naming, members.to_numpy(), np.repeat(cases["step"].to_numpy() + 1, sizes))
    np.minimum.at(first_naming, own["subject"].to_numpy(), own["step"].to_numpy() + 1)
    return PublishingPauses(time, published_by(log.time, time, delay_ms), first_naming)


def _requests(draft: Draft, cases: pa.Table, published: Ints, case: Ints, task: Ints) -> pa.Table:
    log, step = draft.log, cases["step"].to_numpy()[case]
    # A real group's label is its id, so a synthetic one's must not be one of those.
    prefix = "synthetic-group" if len(log.members) else "group"
    labels = pa.array([f"{prefix}-{n + 1}" for n in range(len(draft.synthetic))], pa.string())
    labels = pa.concat_arrays([labels, log.users.take(whole(draft.own["subject"]))])
    predicts = task == TASKS.index("predict")
    return pa.table(
        {
            "id": np.arange(len(case)),
            "operation": pa.array(TASKS).take(task),
            "time": draft.steps.time[step],
            "published": published,
            "members": _named(cases["members"], log.users).take(case),
            "group": pc.if_else(cases["group_kind"].is_valid(), labels, None).take(case),
            "group_kind": cases["group_kind"].take(case),
            "items": _named(cases["items"].take(pa.array(case, mask=~predicts)), log.items),
            "names_truth": predicts & cases["names_truth"].to_numpy()[case],
            "candidates": _named(cases["candidates"], log.items).take(
                pa.array(case, mask=predicts)
            ),
            "context": cases["context"].take(case),
        }
    )


def _truth(draft: Draft, cases: pa.Table, scale: tuple[float, float], delay_ms: int) -> pa.Table:
    ratings, steps = draft.ratings, draft.steps
    is_new = first_rows(ratings.user, len(ratings.users)) >= steps.first_rating
    sizes, members = unpack(draft.synthetic["members"])
    new_members = np.bincount(owners_of(sizes), is_new[members.to_numpy()])
    published = published_by(ratings.time, steps.time[cases["step"].to_numpy()], delay_ms)
    is_sample = cases["weight"].null_count < len(cases)
    mean_so_far = np.cumsum(ratings.value)[published - 1] / np.maximum(published, 1)
    return pa.table(
        {
            "known": np.concatenate([new_members == 0, ~is_new[draft.own["subject"].to_numpy()]]),
            "fallback": np.where(published > 0, mean_so_far, sum(scale) / 2),
            "truth_members": cases["truth_members"],
            "truth_items": _named(cases["truth_items"], ratings.items),
            "truth_ratings": cases["truth_ratings"],
            **{name: cases[name] for name in SAMPLE_COLUMNS if is_sample},
        }
    )


def _session_starts(draft: Draft) -> pa.Array:
    """Marks the cases that start a session, which a synthetic group's never does."""
    subject, step = (draft.own[name].to_numpy() for name in ("subject", "step"))
    starts = starts_session(draft.ratings, subject, draft.steps.time[step])
    return pa.array(np.append(np.zeros(len(draft.synthetic), bool), starts))


def _named(codes: pa.ChunkedArray, ids: pa.Array) -> pa.Array:
    lengths, values = unpack(codes)
    return pc.if_else(whole(codes).is_valid(), lists_of(lengths, ids.take(values)), None)


def _fingerprint(
    data: DataRecord,
    settings: PlanSettings,
    scoring: Scoring,
    schedule: Schedule,
    cases: pa.Table,
    *order: Ints,
) -> str:
    """Of what is published, asked and held out, so equal plans match however they were named."""
    stream = data.fingerprint, settings.seed, settings.catalog, len(schedule.stream)
    asked = schedule.warm_up, schedule.k, scoring.relevant, scoring.group_truth
    kinds = cases["group_kind"].drop_null().to_pylist()
    digest = hashlib.sha256(msgspec.json.encode([stream, asked, kinds]))
    if any(settings.offline):
        digest.update(msgspec.json.encode(settings.offline))
    columns = [*order, *(schedule.requests[name].to_numpy() for name in ("time", "published"))]
    for name in ("members", "items", "candidates", "truth_members", "truth_items"):
        columns += unpack(cases[name])
    for column in columns:
        digest.update(np.ascontiguousarray(column, "<i8").data)
    digest.update(np.ascontiguousarray(cases["weight"].drop_null(), "<f8").data)
    return digest.hexdigest()
