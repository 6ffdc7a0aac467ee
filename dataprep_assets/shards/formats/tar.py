"""Shards as tar files, with one member for each sequence.

This module writes the headers itself, because `tarfile` takes ten times as long. webdataset's
writer takes twenty times as long, and also stamps the current time.
"""

import gzip
import io
import tarfile
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, NamedTuple

import deflate
import numpy as np
import orjson
from msgspec import UnsetType
from numpy.typing import NDArray

from dataprep_assets.corpus.formats.tar_members import MEMBER, checksum
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import ShardFile, shard_name
from dataprep_assets.shards.formats.base import read_record
from dataprep_assets.shards.formats.sequences import SequenceContent, TokenFormat
from dataprep_assets.shards.shuffle.write import Store
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.engines.libraries import Ids
from dataprep_assets.tokens.estimate.statistics import Estimate
from dataprep_assets.tokens.tokenizer.spec import Vocabulary

_BLANK = tarfile.TarInfo("").tobuf(tarfile.USTAR_FORMAT)
_BLANK_SUM = sum(_BLANK[:124]) + sum(_BLANK[135:148]) + sum(b" " * 8) + sum(_BLANK[156:])
_json = partial(orjson.dumps, option=orjson.OPT_SERIALIZE_NUMPY)


def sequence_key(place: int, segment: str | UnsetType = "") -> str:
    """Return a member's name. It has no dot, since readers take a dot to start the suffix."""
    return f"{segment}-{place:012d}" if segment else f"{place:012d}"


@cache
def _npy_header(dtype: str, length: int) -> bytes:
    header = io.BytesIO()
    fields = {"descr": dtype, "fortran_order": False, "shape": (length,)}
    np.lib.format.write_array_header_1_0(header, fields)
    return header.getvalue()


class MemberCodec(NamedTuple):
    encode: Callable[[Ids], bytes]
    decode: Callable[[bytes], Any]
    read_by_open_lm: bool = True
    parsed_by_datasets: bool = True
    """Whether Hugging Face's datasets returns the ids as numbers, and not as text."""


MEMBER_CODECS = {
    "json": MemberCodec(_json, orjson.loads),
    "txt": MemberCodec(_json, orjson.loads, parsed_by_datasets=False),
    # ISA-L is faster, but gives other bytes for the same input from process to process.
    "json.gz": MemberCodec(
        lambda ids: bytes(deflate.gzip_compress(_json(ids), 1)),
        lambda data: orjson.loads(gzip.decompress(data)),
    ),
    "npy": MemberCodec(
        lambda ids: _npy_header(ids.dtype.str, len(ids)) + ids.tobytes(),
        lambda data: np.load(io.BytesIO(data), allow_pickle=False),
        read_by_open_lm=False,
    ),
}


@dataclass(frozen=True)
class TarFormat(TokenFormat):
    member: str
    """The suffix of the members, which says how their ids are encoded."""
    suffix = "tar"

    @property
    def codec(self) -> MemberCodec:
        return MEMBER_CODECS[self.member]

    def write(
        self, content: SequenceContent, first: int, count: int, batches: Iterator[Ids], store: Store
    ) -> dict[str, ShardFile]:
        offsets: list[bytes] = []
        tar = store("tar", _tar_chunks(batches, first, content.segment, self.member, offsets))
        return {"tar": tar, "offsets": store("offsets", offsets)}

    def read_shard(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[NDArray[Any]]:
        from webdataset.tariterators import group_by_keys, tar_file_expander

        file, suffix = folder / f"{shard_name(shard)}.tar", self.member
        with file.open() as stream:
            samples = group_by_keys(tar_file_expander([{"url": file.name, "stream": stream}]))
            for place, sample in enumerate(samples, shard * info.sequences_per_shard):
                key = sequence_key(place, info.segment)
                if sample["__key__"] != key or suffix not in sample:
                    raise ValueError(f"{sample['__key__']} is not {key}.{suffix}")
                yield np.asarray(self.codec.decode(sample[suffix]))

    def read_sequence(self, folder: Location, info: DatasetInfo, place: int) -> list[int]:
        data = read_record(folder, info, place, "tar")
        return list(map(int, self.codec.decode(data)))

    def estimate_bytes(
        self, size: Estimate, sample: list[int], seq_len: int, vocabulary: Vocabulary
    ) -> int:
        if not sample:
            return round(size.tokens * vocabulary.dtype.itemsize)
        length, block = seq_len + 1, tarfile.BLOCKSIZE
        members = np.array_split(np.array(sample, vocabulary.dtype), max(1, len(sample) // length))
        sizes = np.array([len(self.codec.encode(ids)) for ids in members])
        if len(sample) < length:
            # A member has a header of one block, and on average half a block of padding.
            return round(size.tokens * (int(sizes.sum()) / len(sample) + 1.5 * block / length))
        sizes = sizes * length / [len(ids) for ids in members]
        return round(size.tokens / length * float((block + block * np.ceil(sizes / block)).mean()))


def _tar_chunks(
    batches: Iterable[Ids], first: int, segment: str, suffix: str, offsets: list[bytes]
) -> Iterator[bytes]:
    """Yield a tar of sequences numbered from `first`, and add their MEMBER rows to `offsets`."""
    encode = MEMBER_CODECS[suffix].encode
    total = 0
    for batch in batches:
        pieces, rows = [], []
        for place, ids in enumerate(batch, first):
            data = encode(ids)
            header = _header(f"{sequence_key(place, segment)}.{suffix}".encode(), len(data))
            pieces += [header, data, bytes(-len(data) % tarfile.BLOCKSIZE)]
            rows.append((total + len(header), len(data), checksum(data)))
            total += len(header) + len(data) + len(pieces[-1])
        first += len(batch)
        offsets.append(np.array(rows, MEMBER).tobytes())
        yield b"".join(pieces)
    end = 2 * tarfile.BLOCKSIZE
    yield bytes(end + -(total + end) % tarfile.RECORDSIZE)


def _header(name: bytes, size: int) -> bytes:
    """Return a member's ustar header: the blank header with a name, a size and a checksum."""
    digits = b"%011o" % size
    total = b"%06o\0 " % (_BLANK_SUM + sum(name) + sum(digits))
    return b"".join([name, _BLANK[len(name) : 124], digits, _BLANK[135:148], total, _BLANK[156:]])
