"""A pool of worker processes on this machine.

The standard library's process pool fails every task when one worker dies, cannot say which task
killed it, and re-imports the main module (here, all of Dagster) in each worker. In this pool a
thread owns each process, so a worker's death only makes its own task run again.
"""

import signal
import threading
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from functools import partial
from typing import TypeVar

from dataprep_assets.compute.forks import ForkServer, Worker
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.compute.resources import usable_cores
from dataprep_assets.errors import DataprepError

T = TypeVar("T")

TRIES = 3
# A worker that has worked longer may have loaded something else, so a preload does not replace it.
_FRESH_WORKER_SECONDS = 0.5
# Releasing memory replaces a worker that has grown by more than this. A smaller saving is not
# worth loading the worker's models again.
_MAX_GROWTH_BYTES = 100 << 20


class ProcessPool(Pool):
    """A pool whose workers start when there is work, and end with the pool or with this process."""

    def __init__(self, workers: int | None, modules: Sequence[str] = ()) -> None:
        """Set up the pool. The `modules` are imported once for all workers."""
        super().__init__()
        self._workers, self._modules = workers or usable_cores(), modules
        self._alone, self._forking = threading.Lock(), threading.Lock()
        self._servers: list[ForkServer] = []
        self._by_thread: dict[int, Worker] = {}
        self._preloaded: set[Hashable] = set()
        self._to_replace: set[Worker] = set()

    @property
    def workers(self) -> int:
        return self._workers

    def narrowed(self, workers: int) -> Pool:
        return self._child(workers, lambda: ProcessPool(min(workers, self.workers)))

    def preload(self, load: Callable[..., object], *arguments: Hashable) -> None:
        with self._forking:
            with self._lock:
                staying = set(self._by_thread.values()) - self._to_replace
                kept = sum(worker.busy_seconds > _FRESH_WORKER_SECONDS for worker in staying)
            if (load, arguments) not in self._preloaded and self._workers - kept > 1:
                self._preloaded.add((load, arguments))
                self._server().load(partial(load, *arguments))

    def release_memory(self) -> None:
        """Mark the workers that have grown. Each is replaced before its next task."""
        with self._lock:
            workers = self._by_thread.values()
            self._to_replace = {worker for worker in workers if worker.growth() > _MAX_GROWTH_BYTES}

    def run_alone(self, task: Callable[[], T], advance: Advance) -> T:
        def in_new_process() -> T:
            self._end_worker()
            try:
                return self._run(task, advance)
            finally:
                self._end_worker()

        # Such tasks take turns, each in a new process whose end frees the memory.
        with self._alone:
            return self._enqueue(in_new_process).result()

    def _interrupt(self) -> None:
        for server in self._servers:
            server.interrupt()
        for worker in self._by_thread.values():
            worker.kill()

    def close(self) -> None:
        super().close()
        with self._lock:
            while self._by_thread:
                self._by_thread.popitem()[1].end()
            while self._servers:
                self._servers.pop().close()

    def _run(self, task: Callable[[], T], advance: Advance) -> T:
        status = 0
        for _ in range(TRIES):
            outcome, value = self._worker().call(task, advance)
            if outcome == "result":
                result: T = value
                return result
            if outcome == "error":
                raise value
            status = self._end_worker()
        cause = f"exit status {status}"
        with suppress(ValueError):
            cause = signal.Signals(-status).name
        hint = " It may have run out of memory: try fewer workers." if cause == "SIGKILL" else ""
        raise DataprepError(f"the worker died {TRIES} times on this task ({cause}).{hint}")

    def _end_worker(self) -> int:
        """End this thread's worker, if it has one, and return its exit status."""
        with self._lock:
            self._require_open()
            worker = self._by_thread.pop(threading.get_ident(), None)
        return worker.end() if worker else 0

    def _server(self) -> ForkServer:
        with self._lock:
            self._require_open()
            if not self._servers or not self._servers[-1].can_fork:
                self._servers.append(ForkServer(self._modules))
            return self._servers[-1]

    def _worker(self) -> Worker:
        """Return this thread's worker.

        A worker is replaced if `release_memory` marked it, or if it is new and lacks a preload.
        """
        self._require_open()
        worker = self._by_thread.get(threading.get_ident())
        if worker in self._to_replace:
            worker = None
        if worker and worker.busy_seconds > _FRESH_WORKER_SECONDS:
            return worker
        # A new worker waits for a load that is under way, since it would soon repeat it.
        with self._forking:
            if worker and worker.loads == worker.server.loads:
                return worker
            self._end_worker()
            worker = Worker(self._server())
            with self._lock:
                self._by_thread[threading.get_ident()] = worker
                self._require_open()
            return worker
