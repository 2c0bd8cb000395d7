"""One recommender following a live stream: ask, then forward, and score in windows.

A window's scores and its position in the source are one write, so after a crash the unfinished
window is done again.
"""

import contextlib
import itertools
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

import msgspec
import pyarrow as pa

from data_container.errors import InputError
from evaluator.plan.records import DataRecord, PlanRecord
from evaluator.plan.settings import PlanSettings, Scoring
from evaluator.scoring.answers import Answer
from evaluator.store.folder import REQUESTS, RunFiles, RunFolder
from evaluator.store.live_windows import LinesRead, Totals, Window, append_window, last_windows
from evaluator.store.requests import SCHEMA
from evaluator.store.summarize import summarize
from orchestrator.feeds.feed import Feed
from orchestrator.jobs.live.entries import ANOTHER_NAME, LiveSource, Position, SourceLine, chunks_of
from orchestrator.jobs.live.past import Past
from orchestrator.jobs.live.records import HeldRecords
from orchestrator.jobs.live.resuming import (
    count_line,
    identity_of,
    lines_deleted,
    require_same_recommender,
)
from orchestrator.jobs.live.steps import Step, Stepper
from orchestrator.launch.recommender import Recommender
from orchestrator.replay.lockstep import Lockstep
from orchestrator.replay.requests import encode_request
from orchestrator.runner.context import RunContext
from orchestrator.runner.recorder import Recorder

KEPT_REQUESTS = 20_000
"""A window ends early at this many requests, and the run's summary is of the latest as many."""
_ONLY_RATINGS = (
    "A live run scores ratings, and only forwards interactions. To score clicks, write them as "
    "ratings of 1, and give --scale 0,1 --tasks recommend."
)


@dataclass(frozen=True)
class LiveSettings:
    data: DataRecord
    plan: PlanSettings
    scoring: Scoring
    begin_at: Position
    """What precedes this is the warm-up of a run that is not being resumed."""
    window_s: float
    max_lateness_ms: int
    reuse: bool
    """The user vouches that a stopped run may go on."""


