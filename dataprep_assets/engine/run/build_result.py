"""Gathers what an update did from its events."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field

from dataprep_assets.engine.model.events import Event, Finished, Mending, Note
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.task import Plan, State, Task
from dataprep_assets.engine.run.activity import Running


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
            elif isinstance(event, Mending):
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
