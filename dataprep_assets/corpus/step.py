"""The asset `<entry>/raw`: an entry's input files, and a hash of each file's content."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Plan, Plans, RunContext, State, Step, Task
from dataprep_assets.engine.plan.file_hashes import hash_file, hashes_in, plan_hashes, save_hash
from dataprep_assets.engine.plan.status import listing_notes
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.report.metadata import Check, Metadata, Table
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.location import Location

# Hashing a file of this size takes less time than handing it to a worker.
_SMALL_BYTES = 1 << 20


class Raw(Step):
    kind = Kind(
        "raw",
        version=1,
        description="The input files, one partition each, or one for a bundle of small text files. "
        "They are hashed and never written.",
        checks={"files_found": "Every pattern matches a file, and every file can be opened."},
    )
    partitioned = lists_files = True

    def __init__(
        self,
        entry: str,
        list_files: Callable[[], Listing],
        layout: Layout,
        unread: Callable[[list[Location]], list[Location]] = list,
    ) -> None:
        """Set up the step. `unread` returns those of some files that no other entry reads."""
        super().__init__(entry, [], layout)
        self._list_files, self._unread = list_files, unread

    def plan(self, plans: Plans) -> Plan:
        try:
            listing = self._list_files()
        except (DataprepError, OSError) as error:
            return Plan(self, [Task(self, None, State.REFUSED, explain(error))])
        listing = replace(listing, missed=self._unread(listing.missed))
        return plan_hashes(self, self.entry, listing)

    def confirm(self, task: Task) -> Task:
        assert task.file
        # After an error the task stays stale, and the run that takes it reports the fault.
        with suppress(DataprepError, OSError):
            before = hashes_in(task.replaces, task.file)
            if before and (digest := hash_file(task.file)) in before:
                return save_hash(task, digest)
        return task

    def build(self, task: Task, run: RunContext) -> Task:
        assert task.file
        read = partial(hash_file, task.file)
        if task.size <= _SMALL_BYTES and not task.is_bundle:
            return save_hash(task, run.pool.near_data(read))
        return save_hash(task, run.pool.submit(read, run.advance).result())

    def finish(self, plan: Plan) -> None:
        for entries in plan.gone:
            for entry in entries:
                entry.clear()

    def metadata(self, task: Task) -> Metadata:
        assert task.file
        parts = filter(None, [task.file.format.container, task.file.format.compression])
        shown: Metadata = {"path": task.file.location, "bytes": task.size}
        if len(members := task.file.members) > 1:
            shown |= {"bundled files": len(members), "last file": members[-1].key}
        return shown | {"format": ", ".join(parts)}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {"bytes": sum(task.size for task in tasks)}

    def checks(self, plan: Plan, pool: Pool | None = None) -> list[Check]:
        failures = [task.reason for task in plan.tasks if task.failed]
        files = sum(len(file.members) or 1 for file in plan.listing.files)
        summary = failures[0] if failures else f"{counted(files, 'file')} found."
        rows = [{"file": file.shown()} for file in plan.listing.skipped[:100]]
        metadata: Metadata = {"skipped": Table(rows)} if rows else {}
        summary = " ".join([summary, *(f"Note: {note}." for note in listing_notes(plan))])
        return [Check("files_found", not failures, summary, metadata)]

    def warnings(self, plan: Plan) -> list[str]:
        notes = [*plan.listing.notes, *missed_notes(plan.listing)]
        if skipped := [file.shown() for file in plan.listing.skipped]:
            count, names = counted(len(skipped), "file"), some_of(skipped, 10)
            notes.append(f"skipped {count}, hidden, unlisted or of other kinds: {names}")
        if plan.gone:
            notes.append(f"{counted(len(plan.gone), 'file')} gone since the last build")
        first: dict[str, Task] = {}
        hashed = [task for task in plan.current if task.size]
        if copies := [
            task for task in hashed if first.setdefault(task.data_version, task) is not task
        ]:
            pairs = [f"{task.partition} = {first[task.data_version].partition}" for task in copies]
            notes.append(f"copies of other files are used too: {some_of(pairs, 3)}")
        return notes


def missed_notes(listing: Listing) -> list[str]:
    """Return a note on the data files that lie beside a pattern's files, if there are any."""
    names = some_of([file.shown() for file in listing.missed], 10)
    return [f"not read, since no pattern matches: {names}"] if names else []
