"""Stores each task's outputs and receipt under its cache key.

A receipt is written after the outputs, and holds their checksums. Its name holds the verdict, the
counts that decide whether a file passes, and the outputs' size. So one listing answers for a whole
corpus:

    <key>.done-<records>-<rejected>-<bytes>.json    <key>.refused.json    <key>.crashed-<try>.json
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Set
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, TypeVar

import msgspec

from dataprep_assets.errors import DamagedError, RefusedError, explain
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage import stored
from dataprep_assets.storage.checksums import CheckedFile, checksum_of, size_in
from dataprep_assets.storage.location import Location

T = TypeVar("T")

REJECTS = "rejects"
_REFUSED, _DAMAGED = "refused.json", "damaged.json"
# Raise this when a fix lets dataprep read files that it refused.
_REFUSAL_RULES = 1
_DONE = re.compile(r"done-(\d+)-(\d+)-(\d+)\.json")
_CRASHED = re.compile(r"crashed-(\d+)\.json")
_NAME = re.compile(
    rf"([0-9a-f]{{32}})\.(\w+|{_DONE.pattern}|{_CRASHED.pattern}|{_REFUSED}|{_DAMAGED}"
    r"|is-\d+-[0-9a-f]{32})"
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
    outputs: dict[str, str] = field(default_factory=dict)
    """The checksum of each cache file, by its suffix."""
    published: dict[str, str] = field(default_factory=dict)
    """The checksum of each file that a fan-in wrote for users, by its path in the output folder."""
    skipped: dict[str, int] = field(default_factory=dict)
    """How many parts of the input are no records, by kind, such as binary files."""
    first_skipped: dict[str, int] = field(default_factory=dict)
    """The line of the first of each kind."""

    @property
    def suffix(self) -> str:
        size = sum(map(size_in, self.outputs.values()))
        return f"done-{self.records}-{self.rejected}-{size}.json"

    def result_as(self, kind: type[T]) -> T:
        return msgspec.convert(self.result, kind, str_keys=True)

    def per_second(self, amount: int) -> int:
        return round(amount / max(self.seconds, 1e-6))


@dataclass(frozen=True)
class _Failure:
    reason: str
    rules: int = 0
    """The version of the rules under which a refusal stands. Any other one is tried again."""


@dataclass(frozen=True)
class Damage:
    """What was found wrong with the files of a task, which is stale until they are made again."""

    problems: dict[str, str]
    """Each file's problem, by its path in the output folder."""

    def __str__(self) -> str:
        return some_of([f"{path} is damaged: {why}" for path, why in self.problems.items()], 3)


class _ReceiptName(msgspec.Struct, frozen=True):
    """What a listing shows of a receipt."""

    suffix: str
    records: int
    rejected: int
    is_cut: bool


def _receipt_name(sizes: Mapping[str, int]) -> _ReceiptName | None:
    """Find the receipt among an entry's files. One that has the outputs' size is preferred."""
    size, names = 0, []
    for suffix in sizes:
        if "." not in suffix:
            size += sizes[suffix]
        elif name := _DONE.fullmatch(suffix):
            names.append(name)
    if not names:
        return None
    if len(names) > 1:
        names.sort(key=lambda name: (int(name[3]) != size, name[0]))
    suffix, records, rejected, named_size = names[0].group(0, 1, 2, 3)
    is_cut = not sizes[suffix] or int(named_size) != size
    return _ReceiptName(suffix, int(records), int(rejected), is_cut)


