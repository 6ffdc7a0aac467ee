"""The base of the per-file steps that read documents and drop some of them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.drops import Drop, write_drops
from dataprep_assets.corpus.documents.extraction import nonempty_documents, reading_of
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import with_stored_text
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.step import RunContext, Step, Task, summed
from dataprep_assets.report.metadata import Metadata, Table

FindDrops = Callable[[list[Document]], Sequence[Drop]]
"""Returns the drops among some documents of a file. It runs on the workers, so it must pickle."""

_FIRST_ROWS = 10


@dataclass(frozen=True)
class DropJob:
    rule: TextRule
    find: FindDrops
    suffix: str

    @property
    def reading(self) -> Reading:
        return reading_of(self.rule, ID_FIELD)

    def convert(self, block: Block, first: bool) -> Sequence[Drop]:
        return self.find(nonempty_documents(block, self.rule))

    def write(self, converted: Iterator[Sequence[Drop]], output: Output) -> dict[str, Any]:
        first: list[Drop] = []

        def noted() -> Iterator[Sequence[Drop]]:
            for drops in converted:
                first.extend(drops[: _FIRST_ROWS - len(first)])
                yield drops

        return {self.suffix: write_drops(output(self.suffix), noted()), "first": first}


class DropStep(RecordStep):
    """A step that drops documents. Its kind declares `drops` and one output, the drop table."""

    def __init__(self, raw: Step, rule: TextRule, *others: Step) -> None:
        """Set up the step. The other inputs are the stored text, if there is one, and fan-ins."""
        super().__init__(raw.entry, [raw, *others], raw.layout)
        self.rule = rule

    @abstractmethod
    def finder(self, task: Task) -> FindDrops:
        """Return the function that judges the documents of a task's file."""

    def finder_settings(self, shared: Sequence[Task]) -> NamedValues:
        """Return all that the finder's verdicts depend on, besides the documents."""
        return {}

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {**self.finder_settings(shared), **self.rule.named_values()}

    def job(self, task: Task, run: RunContext) -> DropJob:
        rule = with_stored_text(self.rule, task.inputs)
        return DropJob(rule, self.finder(task), self.kind.outputs[0])

    def metadata(self, task: Task) -> Metadata:
        (suffix,), result = self.kind.outputs, task.cache.receipt().result
        shown: Metadata = {"path": task.cache.file(suffix), suffix: result[suffix]}
        assert self.kind.drops
        rows = [{"line": row["line"], **self.kind.drops.columns(row)} for row in result["first"]]
        return shown | ({f"first {suffix}": Table(rows)} if rows else {})

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        (suffix,) = self.kind.outputs
        return {**summed(tasks, {suffix: suffix})}
