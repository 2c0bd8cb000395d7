"""Real groups as the literature splits them: CAMRa2011 with ratings, and Mafengwo without.

Rows with only two columns are interactions. The warm-up is shuffled by a hash of household and
item, so the order of the rows does not matter, and a household's ratings of an item share a step
with its members'. All requests stand in one step after it, so every list is asked before any
`predict` names a test item.

The negatives are not all unrated. A test item that stands among its own negatives is offered once.
"""

from collections import Counter
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.formats.draft import Draft
from data_container.support.arrays import lists_of, whole
from data_container.tables import validation
from data_container.tables.files import File, children
from data_container.tables.rows import BadRows, Converters, plain
from data_container.tables.text.delimited import Delimited, Dialect

SCALE = (0.0, 100.0)
_MEMBERS, _GROUP_RATINGS = "groupMember.txt", "groupRatingTrain.txt"
_SUBJECTS = ("user", "group")
_PAIR = r"^\((?P<user>[^,]+),(?P<item>[^,]+)\)$"
_TEST_AFTER_MS = 1000
_LISTS = Dialect((" ", "\t"), quoted=False, free_text=1)


def recognises(path: File) -> bool:
    return path.is_dir() and {_MEMBERS, _GROUP_RATINGS} <= {each.name for each in children(path)}


def read(path: File, draft: Draft) -> None:
    draft.reading.allow_only(path, "encoding", "order", "order_seed")
    if draft.reading.order == "file":
        raise InputError(f"The rows of {path} are in no order of time. Leave out --order file.")
    draft.assume(order="shuffle")
    draft.facts.scale, draft.bad_rows = SCALE, BadRows()
    folder = _Folder(path, draft)
    groups = folder.table(_MEMBERS, {"id": validation.ids, "members": _members}, _LISTS)
    ratings = pa.concat_tables([folder.ratings(subject, "Train") for subject in _SUBJECTS])
    # A household's rating is mostly a copy of a member's, so the two must share a step.
    by_household = pa.table({"user": _households(ratings, groups), "item": ratings["item"]})
    times = draft.made_up_times(by_household)
    draft.add(ratings.append_column("time", pa.array(times)))
    questions = pa.concat_tables([folder.questions(subject) for subject in _SUBJECTS])
    # So is each test rating. In one step, every list is asked before any item is named.
    asked_at = np.full(questions.num_rows, times.max(initial=0) + _TEST_AFTER_MS)
    questions = questions.append_column("time", pa.array(asked_at))
    questions = questions.append_column("context", pa.nulls(len(asked_at), pa.string()))
    draft.tables |= {"groups": groups, "questions": questions}
    order = "the files have no times, so training is shuffled (--order-seed) and tests follow it"
    form = "CAMRa2011" if folder.is_rated else "CAMRa2011's layout without ratings, as Mafengwo"
    draft.notes |= {"format": form, "order": order}


class _Folder:
    def __init__(self, path: File, draft: Draft) -> None:
        self._path, self._draft = path, draft
        self._files = {file.name: file for file in children(path)}
        first_rows = Delimited(self._files[_GROUP_RATINGS], draft.reading.encoding).top.rows
        self.is_rated = any(len(list(filter(None, row))) > 2 for row in first_rows)

    def table(self, name: str, columns: Converters, dialect: Dialect) -> pa.Table:
        if name not in self._files:
            raise InputError(f"{self._path} has no {name}. Copy the whole of the data's folder.")
        return plain(self._draft.read_columns(self._files[name], columns, dialect))

    def ratings(self, subject: str, part: str) -> pa.Table:
        columns: dict[str, validation.Convert] = {"user": validation.ids, "item": validation.ids}
        if self.is_rated:
            columns["value"] = partial(validation.ratings, scale=self._draft.scale)
        table = self.table(f"{subject}Rating{part}.txt", columns, Dialect())
        if not self.is_rated:
            table = table.append_column("value", pa.nulls(table.num_rows, pa.float64()))
        return table.append_column("by_group", pa.repeat(subject == "group", table.num_rows))

    def questions(self, subject: str) -> pa.Table:
        """Make a request for each test row that has negatives, or else for each user or group."""
        tests, negatives = self.ratings(subject, "Test"), f"{subject}RatingNegative.txt"
        if negatives in self._files:
            tests = tests.sort_by([("user", "ascending"), ("item", "ascending")])
            candidates = self._candidates(negatives, tests)
            ones = np.ones(tests.num_rows, int)
            truth = [lists_of(ones, whole(tests[column])) for column in ("item", "value")]
        else:
            lists = [("item", "list"), ("value", "list")]
            tests = tests.group_by(["user", "by_group"], use_threads=False).aggregate(lists)
            candidates = pa.nulls(tests.num_rows, pa.list_(pa.string()))
            truth = [tests["item_list"], tests["value_list"]]
        names = ["user", "by_group", "candidates", "truth_items", "truth_ratings"]
        return pa.table([tests["user"], tests["by_group"], candidates, *truth], names)

    def _candidates(self, name: str, tests: pa.Table) -> pa.Array:
        rows = self.table(name, {"pair": _pairs, "negatives": _words}, _LISTS).to_pylist()
        rows.sort(key=lambda row: tuple(row["pair"].values()))
        listed = Counter(tuple(row["pair"].values()) for row in rows)
        tested = Counter(zip(tests["user"].to_pylist(), tests["item"].to_pylist(), strict=True))
        if odd := (listed - tested) + (tested - listed):
            raise InputError(
                f"{self._files[name]} needs one line for each line of its test file, but they "
                f"differ on ({','.join(min(odd))}). Copy both files again."
            )
        lists = [[row["pair"]["item"], *row["negatives"]] for row in rows]
        return pa.array(lists, pa.list_(pa.string()))


def _households(ratings: pa.Table, groups: pa.Table) -> pa.Array:
    """For each rating, the group that gave it or that its user is in, or else that user."""
    rows = groups.sort_by("id").to_pylist()
    home = {user: group["id"] for group in rows for user in group["members"]}
    place = pc.index_in(ratings["user"], pa.array(list(home), pa.string()))
    of_user = pc.coalesce(pa.array(list(home.values()), pa.string()).take(place), ratings["user"])
    return pc.if_else(ratings["by_group"], ratings["user"], of_user)


def _words(texts: pa.Array) -> pa.Array:
    digits = validation.matching(texts, r"^[\s,]*\d[\d\s,]*$")
    validation.require(digits, texts, "{} is not a list of numbers. Correct the line.")
    return pc.utf8_split_whitespace(validation.text(pc.replace_substring(texts, ",", " ")))


def _members(texts: pa.Array) -> pa.Array:
    return validation.members(_words(texts).to_pylist())


def _pairs(texts: pa.Array) -> pa.Array:
    pairs = pc.extract_regex(texts, _PAIR)
    validation.require(pairs.is_valid(), texts, "{} is not a pair such as (157,2970). Correct it.")
    return pairs
