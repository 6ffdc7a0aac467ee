"""Reports the records that a step could not use, and fails a file that has too many."""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, zip_longest

import msgspec

from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.records import NoTextFieldError
from dataprep_assets.engine.cache.entries import REJECTS, CacheEntry, Reject
from dataprep_assets.engine.maintain.verification import note_damaged
from dataprep_assets.engine.model.damage import Findings
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Plan, State, Step, Task, receipts_of
from dataprep_assets.engine.plan.status import failure_metadata
from dataprep_assets.errors import DamagedError
from dataprep_assets.report.metadata import ADVICE, Check, Metadata, Row, Table
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location

REJECTS_CHECK = {
    "rejects": "Every file can be read to its end, with no more bad records than max_rejected."
}
_FIRST_REJECTS = 20


class RejectingStep(RecordStep):
    """A record step that reports the bad records of its files, and enforces `max_rejected`."""

    def __init__(
        self, upstream: Sequence[Step], layout: Layout, section: str, max_rejected: float
    ) -> None:
        """Set up the step, whose entry is in this `section` of the project file."""
        super().__init__(upstream[0].entry, upstream, layout)
        self._rejects_folder, self._setting = layout.rejects / self.name, f"{section}.{self.entry}"
        # The limit is in no cache key: raising it for one file must not redo all the others.
        self.max_rejected = max_rejected

    def refusal(self, task: Task) -> str | None:
        cache = task.cache
        # One large file may be rejected if the corpus could spare all its large files.
        weight = task.file.format.lone_share if task.file else 1
        if not cache.rejected or weight * cache.rejected / cache.records <= self.max_rejected:
            return None
        first = cache.receipt().first_reject
        assert task.file and first
        lacks_field = first.rule == NoTextFieldError.rule
        advice = f" Set {self._setting}.text to one of them." if lacks_field else ""
        file, line = task.file.place_of(first.line)
        return (
            f"{file.location.shown()}:{line}: {first.reason}.{advice} "
            f"{cache.rejected:,} of {counted(cache.records, 'record')} rejected, above "
            f"{self._setting}.max_rejected ({self.max_rejected:g}); "
            f"see {self._rejects_file(task).shown()}"
        )

    def _rejects_file(self, task: Task) -> Location:
        return self._rejects_folder / f"{task.partition}.{task.cache.key[:8]}.jsonl"

    def finish(self, plan: Plan) -> None:
        """Keep a rejects file for exactly the input files that have rejects now."""
        if any(task.partition is None or task.state is State.BLOCKED for task in plan.tasks):
            return
        folder = self._rejects_folder
        wanted = {
            self._rejects_file(t): t for t in plan.tasks if t.cache_entry and t.cache_entry.rejected
        }
        present = {folder / path for path in folder.walk() if path.endswith(".jsonl")}
        for outdated in present - set(wanted):
            outdated.remove()
        for file, task in wanted.items():
            if file not in present and self.is_cached(task.cache):
                assert task.file
                write_rejects(task.cache, task.file, file)

    def read_back(self, plan: Plan, pool: Pool) -> Findings:
        damaged = []
        for task in (task for task in plan.current if task.cache.rejected):
            with suppress(FileNotFoundError), (file := self._rejects_file(task)).open() as lines:
                assert task.file
                wanted = _named_rejects(task.cache, task.file)
                if any(line != other for line, other in zip_longest(lines, wanted)):
                    damaged.append(DamagedError(file.url, "it does not list the file's rejects"))
                    note_damaged(task, damaged[-1:])
        return Findings(0, damaged)

    def record_counts(self, task: Task) -> Metadata:
        """Return the metadata on a file's records and rejects."""
        counts: Metadata = {"records": task.cache.records, "rejects": task.cache.rejected}
        counts |= {"skipped": Table(rows)} if (rows := skipped_rows([task])) else {}
        if not task.cache.rejected:
            return counts
        return counts | {"rejects file": self._rejects_file(task)} | self.bad_records(task)

    def bad_records(self, task: Task) -> Metadata:
        """Return the first rejects of a file that has some."""
        rows: list[Row] = []
        for reject in first_rejects(task.cache):
            assert task.file
            file, line = task.file.place_of(reject.line)
            name = file.key if task.file.members else file_name(file.key)
            rows.append({"file": name, "line": line, "reason": reject.reason})
        return {"first bad lines": Table(rows)} if rows else {}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        records = sum(task.cache.records for task in tasks)
        return {"records": records, "rejects": sum(task.cache.rejected for task in tasks)}

    def failure_metadata(self, task: Task) -> Metadata:
        if not task.cache_entry or not task.cache.rejected:
            return super().failure_metadata(task)
        advice = (
            "Mend these records, or take the file out. To use the file without its bad records, "
            f"raise {self._setting}.max_rejected in dataprep.yaml."
        )
        return {ADVICE: advice, **self.bad_records(task)}

    def checks(self, plan: Plan, pool: Pool | None = None) -> list[Check]:
        failed = [task for task in plan.tasks if task.failed]
        records = sum(task.cache_entry.records for task in plan.tasks if task.cache_entry)
        rejected = sum(task.cache_entry.rejected for task in plan.tasks if task.cache_entry)
        shown: Metadata = {"records": records, "rejects": rejected, "failed files": len(failed)}
        summary = f"{rejected:,} of {counted(records, 'record')} rejected."
        if failed:
            summary = f"{counted(len(failed), 'file')} failed. {failed[0].reason}"
            shown = failure_metadata(failed) | shown
        return [Check("rejects", not failed, summary, shown)]

    def warnings(self, plan: Plan) -> list[str]:
        rows = skipped_rows([task for task in plan.current if task.tried])
        kinds = [f"{counted(int(r['count']), str(r['kind']))} (first {r['first']})" for r in rows]
        notes = [f"skipped {some_of(kinds, 12)}"] if kinds else []
        if not (passed := [task for task in plan.current if task.cache.rejected]):
            return notes
        rejected = counted(sum(task.cache.rejected for task in passed), "bad record")
        where = self._rejects_file(passed[0]) if len(passed) == 1 else self._rejects_folder
        files = counted(sum(t.cache.rejected if t.is_bundle else 1 for t in passed), "file")
        return [*notes, f"{rejected} in {files} left out; see {where.shown()}"]


