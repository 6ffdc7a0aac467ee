"""What an update did, gathered from its events."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

from dataprep_assets.engine.scheduler import Event, Finished
from dataprep_assets.engine.step import State, Task


@dataclass
class Report:
    built: list[Task] = field(default_factory=list)
    failed: list[Task] = field(default_factory=list)
    blocked: list[Task] = field(default_factory=list)
    finished: list[Finished] = field(default_factory=list)

    def watch(self, events: Iterable[Event]) -> Iterator[Event]:
        for event in events:
            if isinstance(event, Finished):
                self.finished.append(event)
            elif isinstance(event, Task):
                if event.failed:
                    self.failed.append(event)
                elif event.state is State.BLOCKED and not event.step.partitioned:
                    self.blocked.append(event)
                elif event.tried:
                    self.built.append(event)
            yield event
