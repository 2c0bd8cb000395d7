"""What every model needs to remember: the catalogue so far, and who has rated what."""

from array import array
from collections.abc import Iterator, Sequence
from itertools import repeat
from typing import TypeAlias, overload

import numpy as np
import numpy.typing as npt

Codes: TypeAlias = npt.NDArray[np.intp]
UNKNOWN = -1
# A group may have the id of a user. No id in a table starts with this character.
_GROUP_PREFIX = "\0"


def group_as_user(group: str) -> str:
    """The user id under which a real group's own ratings are learned."""
    return _GROUP_PREFIX + group


class History:
    """Numbers users and items 0, 1, 2, … in the order in which events first name them."""

    def __init__(self) -> None:
        self.user_codes: dict[str, int] = {}
        self.item_codes: dict[str, int] = {}
        self.item_ids: list[str] = []
        self.group_ids: dict[int, str] = {}
        """The id of each real group that has rated as a user of its own, by its user code."""
        self.members: dict[str, list[str]] = {}
        """The latest members of each real group."""
        self._rated: list[array[int]] = []
        self._catalog = self.items([])

    def add_user(self, user: str) -> int:
        code = self.user_codes.get(user)
        if code is None:
            code = self.user_codes[user] = len(self._rated)
            self._rated.append(array("i"))
        return code

    def add_item(self, item: str) -> int:
        code = self.item_codes.get(item)
        if code is None:
            code = self.item_codes[item] = len(self.item_ids)
            self.item_ids.append(item)
        return code

    def add_group(self, group: str) -> str:
        """Give a real group a user code, and return its id as a user."""
        user = group_as_user(group)
        self.group_ids[self.add_user(user)] = group
        return user

    def add_rating(self, user: str, item: str) -> tuple[int, int]:
        try:
            codes = self.user_codes[user], self.item_codes[item]
        except KeyError:
            codes = self.add_user(user), self.add_item(item)
        self._rated[codes[0]].append(codes[1])
        return codes

    def add_ratings(self, users: Codes, items: Codes) -> None:
        """As `add_rating` for each pair of codes, but a user at a time."""
        # Sorting these keys is several times as fast as a stable `argsort`.
        order = np.sort(users << 32 | np.arange(len(users))) & 0xFFFFFFFF
        by_user, counts = items[order].astype(np.intc), np.bincount(users)
        raters = counts.nonzero()[0]
        text, start = by_user.tobytes(), 0
        stops = counts[raters].cumsum() * by_user.itemsize
        for user, stop in zip(raters.tolist(), stops.tolist(), strict=True):
            self._rated[user].frombytes(text[start:stop])
            start = stop

    def user_code(self, user: str) -> int:
        return self.user_codes.get(user, UNKNOWN)

    def rated(self, user: str) -> Codes:
        """The codes of the items that a user has rated, oldest first."""
        code = self.user_codes.get(user)
        return np.array(() if code is None else self._rated[code], dtype=np.intp)

    def all_rated(self, users: Sequence[str] | None = None) -> tuple[Codes, npt.NDArray[np.intc]]:
        """Where each user's ratings start, and the codes that `rated` gives, end to end.

        By default the users are all, in the order of their codes.
        """
        rated = self._rated
        if users is not None:
            codes = map(self.user_codes.get, users)
            rated = [array("i") if code is None else self._rated[code] for code in codes]
        starts = np.array([0, *map(len, rated)], dtype=np.intp).cumsum()
        return starts, np.frombuffer(bytearray().join(rated), dtype=np.intc)

    def by_groups(self, users: Codes) -> npt.NDArray[np.bool_]:
        """Which of these user codes are those of real groups."""
        return np.fromiter(map(self.group_ids.__contains__, users.tolist()), bool, len(users))

    def rated_ids(self, user: str) -> list[str]:
        return [self.item_ids[code] for code in self.rated(user).tolist()]

    def items(self, ids: list[str]) -> "Items":
        return Items(self, ids=ids)

    def items_at(self, codes: Codes) -> "Items":
        """The items of some codes, which are in rising order."""
        return Items(self, codes=codes)

    def catalog(self) -> "Items":
        """Every item so far, in the order of their codes."""
        if len(self._catalog) != len(self.item_ids):
            self._catalog = self.items_at(np.arange(len(self.item_ids)))
        return self._catalog


class Items(Sequence[str]):
    """Item ids, which a model that keeps arrays can also read as `codes`.

    It is made from either, and works out the other only if that is read.
    """

    def __init__(
        self, history: History, ids: list[str] | None = None, codes: Codes | None = None
    ) -> None:
        self._id_of, self._code_of = history.item_ids, history.item_codes
        self._ids, self._codes = ids, codes

    @property
    def ids(self) -> list[str]:
        if self._ids is None:
            known, codes = self._id_of, self.codes
            has_gaps = len(codes) and codes[-1] >= len(codes)
            self._ids = [known[c] for c in codes.tolist()] if has_gaps else known[: len(codes)]
        return self._ids

    @property
    def codes(self) -> Codes:
        """Each item's code, or -1 for an item that no event has named yet."""
        if self._codes is None:
            codes = map(self._code_of.get, self.ids, repeat(UNKNOWN))
            self._codes = np.fromiter(codes, np.intp, len(self.ids))
        return self._codes

    def __len__(self) -> int:
        return len(self.codes if self._ids is None else self._ids)

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids)

    @overload
    def __getitem__(self, index: int) -> str: ...
    @overload
    def __getitem__(self, index: slice) -> list[str]: ...
    def __getitem__(self, index: int | slice) -> str | list[str]:
        if self._ids is None and not isinstance(index, slice):
            return self._id_of[int(self.codes[index])]
        return self.ids[index]
