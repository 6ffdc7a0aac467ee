"""Redistributes records between workers by key, through storage and in bounded memory.

Every record has a 64-bit key, such as its place in a shuffle or a hash. Each task of the first
pass spills runs of records sorted by key. So the records of one range of keys lie together in
every run, and are read back in one request. A pass splits the keys into at most `fan_out` ranges,
which keeps those reads large. Data that is too big for that is split again by a further pass.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import islice, pairwise
from typing import BinaryIO, Protocol

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.storage.location import Location

_READS_AHEAD, _BYTES_AHEAD = 16, 4 << 20


class KeyedBatch(Protocol):
    """A batch of records in memory, in any order."""

    @property
    def keys(self) -> NDArray[np.uint64]: ...

    def checksum(self) -> int:
        """Return a sum over the records that does not depend on their order."""

    def write(self, stream: BinaryIO, order: NDArray[np.intp]) -> NDArray[np.int64]:
        """Write the records in this order, each with its key, and return the size of each."""


Load = Callable[[], Iterable[KeyedBatch]]
Parse = Callable[[bytes], KeyedBatch]


@dataclass(frozen=True)
class Limits:
    task_bytes: int = 33 << 20
    """The data that one task holds in memory. A shard of the default size just fits."""
    fan_out: int = 256


@dataclass(frozen=True)
class Bucket:
    """The records with keys from `start` up to `stop`, as a range of bytes in each spill file."""

    start: int
    stop: int
    spills: Sequence[Location]
    firsts: NDArray[np.int64]
    ends: NDArray[np.int64]

    def pieces(self) -> Iterator[bytes]:
        """Yield the bytes from each spill file. Reads overlap, since an object store is slow."""
        reads: deque[Future[bytes]] = deque()
        spans = zip(self.spills, self.firsts.tolist(), self.ends.tolist(), strict=True)
        largest = int((self.ends - self.firsts).max(initial=1))
        ahead = min(_READS_AHEAD, 1 + _BYTES_AHEAD // largest)
        with ThreadPoolExecutor(ahead) as threads:
            for spill, first, end in spans:
                if first < end:
                    reads.append(threads.submit(spill.read_range, first, end - first))
                if len(reads) == ahead:
                    yield reads.popleft().result()
            while reads:
                yield reads.popleft().result()

    def parts(self, size: int) -> Iterator["Bucket"]:
        """Split the bucket between its spill files, into parts of about `size` bytes."""
        part_of = (np.cumsum(self.ends - self.firsts) - 1).clip(0) // size
        cuts = [0, *(np.flatnonzero(np.diff(part_of)) + 1).tolist(), len(part_of)]
        for low, high in pairwise(cuts):
            firsts, ends = self.firsts[low:high], self.ends[low:high]
            yield Bucket(self.start, self.stop, self.spills[low:high], firsts, ends)


@dataclass(frozen=True)
class _Spilled:
    file: Location
    cuts: list[NDArray[np.int64]]
    """For each sorted run, the offset in the file at which each range of keys starts."""
    checksum: int


@dataclass(frozen=True)
class Exchanged:
    buckets: list[Bucket]
    checksum: int
    """The checksum of all records that went in, to compare with those that come out."""


def passes(buckets: int, limits: Limits) -> int:
    """Return how many times the records are spilled."""
    return 1 if buckets <= limits.fan_out else 1 + passes(-(-buckets // limits.fan_out), limits)


def exchange(
    loads: Sequence[Load],
    parse: Parse,
    edges: list[int],
    scratch: Location,
    pool: Pool,
    limits: Limits,
    advance: Advance,
) -> Exchanged:
    """Sort the records into a bucket between each two `edges`, which must span all the keys."""
    ranges = [(edges, loads)]
    checksum = 0
    total = passes(len(edges) - 1, limits)
    for level in range(total):
        stride = limits.fan_out ** (total - level - 1)
        following: list[tuple[list[int], Sequence[Load]]] = []
        buckets = []
        tasks = [
            partial(_spill, load, scratch / f"{level}/{number}-{index}", coarse)
            for number, (fine, range_loads) in enumerate(ranges)
            for coarse in [_coarse(fine, stride)]
            for index, load in enumerate(range_loads)
        ]
        results = iter(pool.map(tasks, advance))
        for fine, range_loads in ranges:
            coarse, done = _coarse(fine, stride), list(islice(results, len(range_loads)))
            if level == 0:
                checksum += sum(spilled.checksum for spilled in done)
            spills = [spilled.file for spilled in done for _ in spilled.cuts]
            cuts = np.stack([run for spilled in done for run in spilled.cuts])
            for index, (start, stop) in enumerate(pairwise(coarse)):
                bucket = Bucket(start, stop, spills, cuts[:, index], cuts[:, index + 1])
                if stride == 1:
                    buckets.append(bucket)
                    continue
                again = [partial(_reread, part, parse) for part in bucket.parts(limits.task_bytes)]
                following.append((fine[index * stride : (index + 1) * stride + 1], again))
        if level:
            (scratch / str(level - 1)).remove_tree()
        ranges = following
    return Exchanged(buckets, checksum)


def _coarse(edges: list[int], stride: int) -> list[int]:
    return [*edges[:-1:stride], edges[-1]]


def _reread(part: Bucket, parse: Parse) -> list[KeyedBatch]:
    return [parse(b"".join(part.pieces()))]


def _spill(load: Load, spill: Location, edges: list[int]) -> _Spilled:
    """Write each loaded batch to the spill file as a run of records sorted by key."""
    # The last edge is left out because it may be 2**64, which does not fit in a uint64.
    cuts, checksum, starts = [], 0, np.array(edges[:-1], np.uint64)
    with spill.create(durable=False) as stream:
        for batch in load():
            order = np.argsort(batch.keys)
            offsets = np.cumsum(np.concatenate([[stream.tell()], batch.write(stream, order)]))
            cuts.append(offsets[[*np.searchsorted(batch.keys[order], starts), len(order)]])
            checksum += batch.checksum()
            progress.advance(len(order))
    return _Spilled(spill, cuts, checksum)
