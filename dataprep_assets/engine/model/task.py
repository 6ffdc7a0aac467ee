"""Tasks and plans: the immutable values that planning returns."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import TYPE_CHECKING, TypeVar

from dataprep_assets.engine.cache.entries import CacheEntry, Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.errors import placed
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage.inputs import InputFile, Listing
from dataprep_assets.storage.reads import read_each

if TYPE_CHECKING:
    from dataprep_assets.engine.model.step import Step

T = TypeVar("T")


class State(StrEnum):
    CURRENT = "current"
    STALE = "stale"
    """The task is out of date, and its inputs are ready."""
    WAITING = "waiting"
    """An input is out of date."""
    CRASHED = "crashed"
    """The task failed in a way that another try might get past."""
    REFUSED = "refused"
    """The task will fail until its input or the settings change."""
    BLOCKED = "blocked"
    """An input failed."""
    REMOVED = "removed"
    """The task's file is gone, and this run removed its output."""


@dataclass(frozen=True, eq=False)
class Task:
    """One partition of an asset, or an asset without partitions, with all that its build needs."""

    step: "Step"
    partition: str | None
    state: State
    reason: str = ""
    """Why the task is not current."""
    cache_entry: CacheEntry | None = None
    """Where the result is or will be. This is None until every input is current."""
    data_version: str = ""
    """What the keys of later tasks are made from, once this task is current."""
    file: InputFile | None = None
    inputs: Sequence["Task"] = field(default=(), repr=False)
    settings: NamedValues = field(default_factory=dict, repr=False)
    own_files: Sequence["Plan"] = field(default=(), repr=False)
    """The hashes of files that the settings name and that are no asset, such as a model's."""
    replaces: Sequence[CacheEntry] = field(default=(), repr=False)
    """The file hashes or the markers that earlier builds of this partition left."""
    tried: bool = False
    """Whether this run worked on the task."""
    traceback: str = field(default="", repr=False)
    """Where the task crashed in this run."""
    damaged: bool = False
    """Whether the task is stale because one of its files is damaged, as the reason says."""

    @property
    def current(self) -> bool:
        return self.state is State.CURRENT

    @property
    def failed(self) -> bool:
        return self.state in (State.CRASHED, State.REFUSED)

    @property
    def blocks_others(self) -> bool:
        return self.failed or self.state is State.BLOCKED

    @property
    def size(self) -> int:
        return self.file.stat.size if self.file else 0

    @property
    def is_bundle(self) -> bool:
        return bool(self.file and self.file.members)

    @property
    def users_files(self) -> list[InputFile]:
        """Return the files that the task reads, except those that this project wrote."""
        own = (file for plan in self.own_files for file in plan.listing.files)
        theirs = [file for file in own if not self.step.layout.root.holds(file.location)]
        return [self.file, *theirs] if self.file else theirs

    @property
    def label(self) -> str:
        return " ".join(filter(None, [self.step.name, self.partition]))

    @property
    def cache(self) -> CacheEntry:
        """Return the cache entry of a task whose inputs are current."""
        assert self.cache_entry
        return self.cache_entry

    def result(self, kind: type[T]) -> T:
        """Read what a finished task returned from its receipt."""
        return self.cache.result(kind)

    def as_current(self, data_version: str) -> "Task":
        return replace(
            self, state=State.CURRENT, reason="", data_version=data_version, damaged=False
        )

    def as_waiting_or_blocked(self) -> "Task":
        """Return the task as blocked or waiting, given that some of its inputs are not current."""
        if failed := [task for task in self.inputs if task.blocks_others]:
            passed_on = failed[0].state is State.BLOCKED and not failed[0].step.partitioned
            names = some_of([task.label for task in failed], 3)
            reason = failed[0].reason if passed_on else f"needs {names}, which failed"
            if self.partition and not passed_on:
                reason = f"needs {failed[0].step.name}, which failed"
            return replace(self, state=State.BLOCKED, reason=reason)
        steps = sorted({task.step.name for task in self.inputs if not task.current})
        return replace(self, state=State.WAITING, reason=f"waits for {some_of(steps)}")

    def as_stale(self, reason: str = "") -> "Task":
        """Return the task as stale, or as failed if a receipt says that its last try failed."""
        if self.cache.refused or self.cache.crashes:
            return self.as_failed(self.cache.failure(), refused=self.cache.refused)
        return replace(self, state=State.STALE, reason=reason)

    def as_damaged(self, outputs: Iterable[str]) -> "Task | None":
        """Return the task as stale, if a file of its result is known to be damaged or missing."""
        entry = self.cache
        if damage := entry.damage():
            return replace(self.as_stale(str(damage)), damaged=True)
        if entry.done and (entry.is_cut or not entry.suffixes >= set(outputs)):
            reason = f"a file of its result, {entry.file('*').shown()}, is damaged or missing"
            return replace(self.as_stale(reason), damaged=True)
        return None

    def as_failed(self, reason: str, *, refused: bool) -> "Task":
        # Receipts hold no path, since files with the same content share them.
        reason = placed(self.file.location.shown(), reason) if self.file else reason
        return replace(self, state=State.REFUSED if refused else State.CRASHED, reason=reason)


def receipts_of(tasks: Sequence[Task]) -> list[Receipt]:
    return read_each(lambda task: task.cache.receipt(), tasks)


def summed(tasks: Sequence[Task], fields: Mapping[str, str]) -> dict[str, int]:
    """Add up the tasks' results. `fields` gives, for each label, the name of the result's field."""
    results = [receipt.result for receipt in receipts_of(tasks)]
    return {name: sum(one[field] for one in results) for name, field in fields.items()}


FilePlanner = Callable[[Sequence[Task]], Task]
"""Returns one file's task, given that file's tasks in the per-file steps upstream."""


@dataclass(frozen=True)
class Plan:
    """A step's tasks."""

    step: "Step"
    tasks: Sequence[Task]
    replan: FilePlanner | None = None
    """Plans one file again when its inputs are ready, without listing the cache again."""
    listing: Listing = field(default_factory=lambda: Listing([]))
    """What was found, for a plan that lists input files."""
    gone: Sequence[Sequence[CacheEntry]] = ()
    """The hashes of each file that such a listing no longer has."""

    @property
    def current(self) -> list[Task]:
        return [task for task in self.tasks if task.current]
