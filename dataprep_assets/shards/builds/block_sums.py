"""Checksums for a shard that holds nothing but ids, so that any range of it can be read safely.

`<shard>.sums` has a little-endian uint32 for each BLOCK bytes of the shard.
"""

from collections.abc import Iterable, Iterator

import numpy as np

from dataprep_assets.corpus.formats.tar_members import checksum
from dataprep_assets.storage.location import Location

BLOCK = 4096
SUFFIX = "sums"


def _sums(data: bytes) -> bytes:
    view = memoryview(data)
    return np.array(
        [checksum(view[at : at + BLOCK]) for at in range(0, len(data), BLOCK)], "<u4"
    ).tobytes()


def summed(chunks: Iterable[bytes], sums: list[bytes]) -> Iterator[bytes]:
    """Pass a shard's chunks on, and add the content of its .sums file to `sums`."""
    rest = b""
    for chunk in chunks:
        yield chunk
        rest += chunk
        whole = len(rest) - len(rest) % BLOCK
        sums.append(_sums(rest[:whole]))
        rest = rest[whole:]
    sums.append(_sums(rest))


def read_checked(shard: Location, sums: Location, start: int, size: int) -> bytes | None:
    """Read a range of a shard, or return None if it is not as it was written."""
    first, stop = start // BLOCK, -(-(start + size) // BLOCK)
    data = shard.read_range(first * BLOCK, (stop - first) * BLOCK)
    wanted = data[start - first * BLOCK :][:size]
    sound = len(wanted) == size and _sums(data) == sums.read_range(4 * first, 4 * (stop - first))
    return wanted if sound else None
