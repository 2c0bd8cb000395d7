"""The protocol's operations on a model, for any transport."""

import inspect
import itertools
import threading
import traceback
from collections.abc import Callable, Sequence
from functools import partial
from typing import TYPE_CHECKING, Any

import msgspec

from data_container.errors import FatalError, InputError, ReplaybenchError
from recommender_env import protocol
from recommender_env.aggregation import Strategy, find_strategy
from recommender_env.sdk.learning import decode_events
from recommender_env.sdk.model_run import ModelRun
from recommender_env.sdk.model_spec import ModelSpec, describe
from recommender_env.sdk.usage import cpu_s, peak_memory_mb

if TYPE_CHECKING:
    from recommender_env.kafka.consumer import Subscription

_TRACEBACKS_LOGGED = 20
_encode = msgspec.json.Encoder().encode


class _Refusal(Exception):
    def __init__(self, status: int, message: str, fatal: bool = False) -> None:
        self.status, self.problem = status, protocol.Problem(message, fatal)


class _Run(ModelRun):
    failure: str | None = None
    subscription: "Subscription | None" = None

    def unsubscribe(self) -> None:
        if self.subscription:
            self.subscription.close()


class Service:
    """Safe to call from many threads; the model is called from one at a time."""

    def __init__(self, spec: ModelSpec) -> None:
        self._spec, self._name = spec, spec.name
        self.model_class = spec.load()
        self._is_class_used = False
        self._strategy = find_strategy(spec.strategy) if spec.strategy else Strategy
        self._run: _Run | None = None
        self._cpu_at_start_s = 0.0
        self._lock = threading.Lock()
        self._progress = threading.Condition(self._lock)
        self._faults = itertools.count()
        self.operations: dict[str, tuple[Callable[[bytes], Any], Callable[[Any], object]]] = {
            "info": (bytes, self._info),
            # With the hook, a parameter of 1e999 is infinity and not an error.
            "start": (msgspec.json.Decoder(protocol.Start, float_hook=float).decode, self._start),
            "events": (decode_events, self._events),
            "sync": (msgspec.json.Decoder(protocol.Sync).decode, self._sync),
            "train": (bytes, self._train),
            "recommend": (msgspec.json.Decoder(protocol.Recommend).decode, self._recommend),
            "predict": (msgspec.json.Decoder(protocol.Predict).decode, self._predict),
            "stop": (bytes, self._stop),
        }

    def handle(self, operation: str, body: bytes) -> tuple[int, bytes]:
        """Decodes a request, performs it, and gives the reply's status and body. Never raises."""
        try:
            if operation not in self.operations:
                raise _Refusal(404, f"No such operation. There are: {', '.join(self.operations)}.")
            decode, perform = self.operations[operation]
            try:
                request = decode(body)
            except (msgspec.DecodeError, ValueError, RecursionError) as error:
                raise _Refusal(400, f"The body of {operation} is not valid: {error}") from None
            with self._lock:
                return 200, _encode(perform(request))
        except (Exception, SystemExit) as error:
            return self._failure(error)

    def reply_of(self, outcome: object) -> tuple[int, bytes]:
        """The status and the body that `handle` gives for a typed answer, or for an error."""
        if isinstance(outcome, BaseException):
            return self._failure(outcome)
        try:
            return 200, _encode(outcome)
        except UnicodeError as error:
            return self._failure(error)

    def _failure(self, error: BaseException) -> tuple[int, bytes]:
        """The status and the body of the reply that reports an error."""
        if isinstance(error, _Refusal):
            return error.status, _encode(error.problem)
        is_fatal = isinstance(error, FatalError) or type(error) is SystemExit
        return 500, _encode(protocol.Problem(self.report(error), is_fatal))

    def report(self, error: BaseException) -> str:
        """Describes an error, and logs the traceback of each of the first few."""
        if isinstance(error, ReplaybenchError):
            return str(error)
        if next(self._faults) < _TRACEBACKS_LOGGED:
            traceback.print_exception(error)
        return describe(error)

    def current(self) -> _Run:
        """The run that was last started. A harness in the same process calls it directly."""
        run = self._run
        if run is None:
            raise _Refusal(409, "No run has been started, or the service has restarted.", True)
        if run.failure:
            raise _Refusal(500, run.failure, fatal=True)
        return run

    def _info(self, _: bytes) -> protocol.Info:
        model = self.model_class
        tasks = {
            "recommend": model.overrides("recommend", "score", "predict"),
            "predict": model.overrides("predict", "predict_group"),
        }
        return protocol.Info(
            protocol=protocol.VERSION,
            name=self._name,
            tasks=[task for task, offered in tasks.items() if offered],
            feeds=["direct", "kafka"],
            groups=model.groups or self._spec.strategy is not None,
        )

    def _start(self, start: protocol.Start) -> protocol.Seen:
        self._cpu_at_start_s = cpu_s()
        if self._run:
            self._run.unsubscribe()
        self._run = None
        # Class attributes and globals may hold the last run's ratings, which are the answers.
        if self._is_class_used:
            self.model_class = self._spec.load(again=True)
        self._is_class_used = True
        self._check_names(start.params)
        try:
            model = self.model_class.create(start, self._strategy)
        except (ValueError, InputError) as error:
            raise _Refusal(400, self.report(error)) from None
        run = _Run(model, start, has_strategy=bool(self._spec.strategy))
        if isinstance(feed := start.feed, protocol.KafkaFeed):
            from recommender_env.kafka.consumer import Subscription

            on_chunk, on_error = partial(self._on_chunk, run), partial(self._on_error, run)
            run.subscription = Subscription(feed.bootstrap, feed.topic, on_chunk, on_error)
        self._run = run
        return protocol.Seen(0)

    def _check_names(self, params: dict[str, Any]) -> None:
        signatures = inspect.signature(self._strategy), inspect.signature(self.model_class)
        try:
            for signature, own in zip(signatures, self._strategy.split(params), strict=True):
                signature.bind(**own)
        except TypeError as error:
            strategy, model = (", ".join(each.parameters) for each in signatures)
            known = (model or "none") + (f"; the strategy's: {strategy}" if strategy else "")
            raise _Refusal(400, f"{self._name} {error}. Its parameters: {known}.") from None

    def _events(self, events: Sequence[protocol.Event | None]) -> protocol.Seen:
        run = self.current()
        try:
            run.take_in(events)
        except Exception as error:
            run.failure = self.report(error)
            raise _Refusal(500, run.failure, fatal=True) from None
        return protocol.Seen(run.seen)

    def _sync(self, sync: protocol.Sync) -> protocol.Seen:
        run = self.current()
        self._progress.wait_for(lambda: run.seen >= sync.count or run.failure, protocol.SYNC_WAIT_S)
        return protocol.Seen(self.current().seen)

    def _train(self, _: bytes) -> dict[str, object]:
        self.current().model.train()
        return {}

    def _recommend(self, request: protocol.Recommend) -> protocol.Recommendation:
        return self.current().recommend(request)

    def _predict(self, request: protocol.Predict) -> protocol.Prediction:
        return self.current().predict(request)

    def _stop(self, _: bytes) -> protocol.Stopped:
        if not self._run:
            return protocol.Stopped()
        self._run.unsubscribe()
        notes = self._run.model.run_notes()
        return protocol.Stopped(
            [notes] if isinstance(notes, str) else list(map(str, notes)),
            protocol.Usage(cpu_s() - self._cpu_at_start_s, peak_memory_mb()),
        )

    def _on_chunk(self, run: _Run, chunk: bytes) -> None:
        events = decode_events(chunk)
        with self._lock:
            try:
                run.take_in(events)
            except SystemExit as error:
                raise RuntimeError("the model called sys.exit") from error
            self._progress.notify_all()

    def _on_error(self, run: _Run, error: Exception) -> None:
        with self._lock:
            run.failure = self.report(error)
            self._progress.notify_all()
