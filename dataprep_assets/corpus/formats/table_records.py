"""Reads the rows of Parquet and Arrow files as records."""

import os
from collections.abc import Collection, Iterator
from contextlib import suppress
from functools import partial
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.parquet as pq

from dataprep_assets.corpus.formats.arrow_values import (
    plain_rows,
    repeats_values,
    shares_buffers,
    text_size,
)
from dataprep_assets.corpus.formats.decompress import CHUNK
from dataprep_assets.corpus.formats.framing import MAX_RECORD_BYTES
from dataprep_assets.corpus.records import TOO_LARGE, BadRecordError, Block, LazyBlock, is_needed
from dataprep_assets.engine.cache.entries import Reject
from dataprep_assets.errors import DataprepError, RefusedError
from dataprep_assets.storage.inputs import Container

_MAX_ROWS = 2048
_ENCODED_ROWS = 32
_UNSUPPORTED_COMPRESSIONS = {
    b"\xff\x06\x00\x00sNaPpY": "Snappy",
    b"\x82SNAPPY\x00": "Snappy",
    b"\x04\x22\x4d\x18": "LZ4",
}


def table_blocks(
    stream: BinaryIO,
    container: Container,
    fields: Collection[str] | None,
    optional: Collection[str] = (),
) -> Iterator[LazyBlock]:
    """Yield the blocks. An unreadable cell rejects its row, unless its column is optional."""
    row, wanted = 1, None if fields is None else [*fields, *optional]
    try:
        for batch, names in (_parquet if container == "parquet" else _arrow)(stream, wanted):
            if batch is None:
                yield partial(Block, rejects=[Reject(row, TOO_LARGE)])
                row += 1
                continue
            step = _rows_per_block(batch.num_rows, batch.nbytes)
            if any(map(repeats_values, batch.schema.types)):
                step = min(step, _ENCODED_ROWS)
            for start in range(0, batch.num_rows, step):
                yield partial(_block, batch.slice(start, step), row + start, names, fields)
            row += batch.num_rows
    except MemoryError:
        raise DataprepError(
            f"memory ran out after row {row - 1:,}. A record there may be over the limit of 256 MB."
        ) from None
    except (pa.ArrowException, OSError) as error:
        if getattr(error, "errno", None):
            raise
        _refuse_compressed(stream)
        raise RefusedError(
            f"the file is truncated, corrupt or not {container.title()} "
            f"({' '.join(str(error).split())})"
        ) from None


def _refuse_compressed(stream: BinaryIO) -> None:
    """Raise if the whole file is compressed with a codec that is supported only for columns."""
    stream.seek(0)
    start = stream.read(16)
    for magic, codec in _UNSUPPORTED_COMPRESSIONS.items():
        if start.startswith(magic):
            raise RefusedError(f"the whole file is compressed with {codec}. Unpack it first.")


def column_types(
    stream: BinaryIO, container: Container, fields: Collection[str] | None
) -> list[Any]:
    """Return the types of the columns that hold the fields, or none if the file is no table."""
    stream.seek(0)
    open_arrow = pa.ipc.open_file if stream.read(6) == b"ARROW1" else pa.ipc.open_stream
    stream.seek(0)
    try:
        is_parquet = container == "parquet"
        schema = pq.ParquetFile(stream).schema_arrow if is_parquet else open_arrow(stream).schema
        needed = _needed_columns(schema.names, fields)
    except (pa.ArrowException, OSError, ValueError) as error:
        if getattr(error, "errno", None):
            raise
        return []
    return [column.type for column in schema if column.name in needed]


