"""Chooses a dataset's documents from the token files' tables, without reading any text.

Each source's documents stand in one seeded order. A budget takes a prefix of that order, and goes
round again for a further epoch. So a larger budget keeps the documents of a smaller one.

This module runs in the driver, and sees only sums. Workers hold the documents, a part at a time.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import partial

from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.errors import RefusedError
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
from dataprep_assets.mixture.budget.cutoff import SourceShare, cutoffs
from dataprep_assets.mixture.copies import epoch_sizes
from dataprep_assets.mixture.extents import extents_of, write_extents
from dataprep_assets.mixture.loading import load_parts
from dataprep_assets.mixture.parts import Part, Totals, divide
from dataprep_assets.mixture.rules.base import Rule, RuleInputs, RuleReport
from dataprep_assets.mixture.sides import FOR_TRAINING, FOR_VALIDATION, write_side
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class Selection:
    """The training mixture, and the validation mixture if there is one."""

    training: Mixture
    validation: Mixture | None = None
    report: RuleReport = field(default_factory=RuleReport)


@dataclass(frozen=True)
class MixtureResult:
    selection: Selection
    lengths: dict[str, dict[int, int]]
    """For each source, the number of documents by length, rounded down to a power of two."""


def select(rules: Sequence[Rule], inputs: RuleInputs, advance: Advance) -> Selection:
    """Apply the rules, the validation split and the budget, and write each side's files."""
    settings, files, space = inputs.settings, list(inputs.files), inputs.space
    is_large = settings.segment_limit(sum(file.counts.tokens for file in files))
    if not settings.selects and not rules and not is_large:
        target = inputs.task.cache.file(FOR_TRAINING.extents)
        return Selection(space.pool.near_data(partial(select_all, files, target)))
    dropped = {reason: label for rule in rules for reason, label in rule.labels.items()}
    labels = dropped | SPLIT_REASONS
    parts = divide(files, space.task_rows, list(labels), space.scratch)
    parts = load_parts(parts, inputs, {name for rule in rules for name in rule.needs}, advance)
    for rule in rules:
        parts = rule.apply(parts, inputs)
    shares, validation = _shares(rules, settings, parts, space), None
    write = partial(write_side, parts=parts, inputs=inputs, labels=labels)
    if settings.validation:
        once = dict.fromkeys(shares, SourceShare())
        validation = write(FOR_VALIDATION, once, [*dropped, TRAINING, UNSELECTED])
        if not validation.selected.documents:
            raise RefusedError(
                f"validation is {settings.validation:g}, and none of the "
                f"{validation.read.documents:,} documents falls to it. Raise it, or leave it out."
            )
    training = write(
        FOR_TRAINING, shares, [*dropped, *([VALIDATION] if validation else []), UNSELECTED]
    )
    return Selection(training, validation, inputs.report)


def _shares(
    rules: Sequence[Rule], settings: DatasetSettings, parts: Sequence[Part], space: Workspace
) -> dict[str, SourceShare]:
    """Take, from each source, the shortest prefix of its order that reaches its target."""
    totals = Totals.of(parts)
    epochs_of = epoch_sizes(list(parts), list(settings.sources), space.pool)
    available = {name: size for name, (size, _) in epochs_of.items()}
    allocation = allocate(settings, available, lost := partial(_losses, rules, totals))
    allocation.require_feasible(lost)
    split = {n: divmod(size, allocation.sizes[n] or 1) for n, size in allocation.targets.items()}
    needed = {name: rest for name, (_, rest) in split.items() if rest}
    ends = cutoffs(parts, needed, available, allocation.unit, space)
    return {
        name: SourceShare(epochs, ends.get(name), epochs_of[name][1])
        for name, (epochs, _) in split.items()
    }


def _losses(rules: Sequence[Rule], totals: Totals, source: str) -> str:
    """Return a clause on the documents that rules took from a source, or an empty string."""
    causes = {reason: rule.cause_of(reason) for rule in rules for reason in rule.labels}
    counts = sorted(((totals.size(why, source).documents, why) for why in causes), reverse=True)
    lost = [f"{causes[reason]}: {count:,}" for count, reason in counts if count]
    return f" (documents left out, by {'; by '.join(lost)})" if lost else ""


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
