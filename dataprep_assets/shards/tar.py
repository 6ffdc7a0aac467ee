"""Shards as tar files with one member a sequence.

The headers are filled in here: `tarfile` takes ten times as long, and webdataset's writer twenty
times and stamps the current time.
"""

import io
import tarfile
from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial

import deflate
import numpy as np
import orjson

from dataprep_assets.corpus.formats.tar_members import MEMBER, checksum
from dataprep_assets.tokens.engines import Ids

_BLANK = tarfile.TarInfo("").tobuf(tarfile.USTAR_FORMAT)
_BLANK_SUM = sum(_BLANK[:124]) + sum(_BLANK[135:148]) + sum(b" " * 8) + sum(_BLANK[156:])
_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def sequence_key(place: int) -> str:
    """Without a dot: readers take all after the first one for the suffix."""
    return f"{place:012d}"


@cache
def _npy_header(dtype: str, length: int) -> bytes:
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


_MEMBERS: dict[str, Callable[[Ids], bytes]] = {
    "json": _json,
    "txt": _json,
    # Not ISA-L, which is faster but gives other bytes for the same input from process to process.
    "json.gz": lambda ids: bytes(deflate.gzip_compress(_json(ids), 1)),
    "npy": lambda ids: _npy_header(ids.dtype.str, len(ids)) + ids.tobytes(),
}


def member_bytes(ids: Ids, suffix: str) -> bytes:
    return _MEMBERS[suffix](ids)


def tar_chunks(
    batches: Iterable[Ids], first: int, suffix: str, offsets: list[bytes]
) -> Iterator[bytes]:
    """The file's bytes, for sequences numbered from `first`. `offsets` gets their MEMBER rows."""
    encode = _MEMBERS[suffix]
    total = 0
    for batch in batches:
        pieces, rows = [], []
        for place, ids in enumerate(batch, first):
            data = encode(ids)
            header = _header(f"{sequence_key(place)}.{suffix}".encode(), len(data))
            pieces += [header, data, bytes(-len(data) % tarfile.BLOCKSIZE)]
            rows.append((total + len(header), len(data), checksum(data)))
            total += len(header) + len(data) + len(pieces[-1])
        first += len(batch)
        offsets.append(np.array(rows, MEMBER).tobytes())
        yield b"".join(pieces)
    end = 2 * tarfile.BLOCKSIZE
    yield bytes(end + -(total + end) % tarfile.RECORDSIZE)


def _header(name: bytes, size: int) -> bytes:
    digits = b"%011o" % size
    total = b"%06o\0 " % (_BLANK_SUM + sum(name) + sum(digits))
    return b"".join([name, _BLANK[len(name) : 124], digits, _BLANK[135:148], total, _BLANK[156:]])
