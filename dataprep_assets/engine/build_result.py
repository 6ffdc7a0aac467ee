"""Gathers what an update did from its events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dataprep_assets.engine.activity import Running
from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.scheduler import Event, Finished
from dataprep_assets.engine.task import Plan, State, Task


@dataclass
class BuildResult:
    built: list[Task] = field(default_factory=list)
    failed: list[Task] = field(default_factory=list)
    blocked: list[Task] = field(default_factory=list)
    finished: list[Plan] = field(default_factory=list)

    def watch(self, events: Iterable[Event | Running]) -> Iterator[Event | Running]:
        """Pass the events on, and take note of each."""
        for event in events:
            if isinstance(event, Finished):
                self.finished.append(event.plan)
            elif isinstance(event, Task):
                if event.failed:
                    self.failed.append(event)
                elif event.state is State.BLOCKED and not event.step.partitioned:
                    self.blocked.append(event)
                elif event.tried:
                    self.built.append(event)
            yield event

    def sort(self, graph: Graph) -> None:
        """Put everything in the graph's order, in place of the order in which it ended."""
        places = {step: place for place, step in enumerate(graph.steps)}
        self.finished.sort(key=lambda plan: places[plan.step])
        for tasks in (self.built, self.failed, self.blocked):
            tasks.sort(key=lambda task: (places[task.step], task.partition or ""))
