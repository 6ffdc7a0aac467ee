"""`dedup: near`: drops a document if an earlier one that is kept holds most of its shingles.

The result is that of going through the documents in order. Each group of documents that share a
band remembers its first few kept members, its *leaders*. A document is checked against the leaders
of its groups, and is a copy of the earliest that holds enough of it. So no verdict depends on a
later document, and a huge group costs no more for each member than a small one.

No process holds all documents. Each range of them is judged in order by one task, which learns the
leaders in other ranges through the exchange. A document waits for the next round if it meets a
leader that is not judged yet. Few do, so there are few rounds.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.rows import RowBucket, Rows
from dataprep_assets.dedup.shingles import Shingles
from dataprep_assets.dedup.signatures import ShinglePlace, read_shingles
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.location import Location

NEAR_DUPLICATE = "near_duplicate"
LEADERS = 8
OPEN, KEPT, DROPPED = range(3)
RANK, STATE, FILE, START, SIZE = range(5)
"""The columns of a table of documents. The last three say where the shingles are."""
MEMBER_COLUMNS = 7
"""A row of the exchange is a group, a range's number, and the columns of a document."""
_READ_AHEAD, _READ_AHEAD_BYTES, _HELD_BYTES = 256, 8 << 20, 64 << 20


@dataclass(frozen=True)
class GroupFile:
    file: CheckedFile
    groups: int


@dataclass(frozen=True)
class Range:
    """The documents of one range that are in any group."""

    documents: Rows
    memberships: Rows
    """A row for each group of each document: the group, and the document's row."""


@dataclass(frozen=True)
class Judged:
    states: Rows
    kept: Rows
    """For each document that this round has dropped, the rank of the kept one."""
    overlaps: NDArray[np.float64]


def possible_leaders(own: Range, number: int) -> Iterator[Rows]:
    """Yield the first members of each group in a range that are not dropped, or not yet.

    A group that has any open member gets one more row, which asks for the leaders elsewhere.
    """
    groups, rows = own.memberships.T
    members = np.column_stack([groups, np.full_like(groups, number), own.documents[rows]])
    yield _first_of_each(members[members[:, 2 + STATE] != DROPPED], LEADERS)
    asking = members[members[:, 2 + STATE] == OPEN]
    asking[:, 2 + STATE] = DROPPED
    yield _first_of_each(asking, 1)


def leaders_elsewhere(bucket: RowBucket) -> Iterator[Rows]:
    """Yield the leaders that ranges ask for, as rows of the range, a group and a document."""
    leaders, asking = np.empty((0, MEMBER_COLUMNS), np.uint64), []
    for rows in bucket.batches():
        asks = rows[:, 2 + STATE] == DROPPED
        asking.append(rows[asks, :2])
        # The first ones may be the asking range's own.
        leaders = _first_of_each(np.concatenate([leaders, rows[~asks]]), 2 * LEADERS)
    for questions in asking:
        groups, ranges = questions.T
        firsts, stops = (leaders[:, 0].searchsorted(groups, side) for side in ("left", "right"))
        for place in range(2 * LEADERS):
            has = firsts + place < stops
            rows, askers = leaders[firsts[has] + place], ranges[has]
            yield np.column_stack([askers, rows[:, 0], rows[:, 2:]])[rows[:, 1] != askers]


def _first_of_each(members: Rows, count: int) -> Rows:
    """Return each group's members of the lowest ranks, sorted by group and rank."""
    members = members[np.lexsort((members[:, 2 + RANK], members[:, 0]))]
    return np.asarray(
        members[np.arange(len(members)) - members[:, 0].searchsorted(members[:, 0]) < count]
    )


def judge(own: Range, elsewhere: Rows, files: Sequence[Location], min_overlap: float) -> Judged:
    """Judge a range's open documents in order. `elsewhere` has the answers for this range."""
    _, firsts, rows = np.unique(elsewhere[:, 2 + RANK], return_index=True, return_inverse=True)
    documents = np.concatenate([own.documents, elsewhere[firsts, 2:]])
    groups = np.concatenate([own.memberships[:, 0], elsewhere[:, 1]])
    members = np.concatenate([own.memberships[:, 1].astype(np.intp), len(own.documents) + rows])
    order = np.argsort(documents[:, RANK])
    places = np.argsort(order)
    walk = _Walk(documents[order], groups, places[members], files)
    walk.run((order < len(own.documents)) & (walk.states == OPEN), min_overlap)
    mine = places[: len(own.documents)]
    return Judged(walk.states[mine], walk.kept[mine], walk.overlaps[mine])


