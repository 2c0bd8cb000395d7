"""Models that are fitted to all ratings at once, as those of most libraries are."""

import inspect
from array import array
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import numpy.typing as npt

from recommender_env.aggregation import Floats, Opinions, best_first
from recommender_env.protocol import Predict, Question, Recommend
from recommender_env.sdk.history import UNKNOWN, Codes, Items, group_as_user
from recommender_env.sdk.model import Model, Scores, stands_for

if TYPE_CHECKING:
    import pandas as pd

_DAMPING = 5


class BatchModel:
    """Override `fit` and `score`, and `predict` if the model estimates ratings.

    It is asked only about users and items that were in the last `fit`, by their numbers there.
    A `score` or `predict` with a parameter named `sequence` also gets the items that the user has
    rated by now, oldest first, and is asked about new users too, for whom `user` is None.
    `seed` and `scale` are set before the constructor is called with the run's parameters.

    `score_batch` is not used if `score` takes `sequence`.
    """

    groups: ClassVar[bool] = False
    """Whether it answers for groups with no `+strategy`: for a real group, by its own number."""
    learns_from_groups: ClassVar[bool] = True
    """Whether `fit` gets each real group's own ratings, as those of one more user."""

    seed: int
    scale: tuple[float, float]
    group_members: dict[int, Codes]
    """Set before each `fit`: for the number of each real group there, those of its members."""

    def fit(self, ratings: "pd.DataFrame") -> None:
        """Called after the warm-up and at each `--retrain`, with every rating so far, oldest first.

        The columns are `user` and `item`, numbered from 0 without gaps, `rating`, `time`, and the
        original `user_id` and `item_id`. Only a user's latest rating of an item is there.
        A real group's rows have its `group_id`, and the `user_id` "group:" followed by that.
        """
        raise NotImplementedError(f"{type(self).__name__} must define fit")

    def score(self, user: int, items: Codes) -> npt.ArrayLike:
        """How strongly to recommend each item, or NaN or -inf to leave it out. Else `predict`."""
        return self.predict(user, items)

    def predict(self, user: int, items: Codes) -> npt.ArrayLike:
        """The rating that the user would give each item, or NaN for no opinion."""
        raise NotImplementedError(f"{type(self).__name__} must define score or predict")

    def score_batch(self, users: Codes, items: Codes) -> npt.ArrayLike:
        """Optional: what `score` gives for each of many users, as a matrix with a row for each."""
        raise NotImplementedError

    def run_notes(self) -> Sequence[str]:
        """What a reader of the results should know. It is asked once, when the run ends."""
        return ()


def as_model(batch: type[BatchModel]) -> type[Model]:
    """Wrap a batch model's class in one that the service can run."""
    predicts = batch.predict is not BatchModel.predict
    members = {
        "batch": batch,
        "groups": batch.groups,
        "learns_from_groups": batch.learns_from_groups,
        "__signature__": inspect.signature(batch),
    }
    return type(batch.__name__, (_Predicting if predicts else _Ranking,), members)


