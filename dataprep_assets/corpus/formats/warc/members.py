"""Reads a gzip file member by member, and finds the next WARC record after a corrupt member."""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import BinaryIO

from isal import isal_zlib

from dataprep_assets.corpus.formats.decompress import CHUNK, CORRUPT, refusing_damage

_MAGIC = b"\x1f\x8b\x08"
_GZIP = 16 + isal_zlib.MAX_WBITS
_STEP = 1 << 15
_HEAD_BYTES = 1 << 12
"""This many bytes hold a member's header and the start of its data."""
_HOLE, _HAS_HOLE = bytes(256), "a part of it is all zeros"
"""A failed download or disk leaves zeros, and nothing tells how many records stood there."""
_PADDING = b"\0\r\n"
_LOOK_BACK = 1 << 20
"""A decompressor may run this far into the next members before it notices damage."""


@dataclass(frozen=True, slots=True)
class Piece:
    member: int
    data: bytes | None
    """Some of the member's decompressed bytes, or None if the rest of it is corrupt."""


def member_pieces(stream: BinaryIO) -> Iterator[Piece]:
    """Yield the pieces of each member. Raise if the file is cut short, or is not gzip."""
    with refusing_damage(stream, "gzip"):
        source, number = _Source(stream), 0
        while source.start_member():
            try:
                for data in source.inflate():
                    yield Piece(number, data)
            except (*CORRUPT, EOFError) as error:
                if not source.skip_to_record() and (not number or isinstance(error, EOFError)):
                    raise
                yield Piece(number, None)
            number += 1
        if not number and stream.tell():
            raise OSError("it has only zeros or line ends")


class _Source:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self._data = stream, b""
        self._at = self._start = 0
        """The next byte to read, and the first one of the member that is still in `_data`."""

    def _fill(self, size: int) -> bool:
        """Have `size` bytes ready if the file has them, and return whether there are any."""
        while len(self._data) - self._at < size and (more := self._stream.read(CHUNK)):
            dropped = max(self._start, self._at - _LOOK_BACK)
            self._data, self._at, self._start = self._data[dropped:] + more, self._at - dropped, 0
        return self._at < len(self._data)

    def start_member(self) -> bool:
        """Skip what may pad a member, and return whether another one follows."""
        is_hole = self._fill(_HEAD_BYTES) and self._data.startswith(_HOLE, self._at)
        while self._fill(_HEAD_BYTES) and self._data[self._at] in _PADDING:
            padding = self._data[self._at : self._at + _HEAD_BYTES]
            self._at += len(padding) - len(padding.lstrip(_PADDING))
        self._start = self._at
        if is_hole and self._at < len(self._data):
            raise OSError(_HAS_HOLE)
        return self._at < len(self._data)

    def inflate(self) -> Iterator[bytes]:
        inflater = isal_zlib.decompressobj(_GZIP)
        while not inflater.eof:
            self._fill(1)
            given = self._data[self._at : self._at + _STEP]
            data = inflater.decompress(given, CHUNK)
            if not (given or data or inflater.eof):
                raise EOFError
            left = inflater.unused_data if inflater.eof else inflater.unconsumed_tail
            self._at += len(given) - len(left)
            yield data

    def skip_to_record(self) -> bool:
        """Go to the next member that starts a WARC record, and return whether there is one."""
        header, self._at = self._header(self._start), self._start + 1
        while self._fill(2 * _HEAD_BYTES):
            # A member with this writer's header counts even if it is corrupt too.
            if self._data.startswith(_MAGIC, self._at) and (
                self._header(self._at) == header or self._starts_record()
            ):
                return True
            found = self._data.find(_MAGIC, self._at + 1)
            end = found if found > 0 else max(self._at + 1, len(self._data) - len(_HOLE))
            if self._data.find(_HOLE, self._at, end + len(_HOLE) * (found < 0)) >= 0:
                raise OSError(_HAS_HOLE)
            self._at = end
        return False

    def _header(self, at: int) -> bytes:
        """Return the header of a member without its time."""
        return self._data[at : at + 4] + self._data[at + 8 : at + 10]

    def _starts_record(self) -> bool:
        try:
            start = self._data[self._at : self._at + _HEAD_BYTES]
            return bool(zlib.decompressobj(_GZIP).decompress(start, 5) == b"WARC/")
        except zlib.error:
            return False
