"""Token sequences, on their way through the shuffle and into shards."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.exchange import Bucket
from dataprep_assets.mixture.order import Indices, permute
from dataprep_assets.shards import megatron
from dataprep_assets.shards.manifest import ShardFile
from dataprep_assets.shards.pack import Pack
from dataprep_assets.shards.tar import tar_chunks
from dataprep_assets.shards.write import Store, require_each_once
from dataprep_assets.tokens.engines import Ids
from dataprep_assets.tokens.spec import Vocabulary


@dataclass(frozen=True)
class _Sequences:
    keys: Indices
    """Each record's place in the shuffled order."""
    ids: Ids

    def checksum(self) -> int:
        return int(self.ids.sum(dtype=np.uint64))

    def write(self, stream: BinaryIO, order: NDArray[np.intp]) -> NDArray[np.int64]:
        row = _row(self.ids.dtype, self.ids.shape[1])
        step = max(1, (1 << 20) // row.itemsize)
        for start in range(0, len(order), step):
            some = order[start : start + step]
            rows = np.empty(len(some), row)
            rows["place"], rows["ids"] = self.keys[some], self.ids[some]
            stream.write(rows.view(np.uint8).data)
        return np.full(len(order), row.itemsize)


def _row(ids: np.dtype[np.unsignedinteger], length: int) -> np.dtype[np.void]:
    return np.dtype([("place", "<u8"), ("ids", ids, (length,))])


def load_pack(pack: Pack, total: int, seed: int) -> list[_Sequences]:
    numbers = np.arange(pack.first, pack.first + pack.count, dtype=np.uint64)
    return [_Sequences(permute(numbers, total, seed), pack.read())]


@dataclass(frozen=True)
class SequenceContent:
    format: str
    length: int
    vocabulary: Vocabulary

    @property
    def record_bytes(self) -> int:
        return _row(self.vocabulary.dtype, self.length).itemsize

    def parse(self, spilled: bytes) -> _Sequences:
        rows = np.frombuffer(spilled, _row(self.vocabulary.dtype, self.length))
        return _Sequences(rows["place"], rows["ids"])

    def in_order(self, bucket: Bucket) -> Ids:
        ids = np.empty((bucket.stop - bucket.start, self.length), self.vocabulary.dtype)
        places = [np.empty(0, np.uint64)]
        for piece in map(self.parse, bucket.pieces()):
            ids[piece.keys.astype(np.int64) - bucket.start] = piece.ids
            places.append(piece.keys.copy())
        require_each_once(bucket, np.concatenate(places))
        return ids

    def checksum(self, records: Ids) -> int:
        return int(records.sum(dtype=np.uint64))

    def write_shard(
        self, first: int, count: int, records: Iterator[Ids], store: Store
    ) -> dict[str, ShardFile]:
        if self.format != "megatron":
            offsets: list[bytes] = []
            tar = store("tar", tar_chunks(records, first, self.format, offsets))
            return {"tar": tar, "offsets": store("offsets", offsets)}
        dtype = megatron.id_type(self.vocabulary.size)
        return {
            "bin": store("bin", (ids.astype(dtype).tobytes() for ids in records)),
            "idx": store("idx", [megatron.index(count, self.length, dtype)]),
        }
