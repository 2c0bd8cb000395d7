"""Draws distinct groups uniformly, by keeping those of equally likely proposals that are wanted.

Pools are used where there is no threshold matrix, or the search for rare groups outgrows its memory
limit, and fewer than one try in 20,000 finds a group. Every group is as likely to lie in a pool.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import combinations
from typing import Self

import numpy as np

from data_container.groups.formation import Formation
from data_container.groups.people import People
from data_container.log.hashing import derive_seed
from data_container.log.log import Log
from data_container.support.arrays import Floats, Ints, offsets_of, owners_of

MATRIX_USERS = 8192
"""The most users that sampling builds a threshold matrix for."""
MOST_ENTRIES = 20_000_000
_TRIES_BEFORE_REFINING = 100
_TRIES_BEFORE_POOLING = 20_000
_BATCH = 1 << 15
_POOLS = 4


def seeded(seed: int, purpose: str) -> np.random.RandomState:
    # RandomState's stream, unlike Generator's, is promised not to change between releases.
    return np.random.RandomState(derive_seed(seed, purpose))


@dataclass(frozen=True)
class Proposals:
    """Each *stem* is some members who may be together, and a list of users who may join them all.

    A proposal is a stem's members and any choice of the missing number from its list, so it may
    hold a pair who cannot be together. `refined` adds a member to every stem, which leaves fewer
    of those and loses no group. A valid group is proposed once; a testable one once for each
    opinion that it shares. Users are places in the formation's `users`.
    """

    formation: Formation
    size: int
    opinion: Ints
    """What everyone in each stem holds, if the groups are to be testable."""
    members: Ints
    lengths: Ints
    listed: Ints

    @classmethod
    def of(cls, formation: Formation, size: int, testable: bool) -> Self:
        users = formation.users
        listed, lengths = np.arange(len(users)), np.array([len(users)])
        if testable:
            holders = formation.people.opinions[0][users].tocsc()
            listed, lengths = holders.indices, np.diff(holders.indptr).astype(np.int64)
        opinion, members = np.arange(len(lengths)), np.empty((len(lengths), 0), np.int32)
        return cls(formation, size, opinion, members, lengths, listed.astype(np.int32))

    @property
    def missing(self) -> int:
        return self.size - int(self.members.shape[1])

    @cached_property
    def _offsets(self) -> Ints:
        return offsets_of(self.lengths)

    @cached_property
    def _running_total(self) -> Floats:
        """Of each stem's ordered choices from its list."""
        choices = np.ones(len(self.lengths))
        for taken in range(self.missing):
            choices *= np.maximum(self.lengths - taken, 0)
        return np.cumsum(choices)

    def __bool__(self) -> bool:
        return bool((self.lengths >= self.missing).any())

    def draw(self, count: int, random: np.random.RandomState) -> tuple[Ints, Ints]:
        """Independent proposals, each with its opinion. The first member stands as the anchor."""
        totals = self._running_total
        stem = np.searchsorted(totals, random.random_sample(count) * totals[-1], "right")
        places = np.empty((self.missing, count), np.int64)
        for taken in range(self.missing):
            place = random.randint(self.lengths[stem] - taken)
            for earlier in np.sort(places[:taken], axis=0):
                place += place >= earlier
            places[taken] = place
        chosen = self.listed[self._offsets[stem] + places]
        return np.hstack([self.members[stem], chosen.T]), self.opinion[stem]

    def every(self) -> tuple[Ints, Ints]:
        """All proposals with their opinions, once only one member is missing."""
        stem = owners_of(self.lengths)
        return np.column_stack([self.members[stem], self.listed]), self.opinion[stem]

    def refined(self) -> Self | None:
        """With one more member in each stem, or None if that takes too much memory."""
        from data_container.groups.kernels import split_lists

        anchoring = self.formation.apart is not None and self.missing == self.size
        room = min(MOST_ENTRIES, int(np.square(self.lengths, dtype=np.int64).sum()))
        entries, lengths, listed, fits = split_lists(
            self.formation.matrices[-1 if anchoring else 0],
            self._offsets,
            self.listed,
            anchoring,
            self.missing - 1,
            room,
        )
        if not fits:
            return None
        stem = np.searchsorted(self._offsets, entries, "right") - 1
        members = np.column_stack([self.members[stem], self.listed[entries]])
        return replace(
            self, opinion=self.opinion[stem], members=members, lengths=lengths, listed=listed
        )


