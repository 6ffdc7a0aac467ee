"""Finds where the members of a tar file lie, and reads many members in few requests."""

import tarfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.storage.location import Location

MEMBER = np.dtype([("start", "<u8"), ("size", "<u4"), ("checksum", "<u4")])
"""Where a member's content lies in its tar. Checksum 0 means unknown, and start 0 no member."""

# A gap this small is headers and padding, which cost less to read than another request.
_SMALL_GAP = 4096


@dataclass(frozen=True)
class Member:
    name: str
    start: int
    size: int


@dataclass(frozen=True)
class Scan:
    members: list[Member]
    damage: str | None
    """The damage that ended the scan early, if any, so that members may be missing."""


def checksum(data: bytes | memoryview) -> int:
    return xxhash.xxh3_64_intdigest(data) & 0xFFFFFFFF or 1


def scan(stream: BinaryIO) -> Scan:
    """List a tar's files from the headers alone, leaving out macOS's `._` companion files."""
    members, end = [], 0
    extents: dict[str | None, tuple[int, int]] = {}
    size = stream.seek(0, 2)
    stream.seek(0)
    try:
        with tarfile.open(fileobj=stream, mode="r:") as tar:
            for info in tar:
                if info.offset_data + info.size > size:
                    break
                end = info.offset_data + info.size + -info.size % tarfile.BLOCKSIZE
                if info.isreg():
                    extents[info.name] = (info.offset_data, info.size)
                # GNU tar stores a file that it has met before as a link.
                name = info.linkname if info.islnk() else info.name if info.isreg() else None
                if name in extents and not info.name.rpartition("/")[2].startswith("._"):
                    members.append(Member(info.name, *extents[name]))
    except tarfile.TarError:
        pass
    # tarfile mistakes a truncated or damaged header for the end of the tar.
    stream.seek(end)
    if stream.read(tarfile.BLOCKSIZE) == bytes(tarfile.BLOCKSIZE):
        return Scan(members, None)
    if not end:
        return Scan([], "the file is corrupt, compressed, or no tar")
    return Scan(members, f"the tar is truncated or corrupt after {end:,} bytes")


def read_members(tar: Location, members: NDArray[np.void]) -> list[bytes | None]:
    """Return each member's content: empty for no member, and None for a wrong size or checksum."""
    rows = members.tolist()
    contents: list[bytes | None] = [b""] * len(rows)
    for low, high, indices in _requests(rows):
        data = tar.read_range(low, high - low)
        for index in indices:
            start, size, expected = rows[index]
            content = data[start - low : start - low + size]
            intact = len(content) == size and expected in (0, checksum(content))
            contents[index] = content if intact else None
    return contents


def _requests(rows: Sequence[tuple[int, int, int]]) -> Iterator[tuple[int, int, list[int]]]:
    """Yield byte ranges to read, with their rows. At most half of a range is unwanted gaps."""
    low = high = spare = 0
    indices: list[int] = []
    for index in sorted((n for n, row in enumerate(rows) if row[0]), key=rows.__getitem__):
        start, size, _ = rows[index]
        gap = start - high if start - high > _SMALL_GAP else 0
        if indices and gap > spare + size:
            yield low, high, indices
            indices = []
        if not indices:
            low, high, spare, gap = start, start, 0, 0
        indices.append(index)
        high, spare = max(high, start + size), spare + size - gap
    if indices:
        yield low, high, indices
