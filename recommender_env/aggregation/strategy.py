"""What a strategy is told, and what it answers."""

import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np

from data_container.errors import InputError
from recommender_env.aggregation.arrays import Floats, average, best_first, or_none
from recommender_env.protocol import Event, Question, Start

if TYPE_CHECKING:
    from recommender_env.sdk.model import Model


@dataclass
class Opinions:
    """What the members of one request think of the items that it may be answered with.

    A table has a row for each of `request.members` and a column for each of `items`, with NaN
    for no opinion. It is worked out when first read.
    """

    request: Question
    offered: Sequence[str]
    """The `items`, of which a few can be read without listing a whole catalogue."""
    rated: Callable[[str], list[str]]
    """The items that a member has rated so far, oldest first."""
    ask_scores: Callable[[], Floats]
    ask_ratings: Callable[[], Floats]

    @cached_property
    def items(self) -> list[str]:
        return list(self.offered)

    @cached_property
    def scores(self) -> Floats:
        """For ranking. They are on any scale, and may be negative."""
        return self.ask_scores()

    @cached_property
    def ratings(self) -> Floats:
        """Predicted ratings. A model may overshoot the ends of the scale."""
        return self.ask_ratings()

    @cached_property
    def mean_scores(self) -> Floats:
        return average(self.scores)

    def best_by(self, values: Floats, k: int) -> list[int]:
        """The places of the k highest values among scored items. Ties go to the higher mean."""
        means = self.mean_scores
        return best_first(np.where(np.isnan(means), np.nan, values), k, ties=means)

    def contenders(self, table: Floats, depth: int, k: int) -> list[int]:
        """The best `depth` places of each row and the best k by mean score, in order of mean."""
        wished = (place for row in table for place in self.best_by(row, depth))
        places = sorted({*best_first(self.mean_scores, k), *wished})
        return [places[each] for each in best_first(self.mean_scores[places], len(places))]


class Strategy:
    """Decides for a group. Left as it is, it takes the mean of the scores and of the ratings.

    Each run gets a new instance, whose constructor receives the parameters that it names and
    raises ValueError for a bad one. `seed` and `scale` are set before it is called. An exception
    in an answer fails that request, and no answer may depend on what was asked earlier.
    """

    needs: ClassVar[Literal["order", "scores", "ratings", "model"]] = "scores"
    """What `choose` reads: only the order of each member's scores, their values, the predicted
    ratings too, or the model itself."""

    seed: int
    scale: tuple[float, float]

    def choose(self, opinions: Opinions, k: int) -> list[int]:
        """The places in `opinions.items` of at most k items, best first."""
        return best_first(self.combine(opinions.scores), k)

    def combine(self, values: Floats) -> Floats:
        """One value for each item, from the members' scores or ratings."""
        return average(values)

    def observe(self, event: Event) -> None:
        """Take in any event. Only a strategy that overrides this costs the feed anything."""

    def recommend(self, opinions: Opinions, k: int) -> Sequence[str]:
        return [opinions.offered[place] for place in self.choose(opinions, k)]

    def predict(self, opinions: Opinions) -> Sequence[float | None]:
        """The group's rating of each item, or None."""
        return or_none(self.combine(opinions.ratings))

    def utilities(self, scores: Floats) -> Floats:
        """The scores, all raised by as much as keeps both them and the scale from going below 0."""
        utilities: Floats = scores - np.nanmin(scores, initial=min(self.scale[0], 0.0))
        return utilities

    def attach(self, model: "Model") -> None:
        """Called once the model is made, where there is one: not under `--aggregate`."""

    @classmethod
    def lacks(cls, model: type["Model"]) -> str | None:
        """What a model would have to do to be used with this strategy, if it does not."""
        if cls.needs == "ratings" and not model.overrides("predict"):
            return "defines predict"
        return None if model.overrides("score", "predict") else "defines score or predict"

    @classmethod
    def split(cls, params: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """Its own parameters, and the model's. `model.NAME` reaches a name that both have."""
        names = inspect.signature(cls).parameters
        own = {name: value for name, value in params.items() if name in names}
        rest = {name.removeprefix("model."): params[name] for name in params if name not in own}
        return own, rest

    @classmethod
    def create(cls, start: Start) -> Self:
        if cls.needs == "ratings" and start.scale is None:
            raise InputError("This strategy reads predicted ratings, and the data has no ratings.")
        strategy = cls.__new__(cls)
        strategy.seed, strategy.scale = start.seed, start.scale or (0.0, 1.0)
        construct: Callable[..., Any] = cls.__init__
        construct(strategy, **cls.split(start.params)[0])
        return strategy

    @classmethod
    def observes(cls) -> bool:
        return cls.observe is not Strategy.observe

    def observe_all(self, events: Sequence[Event | None]) -> None:
        if self.observes():
            for event in filter(None, events):
                self.observe(event)
