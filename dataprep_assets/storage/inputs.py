"""Describes input files as a listing found them."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from typing import Any, BinaryIO, Literal, TypeVar

from dataprep_assets.storage.location import Location, Stat
from dataprep_assets.storage.reads import read_each

T = TypeVar("T")

Container = Literal["json", "parquet", "arrow", "tar", "text", "lines", "csv", "html", "warc"]
WHOLE_FILES = ("text", "html")
"""The containers that are one document each. Such files are read in bundles."""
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
    encoding: str | None = None
    csv_separator: str | None = None
    csv_quotes: bool | None = None
    extractor: str | None = None
    """The library that extracts a page's text, and its version, since the text depends on both."""
    lone_share: float = 1
    """For a large file that is one document: the share of such files among those of its kind."""


@dataclass(frozen=True)
class InputFile:
    key: str
    location: Location
    stat: Stat
    format: Format
    members: tuple["InputFile", ...] = ()
    """The files of a bundle, whose location is their folder. A member's key is its plain path."""

    def __reduce__(self) -> tuple[object, ...]:
        # Plain tuples take a fifth of the time to send, and a bundle has a thousand members.
        members = [(m.key, m.location.url, *vars(m.stat).values(), m.format) for m in self.members]
        makers = [member.location.maker() for member in self.members]
        return _restored, (self.key, self.location, self.stat, self.format, makers, members)

    def open(self) -> AbstractContextManager[BinaryIO]:
        """Open the file as it was listed. Reading any other content raises FileChangedError."""
        return self.location.open_version(self.stat)

    def read(self) -> bytes:
        return self.location.read_version(self.stat)

    def place_of(self, line: int) -> tuple["InputFile", int]:
        """Return the file and line that users know a record by. A bundle's lines are its files."""
        return (self.members[line - 1], 1) if self.members else (self, line)

    def line_name(self, line: int) -> str:
        """Return how to refer to a record in a message that already names this file."""
        return self.members[line - 1].key if self.members else f"line {line}"


def _restored(
    key: str, location: Location, stat: Stat, kind: Format, makers: list[Any], rows: list[Any]
) -> InputFile:
    members = (
        InputFile(row[0], make_location(row[1]), Stat(*row[2:-1]), row[-1])
        for make_location, row in zip(makers, rows, strict=True)
    )
    return InputFile(key, location, stat, kind, tuple(members))


def map_files(call: Callable[[InputFile], T], files: Sequence[InputFile]) -> list[T]:
    """Call a function that reads each file, on several at once if they are remote."""
    return read_each(call, files) if "://" in files[0].location.url else list(map(call, files))


@dataclass(frozen=True)
class Listing:
    files: list[InputFile]
    skipped: list[Location] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    missed: list[Location] = field(default_factory=list)
    """The data files that lie beside the files of a pattern, and that no pattern matches."""