@dataclass(eq=False)
class GroupSample:
    size: int
    random: np.random.RandomState
    testable: bool = False
    groups: list[Ints] = field(default_factory=list)
    """Each group's user codes, in rising order but for a minority member, who comes last."""
    pool: int | None = None
    """If the groups were too rare to find among all users: among how many, chosen at random."""
    _taken: set[frozenset[int]] = field(default_factory=set)

    def fill(self, formation: Formation, count: int) -> None:
        """Draw until there are `count` groups, or no more are to be found."""
        users = formation.users
        if self._fill_exactly(formation, count):
            return
        self.pool = min(len(users) // 2, MATRIX_USERS // 2)
        for _ in range(_POOLS):
            while not self._fill_exactly(
                formation.among(self.random.permutation(users)[: self.pool]), count
            ):
                self.pool //= 2
            if len(self.groups) == count:
                return

    def _fill_exactly(self, formation: Formation, count: int) -> bool:
        """False if the groups are too rare to hit upon, and the ways to them too many to list."""
        proposals = Proposals.of(formation, self.size, self.testable)
        while proposals and not self._draw(proposals, count, _TRIES_BEFORE_REFINING):
            if proposals.missing == 1:
                members, opinions = proposals.every()
                order = self.random.permutation(len(members))
                for batch in np.split(order, range(_BATCH, len(order), _BATCH)):
                    if len(self.groups) < count:
                        self._keep(proposals, members[batch], opinions[batch], count)
                break
            refined = proposals.refined() if len(formation.users) <= MATRIX_USERS else None
            if refined is None:
                return self._draw(proposals, count, _TRIES_BEFORE_POOLING)
            proposals = refined
        return True

    def _draw(self, proposals: Proposals, count: int, tries_for_each: int) -> bool:
        """Whether the sample was filled before new groups came too seldom."""
        before, tries = len(self.groups), 0
        while len(self.groups) < count:
            if tries >= tries_for_each * (len(self.groups) - before + 2):
                return False
            batch = min(max(tries, 2 * _TRIES_BEFORE_REFINING), _BATCH)
            self._keep(proposals, *proposals.draw(batch, self.random), count)
            tries += batch
        return True

    def _keep(self, proposals: Proposals, places: Ints, opinions: Ints, count: int) -> None:
        formation = proposals.formation
        rows = _valid(formation, places, self.size - proposals.missing)
        members = formation.users[places[rows]]
        if self.testable:
            # A group counts under its first shared opinion alone, however many it has.
            starts, shared = formation.people.agreements(members)
            members = members[shared[starts] == opinions[rows]]
        members = np.roll(members, -1, axis=1)
        members[:, : -1 if formation.apart else None].sort(axis=1)
        for group in members:
            if len(self.groups) < count and (key := frozenset(group.tolist())) not in self._taken:
                self._taken.add(key)
                self.groups.append(group.copy())


def _valid(formation: Formation, places: Ints, checked: int) -> Ints:
    """The rows that are valid groups, given that their first `checked` members suit all others."""
    rows = np.arange(len(places))
    for one, other in combinations(range(checked, places.shape[1]), 2):
        rows = rows[formation.joins(places[rows, one], places[rows, other], anchored=one == 0)]
        if not len(rows):
            break
    return rows


def sample_groups(
    formation: Formation, size: int, count: int, seed: int = 0, testable: bool = False
) -> GroupSample:
    """`count` distinct groups, or all that there are, in random order."""
    formation.usable([size])
    sample = GroupSample(size, seeded(seed, f"sample of groups of {size}"), testable)
    sample.fill(formation, count)
    return sample


def testable_groups(
    ratings: Log, kind: str, sizes: Sequence[int], count: int, seed: int
) -> list[Ints]:
    """Up to `count` groups of each size whose members all gave some item the same rating."""
    formation = Formation.of(People(ratings), kind)
    samples = (sample_groups(formation, n, count, seed, True) for n in formation.usable(sizes))
    return [group for sample in samples for group in sample.groups]


def agreed_items(ratings: Log | People, groups: Sequence[Ints]) -> list[Ints]:
    """For each group, the codes of the items that all its members rated alike, in rising order."""
    people = ratings if isinstance(ratings, People) else People(ratings)
    agreed: dict[int, Ints] = {}
    for size in {len(group) for group in groups}:
        places = [place for place, group in enumerate(groups) if len(group) == size]
        starts, shared = people.agreements(np.array([groups[place] for place in places]))
        agreed |= zip(places, np.split(people.opinions[1][shared], starts[1:]), strict=True)
    return [agreed[place] for place in range(len(groups))]
