"""Shards as Megatron-LM's indexed datasets, with each sequence as one document."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.shards.builds import DatasetInfo
from dataprep_assets.shards.formats import block_sums
from dataprep_assets.shards.formats.sequences import SequenceContent, TokenFormat
from dataprep_assets.shards.manifest import ShardFile, shard_name
from dataprep_assets.shards.write import Store
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.engines import Ids
from dataprep_assets.tokens.estimate import Estimate
from dataprep_assets.tokens.spec import Vocabulary

_HEADER = struct.Struct("<9sQBQQ")
_CODES = {"<u2": 8, "<i4": 4}


def id_type(vocabulary_size: int) -> np.dtype[Any]:
    """Return the type of the ids by Megatron's own rule, which has no uint32."""
    return np.dtype("<u2" if vocabulary_size < 65_500 else "<i4")


def _index(sequences: int, length: int, dtype: np.dtype[Any]) -> bytes:
    """Return the content of a shard's .idx file."""
    return b"".join(
        [
            _HEADER.pack(b"MMIDIDX\0\0", 1, _CODES[dtype.str], sequences, sequences + 1),
            np.full(sequences, length, "<i4").tobytes(),
            (np.arange(sequences, dtype="<i8") * length * dtype.itemsize).tobytes(),
            np.arange(sequences + 1, dtype="<i8").tobytes(),
        ]
    )


class MegatronFormat(TokenFormat):
    suffix = "bin"

    def write(
        self, content: SequenceContent, first: int, count: int, batches: Iterator[Ids], store: Store
    ) -> dict[str, ShardFile]:
        dtype = id_type(content.vocabulary.size)
        chunks, sums = (ids.astype(dtype).tobytes() for ids in batches), list[bytes]()
        return {
            "bin": store("bin", block_sums.summed(chunks, sums)),
            "idx": store("idx", [_index(count, content.length, dtype)]),
            block_sums.SUFFIX: store(block_sums.SUFFIX, sums),
        }

    def read_shard(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[NDArray[Any]]:
        dtype, length, count = id_type(info.tokenizer.size), info.seq_len + 1, 0
        with (folder / f"{shard_name(shard)}.bin").open() as stream:
            while data := stream.read(length * dtype.itemsize):
                count += 1
                yield np.frombuffer(data, dtype)
        if (folder / f"{shard_name(shard)}.idx").read() != _index(count, length, dtype):
            raise ValueError("its index does not describe its sequences")

    def read_sequence(self, folder: Location, info: DatasetInfo, place: int) -> list[int]:
        shard, row = divmod(place, info.sequences_per_shard)
        dtype = id_type(info.tokenizer.size)
        size = (info.seq_len + 1) * dtype.itemsize
        data = (folder / f"{shard_name(shard)}.bin").read_range(row * size, size)
        return list(np.frombuffer(data, dtype).tolist())

    def estimate_bytes(
        self, size: Estimate, sample: list[int], seq_len: int, vocabulary: Vocabulary
    ) -> int:
        return round(size.tokens * id_type(vocabulary.size).itemsize)
