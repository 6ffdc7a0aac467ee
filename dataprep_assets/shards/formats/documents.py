"""`format: documents`: the selected documents as lines of JSON, read again from the inputs."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, islice, repeat
from typing import Any

import numpy as np
import orjson
from numpy.typing import NDArray

from dataprep_assets.clean.rewrite.rewriter import CORRECTIONS
from dataprep_assets.compute.exchange import Load
from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.documents.reread import reread_documents
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.order import permute
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import ShardFile, shard_name
from dataprep_assets.shards.formats.base import Capacity, ShardFormat
from dataprep_assets.shards.pack.carried import as_json
from dataprep_assets.shards.pack.recipe import Draft, Origin, Recipe
from dataprep_assets.shards.shuffle.byte_records import ByteContent, ByteRecords, sum_of_hashes
from dataprep_assets.shards.shuffle.write import ShardWriter, Store
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.estimate.statistics import Estimate
from dataprep_assets.tokens.token_file import TokenFile
from dataprep_assets.tokens.tokenizer.spec import Vocabulary

# These are generous guesses at the memory that a document's text and fields take.
_BYTES_PER_TOKEN, _BYTES_PER_LINE = 6, 300
# JSON's escapes add about 3% to a text, and a line's keys and tags about 90 bytes.
_ESCAPE_FACTOR, _KEY_BYTES = 1.03, 90


@dataclass(frozen=True)
class DocumentLoad:
    """A task that reads one input file's selected documents, and numbers them from `first`."""

    origin: Origin
    tokens: TokenFile
    number: int
    extents: Extents
    first: int
    total: int
    seed: int
    max_bytes: int

    def __call__(self) -> Iterator[ByteRecords]:
        lines: list[bytes] = []
        size, first = 0, self.first
        for line in self._lines():
            lines.append(line)
            if (size := size + len(line) + 100) >= self.max_bytes:
                yield self._batch(first, lines)
                lines, size, first = [], 0, first + len(lines)
        yield self._batch(first, lines)

    def _batch(self, first: int, lines: list[bytes]) -> ByteRecords:
        numbers = np.arange(first, first + len(lines), dtype=np.uint64)
        return ByteRecords(permute(numbers, self.total, self.seed), lines)

    def _selected(self) -> tuple[NDArray[np.void], NDArray[np.int64], Iterator[dict[str, Any]]]:
        """Return the selected documents' rows, their numbers of copies, and their `fields`."""
        table, origin = self.tokens.read_table(), self.origin
        copies = self.extents.copies(self.number, table["end"].astype(np.int64))
        table, copies = table[copies > 0], copies[copies > 0]
        if not origin.carried or not origin.fields:
            return table, copies, repeat({})
        return table, copies, origin.carried.values(origin.fields, table["line"])

    def _lines(self) -> Iterator[bytes]:
        """Yield a line for each selected copy of a document."""
        (table, copies, carried), origin = self._selected(), self.origin
        documents = reread_documents(origin.file, origin.rule, table, origin.copied)
        for document, count in zip(documents, copies.tolist(), strict=True):
            yield from repeat(self._line(document, next(carried)), count)

    def _line(self, document: Document, carried: dict[str, Any]) -> bytes:
        record = document.record
        fields = {"id": document.id} | {
            name: str(record[name]).encode(errors="backslashreplace").decode()
            for name in self.origin.copied
            if record.get(name) is not None
        }
        file, line = self.origin.file.place_of(document.line)
        place = {"file": file.key, "line": line}
        if transform := self.origin.rule.transform:
            carried = transform.without_pii(carried)
        own = {name: value for name, value in fields.items() if value}
        whole = {"text": document.text, **own, **self.origin.tags, **place, **carried}
        return orjson.dumps(whole, as_json) + b"\n"


@dataclass(frozen=True)
class DocumentContent(ByteContent):
    def write_shard(
        self, first: int, count: int, records: Iterator[list[bytes]], store: Store
    ) -> dict[str, ShardFile]:
        return {"jsonl": store("jsonl", map(b"".join, records))}


def first_documents(folder: Location, count: int) -> list[dict[str, Any]]:
    with (folder / f"{shard_name(0)}.jsonl").open() as lines:
        return list(map(orjson.loads, islice(lines, count)))


class DocumentFormat(ShardFormat):
    suffix = "jsonl"
    load = DocumentLoad

    def capacity(self, recipe: Recipe, stream_ids: int) -> Capacity:
        size, per_shard = recipe.mixture.selected, recipe.settings.sequences_per_shard
        return Capacity.in_equal_shards(size.documents, size.tokens, per_shard)

    def identity(self, info: DatasetInfo, origins: Sequence[Origin]) -> NamedValues:
        # A token file covers a document's text, id and line, but not the fields that are copied.
        files = [(o.file.key, o.tags, o.copied, o.copied and o.content_hash) for o in origins]
        carried = [(o.carried.identity(), o.content_hash) for o in origins if o.carried]
        rules = (o.rule.named_values() for o in origins if o.carried and o.carried.has_text)
        # Addresses and secrets in the carried fields are replaced as well.
        replaced = [
            (rule["clean.pii"], rule[CORRECTIONS])
            for rule in rules
            if rule.get("clean.pii") or rule.get("clean.secrets")
        ]
        named = {"files": files, "fields": carried, "pii": replaced}
        return {name: value for name, value in named.items() if value or name == "files"}

    def content(self, recipe: Recipe) -> DocumentContent:
        size = recipe.mixture.selected
        return DocumentContent(_BYTES_PER_LINE + _BYTES_PER_TOKEN * size.tokens // size.documents)

    def loads(self, draft: Draft, writer: ShardWriter, pool: Pool) -> list[Load]:
        recipe, extents = draft.recipe, draft.extents
        counts = [file.selected.documents for file in recipe.mixture.files]
        firsts = [0, *accumulate(counts)]
        shared = (draft.info.sequences, recipe.settings.seed, recipe.limits.task_bytes)
        return [
            self.load(origin, recipe.tokens[n], n, extents.with_file(n), firsts[n], *shared)
            for n, origin in enumerate(recipe.origins)
            if counts[n]
        ]

    def read_back(self, folder: Location, info: DatasetInfo, shard: int) -> Iterator[int]:
        with (folder / f"{shard_name(shard)}.jsonl").open() as lines:
            for count, line in enumerate(lines, 1):
                if not orjson.loads(line).get("text"):
                    raise ValueError(f"line {count} has no text")
                yield sum_of_hashes([line])

    def contents(self, info: DatasetInfo) -> str:
        return counted(info.sequences, "document")

    def estimate_bytes(
        self, size: Estimate, sample: list[int], seq_len: int, vocabulary: Vocabulary
    ) -> int:
        return round(_ESCAPE_FACTOR * size.text_bytes + _KEY_BYTES * size.documents)
