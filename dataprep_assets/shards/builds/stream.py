"""Reads a build of whole documents as one run of ids, through all its shards."""

from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.errors import DamagedError
from dataprep_assets.mixture.extents import Rows
from dataprep_assets.mixture.order import permute
from dataprep_assets.shards.builds import block_sums
from dataprep_assets.shards.builds.manifest import shard_name
from dataprep_assets.shards.builds.sharding import Sharding
from dataprep_assets.shards.builds.spans import read_span, read_spans, spans_file
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class Stream:
    folder: Location
    dtype: np.dtype[Any]
    header_bytes: int
    starts: NDArray[np.int64]
    """How many ids precede each shard, followed by their total."""
    sharding: Sharding
    seed: int

    @property
    def total(self) -> int:
        return int(self.starts[-1])

    def sequences_in(self, shard: int, length: int) -> range:
        """Return the sequences that start in a shard. The last of all may be a short one."""
        return range(*(-(-self.starts[shard : shard + 2] // length)).tolist())

    def whole_sequences(self, shard: int, length: int) -> range:
        places = self.sequences_in(shard, length)
        return range(places.start, min(places.stop, self.total // length))

    def _parts(self, start: int, stop: int) -> Iterator[tuple[int, int, int]]:
        """Yield each shard that a range of ids touches, with the range among the shard's ids."""
        after, until = self.starts.searchsorted([start + 1, stop]).tolist()
        for shard in range(after - 1, until):
            first, end = self.starts[shard : shard + 2].tolist()
            yield shard, max(start, first) - first, min(stop, end) - first

    def ids(self, start: int, stop: int) -> NDArray[Any]:
        """Read the ids from `start` up to `stop`, and verify their checksums."""
        pieces, width = [], self.dtype.itemsize
        for shard, low, high in self._parts(start, stop):
            file, sums = (self.folder / f"{shard_name(shard)}.{s}" for s in ("bin", "sums"))
            at = self.header_bytes + low * width
            if not (data := block_sums.read_checked(file, sums, at, (high - low) * width)):
                raise DamagedError(file.url, "a part of it does not have its checksum")
            pieces.append(data)
        return np.frombuffer(b"".join(pieces), self.dtype)

    def spans(self, start: int, stop: int) -> Rows:
        """Return the documents that overlap a range of ids, with starts that count from `start`."""
        pieces = []
        for shard, low, high in self._parts(start, stop):
            pieces.append(read_spans(spans_file(self.folder, shard), low, high).copy())
            pieces[-1]["start"] += self.starts[shard] - start
        return pieces[0] if len(pieces) == 1 else np.concatenate(pieces)

    def start_of(self, origin: int) -> int:
        """Return where an id lies that lay at `origin` before the shuffle."""
        numbers = range(self.sharding.records)
        number = bisect_right(numbers, origin, key=lambda number: self._document(number)[0])
        before, after, size = self._document(max(0, number - 1))
        if not before <= origin < before + size:
            raise DamagedError(self.folder.url, "its spans lack a document")
        return after + origin - before

    def _document(self, number: int) -> tuple[int, int, int]:
        """Return where a document starts before the shuffle and after it, and its size."""
        place = int(permute(np.array([number], np.uint64), self.sharding.records, self.seed)[0])
        shard = self.sharding.shard_of(place)
        first, end = self.starts[shard : shard + 2].tolist()
        row = place - self.sharding.first_place(shard)
        span = read_span(spans_file(self.folder, shard), end - first, row)
        return int(span["origin"]), first + int(span["start"]), int(span["size"])
