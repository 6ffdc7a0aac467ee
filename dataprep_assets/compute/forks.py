"""The driver's side of the fork server, and of each worker that it forks."""

import os
import re
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from multiprocessing.reduction import send_handle
from pathlib import Path
from typing import Any

import psutil

from dataprep_assets.compute.pool import Advance
from dataprep_assets.compute.waiting import waiting_for
from dataprep_assets.compute.worker import DUMP_STACK, USERS_CODE, stack_file

# One single-threaded process per core is faster than the libraries' own threads.
_ONE_THREAD = dict.fromkeys(
    ["RAYON_NUM_THREADS", "FASTOKENS_BPE_THREADS", "OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], "1"
) | {
    "TOKENIZERS_PARALLELISM": "false",
    # Training takes two threads. If they spin for each other, busy cores slow it tenfold.
    "OMP_WAIT_POLICY": "PASSIVE",
}
# A user's function may depend on the order of a set. Dask's workers use the same hash seed.
_FOR_FUNCTIONS = {"PYTHONHASHSEED": "6640", "PYTHONUNBUFFERED": "1"}
_STDERR, _DUMP_SECONDS = 2, 0.2
_MALLOC_SETTINGS = {
    # Huge pages avoid most page faults, which took a tenth of a build's time.
    "GLIBC_TUNABLES": "glibc.malloc.hugetlb=1",
    # By default glibc keeps freed buffers of up to 32 MB, in a heap for each thread.
    "MALLOC_ARENA_MAX": "1",
    "MALLOC_MMAP_THRESHOLD_": str(6 << 20),
    "MALLOC_TRIM_THRESHOLD_": str(16 << 20),
}


class ForkServer:
    def __init__(self, modules: Sequence[str]) -> None:
        self._connection, own_end = Pipe()
        self._lock = threading.Lock()
        self.can_fork = True
        self.loads = 0
        """How many times the server has loaded something."""
        # Workers import from where the driver does.
        paths = os.pathsep.join(map(os.path.abspath, sys.path))
        # Workers are killed and cannot clean up, so their temporary files go into this folder.
        self.folder = tempfile.mkdtemp(prefix="dataprep-workers-")
        server_env = {"PYTHONPATH": paths, "PYTHONSAFEPATH": "1", "TMPDIR": self.folder}
        with own_end:
            module = ["-m", "dataprep_assets.compute.fork_server"]
            self._process = subprocess.Popen(
                [sys.executable, *module, str(own_end.fileno()), self.folder, *modules],
                stdin=subprocess.PIPE,
                # What a user's function prints is shown, but must not get into --json's output.
                stdout=_STDERR,
                pass_fds=[own_end.fileno()],
                env=_MALLOC_SETTINGS | dict(os.environ) | _ONE_THREAD | _FOR_FUNCTIONS | server_env,
                # Ctrl-C reaches only the driver, which then ends its workers.
                process_group=0,
            )

    def _ask(self, *request: object, handle: Connection | None = None) -> Any:
        """Return the server's answer, or None if the server has died."""
        with self._lock, waiting_for(self._describe):
            try:
                self._connection.send(request)
                if handle:
                    send_handle(self._connection, handle.fileno(), self._process.pid)
                return self._connection.recv()
            except BaseException as error:
                # A late answer would be mistaken for the answer to the next request.
                self.can_fork = False
                self._process.kill()
                if isinstance(error, EOFError | OSError):
                    return None
                raise

    def _describe(self) -> str:
        return _describe("the process that starts the workers", self._process.pid)

    def load(self, task: Callable[[], object]) -> None:
        """Run a task in the server. Workers that are forked later have what it leaves in memory."""
        self.can_fork = bool(self._ask("load", task))
        if self.can_fork:
            self.loads += 1

    def fork(self, connection: Connection) -> psutil.Process | None:
        with suppress(psutil.NoSuchProcess):
            if pid := self._ask("fork", handle=connection):
                return psutil.Process(pid)
        return None

    def wait_for(self, worker: psutil.Process | None) -> int:
        """Return a worker's exit status. If the server has died, only its own status is known."""
        status = self._ask("wait", worker.pid) if worker else None
        return self._process.wait() if status is None else int(status)

    def interrupt(self) -> None:
        """End the server if it is busy. Otherwise it stays to collect its workers' statuses."""
        self._process.send_signal(signal.SIGKILL if self._lock.locked() else signal.SIGCONT)

    def close(self) -> None:
        self._process.kill()
        self._process.communicate()
        self._connection.close()
        shutil.rmtree(self.folder, ignore_errors=True)


def _describe(role: str, pid: int) -> str:
    with suppress(psutil.NoSuchProcess):
        if psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
            return f"{role} (process {pid}), which is stopped. `kill -CONT {pid}` lets it go on"
    return f"{role} (process {pid})"


class Worker:
    def __init__(self, server: ForkServer) -> None:
        self.server, self.loads, self.busy_seconds = server, server.loads, 0.0
        self._connection, own_end = Pipe()
        with own_end:
            self._process = server.fork(own_end)
        self._first_bytes = self._private_bytes()

    def _private_bytes(self) -> int:
        """Return the resident memory without mapped files, such as a model that workers share."""
        with suppress(psutil.NoSuchProcess):
            if self._process:
                memory = self._process.memory_info()
                return int(memory.rss - memory.shared)
        return 0

    def growth(self) -> int:
        """Return how many more bytes of memory the worker holds than when it was forked."""
        return self._private_bytes() - self._first_bytes

    def call(self, task: Callable[[], Any], advance: Advance) -> tuple[str, Any]:
        """Run a task and return its outcome, which is ("death", None) if the worker dies."""
        started = time.monotonic()
        try:
            with waiting_for(self._describe) as wait:
                self._connection.send(task)
                while (reply := self._connection.recv())[0] == "progress":
                    wait.reset()
                    advance(reply[1])
        except (EOFError, OSError):
            return "death", None
        self.busy_seconds += time.monotonic() - started
        return reply[0], reply[1]

    def _describe(self) -> str:
        """Describe the worker, and what its stack shows it to be doing."""
        if not self._process:
            return "a worker"
        pid, stack = self._process.pid, ""
        with suppress(OSError, psutil.NoSuchProcess):
            os.truncate(file := stack_file(self.server.folder, pid), 0)
            self._process.send_signal(DUMP_STACK)
            time.sleep(_DUMP_SECONDS)
            stack = Path(file).read_text(errors="replace")
        worker = _describe("a worker", pid)
        if frame := re.search(rf'{USERS_CODE}[^"]*/([^"]+)", line (\d+) in (\S+)', stack):
            return f"{worker}, which is in {frame[3]}, at {frame[1]}:{frame[2]}"
        return f"{worker}, which is compiling the cleaning rules" if "/numba/" in stack else worker

    def kill(self) -> None:
        if self._process:
            with suppress(psutil.NoSuchProcess):
                self._process.kill()

    def end(self) -> int:
        """End the process, and return its exit status."""
        self.kill()
        self._connection.close()
        return self.server.wait_for(self._process)
