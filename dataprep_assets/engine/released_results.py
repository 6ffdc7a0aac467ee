"""Gives checksums to the results that the first release cached, and redoes none that is sound."""

from dataclasses import replace
from functools import partial

import msgspec

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.cache.entries import REJECTS, CacheDir, Receipt
from dataprep_assets.engine.model.task import State, Task
from dataprep_assets.errors import DamagedError
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location


def corrected_key(key: str) -> str:
    """Return the key for a result in place of a wrong one, so that what follows is redone too."""
    return fingerprint(key, "corrected")


def as_misread(task: Task) -> Task:
    entry = CacheDir(task.cache.folder).entry(corrected_key(task.cache.key))
    return replace(task, cache_entry=entry, state=State.STALE)


def is_released(task: Task) -> bool:
    """Return whether a task has a result of the first release, which has no checksums."""
    return bool(task.cache_entry and task.cache.done and not task.cache.has_checksums)


def adopt(task: Task, pool: Pool) -> Receipt:
    """Check a result as far as that is possible, and save and return a receipt with checksums."""
    entry, step = task.cache, task.step
    if entry.rejected:
        require_lines(entry.file(REJECTS), entry.rejected)
    receipt = replace(entry.receipt(), outputs=step.released_checksums(task))
    receipt = pool.submit(partial(entry.with_checksums, receipt, entry.outputs)).result()
    return entry.save_receipt(step.with_published(task, receipt, pool))


def require_lines(file: Location, count: int) -> None:
    """Raise unless a file is this many whole lines of JSON."""
    with file.open() as lines:
        try:
            found = sum(1 for line in lines if msgspec.json.decode(line) and line.endswith(b"\n"))
        except (msgspec.DecodeError, UnicodeDecodeError):
            raise DamagedError(file.url, "it cannot be parsed") from None
    if found != count:
        raise DamagedError(file.url, f"it has {found:,} lines, not {count:,}")
