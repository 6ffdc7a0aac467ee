"""Numbers the samples of many shards in one range, and reads their rows of the shards' indexes."""

import fcntl
import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.errors import LoaderError, explain
from dataprep_assets.loader.epochs import Places
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location, Stat
from dataprep_assets.storage.stored import DATA_VERSION

T = TypeVar("T")

CACHE_VARIABLE = "DATAPREP_INDEX_CACHE"
_PARALLEL_REQUESTS = 8


@dataclass(frozen=True)
class ShardRange:
    """A run of adjacent samples in one shard."""

    shard: int
    first: int
    count: int

    def rows(self, index: Location, row: np.dtype[np.void]) -> NDArray[np.void]:
        data = index.read_range(self.first * row.itemsize, self.count * row.itemsize)
        if len(data) != self.count * row.itemsize:
            raise LoaderError(f"{index} is cut short, or has changed since the loader opened it.")
        return np.frombuffer(data, row)


class Numbering:
    def __init__(self, counts: Sequence[int]) -> None:
        self._starts = np.cumsum([0, *counts])

    @property
    def samples(self) -> int:
        return int(self._starts[-1])

    @property
    def shards(self) -> int:
        return len(self._starts) - 1

    def runs(self, numbers: Places) -> Iterator[ShardRange]:
        """Group sample numbers, in order, into runs that are adjacent in one shard."""
        shards = np.searchsorted(self._starts, numbers, "right") - 1
        cuts = np.flatnonzero((np.diff(numbers) != 1) | (np.diff(shards) != 0)) + 1
        for at, end in zip([0, *cuts], [*cuts, len(numbers)], strict=True):
            shard = int(shards[at])
            yield ShardRange(shard, int(numbers[at] - self._starts[shard]), int(end - at))

    def fetch(
        self, numbers: Places, read: Callable[[ShardRange], list[T]], store: Location
    ) -> list[T]:
        """Read the samples a run at a time, or several runs at once if `store` is not local."""
        runs = list(self.runs(numbers))
        if len(runs) == 1 or isinstance(store, LocalLocation):
            return [member for run in runs for member in read(run)]
        with ThreadPoolExecutor(_PARALLEL_REQUESTS) as threads:
            return [member for some in threads.map(read, runs) for member in some]


@contextmanager
def cached_index(tar: Location, stat: Stat, kind: str) -> Iterator[Location]:
    """Lock and yield the place in the cache for the index of a tar that came without one.

    Other processes on this machine wait for the lock, or each worker and rank would scan the tar.
    """
    default = os.path.join(os.getenv("XDG_CACHE_HOME") or "~/.cache", "dataprep/indexes")
    name = fingerprint(DATA_VERSION, ascii(tar.real().url), stat.size, stat.stamp)
    index = locate(os.getenv(CACHE_VARIABLE) or default) / f"{name}.{kind}"
    folder = index.parent if isinstance(index, LocalLocation) else locate(default)
    with ExitStack() as stack:
        try:
            os.makedirs(folder.url, exist_ok=True)
            lock = stack.enter_context(open((folder / f"{name[:3]}.lock").url, "a"))
        except OSError as error:
            raise LoaderError(
                f"Indexes cannot be kept ({explain(error)}). Set {CACHE_VARIABLE} to a folder."
            ) from None
        # Some cluster file systems have no locks, which costs only time.
        with suppress(OSError):
            fcntl.flock(lock, fcntl.LOCK_EX)
        yield index


def require_unchanged(tar: Location, scanned: Stat | None) -> None:
    if scanned and tar.stat() != scanned:
        raise LoaderError(f"{tar} has changed, or gone, since the loader opened it.")
