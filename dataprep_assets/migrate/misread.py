"""Tells whether an earlier version got a file wrong, so that its result must be made again."""

import io
import tempfile
from codecs import BOM_UTF32_BE, BOM_UTF32_LE
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

import numpy as np

from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.decompress import chunks
from dataprep_assets.corpus.formats.framing import MAX_RECORD_BYTES
from dataprep_assets.corpus.formats.image_records import samples_of, stems_of, usual_key
from dataprep_assets.corpus.formats.json_files import first_value, records_in
from dataprep_assets.corpus.formats.reader import read_blocks
from dataprep_assets.corpus.formats.tar_members import Member, scan
from dataprep_assets.corpus.records import ID_FIELD
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.errors import DataprepError, RefusedError
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.engines import libraries
from dataprep_assets.tokens.token_file import TokenFile
from dataprep_assets.tokens.tokenizer.probes import DISPUTED_CHARACTERS, beside
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_STEP = 1 << 13
_MAX_BYTES = 1 << 20


class _LongValueError(Exception):
    """A file's first JSON value is too long to look at."""


def may_be_misread(file: InputFile, receipt: Receipt) -> bool:
    """Return whether a file's counts allow that version 0.1 misread it.

    That version read a list inside an object as one record, and rejected all of a list of strings.
    """
    if file.format.container != "json":
        return True
    return not file.format.lines and receipt.records in (1, receipt.rejected)


def is_misread_utf32(file: InputFile, receipt: Receipt) -> bool:
    """Return whether a file has UTF-32, which version 0.2 garbled or skipped as binary."""
    if str(file.format.encoding).startswith("utf-32"):
        return True
    if file.format.container not in ("text", "lines", "csv") or not (
        receipt.skipped or receipt.rejected
    ):
        return False
    return any(
        _first_bytes(member) in (BOM_UTF32_LE, BOM_UTF32_BE) for member in file.members or [file]
    )


def _first_bytes(file: InputFile) -> bytes:
    with suppress(DataprepError, OSError), file.open() as stream:
        return next(chunks(stream, file.format.compression, _STEP), b"")[:4]
    return b""


def disputed_characters(tokenizer: Tokenizer) -> list[str]:
    """Return the characters that fastokens, used as version 0.1 used it, splits wrongly."""
    import fastokens

    if tokenizer.vocabulary.kind != "tokenizers":
        return []
    reference = libraries.reference(tokenizer)
    try:
        fast = fastokens.Tokenizer.from_json_str(tokenizer.definition().decode())
        return [
            character
            for character in DISPUTED_CHARACTERS
            if fast.encode(beside(character)).ids
            != reference.encode([beside(character)]).ids.tolist()
        ]
    except ValueError:
        return list(DISPUTED_CHARACTERS)


def has_wrong_ids(
    file: InputFile, rule: TextRule, tokens: TokenFile, tokenizer: Tokenizer, characters: list[str]
) -> bool:
    """Compare the stored ids of the documents that have these characters with the reference's."""
    lines, has_bos = tokens.read_table()["line"], tokenizer.vocabulary.bos is not None
    for block in read_blocks(file, reading_of(rule)):
        for document in documents_of(block, rule):
            if document.text.isascii() or not any(c in document.text for c in characters):
                continue
            row = int(lines.searchsorted(np.uint64(document.line)))
            if row < len(lines) and lines[row] == document.line:
                start, stop = tokens.rows(row, row + 1).bounds.tolist()
                expected = libraries.reference(tokenizer).encode([document.text]).ids
                if not np.array_equal(tokens.ids(start + has_bos, stop - 1), expected):
                    return True
    return False


def has_lost_samples(tar: InputFile) -> bool:
    """Return whether version 0.1 grouped a tar's members wrongly, going by the headers."""
    with tar.open() as stream:
        return has_dotted_samples(scan(stream).members)


def was_misread(file: InputFile, fields: tuple[str, ...]) -> bool:
    """Return whether version 0.1 misread a wrapped list, or a column of a table."""
    with file.open() as stream:
        if file.format.container == "json":
            return _wraps_records(stream, file, fields)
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
            if (size := size + len(chunk)) > _MAX_BYTES:
                raise _LongValueError
            yield chunk

    try:
        value, alone = first_value(start(), io.BytesIO())
        return bool(value and records_in(value, alone, file.format, fields))
    except (_LongValueError, RefusedError):
        return True


def _has_misread_type(stream: BinaryIO, file: InputFile, fields: tuple[str, ...]) -> bool:
    from dataprep_assets.corpus.formats.arrow_values import holds_json, shares_buffers
    from dataprep_assets.corpus.formats.table_records import column_types

    types = column_types(stream, file.format.container, (*fields, ID_FIELD))
    # Rows that shared over 256 MB were all rejected as too large. Arrow may compress them 4 times.
    large = file.format.container == "arrow" and file.stat.size > MAX_RECORD_BYTES // 4
    return any(holds_json(kind) or (large and shares_buffers(kind)) for kind in types)


def has_dotted_samples(members: list[Member]) -> bool:
    """Return whether a sample's members differ in name, or its name extends another sample's.

    Version 0.1 lost these samples, and grouped all other tars as `samples_of` does.
    """
    samples = samples_of(members)
    whole = {sample.key for sample in samples if sample.image and (sample.json or sample.txt)}
    return any(
        not whole.isdisjoint(stems_of(sample.key))
        or any(usual_key(member) != sample.key for member in sample.members if member)
        for sample in samples
    )
