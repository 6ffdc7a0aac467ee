"""Chooses a dataset's documents from the token files' tables, without reading any text.

Each source's documents stand in one seeded order. A budget takes a prefix of that order, and goes
round again for a further epoch. So a larger budget keeps the documents of a smaller one.

This module runs in the driver, and sees only sums. Workers hold the documents, a part at a time.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.dedup.exact import DUPLICATE
from dataprep_assets.dedup.near import GroupFile
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture import filtered, refusals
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
from dataprep_assets.mixture.budget.allocation import allocate
from dataprep_assets.mixture.budget.cutoff import cutoffs
from dataprep_assets.mixture.budget.sides import FOR_TRAINING, FOR_VALIDATION, Take, write_side
from dataprep_assets.mixture.extents import extents_of, write_extents
from dataprep_assets.mixture.filtered import Funnel, Funnels
from dataprep_assets.mixture.parts import Part, Totals, divide
from dataprep_assets.mixture.rules import near_duplicates
from dataprep_assets.mixture.rules.after import Earlier, without_used
from dataprep_assets.mixture.rules.duplicates import Precedence, copies_in
from dataprep_assets.mixture.rules.near_duplicates import Cluster, LargeCluster
from dataprep_assets.mixture.rules.where import Rule, Where
from dataprep_assets.mixture.tables import Candidate, FilteredPart, apply_rules, list_column
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.storage.location import Location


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
class Criteria:
    """All that decides which documents a dataset takes."""

    settings: DatasetSettings
    rules: Mapping[str, str]
    """The reasons for which documents may be dropped, with their labels."""
    earlier: Sequence[Earlier] = ()
    conditions: Sequence[Rule] = ()
    groups: Sequence[GroupFile] = ()


def select(
    criteria: Criteria,
    candidates: Sequence[Candidate],
    output: Callable[[str], Location],
    space: Workspace,
    advance: Advance,
) -> Selection:
    """Choose the documents, and write each side's files and the lists of dropped documents.

    `candidates` are in the order of the sources.
    """
    settings, rules, pool = criteria.settings, criteria.rules, space.pool
    files = [candidate.file for candidate in candidates]
    if not settings.selects and not rules:
        return Selection(pool.near_data(partial(select_all, files, output(FOR_TRAINING.extents))))
    labels, where = {**rules, **SPLIT_REASONS}, None
    if criteria.conditions:
        cached = [(one.file, one.fields, one.signals) for one in candidates]
        where = pool.submit(partial(Where, criteria.conditions, cached)).result()
    parts = divide(files, space.task_rows, list(labels), space.scratch)
    after_rules = apply_rules(settings, candidates, parts, where, pool, advance)
    funnel = Funnel()
    renumberings = [funnel.take(one.funnel) for one in after_rules]
    parts = without_used([one.part for one in after_rules], criteria.earlier, space)
    refusals.require_documents(settings, Totals.of(parts), funnel.by_corpus(), after_rules)
    clusters: list[Cluster] = []
    if DUPLICATE in rules:
        parts, largest = _deduplicated(criteria, parts, after_rules, space)
        clusters = near_duplicates.described(parts, largest, pool)
    takes = _takes(settings, parts, space)

    listed = {kind for one in candidates for kind, drops in one.drops if drops.declared.listed_in}
    columns = {kind: list_column(kind) for kind in listed}
    columns |= {near_duplicates.SUFFIX: "kept"} if settings.near else {}
    writes = [partial(_join, output(suffix), parts, name) for suffix, name in columns.items()]
    if FILTERED in rules:
        verdicts = [partial(part.__getitem__, "verdicts") for part in parts]
        target = output(filtered.SUFFIX)
        writes.append(partial(filtered.write, target, verdicts, renumberings, funnel.rules))
    pool.map(writes)

    write, validation = partial(write_side, output=output, pool=pool), None
    if settings.validation:
        once, reasons = dict.fromkeys(takes, Take()), [*rules, TRAINING, UNSELECTED]
        validation = write(FOR_VALIDATION, parts, files, once, labels, reasons)
        if not validation.selected.documents:
            raise RefusedError(
                f"validation is {settings.validation:g}, and none of the "
                f"{validation.read.documents:,} documents falls to it. Raise it, or leave it out."
            )
    reasons = [*rules, *([VALIDATION] if validation else []), UNSELECTED]
    training = write(FOR_TRAINING, parts, files, takes, labels, reasons)
    hidden = where.hidden_fields if where else []
    return Selection(training, validation, funnel.by_corpus(), clusters, hidden)


def _join(file: Location, parts: Sequence[Part], column: str) -> None:
    with file.create() as stream:
        stream.writelines(part[column].tobytes() for part in parts if column in part.columns)


def _available(settings: DatasetSettings, totals: Totals) -> dict[str, Size]:
    return {name: totals.for_training(name) for name in settings.sources}


def _takes(settings: DatasetSettings, parts: Sequence[Part], space: Workspace) -> dict[str, Take]:
    """Take, from each source, the shortest prefix of its order that reaches its target."""
    lost = partial(refusals.losses_of, totals := Totals.of(parts))
    allocation = allocate(settings, available := _available(settings, totals), lost)
    allocation.require_feasible(lost)
    split = {n: divmod(one, allocation.sizes[n] or 1) for n, one in allocation.targets.items()}
    needed = {name: rest for name, (_, rest) in split.items() if rest}
    found = cutoffs(parts, needed, available, allocation.unit, space)
    return {name: Take(epochs, found.get(name)) for name, (epochs, _) in split.items()}


def _deduplicated(
    criteria: Criteria, parts: Sequence[Part], after_rules: Sequence[FilteredPart], space: Workspace
) -> tuple[list[Part], list[LargeCluster]]:
    """Keep each text in the first source that has it, unless that leaves another source short.

    A priority source comes first, and one of weight 0 last. If a source that is used up limits the
    dataset, it moves to the front, provided that the dataset gains by it.
    """
    settings, sources = criteria.settings, criteria.settings.sources
    if settings.near:
        first_names = [one.first_name for one in after_rules]
        parts = near_duplicates.with_clusters(parts, first_names, criteria.groups, space)
    order = sorted(sources, key=lambda n: (not sources[n].priority, sources[n].weight == 0))
    weighted = [name for name in order if sources[name].weight]
    with copies_in(parts, space) as copies:

        def in_order(names: list[str]) -> tuple[list[Part], list[LargeCluster]]:
            distinct = copies.without_later(precedence := Precedence.of(parts, names))
            if not settings.near:
                return distinct, []
            return near_duplicates.without_near_duplicates(distinct, precedence, space)

        best = in_order(order)
        for _ in weighted[1:]:
            total, used_up = _reach(settings, best[0], weighted)
            moved = sorted(order, key=lambda n: (not sources[n].priority, n not in used_up))
            if moved == order:
                break
            other = in_order(moved)
            if _reach(settings, other[0], weighted)[0] <= total:
                break
            order, best = moved, other
        return best


def _reach(
    settings: DatasetSettings, parts: Sequence[Part], weighted: list[str]
) -> tuple[int, set[str]]:
    """Return the size that the dataset would have, and the sources that it would use up."""
    totals = Totals.of(parts)
    if empty := {name for name in weighted if not totals.size(None, name).documents}:
        return -1, empty
    found = allocate(settings, _available(settings, totals))
    return found.total, {name for name in weighted if found.targets[name] >= found.limits[name]}


def select_all(files: list[SourceFile], target: Location) -> Mixture:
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
