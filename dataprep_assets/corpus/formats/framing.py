"""Cuts a stream of lines or of JSON text into records, without parsing them."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import AnyStr, Generic

import numpy as np

from dataprep_assets.errors import RefusedError

MAX_RECORD_BYTES = 256 << 20

LFS_POINTER = b"version https://git-lfs"

_NOT_UTF8 = {
    b"\xff\xfe": "is UTF-16 or UTF-32 text. Save it as UTF-8",
    b"\xfe\xff": "is UTF-16 text. Save it as UTF-8",
}
_NOT_TEXT = {
    b"PK\x03\x04": "is a zip archive or a workbook. Unpack it, or save it as text",
    b"\x1f\x8b": "is compressed with gzip. Add .gz to its name",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Add .zst to its name",
    LFS_POINTER: "is a Git LFS pointer. Fetch the data with `git lfs pull`",
}
# A lone "{" opens an indented object, unless the next line opens a record of its own.
_INDENTED = re.compile(rb'\s*\{[ \t\r]*\n\s*"')
_ARRAY = re.compile(rb"\s*\[\s*(\{|\]\s*\Z|\Z)|\s*\[[ \t\r]*\n")


@dataclass(frozen=True)
class Frames(Generic[AnyStr]):
    """Consecutive unparsed records, numbered from `first`. None stands for an oversized record."""

    first: int
    records: list[AnyStr | None]
    by_line: bool


def frames(chunks: Iterator[bytes], prefer_lines: bool = False) -> Iterator[Frames[bytes]]:
    """Split JSON text into records: its lines, the items of one array, or indented objects.

    A whole array on the first line counts as a line if more lines follow, or with `prefer_lines`.
    """
    head = b""
    while len(head) < 4096 and (chunk := next(chunks, b"")):
        head += chunk
    start = head.removeprefix(BOM_UTF8)
    refuse_misnamed(start, needs_utf8=True)
    is_array = bool(_ARRAY.match(start))
    if is_array:
        first, _, rest = (part.strip() for part in start.lstrip().partition(b"\n"))
        spans_lines = first.endswith((b"[", b"{", b",")) or rest.startswith((b",", b"]"))
        is_array = spans_lines or not (rest or prefer_lines)
    if is_array or _INDENTED.match(start):
        scanner = JsonScanner(is_array)
        yield from assemble_frames(map(scanner.split, chain([start], chunks)), by_line=False)
        scanner.finish()
    else:
        lines = (chunk.split(b"\n") for chunk in chain([head], chunks))
        yield from assemble_frames(lines, by_line=True)


def refuse_misnamed(start: bytes, needs_utf8: bool = False) -> None:
    """Raise if a file's first bytes show that it is not the text that its name promises."""
    for magic, problem in (_NOT_TEXT | _NOT_UTF8 if needs_utf8 else _NOT_TEXT).items():
        if start.startswith(magic):
            raise RefusedError(f"the file {problem}.")


def assemble_frames(chunks: Iterator[list[AnyStr]], by_line: bool) -> Iterator[Frames[AnyStr]]:
    """Assemble records from chunks that are cut at record ends. A chunk's last piece continues."""
    number = 1
    unfinished: list[AnyStr] = []
    size = 0
    for pieces in chunks:
        unfinished.append(pieces[0])
        size += _size_in_bytes(pieces[0])
        if size > MAX_RECORD_BYTES:
            unfinished.clear()
        if len(pieces) > 1:
            records = [_joined(unfinished)]
            records += pieces[1:-1]
            unfinished, size = [pieces[-1]], _size_in_bytes(pieces[-1])
            yield Frames(number, records, by_line)
            number += len(records)
    if size:
        yield Frames(number, [_joined(unfinished)], by_line)


def _size_in_bytes(piece: bytes | str) -> int:
    return len(piece if isinstance(piece, bytes) else piece.encode(errors="replace"))


def _joined(pieces: list[AnyStr]) -> AnyStr | None:
    """Return the record of these pieces, or None if they were dropped for their size."""
    return pieces[0][:0].join(pieces) if pieces else None


_IS_STRUCTURAL = bytes(byte in b'"[]{},' for byte in range(256))
_DEPTH_CHANGE = np.zeros(256, np.int64)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


class JsonScanner:
    """A scanner that finds where top-level values end by counting the brackets outside strings.

    Streaming JSON parsers stop at NaN or at the first bad value. With this scanner, an item of an
    array is parsed, or rejected, exactly as a line is.
    """

    def __init__(self, is_array: bool, opening: bytes = b"[") -> None:
        """With `is_array`, split one container at its commas. Otherwise split a series of values.

        `opening` is the container's first byte, which is a brace for the members of an object.
        """
        self._is_array, self._opening = is_array, opening
        self._depth = 0
        self._quotes = 0
        self._escaped = False
        self._opened = False
        self._closed = False

    def split(self, chunk: bytes) -> list[bytes]:
        """Cut the next chunk where values end. The last piece continues in the chunk after it."""
        if self._closed:
            self._require_blank(chunk)
            return [b""]
        plain = b"_" + chunk[1:] if self._escaped else chunk
        plain = plain.replace(b"\\\\", b"__").replace(b'\\"', b"__")
        self._escaped = plain.endswith(b"\\")
        at = np.flatnonzero(np.frombuffer(plain.translate(_IS_STRUCTURAL), np.bool_))
        marks = np.frombuffer(plain, np.uint8)[at]
        quotes = self._quotes + np.cumsum(marks == ord('"'))
        outside = quotes % 2 == 0
        at, marks = at[outside], marks[outside]
        depths = self._depth + np.cumsum(_DEPTH_CHANGE[marks])
        self._quotes = int(quotes[-1]) if len(quotes) else self._quotes
        self._depth = int(depths[-1]) if len(depths) else self._depth
        ends = at[(depths == 0) & (_DEPTH_CHANGE[marks] < 0)].tolist()
        if not self._is_array:
            cuts = [0, *(end + 1 for end in ends), len(chunk)]
            return [chunk[start:stop] for start, stop in pairwise(cuts)]
        opening = -1 if self._opened else chunk.index(self._opening)
        self._opened = True
        commas = at[(depths == 1) & (marks == ord(","))].tolist()
        if ends:
            self._closed = True
            self._require_blank(chunk[ends[0] + 1 :])
        cuts = [opening, *commas, ends[0] if ends else len(chunk)]
        return [chunk[start + 1 : stop] for start, stop in pairwise(cuts)]

    def finish(self) -> None:
        if self._depth or self._quotes % 2:
            raise RefusedError(
                "the JSON never closes: the file is truncated, or a quote or bracket is unmatched."
            )

    @staticmethod
    def _require_blank(rest: bytes) -> None:
        if rest.strip():
            raise RefusedError(
                "the file starts as a JSON array, but more follows the array's end. "
                "Write one array, or one object a line."
            )
