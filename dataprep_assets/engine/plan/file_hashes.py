"""Remembers the hash of each input file, so that a file is read only when its stamp changes.

A hash is kept in the name of an empty file: `<partition's hash><stamp's hash>.is-<size>-<hash>`.
"""

from collections.abc import Iterable
from dataclasses import replace

from msgspec import structs

from dataprep_assets.compute import progress
from dataprep_assets.engine.cache.entries import CacheDir, CacheEntry
from dataprep_assets.engine.cache.keys import partition_hash
from dataprep_assets.engine.model.step import Plan, State, Step, Task
from dataprep_assets.storage.fingerprint import fingerprint, fingerprint_bundle, fingerprint_file
from dataprep_assets.storage.inputs import InputFile, Listing


def plan_hashes(step: Step, name: str, listing: Listing) -> Plan:
    """Return a task for each file. Its version is the file's hash, if that is known."""
    cache_dir = CacheDir(step.layout.file_hashes / name)
    known, tasks = cache_dir.by_partition(), []
    for file in listing.files:
        partition = partition_hash(file.key)
        key = partition + fingerprint(file.stat.size, file.stat.stamp)[:16]
        earlier = known.get(partition, ())
        same = [entry for entry in earlier if entry.key == key]
        entry = same[0] if same else cache_dir.entry(key)
        task = Task(step, file.key, State.STALE, cache_entry=entry, file=file, replaces=earlier)
        if hashes := hashes_in(same, file):
            tasks.append(task.as_current(min(hashes)))
        else:
            tasks.append(task.as_stale("changed" if earlier else "new"))
    listed = {task.cache.key[:16] for task in tasks}
    gone = [entries for name, entries in known.items() if name not in listed]
    return Plan(step, tasks, listing=listing, gone=gone)


def hash_now(plan: Plan) -> Plan:
    """Hash a plan's new and changed files in this process."""
    tasks = [
        save_hash(task, hash_file(task.file)) if task.file and not task.current else task
        for task in plan.tasks
    ]
    return replace(plan, tasks=tasks)


def hashes_in(entries: Iterable[CacheEntry], file: InputFile) -> set[str]:
    """Return the hashes that these entries recorded for a file of this size."""
    start = f"is-{file.stat.size}-"
    return {s.removeprefix(start) for entry in entries for s in entry.sizes if s.startswith(start)}


def hash_file(file: InputFile) -> str:
    if file.stat.names_content:
        return fingerprint(file.stat.size, file.stat.stamp)
    return (fingerprint_bundle if file.members else fingerprint_file)(file, progress.advance)


def save_hash(task: Task, digest: str) -> Task:
    """Record a file's hash. The task counts as tried only if the content is new."""
    assert task.file
    task.cache.file(f"is-{task.size}-{digest}").write(b"", durable=False)
    for entry in task.replaces:
        entry.clear()
    changed = digest not in hashes_in(task.replaces, task.file)
    return structs.replace(task.as_current(digest), tried=changed)
