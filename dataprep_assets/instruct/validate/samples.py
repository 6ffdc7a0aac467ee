"""Collects encoded conversations as the documents of a token file, for datasets to mix."""

import struct
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.corpus.documents.drops import Drop, write_drops
from dataprep_assets.corpus.documents.split_hash import split_hash
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.dedup.split_keys import split_key
from dataprep_assets.instruct.templates.base import EncodedRow
from dataprep_assets.tokens.token_file import (
    DOCUMENT,
    SAMPLE,
    TRAINED,
    TokenBatch,
    write_token_file,
)

DROPS, TOKENS, SAMPLES = SAMPLE_OUTPUTS = "drops", "tokens", "samples"
"""The drop table, the token file, and a SAMPLE row for each of its documents."""
_ROW_BITS = 16


@dataclass(frozen=True)
class SampleBatch:
    tokens: TokenBatch
    samples: NDArray[np.void]
    drops: list[Drop]
    skipped: Counter[str]
    """The records that give no document, by their kind."""


@dataclass(frozen=True)
class SampleFile:
    """The totals of a token file of samples."""

    digest: str = ""
    records: int = 0
    rows: int = 0
    tokens: int = 0
    lengths: dict[int, int] = field(default_factory=dict)
    """The number of rows by length in tokens, rounded down to a power of two."""
    skipped: dict[str, int] = field(default_factory=dict)
    dropped: dict[str, int] = field(default_factory=dict)


class SampleRows:
    """Collects one block's rows.

    The rows of one conversation share a line and all but the last bits of their hash. So they get
    the same rank in a budget, and a row can only be a duplicate of the same row of another one.
    """

    def __init__(self) -> None:
        self._rows: list[EncodedRow] = []
        self._table: list[tuple[int, int, int, bytes]] = []
        self._samples: list[tuple[int, int, int, tuple[int, int]]] = []
        self._record_ids, self._tokens = bytearray(), 0
        self.drops: list[Drop] = []
        self.skipped = Counter[str]()

    def add(
        self,
        line: int,
        record_id: object,
        messages: Sequence[dict[str, Any]],
        rows: Sequence[Sequence[EncodedRow]],
        label: bytes = b"",
    ) -> None:
        """Add a record's rows, each of which is one conversation or the two sides of a pair."""
        encoded = [side for sides in rows for side in sides]
        exact = xxhash.xxh3_64(label)
        for side in encoded:
            exact.update(side.ids)
            exact.update(side.mask)
        content = _content_hash(messages) >> _ROW_BITS << _ROW_BITS
        asked = [_text_of(message) for message in messages if message["role"] == "user"]
        first = next(filter(str.strip, asked), None) or "".join(map(_text_of, messages))
        prompt = split_key(first), split_hash(first)
        for number, sides in enumerate(rows):
            self._tokens += sum(sizes := [len(side.mask) for side in sides])
            if isinstance(record_id, str | int):
                self._record_ids += str(record_id).encode(errors="backslashreplace")
            text_hash = struct.pack("<QQ", exact.intdigest(), content | number)
            self._table.append((self._tokens, line, len(self._record_ids), text_hash))
            # Nothing before a sample's first token can predict it.
            trained = sum(side.mask.count(1, 1) for side in sides)
            self._samples.append((trained, len(asked), max(sizes), prompt))
        self._rows += encoded

    def packed(self) -> SampleBatch:
        ids = np.frombuffer(b"".join(row.ids for row in self._rows), "<u4")
        mask = np.frombuffer(b"".join(row.mask for row in self._rows), np.uint8)
        table = np.array(self._table, DOCUMENT)
        tokens = TokenBatch(ids | mask * TRAINED, table, bytes(self._record_ids))
        return SampleBatch(tokens, np.array(self._samples, SAMPLE), self.drops, self.skipped)


def _content_hash(messages: Sequence[dict[str, Any]]) -> int:
    """Hash the roles, the texts and the names of the functions that are called."""
    texts: list[str] = []
    for message in messages:
        texts += message["role"], _text_of(message)
        texts += [call["function"]["name"] for call in message.get("tool_calls", ())]
    return xxhash.xxh3_64_intdigest("\0".join(texts).encode())


def _text_of(message: dict[str, Any]) -> str:
    content = message.get("content") or ""
    return content if isinstance(content, str) else "".join(chunk["text"] for chunk in content)


def is_blank(message: dict[str, Any]) -> bool:
    return not message.get("tool_calls") and not _text_of(message).strip()


def write_samples(batches: Iterator[SampleBatch], output: Output) -> SampleFile:
    """Write the SAMPLE_OUTPUTS of a file."""
    records, lengths, skipped = 0, Counter[int](), Counter[str]()
    drops: list[list[Drop]] = []

    def token_batches() -> Iterator[TokenBatch]:
        nonlocal records
        for batch in batches:
            table = batch.tokens.table
            sizes = np.diff(table["end"].astype(np.int64), prepend=0)
            lengths.update((1 << np.log2(sizes).astype(np.int64)).tolist())
            records += len(np.unique(table["line"]))
            samples.write(batch.samples.tobytes())
            skipped.update(batch.skipped)
            drops.append(batch.drops)
            yield batch.tokens

    with output(SAMPLES).create() as samples:
        written = write_token_file(output(TOKENS), TRAINED.itemsize, token_batches())
    write_drops(output(DROPS), drops)
    dropped = Counter(drop.reason for some in drops for drop in some)
    counts = records, written.documents, written.tokens
    return SampleFile(written.digest, *counts, dict(lengths), dict(skipped), dict(dropped))
