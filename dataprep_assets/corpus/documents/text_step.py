"""The asset `<corpus>/text`, which stores a corpus's text where making it again would be costly.

Tokens, signals and signatures are made in the pass that reads a file. Decontamination, entropies
and `format: documents` come later, and read this. It holds only the text after cleaning, so nothing
that cleaning has removed is stored.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.names import value_at
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.formats.stored_text import rows_of
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import RunContext, Task, summed
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.columns import ArrowTable, ColumnFile, write_parquet

SUFFIX = "parquet"
NAME_FIELDS = ("sample_id", "title", "qid", "paper_id", "path", "url", ID_FIELD)
"""The fields that may name a document, in the order in which BLT looks for them."""


@dataclass(frozen=True)
class StoredFile:
    documents: int


@dataclass(frozen=True)
class TextJob:
    rule: TextRule
    copied: Sequence[str]

    @property
    def reading(self) -> Reading:
        return replace(
            reading_of(self.rule, ID_FIELD), optional=[*NAME_FIELDS, *self.copied], exact=True
        )

    def convert(self, block: Block, first: bool) -> tuple[ArrowTable, int]:
        rows = []
        for document in documents_of(block, self.rule):
            record = document.record
            names = {name: self.rule.as_id(record, name) for name in NAME_FIELDS if name in record}
            as_given = {name: record[name] for name in (ID_FIELD, *self.copied) if name in record}
            as_given |= {name: value_at(record, name) for name in self.copied if "." in name}
            rows.append((document.line, document.text, names | as_given))
        table = rows_of(block, rows)
        # The steps that read the text report its bad records.
        block.rejects.clear()
        return table, len(rows)

    def write(self, converted: Iterator[tuple[ArrowTable, int]], output: Output) -> StoredFile:
        documents = 0

        def tables() -> Iterator[ArrowTable]:
            nonlocal documents
            for table, count in converted:
                documents += count
                yield table

        write_parquet(output(SUFFIX), tables(), use_dictionary=["kind"])
        return StoredFile(documents)


class HoldsText:
    """Marks a per-file step whose output `parquet` is its file's text, to read in its place."""


class StoredText(HoldsText, RecordStep):
    kind = Kind(
        "text",
        version=1,
        description="Each file's text after extraction and cleaning, for decontamination, "
        "entropies, clean.repeated and format: documents. It spares them extracting "
        "and cleaning it again.",
        upstream=("raw",),
        outputs=(SUFFIX,),
    )

    def __init__(self, raw: Raw, rule: TextRule, copied: Sequence[str]) -> None:
        """Set up the step. `copied` has the fields that become tags of the documents."""
        super().__init__(raw.entry, [raw], raw.layout)
        self.runs_with, self._job = raw, TextJob(rule, copied)

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {**self._job.rule.named_values(), "copied fields": self._job.copied}

    def job(self, task: Task, run: RunContext) -> TextJob:
        return self._job

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {**summed(tasks, {"documents": "documents"})}


def with_stored_text(rule: TextRule, tasks: Sequence[Task]) -> TextRule:
    """Return the rule for one file. It reads the stored text, if one of the file's tasks has it."""
    for task in tasks:
        if isinstance(task.step, HoldsText):
            return replace(rule, stored=ColumnFile(task.cache.checked(SUFFIX)))
    return rule
