"""`format: parquet`: rows of whole samples from instruct sets, with their loss masks.

Parquet cannot give one row cheaply, so each shard has a copy for the loaders. `.bin` holds the rows
as in a token file, with TRAINED set in each trained id, and `.offsets` says where each row lies.
"""

import io
import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.exchange import Load
from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.formats.tar_members import MEMBER, checksum
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.mixture.extents import PADDING
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import ShardFile, shard_name
from dataprep_assets.shards.formats.base import Capacity, ShardFormat, read_record
from dataprep_assets.shards.formats.sequences import StoredSequences
from dataprep_assets.shards.pack.recipe import Draft, Origin, Recipe
from dataprep_assets.shards.pack.sequences import Pack, packs
from dataprep_assets.shards.shuffle.byte_records import ByteContent, ByteRecords
from dataprep_assets.shards.shuffle.write import ShardWriter, Store
from dataprep_assets.storage.arrow_lists import list_array
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import DATA_VERSION
from dataprep_assets.tokens.estimate.statistics import Estimate
from dataprep_assets.tokens.token_file import IGNORED, TRAINED
from dataprep_assets.tokens.tokenizer.spec import Vocabulary

ID = np.dtype("<u4")
_SAMPLE = np.dtype([("size", "<i4"), ("file", "<i4"), ("line", "<i8")])
"""In the shuffle, a row is its number of samples as an ID, one of these for each, and its ids."""
_MAGIC = b"DPSAMPLE"
_GROUP_BYTES = 4 << 20


def _parts(record: bytes) -> tuple[NDArray[np.void], memoryview]:
    count = int.from_bytes(record[: ID.itemsize], "little")
    samples = np.frombuffer(record, _SAMPLE, count, ID.itemsize)
    return samples, memoryview(record)[ID.itemsize + samples.nbytes :]


def _sum_of_ids(records: list[bytes]) -> int:
    ids = np.frombuffer(b"".join(_parts(record)[1] for record in records), ID)
    return int((ids & ~TRAINED).sum(dtype=np.uint64))


def _load(pack: Pack) -> list[ByteRecords]:
    stream_range = pack.stream_range
    extents, places = stream_range.extents.between(stream_range.start, stream_range.stop)
    is_sample = extents["file"] != PADDING
    extents, is_first = extents[is_sample], places[is_sample] % pack.length == 0
    # The padding is never made, since it may be a hundred times a sample.
    places = np.append(0, extents["size"].cumsum())
    ids = stream_range.filled(np.empty(places[-1], ID), extents, places[:-1])
    samples = np.empty(len(extents), _SAMPLE)
    samples["size"], samples["file"] = extents["size"], extents["file"]
    for number in np.unique(extents["file"]).tolist():
        starts = extents["start"][own := extents["file"] == number]
        rows = stream_range.files[number].rows_between(int(starts.min()), int(starts.max()) + 1)
        samples["line"][own] = rows.table["line"][rows.bounds.searchsorted(starts)]
    # Nothing before a sample's first token can predict it.
    ids[places[:-1]] &= ~TRAINED
    records = []
    for first, stop in pairwise([*np.flatnonzero(is_first).tolist(), len(samples)]):
        own_ids = ids[places[first] : places[stop]]
        head = (stop - first).to_bytes(ID.itemsize, "little") + samples[first:stop].tobytes()
        records.append(head + own_ids.tobytes())
    return [ByteRecords(pack.places(), records, _sum_of_ids)]


def _columns(
    ids: NDArray[np.uint32], sizes: NDArray[np.int32], packed: bool
) -> dict[str, NDArray[np.int32]]:
    """Return the columns with a value for each token, for some samples in a row."""
    plain = (ids & ~TRAINED).view(np.int32)
    columns = {"input_ids": plain, "labels": np.where(ids >= TRAINED, plain, np.int32(IGNORED))}
    if not packed:
        # transformers' collators cannot pad positions.
        return columns
    positions = np.arange(len(ids), dtype=np.int32) - np.repeat(sizes.cumsum() - sizes, sizes)
    return columns | {"position_ids": positions.astype(np.int32)}


