"""`sample`: made-up ratings with the structure that recommenders exploit in real ones.

Every draw comes from `RandomState`, whose stream NumPy keeps the same in every release.

Six tastes shape what people rate and how, so personal models beat biases. User and item biases and
a long tail make biases beat the mean, and popularity beat chance. Visits put several ratings in one
second. Users and items arrive over two years and many users return, so there are cold starts and
groups can form.
"""

import numpy as np
import pyarrow as pa
from numpy.random import RandomState

from data_container.log.build import build_log
from data_container.log.log import Log
from data_container.support import arrays
from data_container.support.arrays import Floats, Ints, Mask, run_starts
from data_container.tables import validation

DEFAULT_SIZE = 30_000
MIN_SIZE = 1_000
MAX_SIZE = 100_000_000
SCALE = (1.0, 5.0)

_GENRES = ("Action", "Comedy", "Drama", "Fantasy", "Mystery", "Romance")
"""One for each taste."""
_OCCUPATIONS = ("artist", "clerk", "engineer", "nurse", "retired", "student", "teacher")
_START_S = 1_577_836_800
_SPAN_S = 2 * 365 * 86_400
_OLD_ITEMS = 0.5
"""The share of the catalogue that is there from the start."""
_RATINGS_PER_STEP = 3.6
_STEPS_PER_VISIT = 1.5
_USERS_AT_ONCE = 5_000
_DRAWS_BY_TASTE = 12


class _Items:
    """The items, in order of release. Times are shares of the whole span."""

    def __init__(self, random: RandomState, count: int) -> None:
        old = int(count * _OLD_ITEMS)
        self.release = np.append(np.zeros(old), np.sort(random.uniform(0, 1, count - old)))
        self.genre = genre = random.randint(len(_GENRES), size=count)
        rank = random.permutation(count) + 1
        quality = random.normal(0, 0.4, count) + 0.4 * (0.5 - rank / count)
        tastes = np.arange(len(_GENRES))[:, None]
        distance = np.minimum((genre - tastes) % len(_GENRES), (tastes - genre) % len(_GENRES))
        liking = np.array([1.0, 0.2, -0.5, -0.9])[distance] + random.normal(0, 0.3, distance.shape)
        chance = np.exp(1.3 * liking) / (rank + count**0.4) ** 1.3
        self.appeal: Floats = quality + 0.8 * liking
        """For each taste and item, the stars that it adds."""
        self.reach = np.append(0, np.cumsum(chance))
        """The running sum of each item's chance to be picked, one taste after another."""


class _Users:
    def __init__(self, random: RandomState, count: int, size: int, most: int) -> None:
        arrival = np.sort(np.maximum(random.uniform(-0.2, 0.995, count), 0))
        stays = random.uniform(0, 1, count) < 0.75
        departure = np.where(stays, 1, np.minimum(arrival + random.exponential(0.1, count), 1))
        zeal = random.lognormal(0, 0.7, count) * (departure - arrival + 0.1) ** 0.7
        ratings = np.ones(count, np.int64)
        while missing := size - int(ratings.sum()):
            chance = zeal * (ratings < most)
            ratings = np.minimum(ratings + random.multinomial(missing, chance / chance.sum()), most)
        self.arrival, self.departure, self.ratings = arrival, departure, ratings
        self.taste = random.randint(len(_GENRES), size=count)
        self.bias = random.normal(0, 0.4, count)


def sample(size: int = DEFAULT_SIZE, *, seed: int = 0, name: str = "sample") -> Log:
    """Generate exactly `size` ratings, with no user rating an item twice."""
    random = RandomState(seed)
    growth = size / DEFAULT_SIZE
    items = _Items(random, max(round(900 * growth**0.65), 300))
    most = int(len(items.release) * _OLD_ITEMS * 0.6)
    users = _Users(random, round(600 * growth**0.83), size, most)
    everyone = np.arange(len(users.arrival), dtype=np.int32)
    parts = [
        _ratings(random, users, items, everyone[first : first + _USERS_AT_ONCE])
        for first in range(0, len(everyone), _USERS_AT_ONCE)
    ]
    records = {"users": _user_properties(random, users), "items": _item_properties(items)}
    sides = {
        side: pa.table({"id": np.arange(len(each)) + 1, "properties": validation.as_json(each)})
        for side, each in records.items()
    }
    return build_log(name, pa.concat_tables(parts), SCALE, synthetic=True, **sides)


