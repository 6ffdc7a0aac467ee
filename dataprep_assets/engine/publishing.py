"""Per-file work whose results users take from a folder, under names made from the file's key.

The results are copied there from the cache. A marker for each key says which work its copies are
from; it is named `<key's hash><work's hash>`, and holds the key and the copies' paths.
"""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial

from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache import CacheDir, CacheEntry
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.per_file import PerFile
from dataprep_assets.engine.step import Known, RunContext, State, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage import stored
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location

_UNPUBLISHED = "its output is missing, edited, or from another version"


@dataclass(frozen=True)
class _Marker:
    key: str
    paths: list[str]


class Publishing(PerFile):
    shares_folder = False
    """Whether other entries publish into the same folder, and may take over a path."""

    def __init__(
        self, raw: Raw, layout: Layout, section: str, max_rejected: float, folder: Location
    ) -> None:
        super().__init__(raw, layout, section, max_rejected)
        self.folder = folder
        self._markers = CacheDir(layout.cache / "published" / raw.entry / self.kind)
        self._by_key: dict[str, dict[str, CacheEntry]] = {}

    @abstractmethod
    def copies(self, key: str, passed: bool) -> Mapping[str, str | None]:
        """Paths below the folder, in the order of writing, with the output that each is a copy of.

        None stands for an empty file that vouches for the others: it is removed before they change.
        What a file that has not `passed` leaves out stays as it last was.
        """

    def _wanted(self, item: Task) -> tuple[str, Mapping[str, str | None]] | None:
        """The marker and the copies that an item should have, if its job has ended."""
        if not item.partition or not self._is_cached(item):
            return None
        copies = self.copies(item.partition, self._judge(item).state is State.CURRENT)
        return _hash(item.partition) + fingerprint(item.work, copies)[:16], copies

    def survey(self, known: Known) -> list[Task]:
        items = super().survey(known)
        if any(item.file is None for item in items):
            return items
        self._by_key = defaultdict(dict)
        for marker, marks in self._markers.marks().items():
            self._by_key[marker[:16]][marker] = marks
        present = {path: stat.size for path, stat in self.folder.walk().items()}
        cached = {name: stat.size for name, stat in self.shelf.folder.walk(1).items()}
        for index, item in enumerate(items):
            if wanted := self._wanted(item):
                marker, copies = wanted
                # Two markers mean that two runs published at once, so either may have won.
                markers = self._by_key[marker[:16]]
                marked = list(markers) == [marker] and "published" in markers[marker].suffixes
                sizes = {p: cached.get(f"{item.work}.{o}") if o else 0 for p, o in copies.items()}
                if not marked or any(present.get(path) != size for path, size in sizes.items()):
                    items[index] = replace(item, state=State.STALE, reason=_UNPUBLISHED)
        live = {_hash(item.partition or "") for item in items}
        for name in sorted(self._by_key.keys() - live):
            if found := self._read_markers(name):
                items.append(Task(self, found[0].key, State.STALE, "its input is gone", name))
        return items

    def _read_markers(self, name: str) -> list[_Marker]:
        found = []
        for marker in self._by_key[name]:
            with suppress(FileNotFoundError):
                found.append(stored.load(self._markers.file(marker, "publishing"), _Marker))
        return found

    def work(self, items: Sequence[Task], known: Known, run: RunContext) -> Iterator[Task]:
        cached = [item for item in items if item.file and self._is_cached(item)]
        ended = super().work([i for i in items if i.file and not self._is_cached(i)], known, run)

        def publish_each() -> Iterator[Task]:
            # Removals come first, as a renamed input's output may keep its name.
            yield from (self._retract(item) for item in items if not item.file)
            yield from (self._publish(self._judge(item), run) for item in cached)
            yield from (self._publish(item, run) for item in ended)

        return publish_each()

    def _publish(self, item: Task, run: RunContext) -> Task:
        if not (wanted := self._wanted(item)):
            return item
        (marker, copies), key = wanted, item.partition or ""
        record = _Marker(key, list(self.copies(key, True)))
        sources = {
            self.folder / path: self.shelf.file(item.work, output) if output else None
            for path, output in copies.items()
        }
        try:
            self._remove_copies(marker[:16], keep=record.paths)
            self._clear_markers(marker[:16])
            stored.save(self._markers.file(marker, "publishing"), record)
            for target, source in sources.items():
                if source is None:
                    target.remove()
            for target, source in sources.items():
                if source is None:
                    target.write(b"")
                else:
                    run.pool.near_data(partial(source.copy_to, target))
            self._markers.file(marker, "published").write(b"")
        except (DataprepError, OSError) as error:
            return self._fail(item, error)
        return replace(item, tried=True)

    def _retract(self, item: Task) -> Task:
        self._remove_copies(item.work, keep=[])
        self._clear_markers(item.work)
        return replace(item, state=State.REMOVED, tried=True)

    def _remove_copies(self, name: str, keep: list[str]) -> None:
        paths = [path for marker in self._read_markers(name) for path in reversed(marker.paths)]
        if paths := [path for path in paths if path not in keep]:
            taken = self._taken_over(name)
            for path in (path for path in paths if path not in taken):
                (self.folder / path).remove()

    def _taken_over(self, name: str) -> set[str]:
        """The paths that other entries publish for the same key."""
        entries = self._markers.folder.parent.parent
        others = set(entries.names()) - {self.entry} if self.shares_folder else set()
        return {
            path
            for shelf in (CacheDir(entries / entry / self.kind) for entry in others)
            for marker in shelf.marks()
            if marker.startswith(name)
            for path in stored.load(shelf.file(marker, "publishing"), _Marker).paths
        }

    def _clear_markers(self, name: str) -> None:
        for marker, marks in self._by_key[name].items():
            self._markers.clear(marker, marks, ("published",))
            self._markers.clear(marker, marks)


def _hash(key: str) -> str:
    return fingerprint(key)[:16]
