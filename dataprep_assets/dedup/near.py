"""`dedup: near`: joins the documents that share a band into clusters, transitively.

No process holds the graph. Its edges go through the exchange, in alternating rounds of the
small-star and large-star operations of Kiveris et al., "Connected Components in MapReduce and
Beyond" (2014). In the end each cluster is a star around its lowest document, which is its root.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.rows import LoadRows, RowBucket, Rows, Workspace, rows_of
from dataprep_assets.dedup.bands import MEMBER, positions_in
from dataprep_assets.dedup.exact import later_copies
from dataprep_assets.storage.checksums import CheckedFile

NEAR_DUPLICATE = "near_duplicate"
NONE = np.uint64((1 << 64) - 1)
_CHUNK_BYTES = 4 << 20
_Operation = Callable[[RowBucket], Iterator[Rows]]


@dataclass(frozen=True)
class GroupFile:
    file: CheckedFile
    groups: int


@dataclass(frozen=True)
class Members:
    """The documents of one range that may be clustered."""

    first_number: int
    first_name: int
    """The name, by file and line, of the range's first document."""
    read: Callable[[], tuple[Rows, Rows]]
    """Returns the members' names in rising order, and their numbers."""


@contextmanager
def clusters(
    ranges: Sequence[Members], documents: int, files: Sequence[GroupFile], space: Workspace
) -> Iterator[list[RowBucket]]:
    """Cluster only the members, and give a bucket for each range, to pass to `roots_in`."""
    by_number = [*(members.first_number for members in ranges), documents]
    with ExitStack() as current:

        def apply(operation: _Operation, old: list[RowBucket]) -> list[RowBucket]:
            # The old edges are taken off the stack, and removed as soon as the new ones exist.
            with current.pop_all():
                loads = [partial(operation, bucket) for bucket in old]
                return current.enter_context(space.exchanged(loads, 2, by_number))

        edges = current.enter_context(_first_edges(ranges, by_number, files, space))
        edges = apply(_small_star, edges)
        while not all(space.pool.map([partial(_has_only_stars, bucket) for bucket in edges])):
            edges = apply(_small_star, apply(_large_star, edges))
        yield edges


def roots_in(bucket: RowBucket) -> Rows:
    """Return the root of each document of a range, or NONE for a document that is alone."""
    least = bucket.least(np.full(len(bucket.keys), NONE))
    return np.where(least == NONE, NONE, np.minimum(least, _numbers(bucket)))


@contextmanager
def _first_edges(
    ranges: Sequence[Members], by_number: list[int], files: Sequence[GroupFile], space: Workspace
) -> Iterator[list[RowBucket]]:
    """Link each member of each group to the group's lowest member."""
    firsts = list(accumulate((file.groups for file in files), initial=0))
    by_name = [0, *(members.first_name for members in ranges[1:]), 1 << 64]
    by_group = [*range(0, firsts[-1] or 1, space.task_rows), firsts[-1]]
    stored = zip(files, firsts, strict=False)
    loads: list[LoadRows] = [partial(_stored, file, first) for file, first in stored if file.groups]
    with ExitStack() as last:
        with space.exchanged(loads, 2, by_name) as named:
            loads = [partial(_of_members, *pair) for pair in zip(named, ranges, strict=True)]
            with space.exchanged(loads, 2, by_group) as groups:
                loads = [partial(_to_lowest, bucket) for bucket in groups]
                edges = last.enter_context(space.exchanged(loads, 2, by_number))
        yield edges


def _stored(file: GroupFile, first_group: int) -> Iterator[Rows]:
    with file.file.open() as stream:
        while len(rows := np.frombuffer(stream.read(_CHUNK_BYTES), MEMBER)):
            yield rows_of(rows["document"], rows["group"] + np.uint64(first_group))


def _of_members(bucket: RowBucket, members: Members) -> Iterator[Rows]:
    names, numbers = members.read()
    for rows in bucket.batches():
        places, is_member = positions_in(names, rows[:, 0])
        yield rows_of(rows[is_member, 1], numbers[places[is_member]])


def _to_lowest(groups: RowBucket) -> Iterator[Rows]:
    lowest = groups.least(np.full(len(groups.keys), NONE))
    for rows in groups.batches():
        yield _edges(rows[:, 1], lowest[groups.places_of(rows)])


def _small_star(bucket: RowBucket) -> Iterator[Rows]:
    """Link each document and its lower neighbours to the lowest. Yield the edges both ways."""
    lowest = bucket.least(numbers := _numbers(bucket))
    yield _both_ways(_edges(numbers, lowest))
    for rows in bucket.batches():
        yield _both_ways(_edges(rows[:, 1], lowest[bucket.places_of(rows)]))


def _large_star(bucket: RowBucket) -> Iterator[Rows]:
    """Link each document's higher neighbours to its lowest, or to itself. Yield edges downwards."""
    lowest = bucket.least(_numbers(bucket))
    for rows in bucket.batches():
        higher = rows[rows[:, 1] > rows[:, 0]]
        yield _edges(higher[:, 1], lowest[bucket.places_of(higher)])


def _has_only_stars(bucket: RowBucket) -> bool:
    """Return whether each document that has a lower neighbour has no other neighbour."""
    lowest = bucket.least(_numbers(bucket))
    each = ((rows, lowest[bucket.places_of(rows)]) for rows in bucket.batches())
    return all(((low == rows[:, 0]) | (low == rows[:, 1])).all() for rows, low in each)


def _numbers(bucket: RowBucket) -> Rows:
    return np.arange(bucket.keys.start, bucket.keys.stop, dtype=np.uint64)


def _edges(higher: NDArray[np.uint64], lower: NDArray[np.uint64]) -> Rows:
    edges = rows_of(higher, lower)[higher != lower]
    return np.asarray(edges[~later_copies(edges)])


def _both_ways(edges: Rows) -> Rows:
    return np.concatenate([edges, edges[:, ::-1]])
