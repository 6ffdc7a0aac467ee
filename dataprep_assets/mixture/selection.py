"""Chooses a dataset's documents from the token files' tables, without reading any text.

Each source's documents stand in one seeded order. A budget takes a prefix of that order, and goes
round again for a further epoch. So a larger budget keeps the documents of a smaller one.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field, replace

import numpy as np

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.dedup.exact import DUPLICATE
from dataprep_assets.dedup.near import GroupFile
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture import filtered, near_duplicates
from dataprep_assets.mixture.accounts import (
    SPLIT_REASONS,
    TRAINING,
    UNSELECTED,
    VALIDATION,
    Mixture,
    Size,
    SourceAccount,
    SourceFile,
)
from dataprep_assets.mixture.budget import Allocation, allocate
from dataprep_assets.mixture.extents import Rows, extents_of, write_extents
from dataprep_assets.mixture.filtered import Funnels, VerdictWriter
from dataprep_assets.mixture.left_out import write_left_out
from dataprep_assets.mixture.near_duplicates import Cluster, NearDuplicates
from dataprep_assets.mixture.tables import (
    TOO_LONG,
    Candidate,
    FileDocuments,
    Mask,
    per_table,
    read_tables,
    without_duplicates,
)
from dataprep_assets.mixture.used import USED, Earlier, UsedTexts
from dataprep_assets.mixture.where import WHERE, WHERE_NULL, Rule, Where
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class SplitFiles:
    """The suffixes of the cache files for one side of the validation split."""

    extents: str
    left_out: str


FOR_TRAINING, FOR_VALIDATION = (
    SplitFiles("extents", "left_out"),
    SplitFiles("held_out", "held_out_left_out"),
)


@dataclass(frozen=True)
class Selection:
    """The training mixture, and the validation mixture if there is one."""

    training: Mixture
    validation: Mixture | None = None
    funnels: Funnels = field(default_factory=dict)
    clusters: list[Cluster] = field(default_factory=list)
    """The largest clusters of near-duplicates."""
    hidden_fields: list[tuple[str, str]] = field(default_factory=list)
    """Each corpus and name for which `where` takes a signal, though records have such a field."""


@dataclass(frozen=True)
class _SourceSelection:
    """The selection from one source: its usable documents `epochs` times, and then `extra`."""

    tables: list[FileDocuments]
    epochs: int
    extra: list[Mask]

    def extents(self) -> Iterator[Rows]:
        # The epochs follow each other, so that a document's copies lie far apart.
        for _ in range(self.epochs):
            yield from (table.extents(table.usable) for table in self.tables)
        yield from map(FileDocuments.extents, self.tables, self.extra)

    def files(self) -> Iterator[SourceFile]:
        for table, extra in zip(self.tables, self.extra, strict=True):
            once = table.size_of(table.usable)
            epochs = Size(once.documents * self.epochs, once.tokens * self.epochs)
            yield replace(table.file, selected=epochs + table.size_of(extra))

    def after_budget(self) -> Iterator[FileDocuments]:
        """Yield the tables, with the documents that the budget did not reach left out."""
        for table, extra in zip(self.tables, self.extra, strict=True):
            yield table if self.epochs else table.without(~extra, UNSELECTED)

    def account(self, reasons: Iterable[str]) -> SourceAccount:
        tables = list(self.after_budget())
        left_out = {why: _total(table.left_out(why) for table in tables) for why in reasons}
        selected = _total(file.selected for file in self.files())
        distinct = _total(table.size_of(table.usable) for table in tables)
        read = _total(table.file.counts.size for table in tables)
        return SourceAccount(read, left_out, selected - distinct)


def select(
    settings: DatasetSettings,
    candidates: Sequence[Candidate],
    rules: Mapping[str, str],
    output: Callable[[str], Location],
    earlier: Sequence[Earlier] = (),
    conditions: Sequence[Rule] = (),
    groups: Sequence[GroupFile] = (),
) -> Selection:
    """Choose the documents, and write each side's files and the lists of dropped documents.

    `candidates` are in the order of the sources. `rules` has the reasons for which documents may
    be dropped, with their labels.
    """
    if not settings.selects and not rules:
        files = [candidate.file for candidate in candidates]
        return Selection(_select_all(files, output(FOR_TRAINING.extents)))
    labels = {**rules, **SPLIT_REASONS}
    cached = [(one.file, one.fields, one.signals) for one in candidates]
    where = Where(conditions, cached) if conditions else None
    with output(filtered.SUFFIX).create() if FILTERED in rules else nullcontext() as verdicts:
        writer, used = (
            VerdictWriter(verdicts) if verdicts else None,
            UsedTexts(earlier) if earlier else None,
        )
        tables = read_tables(settings, candidates, list(labels), used, where, writer)
        funnels = writer.finish() if writer else {}
    del used
    _require_kept(tables, funnels)
    _require_short_rows(tables, settings.seq_len)
    if where:
        _require_matches(tables)
    if earlier:
        _require_unused(settings, tables)
    near = NearDuplicates(tables, groups) if settings.near else None
    if DUPLICATE in rules:
        tables = _deduplicated(settings, tables, near)
    clusters = near.write(tables, output(near_duplicates.SUFFIX)) if near else []
    found = (funnels, clusters, where.hidden_fields if where else [])
    sources, allocation = _for_training(settings, tables)
    allocation.require_feasible()
    for kind in {kind for one in candidates for kind, t in one.drops if t.declared.listed_in}:
        with output(kind).create() as stream:
            stream.writelines(table.listed.get(kind, b"") for table in tables)

    def write(takes: dict[str, _SourceSelection], side: SplitFiles, *split: str) -> Mixture:
        codes = (table.codes for take in takes.values() for table in take.after_budget())
        write_left_out(output(side.left_out), labels, codes)
        rows = (rows for take in takes.values() for rows in take.extents())
        return Mixture(
            [file for take in takes.values() for file in take.files()],
            {name: take.account([*rules, *split, UNSELECTED]) for name, take in takes.items()},
            write_extents(output(side.extents), rows),
        )

    takes = {n: _take(some, allocation.targets[n], allocation.unit) for n, some in sources.items()}
    if not settings.validation:
        return Selection(write(takes, FOR_TRAINING), None, *found)
    held_out = _by_source([table.without(~table.held_out, TRAINING) for table in tables])
    validation = write({n: _once(some) for n, some in held_out.items()}, FOR_VALIDATION, TRAINING)
    if not validation.selected.documents:
        raise RefusedError(
            f"validation is {settings.validation:g}, and none of the "
            f"{validation.read.documents:,} documents falls to it. Raise it, or leave it out."
        )
    return Selection(write(takes, FOR_TRAINING, VALIDATION), validation, *found)


def _require_kept(tables: list[FileDocuments], funnels: Funnels) -> None:
    worst = filtered.costliest((stage for stages in funnels.values() for stage in stages), 5)
    if worst and all(table.has(FILTERED).all() for table in tables):
        rules = "; ".join(f"{one.lost.documents:,} by {one.rule}" for one in worst)
        raise RefusedError(f"no document is left, since cleaning drops them all: {rules}.")


def _require_short_rows(tables: list[FileDocuments], seq_len: int) -> None:
    sizes = np.concatenate([table.sizes[table.has(TOO_LONG)] for table in tables])
    if len(sizes) and not any(table.usable.any() or table.has(USED).any() for table in tables):
        raise RefusedError(
            f"no row fits seq_len {seq_len:,}: the shortest has {sizes.min():,} tokens. Raise it."
        )


def _require_matches(tables: list[FileDocuments]) -> None:
    false, null = (_total(t.left_out(why) for t in tables).documents for why in (WHERE, WHERE_NULL))
    is_left = any((table.usable.any() or USED in table.reasons) for table in tables)
    if false + null and not is_left:
        raise RefusedError(
            f"no document is left, since where is false for {false:,} and null for {null:,}."
        )


def _require_unused(settings: DatasetSettings, tables: list[FileDocuments]) -> None:
    used = _total(table.left_out(USED) for table in tables).documents
    if used and not any((table.usable & ~table.held_out).any() for table in tables):
        raise RefusedError(
            f"no document is left after {' and '.join(settings.after)}, with {used:,} taken or "
            "held out already. Leave some with a budget there (keep), or add other sources here."
        )


def _for_training(
    settings: DatasetSettings, tables: list[FileDocuments]
) -> tuple[dict[str, list[FileDocuments]], Allocation]:
    """Return each source's tables without the validation set, and what to take from each."""
    if settings.validation:
        tables = [table.without(table.held_out, VALIDATION) for table in tables]
    sources = _by_source(tables)
    available = {n: _total(t.size_of(t.usable) for t in some) for n, some in sources.items()}
    return sources, allocate(settings, available)


