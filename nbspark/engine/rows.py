"""What the use cases see of an input, whichever reader and engine are behind it."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

import pyarrow as pa

from nbspark.engine.layout import Layout
from nbspark.partitions import Partition

POSITION = "\0position"  # a number for each row that every pass agrees on
INPUT = "\0input"  # the index of the input path that the row came from
BATCH_ROWS = 1 << 18
BATCH_BYTES = 32 << 20

Key = tuple[int, ...]
T = TypeVar("T")


@dataclass(frozen=True)
class Scan:
    """The batches that a job wants: for each of their columns, the input's column, or None for nulls.

    A column's type may vary from batch to batch within its family, and be anything where it is all null.
    """

    columns: Mapping[str, str | None]
    dictionaries: frozenset[str] = frozenset()  # input columns that are best left dictionary-encoded

    @property
    def sources(self) -> list[str]:
        return list(dict.fromkeys(source for source in self.columns.values() if source is not None))

    def assemble(self, arrays: Mapping[str, pa.Array], n_rows: int) -> pa.RecordBatch:
        columns = [arrays.get(source or "\0") for source in self.columns.values()]
        return pa.RecordBatch.from_arrays([pa.nulls(n_rows) if c is None else c for c in columns], list(self.columns))


class Job(ABC, Generic[T]):
    """A map-reduce over batches. The engine ships it to the executors once."""

    activity = "Reading"
    by_key = False  # whether results can be too large to merge in one place

    @abstractmethod
    def run(self, batches: Iterator[pa.RecordBatch]) -> Iterable[tuple[Key, T]]:
        """One task's partial results."""

    @abstractmethod
    def merge(self, parts: Sequence[T]) -> T:
        """Combine results that have the same key. They come in the same order on every run."""


class Rows(ABC):
    layout: Layout
    partitions: tuple[Partition, ...] = (Partition(""),)

    def column(self, name: str) -> pa.Field:
        """A column as the scores keep it."""
        return self.layout.column(name)

    @abstractmethod
    def run(self, scan: Scan, job: Job[T]) -> dict[Key, T]:
        """One pass over the rows."""


class Accumulator(Generic[T]):
    """Merges a stream of parts in groups: few merges, so large tables are not rebuilt per batch, in bounded memory."""

    def __init__(self, merge: Callable[[Sequence[T]], T]) -> None:
        self._merge = merge
        self._parts: list[T] = []
        self.nbytes = 0

    def add(self, part: T) -> None:
        self._parts.append(part)
        self.nbytes += getattr(part, "nbytes", 0)
        merged = getattr(self._parts[0], "nbytes", 0)
        if len(self._parts) >= 64 or self.nbytes - merged > max(merged, BATCH_BYTES):
            self._parts = [self.result()]
            self.nbytes = getattr(self._parts[0], "nbytes", 0)

    def result(self) -> T:
        return self._merge(self._parts)


def merge_by_key(pairs: Iterable[tuple[Any, T]], job: Job[T]) -> dict[Any, T]:
    groups: dict[Any, Accumulator[T]] = defaultdict(lambda: Accumulator(job.merge))
    for key, part in pairs:
        groups[key].add(part)
    return {key: groups.pop(key).result() for key in sorted(groups)}


def coalesce(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Join small batches, because the kernels pay a fixed price for each column of each one."""
    held: list[pa.RecordBatch] = []
    n_rows = size = 0
    for batch in batches:
        large = batch.num_rows >= BATCH_ROWS // 8
        if held and (large or batch.schema != held[0].schema):
            yield from _joined(held)
            held, n_rows, size = [], 0, 0
        if batch.num_rows:
            held.append(batch)
            n_rows, size = n_rows + batch.num_rows, size + batch.get_total_buffer_size()
        if large or n_rows >= BATCH_ROWS or size >= BATCH_BYTES // 2:
            yield from _joined(held)
            held, n_rows, size = [], 0, 0
    yield from _joined(held)


def _joined(batches: list[pa.RecordBatch]) -> list[pa.RecordBatch]:
    try:
        return pa.Table.from_batches(batches).combine_chunks().to_batches() if len(batches) > 1 else batches
    except pa.ArrowInvalid:  # the dictionaries together are too many for a narrow index type
        return batches
