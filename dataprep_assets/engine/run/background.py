"""Runs an update in a background thread, so that the work never waits for whoever records it.

Importing Dagster and opening its instance take over two seconds, and each event takes time too.
"""

import threading
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from queue import Empty, SimpleQueue

from dataprep_assets.compute.pool import Advance
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Begin, Step, Task, no_display
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import Event, Progress, Running, RunningTask, Started
from dataprep_assets.engine.run.update import build_lease, update
from dataprep_assets.storage.retries import cancelling

_RUNNING_SECONDS = 1


@contextmanager
def updating(
    graph: Graph, request: Request, begin: Begin = no_display
) -> Iterator[Iterator[Event | Running]]:
    """Start an update and yield its events, with a `Running` about every second.

    Leaving the block ends the workers and the update.
    """
    activity = Activity(begin)
    queue: SimpleQueue[Event | BaseException | None] = SimpleQueue()

    def produce() -> None:
        try:
            for event in events:
                activity.note(event)
                queue.put(event)
            queue.put(None)
        except BaseException as error:
            queue.put(error)

    def consume() -> Iterator[Event | Running]:
        due = time.monotonic() + _RUNNING_SECONDS
        while True:
            if time.monotonic() >= due:
                yield activity.running()
                due = time.monotonic() + _RUNNING_SECONDS
            try:
                event = queue.get(timeout=max(0, due - time.monotonic()))
            except Empty:
                continue
            if event is None:
                return
            if isinstance(event, BaseException):
                raise event
            yield event

    thread = threading.Thread(target=produce, daemon=True)
    # Whoever records the events reads the cache too, so the lease outlasts the update.
    with build_lease(graph) as scratch, graph.pool() as pool:
        events = update(graph, request, pool, activity.begin, pool.close, scratch)
        # Before its first event the update imports tokenizer libraries. That happens here, since
        # two threads that import the same package can deadlock.
        for event in islice(events, 1):
            queue.put(event)
        thread.start()
        try:
            yield consume()
        finally:
            pool.close()
            with cancelling():
                thread.join()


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