def _deduplicated(
    settings: DatasetSettings, tables: list[FileDocuments], near: NearDuplicates | None
) -> list[FileDocuments]:
    """Keep each text in the first source that has it, unless that leaves another source short.

    A priority source comes first, and one of weight 0 last. If a source that is used up limits the
    dataset, it moves to the front, provided that the dataset gains by it.
    """

    def in_order(names: list[str]) -> list[FileDocuments]:
        distinct = without_duplicates(tables, names)
        return near.without(distinct, names) if near else distinct

    sources = settings.sources
    order = sorted(sources, key=lambda n: (not sources[n].priority, sources[n].weight == 0))
    weighted = [name for name in order if sources[name].weight]
    best = in_order(order)
    for _ in weighted[1:]:
        total, used_up = _reach(settings, best, weighted)
        moved = sorted(order, key=lambda n: (not sources[n].priority, n not in used_up))
        if moved == order:
            break
        other = in_order(moved)
        if _reach(settings, other, weighted)[0] <= total:
            break
        order, best = moved, other
    return best


def _reach(
    settings: DatasetSettings, tables: list[FileDocuments], weighted: list[str]
) -> tuple[int, set[str]]:
    """Return the size that the dataset would have, and the sources that it would use up."""
    sizes = {n: sum(t.usable.sum() for t in some) for n, some in _by_source(tables).items()}
    if empty := {name for name in weighted if not sizes[name]}:
        return -1, empty
    found = _for_training(settings, tables)[1]
    return found.total, {name for name in weighted if found.targets[name] >= found.limits[name]}


