"""Overlaps many small reads, since an object store is slow to answer each."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

from dataprep_assets.storage.retries import cancelling, fail_fast

S = TypeVar("S")
T = TypeVar("T")

THREADS = 16
_SLOW_SECONDS = 0.001


def read_each(read: Callable[[S], T], sources: Sequence[S]) -> list[T]:
    """Return what `read` gives for each source. Threads start only if the reads prove slow."""
    results, started = list[T](), time.monotonic()
    for source in sources:
        results.append(read(source))
        if time.monotonic() - started > _SLOW_SECONDS * (len(results) + THREADS):
            return [*results, *read_at_once(read, sources[len(results) :])]
    return results


def read_at_once(read: Callable[[S], T], sources: Sequence[S]) -> list[T]:
    """Return what `read` gives for each source, from several threads."""
    threads = ThreadPoolExecutor(THREADS, initializer=fail_fast.set, initargs=(fail_fast.get(),))
    try:
        return list(threads.map(read, sources))
    except KeyboardInterrupt:
        with cancelling():
            threads.shutdown(cancel_futures=True)
        raise
    finally:
        threads.shutdown(cancel_futures=True)
