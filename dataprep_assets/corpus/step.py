"""`<entry>/raw`: an entry's input files, and a fingerprint of each one's content."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, as_completed
from dataclasses import replace
from functools import partial
from typing import ClassVar

from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.cache import CacheDir, CacheEntry
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.step import Known, RunContext, State, Step, Task
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.report.metadata import Check, Metadata, Table
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.fingerprint import fingerprint, fingerprint_file
from dataprep_assets.storage.inputs import InputFile, Listing
from dataprep_assets.storage.location import Location


class Raw(Step):
    """A receipt is named `<key's hash><stamp's hash>.is-<size>-<content's fingerprint>`."""

    kind = "raw"
    description = "The input files, one partition each. They are fingerprinted and never written."
    partitioned = True
    check_descriptions: ClassVar[Mapping[str, str]] = {
        "files_found": "Every pattern matches a file, and every file can be opened."
    }

    def __init__(self, entry: str, list_files: Callable[[], Listing], layout: Layout) -> None:
        super().__init__(entry, [], CacheDir(layout.fingerprints / entry))
        self._list = list_files
        self._skipped: list[Location] = []
        self._notes: list[str] = []
        self._by_key: dict[str, dict[str, CacheEntry]] = {}

    def survey(self, known: Known) -> list[Task]:
        try:
            listing = self._list()
        except (DataprepError, OSError) as error:
            return [Task(self, None, State.REFUSED, explain(error))]
        self._skipped, self._notes = listing.skipped, listing.notes
        self._by_key = defaultdict(dict)
        for work, marks in self.shelf.marks().items():
            self._by_key[work[:16]][work] = marks
        return [self._item(file) for file in listing.files]

    def _item(self, file: InputFile) -> Task:
        work = fingerprint(file.key)[:16] + fingerprint(file.stat.size, file.stat.stamp)[:16]
        earlier = self._by_key[work[:16]]
        marks = earlier.get(work, CacheEntry())
        item = Task(self, file.key, State.STALE, "", work, marks=marks, file=file)
        if digests := _digests([marks], file):
            return replace(item, state=State.CURRENT, version=min(digests))
        return self._failed_before(replace(item, reason="changed" if earlier else "new"))

    def confirm(self, item: Task) -> Task:
        assert item.file
        if before := self._before(item):
            try:
                if (digest := _fingerprint(item.file)) in before:
                    return self._done(item, digest)
            except (DataprepError, OSError):
                pass  # It stays stale, and the run that takes it reports the fault.
        return item

    def versions(self) -> list[Task]:
        """All files, fingerprinted here and now: for the few that are no asset of their own."""
        return [
            self._done(item, _fingerprint(item.file)) if item.file and not item.version else item
            for item in self.survey({})
        ]

    def work(self, items: Sequence[Task], known: Known, run: RunContext) -> Iterator[Task]:
        files = [item.file for item in items if item.file]
        advance = run.begin(self.name, sum(file.stat.size for file in files), "B")
        futures = [run.pool.submit(partial(_fingerprint, file), advance) for file in files]
        return self._collect(dict(zip(futures, items, strict=True)))

    def _collect(self, running: dict[Future[str], Task]) -> Iterator[Task]:
        for future in as_completed(running):
            try:
                yield self._done(running[future], future.result())
            except Exception as error:
                yield self._fail(running[future], error)

    def _before(self, item: Task) -> set[str]:
        assert item.file
        return _digests(list(self._by_key[item.work[:16]].values()), item.file)

    def _done(self, item: Task, digest: str) -> Task:
        assert item.file
        suffix = f"is-{item.file.stat.size}-{digest}"
        self.shelf.file(item.work, suffix).write(b"", durable=False)
        for work, marks in self._by_key[item.work[:16]].items():
            self.shelf.clear(work, marks)
        changed = digest not in self._before(item)
        return replace(item, state=State.CURRENT, reason="", version=digest, tried=changed)

    def facts(self, item: Task) -> Metadata:
        assert item.file
        kind = item.file.format
        return {
            "path": item.file.location,
            "bytes": item.file.stat.size,
            "format": ", ".join(filter(None, [kind.container, kind.compression])),
        }

    def checks(self, items: Sequence[Task], pool: Pool | None = None) -> list[Check]:
        failures = [item.reason for item in items if item.failed]
        summary = failures[0] if failures else f"{counted(len(items), 'file')} found."
        facts: Metadata = {}
        if self._skipped:
            facts["skipped"] = Table([{"file": file.shown()} for file in self._skipped[:100]])
        return [Check("files_found", not failures, summary, facts)]

    def _gone(self, items: Sequence[Task]) -> list[dict[str, CacheEntry]]:
        """The receipts of files that are no longer listed."""
        if not all(item.file for item in items):
            return []
        listed = {item.work[:16] for item in items}
        return [receipts for name, receipts in self._by_key.items() if name not in listed]

    def finish(self, items: Sequence[Task]) -> None:
        for receipts in self._gone(items):
            for work, marks in receipts.items():
                self.shelf.clear(work, marks)

    def warnings(self, items: Sequence[Task]) -> list[str]:
        notes = list(self._notes)
        if self._skipped:
            names = some_of([file.shown() for file in self._skipped], 10)
            count = counted(len(self._skipped), "file")
            notes.append(f"skipped {count}, hidden, unlisted or of other kinds: {names}")
        if gone := self._gone(items):
            notes.append(f"{counted(len(gone), 'file')} gone since the last build")
        first: dict[str, Task] = {}
        read = [item for item in items if item.version and item.file and item.file.stat.size]
        if copies := [item for item in read if first.setdefault(item.version, item) is not item]:
            pairs = [f"{item.partition} = {first[item.version].partition}" for item in copies]
            notes.append(f"copies of other files are used too: {some_of(pairs, 3)}")
        return notes


def _digests(receipts: list[CacheEntry], file: InputFile) -> set[str]:
    """The contents that these receipts saw, where the size was as it is now."""
    start = f"is-{file.stat.size}-"
    suffixes = (suffix for marks in receipts for suffix in marks.suffixes)
    return {suffix.removeprefix(start) for suffix in suffixes if suffix.startswith(start)}


def _fingerprint(file: InputFile) -> str:
    if file.stat.names_content:
        progress.advance(file.stat.size)
        return fingerprint(file.stat.size, file.stat.stamp)
    digest = fingerprint_file(file.location, progress.advance)
    file.require_unchanged()
    return digest
