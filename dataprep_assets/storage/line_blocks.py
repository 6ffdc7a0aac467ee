"""Finds the bytes of a cache file that tell of some lines of its input file.

Such a file is a series of blocks. With one pass over it, many tasks can each read only their share.
"""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np

from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class LineBlock:
    size: int
    """The block's bytes in the cache file."""
    lines: range


@dataclass(frozen=True)
class ByteRange:
    """Some whole blocks of a file whose checksum was verified before."""

    location: Location
    start: int
    stop: int

    def open(self) -> BinaryIO:
        size = self.stop - self.start
        return io.BytesIO(self.location.read_range(self.start, size) if size else b"")


def block_of(size: int, lines: Sequence[int] | np.ndarray) -> LineBlock:
    return LineBlock(size, range(np.min(lines), np.max(lines) + 1) if len(lines) else range(0))


def ranges_for(
    location: Location, blocks: Iterable[LineBlock], wanted: Sequence[range]
) -> list[ByteRange]:
    """Return, for each range of lines, the bytes from its first block to its last."""
    table = np.array([(one.size, one.lines.start, one.lines.stop) for one in blocks], np.int64)
    sizes, starts, stops = table.reshape(-1, 3).T
    offsets, ranges = [0, *np.cumsum(sizes).tolist()], []
    for lines in wanted:
        found = np.flatnonzero((starts < lines.stop) & (lines.start < stops))
        first, stop = (found[0], found[-1] + 1) if len(found) else (0, 0)
        ranges.append(ByteRange(location, offsets[first], offsets[stop]))
    return ranges
