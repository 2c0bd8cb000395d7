"""Makes a log of the tables that a reader has checked, with a code in place of each id."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from data_container.errors import InputError
from data_container.log.log import ALWAYS, Log, Questions, Records
from data_container.support.arrays import Ints, concatenated, lists_of, unpack, whole
from data_container.tables.validation import as_json

_TEXT, _IDS = pa.string(), pa.list_(pa.string())
_ACT = {"user": _TEXT, "item": _TEXT, "time": pa.int64()}
_ASKED = {"user": _TEXT, "time": pa.int64(), "candidates": _IDS, "context": _TEXT}
_TRUTH = {"truth_items": _IDS, "truth_ratings": pa.list_(pa.float64())}
NO_RATINGS = pa.schema(_ACT | {"value": pa.float64()}).empty_table()
_NO_INTERACTIONS = pa.schema(_ACT | {"kind": _TEXT, "properties": _TEXT}).empty_table()
NO_RECORDS = pa.schema({"id": _TEXT, "time": pa.int64(), "properties": _TEXT}).empty_table()
NO_QUESTIONS = pa.schema(_ASKED | _TRUTH).empty_table()
_NO_GROUPS = pa.schema({"id": _TEXT, "members": _IDS}).empty_table()


def build_log(
    name: str,
    ratings: pa.Table = NO_RATINGS,
    scale: tuple[float, float] | None = None,
    *,
    interactions: pa.Table = _NO_INTERACTIONS,
    users: pa.Table = NO_RECORDS,
    items: pa.Table = NO_RECORDS,
    groups: pa.Table = _NO_GROUPS,
    questions: pa.Table = NO_QUESTIONS,
    cut: int | None = None,
    synthetic: bool = False,
) -> Log:
    """Make a log of tables whose rows may come in any order.

    Ids are strings, integers or dictionaries of either; times are Unix milliseconds. In
    `ratings` and `questions`, a boolean column `by_group` may say that `user` is a group's id.

    Args:
        ratings: `user`, `item`, `time` and `value`.
        interactions: `user`, `item`, `time`, `kind`, and `properties` as JSON text.
        users: `id`, `properties` as JSON text, and `time` unless they always held.
        items: as `users`.
        groups: `id` and a list of `members`, once for each group that is named anywhere.
        questions: `user`, `time`, the lists `truth_items` and `truth_ratings`, and a list of
            `candidates` and a `context` as JSON text, which may be null.
    """
    if not (ratings.num_rows or interactions.num_rows):
        raise InputError(f"{name} holds no ratings or other interactions.")
    members_of = _members_by_group(groups)
    sizes, member_ids = unpack(pa.array(members_of.values(), _IDS))
    user_ids, (user, asking, described_users, members) = _encode_subjects(
        [[ratings, interactions], [questions]], [users["id"], member_ids], list(members_of)
    )
    real_groups = np.arange(len(user_ids) - len(sizes), len(user_ids), dtype=np.int32)
    group_records = Records(real_groups, np.full(len(sizes), ALWAYS), as_json(members_of.values()))
    listed = [unpack(questions[column])[1] for column in ("candidates", "truth_items")]
    item_ids, (item, described_items, candidates, truth) = _encode(
        [ratings["item"], interactions["item"]], [items["id"]], *([each] for each in listed)
    )
    details, detail_of_interactions = _encode_details(interactions)
    detail = np.zeros(len(user), np.int32)
    detail[ratings.num_rows :] = detail_of_interactions + 1
    no_values = pa.array(np.zeros(interactions.num_rows))
    return Log(
        name=name,
        scale=(float(scale[0]), float(scale[1])) if scale and ratings.num_rows else None,
        synthetic=synthetic,
        users=user_ids,
        members=lists_of(sizes, members),
        items=item_ids,
        details=pa.concat_arrays([pa.array([""]), details]),
        feedback=(np.arange(len(details) + 1) == 0) == bool(ratings.num_rows),
        user_records=_records(described_users, users).plus(group_records),
        item_records=_records(described_items, items),
        time=concatenated([*ratings["time"].chunks, *interactions["time"].chunks], np.int64),
        user=user,
        item=item,
        value=concatenated([*ratings["value"].chunks, no_values], np.float64),
        detail=detail,
        cut=cut,
        questions=_questions(questions, asking, candidates, truth) if questions.num_rows else None,
    )


def _questions(table: pa.Table, subject: Ints, candidates: Ints, truth: Ints) -> Questions:
    offered = lists_of(unpack(table["candidates"])[0], candidates)
    counts, ratings = unpack(table["truth_ratings"])
    return Questions(
        time=table["time"].to_numpy(),
        subject=subject,
        candidates=pc.if_else(whole(table["candidates"].is_valid()), offered, None),
        context=table["context"].cast(pa.string()).combine_chunks(),
        truth_items=lists_of(counts, truth),
        truth_ratings=lists_of(counts, ratings.cast(pa.float64()).fill_null(np.nan)),
    )


def _records(subject: Ints, table: pa.Table) -> Records:
    dated = "time" in table.column_names
    time = table["time"].to_numpy() if dated else np.full(table.num_rows, ALWAYS)
    properties = table["properties"].cast(pa.string()).combine_chunks()
    keys = pa.table({"subject": subject, "time": time, "properties": properties})
    order = pc.sort_indices(keys, [(name, "ascending") for name in keys.column_names])
    return Records(subject, time, properties).take(order.to_numpy())


def _encode(*series: Sequence[pa.ChunkedArray | pa.Array]) -> tuple[pa.Array, list[Ints]]:
    """The sorted distinct texts, and each series of columns, joined, as places among them."""
    chunks = ([c for one in each for c in getattr(one, "chunks", [one])] for each in series)
    pieces = [[chunk.dictionary_encode() for chunk in each if len(chunk)] for each in chunks]
    # Each piece's own dictionary is coded, so that its rows take only one look-up.
    texts = [piece.dictionary.cast(pa.string()) for each in pieces for piece in each]
    merged = whole(pa.chunked_array(texts, pa.string()).dictionary_encode())
    order = pc.sort_indices(merged.dictionary).to_numpy()
    ranks = np.empty(len(order), np.int32)
    ranks[order] = np.arange(len(order))
    places = iter(np.split(ranks[merged.indices], np.cumsum([len(each) for each in texts])))

    recoded = (
        [pa.DictionaryArray.from_arrays(piece.indices, next(places), safe=False) for piece in each]
        for each in pieces
    )
    return merged.dictionary.take(order), [concatenated(each, np.int32) for each in recoded]


def _encode_subjects(
    acting: Sequence[Sequence[pa.Table]], users: Sequence[pa.Array], groups: list[str]
) -> tuple[pa.Array, list[Ints]]:
    """Code the `user` of each series of tables, and then more users. Real groups follow users."""
    flagged = (table for each in acting for table in each if "by_group" in table.column_names)
    if not groups and not any(pc.any(table["by_group"]).as_py() for table in flagged):
        return _encode(*([t["user"] for t in each] for each in acting), *([ids] for ids in users))

    def marked(ids: pa.Array, by_group: pa.Array | bool = False) -> pa.Array:
        """Put 0 before a user's id and 1 before a group's, so that they differ and sort apart."""
        mark = pc.if_else(pc.coalesce(by_group, False), "1", "0")
        return pc.binary_join_element_wise(mark, ids.cast(_TEXT), "")

    columns = [[dict(zip(t.column_names, t.columns, strict=True)) for t in each] for each in acting]
    series = [[marked(c["user"], c.get("by_group", False)) for c in each] for each in columns]
    series += [[marked(ids)] for ids in users] + [[marked(pa.array(groups, _TEXT), True)]]
    ids, codes = _encode(*series)
    if unknown := {each[1:] for each in ids.tolist() if each[0] == "1"} - set(groups):
        raise InputError(f"Group {min(unknown)} has no list of members.")
    return pc.utf8_slice_codeunits(ids, 1), codes[:-1]


def _encode_details(interactions: pa.Table) -> tuple[pa.Array, Ints]:
    """Code each row's kind and properties together, as `_encode` does."""
    kinds, (kind,) = _encode([interactions["kind"]])
    texts, (text,) = _encode([interactions["properties"]])
    pairs = pc.dictionary_encode(pa.array(kind.astype(np.int64) * len(texts) + text))
    kind, text = np.divmod(pairs.dictionary.to_numpy(), max(len(texts), 1))
    heads = pc.binary_join_element_wise('"kind":', as_json(kinds.tolist()), ',"properties":', "")
    fragments = pc.binary_join_element_wise(heads.take(kind), texts.take(text), "")
    details, (places,) = _encode([fragments])
    return details, places[pairs.indices.to_numpy()]


def _members_by_group(groups: pa.Table) -> dict[str, list[str]]:
    """Keep each group once, sorted by id. One that is listed again must have the same members."""
    known: dict[str, list[str]] = {}
    for group in groups.to_pylist():
        members = list(map(str, group["members"]))
        if set(known.setdefault(str(group["id"]), members)) != set(members):
            raise InputError(f"Group {group['id']} has two lists of members. Keep one of them.")
    return dict(sorted(known.items()))
