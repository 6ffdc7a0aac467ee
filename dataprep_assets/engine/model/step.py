"""Steps, and the immutable tasks and plans that planning them returns.

A step is an asset without Dagster: it plans its tasks, builds them and describes them.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any, ClassVar, TypeVar

from msgspec import Struct, structs

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.cache.entries import CacheEntry, Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.damage import Findings
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.errors import placed
from dataprep_assets.report.metadata import ADVICE, Check, Metadata, Outcome
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.inputs import InputFile, Listing
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.reads import read_each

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


# Looking up a member of an enum takes longer than the rest of the properties that use these.
_CURRENT, _FAILED = State.CURRENT, (State.CRASHED, State.REFUSED)


class Task(Struct, frozen=True, eq=False, weakref=True):
    """One partition of an asset, or an asset without partitions, with all that its build needs.

    Planning makes several for each file, and a struct is far quicker to copy than a dataclass.
    """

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
    inputs: Sequence["Task"] = ()
    settings: NamedValues = {}
    own_files: Sequence["Plan"] = ()
    """The hashes of files that the settings name and that are no asset, such as a model's."""
    replaces: Sequence[CacheEntry] = ()
    """The file hashes or the markers that earlier builds of this partition left."""
    tried: bool = False
    """Whether this run worked on the task."""
    traceback: str = ""
    """Where the task crashed in this run."""
    damaged: bool = False
    """Whether the task is stale because one of its files is damaged, as the reason says."""

    def __repr__(self) -> str:
        return f"Task({self.label}, {self.state})"

    @property
    def current(self) -> bool:
        return self.state is _CURRENT

    @property
    def failed(self) -> bool:
        return self.state in _FAILED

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
        return f"{self.step.name} {self.partition}" if self.partition else self.step.name

    @property
    def cache(self) -> CacheEntry:
        """Return the cache entry of a task whose inputs are current."""
        assert self.cache_entry
        return self.cache_entry

    def result(self, kind: type[T]) -> T:
        """Read what a finished task returned from its receipt."""
        return self.cache.result(kind)

    def as_current(self, data_version: str) -> "Task":
        return structs.replace(
            self, state=_CURRENT, reason="", data_version=data_version, damaged=False
        )

    def as_waiting_or_blocked(self) -> "Task":
        """Return the task as blocked or waiting, given that some of its inputs are not current."""
        if failed := [task for task in self.inputs if task.blocks_others]:
            passed_on = failed[0].state is State.BLOCKED and not failed[0].step.partitioned
            names = some_of([file_name(task.label) for task in failed], 3)
            reason = failed[0].reason if passed_on else f"needs {names}, which failed"
            if self.partition and not passed_on:
                reason = f"needs {failed[0].step.name}, which failed"
            return structs.replace(self, state=State.BLOCKED, reason=reason)
        steps = sorted({task.step.name for task in self.inputs if not task.current})
        return structs.replace(self, state=State.WAITING, reason=f"waits for {some_of(steps)}")

    def as_stale(self, reason: str = "") -> "Task":
        """Return the task as stale, or as failed if a receipt says that its last try failed."""
        if self.cache.sizes and (self.cache.refused or self.cache.crashes):
            return self.as_failed(self.cache.failure(), refused=self.cache.refused)
        return structs.replace(self, state=State.STALE, reason=reason)

    def as_damaged(self, outputs: Iterable[str]) -> "Task | None":
        """Return the task as stale, if a file of its result is known to be damaged or missing."""
        entry = self.cache
        if damage := entry.damage():
            return structs.replace(self.as_stale(str(damage)), damaged=True)
        if entry.done and not entry.is_whole(outputs):
            reason = f"a file of its result, {entry.file('*').shown()}, is damaged or missing"
            return structs.replace(self.as_stale(reason), damaged=True)
        return None

    def as_failed(self, reason: str, *, refused: bool) -> "Task":
        # Receipts hold no path, since files with the same content share them.
        reason = placed(self.file.location.shown(), reason) if self.file else reason
        return structs.replace(
            self, state=State.REFUSED if refused else State.CRASHED, reason=reason
        )


def receipts_of(tasks: Sequence[Task]) -> list[Receipt]:
    return read_each(lambda task: task.cache.receipt(), tasks)


def summed(tasks: Sequence[Task], fields: Mapping[str, str]) -> dict[str, int]:
    """Add up the tasks' results. `fields` gives, for each label, the name of the result's field."""
    results = [receipt.result for receipt in receipts_of(tasks)]
    return {name: sum(result[field] for result in results) for name, field in fields.items()}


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


class ProjectWarning(str):
    """A warning that several steps give alike. It is shown once, without a step's name."""


Plans = Mapping["Step", Plan]
Begin = Callable[[str, int, str], Advance]
"""Starts a progress display from a label, a total and a unit."""


