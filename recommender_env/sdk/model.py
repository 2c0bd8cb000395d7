"""The class that a recommender written with the SDK extends."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar, Self, TypeAlias

import numpy as np
import numpy.typing as npt

from recommender_env.aggregation import Floats, Opinions, Strategy, best_first
from recommender_env.aggregation.arrays import or_none
from recommender_env.protocol import Event, Predict, Question, Rating, Recommend, Start
from recommender_env.sdk.history import Codes, History, Items, group_as_user

Scores: TypeAlias = Sequence[float | None] | Floats
"""One number for each item asked about, or None or -inf where the model has no opinion."""
_MOST_SCORES_AT_ONCE = 1 << 22


class Model:
    """A recommender. Override `learn`, and at least one of `score`, `predict` and `recommend`.

    Each run gets a new instance, whose constructor receives the run's parameters as keywords.
    `seed`, `scale` and `history` are set before it is called. No two methods run at once.

    `score_batch` and `recommend_batch` are used only in process and in lockstep, for steps of at
    least 32 single users without candidates or a context. A subclass that redefines `score`,
    `predict` or `recommend` does not inherit them. If a batch fails, or takes longer than the sum
    of its requests' timeouts, each of its users is asked alone.
    """

    groups: ClassVar[bool] = False
    """Whether the model answers for groups even when no `+strategy` is named."""
    learns_at_once: ClassVar[bool] = False
    """Whether a new user's ratings count before the next `train`, so that `+merge` can skip it."""
    learns_from_groups: ClassVar[bool] = False
    """Whether a real group's ratings are learned as those of one more user, and not observed."""

    seed: int
    scale: tuple[float, float]
    expected_events: int | None
    """How many events the run will publish, if known. A constructor may refuse too many."""
    expected_tasks: list[str] | None
    """Which of `recommend` and `predict` the run will ask, if known."""
    history: History
    strategy: Strategy
    asking_group: str | None = None
    """The user id of the real group that is being answered, once any group has been learned."""

    def learn(self, rating: Rating) -> None:
        """Take in one rating."""

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        """Take in several ratings at once, oldest first, by their codes in `history`.

        Where batches end depends on the feed, so the result must not depend on it.
        """

    def learn_times(self, users: Codes, items: Codes, times: Codes) -> None:
        """Take in the times of the ratings that `learn_batch` is given, in milliseconds."""

    def observe(self, event: Event) -> None:
        """Take in any event that is not a user's rating."""

    def train(self) -> None:
        """Called when the warm-up has been published."""

    def predict(self, user: str, items: Items) -> Scores:
        """The rating that the user would give each item. Either may be new to the model."""
        raise NotImplementedError(f"{type(self).__name__} does not predict ratings")

    def score(self, user: str, items: Items) -> Scores:
        """How strongly to recommend each item, on any scale. By default, its predicted rating."""
        return self.predict(user, items)

    def recommend(self, request: Recommend) -> Sequence[str]:
        """The best-scoring candidates, or else the best-scoring items that no member has rated."""
        members = self._begin_answer(request)
        if request.candidates is None:
            return self._best_of_catalog(request, members)
        items = self.history.items(request.candidates)
        if len(members) > 1:
            return self.strategy.recommend(self._opinions(request, items), request.k)
        scores = _asked(self.score, members[0], items)
        return [items[place] for place in best_first(scores, request.k)]

    def score_batch(self, users: list[str], items: Items) -> npt.ArrayLike:
        """Optional: what `score` gives for each of many users, as a matrix with a row for each."""
        raise NotImplementedError

    def recommend_batch(self, users: list[str], k: int) -> Sequence[Sequence[str]]:
        """Optional: what `recommend` lists for each of many users. By default, by `score_batch`."""
        items, lists = self.history.catalog(), []
        size = max(1, _MOST_SCORES_AT_ONCE // max(1, len(items)))
        for first in range(0, len(users), size):
            some = users[first : first + size]
            given = self.score_batch(some, items)
            # An array would turn None, which is no opinion, into NaN, which is a fault.
            rows: Any = given if isinstance(given, list | tuple) else np.asarray(given, np.float64)
            for user, row in zip(some, rows, strict=True):
                lists.append(self._best_unrated(user, _checked(row, len(items), "score_batch"), k))
        return lists

    def predict_group(self, request: Predict) -> Sequence[float | None]:
        """The members' predicted ratings, combined. A user is a group of one."""
        items, members = self.history.items(request.items), self._begin_answer(request)
        if len(members) > 1:
            return self.strategy.predict(self._opinions(request, items))
        return or_none(_asked(self.predict, members[0], items))

    def uses_fallback(self, request: Question) -> bool:
        """Whether a fallback answers this request in place of the model. Runs show the share."""
        return False

    def run_notes(self) -> Sequence[str]:
        """What a reader of the results should know. It is asked once, when the run ends."""
        return ()

    @classmethod
    def create(cls, start: Start, strategy: type[Strategy] = Strategy) -> Self:
        model = cls.__new__(cls)
        model.seed, model.scale = start.seed, start.scale or (0.0, 1.0)
        model.expected_events, model.expected_tasks = start.events, start.tasks
        model.history, model.strategy = History(), strategy.create(start)
        construct: Callable[..., Any] = cls.__init__
        given = model.history, model.strategy
        construct(model, **strategy.split(start.params)[1])
        if model.history is not given[0] or model.strategy is not given[1]:
            raise TypeError("self.history and self.strategy are the SDK's. Choose another name")
        model.strategy.attach(model)
        return model

    @classmethod
    def overrides(cls, *methods: str) -> bool:
        return any(getattr(cls, name) is not getattr(Model, name) for name in methods)

    @classmethod
    def answers_batches(cls) -> bool:
        """Whether `recommend_batch` can stand for `recommend`."""
        if cls.overrides("recommend_batch"):
            return stands_for(cls, "recommend_batch", "recommend", "score", "predict")
        by_scores = cls.overrides("score_batch") and not cls.overrides("recommend")
        return by_scores and stands_for(cls, "score_batch", "score", "predict")

    def _best_of_catalog(self, request: Recommend, members: list[str]) -> Sequence[str]:
        items = self.history.catalog()
        if len(members) > 1:
            opinions = self._opinions(request, items, unrated_only=True)
            return self.strategy.recommend(opinions, request.k)
        return self._best_unrated(members[0], _asked(self.score, members[0], items), request.k)

    def _best_unrated(self, user: str, scores: Floats, k: int) -> list[str]:
        scores[self.history.rated(user)] = np.nan
        ids = self.history.item_ids
        return [ids[place] for place in best_first(scores, k)]

    def _begin_answer(self, request: Question) -> list[str]:
        """Set `asking_group`, and return whom to ask: the members, or a real group as itself."""
        self.asking_group = None
        if request.group is not None and self.history.group_ids:
            self.asking_group = group = group_as_user(request.group)
            if self.groups and type(self.strategy) is Strategy and self._knows_group(group):
                return [group]
        return request.members

    def _knows_group(self, user: str) -> bool:
        return user in self.history.user_codes

    def _rated_by_any(self, members: list[str]) -> Codes:
        """What a list for those whom `_begin_answer` returned leaves out."""
        group = [self.asking_group] if self.asking_group and len(members) > 1 else []
        return np.concatenate([self.history.rated(each) for each in members + group])

    def _opinions(self, request: Question, items: Items, unrated_only: bool = False) -> Opinions:
        """The members' opinions of some items. With `unrated_only`, those are the catalogue."""
        history, kept = self.history, np.ones(len(items), dtype=bool)
        if unrated_only:
            kept[self._rated_by_any(request.members)] = False

        def table(ask: Callable[[str, Items], Scores]) -> Floats:
            return np.stack([_asked(ask, member, items)[kept] for member in request.members])

        return Opinions(
            request,
            history.items_at(items.codes[kept]) if unrated_only else items,
            rated=history.rated_ids,
            ask_scores=lambda: table(self.score),
            ask_ratings=lambda: table(self.predict),
        )


def stands_for(kind: type, method: str, *others: str) -> bool:
    """Whether no subclass has redefined one of the `others` since `method` was defined."""
    return method in next(own for own in map(vars, kind.__mro__) if own.keys() & {method, *others})


def _asked(ask: Callable[[str, Items], Scores], user: str, items: Items) -> Floats:
    return _checked(ask(user, items), len(items), ask.__name__)


def _checked(scores: Scores, count: int, method: str) -> Floats:
    """A fresh array with NaN for None and -inf. A NaN from the model itself is a fault."""
    row = np.array(scores, dtype=np.float64)
    if row.shape != (count,):
        raise ValueError(f"{method} must return one number for each of {count} items")
    abstentions = scores.count(None) if isinstance(scores, list | tuple) else 0
    if (finite := np.count_nonzero(np.isfinite(row))) + abstentions != count:
        masked = row == -np.inf
        if finite + abstentions + np.count_nonzero(masked) != count:
            raise ValueError(f"{method} returned NaN or infinity; return None for no opinion")
        row[masked] = np.nan
    return row
