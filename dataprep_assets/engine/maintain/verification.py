"""Reads back the files of tasks, and leaves what it finds for the next build to mend."""

from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.cache.entries import Damage
from dataprep_assets.engine.model.findings import Findings
from dataprep_assets.engine.model.task import Task
from dataprep_assets.engine.plan.repair import discard
from dataprep_assets.errors import DamagedError
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.locate import locate


def verify_tasks(
    tasks: Iterable[Task], pool: Pool, advance: Advance = lambda tasks: None
) -> Findings:
    """Check the cached and the published files of the tasks that have a result."""

    def verified(task: Task) -> Findings:
        try:
            return _verify(task, pool)
        except DamagedError as error:
            note_damaged(task, [error])
            return Findings(1, [error])
        finally:
            advance(1)

    done = [task for task in tasks if task.cache_entry and (task.cache.done or task.damaged)]
    with ThreadPoolExecutor(2 * pool.slots() if done else 1) as threads:
        return sum(threads.map(verified, done), Findings())


def _verify(task: Task, pool: Pool) -> Findings:
    entry = task.cache
    if not entry.done:
        # The damaged file was discarded, and only the note is left.
        problems = damage.problems if (damage := entry.damage()) else {}
        root = task.step.layout.root
        return Findings(0, [DamagedError((root / path).url, why) for path, why in problems.items()])
    outputs = task.cache.receipt().outputs
    files = [CheckedFile(entry.file(suffix), checksum) for suffix, checksum in outputs.items()]
    files += task.step.published_files(task)
    damaged = pool.submit(partial(_damaged_among, files)).result() if files else []
    if damaged:
        note_damaged(task, damaged)
    elif task.damaged and not task.step.partitioned:
        # Someone has put the sound files back.
        entry.clear_damage()
    return Findings(1 + len(files), damaged)


def _damaged_among(files: Sequence[CheckedFile]) -> list[DamagedError]:
    found = []
    for file in files:
        try:
            file.check()
        except DamagedError as error:
            found.append(error)
    return found


def note_damaged(task: Task, errors: Sequence[DamagedError]) -> None:
    """Make a task stale. Damaged cache files go now, and published ones when it is built."""
    layout = task.step.layout
    problems = {layout.path_of(locate(error.url)): error.problem for error in errors}
    for error in errors:
        if layout.cache.holds(locate(error.url)):
            discard(layout, error)
    task.cache.save_damage(Damage(problems))
