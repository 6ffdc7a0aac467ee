"""Writes a dataset's extents segment by segment, and counts what each segment holds."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.rows import RowBucket, Rows, Workspace, rows_of
from dataprep_assets.mixture.accounts import SegmentAccount, Size, SourceFile
from dataprep_assets.mixture.budget.cutoff import SourceShare
from dataprep_assets.mixture.copies import copies_for_training, in_rounds
from dataprep_assets.mixture.extents import EXTENT, Extents, write_extents
from dataprep_assets.mixture.parts import Mask, Part
from dataprep_assets.mixture.rules.repositories import FIRST_FILES, JOINED_EXTENTS
from dataprep_assets.mixture.segments.plan import (
    POSITIONS,
    SegmentPlan,
    Slicing,
    segment_starts,
    slicings_of,
)
from dataprep_assets.project.conditions import TRAINED_TOKENS
from dataprep_assets.storage.location import Location

# In the exchange, a row is a run of documents or one file of a repository. The columns up to
# _MEMBER sort a segment's rows.
_SEGMENT, _PASS, _NUMBER, _MEMBER, _FILE, _START, _SIZE, _DOCUMENTS, _TRAINED = range(9)
_SOURCE_BITS = 40


@dataclass(frozen=True)
class _Pass:
    """The documents of one file in one round of one epoch."""

    file: int
    source: str
    own: slice
    """Where the file's documents lie in the part."""
    epoch: int
    order: int
    """The pass's place among those of all sources."""
    taken: Mask
    positions: Rows
    ranks: Rows


@dataclass(frozen=True)
class _Selected:
    """The documents that one side of the validation split takes from a part."""

    part: Part
    is_training: bool
    shares: Mapping[str, SourceShare]
    slicings: Mapping[int, Slicing]
    joined: frozenset[int]
    """The files whose documents are joined by repository. Each goes where its first file goes."""

    def _passes(self) -> Iterator[_Pass]:
        part = self.part
        copies = copies_for_training(part) if self.is_training else 1 * (part["codes"] == 0)
        ranks, starts, numbers = part["ranks"], part["starts"], part.numbers
        for rows, own in part.slices():
            share = self.shares[rows.source]
            first = [*self.shares].index(rows.source) << _SOURCE_BITS
            positions = self.slicings[rows.file].positions(starts[own])
            if rows.file in self.joined:
                # The budget takes the whole of its last document.
                numbers[own] = 0
            for number, (held, its_ranks) in enumerate(
                in_rounds(copies[own], ranks[own], share.rounds)
            ):
                masks = [held] * share.epochs
                if share.cutoff:
                    masks.append(held & share.cutoff.takes(its_ranks, numbers[own]))
                for epoch, taken in enumerate(masks):
                    order = first + epoch * share.rounds + number
                    yield _Pass(
                        rows.file, rows.source, own, epoch, order, taken, positions, its_ranks
                    )

    def tokens_by_position(self) -> Counter[int]:
        sizes, tokens = self.part["sizes"].astype(np.int64), Counter[int]()
        if self.joined:
            for own in (own for rows, own in self.part.slices() if rows.file in self.joined):
                sizes[own] = 0
            np.add.at(sizes, self.part[FIRST_FILES], self.part[JOINED_EXTENTS]["size"])
        for file_pass in self._passes():
            positions, places = np.unique(file_pass.positions[file_pass.taken], return_inverse=True)
            sums = np.bincount(places, sizes[file_pass.own][file_pass.taken]).astype(np.int64)
            tokens.update(dict(zip(positions.tolist(), sums.tolist(), strict=True)))
        return tokens

    def rows(self, plan: SegmentPlan) -> Iterator[Rows]:
        part, batches = self.part, []
        starts, sizes = part["starts"], part["sizes"].astype(np.int64)
        trained = part[TRAINED_TOKENS] if TRAINED_TOKENS in part.columns else 0 * sizes
        if self.joined:
            members, firsts = part[JOINED_EXTENTS], part[FIRST_FILES]
        for file_pass in self._passes():
            own = file_pass.own
            segments = plan.segment_of(
                file_pass.source, file_pass.positions, file_pass.epoch, file_pass.ranks
            )
            segments[~file_pass.taken] = -1
            if file_pass.file in self.joined:
                within = slice(*firsts.searchsorted([own.start, own.stop]))
                places, extents = firsts[within] - own.start, members[within]
                steps = np.arange(len(places)) - places.searchsorted(places)
                contents = [steps, extents["file"], extents["start"], extents["size"], 1, 0]
            else:
                places = np.flatnonzero(np.diff(segments, prepend=-2))
                tokens, trained_tokens = (np.add.reduceat(c[own], places) for c in (sizes, trained))
                counts = np.diff(places, append=len(segments))
                contents = [0, file_pass.file, starts[own][places], tokens, counts, trained_tokens]
            rows = rows_of(
                segments[places], file_pass.order, part.first + own.start + places, *contents
            )
            batches.append(rows[segments[places] >= 0])
            if sum(map(len, batches)) >= part.stop - part.first or len(batches) >= 1000:
                yield np.concatenate(batches)
                batches = []
        if batches:
            yield np.concatenate(batches)


