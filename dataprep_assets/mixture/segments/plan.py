"""Decides which segment takes which documents, from today's files and settings alone.

Each input file has a *position*, which is a hash of its name, and each segment takes a range of
positions. So a new file falls into one segment, and neighbours in a dump fall into different ones.
A file that is large, or one of few in its source, is divided into *slices* with positions of their
own, so that every segment gets some of it.

A new file also moves the point at which a budget ends, which would change every segment a little.
So each segment ends at a point of its own coarse grid, a little earlier, and the documents from
there to the budget's end go to *remainder* segments.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from decimal import Context, Decimal, localcontext

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.rows import Rows
from dataprep_assets.mixture.accounts import SourceFile

POSITIONS = 1 << 64
"""The number of positions, which is also the number of ranks in one epoch of a budget."""
_SLICES_PER_SEGMENT = 8
"""No slice has more than this fraction of a segment's tokens, and no segment has fewer."""
_SLICES_PER_SOURCE = 6
"""A source has at least this many slices for each `segment_tokens` of the dataset."""
_STRIPES_PER_SLICE = 16
_SPLIT_POINTS = (8, 4, 12, 6, 10, 2, 14, 7, 9, 5, 11, 3, 13, 1, 15)
"""Where to try to split a range of positions, in sixteenths of it."""


@dataclass(frozen=True)
class Slicing:
    """Distributes a file's documents to its slices in stripes, each of which takes one read."""

    position: int
    slices: int
    stripe_tokens: int

    def positions(self, starts: NDArray[np.int64]) -> Rows:
        """Return the position of each document, given where its ids start in the file."""
        numbers = (starts // self.stripe_tokens % self.slices).astype(np.uint64)
        return numbers * np.uint64(POSITIONS // self.slices % POSITIONS) + np.uint64(self.position)


def slicings_of(files: Sequence[SourceFile], max_tokens: int) -> list[Slicing]:
    total = sum(file.selected.tokens for file in files)
    counts = Counter(file.source for file in files if file.selected.tokens)

    def slicing(file: SourceFile) -> Slicing:
        for_size = _power_of_two(_SLICES_PER_SEGMENT * file.selected.tokens, max_tokens)
        for_mix = _power_of_two(_SLICES_PER_SOURCE * total, max_tokens * (counts[file.source] or 1))
        slices = max(for_size, for_mix)
        name = f"{file.source}/{file.corpus}/{file.key}".encode(errors="backslashreplace")
        stripe = 1 + file.counts.tokens // (slices * _STRIPES_PER_SLICE)
        return Slicing(xxhash.xxh3_64_intdigest(name), slices, stripe)

    return list(map(slicing, files))


def _power_of_two(numerator: int, denominator: int) -> int:
    """Return the first power of two that reaches a ratio, which a small change seldom moves."""
    return 1 << max(0, -(-numerator // denominator) - 1).bit_length()


def segment_starts(tokens: Mapping[int, int], max_tokens: int) -> list[int]:
    """Return each segment's first position, given the tokens at each position."""
    positions = np.array(sorted(tokens), np.uint64)
    sums = np.cumsum([0, *(tokens[position] for position in positions.tolist())])

    def before(position: int) -> int:
        is_inside = position < POSITIONS
        return int(sums[positions.searchsorted(np.uint64(position)) if is_inside else -1])

    def split(start: int, stop: int) -> Iterator[int]:
        is_large = before(stop) - before(start) > max_tokens
        for middle in (start + (stop - start) * n // 16 for n in _SPLIT_POINTS if is_large):
            smaller = min(before(middle) - before(start), before(stop) - before(middle))
            if smaller * _SLICES_PER_SEGMENT >= max_tokens:
                yield from split(start, middle)
                yield from split(middle, stop)
                return
        yield start

    return list(split(0, POSITIONS))


@dataclass(frozen=True)
class SegmentPlan:
    starts: Rows
    """The first position of each segment but the remainders, which are numbered after them."""
    ends: Mapping[str, tuple[NDArray[np.int64], Rows]]
    """For each source under a budget, the epoch and the rank at which each segment ends."""
    remainders: int

    @classmethod
    def of(
        cls,
        starts: Sequence[int],
        budget_ends: Mapping[str, int],
        files: Sequence[SourceFile],
        max_tokens: int,
    ) -> "SegmentPlan":
        """Plan the segments. A budget's end counts POSITIONS for each whole epoch."""
        # A new file among n moves a budget's end by 1/n. With a grid of 1/s, that rewrites s/n of
        # the segments, and the remainders hold 1/2s of the tokens. This s keeps their sum low.
        files_per_source = len(files) // len({file.source for file in files})
        steps = 1 << max(3, (files_per_source.bit_length() - 1) // 2)
        ends = {}
        # A source that is taken whole has a remainder too, so that remainders have the mix.
        for source, end in budget_ends.items():
            own = [divmod(_rounded_down(end, steps, start), POSITIONS) for start in starts]
            epochs, ranks = zip(*own, strict=True)
            ends[source] = np.array(epochs, np.int64), np.array(ranks, np.uint64)
        total = sum(file.selected.tokens for file in files)
        remainders = _power_of_two(total, 2 * steps * max_tokens) if ends else 0
        return cls(np.array(starts, np.uint64), ends, remainders)

    @property
    def segments(self) -> int:
        return len(self.starts) + self.remainders

    def segment_of(self, source: str, positions: Rows, epoch: int, ranks: Rows) -> NDArray[np.intp]:
        """Return the segment of each document's copy in one epoch of a source."""
        segments = self.starts.searchsorted(positions, "right") - 1
        if source not in self.ends:
            return segments
        last_epochs, last_ranks = (column[segments] for column in self.ends[source])
        is_late = (epoch > last_epochs) | ((epoch == last_epochs) & (ranks >= last_ranks))
        remainders = (positions >> np.uint64(32)).astype(np.intp) * self.remainders >> 32
        return np.where(is_late, len(self.starts) + remainders, segments)


def _rounded_down(end: int, steps: int, position: int) -> int:
    """Round down to a grid on which each point is 1/steps above the last.

    A segment's position shifts its grid, so that the segments reach their next points in turn.
    """
    # Unlike a float's, a Decimal's logarithm is the same on every machine.
    with localcontext(Context(prec=30)):
        phase = Decimal(position) / POSITIONS
        point = (Decimal(max(1, end)).ln() * steps - phase) // 1
        return int(((point + phase) / steps).exp())
