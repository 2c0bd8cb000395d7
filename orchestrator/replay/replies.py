"""Reads replies strictly: anything but a well-formed answer is a failure with a cause."""

from typing import TypeVar

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import ReplaybenchError
from evaluator.scoring.answers import Answer, Outcome
from orchestrator.clients import GARBLED, LATE, LOST, Reply
from orchestrator.replay.progress import Progress
from orchestrator.replay.requests import Request
from recommender_env import protocol

Message = TypeVar("Message")
_CAUSE_LENGTH = 500
_MOST_NOTES, _NOTE_LENGTH = 10, 500
_LONGEST_ID = 4096
_OUTCOMES = {LOST: Outcome.LOST, GARBLED: Outcome.MALFORMED, LATE: Outcome.LATE}

INFO = msgspec.json.Decoder(protocol.Info)
SEEN = msgspec.json.Decoder(protocol.Seen)
_RECOMMENDATION = msgspec.json.Decoder(protocol.Recommendation)
_PREDICTION = msgspec.json.Decoder(protocol.Prediction)


class RunFailed(ReplaybenchError):
    """The recommender cannot go on, or cannot be trusted to."""


class NeverAnswered(RunFailed):
    def __init__(self, cause: str) -> None:
        super().__init__(
            f"{cause} Check the address and that it is running, "
            "or allow more with --startup-timeout."
        )
        self.cause = cause


class BadReply(Exception):
    """One request has failed. The run may go on."""

    def __init__(self, outcome: Outcome, cause: str) -> None:
        super().__init__(cause[:_CAUSE_LENGTH])
        self.outcome = outcome


def gave_up(cause: str) -> RunFailed:
    return RunFailed(f"The recommender gave up: {cause[:_CAUSE_LENGTH]}")


def require_success(reply: Reply) -> None:
    if 200 <= reply.status < 300:
        return
    text = reply.body[:_CAUSE_LENGTH].decode(errors="replace")
    if reply.status in _OUTCOMES:
        raise BadReply(_OUTCOMES[reply.status], text)
    try:
        problem = msgspec.json.decode(reply.body, type=protocol.Problem)
    except (msgspec.DecodeError, ValueError, RecursionError):
        problem = protocol.Problem(" ".join(text.split()))
    if problem.fatal:
        raise gave_up(problem.error)
    raise BadReply(Outcome.ERROR, f"status {reply.status}: {problem.error}")


def read(reply: Reply, decoder: msgspec.json.Decoder[Message]) -> Message:
    if reply.status != 200:
        require_success(reply)
    try:
        return decoder.decode(reply.body)
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise BadReply(Outcome.MALFORMED, str(error)) from None


def _stopped(reply: Reply) -> protocol.Stopped:
    """The reply to `stop`. One that breaks the protocol says nothing."""
    try:
        return msgspec.json.decode(reply.body, type=protocol.Stopped)
    except (msgspec.DecodeError, ValueError, RecursionError):
        return protocol.Stopped()


def usage_in(reply: Reply) -> protocol.Usage | None:
    return _stopped(reply).usage


def notes_in(reply: Reply) -> list[str]:
    """The notes in a reply to `stop`, each as one short line. Any other reply has none."""
    notes = _stopped(reply).notes
    lines = (" ".join(note.split())[:_NOTE_LENGTH] for note in notes[:_MOST_NOTES])
    return list(filter(None, lines))


def check_answer(request: Request, reply: Reply) -> protocol.Recommendation | protocol.Prediction:
    if request.operation == "predict":
        prediction = read(reply, _PREDICTION)
        if len(prediction.ratings) != request.size:
            raise BadReply(Outcome.MALFORMED, "The number of ratings is not the number of items")
        return prediction
    listed = read(reply, _RECOMMENDATION)
    if len(reply.body) > _LONGEST_ID and any(
        len(str(item)) > _LONGEST_ID for item in listed.items[: request.size]
    ):
        raise BadReply(Outcome.MALFORMED, f"An item id is over {_LONGEST_ID} characters long")
    return listed


def needs_no_check(answer: object, size: int) -> bool:
    """Whether an answer that came through no socket is sure to pass JSON and `check_answer`."""
    if type(answer) is protocol.Recommendation:
        text = "".join(answer.items)  # type: ignore[arg-type]
        return len(text) <= _LONGEST_ID and text.isascii()
    return type(answer) is protocol.Prediction and len(answer.ratings) == size


def as_column(lists: list[list[str]]) -> pa.Array | None:
    """Lists that came through no socket, unless an id would fail in JSON or in `check_answer`."""
    try:
        column = pa.array(lists, pa.list_(pa.string()))
    except UnicodeError:
        return None
    return None if (pc.max(pc.utf8_length(column.values)).as_py() or 0) > _LONGEST_ID else column


def require_answers(progress: Progress) -> None:
    """Fails a run in which every request of an operation failed, since it measured nothing."""
    for operation, first in progress.never_answered.items():
        raise RunFailed(f"Every {operation} request failed. The first: {first}")


def judge(
    request: Request, reply: Reply, timeout_ms: float, due_ns: int, progress: Progress
) -> Answer:
    """Latency counts from when the request was due, and a failure's is at least the timeout."""
    answer = Answer(
        request.id,
        progress.seconds_at(due_ns),
        (reply.received_ns - due_ns) / 1e6,
        (reply.received_ns - reply.sent_ns) / 1e6 if reply.sent_ns else None,
    )
    try:
        content = check_answer(request, reply)
    except BadReply as failure:
        progress.count(request.operation, str(failure))
        answer.outcome, answer.error = failure.outcome, str(failure)
        answer.latency_ms = max(answer.latency_ms, timeout_ms)
        return answer
    progress.count(request.operation)
    answer.seen, answer.used_fallback = content.seen, content.used_fallback
    if isinstance(content, protocol.Prediction):
        answer.answer_ratings = content.ratings
    else:
        answer.answer_items = list(map(str, content.items[: request.size]))
    return answer
