"""Brings steps up to date. Each task is due as soon as its own inputs are ready.

One thread plans, and decides what starts. Each running task has a further thread, which hands the
work to the pool and waits for it. A task has *settled* when it is in the state that it will end
the run in: it was built, it failed, or the run has nothing to do for it.
"""

import heapq
from collections import deque
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue

from msgspec import structs

from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.waiting import Waiter, waiter
from dataprep_assets.engine.cache.entries import Listings, sharing
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, RunContext, State, Step, Task
from dataprep_assets.engine.plan.history import remember
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import Event, Finished, Note, Planned, Repairing, Started
from dataprep_assets.errors import (
    DamagedError,
    FatalError,
    FileChangedError,
    RefusedError,
    explain,
    traceback_of,
)

_POOL_CHECK_SECONDS = 2


def _attempt(task: Task, run: RunContext) -> Task:
    """Build a task. Return it as failed, unless the error is one that ends the whole run."""
    reported: list[int] = []

    def advance(amount: int) -> None:
        reported.append(amount)
        run.advance(amount)

    waiter.set(Waiter(task.label, run.note))
    try:
        return task.step.build(task, replace(run, advance=advance))
    except (CancelledError, FatalError):
        # Work that is cut off must not be shown as done.
        reported.append(task.size)
        raise
    except DamagedError:
        raise
    except Exception as error:
        if not isinstance(error, FileChangedError):
            # With the disk full the failure cannot be stored, but it must still be reported.
            with suppress(OSError):
                task.cache.save_failure(error)
        failed = task.as_failed(explain(error), refused=isinstance(error, RefusedError))
        return structs.replace(failed, tried=True, traceback=traceback_of(error))
    finally:
        run.advance(max(0, task.size - sum(reported)))


def _attempt_together(attempts: Sequence[tuple[Task, RunContext]]) -> list[Task]:
    """Build some tasks for one file. The first may do the work of all."""
    together = [task for task, _ in attempts]
    return [_attempt(task, replace(run, together=together)) for task, run in attempts]


def _is_finished(earlier: Task, task: Task) -> bool:
    """Return whether an earlier pass already finished and reported this task."""
    if task.current:
        return earlier.current and earlier.data_version == task.data_version
    return earlier.failed and not task.damaged and earlier.cache_entry == task.cache_entry


@dataclass
class _Queue:
    """The due tasks of one step, or of steps that run together or one at a time."""

    low_priority: bool
    """Whether its tasks wait until no task of normal priority is running."""
    due: list[tuple[int, int, str | None, int, Task]] = field(default_factory=list)
    """A heap by step and then by size, largest first, so that the workers finish together."""
    running: int = 0

    def pop(self) -> list[Task]:
        """Take the next task, and those for the same file that run with it."""
        tasks = [first := heapq.heappop(self.due)[-1]]
        while first.step.runs_with and self.due and self.due[0][-1].partition == first.partition:
            tasks.append(heapq.heappop(self.due)[-1])
        return tasks


@dataclass
class _StepRun:
    """The progress of one step that has been planned."""

    plan: Plan
    request: Request
    queue: _Queue
    tasks: dict[str | None, Task]
    unsettled: set[str | None]
    bytes: int
    """The size of the files that the step has built or may yet have to build."""
    waiting: set[str | None] = field(default_factory=set)
    """The partitions whose inputs have not settled."""
    taken: int = 0
    advance: Advance | None = None

    def latest(self) -> Plan:
        tasks = [task for task in self.tasks.values() if task.state is not State.REMOVED]
        return replace(self.plan, tasks=tasks)


