"""Reads whole columns of fields for a table of documents, from the cache or else the inputs."""

import tempfile
from collections.abc import Sequence
from typing import Any

import pyarrow as pa
from numpy.typing import NDArray

from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.passes.jobs import FileConversion
from dataprep_assets.engine.cache.entries import CacheEntry
from dataprep_assets.engine.model.step import Plans, Task
from dataprep_assets.errors import DataprepError
from dataprep_assets.fields.field_file import FieldFile, missing_field
from dataprep_assets.fields.job import FieldJob, merged
from dataprep_assets.fields.step import Fields, field_files
from dataprep_assets.storage.columns import ArrowTable, Lines, aligned
from dataprep_assets.storage.locate import locate


def read_fields(
    plans: Plans,
    rule: TextRule,
    tasks: Sequence[Task],
    lines: Sequence[NDArray[Any]],
    names: Sequence[str],
) -> list[tuple[str, Any]]:
    """Return each field's column, for the documents at these lines of the tasks' files."""
    if not names:
        return []
    corpus, partitions = tasks[0].step.entry, {task.partition for task in tasks}
    steps = [s for s in plans if isinstance(s, Fields) and s.entry == corpus]
    usable = (task for step in steps if {*names} <= {*step.names} for task in plans[step].current)
    cached = field_files([task for task in usable if task.partition in partitions])
    with tempfile.TemporaryDirectory() as folder:
        files = [
            cached.get((corpus, task.partition)) or _from_input(task, rule, names, folder)
            for task in tasks
        ]
        summary = merged([file.summary for file in files])
        if problem := missing_field(summary, names):
            raise DataprepError(f"fields: {problem}")
        types = {name: summary.lossless_types[name] for name in names}
        tables = [field_table(*pair, types) for pair in zip(files, lines, strict=True)]
    whole = pa.concat_tables(tables)
    return [(name, whole.column(name)) for name in names]


def _from_input(task: Task, rule: TextRule, names: Sequence[str], folder: str) -> FieldFile:
    assert task.file
    entry = CacheEntry(locate(folder), task.cache.key)
    return FieldFile.of(entry, FileConversion(FieldJob(rule.fields, names), task.file, entry).run())


def field_table(file: FieldFile, lines: Lines, types: dict[str, Any]) -> ArrowTable:
    """Return a row for each line, with nulls where the record's fields could not be read."""
    nulls = {name: pa.nulls(len(lines), kind) for name, kind in types.items()}
    return aligned(file.runs(lines, types), len(lines)) or pa.table(nulls)
