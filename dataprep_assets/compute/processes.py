"""A pool of worker processes on this machine.

The standard library's process pool fails every task when one worker dies, cannot say which task
killed it, and re-imports the main module (here, all of Dagster) in each worker. In this pool a
thread owns each process, so a death costs one task one try.
"""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing import Pipe
from typing import Any, TypeVar

from dataprep_assets.compute.cores import usable_cores
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.errors import DataprepError

T = TypeVar("T")

TRIES = 3

# One single-threaded process per core is faster than the libraries' own threads.
_ONE_THREAD = dict.fromkeys(
    ["RAYON_NUM_THREADS", "FASTOKENS_BPE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"
) | {
    "TOKENIZERS_PARALLELISM": "false",
    # Training takes two threads. If they spin for each other, busy cores slow it tenfold.
    "OMP_WAIT_POLICY": "PASSIVE",
}
# Left to adapt, glibc keeps freed buffers of up to 32 MB, in a heap for each thread.
_MALLOC_SETTINGS = {
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(6 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(16 << 20),
}


class _Worker:
    def __init__(self) -> None:
        self.connection, worker_end = Pipe()
        paths = {"PYTHONPATH": _python_path(), "PYTHONSAFEPATH": "1"}
        with worker_end:
            self.process = subprocess.Popen(
                [sys.executable, "-m", "dataprep_assets.compute.worker", str(worker_end.fileno())],
                stdin=subprocess.PIPE,
                stdout=subprocess.DEVNULL,
                pass_fds=[worker_end.fileno()],
                env=_MALLOC_SETTINGS | dict(os.environ) | _ONE_THREAD | paths,
                # Ctrl-C reaches only the driver, which then ends its workers.
                process_group=0,
            )

    def call(self, task: Callable[[], Any], advance: Advance) -> tuple[str, Any]:
        """Run a task and return its outcome, which is ("death", exit status) if the worker dies."""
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


def _python_path() -> str:
    """Return a PYTHONPATH that makes workers import from where the driver does."""
    return os.pathsep.join(map(os.path.abspath, sys.path))


class ProcessPool(Pool):
    """A pool whose workers start when there is work, and end with the pool or with this process."""

    def __init__(self, workers: int | None) -> None:
        super().__init__()
        self._workers = workers or usable_cores()
        self._alone = threading.Lock()
        self._by_thread: dict[int, _Worker] = {}

    @property
    def workers(self) -> int:
        return self._workers

    def narrowed(self, workers: int) -> Pool:
        return self._child(workers, lambda: ProcessPool(min(workers, self.workers)))

    def run_alone(self, task: Callable[[], T], advance: Advance) -> T:
        def in_new_process() -> T:
            self._end_worker()
            try:
                return self._run(task, advance)
            finally:
                self._end_worker()

        # Such tasks take turns, each in a new process whose end frees the memory.
        with self._alone:
            return self._in_turn(in_new_process).result()

    def _interrupt(self) -> None:
        for worker in self._by_thread.values():
            worker.process.kill()

    def close(self) -> None:
        super().close()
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
            self._end_worker()
        cause = f"exit status {value}"
        with suppress(ValueError):
            cause = signal.Signals(-value).name
        hint = " It may have run out of memory: try fewer workers." if cause == "SIGKILL" else ""
        raise DataprepError(f"the worker died {TRIES} times on this task ({cause}).{hint}")

    def _end_worker(self) -> None:
        with self._lock:
            self._require_open()
            if worker := self._by_thread.pop(threading.get_ident(), None):
                worker.release()

    def _worker(self) -> _Worker:
        with self._lock:
            self._require_open()
            if threading.get_ident() not in self._by_thread:
                self._by_thread[threading.get_ident()] = _Worker()
            return self._by_thread[threading.get_ident()]
