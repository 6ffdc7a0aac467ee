"""The accounts of a dataset's documents: what was read, left out (and why), and selected."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field, fields, replace

from msgspec import UNSET, UnsetType

from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.errors import DataprepError

VALIDATION, TRAINING, UNSELECTED = "validation", "training", "not_selected"
SPLIT_REASONS = {
    VALIDATION: "Held out for validation",
    TRAINING: "Left for training",
    UNSELECTED: "Beyond the budget",
}
"""The reasons for which the mixture leaves out documents that no rule dropped, with labels."""
JOINED = "joined"
"""The reason under which the accounts have the tokens that joining repositories saves."""


@dataclass(frozen=True)
class Size:
    documents: int = 0
    tokens: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(self.documents + other.documents, self.tokens + other.tokens)

    def __sub__(self, other: "Size") -> "Size":
        return Size(self.documents - other.documents, self.tokens - other.tokens)


@dataclass(frozen=True)
class Counts:
    records: int
    rejected: int
    empty: int
    documents: int
    tokens: int
    further_rows: int | UnsetType = UNSET
    """The documents that are a conversation's second or later row."""

    @property
    def balanced(self) -> bool:
        return (
            self.records + (self.further_rows or 0) == self.rejected + self.empty + self.documents
        )

    @property
    def size(self) -> Size:
        return Size(self.documents, self.tokens)


@dataclass(frozen=True)
class SourceFile:
    source: str
    """The name that the dataset lists: the file's corpus, or a group that holds the corpus."""
    corpus: str
    key: str
    digest: str
    """The token file's hash, which does not depend on the input's compression, place or engine."""
    counts: Counts
    selected: Size = Size()
    # What is unset is not stored, so a new field changes no file that does not use it.
    skipped: dict[str, int] | UnsetType = UNSET
    """How many parts of the file are no records, by kind."""
    bundle: bool | UnsetType = UNSET
    """Whether each document is a file of its own, whose path is the document's id."""
    rewriter: str | UnsetType = UNSET
    """A hash of the cleaning settings that change the text, if any do."""
    repository_tokens: int | UnsetType = UNSET
    """If its documents are joined by repository, the most tokens that a joined one may have."""
    pages_hash: str | UnsetType = UNSET
    """If it holds web pages, the input's hash, which stays when another extractor reads it."""

    def place_of(self, line: int, record_id: str) -> tuple[str, int]:
        """Return the file and the line under which a build's tables list a document."""
        return (record_id, 1) if self.bundle else (self.key, line)

    def shown_place_of(self, line: int, record_id: str) -> tuple[str, int]:
        """Return the same for people, with the file's real name in place of its partition key."""
        return (record_id, 1) if self.bundle else (self.name, line)

    @property
    def name(self) -> str:
        return file_name(self.key)


def distinct_files(files: Iterable[SourceFile]) -> list[SourceFile]:
    """Return each file once. Sources that share a corpus each list its files."""
    return list({(file.corpus, file.key): file for file in files}.values())


@dataclass(frozen=True)
class DocumentRow:
    """A document, named by its file's number and its row in that file's table."""

    file: int
    row: int


@dataclass(frozen=True)
class SourceAccount:
    read: Size
    left_out: dict[str, Size] = field(default_factory=dict)
    """The size of the documents that were left out, by reason."""
    repeated: Size = Size()
    """The size of all repeats, which are the copies of a document after its first."""
    seen: dict[int, Size] | UnsetType = UNSET
    """If any document is repeated, the size of those that are taken once, twice and so on."""
    trained_tokens: int | UnsetType = UNSET
    """For an instruct set, how many of the selected tokens are trained."""
    joined_documents: int | UnsetType = UNSET
    """With `repository`, how many documents the selected ones make once they are joined."""

    @property
    def documents_in_stream(self) -> int:
        return self.selected.documents if self.joined_documents is UNSET else self.joined_documents

    @property
    def available(self) -> Size:
        """Return the size of the documents that the budget could choose from."""
        return self.selected - self.repeated + self.left_out.get(UNSELECTED, Size())

    @property
    def selected(self) -> Size:
        return self.read - sum(self.left_out.values(), Size()) + self.repeated


@dataclass(frozen=True)
class SegmentAccount:
    extents: str
    """A hash of the segment's extents, in which only its own files are numbered."""
    files: dict[int, Size]
    """What it takes from each file, by the file's number."""
    documents_in_stream: dict[str, int]
    trained_tokens: dict[str, int]
    """This and `documents_in_stream` are by source."""

    @property
    def tokens(self) -> int:
        return sum(size.tokens for size in self.files.values())


@dataclass(frozen=True)
class Mixture:
    files: list[SourceFile]
    sources: dict[str, SourceAccount]
    extents: str
    """The digest of the extents file."""
    segments: list[SegmentAccount] | UnsetType = UNSET
    """The segments of a large dataset, whose extents follow each other in that file."""

    def __post_init__(self) -> None:
        in_segments = (size for segment in self.segments or () for size in segment.files.values())
        if self.segments and sum(in_segments, Size()) != self.selected:
            raise DataprepError(f"the segments do not add up to {self.selected}")
        for file in self.files:
            if not file.counts.balanced:
                raise DataprepError(f"the counts of {file.name} do not add up: {file.counts}")
        for name, source in self.sources.items():
            if source.selected != sum((f.selected for f in self.files if f.source == name), Size()):
                raise DataprepError(f"the selection from {name} does not add up: {source}")

    @property
    def read(self) -> Counts:
        counts = [file.counts for file in self.files]
        sums = {f.name: sum(getattr(own, f.name) or 0 for own in counts) for f in fields(Counts)}
        return replace(Counts(**sums), further_rows=sums["further_rows"] or UNSET)

    @property
    def skipped(self) -> dict[str, int]:
        each = (Counter(file.skipped) for file in self.files if file.skipped)
        return dict(sorted(sum(each, Counter[str]()).items()))

    @property
    def selected(self) -> Size:
        return sum((source.selected for source in self.sources.values()), Size())

    @property
    def documents_in_stream(self) -> int:
        return sum(source.documents_in_stream for source in self.sources.values())


@dataclass(frozen=True)
class Cut:
    """The value at which a percentile that the settings name lies in a source."""

    source: str
    expression: str
    percentile: float
    value: str
    """The value as it is shown. JSON could not hold an infinite one as a number."""


@dataclass(frozen=True)
class Copy:
    document: DocumentRow
    overlap: float


@dataclass(frozen=True)
class Cluster:
    documents: int
    """The kept document and all that dedup has dropped for it."""
    kept: DocumentRow
    copies: list[Copy]
    """The first of those, by rising overlap."""
