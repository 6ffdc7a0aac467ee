"""A pool of worker processes on this machine.

The standard library's process pool fails every task when one worker dies, cannot say which task
killed it, and re-imports the main module (here, all of Dagster) in each worker. In this one a
thread owns each process, so a death costs one task one try.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, Self, TypeVar

from dataprep_assets.errors import DataprepError

T = TypeVar("T")
Advance = Callable[[int], None]

TRIES = 3

# One single-threaded process a core is faster than the libraries' own threads.
_ONE_THREAD = dict.fromkeys(
    ["RAYON_NUM_THREADS", "FASTOKENS_BPE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"
) | {"TOKENIZERS_PARALLELISM": "false"}


def every_core() -> int:
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Worker:
    def __init__(self) -> None:
        self.connection, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "dataprep_assets.compute.worker", str(theirs.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=os.environ | _ONE_THREAD | {"PYTHONPATH": _path(), "PYTHONSAFEPATH": "1"},
                # Ctrl-C reaches only the driver, which then ends its workers.
                process_group=0,
            )

    def call(self, task: Callable[[], Any], advance: Advance) -> tuple[str, Any]:
        try:
            self.connection.send(task)
            while (reply := self.connection.recv())[0] == "progress":
                advance(reply[1])
        except (EOFError, OSError):
            return "death", self.process.wait()
        return reply[0], reply[1]

    def release(self) -> None:
        self.process.communicate()
        self.connection.close()


def _path() -> str:
    """Workers import from where the driver does."""
    return os.pathsep.join(map(os.path.abspath, sys.path))


class Pool:
    """Workers start when there is work for them, and end with the pool or with this process."""

    def __init__(self, workers: int) -> None:
        self.workers = workers
        self._threads = ThreadPoolExecutor(workers)
        self._lock = threading.Lock()
        self._by_thread: dict[int, _Worker] = {}
        self._closed = False
        self._narrowed: list[Pool] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def submit(self, task: Callable[[], T], advance: Advance = lambda amount: None) -> Future[T]:
        """Runs a picklable task that is safe to run twice; `advance` hears its progress."""
        with self._lock:
            if self._closed:
                raise CancelledError
            return self._threads.submit(self._run, task, advance)

    def map(
        self, tasks: Iterable[Callable[[], T]], advance: Advance = lambda amount: None
    ) -> list[T]:
        """The results in order. The first failure is raised, once no task is running."""
        futures = [self.submit(task, advance) for task in tasks]
        for future in as_completed(futures):
            if future.exception():
                for other in [other for other in futures if not other.cancel()]:
                    other.exception()
                future.result()
        return [future.result() for future in futures]

    def narrowed(self, workers: int) -> "Pool":
        """Other workers, at most so many, which end with this pool if not before."""
        with self._lock:
            if self._closed:
                raise CancelledError
            self._narrowed.append(Pool(min(workers, self.workers)))
            return self._narrowed[-1]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for worker in self._by_thread.values():
                worker.process.kill()
        for pool in self._narrowed:
            pool.close()
        # Queued tasks are not cancelled but fail one by one, which wakes all who wait for them.
        self._threads.shutdown()
        with self._lock:
            while self._by_thread:
                self._by_thread.popitem()[1].release()

    def _run(self, task: Callable[[], T], advance: Advance) -> T:
        for _ in range(TRIES):
            outcome, value = self._worker().call(task, advance)
            if outcome == "result":
                result: T = value
                return result
            if outcome == "error":
                raise value
            with self._lock:
                if self._closed:
                    raise CancelledError
                self._by_thread.pop(threading.get_ident()).release()
        cause = f"exit status {value}"
        with suppress(ValueError):
            cause = signal.Signals(-value).name
        hint = " It may have run out of memory: try fewer workers." if cause == "SIGKILL" else ""
        raise DataprepError(f"the worker died {TRIES} times on this task ({cause}).{hint}")

    def _worker(self) -> _Worker:
        with self._lock:
            if self._closed:
                raise CancelledError
            if threading.get_ident() not in self._by_thread:
                self._by_thread[threading.get_ident()] = _Worker()
            return self._by_thread[threading.get_ident()]
