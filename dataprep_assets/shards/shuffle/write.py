"""Shuffles records, and writes them as shards.

A record's place follows from the seed and its number alone. With that place as its key, the
exchange brings the records of each shard to the worker that writes the shard.
"""

import hashlib
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial
from itertools import groupby, pairwise
from typing import Any, Protocol

import numpy as np

from dataprep_assets.compute import progress
from dataprep_assets.compute.exchange import Bucket, KeyedBatch, Limits, Load, exchange, passes
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.errors import DataprepError
from dataprep_assets.shards.builds.manifest import Shard, ShardFile, shard_name
from dataprep_assets.shards.builds.sharding import Sharding
from dataprep_assets.storage.location import Location

Store = Callable[[str, Iterable[bytes]], ShardFile]
"""Writes one file of a shard, given its suffix and its chunks of bytes."""

DAMAGED_SPILLS = "the shuffle's temporary files are damaged. Build again."

_BATCH_BYTES = 1 << 18
_WRITE_BYTES, _WRITES_AHEAD = 1 << 20, 8


class Content(Protocol):
    """How to sort and write one kind of record. `records` is a sliceable run in final order."""

    @property
    def record_bytes(self) -> int:
        """Return the average size of a record in memory."""

    def parse(self, spilled: bytes) -> KeyedBatch: ...

    def in_order(self, bucket: Bucket) -> Any: ...

    def checksum(self, records: Any) -> int:
        """Return the same sum that `KeyedBatch.checksum` gives for these records."""

    def write_shard(
        self, first: int, count: int, records: Iterator[Any], store: Store
    ) -> dict[str, ShardFile]: ...


def joined_for_writing(pieces: Iterable[bytes | memoryview]) -> Iterator[bytes]:
    """Join small pieces, since the kernel takes a few large writes much faster than many small."""
    held, size = [], 0
    for piece in pieces:
        held.append(piece)
        if (size := size + len(piece)) >= _WRITE_BYTES:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)


def require_each_once(bucket: Bucket, places: Indices) -> None:
    """Raise unless the records that were read back fill each place of their bucket once."""
    if not np.array_equal(np.sort(places), np.arange(bucket.start, bucket.stop)):
        raise DataprepError(DAMAGED_SPILLS)


@dataclass(frozen=True)
class WrittenShards:
    shards: list[Shard]
    checksum: int


@dataclass(frozen=True)
class ShardWriter:
    folder: Location
    content: Content
    sharding: Sharding
    limits: Limits

    @property
    def task_records(self) -> int:
        return max(1, self.limits.task_bytes // self.content.record_bytes)

    def shuffle_and_write(
        self, loads: Sequence[Load], scratch: Location, pool: Pool, on_progress: Advance
    ) -> WrittenShards:
        """Write the shards. The amounts passed to `on_progress` add up to about the records."""
        edges = self._bucket_edges()
        moves = passes(len(edges) - 1, self.limits) + 1

        def advance(records: int) -> None:
            on_progress(-(-records // moves))

        done = exchange(loads, self.content.parse, edges, scratch, pool, self.limits, advance)
        # No two tasks share a shard.
        shares = groupby(done.buckets, lambda bucket: self.sharding.shard_of(bucket.start))
        written = pool.map([partial(self._write, list(buckets)) for _, buckets in shares], advance)
        if sum(share.checksum for share in written) != done.checksum:
            raise DataprepError("the build was not published, because the shuffle changed data.")
        return WrittenShards([shard for share in written for shard in share.shards], done.checksum)

    def _bucket_edges(self) -> list[int]:
        """Cut the places into buckets that fit a task: whole shards, or even parts of a shard."""
        sharding, edges = self.sharding, list[int]()
        together = max(1, self.task_records // sharding.per_shard)
        starts = map(sharding.first_place, range(0, sharding.shards, together))
        for start, stop in pairwise([*starts, sharding.records]):
            parts = -(-(stop - start) // self.task_records)
            edges += range(start, stop, -(-(stop - start) // parts))
        return [*edges, sharding.records]

    def _write(self, buckets: Sequence[Bucket]) -> WrittenShards:
        checksum = 0
        step = 1 + _BATCH_BYTES // self.content.record_bytes

        def batches() -> Iterator[tuple[int, Any]]:
            nonlocal checksum
            for bucket in buckets:
                records = self.content.in_order(bucket)
                at = bucket.start
                while at < bucket.stop:
                    number = self.sharding.shard_of(at)
                    stop = min(at + step, self.sharding.first_place(number + 1))
                    batch = records[at - bucket.start : stop - bucket.start]
                    checksum += self.content.checksum(batch)
                    yield number, batch
                    at += len(batch)
                progress.advance(len(records))

        shards = [
            self._shard(number, (batch for _, batch in group))
            for number, group in groupby(batches(), lambda pair: pair[0])
        ]
        return WrittenShards(shards, checksum)

    def _shard(self, number: int, batches: Iterator[Any]) -> Shard:
        name, places = shard_name(number), self.sharding.places(number)
        first, count = places.start, len(places)
        files = self.content.write_shard(first, count, batches, partial(self._store, name))
        return Shard(name, count, files)

    def _store(self, name: str, suffix: str, chunks: Iterable[bytes]) -> ShardFile:
        digest, size, file = hashlib.sha256(), 0, self.folder / f"{name}.{suffix}"

        def put(data: bytes) -> None:
            stream.write(data)
            digest.update(data)

        # A thread writes and hashes while this one makes the next chunks. That puts a second core
        # to use, since a whole shard is one worker's task.
        with file.create() as stream, ThreadPoolExecutor(1) as thread:
            pending = deque[Future[None]]()
            for data in joined_for_writing(chunks):
                pending.append(thread.submit(put, data))
                size += len(data)
                if len(pending) > _WRITES_AHEAD:
                    pending.popleft().result()
            for write in pending:
                write.result()
        # The page cache is better spent on the spills, which are still to be read.
        file.leave_memory()
        return ShardFile(size, digest.hexdigest())
