"""Finds Idomaar's files, and makes one log of training and test."""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Collection
from typing import TYPE_CHECKING, Any

import numpy as np
import pyarrow as pa

from data_container.errors import InputError
from data_container.formats.draft import Draft
from data_container.formats.idomaar import parsing
from data_container.formats.idomaar.parsing import ENTITY, EXPECTED, RELATION, UNKNOWN
from data_container.formats.idomaar.records import ITEM, REQUEST, SESSION, USER, unpadded
from data_container.log.build import NO_QUESTIONS, NO_RECORDS
from data_container.log.log import ALWAYS
from data_container.support.arrays import Ints
from data_container.tables.files import HEAD_LINES, File, children, first_bytes, plain_name
from data_container.tables.validation import excerpt
from data_container.times import format_date

if TYPE_CHECKING:
    from pandas import DataFrame

_ENTITIES, _RELATIONS, _DATA = "entities.dat", "relations.dat", "data.dat"
_TRAINING_FOLDERS = ("train", "training")
_RECORD = re.compile(r'\W*[^\t]+\t[^\t]*\t[-\d. "]*\t(\t[" ]*\{|[" ]*\{[^\t]*(\t[" ]*\{|\s*$))')
_CLICK_WINDOW_MS = 300_000
_BEFORE_ALL_MS = 1000


def recognises(path: File) -> bool:
    if path.is_dir():
        return any(map(recognises, _parts(path)[0]))
    start = first_bytes(path).replace(b"\0", b"").decode("ascii", "ignore")
    lines = [line for line in start.splitlines()[:HEAD_LINES] if line.strip()] or [""]
    looks_so = _RECORD.match(lines[0]) or any(map(parsing.HEADER.match, lines))
    return bool(looks_so) or plain_name(path).name == _RELATIONS


def read(path: File, draft: Draft) -> None:
    """Read the files, and note all in which the log differs from them."""
    draft.reading.allow_only(
        path, "encoding", "time_unit", "time_format", "order", "order_seed", "skip_bad_rows"
    )
    parser, notes = parsing.Parser(draft), draft.notes
    training, test = (list(map(parser.read, files)) for files in _parts(path))
    notes["format"] = "Idomaar's"
    notes |= {what: f"{count:,}" for what, count in parser.oddities.most_common(10)}
    every = pa.concat_tables(training + test).to_pandas()
    every["in_test"] = every.index >= sum(map(len, training))
    entities, expected = (every[every["role"] == role] for role in (ENTITY, EXPECTED))
    rows = _without_copies(every[every["role"].isin([RELATION, REQUEST])], notes)
    if (asks := rows["role"] == REQUEST).all():
        raise InputError(f"{path} holds no relations. Name a folder that has the training data.")
    truths = _truths(rows, expected)
    rows = rows.assign(time=_times(rows, draft, path))
    _set_cut(rows, draft)

    described = set(entities["subject"].tolist())
    objects = {item for truth in truths.values() for item, _ in truth}
    users = _plain_ids(rows["subject"].unique().tolist(), described, USER, draft)
    items = _plain_ids(objects.union(rows["item"][~asks].unique().tolist()), described, ITEM, draft)
    named = {"users": entities["subject"].map(users), "items": entities["subject"].map(items)}
    is_unused = named["users"].isna() & named["items"].isna()
    if len(unused := entities["kind"][is_unused].value_counts()):
        notes["entities left out, being neither users nor items"] = ", ".join(
            f"{count:,} of type {excerpt(kind)}" for kind, count in unused.head().items()
        )
    for side in named:
        own = entities[named[side].notna()]
        # Where the rows' times are made up, the entities' mean nothing.
        times = pa.array(own["time"] * (np.nan if draft.reading.order else 1), pa.int64())
        records = [named[side].dropna(), times.fill_null(int(ALWAYS)), own["properties"]]
        draft.tables[side] = pa.table(list(map(pa.array, records)), schema=NO_RECORDS.schema)
    rows = rows.assign(user=rows["subject"].map(users), item=rows["item"].map(items))
    acts = rows.loc[~asks, ["user", "item", "time", "value", "kind", "properties"]]
    draft.add(pa.Table.from_pandas(acts))
    asked = rows[asks]
    lists = [truths[request] for request in asked["request"]]
    questions = asked[["user", "time"]].to_dict("list") | {
        "candidates": [None] * len(asked),
        "context": [None if each == "{}" else each for each in asked["properties"]],
        "truth_items": [[items[item] for item, _ in truth] for truth in lists],
        "truth_ratings": [[value for _, value in truth] for truth in lists],
    }
    draft.tables["questions"] = pa.table(questions, schema=NO_QUESTIONS.schema)


def _parts(path: File) -> tuple[list[File], list[File]]:
    """The training files and the test files."""
    if not path.is_dir():
        beside = _own_files(path.parent, _ENTITIES) if plain_name(path).name == _RELATIONS else []
        return [*beside, path], []
    folders = {child.name.lower(): child for child in children(path) if child.is_dir()}
    # Where a split stands beside the whole set, the whole set holds the test file's truth too.
    home = next((folders[name] for name in _TRAINING_FOLDERS if name in folders), path)
    training, test = (
        _own_files(folder, _DATA) or _own_files(folder, _ENTITIES, _RELATIONS) if folder else []
        for folder in (home, folders.get("test"))
    )
    return training, test


