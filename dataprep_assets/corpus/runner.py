"""Runs per-file tasks on a pool, sharing a file that is large beside the others among workers."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field
from functools import partial
from queue import SimpleQueue
from typing import Any

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.corpus.jobs import FileConversion
from dataprep_assets.engine.cache import Receipt
from dataprep_assets.storage.location import Location

MIN_STRIPE_BYTES = 1 << 20
# Each stripe reads and decompresses the whole file, which is soon most of its work.
MAX_STRIPES = 16


@dataclass
class _Running:
    task: FileConversion[Any]
    parts: list[Location]
    stripes: list[Future[Any]] = field(default_factory=list)


def run_tasks(
    tasks: Sequence[FileConversion[Any]], pool: Pool, scratch: Location, advance: Advance
) -> Iterator[tuple[FileConversion[Any], Future[Receipt]]]:
    """Starts them all at once, and yields each as it ends. `advance` hears of input bytes."""
    total = max(1, sum(task.file.stat.size for task in tasks))
    ended: SimpleQueue[tuple[_Running, Future[Any]]] = SimpleQueue()

    def submit(running: _Running, call: Callable[[], Any]) -> None:
        pool.submit(call, advance).add_done_callback(lambda done: ended.put((running, done)))

    # Largest first, so that the workers finish together.
    for task in sorted(tasks, key=lambda one: -one.file.stat.size):
        size = task.file.stat.size
        # A job that asks for small blocks is slow enough to share even a small file.
        least = MIN_STRIPE_BYTES >> 8 * bool(task.job.reading.most_records)
        most = pool.workers if task.job.reading.most_records else MAX_STRIPES
        stripes = min(round(pool.workers * size / total), size // least, most)
        if stripes < 2 or not task.job.reading.shared:
            submit(_Running(task, []), task.run)
            continue
        running = _Running(task, [scratch / f"{task.work}-{n}" for n in range(stripes)])
        for stripe in range(stripes):
            submit(running, partial(task.run_stripe, stripe, running.parts))

    def collect() -> Iterator[tuple[FileConversion[Any], Future[Receipt]]]:
        left = len(tasks)
        while left:
            running, future = ended.get()
            if len(running.stripes) < len(running.parts):
                running.stripes.append(future)
                if len(running.stripes) < len(running.parts):
                    continue
                if not (failed := [one for one in running.stripes if one.exception()]):
                    seconds = max(one.result() for one in running.stripes)
                    submit(running, partial(running.task.merge, running.parts, seconds))
                    continue
                future = failed[0]
            left -= 1
            for part in running.parts:
                part.remove()
            yield running.task, future

    return collect()
