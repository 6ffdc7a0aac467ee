"""Chooses a dataset's documents from the token files' tables, without reading any text.

Each source's documents stand in one seeded order, and a budget takes a prefix of it, going round
again for a further epoch. That makes selections nested. It needs about 40 bytes a document.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute import progress
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.budget import allocate
from dataprep_assets.mixture.extents import Rows, extents_of, write_extents
from dataprep_assets.mixture.mixture import (
    TRAINING,
    UNSELECTED,
    VALIDATION,
    Mixture,
    Size,
    SourceFile,
    SourceMix,
)
from dataprep_assets.mixture.order import Indices, mix
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile

Mask = NDArray[np.bool_]

_READERS = 8


@dataclass(frozen=True)
class Candidate:
    file: SourceFile
    tokens: TokenFile


@dataclass(frozen=True)
class Selection:
    training: Mixture
    validation: Mixture | None = None


@dataclass
class _Table:
    """One file's documents."""

    number: int
    file: SourceFile
    sizes: NDArray[np.uint32]
    ranks: Indices
    held_out: Mask
    usable: Mask
    left_out: dict[str, Size] = field(default_factory=dict)

    def size_of(self, some: Mask) -> Size:
        return Size(int(some.sum()), int(self.sizes.sum(dtype=np.int64, where=some)))

    def leave_out(self, some: Mask, reason: str) -> None:
        self.left_out[reason] = self.size_of(some & self.usable)
        self.usable = self.usable & ~some

    def extents(self, some: Mask) -> Rows:
        """Adjacent documents make one extent."""
        bounds = np.concatenate([[0], np.cumsum(self.sizes, dtype=np.int64)])
        edges = bounds[np.flatnonzero(np.diff(some, prepend=False, append=False))]
        return extents_of(self.number, edges[::2], edges[1::2] - edges[::2])


@dataclass(frozen=True)
class _Take:
    """A source's usable documents `epochs` times, and then those in `extra`."""

    tables: list[_Table]
    epochs: int
    extra: list[Mask]

    def extents(self) -> Iterator[Rows]:
        # An epoch at a time, so that a document's copies lie far apart.
        for _ in range(self.epochs):
            yield from (table.extents(table.usable) for table in self.tables)
        yield from map(_Table.extents, self.tables, self.extra)

    def files(self) -> Iterator[SourceFile]:
        for table, extra in zip(self.tables, self.extra, strict=True):
            once = table.size_of(table.usable)
            epochs = Size(once.documents * self.epochs, once.tokens * self.epochs)
            yield replace(table.file, selected=epochs + table.size_of(extra))

    def account(self) -> SourceMix:
        reasons = self.tables[0].left_out
        left_out = {why: _total(table.left_out[why] for table in self.tables) for why in reasons}
        usable = _total(table.size_of(table.usable) for table in self.tables)
        selected = _total(file.selected for file in self.files())
        distinct = usable if self.epochs else selected
        read = _total(table.file.counts.size for table in self.tables)
        return SourceMix(read, left_out | {UNSELECTED: usable - distinct}, selected - distinct)


def select(
    settings: DatasetSettings,
    candidates: Sequence[Candidate],
    training: Location,
    validation: Location,
) -> Selection:
    """Writes the extents of each side. `candidates` are in the order of the sources."""
    if not settings.selects:
        return Selection(_everything([one.file for one in candidates], training))
    tables = _read_tables(settings, candidates)
    held_out = None
    if settings.validation:
        others = [replace(table, left_out=dict(table.left_out)) for table in tables]
        for table, other in zip(tables, others, strict=True):
            table.leave_out(table.held_out, VALIDATION)
            other.leave_out(~table.held_out, TRAINING)
        held_out = {name: _once(some) for name, some in _by_source(others).items()}
    sources = _by_source(tables)
    available = {n: _total(t.size_of(t.usable) for t in some) for n, some in sources.items()}
    allocation = allocate(settings, available)
    allocation.require_feasible()
    takes = {n: _take(some, allocation.targets[n], allocation.unit) for n, some in sources.items()}
    selection = Selection(
        _write(takes, training), _write(held_out, validation) if held_out else None
    )
    if selection.validation and not selection.validation.selected.documents:
        read = selection.training.read.documents
        raise RefusedError(
            f"validation is {settings.validation:g}, and none of the {read:,} documents falls to "
            "it. Raise it, or leave it out."
        )
    return selection


