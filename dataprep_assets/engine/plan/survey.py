"""Finds what is out of date, and decides which of it a run takes on."""

import time
from collections.abc import Collection
from contextvars import copy_context
from dataclasses import dataclass, replace

from dataprep_assets.engine.cache.entries import Listings, sharing
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, State, Step, Task
from dataprep_assets.engine.plan.history import explained
from dataprep_assets.engine.plan.repair import Repair
from dataprep_assets.storage.retries import fail_fast

CRASH_TRIES = 3
_SLOW_BYTES_A_SECOND = 100e6


@dataclass(frozen=True)
class Request:
    names: Collection[str] = ()
    """The entries or assets to build, with all that they depend on. The default is everything."""
    partitions: Collection[str] | None = None
    """The only files to build, unless a step without partitions needs them all."""
    unattended: bool = False
    """Whether nobody asked for the run. It then gives up on a file that keeps crashing."""
    settle_seconds: float = 0
    max_files: int | None = None

    def steps(self, graph: Graph) -> list[Step]:
        return graph.with_upstream(graph.named(self.names))

    def max_tasks(self, files: int) -> int:
        """Return how many tasks the run may take on, of a step with this many files."""
        # Each run plans all files, so a large corpus in runs of 500 would take quadratic time.
        return self.max_files or (max(500, -(-files // 5)) if self.unattended else files)

    def covers(self, task: Task) -> bool:
        return (
            self.partitions is None or task.partition is None or task.partition in self.partitions
        )

    def is_unsettled(self, task: Task) -> bool:
        """Return whether a file of the task changed so lately that it may still be changing."""
        times = (file.stat.changed for file in task.users_files)
        return any(abs(time.time() - changed) < self.settle_seconds for changed in times)

    def wants(self, task: Task) -> bool:
        """Return whether the run should build this task now."""
        if task.current or not task.cache_entry or not self.covers(task) or self.is_unsettled(task):
            return False
        if task.state is State.CRASHED:
            return not self.unattended or task.cache.crashes < CRASH_TRIES
        if task.state is State.REFUSED:
            # Asking for a file by name is the way to have it read once more.
            return self.partitions is not None and task.cache.refused
        return task.state is State.STALE


def survey(
    graph: Graph, request: Request, confirm_seconds: float, repair: Repair | None = None
) -> dict[Step, Plan]:
    """Return the plan of every requested step, and build nothing.

    A file whose times changed but whose size did not is read, to tell a touch from an edit, for
    about `confirm_seconds` in all. No other input file is opened.
    """
    deadline = time.monotonic() + confirm_seconds

    def confirmed(task: Task) -> Task:
        if task.state is not State.STALE or request.is_unsettled(task):
            return task
        in_time = time.monotonic() + task.size / _SLOW_BYTES_A_SECOND < deadline
        return task.step.confirm(task) if in_time else task

    def look() -> dict[Step, Plan]:
        graph.upgrade(graph)
        plans: dict[Step, Plan] = {}
        listings: Listings = {}
        for step in request.steps(graph):
            with sharing(listings):
                plan = step.plan(plans)
            plans[step] = explained(replace(plan, tasks=list(map(confirmed, plan.tasks))))
        return plans

    def look_quickly() -> dict[Step, Plan]:
        fail_fast.set(True)
        return (repair or Repair(graph)).retry(look)

    return copy_context().run(look_quickly)


def tasks_of(plans: dict[Step, Plan]) -> list[Task]:
    return [task for plan in plans.values() for task in plan.tasks]