def _own_files(folder: Any, *names: str) -> list[File]:
    """Find a folder's data files. Where one is both plain and compressed, take the plain one."""
    files = {plain_name(each).name: each for each in children(folder)[::-1] if each.is_file()}
    return [files[name] for name in names if name in files]


def _without_copies(rows: "DataFrame", notes: dict[str, str]) -> "DataFrame":
    copies = rows["in_test"] & (rows["role"] == RELATION) & rows["time"].notna()
    if copies.any():
        alike = rows.groupby(list(rows.columns.drop("in_test")), dropna=False, sort=False)
        copies &= ~alike["in_test"].transform("all")
    if copies.any():
        notes["test relations that repeat training's"] = f"{copies.sum():,}, each read once"
    return rows[~copies]


def _truths(rows: "DataFrame", expected: "DataFrame") -> dict[str, list[tuple[str, float | None]]]:
    """By request, the expected items. In NewsREEL, those its user opens within five minutes."""
    truths, visits = defaultdict(list), defaultdict(list)
    for row in expected[expected["request"].isin(rows["request"].dropna())].itertuples():
        truths[row.request].append((row.item, None if np.isnan(row.value) else row.value))
    known = (rows["subject"] != f"{USER}:{UNKNOWN}") & rows["domain"].notna() & (rows["time"] > 0)
    for row in rows[known & (rows["item"] != f":{UNKNOWN}")].sort_values("time").itertuples():
        visits[row.subject, row.domain].append((row.time, row.item))
    for row in rows[known & (rows["role"] == REQUEST)].itertuples():
        own, ends = visits[row.subject, row.domain], (row.time, row.time + _CLICK_WINDOW_MS)
        start, stop = (bisect_right(own, end, key=lambda visit: visit[0]) for end in ends)
        opened = sorted({item for _, item in own[start:stop]})
        truths[row.request] = truths[row.request] or [(item, None) for item in opened]
    return truths


def _times(rows: "DataFrame", draft: Draft, path: File) -> Ints:
    """The rows' own times, or with `--order` made-up ones."""
    order, undated = draft.reading.order, rows["time"].isna()
    is_tested = rows["in_test"] | (rows["role"] == REQUEST)
    if is_tested.any() and order != "file" and (order or undated[is_tested].any()):
        problem = "which cannot be shuffled" if order else "and some have no time"
        raise InputError(
            f"{path} holds requests or test rows, {problem}. Give --order file to replay the rows "
            "as they stand."
        )
    if order or undated.all():
        ids = [[name.partition(":")[2] for name in rows[each]] for each in ("subject", "item")]
        return draft.made_up_times(pa.table(ids, ["user", "item"]))
    if undated.any():
        draft.notes["relations with no time"] = f"{undated.sum():,}, placed before all others"
    return np.array(rows["time"].fillna(rows["time"].min() - _BEFORE_ALL_MS), np.int64)


def _set_cut(rows: "DataFrame", draft: Draft) -> None:
    """Begin the test period at the first request or row of the test file, if there is that file."""
    training = rows["time"][~rows["in_test"]]
    if len(training) == len(rows):
        draft.facts.cut = None if draft.reading.order else draft.facts.cut
        return
    draft.facts.cut = cut = int(rows["time"][rows["in_test"] | (rows["role"] == REQUEST)].min())
    if later := (training >= cut).sum():
        draft.notes["overlap"] = (
            f"{later:,} of the {len(training):,} training rows are no earlier than the test file, "
            f"which begins at {format_date(cut)}. They are replayed at their own times, in the "
            "test period. --order file puts all training first, and so shows the future"
        )


def _plain_ids(
    used: Collection[str], described: Collection[str], usual_type: str, draft: Draft
) -> dict[str, str]:
    """An id for each name that is used, and for each described one of the same types.

    The main type is left off. Any other stays, so that session 7 is not user 7.
    """
    wanted = {name.partition(":")[0] for name in used}
    main = types.pop() if len(types := wanted - {"", SESSION}) == 1 else usual_type
    entities = {name for name in described if name.partition(":")[0] in wanted | {main}}
    names = (*used, *entities)
    ids = {name: name[1:] if name[0] == ":" else name.removeprefix(f"{main}:") for name in names}
    spellings = defaultdict(set)
    # Only the files that replaybench writes give their unit of time, and their ids are exact.
    for name, each in () if draft.facts.time_unit else ids.items():
        own = name.partition(":")[2]
        spellings[each.removesuffix(own), unpadded(own)].add(each)
    declared, chosen = {ids[name] for name in entities}, dict[str, str]()
    for same in spellings.values():
        if len(same) > 1 and len(same & declared) < 2:
            best = max(same & declared or same, key=len)
            chosen |= dict.fromkeys(same - {best}, best)
    role = "user" if usual_type == USER else "item"
    if chosen:
        draft.notes[f"{role} ids"] = (
            f"{len(chosen):,} differ from another only in leading zeros, and are read as it: "
            f"{min(chosen)} as {chosen[min(chosen)]}"
        )
    if others := sorted(wanted - {"", main}):
        draft.notes[f"also {role}s"] = f"{', '.join(map(excerpt, others[:5]))}, named TYPE:ID"
    return {name: chosen.get(each, each) for name, each in ids.items()}