@dataclass(frozen=True)
class CacheEntry:
    """The files of one cache key, as a listing showed them."""

    folder: Location
    key: str
    sizes: Mapping[str, int] = field(default_factory=dict, compare=False)
    """The size of each file, by its suffix."""
    known: Receipt | None = field(default=None, compare=False, repr=False)
    """The receipt, if it need not be read."""
    _named: _ReceiptName | None = field(init=False, compare=False, repr=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "_named", _receipt_name(self.sizes))

    @property
    def suffixes(self) -> Set[str]:
        return self.sizes.keys()

    @property
    def outputs(self) -> list[str]:
        """Return the suffixes of the files that hold the result."""
        return sorted(suffix for suffix in self.sizes if "." not in suffix)

    def file(self, suffix: str) -> Location:
        return self.folder / f"{self.key}.{suffix}"

    def checked(self, suffix: str) -> CheckedFile:
        """Return an output, for reading with a check against the receipt."""
        return CheckedFile(self.file(suffix), self.receipt().outputs[suffix])

    @property
    def done(self) -> bool:
        return self._named is not None

    @property
    def is_cut(self) -> bool:
        """Return whether the listing shows that the receipt or an output is not as written."""
        return self._named is not None and self._named.is_cut

    def is_whole(self, outputs: Iterable[str]) -> bool:
        """Return whether the listing shows a receipt and these outputs, at their written sizes."""
        named = self._named
        return named is not None and not named.is_cut and all(map(self.sizes.__contains__, outputs))

    @property
    def records(self) -> int:
        return self._named.records if self._named else 0

    @property
    def rejected(self) -> int:
        return self._named.rejected if self._named else 0

    @cached_property
    def refused(self) -> bool:
        if _REFUSED in self.suffixes:
            with suppress(FileNotFoundError, DamagedError):
                return stored.load(self.file(_REFUSED), _Failure).rules == _REFUSAL_RULES
        return False

    @property
    def crashes(self) -> int:
        return max(
            (int(match[1]) for match in map(_CRASHED.fullmatch, self.suffixes) if match), default=0
        )

    def receipt(self) -> Receipt:
        if self.known:
            return self.known
        assert self._named
        file = self.file(self._named.suffix)
        try:
            return stored.load(file, Receipt)
        except FileNotFoundError:
            raise DamagedError(file.url, "it is missing") from None

    def lacks_an_output(self) -> bool:
        """Return whether the receipt, which this reads, names a file that the listing lacks."""
        return not self.suffixes >= self.receipt().outputs.keys()

    def result(self, kind: type[T]) -> T:
        return self.receipt().result_as(kind)

    def save_receipt(self, receipt: Receipt) -> Receipt:
        """Write the receipt of a result whose checksums it has."""
        stored.save(self.file(receipt.suffix), receipt)
        return receipt

    def with_checksums(self, receipt: Receipt, suffixes: Iterable[str]) -> Receipt:
        """Return the receipt with the checksums of these outputs too, which this reads back."""
        read = {s: checksum_of(self.file(s)) for s in suffixes if s not in receipt.outputs}
        return replace(receipt, outputs=receipt.outputs | read)

    def with_receipt(self, receipt: Receipt) -> "CacheEntry":
        """Return the entry as it is once this receipt has been saved."""
        sizes = {suffix: size_in(checksum) for suffix, checksum in receipt.outputs.items()}
        # Readers must get the result as it comes back from its file.
        known = replace(receipt, result=msgspec.json.decode(msgspec.json.encode(receipt.result)))
        return CacheEntry(self.folder, self.key, sizes | {receipt.suffix: 1}, known)

    def clear_all_but(self, made: "CacheEntry") -> None:
        """Remove what earlier tries left, now that `made` is the entry."""
        for suffix in self.suffixes - made.suffixes:
            self.file(suffix).remove()

    def failure(self) -> str:
        """Return the reason for the latest failure."""
        suffix = _REFUSED if self.refused else f"crashed-{self.crashes}.json"
        try:
            return stored.load(self.file(suffix), _Failure).reason
        except FileNotFoundError:
            return "failed, and another run has tried again since"

    def save_failure(self, error: BaseException) -> None:
        suffix = _REFUSED if isinstance(error, RefusedError) else f"crashed-{self.crashes + 1}.json"
        stored.save(self.file(suffix), _Failure(explain(error), _REFUSAL_RULES))

    def damage(self) -> Damage | None:
        """Return what was found wrong with the task's files, if anything."""
        if _DAMAGED not in self.sizes:
            return None
        try:
            return stored.load(self.file(_DAMAGED), Damage)
        except FileNotFoundError:
            return None
        except DamagedError as error:
            return Damage({self.file(_DAMAGED).name: error.problem})

    def save_damage(self, damage: Damage) -> None:
        stored.save(self.file(_DAMAGED), damage)

    def clear_damage(self) -> None:
        self.clear(_DAMAGED)

    def clear(self, *prefixes: str) -> None:
        """Remove the files whose suffixes start with one of `prefixes`, or else all of them."""
        for suffix in self.suffixes:
            if suffix.startswith(prefixes or ""):
                self.file(suffix).remove()


Listings = dict[Location, dict[str, CacheEntry]]
_listings: ContextVar[Listings | None] = ContextVar("listings", default=None)


@contextmanager
def sharing(listings: Listings) -> Iterator[None]:
    """Let the steps that are planned in the block share these listings, and add to them.

    All steps of a kind have one folder, and a project may have a thousand such steps.
    """
    token = _listings.set(listings)
    try:
        yield
    finally:
        _listings.reset(token)


@dataclass(frozen=True)
class CacheDir:
    """A folder of cache entries."""

    folder: Location

    def entries(self) -> dict[str, CacheEntry]:
        """List the folder, and return its entries by key."""
        return self._entries(self.folder.sizes())

    def shared_entries(self) -> dict[str, CacheEntry]:
        """Return the entries as an earlier step found them, if listings are being shared."""
        if (listings := _listings.get()) is None:
            return self.entries()
        if self.folder not in listings:
            listings[self.folder] = self.entries()
        return listings[self.folder]

    def _entries(self, sizes: Mapping[str, int]) -> dict[str, CacheEntry]:
        by_key: dict[str, dict[str, int]] = defaultdict(dict)
        for name in filter(None, map(_NAME.fullmatch, sizes)):
            by_key[name[1]][name[2]] = sizes[name[0]]
        return {key: CacheEntry(self.folder, key, some) for key, some in by_key.items()}

    def entry(self, key: str) -> CacheEntry:
        """Return an entry that names the files of a key, without looking whether they exist."""
        return CacheEntry(self.folder, key)

    def by_partition(self) -> dict[str, tuple[CacheEntry, ...]]:
        """List a folder whose keys start with a `partition_hash`, and group the entries by it.

        The entries have no sizes, which saves a system call for each file.
        """
        by_hash: dict[str, tuple[CacheEntry, ...]] = {}
        for key, entry in self._entries(dict.fromkeys(self.folder.names(), 0)).items():
            by_hash[key[:16]] = (*by_hash.get(key[:16], ()), entry)
        return by_hash