class _Walk:
    """One pass through some documents, which are numbered in the order of their ranks."""

    def __init__(
        self, documents: Rows, groups: Rows, members: NDArray[np.intp], files: Sequence[Location]
    ) -> None:
        self._documents, self._files = documents, files
        self.states, self.kept = documents[:, STATE].copy(), np.zeros(len(documents), np.uint64)
        self.overlaps = np.zeros(len(documents))
        alive = self.states[members] != DROPPED
        distinct, numbers, sizes = np.unique(groups[alive], return_inverse=True, return_counts=True)
        members, numbers = members[alive][sizes[numbers] > 1], numbers[sizes[numbers] > 1]
        order = np.argsort(members, kind="stable")
        self._groups = numbers[order]
        self._bounds = members[order].searchsorted(np.arange(len(documents) + 1))
        # Leaders are held as their numbers plus one. Further members go to a spare column.
        self._leaders = np.zeros((len(distinct), LEADERS + 1), np.int32)
        self._counts = np.zeros(len(distinct), np.intp)
        self._shingles, self._held = dict[int, Shingles](), 0

    def run(self, is_due: NDArray[np.bool_], min_overlap: float) -> None:
        has_groups = np.diff(self._bounds) > 0
        self.states[is_due & ~has_groups] = KEPT
        numbers = np.flatnonzero(has_groups)
        for at, number in enumerate(numbers.tolist()):
            groups = self._groups[self._bounds[number] : self._bounds[number + 1]]
            if is_due[number]:
                self._judge(number, self._candidates(groups), min_overlap, numbers[at:])
            if self.states[number] != DROPPED:
                self._leaders[groups, counts := self._counts[groups]] = number + 1
                self._counts[groups] = np.minimum(counts + 1, LEADERS)

    def _candidates(self, groups: NDArray[np.intp]) -> list[int]:
        leaders = set(self._leaders[groups, :LEADERS].ravel().tolist())
        return sorted([number - 1 for number in leaders if number])

    def _judge(
        self, number: int, candidates: list[int], min_overlap: float, coming: NDArray[np.intp]
    ) -> None:
        from dataprep_assets.clean.kernels.minhash import overlaps

        states = self.states[candidates].tolist()
        settled = candidates[: states.index(OPEN)] if OPEN in states else candidates
        if settled:
            if not all(map(self._shingles.__contains__, needed := [number, *settled])):
                self._read(needed, coming[:_READ_AHEAD])
            own, *others = map(self._shingles.__getitem__, needed)
            for other, overlap in zip(settled, overlaps(own, others).tolist(), strict=True):
                if overlap >= min_overlap:
                    self.states[number], self.overlaps[number] = DROPPED, overlap
                    self.kept[number] = self._documents[other, RANK]
                    return
        if len(settled) == len(candidates):
            self.states[number] = KEPT

    def _read(self, needed: list[int], coming: NDArray[np.intp]) -> None:
        """Read some documents' shingles, and with them those that the next ones will need."""
        if self._held > _HELD_BYTES:
            self._shingles, self._held = {}, 0
        groups = self._groups[self._bounds[coming[0]] : self._bounds[coming[-1] + 1]]
        ahead = [
            n for n in [*coming.tolist(), *self._candidates(groups)] if n not in self._shingles
        ]
        fits = self._documents[ahead, SIZE].cumsum() <= _READ_AHEAD_BYTES
        numbers = [n for n in {*needed, *ahead[: int(fits.sum())]} if n not in self._shingles]
        places: list[ShinglePlace] = list(map(tuple, self._documents[numbers, FILE:].tolist()))
        self._shingles |= zip(numbers, read_shingles(self._files, places), strict=True)
        self._held += sum(size for _, _, size in places)
