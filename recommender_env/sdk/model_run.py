"""A model during one run: it takes in typed events and gives checked, typed answers."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from data_container.events.columns import Columns, Counts
from recommender_env import protocol
from recommender_env.aggregation import Floats
from recommender_env.sdk.history import UNKNOWN
from recommender_env.sdk.kernels import ROOM, CompiledModel, load, replay
from recommender_env.sdk.learning import Teacher, as_ratings
from recommender_env.sdk.model import Model


class ModelRun:
    """Hands a model its events, and checks its answers.

    It is called from one thread at a time, and lets through whatever the model raises.

    Args:
        has_strategy: Whether a `+strategy` was named. It answers for groups, unless the model
            claims them.
    """

    def __init__(self, model: Model, start: protocol.Start, has_strategy: bool) -> None:
        self.model, self.teacher, self._start = model, Teacher(model), start
        self.seen = 0
        self._strategy_observes = model.strategy.observes()
        self._for_users = type(model)
        self._for_groups = Model if has_strategy and not model.groups else type(model)

    def take_in(self, events: Sequence[protocol.Event | None] | Columns) -> None:
        if isinstance(events, Columns):
            self.teacher.teach_columns(events)
            self.seen += events.event_count
            return
        if self._start.scale is None:
            events = as_ratings(events, self._start.relevant_kinds)
        self.teacher.teach(events)
        if self._strategy_observes:
            self.model.strategy.observe_all(events)
        self.seen += len(events)

    def recommend(self, request: protocol.Recommend) -> protocol.Recommendation:
        model = self.model
        answerer = self._for_groups if len(request.members) > 1 else self._for_users
        items: list[Any] = _ids(answerer.recommend(model, request))
        return protocol.Recommendation(items, self.seen, bool(model.uses_fallback(request)))

    def predict(self, request: protocol.Predict) -> protocol.Prediction:
        model = self.model
        answerer = self._for_groups if len(request.members) > 1 else self._for_users
        ratings: list[float | None] = []
        for rating in answerer.predict_group(model, request):
            # JSON would turn NaN into null, and a fault would pass for an abstention.
            if rating is not None and not math.isfinite(rating := float(rating)):
                raise ValueError("A rating is NaN or infinite; return None for no opinion")
            ratings.append(rating)
        return protocol.Prediction(ratings, self.seen, bool(model.uses_fallback(request)))

    def recommend_batch(
        self, users: list[str], k: int, time: int
    ) -> tuple[list[list[str]], list[bool]]:
        """Each user's list, and whether a fallback made it."""
        model = self.model
        model.asking_group = None
        lists = [_ids(listed)[:k] for listed in model.recommend_batch(users.copy(), k)]
        if len(lists) != len(users):
            raise ValueError("recommend_batch must return one list for each user")
        if not model.overrides("uses_fallback"):
            return lists, [False] * len(users)
        requests = (protocol.Recommend(time=time, members=[user], k=k) for user in users)
        return lists, [bool(model.uses_fallback(request)) for request in requests]

    def load_kernels(self) -> bool:
        """Readies `predict_among`, and says whether the model can answer it."""
        model = self.model
        if (
            isinstance(model, CompiledModel)
            and model.has_kernels()
            and self.teacher.takes_columns()
        ):
            load(model.kernels(ROOM))
            return True
        return False

    def predict_among(
        self, events: Columns, users: list[str], items: list[str], before: Counts
    ) -> Floats:
        """Takes in the events, and predicts each user's rating of an item at its place among them.

        `before` counts ratings from the first of these events, and ids from the start of the run.
        """
        assert isinstance(self.model, CompiledModel) and events.event_count <= ROOM
        kernels, history = self.model.kernels(ROOM), self.model.history
        # Until the last prediction only the kernels run, and they cannot see the history.
        ratings = *self.teacher.record(events), np.array(events.values)
        self.seen += events.event_count
        user_codes = np.fromiter(map(history.user_code, users), np.intp, len(users))
        item_codes = history.items(items).codes
        user_codes[user_codes >= before.users] = UNKNOWN
        item_codes[item_codes >= before.items] = UNKNOWN
        return replay(kernels, ratings, (user_codes, item_codes, before.ratings))


def _ids(listed: Sequence[object]) -> list[str]:
    if isinstance(listed, str):
        raise ValueError("recommend must return a list of item ids, not one id")
    return list(map(str, listed))
