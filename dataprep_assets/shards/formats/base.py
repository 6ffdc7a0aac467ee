"""The interfaces that the formats of shards implement, and reading a record by its offset."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dataprep_assets.compute.exchange import Load
from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.formats.tar_members import MEMBER, read_members
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.errors import DataprepError
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import shard_name
from dataprep_assets.shards.pack.recipe import Draft, Origin, Recipe
from dataprep_assets.shards.shuffle.write import Content, ShardWriter
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.estimate.statistics import Estimate
from dataprep_assets.tokens.tokenizer.spec import Vocabulary


@dataclass(frozen=True)
class Capacity:
    """What the shards of a build will hold."""

    records: int
    tokens: int
    max_per_shard: int
    shards: int

    @classmethod
    def in_equal_shards(cls, records: int, tokens: int, per_shard: int) -> "Capacity":
        return cls(records, tokens, per_shard, -(-records // per_shard))


class StoredFormat(ABC):
    """A way in which shards hold records. A record is a sequence of ids, or a document."""

    suffix: str
    """The suffix of the file that holds a shard's records."""

    @abstractmethod
    def read_back(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[int]:
        """Yield the checksum of each record of a shard. Raise ValueError for a bad record."""

    @abstractmethod
    def contents(self, info: DatasetInfo) -> str:
        """Describe what a build holds, as in "12 sequences of 2,049 ids"."""


class ShardFormat(StoredFormat):
    """A format that new builds are written in."""

    @abstractmethod
    def capacity(self, recipe: Recipe, stream_ids: int) -> Capacity:
        """Return what the shards will hold, given the length of the stream."""

    @abstractmethod
    def identity(self, info: DatasetInfo, origins: Sequence[Origin]) -> NamedValues:
        """Return what this format's shards depend on besides the documents and their order."""

    @abstractmethod
    def content(self, recipe: Recipe) -> Content:
        """Return the object that sorts this format's shuffled records and writes them."""

    @abstractmethod
    def loads(self, draft: Draft, writer: ShardWriter, pool: Pool) -> list[Load]:
        """Return the tasks that read all records, in parts that fit in memory."""

    @abstractmethod
    def estimate_bytes(
        self, size: Estimate, sample: list[int], seq_len: int, vocabulary: Vocabulary
    ) -> int:
        """Estimate the size of a corpus's shards in bytes, given a sample of its ids."""


def read_record(folder: Location, info: DatasetInfo, place: int, suffix: str) -> bytes:
    """Return the bytes of the record at a place in a build. Raise if they are damaged."""
    shard, row = divmod(place, info.sequences_per_shard)
    file, index = (folder / f"{shard_name(shard)}.{extension}" for extension in (suffix, "offsets"))
    listed = index.read_range(row * MEMBER.itemsize, MEMBER.itemsize)
    is_whole = len(listed) == MEMBER.itemsize
    if not is_whole or not (data := read_members(file, np.frombuffer(listed, MEMBER))[0]):
        raise DataprepError(f"{file.shown()} is damaged. Run `dataprep verify`.")
    return data
