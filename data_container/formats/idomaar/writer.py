"""Writes a log as one of Idomaar's files.

It holds a header, entities, relations, requests and `EOF`, whose properties keep the scale, the
unit of time and the cut. Items get the type `movie`, and requests a `reclen` of 10.
"""

import math
from collections.abc import Iterator
from itertools import chain
from pathlib import Path

import msgspec
import pyarrow as pa

from data_container.errors import InputError
from data_container.formats.draft import KEY, Metadata
from data_container.formats.events import interaction_lines, record_lines
from data_container.formats.idomaar import records
from data_container.log.log import ALWAYS, Log, Questions

_LIST_LENGTH = 10


def write(log: Log, path: Path) -> None:
    if len(log.members) or (log.questions and len(log.questions.candidates.flatten())):
        raise InputError(
            f"Idomaar's format has no place for the real groups or the candidates of {log.name}. "
            "Choose another format."
        )
    with path.open("wb") as file:
        file.writelines(line + b"\n" for line in _lines(log))


def _lines(log: Log) -> Iterator[bytes]:
    times = [log.time, log.user_records.time, log.item_records.time]
    times += [log.questions.time] if log.questions else []
    in_seconds = not any((each[each != ALWAYS] % 1000).any() for each in times)
    facts = Metadata.of(log)
    facts.time_unit = "s" if in_seconds else "ms"
    writer = records.RecordWriter(facts.time_unit)
    yield "\t".join(records.COLUMNS).encode()
    for line in chain(record_lines(log), interaction_lines(log)):
        yield writer.event(msgspec.json.decode(line))
    if log.questions:
        yield from _requests(log, log.questions, writer)
    yield records.line(records.END, 0, 0, {KEY: facts}, {})


def _requests(log: Log, questions: Questions, writer: records.RecordWriter) -> Iterator[bytes]:
    users, items = log.users.tolist(), log.items.tolist()
    names = ("subject", "time", "context", "truth_items", "truth_ratings")
    asked = pa.table({name: getattr(questions, name) for name in names}).sort_by("time")
    for number, row in enumerate(asked.to_pylist(), writer.relations + 1):
        subject = records.subject_link(users[row["subject"]])
        evidences = [
            {
                "evidence": {"type": "relevant"}
                if math.isnan(value)
                else {"type": "rating", "value": records.plain_number(value)},
                "subject": dict(zip(("type", "id"), subject.split(":", 1), strict=True)),
                "object": {"type": records.ITEM, "id": items[item]},
            }
            for item, value in zip(row["truth_items"], row["truth_ratings"], strict=True)
        ]
        properties, links = records.split_links(msgspec.json.decode(row["context"] or "{}"))
        properties |= {"reclen": _LIST_LENGTH, "expected": {"evidences": evidences}}
        links |= {"subject": subject}
        yield records.line(records.REQUEST, number, writer.time(row["time"]), properties, links)
