"""Keeps one document of each cluster of near-duplicates, and says which for the others.

The clusters are among the usable documents, and those that an earlier dataset has used. A used
document displaces all of its cluster, since the model has seen that text. The rows of one
conversation stay or go together, under the number of the first.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np

from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.rows import RowBucket, Rows, Workspace, rows_of
from dataprep_assets.dedup.near import NEAR_DUPLICATE, NONE, GroupFile, Members, clusters, roots_in
from dataprep_assets.mixture.accounts import Cluster, DocumentRow
from dataprep_assets.mixture.parts import Mask, Part, number_edges
from dataprep_assets.mixture.rules.duplicates import NUMBER_BITS, Precedence

_LARGEST, _EXAMPLES = 10, 2
_NUMBER, _NOT_USED = np.uint64((1 << NUMBER_BITS) - 1), np.uint64(1 << 63)


@dataclass(frozen=True)
class LargeCluster:
    root: int
    documents: int
    kept: int


@dataclass(frozen=True)
class _FirstMembers:
    """The numbers of a cluster's first near-duplicates in one part, and of its other members."""

    near: list[int]
    other: list[int]


def with_clusters(
    parts: Sequence[Part], groups: Sequence[GroupFile], space: Workspace
) -> list[Part]:
    """Add the column `roots`, which has NONE for a document that is in no cluster."""
    pairs = zip(parts, space.pool.map([partial(_first_name, part) for part in parts]), strict=True)
    ranges = [Members(part.first, name, partial(_members, part)) for part, name in pairs]
    with clusters(ranges, parts[-1].stop, groups, space) as buckets:
        return space.pool.map([partial(_with_roots, *p) for p in zip(parts, buckets, strict=True)])


def _first_name(part: Part) -> int:
    return int(names[0]) if len(names := part["names"]) else 0


def _used(part: Part) -> Mask:
    return part["used"] if "used" in part.columns else np.zeros(len(part.numbers), np.bool_)


def _first_rows(part: Part) -> Rows:
    """Return each document's number. Of a conversation's rows, that is the first one's."""
    names = part["names"]
    return np.asarray(part.numbers[names.searchsorted(names)])


def _members(part: Part) -> tuple[Rows, Rows]:
    is_member = (part["codes"] == 0) | _used(part)
    return part["names"][is_member], _first_rows(part)[is_member]


def _with_roots(part: Part, bucket: RowBucket) -> Part:
    roots = roots_in(bucket)[_first_rows(part) - np.uint64(part.first)]
    return part.with_columns(roots=np.where((part["codes"] == 0) | _used(part), roots, NONE))


def without_near_duplicates(
    parts: Sequence[Part], precedence: Precedence, space: Workspace
) -> tuple[list[Part], list[LargeCluster]]:
    """Leave out all usable members of each cluster but the first."""
    edges = number_edges(parts)
    with space.exchanged([partial(_ranks, p, precedence) for p in parts], 3, edges) as by_root:
        by_bucket = space.pool.map([partial(_largest_in, bucket) for bucket in by_root])
        with space.exchanged(
            [partial(_verdicts, bucket) for bucket in by_root], 2, edges
        ) as verdicts:
            pairs = zip(parts, verdicts, strict=True)
            parts = space.pool.map([partial(_without, *pair) for pair in pairs])
    largest = sorted(
        (cluster for some in by_bucket for cluster in some), key=lambda cluster: -cluster.documents
    )
    return parts, largest[:_LARGEST]


def _ranks(part: Part, precedence: Precedence) -> Iterator[Rows]:
    """Yield each member's root, rank and number.

    The document with the lowest rank is kept. Documents that an earlier dataset used rank first.
    """
    roots, numbers = part["roots"], _first_rows(part)
    keys = precedence.keys(numbers)
    ranks = np.select([_used(part), part["codes"] == 0], [keys, keys | _NOT_USED], NONE)
    # A conversation has one rank, which is the lowest of its rows'.
    order = np.lexsort((ranks, numbers))
    order = order[roots[order] != NONE]
    firsts = order[np.diff(numbers[order], prepend=NONE) != 0]
    yield rows_of(roots[firsts], ranks[firsts], numbers[firsts])


def _winners(bucket: RowBucket) -> Rows:
    return bucket.least(np.full(len(bucket.keys), NONE))


def _verdicts(bucket: RowBucket) -> Iterator[Rows]:
    kept = _winners(bucket) & _NUMBER
    for rows in bucket.batches():
        _, _, numbers = rows.T
        yield rows_of(numbers, kept[bucket.places_of(rows)])


def _without(part: Part, verdicts: RowBucket) -> Part:
    numbers = _first_rows(part)
    kept = verdicts.least(np.full(len(numbers), NONE))[numbers - np.uint64(part.first)]
    displaced = (part["codes"] == 0) & (kept != NONE) & (kept != numbers)
    return part.without(displaced, NEAR_DUPLICATE, kept=kept.astype(np.int64))


def _largest_in(bucket: RowBucket) -> list[LargeCluster]:
    winners, sizes = _winners(bucket), np.zeros(len(bucket.keys), np.int64)
    for rows in bucket.batches():
        np.add.at(sizes, bucket.places_of(rows), 1)
    places = np.flatnonzero(winners != NONE)
    places = places[np.argsort(-sizes[places], kind="stable")[:_LARGEST]]
    return [LargeCluster(bucket.keys[n], int(sizes[n]), int(winners[n] & _NUMBER)) for n in places]


def described(parts: Sequence[Part], largest: Sequence[LargeCluster], pool: Pool) -> list[Cluster]:
    """Add a few members to each of the largest clusters."""
    firsts = [part.first for part in parts]
    by_part = pool.map(
        [partial(_first_members, part, largest) for part in parts] if largest else []
    )

    def row_of(number: int) -> DocumentRow:
        return parts[bisect_right(firsts, number) - 1].row_of(number)

    def cluster(place: int, large: LargeCluster) -> Cluster:
        members = [number for some in by_part for number in some[place].near]
        members += [number for some in by_part for number in some[place].other]
        others = [number for number in members if number != large.kept][:_EXAMPLES]
        return Cluster(large.documents, row_of(large.kept), list(map(row_of, others)))

    return [cluster(place, large) for place, large in enumerate(largest)]


def _first_members(part: Part, largest: Sequence[LargeCluster]) -> list[_FirstMembers]:
    roots, numbers = part["roots"], part.numbers
    is_near = part["codes"] == part.code_of(NEAR_DUPLICATE)

    def first(root: int, some: Mask) -> list[int]:
        return list(numbers[(roots == root) & some][: _EXAMPLES + 1].tolist())

    return [
        _FirstMembers(first(large.root, is_near), first(large.root, ~is_near)) for large in largest
    ]
