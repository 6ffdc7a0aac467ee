"""Limits the memory that a block of code may take, for a library that has no such limit."""

import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import psutil

_lock = threading.Lock()


@contextmanager
def memory_limited(more_bytes: int) -> Iterator[None]:
    """Make allocations fail once this process has grown by `more_bytes` during the block."""
    with _lock:
        before, hard = resource.getrlimit(resource.RLIMIT_DATA)
        wanted = psutil.Process().memory_info().data + more_bytes
        limits = [limit for limit in (wanted, before) if limit != resource.RLIM_INFINITY]
        resource.setrlimit(resource.RLIMIT_DATA, (min(limits), hard))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_DATA, (before, hard))
