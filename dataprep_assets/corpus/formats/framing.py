"""Cuts a stream of JSON text into records, without parsing them."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise

import numpy as np

from dataprep_assets.errors import RefusedError

MAX_RECORD_BYTES = 256 << 20

LFS_POINTER = b"version https://git-lfs"

_MISNAMED = {
    b"\xff\xfe": "is UTF-16 or UTF-32 text. Save it as UTF-8",
    b"\xfe\xff": "is UTF-16 text. Save it as UTF-8",
    b"PK\x03\x04": "is a zip archive or a workbook. Unpack it, or save it as text",
    b"\x1f\x8b": "is compressed with gzip. Add .gz to its name",
    b"\x28\xb5\x2f\xfd": "is compressed with zstd. Add .zst to its name",
    LFS_POINTER: "is a Git LFS pointer. Fetch the data with `git lfs pull`",
}
# A lone "{" opens an indented object, unless the next line opens a record of its own.
_INDENTED = re.compile(rb'\s*\{[ \t\r]*\n\s*"')
_ARRAY = re.compile(rb"\s*\[\s*(\{|\]\s*\Z|\Z)|\s*\[[ \t\r]*\n")


@dataclass(frozen=True)
class Frames:
    """Consecutive unparsed records, numbered from `first`. None stands for an oversized record."""

    first: int
    records: list[bytes | None]
    by_line: bool


def frames(chunks: Iterator[bytes], prefer_lines: bool = False) -> Iterator[Frames]:
    """Split JSON text into records: its lines, the items of one array, or indented objects.

    A whole array on the first line counts as a line if more lines follow, or with `prefer_lines`.
    """
    head = b""
    while len(head) < 4096 and (chunk := next(chunks, b"")):
        head += chunk
    start = head.removeprefix(BOM_UTF8)
    refuse_magic(start)
    is_array = bool(_ARRAY.match(start))
    if is_array:
        first, _, rest = (part.strip() for part in start.lstrip().partition(b"\n"))
        spans_lines = first.endswith((b"[", b"{", b",")) or rest.startswith((b",", b"]"))
        is_array = spans_lines or not (rest or prefer_lines)
    if is_array or _INDENTED.match(start):
        scanner = Scanner(is_array)
        yield from _assemble(chain([start], chunks), scanner.split, by_line=False)
        scanner.finish()
    else:
        yield from line_frames(chain([head], chunks))


def refuse_magic(start: bytes) -> None:
    """Raise if a file's first bytes show that it is not the text that its name promises."""
    for magic, problem in _MISNAMED.items():
        if start.startswith(magic):
            raise RefusedError(f"the file {problem}.")


def line_frames(chunks: Iterator[bytes]) -> Iterator[Frames]:
    # Only the newline byte ends a line: U+2028 and the like occur inside texts.
    return _assemble(chunks, lambda chunk: chunk.split(b"\n"), by_line=True)


def _assemble(
    chunks: Iterator[bytes], split: Callable[[bytes], list[bytes]], by_line: bool
) -> Iterator[Frames]:
    """Assemble records from chunks. `split` cuts at record ends, and its last piece continues."""
    number = 1
    unfinished: list[bytes] = []
    size = 0
    for chunk in chunks:
        pieces = split(chunk)
        unfinished.append(pieces[0])
        size += len(pieces[0])
        if size > MAX_RECORD_BYTES:
            unfinished.clear()
        if len(pieces) > 1:
            records = [b"".join(unfinished) if unfinished else None, *pieces[1:-1]]
            unfinished, size = [pieces[-1]], len(pieces[-1])
            yield Frames(number, records, by_line)
            number += len(records)
    if size:
        yield Frames(number, [b"".join(unfinished) if unfinished else None], by_line)


_IS_STRUCTURAL = bytes(byte in b'"[]{},' for byte in range(256))
_DEPTH_CHANGE = np.zeros(256, np.int64)
_DEPTH_CHANGE[list(b"[{")], _DEPTH_CHANGE[list(b"]}")] = 1, -1


class Scanner:
    """A scanner that finds where top-level values end by counting the brackets outside strings.

    Streaming JSON parsers stop at NaN or at the first bad value. With this scanner, an item of an
    array is parsed, or rejected, exactly as a line is.
    """

    def __init__(self, is_array: bool, opening: bytes = b"[") -> None:
        """Set up a scanner. With `is_array` and an `opening` brace, it cuts an object's members."""
        self._is_array, self._opening = is_array, opening
        self._depth = 0
        self._quotes = 0
        self._escaped = False
        self._opened = False
        self._closed = False

    def split(self, chunk: bytes) -> list[bytes]:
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