def no_display(label: str, total: int, unit: str) -> Advance:
    return lambda amount: None


@dataclass(frozen=True)
class RunContext:
    """What a run lends to a task."""

    pool: Pool
    scratch: Location
    begin: Begin
    advance: Advance = lambda amount: None
    """Reports the bytes of its file that a per-file task has read."""
    share: float = 1
    """The share of its step's bytes that a per-file task has, and so of the workers."""
    note: Callable[[str], None] = lambda text: None
    """Tells the user something at once."""
    together: Sequence[Task] = ()
    """The tasks for the same file that start with this one. See `Step.runs_with`."""
    _results: dict[Hashable, Future[Any]] = field(default_factory=dict)

    def once(self, key: Hashable, call: Callable[[], T]) -> T:
        """Make the call, unless a task of this run has made it under this key: then share that."""
        mine = Future[T]()
        if self._results.setdefault(key, mine) is mine:
            try:
                mine.set_result(call())
            except BaseException as error:
                mine.set_exception(error)
        result: T = self._results[key].result()
        return result


class Step(ABC):
    """A step never changes after it is made. What one call needs from another is in the task."""

    kind: ClassVar[Kind]
    partitioned: ClassVar[bool]
    lists_files: ClassVar[bool] = False
    """Whether the step finds the input files that the partitions of later steps stand for."""
    follows_inputs: ClassVar[bool] = True
    """If false, the result is made from the inputs once, and stays current when they change."""
    slow: ClassVar[bool] = False
    """Whether a task may hold its workers for hours. Then all other work gets them first."""
    one_step_at_a_time: ClassVar[bool] = False
    """Whether workers load a model or an index for the step. A kind's steps then run in order."""
    keep_builds: int | None = None
    """For a step that keeps its earlier builds, how many stay after each run. None keeps all."""
    runs_with: Hashable | None = None
    """Per-file steps with the same value build their tasks for a file together, in one pass."""
    after: Sequence["Step"] = ()
    """Per-file steps that this one does not need, but waits for if a run builds them too."""
    withheld: Sequence[str] = ()
    """The names of the metadata that the UI must not get."""

    def __init__(self, entry: str, upstream: Sequence["Step"], layout: Layout) -> None:
        self.entry, self.upstream, self.layout = entry, upstream, layout
        for step in upstream:
            if not self.kind.may_follow(step.kind):
                raise TypeError(f"{self.kind.name} does not declare {step.kind.name} as upstream.")

    @property
    def name(self) -> str:
        return f"{self.entry}/{self.kind.name}"

    @property
    def group(self) -> str:
        """Return the entry that the asset is made for. A corpus's leaks are for a dataset."""
        return self.entry

    def prepare(self) -> None:  # noqa: B027
        """Raise for settings that cannot work, before anything is built."""

    @abstractmethod
    def plan(self, plans: Plans) -> Plan:
        """Return every task and its state, from listings, receipts and the plans upstream."""

    def confirm(self, task: Task) -> Task:
        """Look closer at a stale task. This may read its file, and find that it is current."""
        return task

    @abstractmethod
    def build(self, task: Task, run: RunContext) -> Task:
        """Bring a task up to date and return it. Tasks are built concurrently, in threads."""

    def finish(self, plan: Plan) -> None:  # noqa: B027
        """Update what depends on all the tasks together, once they have ended."""

    def shared_files(self) -> list[Location]:
        """Return the cache files besides its results that `gc` must keep, such as a tokenizer."""
        return []

    def published_files(self, task: Task) -> list[CheckedFile]:
        """Return what a task with a receipt has published, with the checksums that it must have."""
        return []

    def read_back(self, plan: Plan, pool: Pool) -> Findings:
        """Check what the step has published that has its checksum in no receipt."""
        return Findings()

    @abstractmethod
    def metadata(self, task: Task) -> Metadata:
        """Return what the UI shows of a current task."""

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        """Return what the UI shows of the current tasks of a per-file step together."""
        return {}

    def failure_metadata(self, task: Task) -> Metadata:
        """Return what the UI shows of a failed task besides its reason."""
        if task.state is State.CRASHED:
            return {ADVICE: "Mend the cause that the reason names, and materialize it again."}
        return {
            ADVICE: "Mend the file or the setting that the reason names. It is then built again."
        }

    def card_rows(self, task: Task) -> Mapping[str, object]:
        """Return the settings that the data card of a dataset built from this step shows."""
        return {}

    def checks(self, plan: Plan, pool: Pool | None = None) -> list[Check]:
        """Run the checks. With a pool, also read the data back."""
        return []

    def warnings(self, plan: Plan) -> list[str]:
        return []

    def outcome(self, plan: Plan) -> Outcome | None:
        """Say what users get from the step and where it is, if any of its tasks is current."""
        return None
