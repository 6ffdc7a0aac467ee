"""`<shard>.spans`, which says where each document lies among a shard's ids.

The file has these sections, which are little-endian and unpadded:

    index   a MEMBER row for each BLOCK ids of the shard: where the spans that overlap the block
            lie in this file, and their checksum
    spans   a SPAN row for each document, part of a document or run of padding, in turn
"""

from typing import NoReturn, cast

import numpy as np

from dataprep_assets.corpus.formats.tar_members import MEMBER, checksum
from dataprep_assets.errors import DamagedError
from dataprep_assets.mixture.extents import Rows
from dataprep_assets.shards.builds.manifest import shard_name
from dataprep_assets.storage.location import Location

SUFFIX = "spans"
BLOCK = 8192
SPAN = np.dtype([("start", "<i8"), ("size", "<u4"), ("file", "<i4"), ("origin", "<i8")])
"""`start` counts the shard's ids, and `origin` those of the stream before the shuffle.

`file` counts only the input files that give a document, so adding or removing other files changes
no span. It is PADDING for padding.
"""


def spans_file(folder: Location, shard: int) -> Location:
    return folder / f"{shard_name(shard)}.{SUFFIX}"


def encode_spans(spans: Rows) -> list[bytes]:
    """Set the starts of a shard's spans from their sizes, and return the file's sections."""
    ends = np.cumsum(spans["size"], dtype=np.int64)
    np.subtract(ends, spans["size"], out=spans["start"])
    # A shard of tiny documents has a million spans, so their bytes are not copied.
    blocks, data = np.arange(0, ends[-1], BLOCK), cast(bytes, spans.view(np.uint8).data)
    firsts = np.searchsorted(ends, blocks, "right") * SPAN.itemsize
    stops = np.searchsorted(spans["start"], blocks + BLOCK) * SPAN.itemsize
    index = np.empty(len(blocks), MEMBER)
    index["start"], index["size"] = index.nbytes + firsts, stops - firsts
    index["checksum"] = [checksum(data[a:b]) for a, b in zip(firsts, stops, strict=True)]
    return [index.tobytes(), data]


def _index_bytes(ids: int) -> int:
    return -(-ids // BLOCK) * MEMBER.itemsize


def read_spans(file: Location, start: int, stop: int) -> Rows:
    """Return the spans that overlap a shard's ids from `start` up to `stop`, and check them."""
    first = start // BLOCK * MEMBER.itemsize
    listed = file.read_range(first, size := _index_bytes(stop) - first)
    if len(listed) != size:
        _raise_damaged(file)
    blocks = np.frombuffer(listed, MEMBER).tolist()
    low, high = blocks[0][0], blocks[-1][0] + blocks[-1][1]
    # No span is empty, so a larger or farther range can only come from a damaged index.
    if not 0 < high - low <= len(blocks) * BLOCK * SPAN.itemsize or high >= 1 << 40:
        _raise_damaged(file)
    data = file.read_range(low, high - low)
    sums = [checksum(data[at - low : at - low + size]) for at, size, _ in blocks]
    if len(data) != high - low or sums != [expected for _, _, expected in blocks]:
        _raise_damaged(file)
    spans = np.frombuffer(data, SPAN)
    after, until = spans["start"].searchsorted([start + 1, stop]).tolist()
    return spans[after - 1 : until]


def read_span(file: Location, ids: int, row: int) -> np.void:
    """Return one span of a shard with this many ids, unchecked."""
    data = file.read_range(_index_bytes(ids) + row * SPAN.itemsize, SPAN.itemsize)
    if len(data) != SPAN.itemsize:
        _raise_damaged(file)
    return np.void(np.frombuffer(data, SPAN)[0])


def read_all_spans(file: Location, ids: int) -> Rows:
    """Return all the spans of a shard with this many ids, and check the whole file."""
    data, index_bytes = file.read(), _index_bytes(ids)
    if len(data) <= index_bytes or (len(data) - index_bytes) % SPAN.itemsize:
        _raise_damaged(file)
    spans = np.frombuffer(data, SPAN, offset=index_bytes)
    if spans["size"].sum() != ids or b"".join(encode_spans(spans.copy())) != data:
        _raise_damaged(file)
    return spans


def _raise_damaged(file: Location) -> NoReturn:
    raise DamagedError(file.url, "a part of it does not have its checksum")
