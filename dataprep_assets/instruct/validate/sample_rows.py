"""Stores an instruct set's rows as the documents of a token file, so that datasets can mix them.

The rows of one conversation share a line and nearly all of their hash. So they get the same rank in
a budget and the same side of the validation split, and each is a duplicate only of its own kind.
"""

import struct
from collections.abc import Sequence
from typing import Any

import numpy as np
import xxhash

from dataprep_assets.instruct.templates.base import Encoded
from dataprep_assets.tokens.token_file import DOCUMENT, TRAINED, TokenBatch

_ROW_BITS = 16


def content_hash(messages: Sequence[dict[str, Any]]) -> int:
    """Hash what is said, so that the split depends on neither the template nor the layout."""
    said = (text for message in messages for text in (message["role"], *texts_of(message)))
    return xxhash.xxh3_64_intdigest("\0".join(said).encode())


def texts_of(message: dict[str, Any]) -> list[str]:
    """Return the text of a message as a template takes it, and the names that it calls."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(one["text"] for one in content)
    return [text, *(call["function"]["name"] for call in message.get("tool_calls", ()))]


class SampleRows:
    """Gathers one block's rows."""

    def __init__(self) -> None:
        self._rows: list[Encoded] = []
        self._table: list[tuple[int, int, int, bytes]] = []
        self._record_ids, self._tokens = bytearray(), 0

    def add(self, line: int, record_id: bytes, content: int, rows: Sequence[Encoded]) -> None:
        # A last row that trains nothing adds nothing to the shorter ones.
        rows = [row for row in rows if 1 in row.mask] or rows
        exact = xxhash.xxh3_64_intdigest(b"".join(part for r in rows for part in (r.ids, r.mask)))
        for number, row in enumerate(rows):
            self._tokens += len(row.mask)
            self._record_ids += record_id
            text_hash = struct.pack("<QQ", exact, content >> _ROW_BITS << _ROW_BITS | number)
            self._table.append((self._tokens, line, len(self._record_ids), text_hash))
        self._rows += rows

    def packed(self) -> TokenBatch:
        ids = np.frombuffer(b"".join(row.ids for row in self._rows), "<u4")
        mask = np.frombuffer(b"".join(row.mask for row in self._rows), np.uint8)
        return TokenBatch(
            ids | mask * TRAINED, np.array(self._table, DOCUMENT), bytes(self._record_ids)
        )
