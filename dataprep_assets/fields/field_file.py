"""Reads the cached fields of one input file, for its documents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.engine.cache.entries import CacheEntry, Receipt
from dataprep_assets.fields.job import SUFFIX, FieldSummary, column_of
from dataprep_assets.project.conditions import Path
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.columns import ColumnFile, Lines


@dataclass(frozen=True)
class FieldFile:
    table: ColumnFile
    summary: FieldSummary

    @classmethod
    def of(cls, entry: CacheEntry, receipt: Receipt) -> "FieldFile":
        table = ColumnFile(CheckedFile(entry.file(SUFFIX), receipt.outputs[SUFFIX]))
        return cls(table, msgspec.convert(msgspec.to_builtins(receipt.result), FieldSummary))

    def checked(self) -> "FieldFile":
        return replace(self, table=self.table.checked())

    def runs(
        self, lines: Lines, types: Mapping[str, Any]
    ) -> Iterator[tuple[NDArray[np.intp], Any]]:
        """Yield runs of documents, as their places among `lines` and a batch of these fields.

        A document is in no run if its record's fields could not be read.
        """
        import pyarrow as pa

        from dataprep_assets.fields.values import as_type

        for places, run in self.table.runs(lines, list(map(column_of, types))):
            stored = (run.column(column_of(name)).combine_chunks() for name in types)
            yield places, pa.record_batch([*map(as_type, stored, types.values())], [*types])


def nested(columns: Mapping[Path, Any]) -> dict[str, Any]:
    """Return columns by their top-level names. Those with longer paths go into structs."""
    import pyarrow as pa

    tops = {}
    for top in dict.fromkeys(path[0] for path in columns):
        below = {path[1:]: column for path, column in columns.items() if path[0] == top}
        inner = {} if () in below else nested(below)
        tops[top] = pa.StructArray.from_arrays([*inner.values()], [*inner]) if inner else below[()]
    return tops


def missing_field(summary: FieldSummary, names: Sequence[str]) -> str | None:
    """Return a message on the first of these fields that has no value in any record."""
    types = summary.types
    for name in (name for name in names if str(types[name]) == "null"):
        hint = did_you_mean(name, [other for other in summary.found if other != name])
        hint = f" {hint}" if hint.startswith("Did") else ""
        return f'no record has a value in "{name}".{hint} {fields_found(summary)}'
    return None


def fields_found(summary: FieldSummary) -> str:
    """List the records' fields in a sentence, with the types of those that were taken."""
    types = {name: kind for name, kind in summary.types.items() if str(kind) != "null"}

    def described(name: str) -> str:
        if name not in types:
            return name
        example = f', such as "{summary.examples[name]}"' if name in summary.examples else ""
        return f"{name} ({'text' if str(types[name]) == 'string' else types[name]}{example})"

    parents = {name.rpartition(".")[0] for name in summary.found}
    names = dict.fromkeys([*types, *(name for name in summary.found if name not in parents)])
    return f"The fields found are: {some_of(list(map(described, names)), 40) or 'none'}."