class _Ranking(Model):
    """Keeps the ratings, maps the ids, and falls back on popularity as it was at the last fit."""

    batch: ClassVar[type[BatchModel]]

    def __init__(self, **params: Any) -> None:
        self._model = self.batch.__new__(self.batch)
        self._model.seed, self._model.scale = self.seed, self.scale
        construct: Callable[..., Any] = self.batch.__init__
        construct(self._model, **params)
        self._users, self._items, self._times = array("q"), array("q"), array("q")
        self._values = array("d")
        self._scorer = "predict" if self.batch.score is BatchModel.score else "score"
        self._takes_sequence = {
            method: "sequence" in inspect.signature(getattr(self._model, method)).parameters
            for method in ("score", "predict")
        }
        # Each has one place more than there were codes, which stands for all that came later.
        self._user_numbers = self._item_numbers = np.full(1, UNKNOWN)
        self._fitted_codes: Codes = np.empty(0, np.intp)
        self._popularity, self._means = np.zeros(1), np.full(1, sum(self.scale) / 2)

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        self._users.frombytes(users.tobytes())
        self._items.frombytes(items.tobytes())
        self._values.frombytes(values.astype(np.float64).tobytes())

    def learn_times(self, users: Codes, items: Codes, times: Codes) -> None:
        self._times.frombytes(times.tobytes())

    def train(self) -> None:
        import pandas as pd

        if not self._values:
            return
        columns = {"user": self._users, "item": self._items, "rating": self._values}
        ratings = pd.DataFrame({name: np.array(each) for name, each in columns.items()})
        ratings["time"] = pd.to_datetime(np.array(self._times), unit="ms", utc=True)
        ratings = ratings.drop_duplicates(["user", "item"], keep="last", ignore_index=True)
        user_ids = list(self.history.user_codes)
        group_ids = np.full(len(user_ids), None)
        for code, group in self.history.group_ids.items():
            user_ids[code], group_ids[code] = f"group:{group}", group
        group_ids = group_ids[ratings["user"]]
        self._user_numbers = _renumber(ratings, "user", user_ids)
        self._item_numbers = _renumber(ratings, "item", self.history.item_ids)
        self._fitted_codes = np.flatnonzero(self._item_numbers != UNKNOWN)
        ratings["group_id"] = group_ids
        self._model.group_members = {
            self._number_of(group_as_user(group)): self._member_numbers(group)
            for group in self.history.group_ids.values()
        }
        self._popularity = np.append(np.bincount(ratings["item"]), 0.0)
        totals = np.append(np.bincount(ratings["item"], ratings["rating"]), 0.0)
        self._means = (totals + _DAMPING * ratings["rating"].mean()) / (self._popularity + _DAMPING)
        self._model.fit(ratings)

    def score(self, user: str, items: Items) -> Scores:
        if not self._can_ask(self._scorer, user):
            return self._popularity[self._numbers_of(items.codes)]
        return self._asked(self._scorer, user, items)

    def score_batch(self, users: list[str], items: Items) -> Floats:
        numbers, asked = np.array([*map(self._number_of, users)]), self._numbers_of(items.codes)
        rows, columns = numbers != UNKNOWN, asked != UNKNOWN
        found = np.where(rows[:, None], -np.inf, self._popularity[asked])
        if rows.any():
            given = self._model.score_batch(numbers[rows], asked[columns])
            answer = np.asarray(given, dtype=np.float64)
            if answer.shape != (rows.sum(), columns.sum()):
                raise ValueError(
                    "score_batch must return a row for each user, a column for each item"
                )
            found[np.ix_(rows, columns)] = np.where(np.isnan(answer), -np.inf, answer)
        return found

    @classmethod
    def answers_batches(cls) -> bool:
        batch = cls.batch
        scorer = batch.predict if batch.score is BatchModel.score else batch.score
        return (
            batch.score_batch is not BatchModel.score_batch
            and stands_for(batch, "score_batch", "score", "predict")
            and "sequence" not in inspect.signature(scorer).parameters
        )

    def uses_fallback(self, request: Question) -> bool:
        if len(request.members) > 1 and self.strategy.needs == "model":
            # Such a strategy fits a copy again, which knows whoever has rated by now.
            return not any(len(self.history.rated(member)) for member in request.members)
        method = "predict" if isinstance(request, Predict) else self._scorer
        return not any(self._can_ask(method, user) for user in self._begin_answer(request))

    def run_notes(self) -> Sequence[str]:
        return self._model.run_notes()

    def _knows_group(self, user: str) -> bool:
        return self._number_of(user) != UNKNOWN

    def _best_of_catalog(self, request: Recommend, members: list[str]) -> Sequence[str]:
        """Ranks a user's scores by the items' numbers, and looks up only those of the best."""
        user, codes = members[0], self._fitted_codes
        if len(members) > 1 or not self._can_ask(self._scorer, user):
            return super()._best_of_catalog(request, members)
        scores = self._answer(self._scorer, user, np.arange(len(codes)))
        if (scores == np.inf).any():
            raise ValueError(f"{self._scorer} returned infinity; return NaN for no opinion")
        scores[self._sequence_of(user)] = np.nan
        best = [number for number in best_first(scores, request.k) if scores[number] > -np.inf]
        return [self.history.item_ids[code] for code in codes[best]]

    def _opinions(self, request: Question, items: Items, unrated_only: bool = False) -> Opinions:
        """Counts are not on the model's scale, so beside a known member a new one has no say."""
        opinions = super()._opinions(request, items, unrated_only)
        known = np.array([[self._can_ask(self._scorer, member)] for member in request.members])
        if known.any():
            ask_scores = opinions.ask_scores
            opinions.ask_scores = lambda: np.where(known, ask_scores(), np.nan)
        return opinions

    def _can_ask(self, method: str, user: str) -> bool:
        """Whether the method has anything to go by: the user's number, or a sequence."""
        if self._number_of(user) != UNKNOWN:
            return True
        return self._takes_sequence[method] and len(self._sequence_of(user)) > 0

    def _asked(self, method: str, user: str, items: Items) -> Floats:
        """The batch model's answer, with -inf where it has no opinion."""
        numbers = self._numbers_of(items.codes)
        found, known = np.full(len(items), -np.inf), numbers != UNKNOWN
        if known.any():
            found[known] = np.fmax(self._answer(method, user, numbers[known]), -np.inf)
        return found

    def _answer(self, method: str, user: str, numbers: Codes) -> Floats:
        """A copy of what the batch model says of some fitted items."""
        ask, number = getattr(self._model, method), self._number_of(user)
        extra = {"sequence": self._sequence_of(user)} if self._takes_sequence[method] else {}
        answer = np.array(ask(None if number == UNKNOWN else number, numbers, **extra), np.float64)
        if answer.shape != numbers.shape:
            raise ValueError(f"{method} must return one number for each item")
        return answer

    def _sequence_of(self, user: str) -> Codes:
        return _known(self._numbers_of(self.history.rated(user)))

    def _member_numbers(self, group: str) -> Codes:
        members = self.history.members.get(group, ())
        return _known(np.fromiter(map(self._number_of, members), np.intp))

    def _number_of(self, user: str) -> int:
        numbers = self._user_numbers
        return int(numbers[min(self.history.user_code(user), len(numbers) - 1)])

    def _numbers_of(self, codes: Codes) -> Codes:
        return self._item_numbers[np.minimum(codes, len(self._item_numbers) - 1)]


class _Predicting(_Ranking):
    def predict(self, user: str, items: Items) -> Scores:
        if not self._can_ask("predict", user):
            return self._means[self._numbers_of(items.codes)]
        return self._asked("predict", user, items)


def _known(numbers: Codes) -> Codes:
    return numbers.compress(numbers != UNKNOWN)


def _renumber(ratings: "pd.DataFrame", column: str, ids: list[str]) -> Codes:
    """Closes the gaps in a column of codes, adds their ids, and returns each code's number."""
    used, ratings[column] = np.unique(ratings[column], return_inverse=True)
    ratings[f"{column}_id"] = np.array(ids, dtype=object)[used][ratings[column]]
    numbers = np.full(len(ids) + 1, UNKNOWN)
    numbers[used] = np.arange(len(used))
    return numbers
