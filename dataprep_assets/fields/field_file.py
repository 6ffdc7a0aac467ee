"""Reads the cached fields of one input file, for its documents."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.engine.cache.entries import CacheEntry, Receipt
from dataprep_assets.fields.job import SIZE_BYTES, SUFFIX, FieldSummary
from dataprep_assets.project.conditions import Path
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.report.wording import some_of
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.line_blocks import ByteRange, block_of, ranges_for

_RUN_ROWS, _RUN_BYTES = 1 << 16, 16 << 20

Numbers = NDArray[np.int64]


@dataclass(frozen=True)
class FieldFile:
    file: CheckedFile | ByteRange
    summary: FieldSummary

    @classmethod
    def of(cls, entry: CacheEntry, receipt: Receipt) -> "FieldFile":
        file = CheckedFile(entry.file(SUFFIX), receipt.outputs[SUFFIX])
        return cls(file, msgspec.convert(msgspec.to_builtins(receipt.result), FieldSummary))

    def runs(self, lines: NDArray[Any], types: Mapping[str, Any]) -> Iterator[tuple[Numbers, Any]]:
        """Yield runs of documents, as their places among `lines` and a table of these fields.

        A document is in no run if its record's fields could not be read.
        """
        import pyarrow as pa

        lines, places, parts, size = lines.astype(np.int64), list[Numbers](), [], 0
        for batch in (batch for _, batch in self._frames()) if len(lines) else ():
            own = numbers_of(batch.column(0))
            found = lines.searchsorted(own).clip(max=len(lines) - 1)
            # Empty and rejected records are no documents.
            kept = np.flatnonzero(lines[found] == own)
            places.append(found[kept])
            parts.append(_converted(batch.take(array_of(kept)), types))
            size += batch.nbytes + len(kept) * (_RUN_BYTES // _RUN_ROWS)
            if size >= _RUN_BYTES:
                yield np.concatenate(places), pa.concat_batches(parts)
                places, parts, size = [], [], 0
        if parts:
            yield np.concatenate(places), pa.concat_batches(parts)

    def split(self, lines: Sequence[range]) -> list["FieldFile"]:
        """Return a view for each range of lines, which reads only the frames with these."""
        blocks = (block_of(size, numbers_of(batch.column(0))) for size, batch in self._frames())
        return [replace(self, file=one) for one in ranges_for(self.file.location, blocks, lines)]

    def _frames(self) -> Iterator[tuple[int, Any]]:
        """Yield each frame's size in the file, and its one record batch."""
        import pyarrow as pa

        with self.file.open() as stream:
            while size := int.from_bytes(stream.read(SIZE_BYTES), "little"):
                (batch,) = pa.ipc.open_stream(stream.read(size))
                yield SIZE_BYTES + size, batch


def _converted(batch: Any, types: Mapping[str, Any]) -> Any:
    import pyarrow as pa

    from dataprep_assets.fields.values import as_type

    columns = [as_type(batch.column(name), kind) for name, kind in types.items()]
    return pa.record_batch([batch.column(0), *columns], ["", *types])


# pyarrow's own conversions from and to NumPy import pandas, which takes longer than a selection.
def array_of(numbers: NDArray[Any]) -> Any:
    import pyarrow as pa

    data = pa.py_buffer(numbers.astype(np.int64).tobytes())
    return pa.Array.from_buffers(pa.int64(), len(numbers), [None, data])


def numbers_of(array: Any) -> Numbers:
    """Return the values of an int64 array without nulls."""
    return np.frombuffer(array.buffers()[1] or b"", np.int64, len(array), 8 * array.offset)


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
        hint = did_you_mean(name, [one for one in summary.found if one != name])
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
