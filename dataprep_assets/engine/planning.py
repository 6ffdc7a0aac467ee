"""What is out of date, and which of it a run takes on."""

import time
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from dataprep_assets.engine.step import State, Step, Task
from dataprep_assets.graph import Graph

CRASH_TRIES = 3


@dataclass(frozen=True)
class Request:
    names: Collection[str] = ()
    """Entries or assets; everything by default. What they depend on is included."""
    partitions: Collection[str] | None = None
    """Only these files, unless something named needs them all."""
    unattended: bool = False
    """Nobody asked for this run, so it gives up on a file that keeps crashing."""
    settle_seconds: float = 0
    max_files: int | None = None

    def steps(self, graph: Graph) -> list[Step]:
        return graph.with_upstream(graph.named(self.names))

    def covers(self, item: Task) -> bool:
        return (
            self.partitions is None or item.partition is None or item.partition in self.partitions
        )

    def is_unsettled(self, item: Task) -> bool:
        changed = item.file.stat.changed if item.file else item.changed
        return abs(time.time() - changed) < self.settle_seconds

    def takes(self, items: Sequence[Task]) -> list[Task]:
        return [item for item in items if self._wants(item)][: self.max_files]

    def _wants(self, item: Task) -> bool:
        if not item.work or not self.covers(item) or self.is_unsettled(item):
            return False
        if item.state is State.CRASHED:
            return not self.unattended or item.marks.crashes < CRASH_TRIES
        if item.state is State.REFUSED:
            # Asking for a file by name is the way to have it read once more.
            return self.partitions is not None and item.marks.refused
        return item.state is State.STALE


def survey(graph: Graph, request: Request, confirm_seconds: float) -> dict[Step, list[Task]]:
    """The state of every item, with no work done.

    A file whose times changed but not its size is read, to tell a touch from an edit, for up to
    about `confirm_seconds` in all. No other file is opened.
    """
    known: dict[Step, list[Task]] = {}
    deadline = time.monotonic() + confirm_seconds
    for step in request.steps(graph):
        known[step] = [
            step.confirm(item) if _worth_confirming(item, request, deadline) else item
            for item in step.survey(known)
        ]
    return known


def _worth_confirming(item: Task, request: Request, deadline: float) -> bool:
    if item.state is not State.STALE or not item.file or request.is_unsettled(item):
        return False
    slow_bytes_a_second = 100e6
    return time.monotonic() + item.file.stat.size / slow_bytes_a_second < deadline
