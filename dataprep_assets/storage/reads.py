"""Overlaps many small reads, since an object store is slow to answer each."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

S = TypeVar("S")
T = TypeVar("T")

_THREADS = 16
_SLOW_SECONDS = 0.001


def read_each(read: Callable[[S], T], sources: Sequence[S]) -> list[T]:
    """Return what `read` gives for each source. Threads start only if the reads prove slow."""
    found, started = list[T](), time.monotonic()
    for source in sources:
        found.append(read(source))
        if time.monotonic() - started > _SLOW_SECONDS * (len(found) + _THREADS):
            with ThreadPoolExecutor(_THREADS) as threads:
                return [*found, *threads.map(read, sources[len(found) :])]
    return found
