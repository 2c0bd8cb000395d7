"""Each item's most similar items, found without holding a matrix of all pairs."""

from dataclasses import dataclass
from typing import Self, TypeAlias

import numpy as np
import numpy.typing as npt

from data_container.support.jit import compiled
from recommender_env.aggregation import Floats
from recommender_env.models.parts.arrays import Fitted
from recommender_env.models.parts.sparse import Ints
from recommender_env.sdk.history import Codes

Singles: TypeAlias = npt.NDArray[np.float32]
Score: TypeAlias = float | np.float32
Key: TypeAlias = int | np.intp

MOST_ITEMS_A_USER = 10_000
"""A user's pairs of items grow with the square, so only this many of their latest count."""
_STRIDE, _TINY = 32, 1e-30
_SORTED_AT_ONCE = 1 << 14


@dataclass(frozen=True)
class SimilarItems(Fitted):
    """A row for each item's code, nearest first, padded with similarities of zero."""

    neighbours: Ints
    similarities: Singles

    @classmethod
    def find(
        cls, starts: Codes, items: Ints, values: Singles | None, size: int, shrinkage: float
    ) -> Self:
        """Keep the `size` highest positive x·y ÷ (|x| |y| + shrinkage × the mean squared value).

        x and y are two items' columns. A user's latest value of an item counts. A tie goes to the
        item with more raters, and then to the lower code.

        Args:
            starts: Where each user's entries start in `items` and `values`, oldest first.
            values: None where all are 1.
        """
        item_count = int(items.max(initial=-1)) + 1
        is_counted, raters = _latest(starts, items, item_count)
        # By falling popularity, so that the sums which are added to most stay in the cache.
        codes = (-raters).argsort(kind="stable")
        places = codes.argsort()
        column_starts = np.append(0, raters[codes].cumsum())
        users, weights = _columns(starts, items, values, is_counted, places, column_starts)
        mean_square = np.square(weights).mean(dtype=np.float64) if len(weights) else 1.0
        shape = item_count, max(1, min(size, item_count - 1))
        found = cls(np.zeros(shape, np.intc), np.zeros(shape, np.float32))
        _compare_all(
            starts,
            column_starts,
            users,
            None if values is None else weights,
            codes,
            shrinkage * float(mean_square),
            found.neighbours,
            found.similarities,
        )
        found._sort(codes)
        return found

    def _sort(self, codes: Codes) -> None:
        """Turns each heap of places into codes, nearest first."""
        step = 1 + _SORTED_AT_ONCE // self.neighbours.shape[1]
        for rows in (slice(first, first + step) for first in range(0, len(codes), step)):
            # The bits of a positive number, read as an integer, rise with it.
            bits = self.similarities[rows].view(np.int32)
            keys = np.sort(-bits.astype(np.int64) << 32 | self.neighbours[rows])
            bits[:], self.neighbours[rows] = -(keys >> 32), codes[keys & 0xFFFFFFFF]


@compiled
def _latest(starts: Codes, items: Ints, item_count: int) -> tuple[npt.NDArray[np.bool_], Codes]:
    """Which entries count, and how many of those each item has."""
    is_counted, raters = np.zeros(len(items), np.bool_), np.zeros(item_count, np.intp)
    last_user = np.full(item_count, -1, np.intc)
    for user in range(len(starts) - 1):
        counted = 0
        for entry in range(starts[user + 1] - 1, starts[user] - 1, -1):
            item = items[entry]
            if last_user[item] != user and counted < MOST_ITEMS_A_USER:
                last_user[item], is_counted[entry] = user, True
                raters[item] += 1
                counted += 1
    return is_counted, raters


@compiled
def _columns(
    starts: Codes,
    items: Ints,
    values: Singles | None,
    is_counted: npt.NDArray[np.bool_],
    places: Codes,
    column_starts: Codes,
) -> tuple[Ints, Singles]:
    """The users and the values of each place, end to end."""
    ends = column_starts.copy()
    users = np.empty(ends[-1], np.intc)
    weights = np.empty(0 if values is None else ends[-1], np.float32)
    for user in range(len(starts) - 1):
        for entry in range(starts[user], starts[user + 1]):
            if is_counted[entry]:
                place = places[items[entry]]
                users[ends[place]] = user
                if values is not None:
                    weights[ends[place]] = values[entry]
                ends[place] += 1
    return users, weights


