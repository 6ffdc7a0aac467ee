"""The base of the per-file steps that read the records of their files."""

from abc import abstractmethod
from collections.abc import Sequence
from functools import partial
from typing import Any

from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.jobs import FileConversion, FileJob
from dataprep_assets.corpus.documents.runner import convert
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.model.step import RunContext
from dataprep_assets.engine.model.task import Task
from dataprep_assets.engine.plan.per_file import PerFileStep
from dataprep_assets.migrate import misread


class RecordStep(PerFileStep):
    text_fields: Sequence[str] | None = None
    """The fields that the step reads as text, or None if it takes whole records."""

    def was_misread(self, task: Task, pool: Pool) -> bool:
        assert task.file
        fields = None if self.text_fields is None else tuple(self.text_fields)
        look = partial(misread.was_misread, task.file, fields)
        return misread.may_be_misread(task.file, task.cache) and pool.submit(look).result()

    @abstractmethod
    def job(self, task: Task, run: RunContext) -> FileJob[Any]:
        """Return what the workers do with the records of a task's file."""

    def make(self, task: Task, run: RunContext) -> Receipt:
        assert task.file
        conversion = FileConversion(self.job(task, run), task.file, task.cache)
        return convert(conversion, run.pool, run.scratch / self.name, run.advance, run.share)
