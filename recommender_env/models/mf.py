"""Matrix factorisation that learns each rating as it arrives.

The filter is an extended Kalman filter with a diagonal covariance, so a rating costs time in
proportion to `factors`. The noise's standard deviation is taken to be a fifth of the scale's width,
and is the unit of the variances. Each pass of `train` starts from the items as they stand.
"""

from collections.abc import Sequence
from functools import partial

import numpy as np

from data_container.support.jit import compiled
from recommender_env.aggregation import Floats
from recommender_env.models.parts.arrays import FEW, with_room
from recommender_env.models.parts.parameters import number, whole_number
from recommender_env.models.parts.ranking import RatingRanker
from recommender_env.protocol import Predict
from recommender_env.sdk.history import UNKNOWN, Codes, Items
from recommender_env.sdk.kernels import CompiledModel, Kernels

# A belief has a row of means and a row of variances. Column 0 is the bias; the rest are factors.
# The unit is the standard deviation of a rating's noise, a fifth of the scale's width.
MEAN, VARIANCE = 0, 1
NOISE_SHARE = 0.2
# The global mean's belief shares its array with the constants, since each argument slows a call.
UNIT, DRIFT, LOW, HIGH = 2, 3, 4, 5
# Items start almost alike: the first factor shared, and all a little apart to break the symmetry.
SHARED_FACTOR, SCATTER = 0.3, 0.055
# A pass of `train` starts an item from these shares of its means and its factors' prior variance.
KEPT_MEAN, RENEWED_VARIANCE = 0.7, 0.5
# A longer log is not kept: one pass over so much learns nearly as well as several.
MOST_KEPT = 1_000_000


class MatrixFactorization(RatingRanker, CompiledModel):
    """Online biased matrix factorisation, which adapts to a new user within a few ratings.

    A rating is the global mean + user bias + item bias + user factors · item factors + noise.
    Each of those numbers carries a variance, and a rating moves it by a Kalman filter's step:
    far while little is known, and less as evidence gathers.

    Args:
        factors: The length of each user's and item's vector.
        bias_variance: How far a new user's or item's bias may lie from zero, against a noise of 1.
        factor_variance: The same for each factor.
        drift: The variance that a user's bias regains with each rating, so that it can change.
        passes: How many times `train` goes over the ratings so far.
        popularity: The weight of an item's rating count in the ranking.
    """

    learns_at_once = True
    small_catalog = 3000

    def __init__(
        self,
        factors: int = 10,
        bias_variance: float = 0.25,
        factor_variance: float = 0.2,
        drift: float = 0.0015,
        passes: int = 2,
        popularity: float = 0.3,
    ) -> None:
        super().__init__(popularity)
        self.passes = whole_number("passes", passes, most=100)
        self._prior = np.zeros((2, 1 + whole_number("factors", factors, least=1, most=1000)))
        self._prior[VARIANCE] = number("factor_variance", factor_variance, most=10)
        self._prior[VARIANCE, 0] = number("bias_variance", bias_variance, most=10)
        unit, drift = NOISE_SHARE * self.width, number("drift", drift, most=1)
        self._overall = np.array([sum(self.scale) / 2 / unit, 1.0, unit, drift, *self.scale])
        self._users, self._items = np.zeros((2, 1, *self._prior.shape))
        self._counts = np.zeros(1)
        self._kept: tuple[bytearray, ...] = (bytearray(), bytearray(), bytearray())
        self._rng = np.random.default_rng(self.seed)
        # Calling each kernel now loads the compiled code, which a timed request must not wait for.
        nobody = np.empty(0, dtype=np.intp)
        self.learn_batch(nobody, nobody, np.empty(0))
        self.predict("", self.history.catalog())
        self.predict_group(Predict(members=[""], items=[""]))

    def learn_batch(self, users: Codes, items: Codes, values: Floats) -> None:
        super().learn_batch(users, items, values)
        self._make_room()
        _learn(self._overall, self._users, self._items, self._counts, users, items, values)
        self._keep(users, items, values)

    def kernels(self, room: int) -> Kernels:
        self._make_room(room)
        beliefs = self._overall, self._users, self._items
        return Kernels(
            partial(_predict, *beliefs), partial(_learn_one, *beliefs, self._counts), self._keep
        )

    def _keep(self, users: Codes, items: Codes, values: Floats) -> None:
        if self._kept:
            kept_users, kept_items, kept_values = self._kept
            kept_users += users.tobytes()
            kept_items += items.tobytes()
            kept_values += values.tobytes()
            if len(kept_values) > MOST_KEPT * values.itemsize:
                self._kept = ()

    def train(self) -> None:
        """Learn the log again, since its first users were placed among items not yet understood."""
        if not self._kept:
            return
        users, items = (np.frombuffer(codes, np.intp) for codes in self._kept[:2])
        values = np.frombuffer(self._kept[2])
        rated = self._counts > 0
        for _ in range(self.passes):
            self._users[:] = self._prior
            self._items[rated, MEAN] *= KEPT_MEAN
            self._items[rated, VARIANCE] = self._prior[VARIANCE]
            self._items[rated, VARIANCE, 1:] *= RENEWED_VARIANCE
            uncounted = np.zeros_like(self._counts)
            _learn(self._overall, self._users, self._items, uncounted, users, items, values)

    def predict(self, user: str, items: Items) -> Floats:
        self._make_room()
        ratings, code = np.empty(len(items)), self.history.user_code(user)
        _predict_each(self._overall, self._users, self._items, code, items.codes, ratings)
        return ratings

    def predict_group(self, request: Predict) -> Sequence[float | None]:
        is_redefined = type(self).predict is not MatrixFactorization.predict
        if is_redefined or len(request.members) > 1 or len(request.items) > FEW:
            return super().predict_group(request)
        self._make_room()
        user = self.history.user_codes.get(request.members[0], UNKNOWN)
        ratings = []
        for item in request.items:
            code = self.history.item_codes.get(item, UNKNOWN)
            ratings.append(_predict(self._overall, self._users, self._items, user, code))
        return ratings

    def rating_counts(self) -> Floats:
        self._make_room()
        return self._counts

    def _make_room(self, spare: int = 0) -> None:
        """Give each code a belief. The spare last rows hold the prior, for the code -1."""
        users, items = len(self.history.user_codes) + spare, len(self.history.item_ids) + spare
        if users > (ready := len(self._users) - 1):
            self._users = with_room(self._users, users)
            self._users[ready:] = self._prior
        if items > (ready := len(self._items) - 1):
            self._items = with_room(self._items, items)
            self._counts = with_room(self._counts, items)
            self._items[ready:] = self._prior
            self._items[ready:, MEAN, 1] = SHARED_FACTOR
            # Drawn in the order of the codes, so an item's start does not depend on the batches.
            factors = self._items[ready:-1, MEAN, 1:]
            factors += self._rng.normal(0, SCATTER, factors.shape)


