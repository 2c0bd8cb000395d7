"""Conditions on a group's members and on each pair of them. Combine them with `&`."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from data_container.errors import InputError
from data_container.groups.people import Pairs, People
from data_container.support.arrays import Floats, Ints, Mask

HIGH = 0.5
CO_RATED = 5
MOST_USERS = 20_000
"""For work that looks at every pair of users."""


class TooMuchWork(InputError):
    """A request that would take too long, and so is not begun."""


@dataclass(frozen=True)
class Descriptor:
    of_users: tuple[Callable[[People], Mask], ...] = ()
    of_pairs: tuple[Callable[[Pairs], Mask], ...] = ()

    def __and__(self, other: "Descriptor") -> "Descriptor":
        return Descriptor(self.of_users + other.of_users, self.of_pairs + other.of_pairs)

    def admitted(self, people: People) -> Ints:
        """The users who have a rating and meet every condition on one user."""
        masks = [people.rating_counts > 0, *(holds(people) for holds in self.of_users)]
        return np.flatnonzero(np.logical_and.reduce(masks))

    def joins(self, pairs: Pairs) -> Mask:
        joined = pairs.first != pairs.second
        for holds in self.of_pairs:
            joined &= holds(pairs)
        return np.asarray(joined)


ANYONE = Descriptor()


def each_user(holds: Callable[[People], Mask]) -> Descriptor:
    """From a function that gives a truth value for every user, by code."""
    return Descriptor(of_users=(holds,))


def each_pair(holds: Callable[[Pairs], Mask]) -> Descriptor:
    """From a function that gives a truth value for each pair, the same in either order."""
    return Descriptor(of_pairs=(holds,))


def min_ratings(count: int) -> Descriptor:
    return each_user(lambda people: people.rating_counts >= count)


def co_rated(count: int) -> Descriptor:
    return each_pair(lambda pairs: pairs.co_rated >= count)


def correlation_from(lowest: float) -> Descriptor:
    return each_pair(lambda pairs: pairs.correlation_reaches(lowest))


def correlation_below(limit: float) -> Descriptor:
    return each_pair(lambda pairs: ~pairs.correlation_reaches(limit))


def similarity(level: str, overlap: int = CO_RATED) -> Descriptor:
    """High, medium or low, over at least `overlap` co-rated items."""
    bands = {
        "high": correlation_from(HIGH),
        "medium": correlation_from(0) & correlation_below(HIGH),
        "low": correlation_below(0),
    }
    return co_rated(overlap) & bands[level]


def age_difference(least: float = 0, most: float = np.inf) -> Descriptor:
    def is_within(one: Floats, other: Floats) -> Mask:
        return (least <= abs(one - other)) & (abs(one - other) <= most)

    return _comparing(lambda people: people.numbers("age"), is_within)


def same(name: str) -> Descriptor:
    """All members have one value of a property, such as `gender` or `occupation`."""
    return _comparing(lambda people: people.categories(name), np.equal)


def different(name: str) -> Descriptor:
    """No two members have the same value of a property."""
    return _comparing(lambda people: people.categories(name), np.not_equal)


def _comparing(values_of: Callable[[People], Floats], compare: Callable[..., Mask]) -> Descriptor:
    def holds(pairs: Pairs) -> Mask:
        return compare(values_of(pairs.people)[pairs.first], values_of(pairs.people)[pairs.second])

    return each_user(lambda people: np.isfinite(values_of(people))) & each_pair(holds)


def having(name: str, value: object) -> Descriptor:
    """Every member has this value of a property, in upper or lower case."""

    def holds(people: People) -> Mask:
        values = ["" if each is None else str(each) for each in people.values_of(name)]
        matches = np.array([each.casefold() == str(value).casefold() for each in values])
        if not matches.any():
            known = sorted(set(values) - {""})
            raise InputError(
                f"No user of {people.log.name} has the {name} {value!r}. It has "
                f"{', '.join(known[:25])}{', …' if known[25:] else '.'}"
            )
        return matches

    return each_user(holds)


def min_neighbours(count: int) -> Descriptor:
    """Every member has high similarity to at least this many of all the users."""

    def holds(people: People) -> Mask:
        users, alike = ANYONE.admitted(people), similarity("high")
        require_few_users(people, len(users), "Finding everyone's neighbours")
        neighbours = np.zeros(len(people), np.int64)
        for place, user in enumerate(users):
            others = users[place + 1 :]
            joined = alike.joins(Pairs(people, np.full(len(others), user), others))
            neighbours[others] += joined
            neighbours[user] += joined.sum()
        return neighbours >= count

    return each_user(holds)


def require_few_users(people: People, users: int, work: str, remedy: str = "") -> None:
    if users > MOST_USERS:
        raise TooMuchWork(
            f"{work} in {people.log.name} would compare {users * (users - 1) // 2:,} pairs of "
            f"{users:,} users, and the limit is {MOST_USERS:,} users. "
            f"{remedy or 'Leave that condition out.'}"
        )
