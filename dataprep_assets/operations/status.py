"""Finds the state of each asset, why it is so, and what is stored."""

import math
from collections.abc import Collection
from dataclasses import dataclass
from datetime import datetime
from functools import partial

from dataprep_assets.engine.maintain.removed import removed_entries
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plans, Task
from dataprep_assets.engine.plan.repair import Repair
from dataprep_assets.engine.plan.status import SHOWN_AS, reasons_of, state_of
from dataprep_assets.engine.plan.survey import Request, survey, tasks_of
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.operations.results import TaskState, listed, note_lines, outline, states_of
from dataprep_assets.shards.builds.pins import stored_builds
from dataprep_assets.shards.step import Shards


@dataclass(frozen=True)
class AssetStatus:
    asset: str
    state: str
    """The state in words, as in "7 current, 1 failed"."""
    why: str


@dataclass(frozen=True)
class BuildStatus:
    dataset: str
    build: str
    bytes: int
    current: bool
    pinned: bool
    published: datetime


@dataclass(frozen=True)
class RemovedEntry:
    """The output that an entry has left since it was removed from the project."""

    entry: str
    bytes: int
    files: int


@dataclass(frozen=True, repr=False)
class Status:
    current: tuple[TaskState, ...]
    stale: tuple[TaskState, ...]
    failed: tuple[TaskState, ...]
    blocked: tuple[TaskState, ...]
    assets: tuple[AssetStatus, ...]
    builds: tuple[BuildStatus, ...]
    removed: tuple[RemovedEntry, ...]
    notes: tuple[str, ...]
    failures: tuple[str, ...]
    """A line for each distinct failure."""

    @property
    def up_to_date(self) -> bool:
        return not (self.stale or self.failed or self.blocked)

    def __repr__(self) -> str:
        lines = [f"{a.asset}: {a.state}" + (f" ({a.why})" if a.why else "") for a in self.assets]
        title = f"Status: {'up to date' if self.up_to_date else 'not up to date'}"
        return outline(title, [*lines, *self.notes, *self.failures])


def status_of(graph: Graph, names: Collection[str], confirm_seconds: float = math.inf) -> Status:
    """Return the status. Files that were touched are hashed, for about `confirm_seconds` in all."""
    return Repair(graph).retry(partial(_status, graph, names, confirm_seconds))


def _status(graph: Graph, names: Collection[str], confirm_seconds: float) -> Status:
    plans = survey(graph, Request(names), confirm_seconds)
    by_state: dict[str, list[Task]] = {name: [] for name in SHOWN_AS.values()}
    for task in tasks_of(plans):
        by_state[SHOWN_AS[task.state]].append(task)
    entries = list(dict.fromkeys(step.entry for step in plans))
    assets, notes = [], list[str]()
    for plan in sorted(plans.values(), key=lambda plan: entries.index(plan.step.entry)):
        why = reasons_of(plan.tasks, failed="see below")
        assets.append(AssetStatus(plan.step.name, state_of(plan.tasks), why))
        notes += note_lines(plan, notes)
    removed = {} if names else removed_entries(graph)
    return Status(
        **{state: states_of(tasks) for state, tasks in by_state.items()},
        assets=tuple(assets),
        builds=_builds(graph, plans),
        removed=tuple(RemovedEntry(name, sum(f.values()), len(f)) for name, f in removed.items()),
        notes=tuple(notes),
        failures=tuple(listed("failed", by_state["failed"])),
    )


def _builds(graph: Graph, plans: Plans) -> tuple[BuildStatus, ...]:
    folders = [step.folder for step in plans if isinstance(step, Shards)]
    # `after` may name a build of a dataset that is no longer in the project.
    mixes = (step for step in plans if isinstance(step, MixtureStep))
    named = (name.partition("/")[0] for mix in mixes for name in mix.earlier_names)
    folders += [graph.layout.datasets / name for name in named]
    return tuple(
        BuildStatus(
            graph.layout.path_of(stored.build.folder.parent).removeprefix("datasets/"),
            stored.build.id,
            stored.size,
            stored.current,
            stored.pinned,
            datetime.fromtimestamp(stored.published).astimezone(),
        )
        for folder in dict.fromkeys(folders)
        for stored in stored_builds(folder)
    )
