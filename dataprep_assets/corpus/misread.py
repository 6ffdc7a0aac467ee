"""Marks the files that the first release misread or refused, so that they get new cache keys.

Every other file keeps its key and its cached results. The mark never changes how a file is read.
"""

import io
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache
from typing import BinaryIO

from dataprep_assets.corpus.formats.decompress import chunks, is_bare_table
from dataprep_assets.corpus.formats.framing import MAX_RECORD_BYTES
from dataprep_assets.corpus.formats.json_files import first_value, records_in
from dataprep_assets.corpus.records import ID_FIELD
from dataprep_assets.errors import DataprepError, RefusedError
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.local import LocalLocation

_STEP = 1 << 13
_MOST_BYTES = 1 << 20


class _LongValueError(Exception):
    """A file's first JSON value is too long to look at while files are listed."""


def marked(file: InputFile, fields: tuple[str, ...] | None) -> InputFile:
    """Return the file, marked if it was misread. `fields` is None if whole records are read."""
    kind = file.format
    if kind.container == "json" and (kind.lines or fields is None):
        return file
    if isinstance(file.location, LocalLocation):
        try:
            misread = _was_misread(file, fields)
        except (DataprepError, OSError):
            misread = True
    else:
        # A look into a remote file would cost a request on every listing, so its name decides.
        misread = kind.container == "json" or kind.compression is not None
    return replace(file, format=replace(kind, misread=True)) if misread else file


@lru_cache(maxsize=1 << 18)
def _was_misread(file: InputFile, fields: tuple[str, ...] | None) -> bool:
    with file.location.open() as stream:
        if file.format.container == "json":
            return _wraps_records(stream, file, fields or ())
        if file.format.compression:
            return is_bare_table(stream) or _unpacks_to_misread_type(stream, file, fields)
        return _has_misread_type(stream, file, fields)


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


def _unpacks_to_misread_type(
    stream: BinaryIO, file: InputFile, fields: tuple[str, ...] | None
) -> bool:
    """Look at the types of a small compressed table. A large one counts as misread."""
    unpacked = io.BytesIO()
    for chunk in chunks(stream, file.format.compression):
        if unpacked.tell() + unpacked.write(chunk) > _MOST_BYTES:
            return True
    return _has_misread_type(unpacked, file, fields)


def _has_misread_type(stream: BinaryIO, file: InputFile, fields: tuple[str, ...] | None) -> bool:
    from dataprep_assets.corpus.formats.arrow_values import holds_json, shares_buffers
    from dataprep_assets.corpus.formats.table_records import column_types

    types = column_types(stream, file.format.container, fields and (*fields, ID_FIELD))
    # Rows that shared over 256 MB were all rejected as too large. Arrow may compress them 4 times.
    large = file.format.container == "arrow" and file.stat.size > MAX_RECORD_BYTES // 4
    return any(holds_json(one) or (large and shares_buffers(one)) for one in types)
