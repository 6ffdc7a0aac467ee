"""The interface that every format of shards implements."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence

from dataprep_assets.compute.exchange import Load
from dataprep_assets.engine.keys import NamedValues
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.shards.builds import DatasetInfo
from dataprep_assets.shards.recipe import Origin, Recipe
from dataprep_assets.shards.write import Content, ShardWriter
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.estimate import Estimate
from dataprep_assets.tokens.spec import Tokenizer, Vocabulary


class ShardFormat(ABC):
    """A way to store records in shards. A record is a sequence of ids, or a document."""

    suffix: str
    """The suffix of the file that holds a shard's records."""

    @abstractmethod
    def count(self, recipe: Recipe, extents: Extents) -> tuple[int, int]:
        """Return how many records, and how many tokens, the shards will hold."""

    @abstractmethod
    def identity(self, info: DatasetInfo, origins: Sequence[Origin]) -> NamedValues:
        """Return what this format's shards depend on besides the documents and their order."""

    @abstractmethod
    def content(self, recipe: Recipe) -> Content:
        """Return the object that sorts this format's shuffled records and writes them."""

    @abstractmethod
    def loads(self, recipe: Recipe, extents: Extents, writer: ShardWriter) -> list[Load]:
        """Return the tasks that read all records, in parts that fit in memory."""

    @abstractmethod
    def read_back(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[int]:
        """Yield the checksum of each record of a shard. Raise ValueError for a bad record."""

    @abstractmethod
    def preview(self, folder: Location, info: DatasetInfo, tokenizer: Tokenizer) -> str:
        """Return the start of the first record as text."""

    @abstractmethod
    def contents(self, info: DatasetInfo) -> str:
        """Say what a build holds, as in "12 sequences of 2,049 ids"."""

    @abstractmethod
    def estimate_bytes(
        self, size: Estimate, sample: list[int], seq_len: int, vocabulary: Vocabulary
    ) -> int:
        """Estimate the size of a corpus's shards in bytes, given a sample of its ids."""
