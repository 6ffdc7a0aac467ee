"""A project's steps in the order of their dependencies, and where they run."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from dataprep_assets.compute.cluster import DaskPool
from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Step
from dataprep_assets.errors import SettingsError
from dataprep_assets.project.settings import ComputeSettings
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class Graph:
    layout: Layout
    steps: list[Step]
    """Every step comes after those that it depends on."""
    compute: ComputeSettings
    groups: Mapping[str, Sequence[str]]
    """The corpora of each group."""
    forget_tokenizers: Callable[[], None] = lambda: None
    """Makes the steps look their tokenizers up again, after one was found damaged."""
    inputs_in_output: Callable[[], Sequence[Location]] = tuple
    """Returns the files and folders inside the output folder that the project reads."""

    upgrade: Callable[["Graph"], None] = lambda graph: None
    """Brings the output folder to today's format. This is called before any step is planned."""

    def reads(self, place: Location) -> bool:
        """Return whether an entry may read this file or folder of the output, or a part of it."""
        return any(map(place.overlaps, self.inputs_in_output()))

    def with_workers(self, workers: int | None) -> "Graph":
        changed = {"workers": workers or self.compute.workers}
        return replace(self, compute=self.compute.model_copy(update=changed))

    def pool(self) -> Pool:
        given = self.compute
        if given.dask:
            return DaskPool(given.dask, given.workers, given.entropy_resources)
        return ProcessPool(given.workers, sorted({type(step).__module__ for step in self.steps}))

    def named(self, names: Collection[str]) -> list[Step]:
        """Return the steps of these entries, groups or assets, or all if no name is given."""
        names = [member for name in names for member in self.groups.get(name, [name])]
        valid = [name for step in self.steps for name in (step.entry, step.name)]
        for name in names:
            if name not in valid:
                raise SettingsError(f'The project has no "{name}". {did_you_mean(name, valid)}')
        return [s for s in self.steps if not names or s.entry in names or s.name in names]

    def with_upstream(self, steps: Iterable[Step]) -> list[Step]:
        needed = set(steps)
        for step in reversed(self.steps):
            if step in needed:
                needed.update(step.upstream)
        return [step for step in self.steps if step in needed]
