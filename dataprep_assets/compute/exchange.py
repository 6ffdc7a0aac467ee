"""Puts records in their shuffled order through storage, in bounded memory.

A record's place follows from the seed and its number alone. Each task of the first pass spills
runs of records sorted by place, so what belongs to a range of places lies together in every run,
and is read back in one request. A pass splits the places into at most `fan_out` ranges, which
keeps those reads large; data too big for that is split again by a further pass.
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
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.order import Indices
from dataprep_assets.storage.location import Location

_READS_AHEAD, _BYTES_AHEAD = 16, 4 << 20


class Batch(Protocol):
    """Records in memory, in any order."""

    @property
    def places(self) -> Indices: ...

    def checksum(self) -> int:
        """A sum over the records, whatever their order."""

    def write(self, stream: BinaryIO, order: NDArray[np.intp]) -> NDArray[np.int64]:
        """Writes these records in turn, each with its place, and returns the size of each."""


Load = Callable[[], Iterable[Batch]]
Parse = Callable[[bytes], Batch]


@dataclass(frozen=True)
class Limits:
    task_bytes: int = 33 << 20
    """A shard of the default size just fits."""
    fan_out: int = 256


@dataclass(frozen=True)
class Group:
    """The records for the places from `start` up to `stop`: some bytes of each of some spills."""

    start: int
    stop: int
    spills: Sequence[Location]
    firsts: NDArray[np.int64]
    ends: NDArray[np.int64]

    def pieces(self) -> Iterator[bytes]:
        """Several are asked for at once, since an object store takes a while to answer each."""
        asked: deque[Future[bytes]] = deque()
        spans = zip(self.spills, self.firsts.tolist(), self.ends.tolist(), strict=True)
        largest = int((self.ends - self.firsts).max(initial=1))
        ahead = min(_READS_AHEAD, 1 + _BYTES_AHEAD // largest)
        with ThreadPoolExecutor(ahead) as threads:
            for spill, first, end in spans:
                if first < end:
                    asked.append(threads.submit(spill.read_range, first, end - first))
                if len(asked) == ahead:
                    yield asked.popleft().result()
            while asked:
                yield asked.popleft().result()

    def require_each_once(self, places: Indices) -> None:
        if not np.array_equal(np.sort(places), np.arange(self.start, self.stop)):
            raise DataprepError("the shuffle's temporary files are damaged. Build again.")

    def parts(self, size: int) -> Iterator["Group"]:
        """Splits by spill, into parts of about `size` bytes."""
        part_of = (np.cumsum(self.ends - self.firsts) - 1).clip(0) // size
        cuts = [0, *(np.flatnonzero(np.diff(part_of)) + 1).tolist(), len(part_of)]
        for some in (slice(*cut) for cut in pairwise(cuts)):
            yield Group(
                self.start, self.stop, self.spills[some], self.firsts[some], self.ends[some]
            )


@dataclass(frozen=True)
class _Spilled:
    file: Location
    cuts: list[NDArray[np.int64]]
    """For each run, where each range of places starts in the file."""
    checksum: int


@dataclass(frozen=True)
class Shuffled:
    groups: list[Group]
    checksum: int
    """Of all that went in, to compare with what is written."""


def passes(groups: int, limits: Limits) -> int:
    """How many times the records are spilled."""
    return 1 if groups <= limits.fan_out else 1 + passes(-(-groups // limits.fan_out), limits)


def shuffle(
    loads: Sequence[Load],
    parse: Parse,
    edges: list[int],
    scratch: Location,
    pool: Pool,
    limits: Limits,
    advance: Advance,
) -> Shuffled:
    """One group between each two of `edges`, which run from 0 to the number of records."""
    ranges = [(edges, loads)]
    checksum = 0
    total = passes(len(edges) - 1, limits)
    for level in range(total):
        stride = limits.fan_out ** (total - level - 1)
        following: list[tuple[list[int], Sequence[Load]]] = []
        groups = []
        tasks = [
            partial(_spill, load, scratch / f"{level}/{number}-{index}", coarse)
            for number, (fine, some) in enumerate(ranges)
            for coarse in [_coarse(fine, stride)]
            for index, load in enumerate(some)
        ]
        results = iter(pool.map(tasks, advance))
        for fine, some in ranges:
            coarse, done = _coarse(fine, stride), list(islice(results, len(some)))
            checksum += sum(spilled.checksum for spilled in done) if level == 0 else 0
            spills = [spilled.file for spilled in done for _ in spilled.cuts]
            cuts = np.stack([run for spilled in done for run in spilled.cuts])
            for index, (start, stop) in enumerate(pairwise(coarse)):
                group = Group(start, stop, spills, cuts[:, index], cuts[:, index + 1])
                if stride == 1:
                    groups.append(group)
                    continue
                again = [partial(_reread, part, parse) for part in group.parts(limits.task_bytes)]
                following.append((fine[index * stride : (index + 1) * stride + 1], again))
        if level:
            (scratch / str(level - 1)).remove_tree()
        ranges = following
    return Shuffled(groups, checksum)


def _coarse(edges: list[int], stride: int) -> list[int]:
    return [*edges[:-1:stride], edges[-1]]


def _reread(part: Group, parse: Parse) -> list[Batch]:
    return [parse(b"".join(part.pieces()))]


def _spill(load: Load, spill: Location, edges: list[int]) -> _Spilled:
    cuts, checksum = [], 0
    with spill.create(durable=False) as stream:
        for batch in load():
            order = np.argsort(batch.places)
            offsets = np.cumsum(np.concatenate([[stream.tell()], batch.write(stream, order)]))
            cuts.append(offsets[np.searchsorted(batch.places[order], np.array(edges, np.uint64))])
            checksum += batch.checksum()
            progress.advance(len(order))
    return _Spilled(spill, cuts, checksum)
