"""Stores each task's outputs and receipt under its cache key.

A receipt is written after the outputs that it vouches for. Its name holds the verdict, and the
counts that decide whether a file passes. So one listing answers for a whole corpus:

    <key>.done-<records>-<rejected>.json     <key>.refused.json     <key>.crashed-<try>.json
"""

import re
from collections import defaultdict
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from dataprep_assets.errors import RefusedError, explain
from dataprep_assets.storage import stored
from dataprep_assets.storage.location import Location

T = TypeVar("T")

REJECTS = "rejects"
_REFUSED = "refused.json"
_DONE, _CRASHED = re.compile(r"done-(\d+)-(\d+)\.json"), re.compile(r"crashed-(\d+)\.json")
_NAME = re.compile(
    rf"([0-9a-f]{{32}})\.(\w+|{_DONE.pattern}|{_CRASHED.pattern}|{_REFUSED}|is-\d+-[0-9a-f]{{32}})"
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

    def per_second(self, amount: int) -> int:
        return round(amount / max(self.seconds, 1e-6))


@dataclass(frozen=True)
class _Failure:
    reason: str


@dataclass(frozen=True)
class CacheEntry:
    """The files of one cache key, as a listing showed them."""

    folder: Location
    key: str
    suffixes: frozenset[str] = frozenset()

    def file(self, suffix: str) -> Location:
        return self.folder / f"{self.key}.{suffix}"

    @cached_property
    def _counts(self) -> tuple[int, ...]:
        """Return the records and the rejects in the receipt's name, or nothing without one."""
        found = next(filter(None, map(_DONE.fullmatch, sorted(self.suffixes))), None)
        return tuple(map(int, found.groups())) if found else ()

    @property
    def done(self) -> bool:
        return bool(self._counts)

    @property
    def records(self) -> int:
        return self._counts[0] if self.done else 0

    @property
    def rejected(self) -> int:
        return self._counts[1] if self.done else 0

    @property
    def refused(self) -> bool:
        return _REFUSED in self.suffixes

    @property
    def crashes(self) -> int:
        return max(
            (int(one[1]) for one in map(_CRASHED.fullmatch, self.suffixes) if one), default=0
        )

    def receipt(self) -> Receipt:
        return stored.load(self.file(f"done-{self.records}-{self.rejected}.json"), Receipt)

    def save_receipt(self, receipt: Receipt) -> None:
        stored.save(self.file(receipt.suffix), receipt)

    def succeeded(self, receipt: Receipt, outputs: tuple[str, ...]) -> "CacheEntry":
        """Remove the receipts of earlier failures, and return the entry as it now is."""
        self.clear("crashed-", _REFUSED)
        return replace(self, suffixes=frozenset([receipt.suffix, REJECTS, *outputs]))

    def failure(self) -> str:
        """Return the reason for the latest failure."""
        suffix = _REFUSED if self.refused else f"crashed-{self.crashes}.json"
        try:
            return stored.load(self.file(suffix), _Failure).reason
        except FileNotFoundError:
            return "failed, and another run has tried again since"

    def save_failure(self, error: BaseException) -> None:
        suffix = _REFUSED if isinstance(error, RefusedError) else f"crashed-{self.crashes + 1}.json"
        stored.save(self.file(suffix), _Failure(explain(error)))

    def clear(self, *prefixes: str) -> None:
        """Remove the files whose suffixes start with one of `prefixes`, or else all of them."""
        for suffix in self.suffixes:
            if suffix.startswith(prefixes or ""):
                self.file(suffix).remove()


@dataclass(frozen=True)
class CacheDir:
    """A folder of cache entries."""

    folder: Location

    def entries(self) -> dict[str, CacheEntry]:
        """List the folder, and return its entries by key."""
        found = defaultdict(list)
        for name in filter(None, map(_NAME.fullmatch, self.folder.names())):
            found[name[1]].append(name[2])
        return {key: CacheEntry(self.folder, key, frozenset(some)) for key, some in found.items()}

    def entry(self, key: str) -> CacheEntry:
        """Return an entry that names the files of a key, without looking whether they exist."""
        return CacheEntry(self.folder, key)

    def by_partition(self) -> dict[str, tuple[CacheEntry, ...]]:
        """List a folder whose keys start with a `partition_hash`, and group the entries by it."""
        found: dict[str, tuple[CacheEntry, ...]] = {}
        for key, entry in self.entries().items():
            found[key[:16]] = (*found.get(key[:16], ()), entry)
        return found
