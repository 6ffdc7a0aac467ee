"""Describes input files as a listing found them."""

from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import BinaryIO, Literal

from dataprep_assets.storage.location import Location, Stat

Container = Literal["json", "parquet", "arrow", "tar"]
Compression = Literal["zstd", "gzip", "bz2", "xz"]
JsonLayout = Literal["document", "columns", "index"]


@dataclass(frozen=True)
class Format:
    container: Container
    compression: Compression | None = None
    lines: bool = False
    """Whether the file's name promises one record a line."""
    json_layout: JsonLayout | None = None
    """How to read a file that is one JSON object, where its shape leaves that open."""
    json_field: str | None = None
    """The member that holds the records of a file that is one JSON object."""


@dataclass(frozen=True)
class InputFile:
    key: str
    location: Location
    stat: Stat
    format: Format

    def open(self) -> AbstractContextManager[BinaryIO]:
        """Open the file as it was listed. Reading any other content raises FileChangedError."""
        return self.location.open_version(self.stat)


@dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    skipped: list[Location] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missed: list[Location] = field(default_factory=list)
    """The data files that lie beside the files of a pattern, and that no pattern matches."""
