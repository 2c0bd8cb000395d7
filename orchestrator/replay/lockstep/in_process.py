"""Lockstep for a model in the harness's own process, with typed values in place of JSON."""

from collections.abc import Callable
from time import perf_counter_ns
from typing import Any

import pyarrow as pa

from data_container.support.arrays import unpack
from evaluator.plan.schedule import Schedule
from evaluator.scoring.answers import Answer, Answers
from orchestrator.clients import Reply
from orchestrator.clients.inprocess import InProcessClient
from orchestrator.replay.lockstep import Lockstep
from orchestrator.replay.replies import as_column, is_plain
from orchestrator.replay.requests import Request, encoded, questions_of, split_at_batches
from recommender_env.sdk.service import Service


class InProcessLockstep(Lockstep):
    """Needs no lock on the service, since nothing is asked while events are being applied."""

    @property
    def _service(self) -> Service:
        assert isinstance(self._session.client, InProcessClient)
        return self._session.client.service

    def _ask_all(self, schedule: Schedule, answers: Answers) -> None:
        if not self._service.model_class.answers_batches():
            return self._ask_each(schedule.requests, schedule, answers)
        for requests, is_batch in split_at_batches(schedule.requests):
            if not (is_batch and self._ask_batch(requests, schedule, answers)):
                self._ask_each(requests, schedule, answers)

    def _ask_batch(self, requests: pa.Table, schedule: Schedule, answers: Answers) -> bool:
        """Asks for all the lists at once. If anything goes wrong, each must be asked for alone."""
        session, progress, service = self._session, self._progress, self._service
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
        answers.add_batch(
            requests["id"], progress.seconds_at(sent_ns), column, session.seen, used_fallback
        )
        for _ in users:
            progress.count("recommend")
        self._timing_out_since.pop("recommend", None)
        session.note_progress()
        self._tick()
        return True

    def _ask_each(self, requests: pa.Table, schedule: Schedule, answers: Answers) -> None:
        """Keeps a prompt and plain answer as it is. Any other is judged as a socket's would be."""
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
            if ms > timeout_ms or self._timing_out_since or not is_plain(content, size):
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