class LiveRun:
    def __init__(
        self, source: LiveSource, settings: LiveSettings, over: Callable[[], bool]
    ) -> None:
        self._source, self._settings, self._over = source, settings, over
        self._stepper = Stepper(settings.max_lateness_ms)
        self._position, self._totals = dict(settings.begin_at), Totals()
        self._read = LinesRead()
        self._rows: list[dict[str, Any]] = []
        self._recent = SCHEMA.empty_table()
        self._unsaved, self._answered_now = False, 0

    def manifest_fields(self) -> dict[str, Any]:
        data, settings = self._settings.data, self._settings.plan
        plan = PlanRecord(data.fingerprint, settings, 0, 0, 0, 0, 0, 0, 0, [])
        return {"kind": "live", "data": data, "plan": plan, "scoring": self._settings.scoring}

    def resume(self, folder: RunFolder, recommender: Recommender) -> None:
        """Takes up the folder's run, or refuses to. Call it before `run`."""
        self._identity = identity_of(recommender)
        if not (windows := last_windows(folder.path, 1)):
            # A first checkpoint fixes where scoring begins.
            append_window(folder.path, msgspec.structs.replace(self._window({}), read=None))
            return
        (stopped,) = windows
        needs_vouching = stopped.totals.requests and not self._settings.reuse
        if needs_vouching:
            require_same_recommender(stopped, recommender)
        deleted = lines_deleted(stopped, self._source)
        if deleted and needs_vouching:
            raise InputError(
                f"The source no longer holds {deleted:,} events that {recommender.name} had "
                "learned, so it would go on knowing less. To accept that, add --reuse. "
                + ANOTHER_NAME
            )
        self._position, self._totals = stopped.position, stopped.totals
        self._totals.deleted_events += deleted
        if (folder.path / REQUESTS).exists():
            # The columns that an earlier release did not store become null.
            stored = folder.table(REQUESTS).to_pylist()
            self._recent = pa.Table.from_pylist(stored, SCHEMA)

    def run(self, context: RunContext) -> None:
        scale = self._settings.scoring.scale
        if deleted := self._totals.deleted_events:
            context.recorder.note(
                f"It was resumed without {deleted:,} earlier events, which the source had deleted."
            )
        with (
            context.started(scale) as feed,
            contextlib.closing(Past(scale)) as past,
            contextlib.closing(HeldRecords()) as self._records,
        ):
            self._past, self._context, self._feed = past, context, feed
            self._lockstep = Lockstep(context.session, feed, context.progress, context.watch)
            self._warm_up(feed)
            window_ends = time.monotonic() + self._settings.window_s
            with context.progress.phase("test"), contextlib.ExitStack() as stack:
                stack.callback(self._end_window)
                for step in self._stepper.steps(self._source.entries(dict(self._position))):
                    if self._over():
                        break
                    context.session.note_progress()
                    if step:
                        self._take(step)
                    else:
                        context.watch()
                    if time.monotonic() > window_ends or len(self._rows) >= KEPT_REQUESTS:
                        self._end_window()
                        context.recorder.save()
                        window_ends = time.monotonic() + self._settings.window_s

    def results(self, recorder: Recorder) -> RunFiles:
        manifest = recorder.manifest
        summary = summarize(manifest, self._recent)
        summary.live = msgspec.structs.replace(self._totals)
        # The latest requests may be from before a restart, and the time is from since.
        test_s, answered = manifest.measured.test_s, self._answered_now
        summary.throughput.requests_per_s = answered / test_s if test_s else None
        return summary, {REQUESTS: self._recent}

    def _warm_up(self, feed: Feed) -> None:
        history = self._source.entries({}, dict(self._position)) if self._position else ()
        read = (count_line(self._read, entry) for entry in history if entry)
        released = self._records.warm_up(entry for entry in read if not entry.problem)
        entries = map(self._stepper.note, map(self._past.add, released))
        feed.warm_up(chunks_of(entries, feed.events_per_chunk), 0, self._context.progress)
        # A recommender that takes no events has left them unread.
        for _ in entries:
            self._context.watch()

    def _take(self, step: Step) -> None:
        """Asks about a step and forwards it. It counts only once whole, so it can be repeated."""
        sound = [entry for entry in step.entries if not entry.problem]
        records, interactions = self._records, [each for each in sound if not each.is_record]
        for entry in sound:
            if entry.is_record:
                records.hold(entry)
        named = (records.before_request(each.user, step.time or 0) for each in step.on_time)
        self._forward(itertools.chain.from_iterable(named))
        rows = self._ask(step)
        self._forward(records.with_records(interactions))
        totals = self._totals
        if not totals.requests + len(rows) and any(each.type == "interaction" for each in sound):
            self._context.recorder.note(_ONLY_RATINGS)
        totals.events += len(sound)
        totals.requests += len(rows)
        totals.ratings_scored += sum(len(row["truth_items"]) for row in rows if row["items"])
        totals.late_events += step.late
        for entry in step.entries:
            self._position[entry.part] = entry.cursor
            count_line(self._read, entry)
            if entry.problem:
                totals.malformed_events += 1
                totals.first_malformed = totals.first_malformed or entry.problem
        for entry in interactions:
            self._past.add(entry)
        self._rows += rows
        self._answered_now += sum(row["error"] is None for row in rows)
        self._unsaved = True

    def _forward(self, entries: Iterable[SourceLine]) -> None:
        self._feed.deliver(chunks_of(entries, self._feed.events_per_chunk))

    def _ask(self, step: Step) -> list[dict[str, Any]]:
        rated: dict[str, dict[str, float]] = defaultdict(dict)
        for entry in step.on_time:
            rated[entry.user].setdefault(entry.item, entry.value)
        plan, rows = self._settings.plan, list[dict[str, Any]]()
        for task in (each for each in plan.tasks if each in self._context.info.tasks):
            for user, ratings in rated.items():
                number = self._totals.requests + len(rows)
                rows.append(self._ask_user(number, task, step.time or 0, user, ratings))
        return rows

    def _ask_user(
        self, number: int, task: str, moment: int, user: str, ratings: dict[str, float]
    ) -> dict[str, Any]:
        past, published = self._past, self._context.session.published
        items = sorted(ratings) if task == "predict" else None
        k = max(self._settings.plan.k)
        answers: list[Answer] = []
        request = encode_request(k, number, task, moment, published, [user], items)
        self._lockstep.ask(request, answers.append)
        repeats = zip(ratings, past.has_rated(user, ratings), strict=True)
        truth = {item: ratings[item] for item, is_repeat in repeats if not is_repeat}
        listed = answers[0].answer_items or []
        return msgspec.structs.asdict(answers[0]) | {
            "operation": task,
            "time": moment,
            "published": published,
            "members": [user],
            "items": items,
            "known": past.knows(user),
            "fallback": past.mean_rating,
            "truth_members": [0] * len(truth),
            "truth_items": list(truth),
            "truth_ratings": list(truth.values()),
            "in_catalog": past.in_catalog(listed),
            "already_rated": past.has_rated(user, listed),
        }

    def _end_window(self) -> None:
        if not self._unsaved:
            return
        manifest, table = self._context.manifest, pa.Table.from_pylist(self._rows, SCHEMA)
        catalog_size = max(self._past.catalog_size, 1)
        scoring = msgspec.structs.replace(manifest.scoring, catalog_size=catalog_size)
        self._context.recorder.update(scoring=scoring)
        summary = summarize(manifest, table).as_json()
        figures = {name: summary[name]["user"] for name in ("metrics", "intervals", "scored")}
        figures |= {name: summary[name] for name in ("latency_ms", "lower_bounds", "requests")}
        append_window(self._context.recorder.folder.path, self._window(figures))
        self._recent = pa.concat_tables([self._recent, table])[-KEPT_REQUESTS:].combine_chunks()
        self._rows, self._unsaved = [], False

    def _window(self, figures: dict[str, Any]) -> Window:
        now_ms = round(time.time() * 1000)
        progress = self._stepper.newest, self._position, self._totals
        return Window(now_ms, *progress, figures, self._identity, self._read)