def _ratings(random: RandomState, users: _Users, items: _Items, who: Ints) -> pa.Table:
    user = who[arrays.owners_of(users.ratings[who])]
    seconds = _seconds(random, users, user)
    item = _picks(random, items, user, users.taste[user], seconds / _SPAN_S)
    stars = 3.3 + users.bias[user] + items.appeal[users.taste[user], item]
    stars = np.clip(np.rint(stars + random.normal(0, 0.55, len(user))), *SCALE)
    time = (_START_S + seconds) * 1000
    return pa.table(
        {"user": user + 1, "item": item + 1, "time": time, "value": stars.astype(np.int8)}
    )


def _seconds(random: RandomState, users: _Users, user: Ints) -> Ints:
    """Draw the ratings' times: steps that share a second, in visits that start on arrival."""

    def starts(within: Mask, mean_length: float) -> Mask:
        return within | (random.uniform(0, mean_length, len(within)) < 1)

    new_step = starts(run_starts(user), _RATINGS_PER_STEP)
    stepper = user[new_step]
    new_visit = starts(run_starts(stepper), _STEPS_PER_VISIT)
    visitor = stepper[new_visit]
    when = random.uniform(users.arrival[visitor], users.departure[visitor])
    on_arrival = users.arrival[visitor] + random.uniform(0, 0.005, len(visitor))
    when = np.where(run_starts(visitor), on_arrival, when)
    clock = arrays.offsets_of(random.randint(20, 180, len(stepper)))[:-1]
    opened = (when * _SPAN_S).astype(np.int64) - clock[new_visit]
    seconds: Ints = (opened[np.cumsum(new_visit) - 1] + clock)[np.cumsum(new_step) - 1]
    return seconds


def _picks(random: RandomState, items: _Items, user: Ints, taste: Ints, when: Floats) -> Ints:
    """A released item for each rating, drawn again for as long as the user already has it."""
    count = len(items.release)
    released = np.searchsorted(items.release, when, side="right")
    item = np.empty(len(user), np.int32)
    taken = np.empty(0, np.int64)
    rows = np.arange(len(user))
    draws = 0
    while len(rows):
        if draws < _DRAWS_BY_TASTE:
            first = taste[rows] * count
            point = random.uniform(items.reach[first], items.reach[first + released[rows]])
            picked = np.searchsorted(items.reach, point, side="right") - 1 - first
            item[rows] = np.minimum(picked, released[rows] - 1)
        else:
            item[rows] = random.randint(released[rows])
        pairs = user[rows].astype(np.int64) * count + item[rows]
        fresh = arrays.first_occurrences(pairs) & (arrays.find(taken, pairs) < 0)
        taken = np.sort(np.concatenate([taken, np.sort(pairs[fresh])]), kind="stable")
        rows = rows[~fresh]
        draws += 1
    return item


def _item_properties(items: _Items) -> list[dict[str, object]]:
    return [
        {"title": f"Synthetic {_GENRES[genre]} No. {number}", "genres": [_GENRES[genre]]}
        for number, genre in enumerate(items.genre.tolist(), 1)
    ]


def _user_properties(random: RandomState, users: _Users) -> list[dict[str, object]]:
    count = len(users.taste)
    people = {
        "age": 18 + 5 * users.taste + random.randint(25, size=count),
        "gender": random.choice(["F", "M"], count),
        "occupation": random.choice(_OCCUPATIONS, count),
        "zip": [f"{area:05}" for area in random.randint(100, size=count)],
    }
    return list(pa.table(people).to_pylist())
