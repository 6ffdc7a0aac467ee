"""The mechanism for per-file work with receipts. An asset supplies a job and its fingerprint."""

from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import replace
from typing import Any, ClassVar

from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.jobs import FileConversion, FileJob, write_rejects
from dataprep_assets.corpus.runner import run_tasks
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache import CacheEntry, Receipt
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.step import FAILURE_RECEIPTS, Known, RunContext, State, Step, Task
from dataprep_assets.report.metadata import Check, Metadata, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import FORMAT_VERSION


class PerFile(Step):
    partitioned = True
    outputs: ClassVar[tuple[str, ...]]
    """The names of what the job writes."""
    check_descriptions: ClassVar[Mapping[str, str]] = {
        "rejects": "Every file can be read to its end, with no more bad records than max_rejected."
    }

    def __init__(self, raw: Raw, layout: Layout, section: str, max_rejected: float) -> None:
        super().__init__(raw.entry, [raw], layout.shelf(self.kind))
        self._rejects = layout.rejects / raw.entry / self.kind
        self._setting = f"{section}.{raw.entry}"
        # Not part of the fingerprint: raising it for one file must not redo all the others.
        self.max_rejected = max_rejected

    @abstractmethod
    def job(self) -> FileJob[Any]: ...

    @abstractmethod
    def settings_version(self) -> str:
        """A fingerprint of all besides a file's content that the job's result depends on."""

    @abstractmethod
    def result_facts(self, item: Task, receipt: Receipt) -> Metadata: ...

    def identity(self, file: InputFile) -> object:
        """What the result depends on of a file, besides its content."""
        return file.format

    def survey(self, known: Known) -> list[Task]:
        marks, settings = self.shelf.marks(), self.settings_version()
        items = []
        for raw in known[self.upstream[0]]:
            item = Task(
                self, raw.partition, State.WAITING, f"the file is {raw.reason}", file=raw.file
            )
            if raw.failed:
                item = replace(item, state=State.BLOCKED, reason=f"{raw.step.name} failed")
            elif raw.state is State.CURRENT and raw.file:
                work = fingerprint(FORMAT_VERSION, settings, self.identity(raw.file), raw.version)
                item = self._judge(replace(item, work=work, marks=marks[work]))
            items.append(item)
        return items

    def _held_by(self, needed: Task, known: Known) -> list[Task]:
        """Every file's item, while something that all of them need is not current."""
        state = State.BLOCKED if needed.holds_back else State.WAITING
        reason = f"{'needs' if needed.holds_back else 'waits for'} {needed.step.name}"
        return [Task(self, raw.partition, state, reason) for raw in known[self.upstream[0]]]

    def _is_cached(self, item: Task) -> bool:
        outputs = {*self.outputs, "rejects"} if item.marks.rejected else set(self.outputs)
        return bool(item.marks.done) and outputs <= item.marks.suffixes

    def _judge(self, item: Task) -> Task:
        marks = item.marks
        if not self._is_cached(item):
            reason = "not built from this content with these settings"
            return self._failed_before(replace(item, state=State.STALE, reason=reason))
        if marks.rejected and marks.rejected / marks.records > self.max_rejected:
            return replace(item, state=State.REFUSED, reason=self._too_many_rejects(item))
        return replace(item, state=State.CURRENT, reason="", version=item.work)

    def _too_many_rejects(self, item: Task) -> str:
        receipt = item.receipt()
        first = receipt.first_reject
        assert item.file and first
        advice = f" Set {self._setting}.text to one of them." if "(found: " in first.reason else ""
        return (
            f"{item.file.location.shown()}:{first.line}: {first.reason}.{advice} "
            f"{receipt.rejected:,} of {counted(receipt.records, 'record')} rejected, above "
            f"{self._setting}.max_rejected ({self.max_rejected:g}); "
            f"see {self._rejects_file(item).shown()}"
        )

    def work(self, items: Sequence[Task], known: Known, run: RunContext) -> Iterator[Task]:
        by_work = defaultdict(list)
        for item in items:
            by_work[item.work].append(item)
        # Files with the same content share one task.
        files = {work: same[0].file for work, same in by_work.items()}
        job = self.job()
        tasks = [
            FileConversion(job, file, self.shelf, work) for work, file in files.items() if file
        ]
        advance = run.begin(self.name, sum(task.file.stat.size for task in tasks), "B")
        ended = run_tasks(tasks, run.pool, run.scratch / self.name, advance)
        return (self._ended(item, future) for task, future in ended for item in by_work[task.work])

    def _ended(self, item: Task, future: Future[Receipt]) -> Task:
        try:
            receipt = future.result()
        except Exception as error:
            return self._fail(item, error)
        self.shelf.clear(item.work, item.marks, FAILURE_RECEIPTS)
        marks = CacheEntry(
            {*self.outputs, "rejects"}, receipt.suffix, receipt.records, receipt.rejected
        )
        return self._judge(replace(item, marks=marks, tried=True))

    def _rejects_file(self, item: Task) -> Location:
        return self._rejects / f"{item.partition}.{item.work[:8]}.jsonl"

    def finish(self, items: Sequence[Task]) -> None:
        """Keeps a rejects file, naming its input, for exactly the files that have rejects now."""
        if any(item.partition is None or item.state is State.BLOCKED for item in items):
            return
        wanted = {self._rejects_file(item): item for item in items if item.marks.rejected}
        present = {self._rejects / path for path in self._rejects.walk() if path.endswith(".jsonl")}
        for outdated in present - set(wanted):
            outdated.remove()
        for file in set(wanted) - present:
            item = wanted[file]
            if "rejects" in item.marks.suffixes:
                write_rejects(self.shelf.file(item.work, "rejects"), item.partition or "", file)

    def facts(self, item: Task) -> Metadata:
        receipt = item.receipt()
        facts: Metadata = {"path": self.shelf.file(item.work, self.outputs[0])}
        facts |= self.result_facts(item, receipt)
        facts |= {"records": receipt.records, "rejects": receipt.rejected}
        if receipt.rejected:
            facts["rejects file"] = self._rejects_file(item)
        return facts

    def checks(self, items: Sequence[Task], pool: Pool | None = None) -> list[Check]:
        failed = [item for item in items if item.failed]
        records = sum(item.marks.records for item in items)
        rejected = sum(item.marks.rejected for item in items)
        facts: Metadata = {"records": records, "rejects": rejected, "failed files": len(failed)}
        summary = f"{rejected:,} of {counted(records, 'record')} rejected."
        if failed:
            summary = f"{counted(len(failed), 'file')} failed. {failed[0].reason}"
            rows = failed[:100]
            facts["failures"] = Table(
                [{"file": i.partition or "", "reason": i.reason} for i in rows]
            )
        return [Check("rejects", not failed, summary, facts)]

    def warnings(self, items: Sequence[Task]) -> list[str]:
        passed = [item for item in items if item.state is State.CURRENT and item.marks.rejected]
        if not passed:
            return []
        rejected = counted(sum(item.marks.rejected for item in passed), "bad record")
        where = self._rejects_file(passed[0]) if len(passed) == 1 else self._rejects
        return [f"{rejected} in {counted(len(passed), 'file')} left out; see {where.shown()}"]


class BesideTokens(PerFile):
    """Further work on a corpus's files. Bad records are for the tokens to judge and report."""

    check_descriptions: ClassVar[Mapping[str, str]] = {}

    def __init__(self, raw: Raw, layout: Layout) -> None:
        super().__init__(raw, layout, "corpora", max_rejected=1)

    def finish(self, items: Sequence[Task]) -> None:
        pass

    def checks(self, items: Sequence[Task], pool: Pool | None = None) -> list[Check]:
        return []

    def warnings(self, items: Sequence[Task]) -> list[str]:
        return []
