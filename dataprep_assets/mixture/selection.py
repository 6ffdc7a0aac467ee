"""Chooses a dataset's documents from the token files' tables, without reading any text.

Each source's documents stand in one seeded order, and a budget takes a prefix of it, going round
again for a further epoch. That makes selections nested. It needs some 50 bytes a document.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np

from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import (
    TRAINING,
    UNSELECTED,
    VALIDATION,
    Mixture,
    Size,
    SourceFile,
    SourceMix,
)
from dataprep_assets.mixture.budget import allocate
from dataprep_assets.mixture.extents import Rows, extents_of, write_extents
from dataprep_assets.mixture.tables import Candidate, FileDocuments, Mask, read_tables, write_leaks
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class Selection:
    training: Mixture
    validation: Mixture | None = None


@dataclass(frozen=True)
class _Take:
    """A source's usable documents `epochs` times, and then those in `extra`."""

    tables: list[FileDocuments]
    epochs: int
    extra: list[Mask]

    def extents(self) -> Iterator[Rows]:
        # An epoch at a time, so that a document's copies lie far apart.
        for _ in range(self.epochs):
            yield from (table.extents(table.usable) for table in self.tables)
        yield from map(FileDocuments.extents, self.tables, self.extra)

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
    leaks: Location,
) -> Selection:
    """Writes each side's extents, and any leaks. `candidates` are in the sources' order."""
    if not settings.selects:
        return Selection(_everything([one.file for one in candidates], training))
    tables = read_tables(settings, candidates)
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
    listed = None
    if settings.decontaminate:
        with leaks.create() as stream:
            listed = write_leaks(tables, stream)
    selection = Selection(
        replace(_write(takes, training), leaks=listed),
        replace(_write(held_out, validation), leaks=listed) if held_out else None,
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


def _by_source(tables: list[FileDocuments]) -> dict[str, list[FileDocuments]]:
    names = dict.fromkeys(table.file.source for table in tables)
    return {name: [table for table in tables if table.file.source == name] for name in names}


def _once(tables: list[FileDocuments]) -> _Take:
    return _Take(tables, 1, [np.zeros(len(table.sizes), np.bool_) for table in tables])


def _take(tables: list[FileDocuments], target: int, unit: str) -> _Take:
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
