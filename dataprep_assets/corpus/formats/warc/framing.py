"""Cuts a WARC file into records, and checks that each is as long as it says.

The readers of fastwarc and warcio take a cut record for a whole one. fastwarc's also refuses LF
line ends, except in a mode in which it skips damage without a word.
"""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, groupby
from typing import BinaryIO

from dataprep_assets.corpus.formats.decompress import chunks
from dataprep_assets.corpus.formats.framing import refuse_misnamed
from dataprep_assets.corpus.formats.warc.http import MAX_HEADER_BYTES, Headers, parse_headers
from dataprep_assets.corpus.formats.warc.members import Piece, member_pieces
from dataprep_assets.corpus.pages.extract import MAX_PAGE_BYTES
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import Compression

WITH_CONTENT = ("response", "resource", "conversion")
_HEAD = re.compile(rb"WARC/\d+\.\d+[ \t\r]*+((?:\n[^\r\n][^\n]*+)*+)\n\r?\n")
_RECORD_START = re.compile(rb"WARC/\d\.\d+\r?\n[\w-]+:")
_LINE_ENDS = re.compile(rb"[\r\n]*+")
_FIRST_MEMBERS = 3


@dataclass(frozen=True)
class RawRecord:
    headers: Headers
    content: bytes = b""
    """The block of a record that may hold a page, cut off one byte past the limit of a page."""
    damage: str = ""
    """Why the record cannot be read, if it cannot."""


class _DamageError(Exception):
    """The message says what is wrong with a record."""


def raw_records(stream: BinaryIO, compression: Compression | None) -> Iterator[RawRecord]:
    """Yield every record. A bad one fails the file, unless it has a gzip member to itself."""
    number = 0
    try:
        for record in _file_records(stream, compression):
            yield record
            number += 1
    except _DamageError as damage:
        raise RefusedError(
            f"the WARC file is corrupt or truncated: record {number + 1:,} {damage}. "
            "Copy or download it again."
        ) from None


def _file_records(stream: BinaryIO, compression: Compression | None) -> Iterator[RawRecord]:
    if compression != "gzip":
        return _records(_checked_start(chunks(stream, compression)))
    pieces = member_pieces(stream)
    first, size = [], 0
    for piece in pieces:
        first.append(piece)
        if (
            piece.member > _FIRST_MEMBERS
            or (size := size + len(piece.data or b"")) > MAX_PAGE_BYTES
        ):
            break
    if not _has_member_for_each_record(first):
        return _records(_checked_start(_data(chain(first, pieces))))
    members = groupby(chain(first, pieces), lambda piece: piece.member)
    return chain.from_iterable(_member_records(member) for _, member in members)


def _checked_start(data: Iterator[bytes]) -> Iterator[bytes]:
    refuse_misnamed(start := next(data, b""), needs_utf8=True)
    if start.startswith(b"filedesc:"):
        raise RefusedError("the file is in the older ARC format. `warcio recompress` converts it.")
    if not start.lstrip().startswith(b"WARC/"):
        raise RefusedError("the file is no WARC file, since it does not start with WARC/.")
    return chain([start], data)


def _has_member_for_each_record(pieces: list[Piece]) -> bool:
    """Return whether the first gzip members hold one record each, and not arbitrary blocks."""
    members = groupby(pieces, lambda piece: piece.member)
    first, *later = ([piece.data for piece in member] for _, member in members)
    starts = [member[0].startswith(b"WARC/") for member in later if member[0] is not None]
    is_first_alone = sum(_count_records(data or b"") for data in first) <= 1
    return is_first_alone and bool(later) and starts.count(False) <= (len(later) > 1)


def _count_records(data: bytes) -> int:
    return len(_RECORD_START.findall(data))


def _data(pieces: Iterable[Piece]) -> Iterator[bytes]:
    for piece in pieces:
        if piece.data is None:
            raise _DamageError("has corrupt gzip data")
        if piece.data:
            yield piece.data


def _member_records(pieces: Iterator[Piece]) -> Iterator[RawRecord]:
    records = 0

    def counted() -> Iterator[bytes]:
        nonlocal records
        for chunk in _data(pieces):
            records += _count_records(chunk)
            yield chunk

    try:
        yield from _records(data := counted())
    except _DamageError as damage:
        with suppress(_DamageError):
            for _ in data:
                pass
        # Several records must not be counted as one reject.
        if records > 1:
            raise
        yield RawRecord({}, damage=f"the WARC record {damage}")


def _records(data: Iterator[bytes]) -> Iterator[RawRecord]:
    buffer = _Buffer(data)
    has_more = buffer.skip_line_ends()
    while has_more:
        headers = parse_headers(buffer.take_head().decode(errors="replace"))
        length = headers.get("content-length", "")
        if not (length.isascii() and length.isdigit() and len(length) < 20):
            raise _DamageError("has no valid Content-Length")
        is_wanted = headers.get("warc-type", "").lower() in WITH_CONTENT
        content = buffer.take(int(length), MAX_PAGE_BYTES + 1 if is_wanted else 0)
        if (has_more := buffer.skip_line_ends()) and not buffer.is_at_record():
            raise _DamageError("does not end where its Content-Length says")
        yield RawRecord(headers, content)


class _Buffer:
    def __init__(self, data: Iterator[bytes]) -> None:
        self._chunks, self._data, self._at = data, b"", 0

    def _read_more(self) -> bool:
        more = next(self._chunks, b"")
        self._data, self._at = self._data[self._at :] + more, 0
        return bool(more)

    def skip_line_ends(self) -> bool:
        """Return whether anything follows them."""
        while True:
            if match := _LINE_ENDS.match(self._data, self._at):
                self._at = match.end()
            if self._at < len(self._data) or not self._read_more():
                return self._at < len(self._data)

    def is_at_record(self) -> bool:
        while len(self._data) - self._at < 5 and self._read_more():
            pass
        return self._data.startswith(b"WARC/", self._at)

    def take_head(self) -> bytes:
        while not (head := _HEAD.match(self._data, self._at, self._at + MAX_HEADER_BYTES)):
            if len(self._data) - self._at > MAX_HEADER_BYTES or not self._read_more():
                raise _DamageError("has no whole WARC header")
        self._at = head.end()
        return head[1]

    def take(self, length: int, wanted: int) -> bytes:
        """Pass over `length` bytes, and return the first `wanted` of them."""
        parts = []
        while length:
            if self._at == len(self._data) and not self._read_more():
                raise _DamageError("is shorter than its Content-Length says")
            size = min(length, len(self._data) - self._at)
            if wanted > 0:
                parts.append(self._data[self._at : self._at + min(size, wanted)])
            self._at, length, wanted = self._at + size, length - size, wanted - size
        return b"".join(parts)
