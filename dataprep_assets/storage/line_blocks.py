"""Finds the bytes of a cache file that tell of some lines of its input file.

Such a file is a series of blocks. With one pass over it, many tasks can each read only their share.
"""

import io
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, BinaryIO

import numpy as np

from dataprep_assets.errors import DamagedError
from dataprep_assets.storage.location import Location

_BUFFER_BYTES = 4 << 20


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
        return io.BufferedReader(_RangeStream(self), _BUFFER_BYTES)


class _RangeStream(io.RawIOBase):
    """Reads a range piece by piece, since a task's share of a file can be gigabytes."""

    def __init__(self, whole: ByteRange) -> None:
        self._whole, self._position = whole, whole.start

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        location, size = self._whole.location, min(len(buffer), self._whole.stop - self._position)
        data = location.read_range(self._position, size) if size else b""
        if len(data) != size:
            raise DamagedError(location.url, "it is shorter than when it was checked")
        buffer[:size] = data
        self._position += size
        return size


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
