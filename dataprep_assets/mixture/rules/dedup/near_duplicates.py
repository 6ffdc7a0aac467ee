"""Applies near-dedup to a dataset's parts. `dedup/near.py` explains how copies are found.

The documents that an earlier dataset has used rank first and count as kept, since the model has
seen them. The rows of one conversation stay or go together, under the number of the first.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.rows import LoadRows, RowBucket, Rows, Workspace, rows_of
from dataprep_assets.dedup import near
from dataprep_assets.dedup.bands import MEMBER, positions_in
from dataprep_assets.dedup.near import NEAR_DUPLICATE, GroupFile, Range
from dataprep_assets.dedup.signatures import SIZE, START
from dataprep_assets.mixture.parts import Mask, Part, readers_by_part
from dataprep_assets.mixture.rules.base import taken_down_in
from dataprep_assets.mixture.rules.dedup.duplicates import NUMBER_BITS, Precedence
from dataprep_assets.storage.columns import ColumnFile, to_numpy
from dataprep_assets.storage.location import Location

_NUMBER, _NOT_USED = np.uint64((1 << NUMBER_BITS) - 1), np.uint64(1 << 63)
_CHUNK_BYTES = 4 << 20


@dataclass(frozen=True)
class NearDedup:
    """What the assets `minhash` and `bands` have stored, in the order of the dataset's files."""

    tables: Sequence[ColumnFile]
    shingles: Sequence[Location]
    groups: Sequence[GroupFile]
    min_overlap: float

    def with_groups(self, parts: Sequence[Part], space: Workspace) -> list[Part]:
        """Add the columns `memberships`, of groups and places, and `shingles`."""
        pool = space.pool
        tables = readers_by_part(parts, dict(enumerate(self.tables)), pool)
        firsts = accumulate((file.groups for file in self.groups), initial=0)
        stored = zip(self.groups, firsts, strict=False)
        loads: list[LoadRows] = [partial(_stored, *pair) for pair in stored if pair[0].groups]
        names = pool.map([partial(_first_name, part) for part in parts[1:]])
        with space.exchanged(loads, 2, [0, *names, 1 << 64]) as buckets:
            arguments = zip(parts, buckets, tables, strict=True)
            return pool.map([partial(_with_groups, *own) for own in arguments])

    def without_copies(
        self, parts: Sequence[Part], precedence: Precedence, space: Workspace
    ) -> list[Part]:
        pool, groups = space.pool, sum(file.groups for file in self.groups)
        parts = pool.map([partial(_with_states, part, precedence) for part in parts])
        step = max(1, space.task_rows // near.LEADERS)
        by_group, by_part = [*range(0, groups or 1, step), groups], list(range(len(parts) + 1))
        unfinished = list(range(len(parts)))
        while unfinished:
            loads: list[LoadRows] = [
                partial(_possible_leaders, part, n)
                for n, part in enumerate(parts)
                if len(parts) > 1
            ]
            with space.exchanged(loads, near.MEMBER_COLUMNS, by_group) as members:
                loads = [partial(near.leaders_elsewhere, bucket) for bucket in members]
                with space.exchanged(loads, near.MEMBER_COLUMNS, by_part) as answers:
                    given = self.shingles, self.min_overlap
                    done = pool.map(
                        [partial(_judged, parts[n], answers[n], *given) for n in unfinished]
                    )
            for number, (part, _) in zip(unfinished, done, strict=True):
                parts[number] = part
            unfinished = [n for n, (_, is_open) in zip(unfinished, done, strict=True) if is_open]
        return parts


def _stored(file: GroupFile, first_group: int) -> Iterator[Rows]:
    with file.file.open() as stream:
        while len(rows := np.frombuffer(stream.read(_CHUNK_BYTES), MEMBER)):
            yield rows_of(rows["document"], rows["group"] + np.uint64(first_group))


def _first_name(part: Part) -> int:
    return int(names[0]) if len(names := part["names"]) else 0


def _used(part: Part) -> Mask:
    if "used" not in part.columns:
        return np.zeros(len(part.numbers), np.bool_)
    # The card and `trace` show the copy that counts as kept.
    return np.asarray(part["used"] & ~taken_down_in(part))


def _first_rows(part: Part) -> NDArray[np.intp]:
    """Return each document's place in its part. Of a conversation's rows, that is the first's."""
    names = part["names"]
    return names.searchsorted(names)


def _with_groups(part: Part, bucket: RowBucket, tables: dict[int, ColumnFile]) -> Part:
    rows, lines = bucket.read(), part["lines"]
    places, is_document = positions_in(part["names"], rows[:, 0])
    is_member, shingles = np.zeros(len(lines), np.bool_), np.zeros((len(lines), 3), np.uint64)
    is_member[places[is_document]] = True
    for file_range, own in part.slices():
        members = own.start + np.flatnonzero(is_member[own])
        for at, run in tables[file_range.file].runs(lines[members], [START, SIZE]):
            shingles[members[at]] = rows_of(
                file_range.file, *(to_numpy(run[n]) for n in (START, SIZE))
            )
    return part.with_columns(
        memberships=rows_of(rows[:, 1], places)[is_document], shingles=shingles
    )


def _with_states(part: Part, precedence: Precedence) -> Part:
    """Add the column `near`, with each document's rank, first state and shingles' location."""
    firsts = _first_rows(part)
    is_used, is_usable = np.zeros((2, part.stop - part.first), np.bool_)
    is_used[firsts[_used(part)]], is_usable[firsts[part["codes"] == 0]] = True, True
    keys = precedence.keys(part.numbers)
    states = np.select([is_used, is_usable], [near.KEPT, near.OPEN], near.DROPPED)
    ranks = np.where(is_used, keys, keys | _NOT_USED)
    return part.with_columns(near=np.column_stack([rows_of(ranks, states), part["shingles"]]))


def _possible_leaders(part: Part, number: int) -> Iterator[Rows]:
    return near.possible_leaders(Range(part["near"], part["memberships"]), number)


def _judged(
    part: Part, answers: RowBucket, shingles: Sequence[Location], min_overlap: float
) -> tuple[Part, bool]:
    """Return a part after one more round, and whether any of its documents is still open."""
    own, firsts = Range(part["near"], part["memberships"]), _first_rows(part)
    judged = near.judge(own, answers.read(), shingles, min_overlap)
    own.documents[:, near.STATE] = judged.states
    overlaps, kept = judged.overlaps[firsts], (judged.kept & _NUMBER)[firsts].astype(np.int64)
    part = part.without(overlaps > 0, NEAR_DUPLICATE, kept=kept, values=overlaps)
    return part.with_columns(near=own.documents), bool((judged.states == near.OPEN).any())
