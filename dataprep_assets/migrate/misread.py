"""Tells whether the first release misread a file that it has cached a result for."""

import io
import tempfile
from collections.abc import Iterator
from typing import BinaryIO

from dataprep_assets.corpus.formats.decompress import chunks
from dataprep_assets.corpus.formats.framing import MAX_RECORD_BYTES
from dataprep_assets.corpus.formats.json_files import first_value, records_in
from dataprep_assets.corpus.records import ID_FIELD
from dataprep_assets.engine.cache.entries import CacheEntry
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import InputFile

_STEP = 1 << 13
_MOST_BYTES = 1 << 20


class _LongValueError(Exception):
    """A file's first JSON value is too long to look at."""


def may_be_misread(file: InputFile, entry: CacheEntry) -> bool:
    """Go by the counts. A wrapped list became one record, and a list of strings only rejects."""
    if file.format.container != "json":
        return True
    return not file.format.lines and entry.records in (1, entry.rejected)


def was_misread(file: InputFile, fields: tuple[str, ...] | None) -> bool:
    """Look at the file itself. `fields` is None if whole records are read."""
    with file.open() as stream:
        if file.format.container == "json":
            return fields is not None and _wraps_records(stream, file, fields)
        if not file.format.compression:
            return _has_misread_type(stream, file, fields)
        with tempfile.TemporaryFile() as unpacked:
            unpacked.writelines(chunks(stream, file.format.compression))
            unpacked.seek(0)
            return _has_misread_type(unpacked, file, fields)


def _wraps_records(stream: BinaryIO, file: InputFile, fields: tuple[str, ...]) -> bool:
    def start() -> Iterator[bytes]:
        size = 0
        for chunk in chunks(stream, file.format.compression, _STEP):
            if (size := size + len(chunk)) > _MOST_BYTES:
                raise _LongValueError
            yield chunk

    try:
        value, alone = first_value(start(), io.BytesIO())
        return bool(value and records_in(value, alone, file.format, fields))
    except (_LongValueError, RefusedError):
        return True


def _has_misread_type(stream: BinaryIO, file: InputFile, fields: tuple[str, ...] | None) -> bool:
    from dataprep_assets.corpus.formats.arrow_values import holds_json, shares_buffers
    from dataprep_assets.corpus.formats.table_records import column_types

    types = column_types(stream, file.format.container, fields and (*fields, ID_FIELD))
    # Rows that shared over 256 MB were all rejected as too large. Arrow may compress them 4 times.
    large = file.format.container == "arrow" and file.stat.size > MAX_RECORD_BYTES // 4
    return any(holds_json(one) or (large and shares_buffers(one)) for one in types)
