"""Adds up a per-file asset's figures for its overview, which shows its latest materialization."""

from collections.abc import Sequence
from dataclasses import dataclass

from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Plan, State, Task
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.fingerprint import fingerprint


@dataclass(frozen=True)
class AssetTotals:
    version: str
    values: Metadata

    @classmethod
    def of(cls, tasks: Sequence[Task]) -> "AssetTotals":
        current = [task for task in tasks if task.current]
        whole = len(current) == len(tasks)
        files = len(tasks) if whole else f"{len(current):,} of {len(tasks):,}"
        sums: Metadata = {
            "bundles" if any(t.is_bundle for t in tasks) else "files": files,
            **tasks[0].step.totals(current),
        }
        return cls(_version(tasks), {f"total {name}": value for name, value in sums.items()})

    def with_file(self, task: Task, file_metadata: Metadata) -> Metadata:
        """Return the totals, followed by the name and the metadata of the latest file."""
        return {**self.values, "latest file": file_name(task.partition or ""), **file_metadata}


def _version(tasks: Sequence[Task]) -> str:
    counted = {task.partition or "": task.data_version for task in tasks if task.current}
    return f"{fingerprint(counted)}-{len(tasks)}"


def totals_match(version: str, tasks: Sequence[Task]) -> bool:
    """Return whether totals that were recorded with this version still describe the tasks.

    A new file that fails is ignored: it changes no sum, and a new materialization would hide its
    failure.
    """
    now = _version(tasks)
    all_current = all(task.current for task in tasks)
    return version == now if all_current else version.partition("-")[0] == now.partition("-")[0]


class TotalsTracker:
    """Follows a per-file step's tasks through a run, and gives the totals once they are final."""

    def __init__(self, plan: Plan, request: Request) -> None:
        self._tasks = {task.partition: task for task in plan.tasks}
        self._open = {t.partition for t in plan.tasks if not t.current and request.covers(t)}
        self._totals: AssetTotals | None = None

    def settle(self, task: Task) -> None:
        self._open.discard(task.partition)
        self._tasks[task.partition] = task
        if task.state is State.REMOVED:
            del self._tasks[task.partition]

    def totals(self) -> AssetTotals | None:
        """Return the totals, or None while a task that could change them is unfinished."""
        if not self._open and not self._totals:
            self._totals = AssetTotals.of(list(self._tasks.values()))
        return self._totals
