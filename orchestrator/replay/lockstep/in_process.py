"""Lockstep for a model in the harness's own process, with typed values in place of JSON."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import pairwise
from time import perf_counter_ns
from typing import Any

import numpy as np
import pyarrow as pa

from data_container.events.columns import Counts
from data_container.support.arrays import offsets_of, owners_of, run_starts, unpack, whole
from evaluator.plan.schedule import Schedule
from evaluator.scoring.answers import Answer, Answers
from orchestrator.clients import Reply
from orchestrator.clients.inprocess import InProcessClient
from orchestrator.feeds.direct import InProcessFeed
from orchestrator.replay.lockstep import Lockstep
from orchestrator.replay.replies import as_column, gave_up, needs_no_check
from orchestrator.replay.requests import Request, are_plain, encoded, questions_of, split_at_batches
from recommender_env.sdk.kernels import ROOM
from recommender_env.sdk.service import Service


class InProcessLockstep(Lockstep):
    """Calls the model directly: by its kernels, in batches, or else a request at a time.

    It takes no lock on the service, since nothing is asked while events are being applied.
    """

    @property
    def _service(self) -> Service:
        assert isinstance(self._session.client, InProcessClient)
        return self._session.client.service

    def _ask_all(self, schedule: Schedule, answers: Answers) -> None:
        if self._suits_kernels(schedule):
            return self._ask_kernels(schedule, answers)
        if not self._service.model_class.answers_batches():
            return self._ask_each(schedule.requests, schedule, answers)
        for requests, is_batch in split_at_batches(schedule.requests):
            if not (is_batch and self._ask_batch(requests, schedule, answers)):
                self._ask_each(requests, schedule, answers)

    def _suits_kernels(self, schedule: Schedule) -> bool:
        """Whether only single users' ratings are asked for, of a model that has kernels."""
        if not isinstance(self._feed, InProcessFeed) or len(schedule.stream.log.members):
            return False
        if not are_plain(schedule.requests, "predict").all():
            return False
        with self._progress.off_the_clock(), self._failing_the_run():
            return self._service.current().load_kernels()

    @contextmanager
    def _failing_the_run(self) -> Iterator[None]:
        """Makes the model's errors end the run, since one request cannot be blamed for them."""
        try:
            yield
        except (Exception, SystemExit) as error:
            raise gave_up(self._service.report(error)) from None

    def _ask_batch(self, requests: pa.Table, schedule: Schedule, answers: Answers) -> bool:
        """Asks for all the lists at once. If anything goes wrong, each must be asked for alone."""
        session, service = self._session, self._service
        number, published, time = (
            requests[name][0].as_py() for name in ("id", "published", "time")
        )
        self._prepare(schedule.stream, number, published)
        users, sent_ns = unpack(requests["members"])[1].to_pylist(), perf_counter_ns()
        try:
            lists, used_fallback = service.current().recommend_batch(users, schedule.k, time)
        except (Exception, SystemExit) as error:
            service.report(error)
            return False
        is_late = session.is_overdue(sent_ns, len(users) * session.timeouts.request_s)
        if is_late or (column := as_column(lists)) is None:
            return False
        columns = {"answer_items": column, "used_fallback": used_fallback}
        self._keep_batch("recommend", requests, sent_ns, answers, **columns)
        return True

    def _ask_kernels(self, schedule: Schedule, answers: Answers) -> None:
        """Replays thousands of steps in one call, in which the SDK keeps the model in lockstep."""
        session, stream, run = self._session, schedule.stream, self._service.current()
        ids, published = (schedule.requests[name].to_numpy() for name in ("id", "published"))
        before = stream.counts_before(published)
        is_first = run_starts(published // ROOM) | np.isin(ids, list(self._retrain_before))
        is_first[::ROOM] = True
        for start, stop in pairwise([*np.flatnonzero(is_first).tolist(), len(ids)]):
            requests = schedule.requests[start:stop]
            first, last = published.item(start), published.item(stop - 1)
            self._prepare(stream, ids[start], first)
            sizes, items = unpack(requests["items"])
            asker = owners_of(sizes)
            users = unpack(requests["members"])[1].take(asker)
            counts = Counts(*(each[start + asker] for each in before))
            counts.ratings[:] -= before.ratings[start]
            events, sent_ns = stream.columns(first, last), perf_counter_ns()
            session.count_published(last - first)
            with self._failing_the_run():
                ratings = run.predict_among(events, users.to_pylist(), items.to_pylist(), counts)
            session.note_seen(run.seen, perf_counter_ns())
            lists = pa.ListArray.from_arrays(offsets_of(sizes), ratings)
            self._keep_batch("predict", requests, sent_ns, answers, answer_ratings=lists)

    def _keep_batch(
        self, operation: str, requests: pa.Table, sent_ns: int, answers: Answers, **columns: object
    ) -> None:
        columns["seen"] = whole(requests["published"])
        answers.add_batch(requests["id"], self._progress.seconds_at(sent_ns), **columns)
        self._progress.count(operation, times=len(requests))
        self._timing_out_since.pop(operation, None)
        self._session.note_progress()
        self._tick()

    def _ask_each(self, requests: pa.Table, schedule: Schedule, answers: Answers) -> None:
        """Keeps a prompt and sound answer as it is. Any other is judged as a socket's would be."""
        session, progress, service = self._session, self._progress, self._service
        run, stream, k, keep = service.current(), schedule.stream, schedule.k, answers.add
        timeout_ms = session.timeouts.request_s * 1000
        routed = self._route.request_ids if self._route else ()
        answerers: dict[str, Callable[[Any], Any]] = {
            "recommend": run.recommend,
            "predict": run.predict,
        }
        for number, operation, published, size, question in questions_of(requests, k):
            self._prepare(stream, number, published)
            if number in routed:
                self.ask(encoded(number, operation, published, size, question), keep)
                continue
            sent_ns = perf_counter_ns()
            try:
                content = answerers[operation](question)
            except (Exception, SystemExit) as error:
                content = error
            received_ns = perf_counter_ns()
            ms = (received_ns - sent_ns) / 1e6
            if ms > timeout_ms or self._timing_out_since or not needs_no_check(content, size):
                reply = Reply(number, *service.reply_of(content), sent_ns, received_ns)
                request = Request(number, operation, published, size, b"")
                self._take_reply(request, session.unless_late(reply, timeout_ms / 1000), keep)
                continue
            answer = Answer(number, progress.seconds_at(sent_ns), ms, ms)
            answer.seen, answer.used_fallback = content.seen, content.used_fallback
            if operation == "predict":
                answer.answer_ratings = content.ratings
            else:
                answer.answer_items = content.items[:size]
            keep(answer)
            progress.count(operation)
            session.note_progress(received_ns)
            if received_ns > self._next_tick_ns:
                self._tick()
