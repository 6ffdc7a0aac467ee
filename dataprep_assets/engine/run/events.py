"""The events of an update, and the result that is gathered from them.

A task that has settled is an event too.
"""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, State, Task
from dataprep_assets.engine.plan.survey import Request


@dataclass(frozen=True)
class Planned:
    """A step's tasks before its work."""

    plan: Plan
    request: Request
    """What is asked of this step. A fan-in downstream widens the run's request to all files."""


@dataclass(frozen=True)
class Started:
    """A task that was handed to the workers. The task itself follows once it has settled."""

    task: Task


@dataclass(frozen=True)
class Finished:
    """A step's tasks after its work, including those outside the request."""

    plan: Plan


@dataclass(frozen=True)
class Repairing:
    """Says which damaged file is being made again."""

    note: str


@dataclass(frozen=True)
class Note:
    """Something that the user should know now, not only when the task has ended."""

    text: str


@dataclass(frozen=True)
class Progress:
    """How far a step is, in a unit of its own choice. A total of 0 means that it does not say."""

    done: int = 0
    total: int = 0
    began: float = 0

    @property
    def seconds_left(self) -> float | None:
        if not 0 < self.done < self.total:
            return None
        return (time.monotonic() - self.began) * (self.total - self.done) / self.done


@dataclass(frozen=True)
class RunningTask:
    task: Task
    seconds: float
    progress: Progress
    """The progress of the task's whole step."""
    ended: int
    """How many tasks of the step have ended."""


@dataclass(frozen=True)
class Running:
    """The tasks that are running now, oldest first. This may be ahead of the other events."""

    tasks: Sequence[RunningTask]


Event = Planned | Started | Task | Finished | Repairing | Note


@dataclass
class BuildResult:
    built: list[Task] = field(default_factory=list)
    failed: list[Task] = field(default_factory=list)
    blocked: list[Task] = field(default_factory=list)
    finished: list[Plan] = field(default_factory=list)
    mended: list[str] = field(default_factory=list)
    """A note on each damaged file that was made again."""
    on_note: Callable[[str], None] = lambda text: None

    def watch(self, events: Iterable[Event | Running]) -> Iterator[Event | Running]:
        """Pass the events on, and take note of each."""
        for event in events:
            if isinstance(event, Finished):
                self.finished.append(event.plan)
            elif isinstance(event, Repairing):
                self.mended.append(event.note)
            elif isinstance(event, Note):
                self.on_note(event.text)
            elif isinstance(event, Task):
                if event.failed:
                    self.failed.append(event)
                elif event.state is State.BLOCKED and not event.step.partitioned:
                    self.blocked.append(event)
                elif event.tried:
                    self.built.append(event)
            yield event

    def sort(self, graph: Graph) -> None:
        """Put everything in the graph's order, and keep only the last word on each task."""
        places = {step: place for place, step in enumerate(graph.steps)}
        plans = {plan.step: plan for plan in self.finished}
        self.finished = sorted(plans.values(), key=lambda plan: places[plan.step])
        for tasks in (self.built, self.failed, self.blocked):
            latest = {task.label: task for task in tasks}.values()
            tasks[:] = sorted(latest, key=lambda task: (places[task.step], task.partition or ""))