def _select_all(files: list[SourceFile], target: Location) -> Mixture:
    """Take every document once, which needs no table to be read."""
    rows = (extents_of(number, [0], [file.counts.tokens]) for number, file in enumerate(files))
    read: dict[str, Size] = {}
    for file in files:
        read[file.source] = read.get(file.source, Size()) + file.counts.size
    return Mixture(
        [replace(file, selected=file.counts.size) for file in files],
        {name: SourceAccount(size, {UNSELECTED: Size()}) for name, size in read.items()},
        write_extents(target, rows),
    )


def _by_source(tables: list[FileDocuments]) -> dict[str, list[FileDocuments]]:
    names = dict.fromkeys(table.file.source for table in tables)
    return {name: [table for table in tables if table.file.source == name] for name in names}


def _once(tables: list[FileDocuments]) -> _SourceSelection:
    return _SourceSelection(tables, 1, [np.zeros(len(table.sizes), np.bool_) for table in tables])


def _take(tables: list[FileDocuments], target: int, unit: str) -> _SourceSelection:
    """Take the shortest prefix of a source's order that reaches the target."""
    whole = getattr(_total(table.size_of(table.usable) for table in tables), unit)
    epochs, rest = divmod(target, whole or 1)
    if not rest:
        return replace(_once(tables), epochs=epochs)
    order = np.argsort(np.concatenate([t.ranks[t.usable] for t in tables]), kind="stable")
    if unit == "tokens":
        sizes = np.concatenate([table.sizes[table.usable] for table in tables])[order]
        rest = int(np.searchsorted(np.cumsum(sizes, dtype=np.int64), rest)) + 1
    chosen = np.zeros(len(order), np.bool_)
    chosen[order[:rest]] = True
    return _SourceSelection(tables, epochs, per_table(tables, chosen))


def _total(sizes: Iterable[Size]) -> Size:
    return sum(sizes, Size())
