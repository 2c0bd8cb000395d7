"""Item-based collaborative filtering.

For lists, two items' similarity is shared raters ÷ (√(raters of one × raters of the other) +
shrinkage). Each item keeps its nearest neighbours, and an affinity is the sum of the similarities
from the user's items. A user's own ratings count at once, even if they are new since `train`.

A well-supported affinity already holds an item's popularity, which the trending score would count a
second time. So a score loses `trend` × h ÷ (h + 10) × the item's rating count as a share of the
highest, where h is the user's highest affinity. A real group's, whose trend is the groups' own,
loses nothing.

For ratings, it is the cosine of the residuals from `bias`, with 20 × the mean squared residual
added to the divisor. Each item keeps its 300 nearest: fewer in a catalogue of over 66,000 items,
but at least `neighbours`. A prediction is that of `bias` + Σ similarity × residual ÷ (Σ similarity
+ damping), over the nearest that the user has rated. A run of lists alone does not fit these.

In both, a neighbour's similarity is positive, and a tie goes to the item with more raters. Memory
grows with the ratings and with items × `neighbours`. The time of `train` grows with the sum over
users of their number of items squared.
"""

from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from data_container.support.jit import compiled
from recommender_env.aggregation import Floats
from recommender_env.models.parts.arrays import Arrays, Fitted, with_room
from recommender_env.models.parts.parameters import number, whole_number
from recommender_env.models.parts.similar_items import (
    MOST_ITEMS_A_USER,
    SimilarItems,
    Singles,
    offer,
    sort_heap,
)
from recommender_env.models.parts.sparse import Ints
from recommender_env.models.trending import TasteRanker
from recommender_env.protocol import Recommend
from recommender_env.sdk.history import Codes, Items

# For ratings an item keeps many neighbours, since a user has rated few of them.
_KEPT_FOR_RATINGS, RATING_SHRINKAGE = 300, 20.0
_MOST_KEPT_IN_ALL = 20_000_000
_HALF_DISCOUNT_AFFINITY = 10.0


@dataclass
class _Fit(Fitted):
    """The ratings and the items' means as they stood at `train`, and the neighbours from them."""

    starts: Codes
    items: Ints
    means: Floats
    for_lists: SimilarItems
    for_ratings: SimilarItems | None = None
    """Found when first needed, which in a run of lists alone is never."""