class Scheduler:
    def __init__(
        self,
        graph: Graph,
        request: Request,
        run: RunContext,
        threads: ThreadPoolExecutor,
        settled: dict[str, Task],
    ) -> None:
        """Set up one pass. `settled` has the tasks of all passes of the update, by label."""
        self._settled = settled
        self._running: set[Future[list[Task]]] = set()
        self._request, self._threads = request, threads
        steps = request.steps(graph)
        self._needed_whole = set(graph.with_upstream(s for s in steps if not s.partitioned))
        self._inputs = {
            s: [*s.upstream, *(other for other in s.after if other in steps)] for s in steps
        }
        self._followers: dict[Step, list[Step]] = {step: [] for step in steps}
        for step in steps:
            for source in self._inputs[step]:
                self._followers[source].append(step)
        self._order = {step: number for number, step in enumerate(steps)}
        self._queues: dict[object, _Queue] = {}
        self._planned: dict[Step, _StepRun] = {}
        self._finished: dict[Step, Plan] = {}
        self._listings: Listings = {}
        self._events: deque[Event] = deque()
        self._ended: SimpleQueue[Future[list[Task]] | Note] = SimpleQueue()
        self._run = replace(run, note=lambda text: self._ended.put(Note(text)))

    def events(self) -> Iterator[Event]:
        for step, inputs in self._inputs.items():
            if not inputs:
                self._plan(step)
                self._start_quick_of([step])
        # The workers are starting meanwhile. Settings that cannot work fail before any long task.
        for step in self._inputs:
            step.prepare()
        while self._events or len(self._finished) < len(self._inputs):
            if not self._events:
                self._start_slow()
            if not self._events:
                self._wait()
                continue
            yield (event := self._events.popleft())
            if isinstance(event, Planned | Finished):
                for step in self._followers[event.plan.step]:
                    self._plan_or_finish(step)
                self._start_quick_of(self._followers[event.plan.step])

    def _wait(self) -> None:
        """Wait for a task or a note. Meanwhile the pool may grow, and take more tasks."""
        try:
            ended = self._ended.get(timeout=_POOL_CHECK_SECONDS)
        except Empty:
            for queue in self._queues.values():
                self._start_quick(queue)
            return
        if isinstance(ended, Note):
            self._events.append(ended)
        else:
            self._running.remove(ended)
            self._collect(ended.result())

    def last_events(self) -> Iterator[Event]:
        """After `events` has raised, wait for the tasks that are running, and start no others."""
        yield from self._events
        for future in self._running:
            with suppress(DamagedError):
                for task in future.result():
                    self._settled[task.label] = task
                    yield task

    def current_tasks(self) -> list[Task]:
        return [task for progress in self._planned.values() for task in progress.latest().current]

    def _plan_or_finish(self, step: Step) -> None:
        """Plan a step if its inputs allow it, or finish it if its tasks and inputs have ended."""
        unfinished = [source for source in self._inputs[step] if source not in self._finished]
        if not (progress := self._planned.get(step)):
            # Between two per-file steps, a file waits only for itself.
            by_file = (
                step.partitioned and s.partitioned and s in self._planned for s in unfinished
            )
            if all(by_file):
                self._plan(step)
        elif not progress.unsettled and not unfinished and step not in self._finished:
            self._finished[step] = plan = progress.latest()
            step.finish(plan)
            # With the disk full, the failures must still be reported.
            with suppress(OSError):
                remember(plan)
            self._events.append(Finished(plan))

    def _plan(self, step: Step) -> None:
        inputs = self._inputs[step]
        plans = {s: self._finished.get(s) or self._planned[s].latest() for s in inputs}
        with sharing(self._listings):
            plan = step.plan(plans)
        whole = step in self._needed_whole
        request = replace(self._request, partitions=None) if whole else self._request
        tasks = {task.partition: task for task in plan.tasks}
        size = sum(task.size for task in plan.tasks)
        pool = self._run.pool
        queue = self._queues.setdefault(
            step.runs_with or (step.kind.name if step.one_step_at_a_time else step),
            _Queue(low_priority=step.slow and pool.for_entropies() is pool),
        )
        self._planned[step] = progress = _StepRun(plan, request, queue, tasks, set(tasks), size)
        self._events.append(Planned(plan, request))
        for task in plan.tasks:
            if not self._is_ready(step, task.partition):
                progress.waiting.add(task.partition)
            elif step.partitioned and not task.file and request.wants(task):
                # An output is removed before anything starts, as a renamed file may take its name.
                self._settle(_attempt(task, self._run))
            else:
                self._admit(task)
        if not plan.tasks:
            self._plan_or_finish(step)

    def _is_ready(self, step: Step, partition: str | None) -> bool:
        return not any(
            partition in self._planned[source].unsettled for source in self._inputs[step]
        )

    def _admit(self, task: Task) -> None:
        """Queue a task whose inputs have settled, or settle it if there is nothing to do."""
        progress = self._planned[task.step]
        if (earlier := self._settled.get(task.label)) and _is_finished(earlier, task):
            task = earlier
        is_new = task is not earlier and progress.request.wants(task)
        if is_new and progress.taken < progress.request.max_tasks(len(progress.tasks)):
            progress.tasks[task.partition], progress.taken = task, progress.taken + 1
            order = self._order[task.step]
            place = (0 if task.step.runs_with else order, -task.size, task.partition, order)
            heapq.heappush(progress.queue.due, (*place, task))
            return
        progress.bytes -= task.size
        if progress.advance:
            progress.advance(task.size)
        self._settle(task)

    def _start_quick(self, queue: _Queue) -> None:
        if not queue.low_priority:
            self._start_due(queue)

    def _start_quick_of(self, steps: Sequence[Step]) -> None:
        """Start these steps' tasks. All must have been admitted, or some would not run together."""
        for step in steps:
            if progress := self._planned.get(step):
                self._start_quick(progress.queue)

    def _start_slow(self) -> None:
        """Start the slow tasks that are due, unless other work still needs the workers."""
        if all(queue.low_priority or not queue.running for queue in self._queues.values()):
            for queue in self._queues.values():
                self._start_due(queue)

    def _start_due(self, queue: _Queue) -> None:
        # A step queues only enough to keep the workers busy, so other steps soon get their turn.
        while queue.due and queue.running < 2 * self._run.pool.slots():
            attempts = [(task, self._start(task)) for task in queue.pop()]
            queue.running += 1
            self._running.add(future := self._threads.submit(_attempt_together, attempts))
            future.add_done_callback(self._ended.put)

    def _start(self, task: Task) -> RunContext:
        """Report that a task starts, and return what the run lends to it."""
        if task.damaged:
            self._events.append(Repairing(task.reason))
        self._events.append(Started(task))
        if not task.file:
            return self._run
        progress = self._planned[task.step]
        progress.advance = progress.advance or self._run.begin(task.step.name, progress.bytes, "B")
        return replace(self._run, advance=progress.advance, share=task.size / (progress.bytes or 1))

    def _collect(self, tasks: Sequence[Task]) -> None:
        queue = self._planned[tasks[0].step].queue
        queue.running -= 1
        self._start_quick(queue)
        for task in tasks:
            self._settle(task)

    def _settle(self, task: Task) -> None:
        """Report a task, and admit the tasks that were waiting only for it."""
        progress, key = self._planned[task.step], task.partition
        progress.tasks[key] = task
        progress.unsettled.remove(key)
        if progress.request.covers(task) and self._settled.get(task.label) is not task:
            self._events.append(task)
        self._settled[task.label] = task
        for step in self._followers[task.step]:
            follower = self._planned.get(step)
            if follower and key in follower.waiting and self._is_ready(step, key):
                follower.waiting.remove(key)
                inputs = [self._planned[s].tasks[key] for s in self._inputs[step] if s.partitioned]
                replan = follower.plan.replan
                self._admit(replan(inputs) if replan else follower.tasks[key])
        self._start_quick_of(self._followers[task.step])
        if not progress.unsettled:
            self._plan_or_finish(task.step)
