"""The base of every step that has no partitions, and makes one result from all its inputs."""

import time
from abc import abstractmethod
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import ClassVar

from msgspec import structs

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.cache.entries import CacheDir, Receipt
from dataprep_assets.engine.cache.keys import NamedValues, settings_digest
from dataprep_assets.engine.model.step import Plan, Plans, RunContext, State, Step, Task
from dataprep_assets.engine.plan.file_hashes import hash_now, plan_hashes
from dataprep_assets.errors import DamagedError, DataprepError, explain
from dataprep_assets.storage.checksums import CheckedFile, checksum_of, checksums_below
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.location import Location


class FanInStep(Step):
    partitioned = False
    has_own_files: ClassVar[bool] = False
    """Whether the settings name files. A fault in those fails this step, not the whole run."""

    def own_files(self) -> Mapping[str, Listing]:
        """List the files that the settings name, under a folder name for each list's hashes."""
        return {}

    @abstractmethod
    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        """Return all that the result depends on besides the inputs."""

    @abstractmethod
    def make(self, task: Task, run: RunContext) -> object:
        """Write the outputs, and return a dataclass for the receipt."""

    def defect(self, task: Task) -> str | None:
        """Return why a task with a receipt and all its outputs must be built again, if so."""
        return None

    def files_for_users(self, task: Task, receipt: Receipt) -> list[Location]:
        """Return the published files whose checksums go in a task's receipt.

        Return none if a task with another key has published over them.
        """
        return []

    def can_use(self, source: Task) -> bool:
        """Return whether an input is in a state in which the step can be built."""
        return source.current

    def plan(self, plans: Plans) -> Plan:
        inputs = [task for step in self.upstream for task in plans[step].tasks]
        task = Task(self, None, State.WAITING, inputs=inputs)
        try:
            return Plan(self, [self._planned(task)])
        except (DataprepError, OSError) as error:
            if not self.has_own_files or isinstance(error, DamagedError):
                raise
            return Plan(self, [task.as_failed(explain(error), refused=True)])

    def _planned(self, task: Task) -> Task:
        ready = all(map(self.can_use, task.inputs))
        if self.follows_inputs and not ready:
            # The step's own files may be those that the inputs have yet to write.
            return structs.replace(
                task, settings={} if self.has_own_files else self.settings([])
            ).as_waiting_or_blocked()
        own_files = [hash_now(plan_hashes(self, *named)) for named in self.own_files().items()]
        task = structs.replace(task, settings=self.settings(own_files), own_files=own_files)
        judged = self._with_state(task)
        return judged if ready or judged.current else task.as_waiting_or_blocked()

    def cache_key(self, task: Task, digest: str) -> str:
        """Return the key for a task's inputs and a digest of its settings."""
        inputs = task.inputs if self.follows_inputs else []
        versions = [(source.step.name, source.partition, source.data_version) for source in inputs]
        return fingerprint(self.kind.version, self.name, digest, versions)

    def _with_state(self, task: Task) -> Task:
        cache_dir = self.layout.cache_dir(self.kind.name)
        entries = cache_dir.entries()
        key = self.cache_key(task, settings_digest(self.kind.name, task.settings))
        task = structs.replace(task, cache_entry=entries.get(key) or cache_dir.entry(key))
        if damaged := task.as_damaged(self.kind.outputs):
            return damaged
        if not task.cache.done:
            return task.as_stale()
        defect = self.defect(task)
        return task.as_stale(defect) if defect else task.as_current(task.cache.key)

    def build(self, task: Task, run: RunContext) -> Task:
        started, before = time.monotonic(), task.cache
        for path in damage.problems if (damage := before.damage()) else ():
            if not self.layout.cache.holds(file := self.layout.root / path):
                file.remove()
        receipt = Receipt(self.make(task, run), time.monotonic() - started)
        listed = CacheDir(before.folder).entries().get(before.key, before)
        receipt = run.pool.near_data(partial(before.with_checksums, receipt, listed.outputs))
        receipt = before.save_receipt(self._with_published(task, receipt, run.pool))
        listed.clear_all_but(entry := before.with_receipt(receipt))
        return structs.replace(task.as_current(entry.key), cache_entry=entry, tried=True)

    def _with_published(self, task: Task, receipt: Receipt, pool: Pool) -> Receipt:
        if not (paths := list(map(self.layout.path_of, self.files_for_users(task, receipt)))):
            return receipt
        read = partial(checksums_below, self.layout.root, paths)
        return replace(receipt, published=pool.near_data(read))

    def published_files(self, task: Task) -> list[CheckedFile]:
        receipt = task.cache.receipt()
        checksums = receipt.published if self.files_for_users(task, receipt) else {}
        return [
            CheckedFile(self.layout.root / path, checksum) for path, checksum in checksums.items()
        ]

    def receipts(self) -> Iterator[Receipt]:
        """Yield every sound receipt of this kind, whatever its key."""
        for entry in self.layout.cache_dir(self.kind.name).entries().values():
            with suppress(DamagedError):
                if entry.done:
                    yield entry.receipt()

    def unsound(self, files: Iterable[Location]) -> list[Location]:
        """Return the published files that receipts name, and whose checksum none of them has.

        Call this before using what a task with another key has published.
        """
        known: dict[str, set[str]] = defaultdict(set)
        present = {self.layout.path_of(file): file for file in files if file.stat()}
        for receipt in self.receipts() if present else ():
            for path, checksum in receipt.published.items():
                known[path].add(checksum)
        return [
            f for path, f in present.items() if known[path] and checksum_of(f) not in known[path]
        ]
