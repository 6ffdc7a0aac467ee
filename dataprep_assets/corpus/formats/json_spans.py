"""Finds the parts of a large JSON value in a file, without holding the value in memory."""

import json
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, islice
from typing import IO, Any

from dataprep_assets.corpus.formats.framing import MAX_RECORD_BYTES, JsonScanner
from dataprep_assets.errors import RefusedError

_STEP = 1 << 16
_KEY = re.compile(rb'("(?:[^"\\]++|\\.)*+")\s*:\s*')

# An outline keeps this many members of a large object, and a fifth as many at each level below.
OUTLINE_MEMBERS = 100
_OUTLINE_ITEMS, _OUTLINE_DEPTH, _PARSED_BYTES = 8, 6, 1 << 14


@dataclass(slots=True)
class JsonSpan:
    """One JSON value in a file, perhaps with white space after it."""

    file: IO[bytes]
    start: int
    size: int
    head: bytes
    """The value's first bytes, which are all of them if the value is small."""

    @property
    def is_container(self) -> bool:
        return self.head.startswith((b"[", b"{"))

    def read(self) -> bytes | None:
        """Return the value's bytes, or None if they are too many for one record."""
        if self.size > MAX_RECORD_BYTES:
            return None
        return self.head if len(self.head) == self.size else self._read_at(0, self.size)

    def _read_at(self, offset: int, size: int) -> bytes:
        self.file.seek(self.start + offset)
        return self.file.read(min(size, self.size - offset))

    def entries(self) -> Iterator[tuple[str | None, "JsonSpan"]]:
        """Yield an object's members with their names, or an array's items with None."""
        is_object = self.head.startswith(b"{")
        for start, size, head in self._pieces():
            name, value = None, head.lstrip()
            if not value:
                continue
            if is_object:
                if not (key := _KEY.match(value)):
                    raise RefusedError(f"invalid JSON (no name for the value at byte {start:,}).")
                name, value = _name(key[1], start), value[key.end() :]
            skipped = len(head) - len(value)
            yield name, JsonSpan(self.file, start + skipped, size - skipped, value)

    def _pieces(self) -> Iterator[tuple[int, int, bytes]]:
        """Yield the start, size and first bytes of each range between the container's commas."""
        scanner = JsonScanner(is_array=True, opening=self.head[:1])
        start, size, head = self.start + 1, 0, b""
        for offset in range(0, self.size, _STEP):
            for index, piece in enumerate(scanner.split(self._read_at(offset, _STEP))):
                if index:
                    yield start, size, head
                    start, size, head = start + size + 1, 0, b""
                if len(head) < _STEP:
                    head += piece
                size += len(piece)
        scanner.finish()
        yield start, size, head


def _name(quoted: bytes, start: int) -> str:
    try:
        return str(json.loads(quoted.decode(errors="replace"), strict=False))
    except ValueError:
        raise RefusedError(f"invalid JSON (a bad escape in the name at byte {start:,}).") from None


def outline(span: JsonSpan, fields: Sequence[str], depth: int = 0) -> Any:
    """Return a value's shape: the value if it is small, and otherwise its first few parts.

    Members that the `fields` may name are always kept. An unreadable part becomes None.
    """
    if span.size <= _PARSED_BYTES:
        with suppress(ValueError, RecursionError):
            return json.loads((span.read() or b"").decode(errors="replace"), strict=False)
    if not span.is_container or depth == _OUTLINE_DEPTH:
        return "" if span.head.startswith(b'"') else None
    entries = span.entries()
    if span.head.startswith(b"["):
        items = islice(entries, max(2, _OUTLINE_ITEMS >> depth))
        return [outline(item, fields, depth + 1) for _, item in items]
    paths = "".join(f".{field}." for field in fields)
    first = islice(entries, max(2, OUTLINE_MEMBERS // 5**depth))
    named = (entry for entry in entries if f".{entry[0]}." in paths)
    return {name: outline(value, fields, depth + 1) for name, value in chain(first, named)}
