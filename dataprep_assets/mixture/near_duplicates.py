"""Keeps one document of each cluster of near-duplicates, and says which for the others.

near_duplicates.bin has a little-endian int64 for each document, in the order of left_out.bin: the
number of the copy that was kept in its place, or -1.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.dedup.bands import document_numbers
from dataprep_assets.dedup.near import NEAR_DUPLICATE, GroupFile, cluster_roots
from dataprep_assets.mixture.accounts import DocumentRow
from dataprep_assets.mixture.tables import FileDocuments, Mask
from dataprep_assets.storage.location import Location

SUFFIX = "near_duplicates"
_LARGEST, _EXAMPLES = 10, 2

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class Cluster:
    documents: int
    """The size, with the exact copies and the document that was kept."""
    kept: DocumentRow
    others: list[DocumentRow]
    """The first few members that were left out, near-duplicates before exact copies."""


class NearDuplicates:
    """The clusters among the usable documents, and those that an earlier dataset has used.

    A used document displaces all of its cluster, since the model has seen that text.
    """

    def __init__(self, tables: Sequence[FileDocuments], groups: Sequence[GroupFile]) -> None:
        self._members = [table.usable | _used(table) for table in tables]
        each = [
            document_numbers(table.number, table.lines[some])
            for table, some in zip(tables, self._members, strict=True)
            if table.lines is not None
        ]
        # The rows of one conversation have the same line, and stay or go together.
        is_first = np.diff(named := np.concatenate(each), prepend=np.uint64(0)) != 0
        self._first_roots = cluster_roots(named[is_first], groups)
        self._all_roots = self._first_roots[np.cumsum(is_first) - 1]
        self._roots = np.split(self._all_roots, np.cumsum(list(map(len, each)))[:-1])
        self._firsts = [0, *accumulate(len(table.sizes) for table in tables)]

    def without(
        self, tables: Sequence[FileDocuments], sources: Sequence[str]
    ) -> list[FileDocuments]:
        """Drop all usable members of each cluster but the first, with the sources in this order."""
        kept = self._kept(sorted(tables, key=lambda table: sources.index(table.file.source)))
        return [
            table.without(self._kept_for(table, kept) != self._numbers(table), NEAR_DUPLICATE)
            for table in tables
        ]

    def write(self, tables: Sequence[FileDocuments], file: Location) -> list[Cluster]:
        """Write near_duplicates.bin for the result of `without`. Return the largest clusters."""
        kept = self._kept(tables)
        with file.create() as stream:
            for table in tables:
                copies = np.where(table.has(NEAR_DUPLICATE), self._kept_for(table, kept), -1)
                stream.write(copies.astype("<i8").tobytes())
        sizes = np.bincount(self._first_roots, minlength=len(kept))
        several = np.flatnonzero((sizes > 1) & (kept >= 0))
        largest = several[np.argsort(-sizes[several], kind="stable")[:_LARGEST]]
        return [self._cluster(tables, root, int(sizes[root]), int(kept[root])) for root in largest]

    def _numbers(self, table: FileDocuments) -> Numbers:
        """Return each document's number. Of a conversation's rows, that is the first one's."""
        assert table.lines is not None
        return self._firsts[table.number] + table.lines.searchsorted(table.lines)

    def _kept(self, ordered: Sequence[FileDocuments]) -> Numbers:
        """Return the number of the document that stays, by the root of its cluster."""
        kept = np.full(len(self._all_roots), -1, np.int64)

        def claim(table: FileDocuments, some: Mask) -> None:
            roots = self._roots[table.number][some[self._members[table.number]]]
            distinct, first = np.unique(roots, return_index=True)
            is_free = kept[distinct] < 0
            kept[distinct[is_free]] = self._numbers(table)[some][first[is_free]]

        for table in ordered:
            claim(table, _used(table))
        for table in ordered:
            claim(table, table.usable)
        return kept

    def _kept_for(self, table: FileDocuments, kept: Numbers) -> Numbers:
        found = np.full(len(table.sizes), -1, np.int64)
        found[self._members[table.number]] = kept[self._roots[table.number]]
        return found

    def _cluster(self, tables: Sequence[FileDocuments], root: int, size: int, kept: int) -> Cluster:
        file = int(np.searchsorted(self._firsts, kept, "right")) - 1
        own = DocumentRow(file, kept - self._firsts[file])

        def members(near: bool) -> Iterator[DocumentRow]:
            for table in tables:
                rows = np.flatnonzero(self._members[table.number])[
                    self._roots[table.number] == root
                ]
                rows = rows[table.has(NEAR_DUPLICATE)[rows] == near][: _EXAMPLES + 1]
                yield from (DocumentRow(table.number, row) for row in rows.tolist())

        others = (one for near in (True, False) for one in members(near) if one != own)
        return Cluster(size, own, list(islice(others, _EXAMPLES)))


def _used(table: FileDocuments) -> Mask:
    return np.zeros(len(table.sizes), np.bool_) if table.used is None else table.used


def kept_copy_of(file: Location, document: int) -> int:
    """Read the number of the document that was kept in place of a near-duplicate."""
    return int.from_bytes(file.read_range(8 * document, 8), "little", signed=True)
