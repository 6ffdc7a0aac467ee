"""Sends rows of 64-bit numbers through the exchange. A row's first number is its key."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.exchange import Bucket, Limits, exchange
from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.location import Location

Rows = NDArray[np.uint64]
LoadRows = Callable[[], Iterable[Rows]]

DAMAGED_SCRATCH = "a temporary file is damaged. Build again."


def rows_of(*columns: NDArray[Any] | int) -> Rows:
    return np.stack([column.astype(np.uint64) for column in np.broadcast_arrays(*columns)], 1)


def _check_column(rows: Rows) -> Rows:
    check = np.ones(len(rows), np.uint64)
    for column in rows.T:
        check = splitmix64(check + column) + np.uint64(1)
    return check


@dataclass(frozen=True)
class _RowBatch:
    """Rows that are spilled with a checksum each, so any part of a spill can be checked."""

    rows: Rows

    @property
    def keys(self) -> Rows:
        return self.rows[:, 0]

    def checksum(self) -> int:
        return 0

    def write(self, stream: BinaryIO, order: NDArray[np.intp]) -> NDArray[np.int64]:
        checked = np.column_stack([self.rows, _check_column(self.rows)])[order]
        stream.write(checked.data)
        return np.full(len(order), 8 * checked.shape[1])


def _parse(columns: int, data: bytes) -> _RowBatch:
    checked = np.frombuffer(data, np.uint64, len(data) // 8 // (columns + 1) * (columns + 1))
    checked = checked.reshape(-1, columns + 1)
    if not np.array_equal(_check_column(checked[:, :-1]), checked[:, -1]):
        raise DataprepError(DAMAGED_SCRATCH)
    return _RowBatch(checked[:, :-1])


def _no_rows() -> list[Rows]:
    return []


def _load(load: LoadRows, columns: int) -> Iterator[_RowBatch]:
    # The exchange needs at least one batch.
    is_empty = True
    for rows in load():
        is_empty = False
        yield _RowBatch(rows)
    if is_empty:
        yield _RowBatch(np.empty((0, columns), np.uint64))


@dataclass(frozen=True)
class RowBucket:
    """The rows whose keys lie in one range, in any order."""

    bucket: Bucket
    columns: int
    batch_bytes: int

    @property
    def keys(self) -> range:
        return range(self.bucket.start, self.bucket.stop)

    def __len__(self) -> int:
        return int((self.bucket.ends - self.bucket.firsts).sum()) // (8 * (self.columns + 1))

    def batches(self) -> Iterator[Rows]:
        """Yield the rows in bounded memory, however many have the same key."""
        for part in self.bucket.parts(self.batch_bytes):
            if len(data := b"".join(part.pieces())) != (part.ends - part.firsts).sum():
                raise DataprepError(DAMAGED_SCRATCH)
            yield _parse(self.columns, data).rows

    def read(self) -> Rows:
        return np.concatenate(list(self.batches()))

    def places_of(self, rows: Rows) -> NDArray[np.intp]:
        """Return where each row's key lies in the bucket's range."""
        return (rows[:, 0] - np.uint64(self.bucket.start)).astype(np.intp)

    def least(self, initial: Rows) -> Rows:
        """Return, for each key, the minimum of its initial value and its rows' second column."""
        least = initial.copy()
        for rows in self.batches():
            np.minimum.at(least, self.places_of(rows), rows[:, 1])
        return least


@dataclass(frozen=True)
class Workspace:
    """The workers and the scratch folder of a computation that no one process could hold."""

    pool: Pool
    scratch: Location
    task_rows: int = 1 << 18
    """About how many rows, or documents, a task holds at once."""
    limits: Limits = field(default_factory=lambda: Limits(task_bytes=8 << 20))

    def hash_edges(self, rows: int) -> list[int]:
        """Return the edges that divide this many rows evenly, if their keys are hashes."""
        count = 1 + rows // self.task_rows
        return [(number << 64) // count for number in range(count + 1)]

    @contextmanager
    def exchanged(
        self, loads: Sequence[LoadRows], columns: int, edges: list[int]
    ) -> Iterator[list[RowBucket]]:
        """Sort the rows into a bucket between each two edges. The buckets last for the block."""
        folder = self.scratch / os.urandom(8).hex()
        tasks = [partial(_load, load, columns) for load in loads or [_no_rows]]
        try:
            done = exchange(
                tasks,
                partial(_parse, columns),
                edges,
                folder,
                self.pool,
                self.limits,
                lambda rows: None,
            )
            yield [RowBucket(bucket, columns, self.limits.task_bytes) for bucket in done.buckets]
        finally:
            folder.remove_tree()
