"""Parquet files with facts about the documents of one input file, in the order of their lines.

Signals, fields, signatures, drop tables and stored texts all have this form, so a new fact about a
document is a new column. The conversions are our own, since pyarrow's would import pandas.
"""

import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any, BinaryIO

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.storage.arrow_lists import flat_array
from dataprep_assets.storage.checksums import CheckedFile, Writable

LINE = "line"
Lines = NDArray[np.int64]
ArrowTable = Any
_GROUP_ROWS, _GROUP_BYTES = 1 << 16, 8 << 20


def to_arrow(values: Any) -> Any:
    """Return a NumPy array or a list of strings as an Arrow array, with null in place of NaN."""
    import pyarrow as pa

    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if not isinstance(values, np.ndarray) or values.dtype.kind in "OU":
        return flat_array(list(values))
    return with_nulls(values, np.isnan(values)) if values.dtype.kind == "f" else flat_array(values)


def with_nulls(values: NDArray[Any], is_null: NDArray[np.bool_]) -> Any:
    """Return numbers as an Arrow array in which the masked ones are null."""
    import pyarrow as pa

    array = flat_array(values)
    buffers = [flat_array(~is_null).buffers()[1], array.buffers()[1]]
    return pa.Array.from_buffers(array.type, len(array), buffers) if is_null.any() else array


def to_numpy(column: Any) -> NDArray[Any]:
    """Return an Arrow column of strings, booleans or numbers. A null float becomes NaN."""
    import pyarrow as pa

    array = column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column
    if pa.types.is_string(array.type) or pa.types.is_boolean(array.type):
        return np.array(array.to_pylist(), object if pa.types.is_string(array.type) else np.bool_)
    dtype = np.dtype({"float": "float32"}.get(str(array.type), str(array.type)))
    validity, data = array.buffers()
    values = np.frombuffer(data or b"", dtype, len(array), dtype.itemsize * array.offset)
    if not array.null_count:
        return values
    is_valid = np.unpackbits(np.frombuffer(validity, np.uint8), bitorder="little")
    return np.where(is_valid[array.offset :][: len(array)], values, np.nan)


def table_of(columns: Mapping[str, Any]) -> ArrowTable:
    import pyarrow as pa

    return pa.Table.from_arrays(list(map(to_arrow, columns.values())), list(columns))


def in_groups(tables: Iterable[ArrowTable]) -> Iterator[ArrowTable]:
    """Join adjacent small tables into row groups of a size that is worth compressing."""
    import pyarrow as pa

    pending, rows, size = [], 0, 0
    for table in tables:
        pending.append(table)
        rows, size = rows + len(table), size + table.nbytes
        if rows >= _GROUP_ROWS or size >= _GROUP_BYTES:
            yield pa.concat_tables(pending).combine_chunks()
            pending, rows, size = [], 0, 0
    if pending:
        yield pa.concat_tables(pending).combine_chunks()


def write_parquet(
    target: Writable,
    groups: Iterable[ArrowTable],
    metadata: Mapping[str, str] | None = None,
    **options: Any,
) -> int:
    """Write each table as a row group, and return the number of rows.

    The options are those of pyarrow's ParquetWriter. A file without rows may have only `line`.
    """
    import pyarrow.parquet as pq

    groups = iter(groups)
    first = next(groups, table_of({LINE: np.empty(0, np.int64)}))
    options = {"compression": "zstd", "write_statistics": [LINE]} | options
    with target.create() as stream, pq.ParquetWriter(stream, first.schema, **options) as writer:
        rows = 0
        for group in filter(len, chain([first], groups)):
            writer.write_table(group, len(group))
            rows += len(group)
        if metadata:
            writer.add_key_value_metadata(metadata)
    return rows


@contextmanager
def open_parquet(stream: BinaryIO) -> Iterator[Any]:
    import pyarrow.parquet as pq

    with stream:
        yield pq.ParquetFile(stream, pre_buffer=False, page_checksum_verification=True)


@dataclass(frozen=True)
class ColumnFile:
    """Reads a file of columns, after checking it against its checksum."""

    file: CheckedFile
    is_checked: bool = False

    def checked(self) -> "ColumnFile":
        """Check the file now, so that many tasks can each read only their own rows."""
        self.file.check()
        return replace(self, is_checked=True)

    def open(self) -> AbstractContextManager[Any]:
        return open_parquet(self.file.location.open() if self.is_checked else self.file.open())

    def groups(
        self, first_line: int = 0, last_line: int = sys.maxsize, names: Sequence[str] | None = None
    ) -> Iterator[ArrowTable]:
        """Yield the row groups that may have lines in this range, with all or some columns."""
        with self.open() as parquet:
            for number in range(parquet.num_row_groups):
                lines = parquet.metadata.row_group(number).column(0).statistics
                if lines.min_raw <= last_line and first_line <= lines.max_raw:
                    wanted = None if names is None else [LINE, *names]
                    yield parquet.read_row_group(number, wanted, use_threads=False)

    def runs(
        self, lines: Lines, names: Sequence[str] | None = None
    ) -> Iterator[tuple[NDArray[np.intp], ArrowTable]]:
        """Yield the rows of these lines, a group at a time, with their places among the lines.

        The lines are in rising order, and may repeat. A line that has no row is in no run.
        """
        for group in self.groups(lines[0], lines[-1], names) if len(lines) else ():
            stored = to_numpy(group.column(LINE))
            firsts = lines.searchsorted(stored)
            counts = lines.searchsorted(stored, "right") - firsts
            if (counts == 1).all():
                yield firsts, group
            elif len(rows := np.repeat(np.arange(len(stored)), counts)):
                places = (firsts + counts - counts.cumsum())[rows] + np.arange(len(rows))
                yield places, group.take(to_arrow(rows))


def aligned(runs: Iterable[tuple[NDArray[np.intp], ArrowTable]], count: int) -> ArrowTable | None:
    """Join runs into one table of `count` rows, with nulls where no run has a row."""
    import pyarrow as pa

    if not (runs := list(runs)):
        return None
    # pa.table would import pandas.
    tables = [pa.Table.from_arrays(rows.columns, schema=rows.schema) for _, rows in runs]
    whole, rows = pa.concat_tables(tables), np.full(count, -1)
    rows[np.concatenate([places for places, _ in runs])] = np.arange(len(whole))
    return whole.take(with_nulls(rows, rows < 0))
