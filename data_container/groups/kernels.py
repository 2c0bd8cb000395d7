"""The compiled loops of forming and counting groups. Random groups do without them."""

from typing import Any

import numpy as np
from numba import types
from numba.extending import intrinsic

from data_container.support.arrays import Hashes, Ints, Mask
from data_container.support.jit import compiled

_ONE = np.uint64(1)


def _population_count(_context: Any, _word: Any) -> Any:
    return types.int64(types.uint64), lambda _c, builder, _s, words: builder.ctpop(*words)


_ones = intrinsic(_population_count)


@compiled
def _lowest(word: np.uint64) -> int:
    place: int = _ones(~word & (word - _ONE))
    return place


@compiled
def _bit(row: Hashes, place: int) -> np.uint64:
    bit: np.uint64 = row[np.uint64(place >> 6)] >> np.uint64(place & 63) & _ONE
    return bit


@compiled
def pair_moments(
    starts: Ints, counts: Ints, items: Ints, ticks: Ints, item_count: int, first: Ints, second: Ints
) -> Ints:
    """It is fastest where consecutive pairs have the same first user."""
    moments = np.empty((4, len(first)), np.int64)
    rated, own = np.zeros(item_count, np.int8), np.empty(item_count, np.int32)
    co_rated = np.empty(item_count + 1, np.uint64)
    for pair in range(len(first)):
        user, other = first[pair], second[pair]
        entries = range(starts[user], starts[user] + counts[user])
        if pair == 0 or first[pair - 1] != user:
            for entry in entries:
                rated[items[entry]], own[items[entry]] = 1, ticks[entry]
        n = sum_x = sum_y = sum_xx = sum_yy = sum_xy = 0
        for entry in range(starts[other], starts[other] + counts[other]):
            co_rated[np.uint64(n)] = entry
            n += rated[np.uint32(items[np.uint64(entry)])]
        for entry in co_rated[:n]:
            x, y = int(np.int64(own[np.uint32(items[entry])])), int(np.int64(ticks[entry]))
            sum_x, sum_y = sum_x + x, sum_y + y
            sum_xx, sum_yy, sum_xy = sum_xx + x * x, sum_yy + y * y, sum_xy + x * y
        moments[0, pair] = n
        moments[1, pair] = n * sum_xy - sum_x * sum_y
        moments[2, pair] = n * sum_xx - sum_x * sum_x
        moments[3, pair] = n * sum_yy - sum_y * sum_y
        if pair + 1 == len(first) or first[pair + 1] != user:
            for entry in entries:
                rated[items[entry]] = 0
    return moments


@compiled
def split_lists(
    bits: Hashes, offsets: Ints, users: Ints, earlier_too: bool, least: int, most_entries: int
) -> tuple[Ints, Ints, Ints, bool]:
    """For each entry of each list, the later users in its list who can join it.

    Returns the entries that have at least `least` of them, how many each has, those users, and
    whether they all fit in `most_entries`.
    """
    entries, lengths = np.empty(len(users), np.int32), np.empty(len(users), np.int32)
    joined = np.empty(most_entries + np.diff(offsets).max(), np.int32)
    kept = used = 0
    for stop, start in zip(offsets[1:], offsets[:-1]):  # noqa: B905
        for entry in range(start, stop):
            length = 0
            for other in users[start if earlier_too else entry + 1 : stop]:
                joined[used + length] = other
                length += int(np.int64(_bit(bits[users[entry]], other)))
            if length >= least:
                entries[kept], lengths[kept] = entry, length
                kept, used = kept + 1, used + length
                if used > most_entries:
                    return entries[:0], lengths[:0], joined[:0], False
    return entries[:kept], lengths[:kept].copy(), joined[:used].copy(), True


@compiled
def count_cliques(matrix: Hashes, users: Ints, agrees: Mask, size: int) -> tuple[int, int]:
    """How many sets of `size` of the users may be together, and how many of those share an opinion.

    `agrees` says for each opinion (a row) whether each user holds it. The search takes one member
    at a time, and at each depth lists the users and the opinions that are left.
    """
    valid = testable = 0
    pending = [(users, np.arange(len(agrees)), size)]
    while pending:
        left, opinions, missing = pending.pop()
        if missing <= 3:
            found = _count_last(matrix, left, agrees, opinions, missing)
            valid, testable = valid + found[0], testable + found[1]
            continue
        for place, member in enumerate(left[: max(len(left) - missing + 1, 0)]):
            joined, length = np.empty(len(left), np.int64), 0
            for other in left[place + 1 :]:
                joined[length] = other
                length += int(np.int64(_bit(matrix[member], other)))
            if length >= missing - 1:
                pending.append((joined[:length], opinions[agrees[opinions, member]], missing - 1))
    return valid, testable


@compiled
def _count_last(
    matrix: Hashes, users: Ints, agrees: Mask, opinions: Ints, size: int
) -> tuple[int, int]:
    """Two or three members, in a matrix of these users alone, whose rows are only a few words."""
    count, words = len(users), (len(users) + 63) >> 6
    later = np.zeros((words, count), np.uint64)
    holders = np.zeros((len(opinions), words), np.uint64)
    for word in range(words):
        start, stop = word << 6, min((word + 1) << 6, count)
        for first in range(stop):
            row, bits = matrix[users[first]], np.uint64(0)
            for second in range(max(first + 1, start), stop):
                bits |= _bit(row, users[np.uint64(second)]) << np.uint64(second & 63)
            later[word, first] = bits
        for place, opinion in enumerate(opinions):
            for user in range(start, stop):
                holds_it = np.uint64(agrees[opinion, users[user]])
                holders[place, word] |= holds_it << np.uint64(user & 63)

    valid = testable = 0
    held, agreeing = np.empty(len(opinions), np.int64), np.zeros(count, np.uint64)
    for first in range(count):
        holds = 0
        for place, opinion in enumerate(opinions):
            held[holds] = place
            holds += agrees[opinion, users[first]]
        for word in range(first >> 6, words):
            thirds = later[word, first]
            if size == 2:
                anyone = np.uint64(0)
                for place in held[:holds]:
                    anyone |= holders[place, word]
                valid, testable = valid + _ones(thirds), testable + _ones(thirds & anyone)
                continue
            for near in range(first >> 6, word + 1):
                seconds, base = later[near, first], near << 6
                for place in held[:holds]:
                    alike, sharing = seconds & holders[place, near], holders[place, word]
                    while alike:
                        agreeing[np.uint64(base + _lowest(alike))] |= sharing
                        alike &= alike - _ONE
                while seconds:
                    member = np.uint64(base + _lowest(seconds))
                    seconds &= seconds - _ONE
                    joined = thirds & later[word, member]
                    valid += _ones(joined)
                    testable += _ones(joined & agreeing[member])
                    agreeing[member] = 0
    return valid, testable
