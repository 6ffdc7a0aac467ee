"""Reads stored files back, as `dataprep verify` does, and notes what the next build must mend."""

import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.cache.entries import Damage
from dataprep_assets.engine.model.damage import Findings
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Begin, Task
from dataprep_assets.engine.plan.repair import Repair, discard
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.errors import DamagedError
from dataprep_assets.storage import stored
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.fingerprint import fingerprint_file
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
    damaged = []
    for file in files:
        try:
            file.check()
        except DamagedError as error:
            damaged.append(error)
    return damaged


def note_damaged(task: Task, errors: Sequence[DamagedError]) -> None:
    """Make a task stale. Damaged cache files go now, and published ones when it is built."""
    layout = task.step.layout
    problems = {layout.path_of(locate(error.url)): error.problem for error in errors}
    for error in errors:
        if layout.cache.holds(locate(error.url)):
            discard(layout, error)
    task.cache.save_damage(Damage(problems))


def verify_project(graph: Graph, names: Collection[str], pool: Pool, begin: Begin) -> Findings:
    """Check the files of these entries or assets, or else of all, and note what is damaged."""
    steps, repair = graph.named(names), Repair(graph)
    findings = Findings() if names else Findings(0, list(_discard_damaged_shared_files(graph)))
    plans = survey(graph, Request(names), math.inf, repair)
    tasks = [task for step in steps for task in plans[step].tasks]
    findings += Findings(0, repair.discarded)
    findings += verify_tasks(tasks, pool, begin("verify", len(tasks), "task"))
    plans = survey(graph, Request(names), math.inf) if findings.damaged else plans
    for step in steps:
        findings += step.read_back(plans[step], pool)
    # Two checks may find the same file.
    damaged = list({error.url: error for error in findings.damaged}.values())
    behind = (t for t in tasks if not t.current and not t.failed and not t.damaged)
    unchecked = list(dict.fromkeys(task.step.name for task in behind))
    return Findings(findings.files, damaged, unchecked)


def _discard_damaged_shared_files(graph: Graph) -> Iterator[DamagedError]:
    """Check the cache files that belong to no task. They are made again when they are needed."""
    layout = graph.layout
    for folder in (layout.tokenizers, layout.history, layout.sources, layout.listings):
        for file in (folder / path for path in folder.walk() if not path.startswith(".")):
            try:
                if file.name.endswith(".json"):
                    stored.load(file, object)
                elif folder == layout.tokenizers and fingerprint_file(file) != file.name[:32]:
                    raise DamagedError(file.url, "its content is not what its name says")
            except DamagedError as error:
                discard(layout, error)
                yield error
