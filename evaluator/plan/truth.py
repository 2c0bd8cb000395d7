"""What the data says about each request, and about the items that were recommended."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.log.log import ALWAYS, Log
from data_container.support.arrays import (
    Ints,
    batches_of,
    in_slices,
    lists_of,
    owners_of,
    side_by_side,
    unpack,
)
from evaluator.judges.panel import JudgesRecord, Panel
from evaluator.plan.groups.judged import is_judged, judged_columns
from evaluator.plan.history.items import ItemHistory

_SPARE_HASH_BITS, _MOST_HASH_BITS = 5, 23


@dataclass(frozen=True)
class Truth:
    table: pa.Table
    """By request id: `known`, `fallback`, `truth_members`, `truth_items` and `truth_ratings`,
    `starts_session` where it applies, and in a sample the `SAMPLE_COLUMNS`."""
    ratings: Log
    catalog: pa.Array
    """The ids of the items that the run publishes."""
    items: ItemHistory
    judges: Panel | None = None
    """Of the lists of synthetic and given groups, in rated data."""

    def beside(self, requests: pa.Table, answers: pa.Table) -> pa.Table:
        """The answered requests, each with its answer and its truth: all that scoring needs."""
        ids = answers["id"]
        asked = requests.drop_columns("names_truth").take(pc.index_in(ids, requests["id"]))
        table = joined_columns(asked, answers, self.table.take(ids))
        lists = table.select(["time", "members", "candidates", "answer_items"])
        about = list(side_by_side(self._about_items, (lists[rows] for rows in batches_of(lists))))
        added = {name: pa.chunked_array(each[name] for each in about) for name in about[0]}
        if self.judges and is_judged(table).any():
            added |= judged_columns(table, self.judges.judge, self.ratings)
        for name, column in added.items():
            table = table.append_column(name, column)
        return table

    def judges_record(self, requests: pa.Table) -> JudgesRecord | None:
        """How accurate the judges are, if they judge any of these requests."""
        return self.judges.record if self.judges and is_judged(requests).any() else None

    def limited_to(self, requests: pa.Table) -> "Truth":
        """Drops the ratings of those whom no request names."""
        named = _codes(unpack(requests["members"])[1], self.ratings.users)
        is_named = np.isin(np.arange(len(self.ratings.users)), named)
        return replace(self, ratings=self.ratings.take(is_named[self.ratings.user]))

    def _about_items(self, table: pa.Table) -> dict[str, pa.Array]:
        """What is known of each listed item."""
        lengths, items = unpack(table["answer_items"])
        return {
            "in_catalog": lists_of(lengths, pc.is_in(items, self.catalog)),
            "already_rated": self._already_rated(table),
            **self.items.columns(table),
        }

    def _already_rated(self, table: pa.Table) -> pa.Array:
        """For each recommended item, whether any member had rated it before the request."""
        ratings = self.ratings
        lengths, items = unpack(table["answer_items"])
        item, request = _codes(items, ratings.items), owners_of(lengths)
        listed = np.flatnonzero(item >= 0)
        member_counts, members = unpack(table["members"])
        members = lists_of(member_counts, _codes(members, ratings.users))
        member_counts, members = unpack(members.take(request[listed]))
        entry = listed[owners_of(member_counts)]
        pairs = ratings.pairs(members.to_numpy(), item[entry])
        # Few listed items were ever rated, and one look at a table of hashes rules out most others.
        bits = min(len(pairs).bit_length() + _SPARE_HASH_BITS, _MOST_HASH_BITS)
        is_listed = np.zeros(1 << bits, bool)
        is_listed[_hashed(pairs, bits)] = True

        def matches(part: slice) -> Ints:
            hashes = _hashed(ratings.pairs(ratings.user[part], ratings.item[part]), bits)
            return np.arange(part.start, part.stop)[is_listed.take(hashes)]

        times = table["time"].to_numpy()
        earlier = int(np.searchsorted(ratings.time, times.max(initial=ALWAYS)))
        rows = np.concatenate([np.zeros(0, int), *in_slices(earlier, matches)])
        rated_pairs = pa.array(ratings.pairs(ratings.user[rows], ratings.item[rows]))
        first_rated = np.append(ratings.time[rows], np.iinfo(np.int64).max)[
            _codes(pairs, rated_pairs)
        ]
        rated = np.zeros(len(items), bool)
        rated[entry[first_rated < times[request[entry]]]] = True
        return lists_of(lengths, rated)


def joined_columns(*parts: pa.Table) -> pa.Table:
    """The columns of several tables of the same rows, as one table."""
    return pa.table({name: part[name] for part in parts for name in part.column_names})


def _hashed(keys: Ints, bits: int) -> Ints:
    """The top bits of each key's product with a large odd number."""
    hashes: Ints = ((keys * 0x2545F4914F6CDD1D) >> (64 - bits)) & ((1 << bits) - 1)
    return hashes


def _codes(texts: pa.Array, ids: pa.Array) -> Ints:
    codes: Ints = pc.index_in(texts, ids).fill_null(-1).to_numpy()
    return codes
