"""The base of the formats whose records are sequences of token ids."""

from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.exchange import Bucket, Load
from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import ShardFile
from dataprep_assets.shards.formats.base import Capacity, ShardFormat, StoredFormat
from dataprep_assets.shards.pack.recipe import Draft, Origin, Recipe
from dataprep_assets.shards.pack.sequences import Pack, count_sequences, packs
from dataprep_assets.shards.shuffle.write import ShardWriter, Store, require_each_once
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.engines.libraries import Ids
from dataprep_assets.tokens.tokenizer.spec import Vocabulary


@dataclass(frozen=True)
class _Sequences:
    keys: Indices
    """Each record's place in the shuffled order."""
    ids: Ids

    def checksum(self) -> int:
        return int(self.ids.sum(dtype=np.uint64))

    def write(self, stream: BinaryIO, order: NDArray[np.intp]) -> NDArray[np.int64]:
        row = _spill_dtype(self.ids.dtype, self.ids.shape[1])
        step = max(1, (1 << 20) // row.itemsize)
        for start in range(0, len(order), step):
            indices = order[start : start + step]
            rows = np.empty(len(indices), row)
            rows["place"], rows["ids"] = self.keys[indices], self.ids[indices]
            stream.write(rows.view(np.uint8).data)
        return np.full(len(order), row.itemsize)


def _spill_dtype(ids: np.dtype[np.unsignedinteger], length: int) -> np.dtype[np.void]:
    return np.dtype([("place", "<u8"), ("ids", ids, (length,))])


def _load_pack(
    pack: Pack, dtype: np.dtype[np.unsignedinteger], pad: int | None
) -> list[_Sequences]:
    return [_Sequences(pack.places(), pack.stream_range.ids(dtype, pad).reshape(-1, pack.length))]


@dataclass(frozen=True)
class SequenceContent:
    format: "TokenFormat"
    length: int
    vocabulary: Vocabulary
    segment: str = ""

    @property
    def record_bytes(self) -> int:
        return _spill_dtype(self.vocabulary.dtype, self.length).itemsize

    def parse(self, spilled: bytes) -> _Sequences:
        rows = np.frombuffer(spilled, _spill_dtype(self.vocabulary.dtype, self.length))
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
        return self.format.write(self, first, count, records, store)


class StoredSequences(StoredFormat):
    """Reads shards whose records are sequences of `seq_len + 1` ids."""

    @abstractmethod
    def read_shard(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[NDArray[Any]]:
        """Yield every sequence of a shard, through the trainers' own reader where possible."""

    @abstractmethod
    def read_sequence(self, folder: Location, info: DatasetInfo, place: int) -> list[int]:
        """Return the sequence at a place in the dataset, without reading its whole shard."""

    def read_back(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[int]:
        for count, ids in enumerate(self.read_shard(folder, info, shard), 1):
            if ids.shape != (info.seq_len + 1,) or ids.dtype.kind not in "iu":
                raise ValueError(f"sequence {count} is not {info.seq_len + 1} integers")
            if ids.min() < 0 or ids.max() >= info.tokenizer.size:
                raise ValueError(f"sequence {count} has an id outside the vocabulary")
            yield int(ids.sum())

    def contents(self, info: DatasetInfo) -> str:
        return f"{counted(info.sequences, 'sequence')} of {info.seq_len + 1:,} ids"


class TokenFormat(StoredSequences, ShardFormat):
    """Reads and writes shards whose records are sequences."""

    @abstractmethod
    def write(
        self, content: SequenceContent, first: int, count: int, batches: Iterator[Ids], store: Store
    ) -> dict[str, ShardFile]:
        """Store the files of a shard with `count` sequences, which are numbered from `first`."""

    def capacity(self, recipe: Recipe, stream_ids: int) -> Capacity:
        sequences = count_sequences(stream_ids, recipe.length, recipe.pad)
        per_shard = recipe.settings.sequences_per_shard
        return Capacity.in_equal_shards(sequences, sequences * recipe.length, per_shard)

    def identity(self, info: DatasetInfo, origins: Sequence[Origin]) -> NamedValues:
        pad = info.tokenizer.pad if info.padding_tokens else None
        return {"seq_len": info.seq_len, "pad": pad, "vocabulary size": info.tokenizer.size}

    def content(self, recipe: Recipe) -> SequenceContent:
        return SequenceContent(self, recipe.length, recipe.tokenizer.vocabulary, recipe.segment)

    def loads(self, draft: Draft, writer: ShardWriter, pool: Pool) -> list[Load]:
        packed = packs(draft.extents, draft.recipe.tokens, draft.info, writer.task_records)
        dtype, pad = draft.info.tokenizer.dtype, draft.recipe.pad
        return [partial(_load_pack, pack, dtype, pad) for pack in packed]
