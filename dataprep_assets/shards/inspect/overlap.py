"""Finds where one dataset trains on what another holds out for validation.

A text is held out if its hash lies below the dataset's share. So only a dataset with a smaller
share can train on it, and none that is linked to the other by `after`.
"""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from itertools import permutations

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.rules.after import TextSet
from dataprep_assets.project.settings import Settings
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, Build, current_build, open_build
from dataprep_assets.shards.inspect.provenance import taken_by
from dataprep_assets.storage import stored
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class _Count:
    documents: int


@dataclass(frozen=True)
class Overlap:
    """Two datasets whose settings let one train on the other's validation set."""

    trainer: str
    holder: str
    share: float
    corpora: list[str]
    """The corpora that both take from. Without any, only copies of a text can be in both."""
    links: list[str]
    """The builds of either that the other comes after. While one is current, nothing overlaps."""

    def count_copies(self, layout: Layout, pool: Pool) -> None:
        """Compare the two published builds, if the settings alone do not tell, and note it."""
        # The other dataset may not be built yet. It then compares when it is.
        with suppress(DataprepError, FileNotFoundError):
            if not self.corpora and not self._note(layout, builds := self._builds(layout)).stat():
                count = pool.submit(partial(_count_copies, layout, *builds)).result()
                stored.save(self._note(layout, builds), _Count(count))

    def problem(self, layout: Layout) -> str | None:
        """Say what the one dataset trains on, if anything."""
        linked = (Build(layout.datasets / name) for name in self.links)
        if any(current_build(build.folder.parent) == build for build in linked):
            return None
        what = f"documents of {some_of(self.corpora)}"
        if not self.corpora:
            try:
                count = stored.load(self._note(layout, self._builds(layout)), _Count).documents
            except (DataprepError, OSError):
                return None
            if not count:
                return None
            what = f"{counted(count, 'document')} with the same text as those"
        return f"{self.trainer} trains on {what} that {self.holder} holds out"

    def _builds(self, layout: Layout) -> tuple[Build, Build]:
        held_out = layout.datasets / self.holder / VALIDATION_FOLDER
        return open_build(layout.datasets / self.trainer), open_build(held_out)

    def _note(self, layout: Layout, builds: tuple[Build, Build]) -> Location:
        return layout.sources / f"{builds[0].id}-{builds[1].id}.json"


def overlap_notes(every: Sequence[Overlap], dataset: str, layout: Layout) -> list[str]:
    """Return the project's one note on all its overlaps, if this dataset has a part in any."""
    if not any(one.problem(layout) for one in every if dataset in (one.trainer, one.holder)):
        return []
    first = next(one for one in every if one.problem(layout))
    more = f", and {counted(len(every) - 1, 'other pair')} of datasets may too" if every[1:] else ""
    return [
        f"validation: {first.problem(layout)}{more}. Set validation: "
        f"{max(one.share for one in every):g} at the top of the project file and in no dataset, "
        f"or give {first.trainer} after: {first.holder}"
    ]


def _count_copies(layout: Layout, training: Build, validation: Build) -> int:
    held_out = TextSet([taken_by(layout, validation)])
    return sum(int(held_out.holds(some).sum()) for some in taken_by(layout, training).hashes())


def overlaps(settings: Settings) -> Iterator[Overlap]:
    datasets = settings.datasets
    corpora = {
        name: [corpus for source in dataset.sources for corpus in settings.corpora_of(source)]
        for name, dataset in datasets.items()
    }
    earlier = {name: settings.earlier_than(name) for name in datasets}
    for trainer, holder in permutations(datasets, 2):
        linked = holder in earlier[trainer] or trainer in earlier[holder]
        if datasets[trainer].validation < (share := datasets[holder].validation) and not linked:
            shared = [corpus for corpus in corpora[trainer] if corpus in corpora[holder]]
            links = [one for one in earlier[trainer] if one.startswith(f"{holder}/")]
            links += [one for one in earlier[holder] if one.startswith(f"{trainer}/")]
            yield Overlap(trainer, holder, share, shared, links)
