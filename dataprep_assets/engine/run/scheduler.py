"""Brings steps up to date. Each task is due as soon as its own inputs are ready.

One thread plans, and decides what starts. Each running task has a further thread, which hands the
work to the pool and waits for it. A task has *settled* when it is in the state that it will end
the run in: it was built, it failed, or the run has nothing to do for it.
"""

import heapq
from collections import deque
from collections.abc import Iterator
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field, replace
from queue import Empty, SimpleQueue

from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.waiting import Waiter, waiter
from dataprep_assets.engine.cache.entries import Listings, sharing
from dataprep_assets.engine.model.events import Event, Finished, Mending, Note, Planned, Started
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import RunContext, Step
from dataprep_assets.engine.model.task import Plan, State, Task
from dataprep_assets.engine.plan.history import remember
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.released_results import adopt, as_misread, is_released
from dataprep_assets.errors import (
    DamagedError,
    DataprepError,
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
        if is_released(task) and task.step.was_misread(task, run.pool):
            task = as_misread(task)
        elif task.current or _lacks_checksums(task):
            return _upgraded(task, run)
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
        return replace(failed, tried=True, traceback=traceback_of(error))
    finally:
        run.advance(max(0, task.size - sum(reported)))


def _upgraded(task: Task, run: RunContext) -> Task:
    """Give a result of an earlier release what it lacks, without building it again."""
    if is_released(task):
        task = replace(task, cache_entry=task.cache.with_receipt(adopt(task, run.pool)))
    if task.current:
        task.step.upgrade(task, run)
    return task


def _stands(earlier: Task, task: Task) -> bool:
    """Return whether what an earlier pass did with a task needs neither work nor a report now."""
    if task.current:
        return earlier.current and earlier.data_version == task.data_version
    return earlier.failed and not task.damaged and earlier.cache_entry == task.cache_entry


def _lacks_checksums(task: Task) -> bool:
    """Return whether a task needs no work, but has a receipt of the first release."""
    return task.state in (State.CURRENT, State.REFUSED) and is_released(task)


@dataclass
class _Queue:
    """The due tasks of one step, or of all steps of a kind with `one_step_at_a_time`."""

    low_priority: bool
    """Whether its tasks wait until no task of normal priority is running."""
    due: list[tuple[int, int, str | None, Task]] = field(default_factory=list)
    """A heap by step and then by size, largest first, so that the workers finish together."""
    running: int = 0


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
        self._running: set[Future[Task]] = set()
        self._request, self._threads = request, threads
        steps = request.steps(graph)
        self._needed_whole = set(graph.with_upstream(s for s in steps if not s.partitioned))
        self._inputs = {s: [*s.upstream, *(one for one in s.after if one in steps)] for s in steps}
        self._followers: dict[Step, list[Step]] = {step: [] for step in steps}
        for step in steps:
            for one in self._inputs[step]:
                self._followers[one].append(step)
        self._order = {step: number for number, step in enumerate(steps)}
        self._queues: dict[object, _Queue] = {}
        self._planned: dict[Step, _StepRun] = {}
        self._finished: dict[Step, Plan] = {}
        self._listings: Listings = {}
        self._events: deque[Event] = deque()
        self._ended: SimpleQueue[Future[Task] | Note] = SimpleQueue()
        self._run = replace(run, note=lambda text: self._ended.put(Note(text)))

    def events(self) -> Iterator[Event]:
        for step, inputs in self._inputs.items():
            if not inputs:
                self._plan(step)
        # The workers are starting meanwhile. Settings that cannot work fail before any long task.
        for step in self._inputs:
            step.prepare()
        self._require_files()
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
                task = self._settled[future.result().label] = future.result()
                yield task

    def current_tasks(self) -> list[Task]:
        return [task for progress in self._planned.values() for task in progress.latest().current]

    def _require_files(self) -> None:
        keys = {key for progress in self._planned.values() for key in progress.tasks}
        asked = self._request.partitions
        # Without a listing the request fails anyway, with a better reason.
        if asked and None not in keys and keys.isdisjoint(asked):
            raise DataprepError(f'no file has the key "{min(asked)}".')

    def _plan_or_finish(self, step: Step) -> None:
        """Plan a step if its inputs allow it, or finish it if its tasks and inputs have ended."""
        unfinished = [one for one in self._inputs[step] if one not in self._finished]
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
            step.kind.name if step.one_step_at_a_time else step,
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
        self._start_quick(queue)
        if not plan.tasks:
            self._plan_or_finish(step)

    def _is_ready(self, step: Step, partition: str | None) -> bool:
        return not any(partition in self._planned[one].unsettled for one in self._inputs[step])

    def _admit(self, task: Task) -> None:
        """Queue a task whose inputs have settled, or settle it if there is nothing to do."""
        progress = self._planned[task.step]
        if (earlier := self._settled.get(task.label)) and _stands(earlier, task):
            task = earlier
        is_new = task is not earlier and progress.request.wants(task)
        is_new = is_new and progress.taken < progress.request.most_files(len(progress.tasks))
        if is_new or _lacks_checksums(task) or (task.current and task.step.needs_upgrade(task)):
            progress.tasks[task.partition], progress.taken = task, progress.taken + is_new
            place = (self._order[task.step], -task.size, task.partition)
            heapq.heappush(progress.queue.due, (*place, task))
            return
        progress.bytes -= task.size
        if progress.advance:
            progress.advance(task.size)
        self._settle(task)

    def _start_quick(self, queue: _Queue) -> None:
        if not queue.low_priority:
            self._start_due(queue)

    def _start_slow(self) -> None:
        """Start the slow tasks that are due, unless other work still needs the workers."""
        if all(queue.low_priority or not queue.running for queue in self._queues.values()):
            for queue in self._queues.values():
                self._start_due(queue)

    def _start_due(self, queue: _Queue) -> None:
        # A step queues only enough to keep the workers busy, so other steps soon get their turn.
        while queue.due and queue.running < 2 * self._run.pool.slots():
            task, run = heapq.heappop(queue.due)[-1], self._run
            progress = self._planned[task.step]
            if task.file and not _lacks_checksums(task):
                progress.advance = progress.advance or run.begin(
                    task.step.name, progress.bytes, "B"
                )
                run = replace(
                    run, advance=progress.advance, share=task.size / (progress.bytes or 1)
                )
            queue.running += 1
            self._events.extend([Mending(task.reason)] if task.damaged else [])
            self._events.extend([] if task.current or _lacks_checksums(task) else [Started(task)])
            self._running.add(future := self._threads.submit(_attempt, task, run))
            future.add_done_callback(self._ended.put)

    def _collect(self, task: Task) -> None:
        queue = self._planned[task.step].queue
        queue.running -= 1
        self._start_quick(queue)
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
                self._start_quick(follower.queue)
        if not progress.unsettled:
            self._plan_or_finish(task.step)