@compiled
def _expected(overall: Floats, user: Floats, item: Floats) -> float:
    rating: float = overall[MEAN] + user[MEAN, 0] + item[MEAN, 0]
    for k in range(1, user.shape[1]):
        rating += user[MEAN, k] * item[MEAN, k]
    return rating


@compiled
def _on_scale(overall: Floats, expected: float) -> float:
    rating: float = min(max(overall[UNIT] * expected, overall[LOW]), overall[HIGH])
    return rating


@compiled
def _predict(
    overall: Floats, user_beliefs: Floats, item_beliefs: Floats, user: int, item: int
) -> float:
    return _on_scale(overall, _expected(overall, user_beliefs[user], item_beliefs[item]))


@compiled
def _predict_each(
    overall: Floats,
    user_beliefs: Floats,
    item_beliefs: Floats,
    user: int,
    items: Codes,
    ratings: Floats,
) -> None:
    for place in range(len(items)):
        expected = _expected(overall, user_beliefs[user], item_beliefs[items[place]])
        ratings[place] = _on_scale(overall, expected)


@compiled
def _learn(
    overall: Floats,
    user_beliefs: Floats,
    item_beliefs: Floats,
    counts: Floats,
    users: Codes,
    items: Codes,
    values: Floats,
) -> None:
    for n in range(len(values)):
        _learn_one(overall, user_beliefs, item_beliefs, counts, users[n], items[n], values[n])


@compiled
def _learn_one(
    overall: Floats,
    user_beliefs: Floats,
    item_beliefs: Floats,
    counts: Floats,
    user_code: int,
    item_code: int,
    value: float,
) -> None:
    user, item = user_beliefs[user_code], item_beliefs[item_code]
    doubt = 1.0 + overall[VARIANCE] + user[VARIANCE, 0] + item[VARIANCE, 0]
    for k in range(1, user.shape[1]):
        doubt += user[VARIANCE, k] * (item[MEAN, k] ** 2 + item[VARIANCE, k])
        doubt += item[VARIANCE, k] * user[MEAN, k] ** 2
    precision = 1.0 / doubt
    surprise = (value / overall[UNIT] - _expected(overall, user, item)) * precision

    overall[MEAN] += overall[VARIANCE] * surprise
    overall[VARIANCE] -= overall[VARIANCE] ** 2 * precision
    for k in range(user.shape[1]):
        # Each number's covariance with the rating. A bias is a factor whose partner is 1.
        user_gain = user[VARIANCE, k] * (item[MEAN, k] if k else 1.0)
        item_gain = item[VARIANCE, k] * (user[MEAN, k] if k else 1.0)
        user[MEAN, k] += user_gain * surprise
        item[MEAN, k] += item_gain * surprise
        user[VARIANCE, k] -= user_gain**2 * precision
        item[VARIANCE, k] -= item_gain**2 * precision
    user[VARIANCE, 0] += overall[DRIFT]
    counts[item_code] += 1
