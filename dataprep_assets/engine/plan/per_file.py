"""The base of every step that has a partition for each input file and caches a result for it."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import ClassVar

from msgspec import structs

from dataprep_assets.engine.cache.entries import REJECTS, CacheEntry, Receipt
from dataprep_assets.engine.cache.keys import NamedValues, format_values, settings_digest
from dataprep_assets.engine.model.step import (
    FilePlanner,
    Plan,
    Plans,
    RunContext,
    State,
    Step,
    Task,
)
from dataprep_assets.engine.plan.publishing import Publisher
from dataprep_assets.errors import DataprepError, RefusedError, explain
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.fingerprint import fingerprint


class PerFileStep(Step):
    """A file's task depends on the same file's task in each per-file step upstream.

    It also depends on each fan-in upstream. Their tasks are the shared inputs, which come last.
    """

    partitioned = True
    uses_file_name: ClassVar[bool] = False
    """Whether a result depends on the file's name. Otherwise a renamed file keeps its result."""
    publisher: Publisher | None = None

    @abstractmethod
    def settings(self, shared: Sequence[Task]) -> NamedValues:
        """Return all that a result depends on besides its file, with what it uses of `shared`."""

    @abstractmethod
    def make(self, task: Task, run: RunContext) -> Receipt:
        """Write one file's outputs to the cache, and return a receipt.

        A receipt that has the outputs' checksums must have been saved already.
        """

    def own_files(self) -> Sequence[Plan]:
        """Return the hashes of the files that the settings name. A fault fails only this step."""
        return ()

    def refusal(self, task: Task) -> str | None:
        """Return why a cached result is not good enough to use, if it is not."""
        return None

    def plan(self, plans: Plans) -> Plan:
        steps = [s for s in (*self.upstream, *self.after) if s.partitioned and s in plans]
        by_file = [{task.partition: task for task in plans[step].tasks} for step in steps]
        inputs = [[of.get(key, task) for of in by_file] for key, task in by_file[0].items()]
        # A task that only removes the output of a file that is gone has no file, but an entry.
        inputs = [row for row in inputs if row[0].file or not row[0].cache_entry]
        shared = [plans[step].tasks[0] for step in self.upstream if not step.partitioned]
        if pending := [task for task in shared if not task.current]:
            held = (Task(self, row[0].partition, State.WAITING) for row in inputs)
            return Plan(
                self,
                [structs.replace(task, inputs=pending).as_waiting_or_blocked() for task in held],
            )

        def refused(error: Exception) -> Plan:
            task = Task(self, None, State.REFUSED, explain(error))
            return Plan(self, [structs.replace(task, partition=row[0].partition) for row in inputs])

        try:
            self.own_files()
        except (DataprepError, OSError) as error:
            return refused(error)
        try:
            planner = self.file_planner(shared, plans)
        except RefusedError as error:
            # The text may depend on another step's file, as C4's does on the language model.
            return refused(error)
        removals: list[Task] = []
        if self.publisher and all(row[0].file for row in inputs):
            planner, removals = self.publisher.plan(
                planner, [row[0] for row in inputs], self.is_cached
            )
        return Plan(self, [*map(planner, inputs), *removals], planner)

    def file_planner(self, shared: Sequence[Task], plans: Plans) -> FilePlanner:
        """List the cache once, and return a function that plans any one file."""
        settings, cache_dir = self.settings(shared), self.layout.cache_dir(self.kind.name)
        digest, entries = settings_digest(self.kind.name, settings), cache_dir.shared_entries()
        blank = Task(self, None, State.WAITING, settings=settings, own_files=self.own_files())

        def plan_file(inputs: Sequence[Task]) -> Task:
            own = [task for task in inputs if task.step in self.upstream]
            partition, file = own[0].partition, own[0].file
            task = structs.replace(blank, partition=partition, file=file, inputs=(*own, *shared))
            # The shared inputs are current, or no file would be planned.
            is_ready = all(source.current for source in own)
            if not file or not (is_ready or all(s.current for s in self.keyed_inputs(task))):
                return task.as_waiting_or_blocked()
            entry = entries.get(key := self.key_of(task, digest)) or cache_dir.entry(key)
            # An input that is not in the key is needed only to make the result.
            if not is_ready and not self.is_cached(entry):
                return task.as_waiting_or_blocked()
            return self._with_state(structs.replace(task, cache_entry=entry))

        return plan_file

    def key_of(self, task: Task, digest: str) -> str:
        """Return the cache key of a task whose inputs are current, given its settings' digest."""
        assert task.file
        read_as = format_values(task.file.format)
        identity = (read_as, task.file.key) if self.uses_file_name else read_as
        versions = [source.data_version for source in self.keyed_inputs(task)]
        return fingerprint(self.kind.version, digest, identity, *versions)

    def keyed_inputs(self, task: Task) -> Sequence[Task]:
        """Return the inputs whose versions are in a task's key. Its settings cover any others."""
        return [source for source in task.inputs if source.step.partitioned]

    def required_outputs(self, entry: CacheEntry) -> Sequence[str]:
        return [*self.kind.outputs, REJECTS] if entry.rejected else self.kind.outputs

    def is_cached(self, entry: CacheEntry) -> bool:
        return entry.is_whole(self.required_outputs(entry))

    def _with_state(self, task: Task) -> Task:
        entry = task.cache
        if damaged := task.as_damaged(self.required_outputs(entry)):
            return damaged
        if not entry.done:
            return task.as_stale()
        if refusal := self.refusal(task):
            return structs.replace(task, state=State.REFUSED, reason=refusal)
        return task.as_current(entry.key)

    def build(self, task: Task, run: RunContext) -> Task:
        if self.publisher and not task.file:
            return self.publisher.remove(task)
        entry = task.cache
        if not self.is_cached(entry):
            # Files with the same content have the same key, and share the work.
            receipt = run.once(entry.file(""), lambda: self._make_with_receipt(task, run))
        else:
            receipt = entry.receipt()
        made = self._with_state(
            structs.replace(task, cache_entry=entry.with_receipt(receipt), tried=True)
        )
        if self.publisher:
            self.publisher.publish(made, run.pool)
        entry.clear_all_but(made.cache)
        return made

    def _make_with_receipt(self, task: Task, run: RunContext) -> Receipt:
        receipt = self.make(task, run)
        if receipt.outputs:
            return receipt
        return task.cache.save_receipt(task.cache.with_checksums(receipt, self.kind.outputs))

    def published_files(self, task: Task) -> list[CheckedFile]:
        return self.publisher.published_files(task) if self.publisher else []
