"""The base of the steps whose token files a dataset can take documents from."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field

from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.corpus.documents.rejects import RejectingStep
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.model.step import Task
from dataprep_assets.project.corpora import RepositorySettings
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.tokens.sampling import FileEstimate, FileEstimator
from dataprep_assets.tokens.token_file import TokenFile
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

SOURCE_KINDS = ("tokens", "validated", "messages")


@dataclass(frozen=True)
class FileContents:
    """What a token file holds, and what became of the input's other records."""

    digest: str
    records: int
    empty: int
    documents: int
    tokens: int
    lengths: Mapping[int, int]
    skipped: Mapping[str, int] = field(default_factory=dict)
    further_rows: int = 0
    """The documents that are a conversation's second or later row."""


class SourceStep(RejectingStep):
    raw: Raw
    rule: TextRule
    cleaning: Cleaning | None = None
    repository: RepositorySettings | None = None

    @abstractmethod
    def tokenizer(self) -> Tokenizer: ...

    @abstractmethod
    def token_file(self, task: Task, tokens: int, documents: int) -> TokenFile:
        """Open a current task's token file, which has this many tokens and documents."""

    def side_table(self, task: Task) -> CheckedFile | None:
        """Return the table with a SAMPLE or a MEMBER row for each document, if there is one."""
        return None

    @abstractmethod
    def contents(self, receipt: Receipt) -> FileContents: ...

    @abstractmethod
    def tags(self, key: str) -> tuple[dict[str, str], tuple[str, ...]]:
        """Return the tags of a file's documents, and the record fields that become tags too."""

    @abstractmethod
    def described(self) -> dict[str, object]:
        """Return the settings that a data card shows, with None for those that say nothing."""

    @abstractmethod
    def exact_counts(self, task: Task) -> FileEstimate:
        """Return the counts of a file that has been tokenized, including what cleaning drops."""

    @abstractmethod
    def estimator(self, precision: float, seed: int) -> FileEstimator:
        """Return the estimator for untokenized files. It leaves out what cleaning drops."""

    def difference_from(self, other: "SourceStep") -> str | None:
        """Return what keeps two sources out of one dataset, as in "tokenizers", if anything."""
        return None

    def shard_settings(self) -> dict[str, object]:
        """Return the settings that a build shows, and that are in no token file's key."""
        return {}
