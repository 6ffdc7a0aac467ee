"""The mechanism for work on everything upstream at once. An asset supplies `make`."""

import time
from abc import abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import replace

from dataprep_assets.engine.cache import CacheEntry, Receipt
from dataprep_assets.engine.step import FAILURE_RECEIPTS, Known, RunContext, State, Step, Task
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.stored import FORMAT_VERSION


class FanIn(Step):
    partitioned = False
    follows_inputs = True
    """Otherwise it needs its inputs to be made, and then stays current whatever they do."""

    reads_files = False
    """Whether its settings name files of their own, whose faults are then its alone."""
    changed = 0.0
    """When the files that `settings_version` looked at last changed."""

    def settings_version(self) -> str:
        """A fingerprint of all besides its inputs that the result depends on."""
        return ""

    @abstractmethod
    def make(self, inputs: Sequence[Task], run: RunContext, work: str) -> object:
        """Does the work of this name, and returns a dataclass for the receipt."""

    def defect(self, item: Task) -> str | None:
        """Why work that has its receipt must be done again, if it must."""
        return None

    def _inputs(self, known: Known) -> list[Task]:
        return [item for step in self.upstream for item in known[step]]

    def survey(self, known: Known) -> list[Task]:
        if not self.reads_files:
            return self._survey(known)
        try:
            return [replace(item, changed=self.changed) for item in self._survey(known)]
        except (DataprepError, OSError) as error:
            return [Task(self, None, State.REFUSED, explain(error))]

    def _survey(self, known: Known) -> list[Task]:
        inputs = self._inputs(known)
        if not self.follows_inputs and (item := self._judge([])).state is State.CURRENT:
            return [item]
        if held := [item for item in inputs if item.holds_back]:
            names = [" ".join(filter(None, [item.step.name, item.partition])) for item in held]
            passed_on = isinstance(held[0].step, FanIn) and held[0].state is State.BLOCKED
            reason = held[0].reason if passed_on else f"needs {some_of(names, 3)}, which failed"
            return [Task(self, None, State.BLOCKED, reason)]
        if behind := [item.step.name for item in inputs if item.state is not State.CURRENT]:
            return [Task(self, None, State.WAITING, f"waits for {some_of(sorted(set(behind)))}")]
        return [self._judge(inputs if self.follows_inputs else [])]

    def _judge(self, inputs: Sequence[Task]) -> Task:
        versions = [(item.step.name, item.partition, item.version) for item in inputs]
        work = fingerprint(FORMAT_VERSION, self.name, self.settings_version(), versions)
        item = Task(self, None, State.CURRENT, "", work, work, self.shelf.marks()[work])
        why = self.defect(item) if item.marks.done else "not built from these inputs and settings"
        if why:
            item = self._failed_before(replace(item, state=State.STALE, reason=why))
        return item

    def work(self, items: Sequence[Task], known: Known, run: RunContext) -> Iterator[Task]:
        for item in items:
            started = time.monotonic()
            try:
                result = self.make(self._inputs(known), run, item.work)
                receipt = Receipt(result, time.monotonic() - started)
                self.shelf.file_receipt(item.work, receipt)
            except Exception as error:
                yield self._fail(item, error)
                continue
            self.shelf.clear(item.work, item.marks, FAILURE_RECEIPTS)
            marks = CacheEntry(done=receipt.suffix)
            yield replace(item, state=State.CURRENT, reason="", marks=marks, tried=True)
