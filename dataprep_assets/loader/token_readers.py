"""Reads sequences by number, from our builds and from open_lm's or DCLM's shards."""

import io
import re
from dataclasses import dataclass, field
from typing import Annotated, Any, cast

import msgspec
import numpy as np
from isal import igzip, isal_zlib
from numpy.typing import NDArray

from dataprep_assets.corpus.formats.tar_members import MEMBER, read_members, scan
from dataprep_assets.errors import LoaderError
from dataprep_assets.loader.epochs import Places
from dataprep_assets.loader.numbering import Numbering, ShardRange, cached_index, require_unchanged
from dataprep_assets.shards.builds.build import Build
from dataprep_assets.shards.builds.stream import Stream
from dataprep_assets.shards.formats import open_stream
from dataprep_assets.storage.location import Location, Stat
from dataprep_assets.tokens.token_file import TRAINED

_JSON_IDS = msgspec.json.Decoder(list[Annotated[int, msgspec.Meta(ge=0, lt=1 << 32)]])
_DECODE_ERRORS = (
    ValueError,
    msgspec.DecodeError,
    EOFError,
    OSError,
    cast(type[Exception], isal_zlib.error),
)
OUR_TAR = re.compile(r"[0-9a-f]{16}/shard-\d{7}\.tar$")
_SUFFIXES = (".json", ".txt", ".json.gz", ".npy")


@dataclass(frozen=True)
class ShardIndex:
    location: Location
    scanned: Stat | None = None
    """The tar's stat when it was scanned, to detect a change if the index has no checksums."""