def write_segments(
    target: Location,
    parts: Sequence[Part],
    files: Sequence[SourceFile],
    shares: Mapping[str, SourceShare],
    space: Workspace,
    *,
    max_tokens: int,
    is_training: bool,
    has_budget: bool,
) -> tuple[str, list[SegmentAccount]]:
    """Write the extents of all segments in turn. Return their digest, and the segments."""
    slicings, selected = slicings_of(files, max_tokens), []
    for part in parts:
        own = {number: slicings[number] for number in part.files}
        joined = frozenset(number for number in own if files[number].repository_tokens)
        selected.append(_Selected(part, is_training, shares, own, joined))
    tokens = Counter[int]()
    for counts in space.pool.map([some.tokens_by_position for some in selected]):
        tokens.update(counts)
    ends = {
        source: share.epochs * POSITIONS + (share.cutoff.rank if share.cutoff else 0)
        for source, share in shares.items()
        if has_budget and is_training
    }
    plan = SegmentPlan.of(segment_starts(tokens, max_tokens), ends, files, max_tokens)
    is_joined = np.array([bool(file.repository_tokens) for file in files])
    scratch = [space.scratch / f"segment-{number}" for number in range(plan.segments)]
    loads = [partial(some.rows, plan) for some in selected]
    with space.exchanged(loads, _TRAINED + 1, list(range(plan.segments + 1))) as buckets:
        pairs = zip(buckets, scratch, strict=True)
        accounts = space.pool.map(
            [partial(_write_one, *pair, [*shares], is_joined) for pair in pairs]
        )
    digest = space.pool.submit(partial(_concatenate, target, scratch)).result()
    return digest, [account for account in accounts if account.files]


def _write_one(
    bucket: RowBucket, file: Location, sources: Sequence[str], is_joined: NDArray[np.bool_]
) -> SegmentAccount:
    rows = bucket.read().astype(np.int64)
    rows = _rejoined(rows[np.lexsort(rows[:, _MEMBER:_SEGMENT:-1].T)], is_joined)
    extents = np.empty(len(rows), EXTENT)
    extents["file"], extents["start"], extents["size"] = rows.T[_FILE:_DOCUMENTS]
    extents["continues"] = rows[:, _MEMBER] > 0
    write_extents(file, [extents])
    # The digest must not depend on the files of other segments, which shift the numbers.
    numbers, extents["file"] = np.unique(extents["file"], return_inverse=True)
    documents, tokens = (np.bincount(extents["file"], rows[:, n]) for n in (_DOCUMENTS, _SIZE))

    def by_source(values: NDArray[np.int64]) -> dict[str, int]:
        sums = np.bincount(rows[:, _PASS] >> _SOURCE_BITS, values).astype(np.int64).tolist()
        return {source: total for source, total in zip(sources, sums, strict=False) if total}

    return SegmentAccount(
        xxhash.xxh3_128_hexdigest(extents.tobytes()),
        {n: Size(int(documents[at]), int(tokens[at])) for at, n in enumerate(numbers.tolist())},
        by_source(rows[:, _DOCUMENTS] * ~extents["continues"]),
        by_source(rows[:, _TRAINED]),
    )


def _rejoined(rows: NDArray[np.int64], is_joined: NDArray[np.bool_]) -> NDArray[np.int64]:
    """Join the runs that the edge of a part has cut, since a segment's id depends on them."""
    before, after = rows[:-1], rows[1:]
    is_same = (before[:, [_PASS, _FILE]] == after[:, [_PASS, _FILE]]).all(1)
    meet = is_same & (before[:, _START] + before[:, _SIZE] == after[:, _START])
    firsts = np.flatnonzero(np.append(True, ~meet | is_joined[after[:, _FILE]])[: len(rows)])
    joined = rows[firsts]
    joined[:, _SIZE:] = np.add.reduceat(rows[:, _SIZE:], firsts)
    return joined


def _concatenate(target: Location, files: Sequence[Location]) -> str:
    return write_extents(target, (rows for file in files for rows in Extents.open(file).batches()))
