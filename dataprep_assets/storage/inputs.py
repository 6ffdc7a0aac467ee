"""Describes input files as a listing found them."""

from dataclasses import dataclass, field
from typing import Literal

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.location import Location, Stat

Container = Literal["json", "parquet", "arrow", "tar"]
Compression = Literal["zstd", "gzip", "bz2", "xz"]


class FileChangedError(DataprepError):
    """An input file changed between its listing and the end of its reading."""


@dataclass(frozen=True)
class Format:
    container: Container
    compression: Compression | None = None
    lines: bool = False
    """Whether the file's name promises one record a line."""


@dataclass(frozen=True)
class InputFile:
    key: str
    location: Location
    stat: Stat
    format: Format

    def require_unchanged(self) -> None:
        """Raise unless the file still has the size and the stamp that it was listed with."""
        if self.location.stat() != self.stat:
            raise FileChangedError("the file changed while it was being read. Build again.")


@dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    skipped: list[Location] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missed: list[Location] = field(default_factory=list)
    """The data files that lie beside the files of a pattern, and that no pattern matches."""