def _rows_per_block(rows: int, size: int) -> int:
    return max(1, min(_MAX_ROWS, rows * CHUNK // max(size, 1)))


def _needed_columns(names: list[str], fields: Collection[str] | None) -> list[str]:
    if fields is None:
        return names
    return [name for name in names if is_needed(name, fields)]


def _parquet(stream: BinaryIO, fields: Collection[str] | None) -> Iterator[tuple[Any, list[str]]]:
    """Yield each batch with all the column names. None stands for a row that is too large."""
    file = pq.ParquetFile(
        stream, buffer_size=CHUNK, pre_buffer=False, page_checksum_verification=True
    )
    names = file.schema_arrow.names
    columns = _needed_columns(names, fields) or names[:1]
    for index in range(file.num_row_groups):
        group = file.metadata.row_group(index)
        chunks = map(group.column, range(group.num_columns))
        needed = [
            c for c in chunks if any(f"{c.path_in_schema}.".startswith(f"{n}.") for n in columns)
        ]
        # Only a row group's sizes can reveal an oversized record before it is decompressed.
        size = sum(chunk.total_uncompressed_size for chunk in needed)
        if group.num_rows > 0 and size > MAX_RECORD_BYTES * group.num_rows:
            if group.num_rows > 1:
                raise RefusedError(f"the records of row group {index + 1} average over 256 MB.")
            yield None, names
            continue
        rows = _rows_per_block(group.num_rows, group.total_byte_size)
        # The stored size says nothing of dictionary-encoded text, so few rows are read at once.
        small = file.iter_batches(min(rows, _ENCODED_ROWS), [index], columns, use_threads=False)
        for batch in _concatenated(small):
            yield batch, names


def _concatenated(batches: Iterator[Any]) -> Iterator[Any]:
    """Concatenate small batches into batches of about a block's size."""
    for first in batches:
        run, size, rows = [first], first.nbytes, first.num_rows
        while size < CHUNK * 0.9 and rows < _MAX_ROWS and (batch := next(batches, None)):
            run.append(batch)
            size, rows = size + batch.nbytes, rows + batch.num_rows
        yield pa.concat_batches(run)


def _arrow(stream: BinaryIO, fields: Collection[str] | None) -> Iterator[tuple[Any, list[str]]]:
    """Yield the batches of an Arrow file, or of the Arrow stream that `datasets` saves."""
    is_file = stream.read(6) == b"ARROW1"
    stream.seek(0)
    if is_file:
        reader = pa.ipc.open_file(stream)
        batches = map(reader.get_batch, range(reader.num_record_batches))
    else:
        batches = reader = pa.ipc.open_stream(stream)
    names = reader.schema.names
    for batch in batches:
        needed = batch.select(_needed_columns(names, fields) or names[:1])
        needed.validate()
        yield needed, names
    if not is_file:
        # pyarrow does not notice that a stream was cut between two batches.
        stream.seek(-8, os.SEEK_END)
        if stream.read() != b"\xff\xff\xff\xff\0\0\0\0":
            raise RefusedError("the Arrow stream is truncated: it has no end marker.")


def _block(batch: Any, first: int, names: list[str], fields: Collection[str] | None) -> Block:
    block = Block(from_table=True, schema=batch.schema)
    # Columns that were not read stay as keys, so that a message can say what the file has.
    unread = dict.fromkeys(names)
    try:
        for row, record in enumerate(_rows(batch), first):
            block.add(row, unread | record)
    except BadRecordError:
        for index in range(batch.num_rows):
            try:
                block.add(first + index, unread | _row(batch.slice(index, 1), fields))
            except BadRecordError as error:
                block.reject(first + index, error)
    return block


def _row(row: Any, fields: Collection[str] | None) -> dict[str, Any]:
    """Return one row with its fields, and with those of its other cells that can be read."""
    needed = _needed_columns(row.schema.names, fields)
    required = [at for at, name in enumerate(row.schema.names) if name in needed]
    record = _rows(row.select(required))[0] if required else {}
    for at in (at for at, name in enumerate(row.schema.names) if name not in needed):
        with suppress(BadRecordError):
            record |= _rows(row.select([at]))[0]
    return record


def _rows(batch: Any) -> list[dict[str, Any]]:
    may_be_large = batch.nbytes > MAX_RECORD_BYTES
    if may_be_large and not any(map(shares_buffers, batch.schema.types)):
        raise BadRecordError(TOO_LARGE)
    try:
        rows = plain_rows(batch)
    except UnicodeDecodeError:
        raise BadRecordError("invalid UTF-8") from None
    except (ValueError, OverflowError, RecursionError) as error:
        raise BadRecordError(f"a value cannot be read ({error})") from None
    if may_be_large and max(map(text_size, rows)) > MAX_RECORD_BYTES:
        raise BadRecordError(TOO_LARGE)
    return rows
