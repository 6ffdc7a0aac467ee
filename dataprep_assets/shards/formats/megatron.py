"""`format: megatron`: Megatron-LM's indexed datasets, in which each sequence is a document."""

import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import shard_name
from dataprep_assets.shards.formats.sequences import StoredSequences
from dataprep_assets.shards.formats.whole_documents import WholeDocuments
from dataprep_assets.storage.location import Location

_HEADER = struct.Struct("<9sQBQQ")
_CODES = {"<u2": 8, "<i4": 4}


def id_type(vocabulary_size: int) -> np.dtype[Any]:
    """Return the type of the ids by Megatron's own rule, which has no uint32."""
    return np.dtype("<u2" if vocabulary_size < 65_500 else "<i4")


def _index(sizes: NDArray[np.uint32], dtype: np.dtype[Any]) -> bytes:
    """Return the content of a shard's .idx file."""
    starts = np.cumsum(sizes, dtype=np.int64) - sizes
    return b"".join(
        [
            _HEADER.pack(b"MMIDIDX\0\0", 1, _CODES[dtype.str], len(sizes), len(sizes) + 1),
            sizes.astype("<i4").tobytes(),
            (starts * dtype.itemsize).astype("<i8").tobytes(),
            np.arange(len(sizes) + 1, dtype="<i8").tobytes(),
        ]
    )


class MegatronFormat(WholeDocuments):
    # Megatron takes fewer than 32,767 prefixes, and keeps each open. 10T tokens make 4,657.
    shard_ids = 1 << 31

    def id_type(self, vocabulary_size: int) -> np.dtype[Any]:
        return id_type(vocabulary_size)

    def header(self, ids: int, dtype: np.dtype[Any]) -> bytes:
        return b""

    def indexes(self, sizes: NDArray[np.uint32], dtype: np.dtype[Any]) -> dict[str, bytes]:
        return {"idx": _index(sizes, dtype)}


class MegatronRows(StoredSequences):
    """Reads Megatron files that hold cut rows as if they were documents. No build writes them."""

    suffix = "bin"

    def read_shard(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[NDArray[Any]]:
        dtype, length, count = id_type(info.tokenizer.size), info.seq_len + 1, 0
        with (folder / f"{shard_name(shard)}.bin").open() as stream:
            while data := stream.read(length * dtype.itemsize):
                count += 1
                yield np.frombuffer(data, dtype)
        index = _index(np.full(count, length, np.uint32), dtype)
        if (folder / f"{shard_name(shard)}.idx").read() != index:
            raise ValueError("its index does not describe its sequences")

    def read_sequence(self, folder: Location, info: DatasetInfo, place: int) -> list[int]:
        shard, row = divmod(place, info.sequences_per_shard)
        dtype = id_type(info.tokenizer.size)
        size = (info.seq_len + 1) * dtype.itemsize
        data = (folder / f"{shard_name(shard)}.bin").read_range(row * size, size)
        return list(np.frombuffer(data, dtype).tolist())
