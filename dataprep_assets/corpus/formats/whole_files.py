"""`read_as: text` and `html`: each file of a bundle is a record, with its path as the id."""

import io
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import chain

from dataprep_assets.corpus.decoding import CONTROL_CHARACTER, check_decoded, file_text
from dataprep_assets.corpus.formats.decompress import CHUNK, chunks
from dataprep_assets.corpus.formats.framing import LFS_POINTER, MAX_RECORD_BYTES
from dataprep_assets.corpus.pages.charsets import html_in_encoding, page_html
from dataprep_assets.corpus.pages.extract import (
    MAX_PAGE_BYTES,
    PAGE_TOO_LARGE,
    is_other_format,
    page_text,
)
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
_HEAD_BYTES = 8000
_PLAIN_TEXT = Format("text")


def bundle_blocks(bundle: InputFile, with_text: bool) -> Iterator[tuple[LazyBlock, int]]:
    """Yield each block with the bytes read so far. A record's line is its file's number."""
    members, first, start, end = bundle.members, 0, 0, 0
    for stop, member in enumerate(members, 1):
        end += member.stat.size
        if end - start >= CHUNK or stop == len(members):
            yield partial(_block, members[first:stop], first + 1, with_text), end
            first, start = stop, end


def _block(members: Sequence[InputFile], first: int, with_text: bool) -> Block:
    block = Block()
    texts = map_files(_text_or_error, members) if with_text else [""] * len(members)
    for line, (member, text) in enumerate(zip(members, texts, strict=True), first):
        if isinstance(text, BadRecordError):
            block.reject(line, text)
        else:
            block.add(line, {TEXT_FIELD: text, ID_FIELD: member.key, "path": member.key})
    return block


def _text_or_error(file: InputFile) -> str | BadRecordError:
    compression = file.format.compression
    try:
        if file.stat.size <= CHUNK:
            data = file.read()
            # For a tree of small ASCII files, this shortcut saves a third of the CPU time.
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
    if _is_binary(first[:_HEAD_BYTES], kind.encoding):
        raise SkippedError(_BINARY)
    content = chain([first], content)
    if kind.container == "html":
        page = b"".join(_limited(content, MAX_PAGE_BYTES, PAGE_TOO_LARGE))
        html = html_in_encoding(page, kind.encoding) if kind.encoding else page_html(page)
        if is_other_format(html):
            raise SkippedError("non-HTML file")
        return page_text(html, str(kind.extractor))
    if file.stat.size > MAX_RECORD_BYTES:
        raise BadRecordError(TOO_LARGE)
    text = "".join(file_text(_limited(content, MAX_RECORD_BYTES, TOO_LARGE), kind.encoding))
    try:
        check_decoded(text)
    except BadRecordError:
        if CONTROL_CHARACTER.search(text):
            raise SkippedError(_BINARY) from None
        raise
    return text


def _is_binary(head: bytes, encoding: str | None) -> bool:
    """Return whether a file's start has a NUL, as git does. NUL bytes of UTF-16 do not count."""
    try:
        return b"\0" in head and "\0" in next(file_text([head], encoding), "")
    except RefusedError:
        return True


def _limited(content: Iterable[bytes], max_bytes: int, reason: str) -> Iterator[bytes]:
    """Yield the chunks, and reject the record for this reason once they exceed `max_bytes`."""
    size = 0
    for chunk in content:
        if (size := size + len(chunk)) > max_bytes:
            raise BadRecordError(reason)
        yield chunk
