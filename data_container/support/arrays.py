"""Array types and the few operations on columns that NumPy lacks."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain, islice, pairwise
from typing import Any, TypeAlias, TypeVar

import numpy as np
import numpy.typing as npt
import pyarrow as pa

Ints: TypeAlias = npt.NDArray[np.signedinteger[Any]]
Floats: TypeAlias = npt.NDArray[np.float64]
Mask: TypeAlias = npt.NDArray[np.bool_]
Hashes: TypeAlias = npt.NDArray[np.uint64]
Task = TypeVar("Task")
Result = TypeVar("Result")

_MAX_THREADS = 8
_FEWEST_ROWS_FOR_THREADS = 1 << 19
_SLICE_ROWS = 1 << 16
_VALUES_PER_BATCH = 1 << 18


def side_by_side(work: Callable[[Task], Result], tasks: Iterable[Task]) -> Iterator[Result]:
    """As `map`, in threads. A task is taken only when one is nearly free, so few are in memory."""
    tasks = iter(tasks)
    if len(first := list(islice(tasks, 2))) < 2:
        yield from map(work, first)
        return
    pending, threads = deque[Future[Result]](), min(pa.cpu_count(), _MAX_THREADS)
    with ThreadPoolExecutor(threads) as pool:
        for task in chain(first, tasks):
            pending.append(pool.submit(work, task))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def in_slices(length: int, work: Callable[[slice], Result]) -> list[Result]:
    """Works side by side on runs of rows whose temporary arrays fit the processor's cache."""
    slices = [slice(at, min(at + _SLICE_ROWS, length)) for at in range(0, length, _SLICE_ROWS)]
    return _each(work, slices, length)


def concatenated(parts: Sequence[pa.Array], dtype: npt.DTypeLike) -> npt.NDArray[Any]:
    """Arrays of numbers, plain or as dictionaries, joined side by side."""
    joined = np.empty(sum(map(len, parts)), dtype)
    targets = np.split(joined, np.cumsum([len(part) for part in parts], dtype=int))
    _each(lambda number: np.copyto(targets[number], parts[number]), range(len(parts)), len(joined))
    return joined


def _each(work: Callable[[Task], Result], tasks: Sequence[Task], rows: int) -> list[Result]:
    return list(map(work, tasks) if rows < _FEWEST_ROWS_FOR_THREADS else side_by_side(work, tasks))


def gathered(values: npt.NDArray[Any], rows: Ints) -> npt.NDArray[Any]:
    """`values[rows]`, faster, for rows that exist."""
    taken = np.empty(len(rows), values.dtype)
    # In its usual mode, `take` fills a copy of `out`.
    in_slices(len(rows), lambda part: values.take(rows[part], out=taken[part], mode="wrap"))
    return taken


def offsets_of(lengths: Ints) -> Ints:
    """Where each of several consecutive lists starts, and where the last one ends."""
    return np.concatenate([[0], np.cumsum(lengths, dtype=np.int64)])


def owners_of(lengths: Ints) -> Ints:
    """For each element of consecutive lists, the list that it is in."""
    return np.repeat(np.arange(len(lengths)), lengths)


def places_of(lengths: Ints) -> Ints:
    """For each element of consecutive lists, its place in its list."""
    offsets = offsets_of(lengths)
    return np.arange(offsets[-1]) - np.repeat(offsets[:-1], lengths)


def lists_of(lengths: Ints, values: pa.Array | npt.NDArray[Any]) -> pa.ListArray:
    return pa.ListArray.from_arrays(offsets_of(lengths).astype(np.int32), values)


def run_starts(values: npt.NDArray[Any]) -> Mask:
    """True where a value differs from the one before it."""
    starts = np.ones(len(values), dtype=bool)
    np.not_equal(values[1:], values[:-1], out=starts[1:])
    return starts


def first_occurrences(keys: Ints) -> Mask:
    """True where a key stands for the first time."""
    first = np.ones(len(keys), dtype=bool)
    ordered = np.sort(keys)
    repeated = ordered[~run_starts(ordered)]
    if len(repeated):
        rows = np.flatnonzero(find(repeated, keys) >= 0)
        first[rows] = False
        first[rows[np.unique(keys[rows], return_index=True)[1]]] = True
    return first


def find(sorted_keys: Ints, wanted: Ints) -> Ints:
    """The place of each wanted key among the sorted ones, or -1."""
    if not len(sorted_keys):
        return np.full(len(wanted), -1)
    places = np.minimum(np.searchsorted(sorted_keys, wanted), len(sorted_keys) - 1)
    return np.where(sorted_keys[places] == wanted, places, -1)


def first_rows(codes: Ints, size: int) -> Ints:
    """For each code below `size`, the first row that holds it, or the number of rows."""
    first = np.full(size, len(codes))
    np.minimum.at(first, codes, np.arange(len(codes)))
    return first


def unpack(lists: pa.Array | pa.ChunkedArray) -> tuple[Ints, pa.Array]:
    """The lengths and the joined values of a column of lists. A null is an empty list."""
    lists = whole(lists)
    return lists.value_lengths().fill_null(0).to_numpy(), lists.flatten()


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if not isinstance(column, pa.ChunkedArray):
        return column
    # Combining copies even a lone chunk.
    return column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()


def batches_of(table: pa.Table) -> list[slice]:
    """Split a table with lists into one or more runs of rows that hold about as many values."""
    values = np.ones(table.num_rows, np.int64)
    for column in table.columns:
        if pa.types.is_list(column.type):
            values += concatenated([unpack(chunk)[0] for chunk in column.chunks], np.int64)
    starts = np.flatnonzero(np.diff(np.cumsum(values) // _VALUES_PER_BATCH)) + 1
    return [slice(*ends) for ends in pairwise([0, *starts.tolist(), table.num_rows])]
