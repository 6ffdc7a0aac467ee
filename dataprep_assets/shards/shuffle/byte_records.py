"""Records of any size, as bytes, on their way through the shuffle."""

import struct
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.exchange import Bucket
from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.errors import DataprepError
from dataprep_assets.shards.shuffle.write import (
    DAMAGED_SPILLS,
    joined_for_writing,
    require_each_once,
)

Checksum = Callable[[list[bytes]], int]

_FRAME = struct.Struct("<QQ")
"""A record is spilled with its place and its size before it."""


def sum_of_hashes(records: list[bytes]) -> int:
    return sum(map(xxhash.xxh32_intdigest, records))


@dataclass(frozen=True)
class ByteRecords:
    keys: Indices
    """Each record's place in the shuffled order."""
    records: list[bytes]
    checksum_of: Checksum = sum_of_hashes

    def checksum(self) -> int:
        return self.checksum_of(self.records)

    def write(self, stream: BinaryIO, order: NDArray[np.intp]) -> NDArray[np.int64]:
        def framed() -> Iterator[bytes]:
            for index, place in zip(order.tolist(), self.keys[order].tolist(), strict=True):
                yield _FRAME.pack(place, len(record := self.records[index]))
                yield record

        stream.writelines(joined_for_writing(framed()))
        return np.array([_FRAME.size + len(record) for record in self.records], np.int64)[order]


@dataclass(frozen=True)
class ByteContent:
    """Sorts records of bytes. A subclass writes them as a shard."""

    record_bytes: int
    checksum_of: Checksum = sum_of_hashes

    def parse(self, spilled: bytes) -> ByteRecords:
        places, records, at = [], [], 0
        while at + _FRAME.size <= len(spilled):
            place, size = _FRAME.unpack_from(spilled, at)
            at += _FRAME.size + size
            places.append(place)
            records.append(spilled[at - size : at])
        if at != len(spilled):
            raise DataprepError(DAMAGED_SPILLS)
        return ByteRecords(np.array(places, np.uint64), records, self.checksum_of)

    def in_order(self, bucket: Bucket) -> list[bytes]:
        batches = list(map(self.parse, bucket.pieces()))
        places = np.concatenate([np.empty(0, np.uint64), *(batch.keys for batch in batches)])
        require_each_once(bucket, places)
        records = [record for batch in batches for record in batch.records]
        return [records[index] for index in np.argsort(places).tolist()]

    def checksum(self, records: list[bytes]) -> int:
        return self.checksum_of(records)
