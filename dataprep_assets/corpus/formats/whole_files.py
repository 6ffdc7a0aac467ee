"""`read_as: text` and `html`: each file of a bundle is a record, with its path as the id."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from dataprep_assets.corpus.decoding import as_utf8, decoded
from dataprep_assets.corpus.formats.decompress import CHUNK, chunks
from dataprep_assets.corpus.formats.framing import LFS_POINTER, MAX_RECORD_BYTES
from dataprep_assets.corpus.pages.extract import MAX_PAGE_BYTES, page_text
from dataprep_assets.corpus.records import (
    ID_FIELD,
    TEXT_FIELD,
    TOO_LARGE,
    BadRecordError,
    Block,
    LazyBlock,
    SkippedError,
)
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import Format, InputFile, map_files

_BINARY = "binary file"
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a\x1c-\x1f]")
_HEAD_BYTES = 8000
_PLAIN_TEXT = Format("text")


def bundle_blocks(bundle: InputFile, with_text: bool) -> Iterator[tuple[LazyBlock, int]]:
    """Yield each block with the bytes up to its end. A record's line is its file's number."""
    members, first, start, end = bundle.members, 0, 0, 0
    for stop, member in enumerate(members, 1):
        end += member.stat.size
        if end - start >= CHUNK or stop == len(members):
            yield partial(_block, members[first:stop], first + 1, with_text), end
            first, start = stop, end


def _block(members: Sequence[InputFile], first: int, with_text: bool) -> Block:
    block = Block()
    texts = map_files(_text_or_fault, members) if with_text else [""] * len(members)
    for line, (member, text) in enumerate(zip(members, texts, strict=True), first):
        if isinstance(text, BadRecordError):
            block.reject(line, text)
        else:
            block.add(line, {TEXT_FIELD: text, ID_FIELD: member.key, "path": member.key})
    return block


def _text_or_fault(file: InputFile) -> str | BadRecordError:
    compression = file.format.compression
    try:
        if file.stat.size <= CHUNK:
            data = file.read()
            # Decoding such a file by the general way takes longer than reading it.
            if file.format == _PLAIN_TEXT and data.isascii() and _is_plain(data):
                return data.decode()
            return _text(file, chunks(io.BytesIO(data), compression))
        with file.open() as stream:
            return _text(file, chunks(stream, compression))
    except BadRecordError as error:
        return error
    except RefusedError as error:
        return BadRecordError(str(error).removesuffix("."))


def _is_plain(data: bytes) -> bool:
    return b"\r" not in data and b"\0" not in data and not data.startswith(LFS_POINTER)


def _text(file: InputFile, content: Iterator[bytes]) -> str:
    kind, first = file.format, next(content, b"")
    if first.startswith(LFS_POINTER):
        raise SkippedError("Git LFS pointer")
    if b"\0" in first[:_HEAD_BYTES] and _is_binary(first, kind.encoding):
        raise SkippedError(_BINARY)
    if kind.container == "html":
        page = _joined(chain([first], content), MAX_PAGE_BYTES)
        return page_text(page, kind.encoding, str(kind.extractor))
    if file.stat.size > MAX_RECORD_BYTES:
        raise BadRecordError(TOO_LARGE)
    data = _joined(as_utf8(chain([first], content), kind.encoding), MAX_RECORD_BYTES)
    if len(data) > MAX_RECORD_BYTES:
        raise BadRecordError(TOO_LARGE)
    try:
        return decoded(data)
    except BadRecordError:
        if _CONTROL.search(data):
            raise SkippedError(_BINARY) from None
        raise


def _is_binary(start: bytes, encoding: str | None) -> bool:
    """Go by git's rule, a NUL near the start, but after decoding, since UTF-16 has NUL bytes."""
    try:
        return b"\0" in next(as_utf8([start[:_HEAD_BYTES]], encoding))
    except RefusedError:
        return True


def _joined(parts: Iterable[bytes], most: int) -> bytes:
    """Return all the parts as one, but stop soon after `most` bytes."""
    content = io.BytesIO()
    for part in parts:
        if content.write(part) and content.tell() > most:
            break
    return content.getvalue()
