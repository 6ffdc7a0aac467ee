"""Counts the cores that this process may use, and limits the memory that a block of code takes.

In a container, fewer cores are usable than the host has.
"""

import math
import os
import resource
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil


def usable_cores(root: Path = Path("/")) -> int:
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    return min([cores or 1, *map(math.ceil, _quotas(root))])


def _quotas(root: Path) -> Iterator[float]:
    """Yield the CPU quota, in cores, of this process's cgroup and of each cgroup above it."""
    lines = []
    with suppress(OSError):
        lines = (root / "proc/self/cgroup").read_text().splitlines()
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if controllers and "cpu" not in controllers.split(","):
            continue
        # cgroup v2 names no controllers, and has both numbers in one file.
        names = ["cpu.cfs_quota_us", "cpu.cfs_period_us"] if controllers else ["cpu.max"]
        own_group = Path(path.lstrip("/"))
        for group in (own_group, *own_group.parents):
            folder = root / "sys/fs/cgroup" / controllers / group
            # Without a quota the first word is "max" or -1.
            with suppress(OSError, ValueError):
                quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                if quota > 0:
                    yield quota / period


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
