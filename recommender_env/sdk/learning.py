"""Hands events to a model."""

from collections.abc import Container, Sequence
from typing import Any, TypeAlias

import msgspec
import numpy as np
import numpy.typing as npt
from numpy import array

from data_container.events.columns import Columns
from recommender_env.protocol import Event, Group, Interaction, Item, Rating, User
from recommender_env.sdk.history import Codes
from recommender_env.sdk.model import Model

_Column: TypeAlias = list[Any] | npt.NDArray[Any]
_CODE, _VALUE = np.dtype(np.intp), np.dtype(np.float64)
_decoder = msgspec.json.Decoder(Event)


class _Typed(msgspec.Struct):
    type: str


def decode_events(chunk: bytes) -> Sequence[Event | None]:
    """Decodes each line to an event, or to None if this version does not know its type."""
    try:
        return _decoder.decode_lines(chunk)
    except msgspec.ValidationError:
        known = {kind.__struct_config__.tag for kind in Event.__args__}
        return [
            _decoder.decode(line) if msgspec.json.decode(line, type=_Typed).type in known else None
            for line in chunk.splitlines()
            if line.strip()
        ]


def as_ratings(events: Sequence[Event | None], kinds: Container[str] | None) -> list[Event | None]:
    """Turns each event of a relevant kind into a rating of 1, for data without ratings."""

    def converted(event: Event | None) -> Event | None:
        if isinstance(event, Interaction) and (kinds is None or event.kind in kinds):
            return Rating(event.time, event.item, 1.0, event.user, event.group)
        if isinstance(event, Rating) and (kinds is None or "rating" in kinds):
            return msgspec.structs.replace(event, value=1.0)
        if isinstance(event, Rating):
            value = {"value": event.value}
            return Interaction(event.time, event.user, event.item, "rating", value, event.group)
        return event

    return list(map(converted, events))


def teach(model: Model, events: Sequence[Event | None]) -> None:
    """Hands a model some events. To do so often, keep a `Teacher`."""
    Teacher(model).teach(events)


class Teacher:
    """Records events in a model's history, and calls the methods for learning that it defines."""

    def __init__(self, model: Model) -> None:
        self._model, self._add_rating = model, model.history.add_rating
        self._learn, self._learn_batch, self._learn_times = (
            getattr(model, name) if _defines(model, name) else None
            for name in ("learn", "learn_batch", "learn_times")
        )

    def teach(self, events: Sequence[Event | None]) -> None:
        model, add_rating, learn = self._model, self._add_rating, self._learn
        users, items, values, times = [], [], [], []
        for event in events:
            if type(event) is not Rating or (
                event.group is not None and not model.learns_from_groups
            ):
                self._observe(event)
                continue
            if event.group is not None:
                user_id = model.history.add_group(event.group)
                event = Rating(event.time, event.item, event.value, user_id)
            user, item = add_rating(event.user, event.item)
            users.append(user)
            items.append(item)
            values.append(event.value)
            times.append(event.time)
            if learn:
                learn(event)
        if users:
            self._learn_arrays(users, items, values, times)

    def takes_columns(self) -> bool:
        """Whether nothing looks at single events, so that `teach_columns` can stand for `teach`."""
        model = self._model
        return not (self._learn or _defines(model, "observe") or model.strategy.observes())

    def teach_columns(self, columns: Columns) -> None:
        users, items = self.record(columns)
        if len(users):
            # An unpickled array has a dtype object of its own, with which `np.add.at` is slow.
            self._learn_arrays(users, items, columns.values.astype(_VALUE), columns.times)

    def record(self, columns: Columns) -> tuple[Codes, Codes]:
        """Adds the events to the history alone, and returns the codes of their ratings."""
        history = self._model.history
        users = np.fromiter(map(history.add_user, columns.user_ids), np.intp)[columns.users]
        items = np.fromiter(map(history.add_item, columns.item_ids), np.intp)[columns.items]
        history.add_ratings(users, items)
        return users, items

    def _observe(self, event: Event | None) -> None:
        history = self._model.history
        if isinstance(event, Interaction | User) and event.user:
            history.add_user(event.user)
        if isinstance(event, Interaction | Item | Rating):
            history.add_item(event.item)
        if isinstance(event, Group):
            history.members[event.group] = event.members
        if event is not None:
            self._model.observe(event)

    def _learn_arrays(
        self, users: _Column, items: _Column, values: _Column, times: _Column
    ) -> None:
        """Gives each method arrays of its own, which it may keep or alter."""
        if self._learn_batch:
            self._learn_batch(array(users, _CODE), array(items, _CODE), array(values, _VALUE))
        if self._learn_times:
            self._learn_times(array(users, _CODE), array(items, _CODE), array(times, _CODE))


def _defines(model: Model, method: str) -> bool:
    return model.overrides(method) or method in vars(model)