@dataclass(frozen=True, kw_only=True)
class _RowContent(ByteContent):
    names: Mapping[int, tuple[str, str]]
    """Each file's instruct set and name."""
    metadata: Mapping[str, str]
    packed: bool

    def write_shard(
        self, first: int, count: int, records: Iterator[list[bytes]], store: Store
    ) -> dict[str, ShardFile]:
        import pyarrow.parquet as pq

        sink, offsets = io.BytesIO(), list[tuple[int, int, int]]()
        options = {"use_dictionary": ["source.list.element", "file.list.element"]}
        writer = pq.ParquetWriter(sink, self._table([]).schema, write_statistics=False, **options)

        def rows() -> Iterator[bytes]:
            # In an index, a start of 0 means that there is no such row.
            yield _MAGIC
            at, group, size = len(_MAGIC), list[bytes](), 0
            for record in (record for batch in records for record in batch):
                yield (data := bytes(_parts(record)[1]))
                offsets.append((at, len(data), checksum(data)))
                group.append(record)
                at, size = at + len(data), size + len(data)
                if size >= _GROUP_BYTES or len(offsets) == count:
                    writer.write_table(self._table(group))
                    group, size = [], 0

        with writer:
            copy = store("bin", rows())
        index = store("offsets", [np.array(offsets, MEMBER).tobytes()])
        return {"parquet": store("parquet", [sink.getvalue()]), "bin": copy, "offsets": index}

    def _table(self, records: Sequence[bytes]) -> Any:
        import pyarrow as pa

        parts = list(map(_parts, records))
        samples = np.concatenate([np.empty(0, _SAMPLE), *(own for own, _ in parts)])
        ids = np.frombuffer(b"".join(data for _, data in parts), ID)
        by_sample = np.cumsum([0, *(len(own) for own, _ in parts)], dtype=np.int32)
        by_token = np.cumsum([0, *(len(data) // ID.itemsize for _, data in parts)], dtype=np.int32)
        columns = {
            n: list_array(by_token, column)
            for n, column in _columns(ids, samples["size"], self.packed).items()
        }
        if self.packed:
            # With this column, SFTTrainer fails on a row that its max_length has cut.
            columns["seq_lengths"] = list_array(by_sample, samples["size"])
        for at, name in enumerate(("source", "file")):
            columns[name] = list_array(
                by_sample, [self.names[n][at] for n in samples["file"].tolist()]
            )
        columns["line"] = list_array(by_sample, samples["line"])
        return pa.Table.from_arrays([*columns.values()], [*columns], metadata=self.metadata)


def parquet_metadata(recipe: Recipe) -> dict[str, str]:
    templates = json.dumps(recipe.templates, sort_keys=True)
    return {"dataprep_format_version": str(DATA_VERSION), "dataprep_templates": templates}


class ParquetFormat(StoredSequences, ShardFormat):
    suffix = "parquet"

    def capacity(self, recipe: Recipe, stream_ids: int) -> Capacity:
        per_shard = recipe.settings.sequences_per_shard
        return Capacity.in_equal_shards(stream_ids // recipe.length, stream_ids, per_shard)

    def identity(self, info: DatasetInfo, origins: Sequence[Origin]) -> NamedValues:
        files = [(origin.tags["corpus"], origin.file.key) for origin in origins]
        named = {"seq_len": info.seq_len, "files": files, "templates": info.templates}
        return named if info.packing == "best_fit" else named | {"packing": info.packing}

    def content(self, recipe: Recipe) -> _RowContent:
        files = enumerate(recipe.mixture.files)
        names = {
            n: (file.corpus, file_name(file.key)) for n, file in files if file.selected.documents
        }
        selected, packed = recipe.mixture.selected, recipe.settings.packing == "best_fit"
        # The shuffle needs about 200 bytes for a record besides its ids.
        ids = recipe.length if packed else 50 + selected.tokens // selected.documents
        return _RowContent(
            ID.itemsize * ids,
            _sum_of_ids,
            names=names,
            metadata=parquet_metadata(recipe),
            packed=packed,
        )

    def loads(self, draft: Draft, writer: ShardWriter, pool: Pool) -> list[Load]:
        packed = packs(draft.extents, draft.recipe.tokens, draft.info, writer.task_records)
        return [partial(_load, pack) for pack in packed]

    def read_shard(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[NDArray[Any]]:
        """Yield each row's ids from the Parquet file. Raise if its columns or its copy disagree."""
        import pyarrow.parquet as pq

        name, packed = shard_name(shard), info.packing == "best_fit"
        sizes = iter(np.frombuffer((folder / f"{name}.offsets").read(), MEMBER)["size"].tolist())
        with (folder / f"{name}.parquet").open() as file, (folder / f"{name}.bin").open() as copy:
            copy.read(len(_MAGIC))
            for batch in pq.ParquetFile(file).iter_batches(256):
                for row in range(len(batch)):
                    ids = np.frombuffer(copy.read(next(sizes, 0)), ID)
                    lengths = (
                        batch["seq_lengths"][row].values.to_numpy()
                        if packed
                        else np.array([len(ids)])
                    )
                    if lengths.sum() != len(ids) or len(ids) > info.seq_len:
                        raise ValueError("a row's length is not that of its samples")
                    for column, expected in _columns(ids, lengths, packed).items():
                        if not np.array_equal(batch[column][row].values.to_numpy(), expected):
                            raise ValueError(f"its {column} differ from those in {name}.bin")
                    yield np.pad(ids & ~TRAINED, (0, info.seq_len + 1 - len(ids)))

    def read_sequence(self, folder: Location, info: DatasetInfo, place: int) -> list[int]:
        data = read_record(folder, info, place, "bin")
        return list((np.frombuffer(data, ID) & ~TRAINED).tolist())

    def contents(self, info: DatasetInfo) -> str:
        noun = "packed row" if info.packing == "best_fit" else "sample"
        return f"{counted(info.sequences, noun)} of up to {info.seq_len:,} ids"

    def estimate_bytes(
        self, size: Estimate, sample: list[int], seq_len: int, vocabulary: Vocabulary
    ) -> int:
        raise NotImplementedError("Only corpora are estimated, and none is written as Parquet.")
