"""Opens a table by its file's ending, and reads typed columns: Parquet and DataFrames."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from data_container.errors import InputError
from data_container.support.arrays import whole
from data_container.support.imports import let_arrow_use_pandas
from data_container.tables import files
from data_container.tables.files import HEAD_LINES, Block, File
from data_container.tables.json_rows import JsonRows
from data_container.tables.rows import Converters, Finish, Part, TableSource, plain
from data_container.tables.text.delimited import Delimited
from data_container.tables.text.header import Fit
from data_container.tables.validation import as_json

JSON = (".jsonl", ".ndjson", ".json")
PARQUET = (".parquet", ".pq")
MAX_ROWS = 200_000_000
BATCH_ROWS = 1 << 19


def open_table(file: File, encoding: str | None, fit: Fit) -> TableSource:
    if (suffix := files.plain_name(file).suffix) in PARQUET:
        return Parquet(file)
    return JsonRows(file, encoding) if suffix in JSON else Delimited(file, encoding, fit)


class _Columns(TableSource):
    """Arrow's typed columns. A fault is placed by its row, counted from one."""

    def _batches(self, places: list[int], size: int) -> Iterator[list[pa.Array]]:
        raise NotImplementedError

    def sample(self, place: int) -> list[str]:
        try:
            (values,) = next(self._batches([place], HEAD_LINES))
        except (InputError, StopIteration):
            return []
        return ["" if each is None else str(each) for each in values.to_pylist()]

    def parts(
        self, places: Mapping[str, int], converters: Converters, finish: Finish
    ) -> Iterator[Part]:
        done = 0
        for arrays in self._batches(list(places.values()), BATCH_ROWS):
            raw = dict(zip(places, arrays, strict=True))
            raw |= {name: as_json(raw[name].tolist()) for name in raw if name not in converters}
            block = Block(self.label, done + 1, b"", "row")
            rows = np.arange(len(arrays[0]))
            yield Part(block, plain(pa.table(raw)), rows).converted(converters, finish)
            done += len(rows)
        if not done:
            raise self.error("there are no rows.")


class Frame(_Columns):
    """A pandas DataFrame. A named index counts as columns."""

    form, label = "a DataFrame", "The DataFrame"

    def __init__(self, frame: Any) -> None:
        if not hasattr(frame, "iloc") or not hasattr(frame, "columns"):
            raise InputError(f"Data is a path or a pandas DataFrame, not {type(frame).__name__}.")
        named = [n for n in frame.index.names if n is not None and n not in frame.columns]
        self._frame = frame.reset_index(named) if named else frame
        self.headings = list(map(str, self._frame.columns))

    def _batches(self, places: list[int], size: int) -> Iterator[list[pa.Array]]:
        for start in range(0, len(self._frame), size):
            yield [self._array(self._frame.iloc[start : start + size, at]) for at in places]

    def _array(self, column: Any) -> pa.Array:
        try:
            return whole(pa.array(column, from_pandas=True))
        except (pa.ArrowException, OverflowError) as error:
            problem = f"the column {column.name!r} mixes types ({error}). Give it one type."
            raise self.error(problem) from None


class Parquet(_Columns):
    form = "Parquet"

    def __init__(self, file: File) -> None:
        import pyarrow.parquet as pq

        self.label = file
        try:
            on_disk = isinstance(file, Path) and not files.is_packed(file)
            content = file if on_disk else pa.BufferReader(b"".join(files.pieces(file)))
            self._parquet = pq.ParquetFile(
                content, thrift_string_size_limit=2**31 - 1, page_checksum_verification=True
            )
            self.headings, about = self._parquet.schema_arrow.names, self._parquet.metadata
        except PermissionError:
            raise
        except (pa.ArrowException, OSError, UnicodeError) as error:
            raise files.damaged(file, "Parquet", error) from None
        size = sum(about.row_group(n).total_byte_size for n in range(about.num_row_groups))
        if about.num_rows > MAX_ROWS or size > files.MAX_UNPACKED:
            limit = f"{MAX_ROWS:,} rows or {files.MAX_UNPACKED:,} bytes"
            raise self.error(f"it is over the limit of {limit}. Keep fewer rows or columns.")
        if any("[ns" in str(each) for each in self._parquet.schema_arrow.types):
            let_arrow_use_pandas()
        self.metadata: dict[bytes, bytes] = about.metadata or {}

    def _batches(self, places: list[int], size: int) -> Iterator[list[pa.Array]]:
        names = [self.headings[place] for place in places]
        try:
            for batch in self._parquet.iter_batches(size, columns=names):
                batch.validate(full=True)
                yield [batch[name] for name in names]
        except (pa.ArrowException, OSError, KeyError) as error:
            raise files.damaged(self.label, "Parquet", error) from None
