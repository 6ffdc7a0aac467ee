"""The base of the formats whose shards are whole documents, shuffled, with nothing between them.

A document's place follows from the seed and its number in the stream. So all these formats give the
same ids in the same order, wherever their shards end.
"""

import struct
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.exchange import Load
from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.extents import Rows
from dataprep_assets.mixture.order import permute
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds import block_sums, spans
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import Shard, ShardFile, shard_name
from dataprep_assets.shards.builds.spans import SPAN, encode_spans, read_all_spans, spans_file
from dataprep_assets.shards.builds.stream import Stream
from dataprep_assets.shards.formats.base import Capacity, ShardFormat
from dataprep_assets.shards.pack.recipe import Draft, Origin, Recipe
from dataprep_assets.shards.pack.stream_range import StreamRange, require_sound_tables
from dataprep_assets.shards.shuffle.byte_records import ByteContent, ByteRecords
from dataprep_assets.shards.shuffle.write import ShardWriter, Store
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.estimate.statistics import Estimate
from dataprep_assets.tokens.tokenizer.spec import Vocabulary

_MAX_SHARD_DOCUMENTS = 1 << 24
"""The limit on a shard's documents, since the worker that writes it holds their spans."""
_BYTES_PER_RECORD = 200
"""The memory that a document takes in the shuffle besides its ids."""
_READ_IDS = 1 << 22


