"""Drop tables, in which an asset names the documents that every dataset must leave out.

A table belongs to one input file. It has a row for each dropped document, with its `line`, the
`reason`, and any further `details` as JSON.
"""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from dataprep_assets.engine.model.step import Task
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.checksums import Writable
from dataprep_assets.storage.columns import (
    LINE,
    ArrowTable,
    ColumnFile,
    Lines,
    in_groups,
    table_of,
    write_parquet,
)


@dataclass(frozen=True)
class Drop:
    """A row of the table. A rule with more to say about a document adds fields in a subclass."""

    line: int
    reason: str


def write_drops(target: Writable, batches: Iterable[Sequence[Drop]]) -> int:
    """Write a drop table, and return its number of rows."""
    return write_parquet(target, in_groups(map(_table, filter(None, batches))))


def _table(drops: Sequence[Drop]) -> ArrowTable:
    drops = sorted(drops, key=lambda drop: drop.line)
    details = ({k: v for k, v in vars(drop).items() if k not in (LINE, "reason")} for drop in drops)
    return table_of(
        {
            LINE: np.array([drop.line for drop in drops], np.int64),
            "reason": [drop.reason for drop in drops],
            "details": [msgspec.json.encode(fields).decode() for fields in details],
        }
    )


def drop_table(task: Task) -> ColumnFile:
    """Open the result of a current task whose kind declares `drops`."""
    return ColumnFile(task.cache.checked(task.step.kind.outputs[0]))


def drops_at(
    table: ColumnFile, lines: Lines, reasons: Sequence[str]
) -> Iterator[tuple[int, str, dict[str, Any]]]:
    """Yield the line, the reason and the details of each of these lines that is dropped."""
    for _, run in table.runs(np.unique(lines)):
        for row in run.to_pylist():
            if row["reason"] not in reasons:
                raise RefusedError(f'"{row["reason"]}" is not among the reasons {reasons}.')
            yield row[LINE], row["reason"], msgspec.json.decode(row["details"])
