"""A dataset's documents: every document of every source, in the order of sources and keys."""

from collections.abc import Iterable
from dataclasses import dataclass, fields

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.fingerprint import fingerprint


@dataclass(frozen=True)
class Counts:
    records: int
    rejected: int
    empty: int
    documents: int
    tokens: int

    @property
    def balanced(self) -> bool:
        return self.records == self.rejected + self.empty + self.documents


@dataclass(frozen=True)
class SourceFile:
    corpus: str
    key: str
    digest: str
    """Of its token file, so the same whatever the input's compression, place or engine."""
    counts: Counts


@dataclass(frozen=True)
class Mixture:
    files: list[SourceFile]
    works: list[str]
    """For each file, the name of its token file in this cache."""

    def __post_init__(self) -> None:
        for file in self.files:
            if not file.counts.balanced:
                raise DataprepError(f"the counts of {file.key} do not add up: {file.counts}")

    @property
    def version(self) -> str:
        return fingerprint(self.files)

    @property
    def total(self) -> Counts:
        return _add(file.counts for file in self.files)

    def by_source(self) -> dict[str, Counts]:
        names = dict.fromkeys(file.corpus for file in self.files)
        return {name: _add(f.counts for f in self.files if f.corpus == name) for name in names}


def _add(counts: Iterable[Counts]) -> Counts:
    each = list(counts)
    return Counts(*(sum(getattr(one, field.name) for one in each) for field in fields(Counts)))
