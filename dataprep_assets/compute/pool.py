"""The one way to run tasks: in processes on this machine, or on a Dask cluster."""

import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, as_completed
from contextvars import copy_context
from functools import partial
from typing import Self, TypeVar

T = TypeVar("T")
Advance = Callable[[int], None]
GPU_WORKERS = 2
"""The workers that share a GPU. While one reads and writes, the other keeps it busy."""


class Pool(ABC):
    """A pool of workers. A driver thread waits for each running task, and other tasks queue."""

    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._threads: ThreadPoolExecutor | None = None
        self._closed = False
        self._children: dict[object, Pool] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    @abstractmethod
    def workers(self) -> int:
        """Return how many tasks run at once."""

    @abstractmethod
    def _run(self, task: Callable[[], T], advance: Advance) -> T: ...

    @abstractmethod
    def _interrupt(self) -> None:
        """Make every call of `_run` end."""

    @abstractmethod
    def narrowed(self, workers: int) -> "Pool":
        """Return a pool with at most this many workers, for tasks that need much memory."""

    def for_entropies(self) -> "Pool":
        """Return the workers that run entropy models. A cluster may have its own for that."""
        return self

    def preload(self, load: Callable[..., object], *arguments: Hashable) -> None:  # noqa: B027
        """Call a cached function once for all workers, if they can share what it leaves in memory.

        This only saves time, so the tasks must still call the function themselves.
        """

    def release_memory(self) -> None:  # noqa: B027
        """Let later tasks start without what earlier ones left in the workers' memory, if possible.

        A tokenizer's cache of words, for example, would otherwise add to the shuffle's peak.
        """

    def run_alone(self, task: Callable[[], T], advance: Advance) -> T:
        """Run a task that needs much of a machine's or a GPU's memory, and return its result."""
        return self.submit(task, advance).result()

    def require_visible(self, exists: Callable[[], object], folder: str) -> None:  # noqa: B027
        """Make workers on other machines prove, by calling `exists`, that they see `folder`."""

    def near_data(self, task: Callable[[], T]) -> T:
        """Run a short task that moves data, without queueing behind other tasks."""
        return task()

    def slots(self) -> int:
        """Return how many tasks are handed to the workers at once."""
        return self.workers

    def _max_slots(self) -> int:
        """Return the largest value that `slots` can have."""
        return self.slots()

    def _require_open(self) -> None:
        if self._closed:
            raise CancelledError

    def _child(self, name: object, make: Callable[[], "Pool"]) -> "Pool":
        """Return the child pool of this name. It is made on first use, and closes with this one."""
        with self._lock:
            self._require_open()
            if name not in self._children:
                self._children[name] = make()
            return self._children[name]

    def submit(self, task: Callable[[], T], advance: Advance = lambda amount: None) -> Future[T]:
        """Start a picklable task that is safe to run twice. `advance` receives its progress."""
        return self._enqueue(partial(self._run, task, advance))

    def _enqueue(self, call: Callable[[], T]) -> Future[T]:
        with self._lock:
            self._require_open()
            self._threads = self._threads or ThreadPoolExecutor(self._max_slots())
            return self._threads.submit(copy_context().run, call)

    def map(
        self, tasks: Iterable[Callable[[], T]], advance: Advance = lambda amount: None
    ) -> list[T]:
        """Run tasks and return their results in order.

        After a failure, cancel the queued tasks, wait for the running ones, and raise it.
        """
        futures = [self.submit(task, advance) for task in tasks]
        for future in as_completed(futures):
            if future.exception():
                for other in [other for other in futures if not other.cancel()]:
                    other.exception()
                future.result()
        return [future.result() for future in futures]

    def close(self) -> None:
        with self._lock:
            self._closed = True
            self._interrupt()
        for child in self._children.values():
            child.close()
        # Queued tasks are not cancelled but fail one by one, which wakes every waiting thread.
        if self._threads:
            self._threads.shutdown()
