"""A step is an asset without Dagster: it plans its tasks, builds them and describes them."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from typing import Any, ClassVar, TypeVar

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.model.findings import Findings
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.task import Plan, State, Task
from dataprep_assets.report.metadata import ADVICE, Check, Metadata, Outcome
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.location import Location

T = TypeVar("T")

OF_PROJECT = ("tokenizer: ", "validation: ")
"""How the warnings start that several steps give alike, and that are shown once."""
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
    runs_with: Hashable | None = None
    """Per-file steps with the same value build their tasks for a file together, in one pass."""
    after: Sequence["Step"] = ()
    """Per-file steps that this one does not need, but waits for if a run builds them too."""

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
        """Return the entry under which the UI draws the asset."""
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
