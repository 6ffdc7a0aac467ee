"""Writes shuffled groups of sequences as shards."""

import hashlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, groupby

import numpy as np

from dataprep_assets.compute import progress
from dataprep_assets.shards import megatron
from dataprep_assets.shards.manifest import Shard, ShardFile
from dataprep_assets.shards.shuffle import Group
from dataprep_assets.shards.tar import tar_chunks
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.engines import Ids

_BATCH_IDS = 1 << 17


@dataclass(frozen=True)
class WrittenShards:
    shards: list[Shard]
    id_sum: int


@dataclass(frozen=True)
class ShardWriter:
    folder: Location
    format: str
    sequences: int
    per_shard: int
    length: int
    vocabulary_size: int

    def edges(self, most: int) -> list[int]:
        """Cuts the places into groups of at most `most`: whole shards, or parts of one."""
        stride = max(1, most // self.per_shard) * self.per_shard
        starts = (
            range(start, min(start + stride, self.sequences), most)
            for start in range(0, self.sequences, stride)
        )
        return [*chain.from_iterable(starts), self.sequences]

    def shares(self, groups: Sequence[Group]) -> list[list[Group]]:
        """The groups of each task, which no other task shares a shard with."""
        return [list(some) for _, some in groupby(groups, lambda g: g.start // self.per_shard)]

    def write(self, groups: Sequence[Group]) -> WrittenShards:
        id_sum = 0

        def batches() -> Iterator[tuple[int, Ids]]:
            nonlocal id_sum
            for group in groups:
                ids = group.in_order()
                at = group.start
                while at < group.stop:
                    number = at // self.per_shard
                    stop = min(at + 1 + _BATCH_IDS // self.length, (number + 1) * self.per_shard)
                    batch = ids[at - group.start : stop - group.start]
                    id_sum += int(batch.sum(dtype=np.uint64))
                    yield number, batch
                    at += len(batch)
                progress.advance(ids.size)

        shards = [
            self._shard(number, (batch for _, batch in some))
            for number, some in groupby(batches(), lambda pair: pair[0])
        ]
        return WrittenShards(shards, id_sum)

    def _shard(self, number: int, batches: Iterable[Ids]) -> Shard:
        name = f"shard-{number:07d}"
        count = 0

        def counted() -> Iterator[Ids]:
            nonlocal count
            for batch in batches:
                count += len(batch)
                yield batch

        if self.format == "megatron":
            dtype = megatron.id_type(self.vocabulary_size)
            data = self._store(f"{name}.bin", (ids.astype(dtype).tobytes() for ids in counted()))
            index = self._store(f"{name}.idx", [megatron.index(count, self.length, dtype)])
            return Shard(name, count, {"bin": data, "idx": index})
        tar = self._store(
            f"{name}.tar", tar_chunks(counted(), number * self.per_shard, self.format)
        )
        return Shard(name, count, {"tar": tar})

    def _store(self, name: str, chunks: Iterable[bytes]) -> ShardFile:
        digest, size = hashlib.sha256(), 0
        with (self.folder / name).create() as stream:
            for chunk in chunks:
                stream.write(chunk)
                digest.update(chunk)
                size += len(chunk)
        return ShardFile(size, digest.hexdigest())
