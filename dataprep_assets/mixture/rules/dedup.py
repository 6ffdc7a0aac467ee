"""The rule `dedup`, which keeps one copy of each text, and one of each cluster of near-copies."""

from collections.abc import Sequence

from dataprep_assets.dedup.bands_step import Bands, group_files
from dataprep_assets.dedup.exact import DUPLICATE
from dataprep_assets.dedup.near import NEAR_DUPLICATE, GroupFile
from dataprep_assets.mixture.budget.allocation import allocate
from dataprep_assets.mixture.parts import Part, Totals
from dataprep_assets.mixture.rules.base import Rule, RuleInputs
from dataprep_assets.mixture.rules.duplicates import Precedence, copies_in
from dataprep_assets.mixture.rules.near_duplicates import (
    LargeCluster,
    described,
    with_clusters,
    without_near_duplicates,
)
from dataprep_assets.project.datasets import DatasetSettings


class DedupRule(Rule):
    """A text stays in the first source that has it, unless that leaves another source short.

    A priority source comes first, and one of weight 0 last. If a source that is used up limits the
    dataset, it moves to the front, provided that the dataset gains by it.
    """

    setting = "dedup"

    def __init__(self, near: bool) -> None:
        self.labels = {DUPLICATE: "Duplicates"} | (
            {NEAR_DUPLICATE: "Near-duplicates"} if near else {}
        )
        self.needs, self._near = ("hashes", "names") if near else ("hashes",), near

    def cause_of(self, reason: str) -> str:
        return "dedup" if reason == DUPLICATE else "near-dedup"

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        settings, sources, space = inputs.settings, inputs.settings.sources, inputs.space
        if self._near:
            parts = with_clusters(parts, _groups(inputs), space)
        order = sorted(sources, key=lambda n: (not sources[n].priority, sources[n].weight == 0))
        weighted = [name for name in order if sources[name].weight]
        with copies_in(parts, space) as copies:

            def in_order(names: list[str]) -> tuple[list[Part], list[LargeCluster]]:
                distinct = copies.without_later(precedence := Precedence.of(parts, names))
                if not self._near:
                    return distinct, []
                return without_near_duplicates(distinct, precedence, space)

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
        inputs.report.clusters = described(*best, space.pool)
        return best[0]


def _groups(inputs: RuleInputs) -> list[GroupFile]:
    """Open the groups of documents that share a band."""
    (bands,) = (task for task in inputs.task.inputs if isinstance(task.step, Bands))
    signed = [(task.step.entry, task.partition) for task in bands.inputs]
    assert signed == [(file.corpus, file.key) for file in inputs.files], "The numbers must agree."
    return group_files(bands)


def _reach(
    settings: DatasetSettings, parts: Sequence[Part], weighted: list[str]
) -> tuple[int, set[str]]:
    """Return the size that the dataset would have, and the sources that it would use up."""
    totals = Totals.of(parts)
    if empty := {name for name in weighted if not totals.size(None, name).documents}:
        return -1, empty
    shares = allocate(settings, {name: totals.for_training(name) for name in settings.sources})
    return shares.total, {name for name in weighted if shares.targets[name] >= shares.limits[name]}
