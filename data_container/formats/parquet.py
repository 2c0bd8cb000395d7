"""Parquet as `convert` writes it: a plain table of events, with all else in its metadata."""

from pathlib import Path

import msgspec
import pyarrow as pa
import pyarrow.compute as pc

from data_container.formats import events
from data_container.formats.draft import KEY, Draft, Metadata
from data_container.log.log import Log
from data_container.tables.files import Block
from data_container.tables.sources import BATCH_ROWS, Parquet

_RECORDS = f"{KEY}.records"
_PROPERTIES_IN_DETAIL = r'^"kind":"(?:[^"\\]|\\.)*","properties":(?P<text>.*)'


def write(log: Log, path: Path) -> None:
    import pyarrow.parquet as pq

    kinds = pa.array([None, *log.kinds[1:]], pa.string())
    properties = pc.struct_field(pc.extract_regex(log.details, _PROPERTIES_IN_DETAIL), 0)

    def rows(part: Log) -> pa.Table:
        by_group = part.user >= log.user_count
        columns = {"user": log.users.take(pa.array(part.user, mask=by_group))}
        if len(log.members):
            columns["group"] = log.users.take(pa.array(part.user, mask=~by_group))
        columns["item"] = log.items.take(part.item)
        columns["rating"] = pa.array(part.value, mask=~part.is_rating)
        columns["time"] = pa.array(part.time, pa.timestamp("ms", "UTC"))
        if len(kinds) > 1:
            columns |= {"kind": kinds.take(part.detail), "properties": properties.take(part.detail)}
        return pa.table(columns)

    with pq.ParquetWriter(
        path, rows(log.take(slice(0))).schema, compression="zstd", write_page_checksum=True
    ) as writer:
        for start in range(0, len(log), BATCH_ROWS):
            writer.write_table(rows(log.take(slice(start, start + BATCH_ROWS))))
        facts, records = msgspec.json.encode(Metadata.of(log)), b"".join(events.record_lines(log))
        writer.add_key_value_metadata({KEY: facts, _RECORDS: records})


def read_metadata(source: Parquet, draft: Draft) -> bool:
    """Read the facts and the records, if `write` made the file."""
    if KEY.encode() not in source.metadata:
        return False
    try:
        draft.facts = msgspec.json.decode(source.metadata[KEY.encode()], type=Metadata)
    except (msgspec.DecodeError, RecursionError, UnicodeError) as error:
        raise source.error(f"its metadata is damaged ({error}). Convert the data again.") from None
    if records := source.metadata.get(_RECORDS.encode()):
        events.read_lines([Block(source.label, 1, records)], draft)
    return True
