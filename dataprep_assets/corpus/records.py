"""The blocks of records that every format's reader yields, and the errors for a bad record."""

from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field, replace
from typing import Any, TypeVar

from dataprep_assets.engine.cache.entries import Reject
from dataprep_assets.storage.inputs import InputFile

T = TypeVar("T")
ID_FIELD, TEXT_FIELD = "id", "text"
TOO_LARGE = "the record is over 256 MB"


def is_needed(name: str, fields: Iterable[str]) -> bool:
    """Return whether a top-level name is one of these dotted fields, or leads to one."""
    return any(field == name or field.startswith(f"{name}.") for field in fields)


class BadRecordError(Exception):
    """One record cannot be used. The message is the reason for its reject."""

    rule = ""


class SkippedError(BadRecordError):
    """A part of a file, such as a WARC request, is not a record. The message names its kind."""


class NoTextFieldError(BadRecordError):
    rule = "no_text_field"


class NotAnObjectError(BadRecordError):
    rule = "not_object"


@dataclass
class Block:
    """Consecutive records of a file, with their lines (in a table or an array, their rows)."""

    lines: list[int] = field(default_factory=list)
    records: list[dict[str, Any]] = field(default_factory=list)
    rejects: list[Reject] = field(default_factory=list)
    skipped: list[Reject] = field(default_factory=list)
    """The parts that are not records, with their kinds as reasons."""
    source: InputFile | None = None
    by_line: bool = False
    """Whether the file holds one JSON record a line."""
    from_table: bool = False
    schema: Any = None
    """The Arrow types of the columns that were read from a table."""
    untyped: bool = False
    """Whether every value is text, even if it spells a number, as in a CSV file."""
    sources: dict[int, bytes] = field(default_factory=dict)
    """The original bytes of each JSON line, by line number, if whole records were asked for."""
    blank: list[int] = field(default_factory=list)
    bom_lines: list[int] = field(default_factory=list)
    """The numbers of the lines that start with a byte-order mark."""

    _results: dict[Hashable, Any] = field(default_factory=dict, compare=False, repr=False)

    def for_one_job(self) -> "Block":
        """Return a copy with its own rejects, which shares the records and what `once` knows."""
        return replace(self, rejects=list(self.rejects), skipped=list(self.skipped))

    def once(self, key: Hashable, call: Callable[[], T]) -> T:
        """Make a costly call, unless another job on this block has: then share its outcome."""
        if key not in self._results:
            try:
                self._results[key] = call()
            except Exception as error:
                self._results[key] = error
        result: T | Exception = self._results[key]
        if isinstance(result, Exception):
            raise result
        return result

    @property
    def file(self) -> str:
        return self.source.key if self.source else ""

    def reject(self, line: int, error: BadRecordError) -> None:
        where = self.skipped if isinstance(error, SkippedError) else self.rejects
        where.append(Reject(line, str(error), error.rule))

    def skip(self, line: int, kind: str) -> None:
        self.reject(line, SkippedError(kind))

    def add(self, line: int, record: dict[str, Any]) -> None:
        self.lines.append(line)
        self.records.append(record)


LazyBlock = Callable[[], Block]
"""Parses a block when called, so that a worker can skip the blocks of other workers."""
