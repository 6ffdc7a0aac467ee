"""A pool on an existing Dask cluster. Tasks read and write shared storage, and return counts."""

import logging
import math
import pickle
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from dataprep_assets.compute import cluster_worker
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.compute.waiting import waiting_for
from dataprep_assets.errors import DataprepError, FatalError, SettingsError, explain

T = TypeVar("T")

CONNECT_SECONDS = 5
WORKER_SECONDS = 60
# A cluster that scales by the length of its queue needs this many waiting tasks to grow.
_MIN_SLOTS, _MAX_SLOTS = 64, 4096
_COUNT_SECONDS = 2


@dataclass(frozen=True)
class _RunOnUnpickling:
    """A call that unpickling makes, so the scheduler sees only bytes and needs none of our code."""

    arguments: tuple[str, bytes, bytes]

    def __reduce__(self) -> tuple[Any, ...]:
        return cluster_worker.run, self.arguments


class _Connection:
    """A Dask client that connects on first use, so a build with nothing to do needs no cluster."""

    def __init__(self, address: str) -> None:
        self.address, self.visibility = address, pickle.dumps(None)
        self._lock = threading.Lock()
        self._client: Any = None
        self._error: DataprepError | None = None

    @property
    def client(self) -> Any:
        with self._lock:
            if not self._client and not self._error:
                try:
                    self._connect()
                except DataprepError as error:
                    self._error = error
            if self._error:
                raise self._error
            return self._client

    def _connect(self) -> None:
        try:
            import distributed
        except ImportError:
            raise SettingsError(
                "compute.dask needs Dask: pip install 'dask[distributed]'"
            ) from None
        # Dask logs tracebacks for errors that we report in one line.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)
        try:
            self._client = client = distributed.Client(  # type: ignore[no-untyped-call]
                self.address, timeout=CONNECT_SECONDS, set_as_default=False, direct_to_workers=False
            )
        except Exception as error:  # Timeouts, refusals and TLS faults share no base class.
            raise FatalError(
                f"the Dask scheduler at {self.address} cannot be reached ({explain(error)[:120]}). "
                "Start it, or change compute.dask."
            ) from None
        if not self.worker_infos():
            try:
                client.submit(int, pure=False).result(WORKER_SECONDS)
            except TimeoutError:
                raise FatalError(
                    f"the Dask scheduler at {self.address} got no worker in {WORKER_SECONDS} s."
                ) from None
        arguments = (cluster_worker.code_version(), self.visibility)
        try:
            answers = client.run(cluster_worker.unfit_reason, *arguments, on_error="return")
        except Exception as error:  # Any error may keep a worker from loading our code.
            answers = {"": error}
        for worker, why in answers.items():
            if isinstance(why, Exception) and not isinstance(why, OSError):
                why = f"cannot run this dataprep ({explain(why)[:120]}). Install the same there."
            # An OSError comes from a worker that is just dying, and is ignored.
            if isinstance(why, str):
                raise FatalError(f"the Dask worker {worker} {why}")

    def worker_infos(self) -> list[dict[str, Any]]:
        return list(self._client.scheduler_info(n_workers=-1)["workers"].values())

    def describe(self) -> str:
        cluster = f"the Dask cluster at {self.address}"
        with suppress(Exception):  # The waiting task reports a lost connection itself.
            return f"{cluster}, whose workers number {len(self.worker_infos())}"
        return cluster

    def close(self) -> None:
        if self._client:
            with suppress(Exception):
                self._client.close(CONNECT_SECONDS)


class DaskPool(Pool):
    def __init__(
        self, address: str, max_workers: int | None, entropy_resources: Mapping[str, float]
    ) -> None:
        super().__init__()
        self._connection, self._owner = _Connection(address), True
        self._max_workers, self._entropy_resources = max_workers, entropy_resources
        self._resources: Mapping[str, float] = {}
        self._workers, self._counted_at = 0, -math.inf

    @property
    def workers(self) -> int:
        # On SLURM and Kubernetes, workers may join long after the first task.
        if time.monotonic() - self._counted_at > _COUNT_SECONDS and self._connection.client:
            infos = self._connection.worker_infos()
            eligible = [info for info in infos if self._has_resources(info["resources"])]
            if not eligible and self._resources and not self._workers:
                wanted = " ".join(f"{name}={amount:g}" for name, amount in self._resources.items())
                raise DataprepError(
                    f"no Dask worker has {wanted}. Start some with --resources {wanted!r}."
                )
            threads = max(1, sum(info["nthreads"] for info in eligible))
            self._workers = min(threads, self._max_workers or threads)
            self._counted_at = time.monotonic()
        return self._workers

    def _has_resources(self, resources: Mapping[str, float]) -> bool:
        return all(resources.get(name, 0) >= amount for name, amount in self._resources.items())

    def slots(self) -> int:
        return min(max(_MIN_SLOTS, 2 * self.workers), self._max_slots())

    def _max_slots(self) -> int:
        return self._max_workers or _MAX_SLOTS

    def require_visible(self, exists: Callable[[], object], folder: str) -> None:
        self._connection.visibility = pickle.dumps(cluster_worker.Visibility(exists, folder))

    def narrowed(self, workers: int) -> Pool:
        # On a cluster, each worker's threads and resources say how much its machine holds.
        return self

    def for_entropies(self) -> Pool:
        if not self._entropy_resources:
            return self
        view = DaskPool("", self._max_workers, {})
        view._connection, view._owner = self._connection, False
        view._resources = self._entropy_resources
        return self._child("entropies", lambda: view)

    def near_data(self, task: Callable[[], T]) -> T:
        return self._run(task, lambda amount: None, priority=1)

    def _run(self, task: Callable[[], T], advance: Advance, priority: int = 0) -> T:
        self._require_open()
        # Counting the workers raises if none can take the task, which would wait for ever.
        _ = self.workers
        connection, client = self._connection, self._connection.client
        arguments = (cluster_worker.code_version(), connection.visibility, pickle.dumps(task))
        future = None
        try:
            future = client.submit(
                pickle.loads,
                pickle.dumps(_RunOnUnpickling(arguments)),
                pure=False,
                priority=priority,
                resources=dict(self._resources) or None,
            )
            with waiting_for(connection.describe):
                outcome, value, amount = future.result()
        except Exception as error:  # Only Dask raises here: a task's error is its outcome.
            if self._closed:
                raise CancelledError from None
            raise _cluster_error(error, client.status, connection.address) from None
        finally:
            # Otherwise the scheduler reruns the task when the worker that holds its result dies.
            if future:
                future.release()
        advance(amount)
        if outcome != "result":
            raise FatalError(value) if outcome == "unfit" else value
        result: T = value
        return result

    def _interrupt(self) -> None:
        if self._owner:
            for child in self._children.values():
                child._closed = True
            self._connection.close()


def _cluster_error(error: Exception, status: str, address: str) -> DataprepError:
    from distributed import KilledWorker
    from distributed.comm.core import CommClosedError

    if isinstance(error, KilledWorker):
        return DataprepError("this task's worker died each time. It may have run out of memory.")
    # A call that is under way fails before the client's status changes.
    if status != "running" or isinstance(error, CommClosedError | CancelledError):
        return FatalError(f"the connection to the Dask scheduler at {address} was lost.")
    return FatalError(f"a Dask worker could not run a task: {explain(error)[:200]}")