class ItemKnn(TasteRanker):
    """Lists the items rated by the same people, and predicts from those that were rated alike.

    Args:
        neighbours: How many of the most similar items are heard.
        shrinkage: How many raters are added to the divisor of the lists' cosines.
        damping: The similarity of one more neighbour, which agrees with `bias`.
        trend: The weight of the trending score in the ranking.
    """

    def __init__(
        self,
        neighbours: int = 20,
        shrinkage: float = 10.0,
        damping: float = 0.5,
        trend: float = 0.5,
    ) -> None:
        super().__init__(trend)
        self.neighbours = whole_number("neighbours", neighbours, least=1, most=1000)
        self.shrinkage = number("shrinkage", shrinkage)
        self.damping = number("damping", damping, least=0.001)
        self._values = Arrays("d")
        self._unsorted_users, self._unsorted_values = array("q"), array("d")
        self._zeros = np.zeros(1)
        # Calling each kernel now loads the compiled code, which a timed request must not wait for.
        self.train()
        self._share(self.affinities(""), 1.0, slice(0))
        self.recommend(Recommend(members=[""], k=1))
        if self._will_predict():
            self.predict("", self.history.catalog())

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        super().learn_batch(users, items, values)
        self._unsorted_users.frombytes(users.tobytes())
        self._unsorted_values.frombytes(values.astype(np.float64).tobytes())

    def train(self) -> None:
        starts, items = self.history.all_rated()
        for_lists = SimilarItems.find(starts, items, None, self.neighbours, self.shrinkage)
        self._fit = _Fit(starts, items, self.means.of_all(self.history.catalog().codes), for_lists)
        if self._will_predict():
            self._for_ratings()

    def run_notes(self) -> Sequence[str]:
        if users := np.count_nonzero(np.diff(self._fit.starts) > MOST_ITEMS_A_USER):
            return [
                f"item-knn's similarities use a user's latest {MOST_ITEMS_A_USER:,} items. "
                f"Users with more ratings than that: {users:,}."
            ]
        return ()

    def affinities(self, user: str) -> Floats:
        affinities, near = np.zeros(len(self.history.item_ids) + 1), self._fit.for_lists
        _add_rows(near.neighbours, near.similarities, np.sort(self.history.rated(user)), affinities)
        return affinities

    def recommend(self, request: Recommend) -> Sequence[str]:
        """The list that `score` implies, without an array of the catalogue's size for each user."""
        members = self._begin_answer(request)
        is_plain = len(members) == 1 and request.candidates is None and not self.asking_group
        if not (is_plain and self.is_built_in):
            return super().recommend(request)
        rated = np.sort(self.history.rated(request.members[0]))
        return self._lists(np.array([0, len(rated)]), rated, request.k, by_weight=False)[0]

    def recommend_batch(self, users: list[str], k: int) -> Sequence[Sequence[str]]:
        starts, rated = self.history.all_rated(users)
        keys = np.sort(np.repeat(np.arange(len(users)) << 32, np.diff(starts)) | rated)
        return self._lists(starts, keys & 0xFFFFFFFF, k, by_weight=True)

    def predict(self, user: str, items: Items) -> Floats:
        near, rated = self._for_ratings(), self.history.rated(user)
        ratings, residuals = self.means.of_all(items.codes), np.empty(0)
        if len(rated):
            code, means = self.history.user_code(user), self.means.of_all(rated)
            offset = self._offset(code, means)
            ratings += offset
            residuals = np.array(self._values_by_user()[code]) - means - offset
        _add_votes(
            near.neighbours,
            near.similarities,
            rated,
            residuals,
            items.codes,
            self.neighbours,
            self.damping,
            self._scratch(),
            ratings,
        )
        return ratings.clip(*self.scale)

    def _share(self, affinities: Floats, highest: float, rows: Codes | slice) -> Floats:
        share = super()._share(affinities, highest, rows)
        if self.asking_group is None:
            counts = self.means.counts()
            share -= _discount(self.trend, highest, self._top_count()) * counts[rows]
        return share

    def _top_count(self) -> float:
        counts = self.means.counts()[: len(self.history.item_ids) + 1]
        return counts.item(counts.argmax()) or 1.0

    def _lists(self, starts: Codes, rated: Codes, k: int, by_weight: bool) -> list[list[str]]:
        """The lists of users whose items lie end to end, each user's in order of code."""
        ids, near = self.history.item_ids, self._fit.for_lists
        weights = self.recent.weights(len(ids))[: len(ids)]
        best = _best(
            near.neighbours,
            near.similarities,
            starts,
            rated,
            weights,
            (-weights).argsort() if by_weight else np.empty(0, np.intp),
            self.recent.top_weight,
            self.means.counts(),
            self._top_count(),
            self.trend,
            min(k, len(ids)),
            self._scratch(),
        )
        return [[ids[item] for item in row if item >= 0] for row in best.tolist()]

    def _will_predict(self) -> bool:
        tasks = self.expected_tasks
        return tasks is None or "predict" in tasks or self.strategy.needs == "ratings"

    def _scratch(self) -> Floats:
        """A zero for each item, which a kernel may use if it leaves them so."""
        self._zeros = with_room(self._zeros, len(self.history.item_ids))
        return self._zeros

    def _values_by_user(self) -> Arrays:
        for user, value in zip(self._unsorted_users, self._unsorted_values, strict=True):
            self._values[user].append(value)
        del self._unsorted_users[:], self._unsorted_values[:]
        return self._values

    def _for_ratings(self) -> SimilarItems:
        """Neighbours by the residuals, which are how far the ratings lie from those of `bias`."""
        fit = self._fit
        if fit.for_ratings is None:
            values, residuals = self._values_by_user(), np.empty(len(fit.items), np.float32)
            for user, (start, stop) in enumerate(pairwise(fit.starts.tolist())):
                if count := stop - start:
                    excess = np.array(values[user][:count]) - fit.means[fit.items[start:stop]]
                    offset = excess.sum() / (count + self.user_damping)
                    residuals[start:stop] = (excess - offset) / self.width
            kept = min(_KEPT_FOR_RATINGS, _MOST_KEPT_IN_ALL // max(1, len(fit.means)))
            fit.for_ratings = SimilarItems.find(
                fit.starts, fit.items, residuals, max(kept, self.neighbours), RATING_SHRINKAGE
            )
        return fit.for_ratings


@compiled
def _discount(trend: float, highest: float, top_count: float) -> float:
    """What each rating of an item takes off its score."""
    return trend * highest / (highest + _HALF_DISCOUNT_AFFINITY) / top_count


@compiled
def _add_rows(neighbours: Ints, similarities: Singles, rated: Codes, affinities: Floats) -> Any:
    """Adds the similarities from each of some sorted items, once. Gives the items that gained."""
    near, count, last = np.empty(len(affinities) + 1, np.uint32), 0, -1
    for item in rated:
        if last < item < len(neighbours):
            for n in range(neighbours.shape[1]):
                near[np.uintp(count)] = other = np.uint32(neighbours[item, n])
                count += (affinities[other] == 0) & (similarities[item, n] > 0)
                affinities[other] += similarities[item, n]
        last = item
    return near[:count]


@compiled
def _best(
    neighbours: Ints,
    similarities: Singles,
    starts: Codes,
    rated: Codes,
    weights: Floats,
    by_weight: Codes,
    top_weight: float,
    counts: Floats,
    top_count: float,
    trend: float,
    k: int,
    affinities: Floats,
) -> Ints:
    """Each user's k unrated items of highest `TasteRanker.score`, best first, padded with -1.

    Args:
        by_weight: The items by falling weight, which spares a look at most of them, or else empty.
    """
    lists = np.full((len(starts) - 1, k), -1, np.intc)
    for user in range(len(lists) if k else 0):
        own, best, scores = rated[starts[user] : starts[user + 1]], lists[user], np.full(k, -np.inf)
        near, highest = _add_rows(neighbours, similarities, own, affinities), 0.0
        for other in near:
            highest = max(highest, affinities[other])
        discount = _discount(trend, highest, top_count)
        highest, weight = (highest, trend) if len(near) else (1.0, 1.0)
        affinities[own] = -np.inf
        # Most items fall short, which shows without a division.
        per_affinity, per_weight = 1.001 / highest, 1.001 * weight / top_weight
        for other in near:
            if per_affinity * affinities[other] + per_weight * weights[other] >= scores[0]:
                share = affinities[other] / highest - discount * counts[other]
                offer(scores, best, share + weight * (weights[other] / top_weight), np.intp(other))
        least = scores[0]
        for n in range(len(weights)):
            item = by_weight[n] if len(by_weight) else n
            if per_weight * weights[item] < least:
                if len(by_weight):
                    break
            elif affinities[item] == 0:
                score = weight * (weights[item] / top_weight) - discount * counts[item]
                offer(scores, best, score, item)
                least = scores[0]
        affinities[own] = 0
        affinities[near] = 0
        sort_heap(scores, best)
    return lists


@compiled
def _add_votes(
    neighbours: Ints,
    similarities: Singles,
    rated: Codes,
    residuals: Floats,
    items: Codes,
    most_heard: int,
    damping: float,
    positions: Floats,
    ratings: Floats,
) -> None:
    """Move each rating by the user's residuals on the item's nearest neighbours that they rated."""
    for n in range(len(rated)):
        positions[rated[n]] = n + 1
    for place, item in enumerate(items):
        if 0 <= item < len(neighbours):
            heard, votes, weight = 0, 0.0, damping
            for n in range(neighbours.shape[1]):
                position = positions[neighbours[item, n]]
                if position > 0:
                    votes += similarities[item, n] * residuals[int(position) - 1]
                    weight += similarities[item, n]
                    heard += 1
                    if heard == most_heard:
                        break
            ratings[place] += votes / weight
    positions[rated] = 0
