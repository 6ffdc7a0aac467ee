"""`format: documents`: the selected documents as lines of JSON, read again from the inputs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import BinaryIO

import numpy as np
import orjson
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.exchange import Bucket
from dataprep_assets.corpus.documents import ID_FIELD, Document, documents_of
from dataprep_assets.corpus.reader import read_blocks
from dataprep_assets.corpus.text import TextRule
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.order import Indices, permute
from dataprep_assets.shards.manifest import ShardFile
from dataprep_assets.shards.write import Store, require_each_once
from dataprep_assets.storage.inputs import FileChangedError, InputFile
from dataprep_assets.tokens.token_file import TokenFile

_PLACE_DIGITS = 16


@dataclass(frozen=True)
class Origin:
    """An input file, and what its documents are written with."""

    file: InputFile
    rule: TextRule
    tags: Mapping[str, str]
    copied: tuple[str, ...] = ()
    """Fields of a record that are kept, as strings."""


@dataclass(frozen=True)
class _Lines:
    keys: Indices
    """Each record's place in the shuffled order."""
    lines: list[bytes]

    def checksum(self) -> int:
        return checksum_of(self.lines)

    def write(self, stream: BinaryIO, order: NDArray[np.intp]) -> NDArray[np.int64]:
        for index, place in zip(order.tolist(), self.keys[order].tolist(), strict=True):
            stream.write(b"%0*x%b" % (_PLACE_DIGITS, place, self.lines[index]))
        return np.array([len(line) + _PLACE_DIGITS for line in self.lines], np.int64)[order]


def checksum_of(lines: list[bytes]) -> int:
    return sum(map(xxhash.xxh32_intdigest, lines))


@dataclass(frozen=True)
class DocumentLoad:
    """One input file's selected documents, which are numbered from `first`."""

    origin: Origin
    tokens: TokenFile
    number: int
    extents: Extents
    first: int
    total: int
    seed: int
    most_bytes: int

    def __call__(self) -> Iterator[_Lines]:
        lines: list[bytes] = []
        size, first = 0, self.first
        for line in self._lines():
            lines.append(line)
            if (size := size + len(line) + 100) >= self.most_bytes:
                yield self._batch(first, lines)
                lines, size, first = [], 0, first + len(lines)
        yield self._batch(first, lines)

    def _batch(self, first: int, lines: list[bytes]) -> _Lines:
        numbers = np.arange(first, first + len(lines), dtype=np.uint64)
        return _Lines(permute(numbers, self.total, self.seed), lines)

    def _lines(self) -> Iterator[bytes]:
        table, rows = self.tokens.read_table(), self.extents.read()[0]
        rows, ends = rows[rows["file"] == self.number], table["end"].astype(np.int64)
        steps = np.zeros(len(table) + 1, np.int64)
        np.add.at(steps, np.searchsorted(ends, rows["start"], "right"), 1)
        np.add.at(steps, np.searchsorted(ends, rows["start"] + rows["size"], "right"), -1)
        copies = np.cumsum(steps[:-1])
        table, copies = table[copies > 0], copies[copies > 0]
        wanted, done = np.append(table["line"].astype(np.int64), -1), 0
        origin = self.origin
        for block in read_blocks(origin.file, [*origin.rule.fields, ID_FIELD, *origin.copied]):
            for document in documents_of(block, origin.rule):
                if document.line == wanted[done]:
                    if xxhash.xxh3_128_digest(document.utf8) != bytes(table["text_hash"][done]):
                        break
                    yield from [self._line(document)] * copies[done]
                    done += 1
        if done < len(table):
            raise FileChangedError(
                f"{origin.file.location.shown()} has changed since it was tokenized. Build again."
            )

    def _line(self, document: Document) -> bytes:
        record = document.record
        fields = {"id": document.id} | {
            name: str(record[name]).encode(errors="backslashreplace").decode()
            for name in self.origin.copied
            if record.get(name) is not None
        }
        place = {"file": self.origin.file.key, "line": document.line}
        own = {name: value for name, value in fields.items() if value}
        return orjson.dumps({"text": document.text, **own, **self.origin.tags, **place}) + b"\n"


@dataclass(frozen=True)
class DocumentContent:
    record_bytes: int

    def parse(self, spilled: bytes) -> _Lines:
        lines = spilled.splitlines(keepends=True)
        places = np.array([int(line[:_PLACE_DIGITS], 16) for line in lines], np.uint64)
        return _Lines(places, [line[_PLACE_DIGITS:] for line in lines])

    def in_order(self, bucket: Bucket) -> list[bytes]:
        batch = self.parse(b"".join(bucket.pieces()))
        require_each_once(bucket, batch.keys)
        return [batch.lines[index] for index in np.argsort(batch.keys).tolist()]

    def checksum(self, records: list[bytes]) -> int:
        return checksum_of(records)

    def write_shard(
        self, first: int, count: int, records: Iterator[list[bytes]], store: Store
    ) -> dict[str, ShardFile]:
        return {"jsonl": store("jsonl", map(b"".join, records))}
