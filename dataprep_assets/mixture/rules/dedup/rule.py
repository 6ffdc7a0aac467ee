"""The rule `dedup`, which keeps one copy of each text, and drops the near-copies of kept texts."""

from collections.abc import Sequence
from functools import partial

from dataprep_assets.dedup.bands_step import Bands, group_files
from dataprep_assets.dedup.exact import DUPLICATE
from dataprep_assets.dedup.near import NEAR_DUPLICATE
from dataprep_assets.dedup.signatures import SHINGLES, SUFFIX
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.step import receipts_of
from dataprep_assets.mixture.budget.allocation import allocate
from dataprep_assets.mixture.parts import Part, Totals
from dataprep_assets.mixture.rules.base import Rule, RuleInputs
from dataprep_assets.mixture.rules.dedup.clusters import (
    clusters_to_show,
    with_cluster_sizes,
    without_chains,
)
from dataprep_assets.mixture.rules.dedup.duplicates import Precedence, copies_in
from dataprep_assets.mixture.rules.dedup.near_duplicates import NearDedup
from dataprep_assets.mixture.rules.dedup.prompts import (
    with_details_for_all_rows,
    with_prompts_as_texts,
    without_other_rows,
)
from dataprep_assets.project.datasets import DatasetSettings, NearSettings
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.columns import ColumnFile


class DedupRule(Rule):
    """A text stays in the first source that has it, unless that leaves another source short.

    A priority source comes first, and one of weight 0 last. If a source that is used up limits the
    dataset, it moves to the front, provided that the dataset gains by it.
    """

    setting = "dedup"

    def __init__(self, near: NearSettings | None, by_prompt: bool = False) -> None:
        self.labels = {DUPLICATE: "Duplicates by first user message" if by_prompt else "Duplicates"}
        self.labels |= {NEAR_DUPLICATE: "Near-duplicates"} if near else {}
        self.needs = ("hashes", "names") if near or by_prompt else ("hashes",)
        self._near, self._by_prompt = near, by_prompt

    def named_values(self) -> NamedValues:
        return {"dedup.min_overlap": self._near and self._near.min_overlap}

    def cause_of(self, reason: str) -> str:
        return "dedup" if reason == DUPLICATE else "near-dedup"

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        settings, sources, space = inputs.settings, inputs.settings.sources, inputs.space
        near = _near_dedup(inputs, self._near) if self._near else None
        parts = near.with_groups(parts, space) if near else parts
        if self._by_prompt:
            parts = space.pool.map([partial(with_prompts_as_texts, part) for part in parts])
        order = sorted(sources, key=lambda n: (not sources[n].priority, sources[n].weight == 0))
        weighted = [name for name in order if sources[name].weight]
        with copies_in(parts, space) as copies:

            def in_order(names: list[str]) -> list[Part]:
                distinct = copies.without_later(precedence := Precedence.of(parts, names))
                if self._by_prompt:
                    return space.pool.map([partial(without_other_rows, p) for p in distinct])
                return near.without_copies(distinct, precedence, space) if near else distinct

            best = in_order(order)
            for _ in weighted[1:]:
                total, used_up = _dataset_size(settings, best, weighted)
                moved = sorted(order, key=lambda n: (not sources[n].priority, n not in used_up))
                if moved == order:
                    break
                other = in_order(moved)
                if _dataset_size(settings, other, weighted)[0] <= total:
                    break
                order, best = moved, other
        best = with_cluster_sizes(without_chains(best, space) if near else best, space)
        if self._by_prompt:
            best = space.pool.map([partial(with_details_for_all_rows, part) for part in best])
        inputs.report.clusters = clusters_to_show(best, space.pool) if near else []
        return best


def _near_dedup(inputs: RuleInputs, settings: NearSettings) -> NearDedup:
    (bands,) = (task for task in inputs.task.inputs if isinstance(task.step, Bands))
    signed = [(task.step.entry, task.partition) for task in bands.inputs]
    assert signed == [(file.corpus, file.key) for file in inputs.files], "The numbers must agree."
    pairs = zip(bands.inputs, receipts_of(bands.inputs), strict=True)
    tables = [
        ColumnFile(CheckedFile(t.cache.file(SUFFIX), own.outputs[SUFFIX])) for t, own in pairs
    ]
    shingles = [task.cache.file(SHINGLES) for task in bands.inputs]
    return NearDedup(tables, shingles, group_files(bands), settings.min_overlap)


def _dataset_size(
    settings: DatasetSettings, parts: Sequence[Part], weighted: list[str]
) -> tuple[int, set[str]]:
    """Return the size that the dataset would have, and the sources that it would use up."""
    totals = Totals.of(parts)
    if empty := {name for name in weighted if not totals.size(None, name).documents}:
        return -1, empty
    shares = allocate(settings, {name: totals.for_training(name) for name in settings.sources})
    return shares.total, {name for name in weighted if shares.targets[name] >= shares.limits[name]}