@compiled
def _compare_all(
    starts: Codes,
    column_starts: Codes,
    users: Ints,
    weights: Singles | None,
    codes: Codes,
    shrinkage: float,
    neighbours: Ints,
    similarities: Singles,
) -> None:
    """Compare each place with those before it, and offer each pair to both of its items.

    The users' rows are filled as the places go by, so each pair is multiplied out only once.
    An item's heap is filled from its leaves up, where an entry has the least way to sink.
    Indices are unsigned, which spares the inner loops numba's check for negative ones.
    """
    ends, size = starts.copy(), neighbours.shape[1]
    row_places = np.empty(starts[-1], np.uint32)
    row_weights = np.empty(0 if weights is None else starts[-1], np.float32)
    products, lengths = np.zeros(len(codes), np.float32), np.zeros(len(codes))
    least, room = np.zeros(len(codes), np.float32), np.full(len(codes), size)
    every_place = np.arange(len(codes)).astype(np.uint32)
    met, found = np.empty(len(codes), np.uint32), np.empty(len(codes), np.float32)
    for place in range(len(codes)):
        square, pairs = 0.0, 0
        for entry in range(column_starts[place], column_starts[place + 1]):
            user = users[entry]
            start, end = starts[user], ends[user]
            row = row_places[start:end]
            if weights is None:
                for n in range(len(row)):
                    products[row[n]] += np.float32(1)
                square += 1
            else:
                weight, theirs = weights[entry], row_weights[start:end]
                for n in range(len(row)):
                    products[row[n]] += weight * theirs[n]
                row_weights[end] = weight
                square += weight * weight
            if pairs + len(row) < place:
                for n in range(len(row)):
                    met[pairs + n] = row[n]
            pairs += len(row)
            row_places[end], ends[user] = place, end + 1
        lengths[place] = length = np.sqrt(square)
        others = met[:pairs] if pairs < place else every_place[:place]
        for n in range(len(others)):
            other = others[n]
            product, products[other] = products[other], 0
            found[n] = product / (length * lengths[other] + shrinkage + _TINY)
            # This place comes after all that the other has met, so it would lose a tie.
            if found[n] > least[other]:
                item = codes[other]
                room[other] = at = max(room[other] - 1, 0)
                _sink(similarities[item], neighbours[item], at, size, found[n], place)
                least[other] = similarities[item, 0]
        scores, keys = similarities[codes[place]], neighbours[codes[place]]
        # Similarities tend to rise with the place, so in plain order most would enter the heap.
        for first in range(_STRIDE):
            for n in range(first, len(others), _STRIDE):
                if found[n] < max(scores[0], _TINY):
                    continue
                key = np.intp(others[n])
                if _is_worse(scores[0], keys[0], found[n], key):
                    room[place] = at = max(room[place] - 1, 0)
                    _sink(scores, keys, at, size, found[n], key)
        least[place] = scores[0]


@compiled
def offer(scores: Floats | Singles, keys: Ints, score: Score, key: Key) -> None:
    """Put an entry in a heap whose root is its worst, if it is better. Lower keys win ties."""
    if _is_worse(scores[0], keys[0], score, key):
        _sink(scores, keys, 0, len(keys), score, key)


@compiled
def sort_heap(scores: Floats | Singles, keys: Ints) -> None:
    """Order such a heap from best to worst."""
    for last in range(len(keys) - 1, 0, -1):
        score, key = scores[last], keys[last]
        scores[last], keys[last] = scores[0], keys[0]
        _sink(scores, keys, 0, last, score, key)


@compiled
def _sink(scores: Floats | Singles, keys: Ints, at: int, size: int, score: Score, key: Key) -> None:
    """Put an entry in place of the one at `at`, and move it below those that are worse."""
    while 2 * at + 1 < size:
        left, right = 2 * at + 1, min(2 * at + 2, size - 1)
        child = right if _is_worse(scores[right], keys[right], scores[left], keys[left]) else left
        if not _is_worse(scores[child], keys[child], score, key):
            break
        scores[at], keys[at] = scores[child], keys[child]
        at = child
    scores[at], keys[at] = score, key


@compiled
def _is_worse(score: Score, key: Key, other_score: Score, other_key: Key) -> bool:
    return bool((score < other_score) | ((score == other_score) & (key > other_key)))
