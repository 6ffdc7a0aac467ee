"""Keeps track of what an update is working on, for whoever reports on it from another thread."""

import threading
import time
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from dataprep_assets.compute.pool import Advance
from dataprep_assets.engine.model.events import Event, Started
from dataprep_assets.engine.model.step import Begin, Step
from dataprep_assets.engine.model.task import Task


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


class Activity:
    def __init__(self, display: Begin) -> None:
        """Track an update, and pass its progress on to `display`."""
        self._display, self._lock = display, threading.Lock()
        self._started: dict[str, tuple[Task, float]] = {}
        self._progress: dict[str, Progress] = {}
        self._ended: Counter[Step] = Counter()

    def note(self, event: Event) -> None:
        with self._lock:
            if isinstance(event, Started):
                self._started[event.task.label] = (event.task, time.monotonic())
            elif isinstance(event, Task) and event.label in self._started:
                del self._started[event.label]
                self._ended[event.step] += 1

    def begin(self, label: str, total: int, unit: str) -> Advance:
        """Start counting the progress of the step that has this name."""
        show = self._display(label, total, unit)
        self._progress[label] = Progress(0, total, time.monotonic())

        def advance(amount: int) -> None:
            with self._lock:
                before = self._progress[label]
                self._progress[label] = Progress(before.done + amount, total, before.began)
            show(amount)

        return advance

    def running(self) -> Running:
        now, unknown = time.monotonic(), Progress()
        with self._lock:
            return Running(
                [
                    RunningTask(
                        task,
                        now - since,
                        self._progress.get(task.step.name, unknown),
                        self._ended[task.step],
                    )
                    for task, since in self._started.values()
                ]
            )
