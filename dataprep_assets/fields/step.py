"""The asset `<corpus>/fields`."""

from collections.abc import Iterable, Sequence

from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import RunContext, Task, receipts_of
from dataprep_assets.fields.field_file import FieldFile
from dataprep_assets.fields.job import SUFFIX, FieldJob, FieldSummary
from dataprep_assets.report.metadata import Metadata, Table
from dataprep_assets.storage.inputs import InputFile


class Fields(RecordStep):
    kind = Kind(
        "fields",
        version=3,
        description="The fields of each file's records that datasets select by, or carry on. A "
        "changed threshold reads these, and no input.",
        upstream=("raw",),
        outputs=(SUFFIX,),
    )

    def __init__(self, raw: Raw, rule: TextRule, names: Iterable[str]) -> None:
        super().__init__(raw.entry, [raw], raw.layout)
        self.names, self.runs_with = sorted(names), raw
        self._text_fields = None if rule.takes_whole_records else rule.fields

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        # The text fields decide where the records of a .json or a CSV file are.
        return {"fields": self.names, "text": self._text_fields}

    def job(self, task: Task, run: RunContext) -> FieldJob:
        return FieldJob(self._text_fields, self.names)

    def can_share_pass(self, file: InputFile) -> bool:
        # A table's columns are read apart anyway, and a bad cell must not reject the row's text.
        return file.format.container not in ("parquet", "arrow")

    def metadata(self, task: Task) -> Metadata:
        summary = task.result(FieldSummary)
        types = [{"field": name, "type": str(kind)} for name, kind in summary.types.items()]
        return {
            "path": task.cache.file(SUFFIX),
            **self.totals([task]),
            "fields taken": Table(types),
            "fields found": ", ".join(summary.found),
        }

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {"records": sum(task.cache.records for task in tasks)}


def field_files(tasks: Sequence[Task]) -> dict[tuple[str, str | None], FieldFile]:
    """Open the results of those tasks that hold fields, by corpus and partition."""
    own = [task for task in tasks if isinstance(task.step, Fields)]
    return {
        (task.step.entry, task.partition): FieldFile.of(task.cache, receipt)
        for task, receipt in zip(own, receipts_of(own), strict=True)
    }
