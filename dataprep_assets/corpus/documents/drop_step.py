"""The base of the per-file steps that read documents and drop some of them."""

from abc import abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec

from dataprep_assets.corpus.documents.document import Document, documents_of, reading_of
from dataprep_assets.corpus.documents.drops import Drop
from dataprep_assets.corpus.documents.jobs import Output
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.step import RunContext, Step
from dataprep_assets.engine.model.task import Task, summed
from dataprep_assets.engine.released_results import require_lines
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
        documents = [document for document in documents_of(block, self.rule) if document.text]
        # A bad record is in no dataset, and its corpus's tokens report it.
        block.rejects.clear()
        return self.find(documents)

    def write(self, converted: Iterator[Sequence[Drop]], output: Output) -> dict[str, Any]:
        count, first = 0, list[Drop]()
        with output(self.suffix).create() as stream:
            for drops in converted:
                stream.write(msgspec.json.Encoder().encode_lines(drops))
                count += len(drops)
                first += drops[: _FIRST_ROWS - len(first)]
        return {self.suffix: count, "first": first}


class DropStep(RecordStep):
    """A step that drops documents. Its kind declares `drops` and one output, the drop table."""

    def __init__(self, raw: Step, rule: TextRule, *shared: Step) -> None:
        super().__init__(raw.entry, [raw, *shared], raw.layout)
        self.rule, self.text_fields = rule, rule.fields

    @abstractmethod
    def finder(self, task: Task) -> FindDrops:
        """Return the function that judges the documents of a task's file."""

    def finder_settings(self, shared: Sequence[Task]) -> NamedValues:
        """Return all that the finder's verdicts depend on, besides the documents."""
        return {}

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {**self.finder_settings(shared), **self.rule.named_values()}

    def job(self, task: Task, run: RunContext) -> DropJob:
        return DropJob(self.rule, self.finder(task), self.kind.outputs[0])

    def released_checksums(self, task: Task) -> dict[str, str]:
        (suffix,) = self.kind.outputs
        require_lines(task.cache.file(suffix), task.cache.receipt().result[suffix])
        return {}

    def metadata(self, task: Task) -> Metadata:
        (suffix,), result = self.kind.outputs, task.cache.receipt().result
        shown: Metadata = {"path": task.cache.file(suffix), suffix: result[suffix]}
        assert self.kind.drops
        rows = [{"line": row["line"], **self.kind.drops.columns(row)} for row in result["first"]]
        return shown | ({f"first {suffix}": Table(rows)} if rows else {})

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        (suffix,) = self.kind.outputs
        return {**summed(tasks, {suffix: suffix})}