@dataclass
class TokenShards:
    """The sequences of shards that store each by itself, as a tar's member or as a row."""

    path: str
    identity: str
    files: list[Location]
    counts: list[int]
    indexes: dict[int, ShardIndex] = field(default_factory=dict)
    length: int = 0
    raw_dtype: np.dtype[Any] | None = None
    """The dtype of the ids if the files hold nothing else, or None for tars."""
    vocabulary_size: int = 0
    """What raw ids must be below. That is their only check, since such files have no checksums."""
    build: Build | None = None
    """The build, if these are all its shards."""
    pad: int | None = None
    """The pad id if the rows are conversations, whose trained ids have the bit TRAINED."""

    def __post_init__(self) -> None:
        self.numbering = Numbering(self.counts)

    def read(self, run: ShardRange) -> list[bytes | None]:
        file = self.files[run.shard]
        if self.raw_dtype:
            size = self.length * self.raw_dtype.itemsize
            data = file.read_range(run.first * size, run.count * size)
            return [data[at * size : (at + 1) * size] for at in range(run.count)]
        index = self._index(run.shard)
        members = read_members(file, run.rows(index.location, MEMBER))
        require_unchanged(file, index.scanned)
        return members

    def _index(self, shard: int) -> ShardIndex:
        if shard not in self.indexes:
            index, count = index_tar(self.files[shard])
            if count != self.counts[shard]:
                raise LoaderError(
                    f"{self.files[shard]} holds {count:,} sequences, but its manifest says "
                    f"{self.counts[shard]:,}. Mend it, or give the loader a glob of the tars."
                )
            self.indexes[shard] = index
        return self.indexes[shard]

    def decode(self, numbers: Places, fetched: list[bytes | None]) -> NDArray[np.uint32]:
        """Return a batch as uint32, not int64, since a worker may send it through a pipe."""
        batch = []
        for at, data in enumerate(fetched):
            try:
                if data is None:
                    raise ValueError("it is damaged: its size or checksum is not the index's")
                if self.pad is not None:
                    batch.append(np.full(self.length, self.pad, np.uint32))
                    batch[-1][: len(data) // TRAINED.itemsize] = np.frombuffer(data, "<u4")
                    continue
                dtype = self.raw_dtype
                batch.append(
                    np.frombuffer(data, dtype) if dtype else _parse_ids(data, bool(self.build))
                )
                self.length = self.length or len(batch[0])
                if len(batch[-1]) != self.length:
                    raise ValueError(f"it has {len(batch[-1]):,} ids, and others {self.length:,}")
                if dtype and batch[-1].view(f"<u{dtype.itemsize}").max() >= self.vocabulary_size:
                    raise ValueError("it is damaged: it has an id that the tokenizer lacks")
            except _DECODE_ERRORS as error:
                (run,) = self.numbering.runs(numbers[at : at + 1])
                where = f"{self.files[run.shard]}, sequence {run.first + 1}"
                raise LoaderError(f"{where}: {error}.") from None
        return np.array(batch, np.uint32)


@dataclass(frozen=True)
class StreamPart:
    """Adjacent sequences of the stream of a build, or of one of its segments."""

    holder: Build
    stream: Stream
    places: range


@dataclass
class TokenStream:
    """The sequences that are cut from a build of whole documents. Each part counts as a shard."""

    build: Build
    parts: list[StreamPart]
    length: int

    @classmethod
    def of(cls, build: Build, length: int) -> "TokenStream":
        segments = build.segments()
        streams = {b: open_stream(b.folder, b.info(), b.shards()) for b in segments or [build]}
        if not segments:
            whole = StreamPart(build, streams[build], range(streams[build].total // length))
            return cls(build, [whole], length)
        parts = [
            StreamPart(segment, streams[segment], streams[segment].whole_sequences(shard, length))
            for segment, shard in build.stored_shards()
        ]
        return cls(build, parts, length)

    def __post_init__(self) -> None:
        self.path, self.identity = self.build.folder.url, self.build.info().build
        self.numbering = Numbering([len(part.places) for part in self.parts])

    def read(self, run: ShardRange) -> list[bytes | None]:
        part = self.parts[run.shard]
        first = part.places[run.first]
        ids = part.stream.ids(first * self.length, (first + run.count) * self.length)
        return [row.tobytes() for row in ids.reshape(run.count, self.length)]

    def decode(self, numbers: Places, fetched: list[bytes | None]) -> NDArray[np.uint32]:
        ids = np.frombuffer(b"".join(filter(None, fetched)), self.parts[0].stream.dtype)
        return ids.astype(np.uint32).reshape(len(numbers), self.length)


def _parse_ids(data: bytes, ours: bool) -> NDArray[Any]:
    """Parse a member's ids from JSON or .npy, gzipped or not. `ours` trusts it as we wrote it."""
    if data.startswith(b"\x1f\x8b"):
        data = igzip.decompress(data)
    if data.startswith(b"\x93NUMPY"):
        ids = np.load(io.BytesIO(data), allow_pickle=False)
        valid = ids.ndim == 1 and ids.dtype.kind in "iu" and (ids == ids.astype(np.uint32)).all()
    elif ours:
        # This is twice as fast as a JSON parser, but it would read a blank between commas as 0.
        return np.fromstring(data[1:-1], np.int64, sep=",")
    else:
        ids = np.array(_JSON_IDS.decode(data), np.int64)
        valid = len(ids) > 0
    if not valid:
        raise ValueError("it is not a flat list of token ids")
    return np.asarray(ids)


def index_tar(tar: Location) -> tuple[ShardIndex, int]:
    """Return a tar's index and its number of sequences. Scan its headers the first time."""
    if not (stat := tar.stat()):
        raise FileNotFoundError(tar.url)
    # Our own index has checksums, also for a shard that a joined manifest lists.
    offsets = tar.parent / f"{tar.name.removesuffix('.tar')}.offsets"
    if OUR_TAR.search(tar.url) and (ours := offsets.stat()):
        return ShardIndex(offsets), ours.size // MEMBER.itemsize
    with cached_index(tar, stat, "offsets") as index:
        if kept := index.stat():
            return ShardIndex(index, stat), kept.size // MEMBER.itemsize
        with tar.open() as stream:
            scanned = scan(stream)
        if scanned.damage:
            raise LoaderError(f"{tar}: {scanned.damage}.")
        members = [member for member in scanned.members if member.name.endswith(_SUFFIXES)]
        kinds = {m.name.rpartition("/")[2].partition(".")[2] for m in members or scanned.members}
        if len(kinds) > 1 or (kinds and not members):
            raise LoaderError(
                f"{tar} holds {', '.join(sorted(kinds)[:5])} members. They must all be one of "
                f"{', '.join(_SUFFIXES)}."
            )
        index.write(
            np.array([(member.start, member.size, 0) for member in members], MEMBER).tobytes()
        )
    return ShardIndex(index, stat), len(members)
