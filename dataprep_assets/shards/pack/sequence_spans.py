"""Writes and checks the spans of a build whose records are sequences.

Spans go through the same `ShardWriter` as ids, but in a pass of their own. So missing or damaged
spans are made again without reading an id or rewriting a shard.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import pairwise

import numpy as np

from dataprep_assets.compute.exchange import Limits
from dataprep_assets.compute.pool import Pool
from dataprep_assets.errors import DamagedError
from dataprep_assets.mixture.extents import Extents, Rows
from dataprep_assets.mixture.order import permute
from dataprep_assets.shards.builds import spans
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import ShardFile
from dataprep_assets.shards.builds.spans import SPAN, encode_spans, read_all_spans, spans_file
from dataprep_assets.shards.pack.sequences import Pack, packs
from dataprep_assets.shards.pack.stream_range import StreamRange, require_sound_tables
from dataprep_assets.shards.shuffle.byte_records import ByteContent, ByteRecords
from dataprep_assets.shards.shuffle.write import ShardWriter, Store
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile

# This is a generous guess at the memory that one span takes in the shuffle.
_BYTES_PER_SPAN = 200


def needs_tables(info: DatasetInfo) -> bool:
    """Return whether the token files' tables are needed to find where documents start.

    An extent holds several documents only where they are concatenated.
    """
    return info.packing not in ("best_fit", "none")


def spans_of(stream_range: StreamRange, length: int, from_tables: bool) -> Rows:
    """Return the spans of a range of the stream that consists of whole sequences."""
    documents = [stream_range.document_starts()] if from_tables else []
    sequences = np.arange(0, stream_range.stop - stream_range.start, length)
    return stream_range.spans([sequences, *documents])


def write_spans(
    folder: Location,
    info: DatasetInfo,
    extents: Extents,
    files: Sequence[TokenFile],
    limits: Limits,
    scratch: Location,
    pool: Pool,
) -> None:
    """Write each shard's spans. `extents` and `files` omit the files that give no document."""
    if from_tables := needs_tables(info):
        require_sound_tables(files, pool)
    content = _SpanContent(_BYTES_PER_SPAN * (2 + info.selected.documents // info.sequences))
    writer = ShardWriter(folder, content, info.sharding, limits)
    parts = packs(extents, files, info, writer.task_records)
    loads = [partial(_load, pack, from_tables) for pack in parts]
    writer.shuffle_and_write(loads, scratch, pool, lambda done: None)


def _load(pack: Pack, from_tables: bool) -> list[ByteRecords]:
    rows = spans_of(pack.stream_range, pack.length, from_tables)
    firsts, data = np.flatnonzero(rows["start"] % pack.length == 0), rows.tobytes()
    edges = [*(firsts * SPAN.itemsize).tolist(), len(data)]
    return [ByteRecords(pack.places(), [data[a:b] for a, b in pairwise(edges)])]


@dataclass(frozen=True)
class _SpanContent(ByteContent):
    def write_shard(
        self, first: int, count: int, records: Iterator[list[bytes]], store: Store
    ) -> dict[str, ShardFile]:
        data = bytearray()
        for batch in records:
            data += b"".join(batch)
        rows = np.frombuffer(data, SPAN)
        return {spans.SUFFIX: store(spans.SUFFIX, encode_spans(rows))}


def check_spans(folder: Location, info: DatasetInfo, shard: int) -> None:
    """Raise unless a shard's spans are sound, and are those of its own sequences."""
    file, places, length = spans_file(folder, shard), info.sharding.places(shard), info.seq_len + 1
    rows = read_all_spans(file, len(places) * length)
    numbers = permute(np.array(places, np.uint64), info.sequences, info.seed, back=True)
    if not np.array_equal(rows["origin"][rows["start"] % length == 0], numbers * length):
        raise DamagedError(file.url, "it is another shard's")
