"""Finds where one dataset trains on what another holds out for validation.

A text is held out if its hash lies below the dataset's share. So only a dataset with a smaller
share can train on it, and none that is linked to the other by `after`. Repositories are held
out by name, so datasets with other repositories may also have one text on different sides.

`overlaps` and `overlap_notes` also cover datasets that train on the same documents, from `reuse`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import permutations

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import ProjectWarning
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.rules.after import TextSet
from dataprep_assets.project.settings import Settings
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, Build, current_build, open_build
from dataprep_assets.shards.inspect.provenance import taken_by
from dataprep_assets.shards.inspect.reuse import Reuse, reuse_notes, reuses
from dataprep_assets.storage import stored
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class _Count:
    documents: int


@dataclass(frozen=True)
class ValidationLeak:
    """Two datasets whose settings let one train on the other's validation set."""

    trainer: str
    holder: str
    share: float
    """The share that would part them if both had it, or 0 if none would."""
    corpora: list[str]
    """The corpora that both datasets use. If there are none, only duplicate texts can overlap."""
    links: list[str]
    """The builds of either dataset in the other's `after`. A current one rules out overlap."""

    @property
    def datasets(self) -> tuple[str, str]:
        return self.trainer, self.holder

    def count_copies(self, layout: Layout, pool: Pool) -> None:
        """Count and store the texts that both published builds hold, if they share no corpus."""
        if self.corpora:
            return
        # The other dataset may not be built yet. Its own build then makes the comparison.
        with suppress(DataprepError, FileNotFoundError):
            builds = self._builds(layout)
            if not self._count_file(layout, builds).stat():
                count = pool.submit(partial(_count_copies, layout, *builds)).result()
                stored.save(self._count_file(layout, builds), _Count(count))

    def problem(self, layout: Layout) -> str | None:
        """Describe the held-out documents that are trained on, or return None if there are none."""
        linked = (Build(layout.datasets / name) for name in self.links)
        if any(current_build(build.folder.parent) == build for build in linked):
            return None
        what = f"documents of {some_of(self.corpora)}"
        if not self.corpora:
            try:
                file = self._count_file(layout, self._builds(layout))
                count = stored.load(file, _Count).documents
            except (DataprepError, OSError):
                return None
            if not count:
                return None
            what = f"{counted(count, 'document')} with the same text as those"
        return f"{self.trainer} trains on {what} that {self.holder} holds out"

    def _builds(self, layout: Layout) -> tuple[Build, Build]:
        held_out = layout.datasets / self.holder / VALIDATION_FOLDER
        return open_build(layout.datasets / self.trainer), open_build(held_out)

    def _count_file(self, layout: Layout, builds: tuple[Build, Build]) -> Location:
        return layout.sources / f"{builds[0].id}-{builds[1].id}.json"


Overlap = ValidationLeak | Reuse


def overlap_notes(all_overlaps: Sequence[Overlap], dataset: str, layout: Layout) -> list[str]:
    """Return a note on each kind of overlap in the project that this dataset is involved in."""
    leaks = [overlap for overlap in all_overlaps if isinstance(overlap, ValidationLeak)]
    pairs = [overlap for overlap in all_overlaps if isinstance(overlap, Reuse)]
    return [*_leak_notes(leaks, dataset, layout), *reuse_notes(pairs, dataset, layout)]


def _leak_notes(leaks: Sequence[ValidationLeak], dataset: str, layout: Layout) -> list[str]:
    if not any(leak.problem(layout) for leak in leaks if dataset in leak.datasets):
        return []
    first = next(leak for leak in leaks if leak.problem(layout))
    others = sum(bool(leak.share or leak.problem(layout)) for leak in leaks) - 1
    more = f", and {counted(others, 'other pair')} of datasets may too" if others else ""
    share = max(leak.share for leak in leaks)
    same_share = (
        f"Set validation: {share:g} at the top of the project file and in no dataset, or give"
    )
    warning = (
        f"validation: {first.problem(layout)}{more}. {same_share if first.share else 'Give'} "
        f"{first.trainer} after: {first.holder}"
    )
    return [ProjectWarning(warning)]


def _count_copies(layout: Layout, training: Build, validation: Build) -> int:
    held_out = TextSet([taken_by(layout, validation)])
    return sum(int(held_out.holds(hashes).sum()) for hashes in taken_by(layout, training).hashes())


def overlaps(settings: Settings) -> Iterator[Overlap]:
    datasets = settings.datasets
    corpora = {name: settings.corpora_in(dataset.sources) for name, dataset in datasets.items()}
    earlier = {name: settings.earlier_than(name) for name in datasets}
    for trainer, holder in permutations(datasets, 2):
        linked = holder in earlier[trainer] or trainer in earlier[holder]
        share, both = datasets[holder].validation, {*corpora[trainer], *corpora[holder]}
        is_smaller = datasets[trainer].validation < share
        by_name = any(own.repository for name, own in settings.corpora.items() if name in both)
        may_differ = share and by_name and {*corpora[trainer]} != {*corpora[holder]}
        if (is_smaller or may_differ) and not linked:
            common = (name for name in dict.fromkeys(corpora[trainer]) if name in corpora[holder])
            shared = list(common) if is_smaller else []
            links = [name for name in earlier[trainer] if name.startswith(f"{holder}/")]
            links += [name for name in earlier[holder] if name.startswith(f"{trainer}/")]
            yield ValidationLeak(trainer, holder, share if is_smaller else 0, shared, links)
    yield from reuses(settings)
