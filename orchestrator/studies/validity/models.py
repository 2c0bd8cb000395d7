"""The study's recommenders: built-ins, the judges' own methods, and one that knows more."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse

from evaluator.judges.biases import Biases, Ratings
from evaluator.judges.factors import Weights, ridge_regression
from evaluator.judges.fitted import FittedJudges
from orchestrator.launch.recommender import Recommender
from recommender_env.aggregation import Floats, best_first
from recommender_env.protocol import Event, Item, Recommend
from recommender_env.sdk.history import Codes, Items
from recommender_env.sdk.model import Model

_GENRE_RIDGE, _ITEM_DAMPING = 3.0, 30.0
_BUILT_IN = ("random", "popular", "item-knn+average", "ease+average")
_WITH_AND_WITHOUT_POPULARITY = ("bias+average", "user-knn+average", "mf+average", "mf+least-misery")
_WITHOUT_POPULARITY = ("mf+most-happiness", "mf+borda", "mf+fairness")


def recommenders(seed: int, with_genres: bool) -> Iterator[Recommender]:
    """Each runs in this process, and has a name of its own."""

    def named(name: str, target: str, **params: float) -> Recommender:
        return replace(Recommender.parse(target, "inprocess"), name=name, params=params, seed=seed)

    for name in (*_BUILT_IN, *_WITH_AND_WITHOUT_POPULARITY):
        yield named(name, name)
    for name in (*_WITH_AND_WITHOUT_POPULARITY, *_WITHOUT_POPULARITY):
        yield named(f"{name} popularity=0", name, popularity=0)
    yield named("dictator", f"{__name__}:Dictator")
    for model in ("Factors", "Neighbours", *["Genres"] * with_genres):
        for strategy in ("average", "least-misery"):
            yield named(f"{model.lower()}+{strategy}", f"{__name__}:{model}+{strategy}")


class _FittedOnce(Model):
    """Predicts every rating in `train`, which suits a plan that asks everything at the cut."""

    def __init__(self) -> None:
        self._batches: list[tuple[Codes, Codes, Floats]] = []

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        self._batches.append((users, items, values))

    def train(self) -> None:
        user, item, value = map(np.concatenate, zip(*self._batches, strict=True))
        shape = len(self.history.user_codes), len(self.history.item_codes)
        self._table = self._fill(Ratings(user, item, value, shape)).reshape(shape)

    def predict(self, user: str, items: Items) -> Floats:
        predicted: Floats = self._table[self.history.user_code(user), items.codes]
        return predicted

    def _fill(self, ratings: Ratings) -> Floats:
        """The prediction for each pair that `_all_pairs` gives."""
        raise NotImplementedError


class Factors(_FittedOnce):
    """The first judge's own method, fitted on the warm-up alone."""

    def _fill(self, ratings: Ratings) -> Floats:
        return FittedJudges(ratings, self.seed).predict("factors", *_all_pairs(ratings.shape))


class Neighbours(_FittedOnce):
    """The second judge's own method, fitted on the warm-up alone."""

    def _fill(self, ratings: Ratings) -> Floats:
        return FittedJudges(ratings, self.seed).predict("neighbours", *_all_pairs(ratings.shape))


class Dictator(Factors):
    """Lists what the first member would like best, of the items that no member has rated."""

    groups = True

    def recommend(self, request: Recommend) -> Sequence[str]:
        items = self.history.catalog()
        scores = self.predict(request.members[0], items)
        for member in request.members:
            scores[self.history.rated(member)] = np.nan
        return [items[place] for place in best_first(scores, request.k)]


class Genres(_FittedOnce):
    """Learns each person's taste for the items' genres, which the judges never see."""

    def __init__(self) -> None:
        super().__init__()
        self._pairs: list[tuple[int, int]] = []

    def observe(self, event: Event) -> None:
        if isinstance(event, Item):
            code = self.history.item_codes[event.item]
            self._pairs += [(code, genre) for genre in event.properties["genres"]]

    def _fill(self, ratings: Ratings) -> Floats:
        user, item, value, shape = ratings
        described, genre = np.transpose(self._pairs)
        blend = np.zeros((shape[1], genre.max() + 1))
        blend[described, genre] = 1 / np.sqrt(np.bincount(described)[described])
        biases = Biases(ratings, _ITEM_DAMPING)
        residuals = sparse.csr_array((value - biases.predict(user, item), (user, item)), shape)
        tastes = ridge_regression(residuals, Weights(blend), _GENRE_RIDGE).means
        predicted: Floats = biases.predict(*_all_pairs(shape)) + (tastes @ blend.T).ravel()
        return predicted


def _all_pairs(shape: tuple[int, int]) -> tuple[Codes, Codes]:
    return np.divmod(np.arange(shape[0] * shape[1]), shape[1])
