"""Finds the groups of documents that share a band's key, through the exchange.

A document is named by one number, made of its file's number and its line. The result is a file for
each range of keys, with a row for each member of each group. Groups are stored, and not verdicts,
because those depend on which documents the dataset's other rules leave.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.rows import RowBucket, Rows, Workspace, rows_of
from dataprep_assets.corpus.documents.numbers import document_numbers
from dataprep_assets.dedup.signatures import BANDS
from dataprep_assets.storage.columns import LINE, ColumnFile, to_numpy
from dataprep_assets.storage.location import Location

MEMBER = np.dtype([("group", "<u8"), ("document", "<u8")])
"""A row of the result. `group` counts a file's groups from 0."""


@dataclass(frozen=True)
class Grouped:
    groups: list[int]
    """The number of groups in each file of the result."""
    members: int


def find_groups(
    files: Sequence[ColumnFile],
    keys: Sequence[int],
    output: Callable[[int], Location],
    space: Workspace,
    advance: Advance,
) -> Grouped:
    """Write the groups among the documents of these signature files."""
    loads, held = [list[tuple[int, ColumnFile]]()], 0
    for number, count in enumerate(keys):
        if held and held + count > space.task_rows:
            loads.append([])
            held = 0
        loads[-1].append((number, files[number]))
        held += count
    tasks = [partial(_load, load, space.task_rows) for load in loads]
    with space.exchanged(tasks, 2, space.hash_edges(sum(keys))) as buckets:
        gathers = [partial(_gather, bucket, output(n)) for n, bucket in enumerate(buckets)]
        groups, members = zip(*space.pool.map(gathers, advance), strict=True)
    return Grouped(list(groups), sum(members))


def _load(files: Sequence[tuple[int, ColumnFile]], max_rows: int) -> Iterator[Rows]:
    """Yield a row of key and document for each band of each document."""
    pending: list[Rows] = []
    for number, file in files:
        for group in file.groups(names=[BANDS]):
            keys = to_numpy(group.column(BANDS).combine_chunks().values)
            names = document_numbers(number, to_numpy(group.column(LINE)))
            pending.append(rows_of(keys, names.repeat(len(keys) // len(names))))
            if sum(map(len, pending)) >= max_rows:
                rows, pending = np.concatenate(pending), []
                yield from np.array_split(rows, len(rows) // max_rows)
    if pending:
        yield np.concatenate(pending)


def _gather(bucket: RowBucket, target: Location) -> tuple[int, int]:
    """Return the numbers of groups and of members. One key may fill many batches of a bucket."""
    seen = shared = np.empty(0, np.uint64)
    for rows in bucket.batches():
        keys = np.sort(np.concatenate([seen, rows[:, 0]]))
        is_repeat = np.append(False, keys[1:] == keys[:-1])[: len(keys)]
        seen, shared = keys[~is_repeat], np.union1d(shared, keys[is_repeat])
    members = 0
    with target.create() as stream:
        for rows in bucket.batches():
            places, is_shared = positions_in(shared, rows[:, 0])
            stream.write(rows_of(places[is_shared], rows[is_shared, 1]).astype("<u8").tobytes())
            members += int(is_shared.sum())
            progress.advance(len(rows))
    return len(shared), members


def positions_in(
    ordered: NDArray[np.uint64], values: NDArray[np.uint64]
) -> tuple[NDArray[np.intp], NDArray[np.bool_]]:
    """Return where values lie in a sorted array, and which of them are in it."""
    places = ordered.searchsorted(values)
    is_present = places < len(ordered)
    is_present[is_present] = ordered[places[is_present]] == values[is_present]
    return places, is_present
