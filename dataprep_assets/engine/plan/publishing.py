"""Copies per-file results from the cache to a folder, under names made from each file's key.

A marker for each partition says which result its copies are of. The marker's key is the hash of
the partition followed by a hash of the result, and it holds the partition and the copies' paths.
"""

import threading
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from functools import partial

from msgspec import structs

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.cache.entries import CacheDir, CacheEntry
from dataprep_assets.engine.cache.keys import partition_hash
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import FilePlanner, State, Step, Task
from dataprep_assets.errors import DamagedError, DataprepError
from dataprep_assets.storage import stored
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location

STARTED, FINISHED = "publishing", "published"

Copies = Callable[[str, bool], Mapping[str, str | None]]
"""Given a partition and whether its file passed, returns the output to copy to each path.

The paths are written in order. None stands for an empty file that says the others are whole, and
that is removed before they change. A path that is left out for a failed file stays as it last was.
"""

# One entry may remove a path just as another takes it over.
_handover = threading.Lock()


@dataclass(frozen=True)
class _Marker:
    key: str
    paths: list[str]


def is_marked(markers: Sequence[CacheEntry], key: str) -> bool:
    """Return whether the markers say that this key, and no other, is wholly published."""
    # Two markers mean that two runs published at once, so either may have won.
    return [marker.key for marker in markers] == [key] and markers[0].suffixes >= {
        STARTED,
        FINISHED,
    }


def clear_markers(markers: Iterable[CacheEntry]) -> None:
    for marker in markers:
        # This goes first, so that a crash never leaves a finished marker without its paths.
        marker.clear(FINISHED)
        marker.clear()