def skipped_rows(tasks: Sequence[Task]) -> list[Row]:
    """Return each kind of part that the tasks' files have besides records, with its count."""
    counts, firsts = Counter[str](), dict[str, str]()
    for task, receipt in zip(tasks, receipts_of(tasks), strict=True):
        counts.update(receipt.skipped)
        for kind, number in receipt.first_skipped.items():
            assert task.file
            file, line = task.file.place_of(number)
            firsts.setdefault(kind, file.key if task.file.members else f"{file.key}:{line}")
    return [{"kind": kind, "count": n, "first": firsts[kind]} for kind, n in counts.most_common()]


def first_rejects(cache: CacheEntry) -> list[Reject]:
    """Return a preview, for which a file of any size is not read to its end and checked."""
    with suppress(FileNotFoundError, ValueError), cache.file(REJECTS).open() as lines:
        return [msgspec.json.decode(line, type=Reject) for line in islice(lines, _FIRST_REJECTS)]
    return []


def write_rejects(cache: CacheEntry, file: InputFile, target: Location) -> None:
    """Copy cached rejects to `target`, adding the name of the file that they are from."""
    with target.create() as stream:
        stream.writelines(_named_rejects(cache, file))


def _named_rejects(cache: CacheEntry, file: InputFile) -> Iterator[bytes]:
    with cache.checked(REJECTS).open() as lines:
        for reject in map(msgspec.json.Decoder(Reject).decode, lines):
            named, line = file.place_of(reject.line)
            row = {"file": named.key, "line": line, "reason": reject.reason}
            yield msgspec.json.encode(row) + b"\n"
