"""Adds up a per-file asset's figures for its overview, which shows its latest materialization."""

from collections.abc import Sequence
from dataclasses import dataclass

from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.engine.model.task import Plan, State, Task
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.fingerprint import fingerprint


@dataclass(frozen=True)
class Totals:
    version: str
    values: Metadata

    @classmethod
    def of(cls, tasks: Sequence[Task]) -> "Totals":
        current = [task for task in tasks if task.current]
        whole = len(current) == len(tasks)
        files = len(tasks) if whole else f"{len(current):,} of {len(tasks):,}"
        sums: Metadata = {
            "bundles" if any(t.is_bundle for t in tasks) else "files": files,
            **tasks[0].step.totals(current),
        }
        return cls(_version(tasks), {f"total {name}": one for name, one in sums.items()})

    def beside(self, task: Task, own: Metadata) -> Metadata:
        """Return the totals, followed by the name and the metadata of one file."""
        return {**self.values, "the rest is of the file": file_name(task.partition or ""), **own}


def _version(tasks: Sequence[Task]) -> str:
    counted = {task.partition or "": task.data_version for task in tasks if task.current}
    return f"{fingerprint(counted)}-{len(tasks)}"


def is_same(version: str, tasks: Sequence[Task]) -> bool:
    """Return whether totals of this version are those of the tasks.

    A new file that fails changes no sum, and a materialization would hide its failure.
    """
    now = _version(tasks)
    all_current = all(task.current for task in tasks)
    return version == now if all_current else version.partition("-")[0] == now.partition("-")[0]


class Tally:
    """Follows the tasks of a per-file step through a run, to tell which event gets the totals."""

    def __init__(self, plan: Plan, request: Request) -> None:
        self._tasks = {task.partition: task for task in plan.tasks}
        self._open = {t.partition for t in plan.tasks if not t.current and request.covers(t)}
        self._totals: Totals | None = None

    def settle(self, task: Task) -> None:
        self._open.discard(task.partition)
        self._tasks[task.partition] = task
        if task.state is State.REMOVED:
            del self._tasks[task.partition]

    def totals(self) -> Totals | None:
        """Return the totals, once no task is left that could change them."""
        if not self._open and not self._totals:
            self._totals = Totals.of(list(self._tasks.values()))
        return self._totals