@dataclass(frozen=True)
class Publisher:
    step: Step
    folder: Location
    copies: Copies
    shares_folder: bool = False
    """Whether other entries publish to the same folder, and may take over a path."""
    optional: Sequence[str] = ()
    """The outputs that get no copy if they are empty."""

    def _copies(self, task: Task, passed: bool) -> Mapping[str, str | None]:
        copies = self.copies(task.partition or "", passed).items()
        return {
            at: of for at, of in copies if of not in self.optional or task.cache.sizes.get(of or "")
        }

    def markers(self, entry: str | None = None) -> CacheDir:
        return self.step.layout.markers(entry or self.step.entry, self.step.kind.name)

    def wanted(self, task: Task, passed: bool) -> tuple[str, Mapping[str, str | None]]:
        """Return the key of the marker, and the copies, that a cached task should have."""
        assert task.partition
        copies = self._copies(task, passed)
        return partition_hash(task.partition) + fingerprint(task.cache.key, copies)[:16], copies

    def plan(
        self, planner: FilePlanner, files: Sequence[Task], is_cached: Callable[[CacheEntry], bool]
    ) -> tuple[FilePlanner, list[Task]]:
        """Return a planner that also checks the copies, and a removal for each lost file."""
        markers, published = self.markers().by_partition(), self.folder.walk()

        def is_whole(task: Task, path: str, output: str | None) -> bool:
            size = task.cache.sizes[output] if output else 0
            return path in published and published[path].size == size

        def plan_file(inputs: Sequence[Task]) -> Task:
            task = planner(inputs)
            task = structs.replace(
                task, replaces=markers.get(partition_hash(task.partition or ""), ())
            )
            if task.cache_entry and not task.damaged and is_cached(task.cache_entry):
                key, copies = self.wanted(task, task.current)
                whole = all(is_whole(task, *copy) for copy in copies.items())
                if not whole or not is_marked(task.replaces, key):
                    reason = "its published output is missing, edited, or of another result"
                    return structs.replace(task, state=State.STALE, reason=reason)
            return task

        gone = markers.keys() - {partition_hash(task.partition or "") for task in files}
        removals = [
            Task(self.step, marker.key, State.STALE, "its input is gone", old[0], replaces=old)
            for old in (markers[name] for name in sorted(gone))
            for marker in _read(old, needed=True)[:1]
        ]
        return plan_file, removals

    def publish(self, task: Task, pool: Pool) -> None:
        assert task.partition
        key, copies = self.wanted(task, task.current)
        marker, paths = self.markers().entry(key), list(self.copies(task.partition, True))
        # A file that fails keeps its earlier copies, whichever those are.
        paths = list(copies) if task.current else paths
        originals = {output: task.cache.checked(output) for output in copies.values() if output}
        # A sound copy must not lose its mark of being whole to a damaged original.
        if None in copies.values():
            pool.near_data(partial(_check_all, list(originals.values())))
        self._withdraw(task, keep=paths)
        with _handover if self.shares_folder else nullcontext():
            stored.save(marker.file(STARTED), _Marker(task.partition, paths))
        for path in (path for path, output in copies.items() if output is None):
            (self.folder / path).remove()
        for path, output in copies.items():
            if output is None:
                (self.folder / path).write(b"")
            else:
                pool.near_data(partial(originals[output].copy_to, self.folder / path))
        marker.file(FINISHED).write(b"")

    def _marked_copies(self, task: Task) -> dict[Location, str]:
        """Return the copies that a marker says are of this task's result, with their outputs."""
        for passed in (True, False):
            key, copies = self.wanted(task, passed)
            if is_marked(task.replaces, key):
                stored.load(task.replaces[0].file(STARTED), _Marker)
                return {self.folder / path: output for path, output in copies.items() if output}
        return {}

    def published_files(self, task: Task) -> list[CheckedFile]:
        checksums = task.cache.receipt().outputs
        return [CheckedFile(copy, checksums[of]) for copy, of in self._marked_copies(task).items()]

    def remove(self, task: Task) -> Task:
        """Remove the copies of a file that is gone."""
        self._withdraw(task, keep=[])
        return structs.replace(task, state=State.REMOVED, tried=True)

    def _withdraw(self, task: Task, keep: list[str]) -> None:
        """Remove a task's earlier markers, and those of their copies that are not to be kept."""
        paths = [path for marker in _read(task.replaces) for path in reversed(marker.paths)]
        if paths := [path for path in paths if path not in keep]:
            with _handover:
                taken = self._taken_over(partition_hash(task.partition or ""))
                for path in (path for path in paths if path not in taken):
                    (self.folder / path).remove()
        clear_markers(task.replaces)

    def _taken_over(self, partition: str) -> set[str]:
        """Return the paths that other entries publish for the partition with this hash."""
        entries = self.markers().folder.parent.parent.names() if self.shares_folder else []
        others = (self.markers(entry) for entry in entries if entry != self.step.entry)
        markers = [
            marker for folder in others for marker in folder.by_partition().get(partition, ())
        ]
        return {path for marker in _read(markers) for path in marker.paths}


def recorded_files(layout: Layout, entry: str, kind: str) -> tuple[set[str], list[Location]]:
    """Return the paths that an asset has recorded publishing, and the files of those records."""
    markers = list(layout.markers(entry, kind).entries().values())
    records = [marker.file(end) for marker in markers for end in (FINISHED, STARTED)]
    return {path for marker in _read(markers) for path in marker.paths}, records


def _check_all(files: Iterable[CheckedFile]) -> None:
    for file in files:
        file.check()


def _read(markers: Iterable[CacheEntry], needed: bool = False) -> list[_Marker]:
    """Read the markers that can be read. They are `needed` if nothing else names the copies."""
    readable = []
    for marker in markers:
        try:
            readable.append(stored.load(marker.file(STARTED), _Marker))
        except FileNotFoundError:
            continue
        except DamagedError:
            if needed:
                raise DataprepError(
                    f"{marker.file(STARTED).shown()} is damaged. It named the published files of "
                    "an input that is gone. Delete those files and it, and build again."
                ) from None
    return readable
