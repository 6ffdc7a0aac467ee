"""Receipts: the record of which work is done, and which failed.

A piece of work is named by a fingerprint of all that it depends on. Its receipt lies beside its
outputs and is written after them. The receipt's name holds the verdict and the counts that decide
whether a file passes, so one listing answers for a whole corpus and no receipt has to be opened:

    <work>.done-<records>-<rejected>.json     <work>.refused.json     <work>.crashed-<try>.json
"""

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, TypeVar

import msgspec

from dataprep_assets.errors import RefusedError, explain
from dataprep_assets.storage import stored
from dataprep_assets.storage.location import Location

T = TypeVar("T")

_NAME = re.compile(
    r"(?P<work>[0-9a-f]{32})\.(?P<suffix>done-(?P<records>\d+)-(?P<rejected>\d+)\.json"
    r"|crashed-(?P<tries>\d+)\.json|refused\.json|is-\d+-[0-9a-f]{32}"
    r"|tokens|index|runs|leaks"
    r"|rejects|extents|held_out|conversations|ids|faults|findings|hashes|entropies|publishing|published)"
)


@dataclass(frozen=True)
class Reject:
    line: int
    reason: str
    rule: str = ""


@dataclass(frozen=True)
class Receipt:
    result: Any
    seconds: float
    records: int = 0
    rejected: int = 0
    first_reject: Reject | None = None

    @property
    def suffix(self) -> str:
        return f"done-{self.records}-{self.rejected}.json"

    def result_as(self, kind: type[T]) -> T:
        return msgspec.convert(self.result, kind, str_keys=True)


@dataclass(frozen=True)
class _Failure:
    reason: str


@dataclass
class CacheEntry:
    """What a listing shows of one piece of work."""

    suffixes: set[str] = field(default_factory=set)
    done: str | None = None
    records: int = 0
    rejected: int = 0
    crashes: int = 0

    @property
    def refused(self) -> bool:
        return "refused.json" in self.suffixes


@dataclass(frozen=True)
class CacheDir:
    """A folder of receipts and outputs for one kind of work."""

    folder: Location

    def file(self, work: str, suffix: str) -> Location:
        return self.folder / f"{work}.{suffix}"

    def marks(self) -> defaultdict[str, CacheEntry]:
        found: defaultdict[str, CacheEntry] = defaultdict(CacheEntry)
        for name in filter(None, map(_NAME.fullmatch, self.folder.names())):
            marks = found[name["work"]]
            marks.suffixes.add(name["suffix"])
            if name["records"]:
                marks.done = name["suffix"]
                marks.records, marks.rejected = int(name["records"]), int(name["rejected"])
            elif name["tries"]:
                marks.crashes = max(marks.crashes, int(name["tries"]))
        return found

    def file_receipt(self, work: str, receipt: Receipt) -> None:
        stored.save(self.file(work, receipt.suffix), receipt)

    def file_failure(self, work: str, marks: CacheEntry, error: BaseException) -> None:
        refused = isinstance(error, RefusedError)
        suffix = "refused.json" if refused else f"crashed-{marks.crashes + 1}.json"
        stored.save(self.file(work, suffix), _Failure(explain(error)))

    def clear(self, work: str, marks: CacheEntry, starting: tuple[str, ...] = ("",)) -> None:
        for suffix in marks.suffixes:
            if suffix.startswith(starting):
                self.file(work, suffix).remove()

    def receipt(self, work: str, marks: CacheEntry) -> Receipt:
        assert marks.done
        return stored.load(self.file(work, marks.done), Receipt)

    def failure(self, work: str, marks: CacheEntry) -> str:
        suffix = "refused.json" if marks.refused else f"crashed-{marks.crashes}.json"
        try:
            return stored.load(self.file(work, suffix), _Failure).reason
        except FileNotFoundError:
            return "failed, and another run has tried again since"