def _everything(files: list[SourceFile], target: Location) -> Mixture:
    rows = (extents_of(number, [0], [file.counts.tokens]) for number, file in enumerate(files))
    read: dict[str, Size] = {}
    for file in files:
        read[file.source] = read.get(file.source, Size()) + file.counts.size
    return Mixture(
        [replace(file, selected=file.counts.size) for file in files],
        {name: SourceMix(size, {UNSELECTED: Size()}) for name, size in read.items()},
        write_extents(target, rows),
    )


def _read_tables(settings: DatasetSettings, candidates: Sequence[Candidate]) -> list[_Table]:
    # Copies of a file must not be taken or left together.
    seen: Counter[str] = Counter()
    salts = []
    for one in candidates:
        salts.append(seen[one.file.digest] << 40)
        seen[one.file.digest] += 1
    seed = mix(np.array([settings.seed], np.uint64))
    below = int(Fraction(str(settings.validation)) * (1 << 64))

    def read(number: int) -> _Table:
        rows = candidates[number].tokens.documents().table
        hashes = rows["text_hash"].copy().view("<u8").reshape(-1, 2)
        return _Table(
            number,
            candidates[number].file,
            np.diff(rows["end"].astype(np.int64), prepend=0).astype(np.uint32),
            mix(mix(hashes[:, 0] + seed) + rows["line"] + np.uint64(salts[number])),
            # By the text alone: not the seed, the file or the rest of the corpus.
            hashes[:, 1] < below,
            np.ones(len(rows), np.bool_),
        )

    tables = []
    with ThreadPoolExecutor(_READERS) as threads:
        for table in threads.map(read, range(len(candidates))):
            tables.append(table)
            progress.advance(len(table.sizes))
    return tables


def _by_source(tables: list[_Table]) -> dict[str, list[_Table]]:
    names = dict.fromkeys(table.file.source for table in tables)
    return {name: [table for table in tables if table.file.source == name] for name in names}


def _once(tables: list[_Table]) -> _Take:
    return _Take(tables, 1, [np.zeros(len(table.sizes), np.bool_) for table in tables])


def _take(tables: list[_Table], target: int, unit: str) -> _Take:
    """The shortest prefix that reaches the target."""
    whole = getattr(_total(table.size_of(table.usable) for table in tables), unit)
    epochs, rest = divmod(target, whole or 1)
    take = replace(_once(tables), epochs=epochs)
    if not rest:
        return take
    order = np.argsort(np.concatenate([t.ranks[t.usable] for t in tables]), kind="stable")
    if unit == "tokens":
        sizes = np.concatenate([table.sizes[table.usable] for table in tables])[order]
        rest = int(np.searchsorted(np.cumsum(sizes, dtype=np.int64), rest)) + 1
    chosen = np.zeros(len(order), np.bool_)
    chosen[order[:rest]] = True
    parts = np.split(chosen, np.cumsum([table.usable.sum() for table in tables[:-1]], dtype=int))
    for table, extra, part in zip(tables, take.extra, parts, strict=True):
        extra[table.usable] = part
    return take


def _write(takes: dict[str, _Take], target: Location) -> Mixture:
    return Mixture(
        [file for take in takes.values() for file in take.files()],
        {name: take.account() for name, take in takes.items()},
        write_extents(target, (rows for take in takes.values() for rows in take.extents())),
    )


def _total(sizes: Iterable[Size]) -> Size:
    return sum(sizes, Size())