class WholeDocuments(ShardFormat):
    suffix = "bin"
    shard_ids: int
    """The limit on the average number of ids in a shard."""

    @abstractmethod
    def id_type(self, vocabulary_size: int) -> np.dtype[Any]: ...

    @abstractmethod
    def header(self, ids: int, dtype: np.dtype[Any]) -> bytes:
        """Return what precedes this many ids in a shard's .bin file. Its size must not vary."""

    @abstractmethod
    def indexes(self, sizes: NDArray[np.uint32], dtype: np.dtype[Any]) -> dict[str, bytes]:
        """Return the other files that the trainer needs, by suffix, given the documents' sizes."""

    def capacity(self, recipe: Recipe, stream_ids: int) -> Capacity:
        documents = recipe.mixture.documents_in_stream
        wanted = max(-(-stream_ids // self.shard_ids), -(-documents // _MAX_SHARD_DOCUMENTS))
        shards = min(wanted, documents)
        return Capacity(documents, stream_ids, -(-documents // shards), shards)

    def identity(self, info: DatasetInfo, origins: Sequence[Origin]) -> NamedValues:
        # seq_len changes no shard, but a loader's state counts the sequences of its build.
        named = {"seq_len": info.seq_len, "vocabulary size": info.tokenizer.size}
        return {"packing": info.packing, "shards": info.shards, **named}

    def content(self, recipe: Recipe) -> "_DocumentContent":
        vocabulary, mixture = recipe.tokenizer.vocabulary, recipe.mixture
        mean_ids = mixture.selected.tokens / mixture.documents_in_stream
        record_bytes = _BYTES_PER_RECORD + int(vocabulary.dtype.itemsize * mean_ids)
        return _DocumentContent(
            record_bytes, partial(_sum_of_ids, vocabulary.dtype), format=self, vocabulary=vocabulary
        )

    def loads(self, draft: Draft, writer: ShardWriter, pool: Pool) -> list[Load]:
        (extents, files), info = draft.used(), draft.info
        require_sound_tables(files, pool)
        width = max(1, writer.task_records * extents.total // info.sequences)
        edges = pairwise([*range(0, extents.total, width), extents.total])
        surveys = pool.map(
            [partial(_count_documents, StreamRange.of(extents, files, *ends)) for ends in edges]
        )
        starts, counts = zip(*filter(None, surveys), strict=True)
        if sum(counts) != info.sequences:
            raise DataprepError("the build was not published, because documents were miscounted.")
        # Each task takes the documents that start in its part of the stream, up to their ends.
        whole = (
            StreamRange.of(extents, files, *ends) for ends in pairwise([*starts, extents.total])
        )
        firsts = accumulate(counts, initial=0)
        return [
            partial(_load, stream_range, first, info)
            for stream_range, first in zip(whole, firsts, strict=False)
        ]

    def stream(self, folder: Location, info: DatasetInfo, shards: Sequence[Shard]) -> Stream:
        dtype = self.id_type(info.tokenizer.size)
        header = len(self.header(0, dtype))
        sizes = [(shard.files[self.suffix].bytes - header) // dtype.itemsize for shard in shards]
        return Stream(folder, dtype, header, np.cumsum([0, *sizes]), info.sharding, info.seed)

    def read_back(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[int]:
        dtype, name = self.id_type(info.tokenizer.size), shard_name(shard)
        stat, skipped = (folder / f"{name}.bin").stat(), len(self.header(0, dtype))
        count = ((stat.size if stat else 0) - skipped) // dtype.itemsize
        documents = read_all_spans(spans_file(folder, shard), count)
        for suffix, content in self.indexes(documents["size"], dtype).items():
            if (folder / f"{name}.{suffix}").read() != content:
                raise ValueError("its index does not describe its documents")
        parts = np.flatnonzero(np.diff(documents["start"] // _READ_IDS)) + 1
        with (folder / f"{name}.bin").open() as stream:
            if stream.read(skipped) != self.header(count, dtype):
                raise ValueError("its header does not describe its ids")
            for group in np.split(documents, parts):
                ids = np.frombuffer(stream.read(int(group["size"].sum()) * dtype.itemsize), dtype)
                yield from _checked_sums(ids, group, info.tokenizer)

    def contents(self, info: DatasetInfo) -> str:
        documents = counted(info.sequences, "whole document")
        return f"{documents} of {counted(info.selected.tokens, 'token')}"

    def estimate_bytes(
        self, size: Estimate, sample: list[int], seq_len: int, vocabulary: Vocabulary
    ) -> int:
        dtype = self.id_type(vocabulary.size)
        return round(size.tokens * dtype.itemsize + size.documents * SPAN.itemsize)


def _checked_sums(ids: NDArray[Any], documents: Rows, vocabulary: Vocabulary) -> list[int]:
    """Return the sum of each document's ids. Raise ValueError if one cannot be a document."""
    starts = documents["start"] - documents["start"][0]
    if ids.min() < 0 or ids.max() >= vocabulary.size:
        raise ValueError("it has an id outside the vocabulary")
    if (ids[starts + documents["size"] - 1] != vocabulary.eos).any():
        raise ValueError("a document does not end with the end-of-text")
    return list(np.add.reduceat(ids, starts, dtype=np.int64).tolist())


def _count_documents(stream_range: StreamRange) -> tuple[int, int] | None:
    """Return where the first document starts in the stream, and how many start in the range."""
    starts = stream_range.document_starts()
    return (stream_range.start + int(starts[0]), len(starts)) if len(starts) else None


def _load(stream_range: StreamRange, first: int, info: DatasetInfo) -> list[ByteRecords]:
    """Read a range of whole documents, numbered from `first`. A record is a span and its ids."""
    dtype, total, seed = info.tokenizer.dtype, info.sequences, info.seed
    documents = stream_range.spans([stream_range.document_starts()])
    ids = stream_range.ids(dtype).data
    span_rows = struct.iter_unpack(f"{SPAN.itemsize}s", documents.tobytes())
    bounds = pairwise([*documents["start"].tolist(), len(ids)])
    records = [span + ids[a:b] for (span,), (a, b) in zip(span_rows, bounds, strict=True)]
    places = permute(np.arange(first, first + len(records), dtype=np.uint64), total, seed)
    return [ByteRecords(places, records, partial(_sum_of_ids, dtype))]


def _ids_of(records: list[bytes], dtype: np.dtype[np.unsignedinteger]) -> NDArray[Any]:
    return np.frombuffer(b"".join(memoryview(record)[SPAN.itemsize :] for record in records), dtype)


def _sum_of_ids(dtype: np.dtype[np.unsignedinteger], records: list[bytes]) -> int:
    return int(_ids_of(records, dtype).sum(dtype=np.uint64))


@dataclass(frozen=True, kw_only=True)
class _DocumentContent(ByteContent):
    format: WholeDocuments
    vocabulary: Vocabulary

    def write_shard(
        self, first: int, count: int, records: Iterator[list[bytes]], store: Store
    ) -> dict[str, ShardFile]:
        dtype = self.format.id_type(self.vocabulary.size)
        span_rows, sums = bytearray(), list[bytes]()

        def chunks() -> Iterator[bytes]:
            for batch in records:
                span_rows.extend(b"".join(record[: SPAN.itemsize] for record in batch))
                yield _ids_of(batch, self.vocabulary.dtype).astype(dtype, copy=False).tobytes()

        ids = chunks()
        if self.format.header(0, dtype):
            # The header counts the ids, so the shard waits in memory.
            held = list(ids)
            header = self.format.header(sum(map(len, held)) // dtype.itemsize, dtype)
            ids = chain([header], held)
        files = {"bin": store("bin", block_sums.summed(ids, sums))}
        documents = np.frombuffer(span_rows, SPAN)
        for suffix, content in self.format.indexes(documents["size"], dtype).items():
            files[suffix] = store(suffix, [content])
        files[block_sums.SUFFIX] = store(block_sums.SUFFIX, sums)
        return files | {spans.SUFFIX: store(spans.SUFFIX, encode_spans(documents))}
