"""Scores one input file into an Arrow file with BLT's schema."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any

import numpy as np

from dataprep_assets.compute.pool import GPU_WORKERS, Pool
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import NAME_FIELDS
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import Block
from dataprep_assets.entropy.checkpoint_files import CheckpointFiles
from dataprep_assets.entropy.patches import EntropyArray, PatchRule
from dataprep_assets.entropy.results import BIN_NATS, BINS, ScoredFile
from dataprep_assets.entropy.shape import Precision
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.stored import DATA_VERSION

if TYPE_CHECKING:
    from dataprep_assets.entropy.scoring import Scorer

# A CPU can need an hour for a megabyte, so workers share a file a few records at a time.
CPU_RECORDS = 8


@dataclass(frozen=True)
class _ScoredBlock:
    ids: list[bytes]
    texts: list[bytes]
    entropies: list[EntropyArray]


@dataclass(frozen=True)
class ScoreJob:
    checkpoint: CheckpointFiles
    digest: str
    device: str
    on_gpu: bool
    text: TextRule
    rule: PatchRule
    patch_lengths: bool
    precision: Precision = "auto"

    @property
    def reading(self) -> Reading:
        max_records = 0 if self.on_gpu else CPU_RECORDS
        return replace(reading_of(self.text, *NAME_FIELDS), exact=True, max_records=max_records)

    def share_of(self, pool: Pool) -> Pool:
        """Return the part of a pool that should score: all of it, or a few workers for a GPU."""
        return pool.narrowed(GPU_WORKERS) if self.on_gpu else pool

    def convert(self, block: Block, first: bool) -> _ScoredBlock:
        documents = documents_of(block, self.text)
        ids = [_sample_id(document, block.file, self.text) for document in documents]
        texts = [document.utf8 for document in documents]
        scorer = _scorer(self.checkpoint, self.digest, self.device, self.precision)
        return _ScoredBlock(ids, texts, scorer.score(texts))

    def write(self, converted: Iterator[_ScoredBlock], output: Output) -> ScoredFile:
        import pyarrow as pa

        def list_array(rows: list[Any]) -> Any:
            offsets = np.cumsum([0, *map(len, rows)], dtype=np.int32)
            values = rows[0] if len(rows) == 1 else np.concatenate(rows)
            return pa.ListArray.from_arrays(offsets, values)

        types = {"sample_id": pa.string(), "text": pa.string(), "entropies": pa.list_(pa.float16())}
        types |= {"patch_lengths": pa.list_(pa.int32())} if self.patch_lengths else {}
        schema = pa.schema(
            [pa.field(name, kind, nullable=False) for name, kind in types.items()],
            {"dataprep_format_version": str(DATA_VERSION)},
        )
        device = "cuda" if self.on_gpu else "cpu"
        result = ScoredFile(0, 0, 0, self.rule.threshold, [0] * BINS, "", device)
        with output("entropies").create() as stream, pa.ipc.new_file(stream, schema) as writer:
            for block in (block for block in converted if block.ids):
                columns = [pa.array(some, pa.string()) for some in (block.ids, block.texts)]
                columns.append(list_array(block.entropies))
                if self.patch_lengths:
                    columns.append(
                        list_array([self.rule.lengths(entropies) for entropies in block.entropies])
                    )
                writer.write_batch(pa.record_batch(columns, schema=schema))
                self._add_statistics(block, result)
        return result

    def _add_statistics(self, block: _ScoredBlock, result: ScoredFile) -> None:
        result.sample = result.sample or self.rule.marked(block.texts[0], block.entropies[0])
        result.documents += len(block.ids)
        for entropies in block.entropies:
            result.tokens += len(entropies)
            result.patches += self.rule.count(entropies)
            # The histogram is counted in pieces, to bound memory.
            for piece in np.array_split(entropies, 1 + (len(entropies) >> 20)):
                bins = (piece.astype(np.float32) / BIN_NATS).astype(np.int64).clip(0, BINS - 1)
                result.histogram = (np.bincount(bins, minlength=BINS) + result.histogram).tolist()


def _sample_id(document: Document, file: str, text: TextRule) -> bytes:
    """Return the first of the ids that BLT looks for, or else the document's file and line."""
    values = (text.as_id(document.record, name) for name in NAME_FIELDS)
    own = (value for value in values if value is not None)
    return str(next(own, f"{file}:{document.line}")).encode(errors="backslashreplace")


@lru_cache(maxsize=1)
def _scorer(files: CheckpointFiles, digest: str, device: str, precision: Precision) -> "Scorer":
    """Load the model once in each worker, and check that it still has the expected digest."""
    from dataprep_assets.entropy.checkpoint import load_checkpoint
    from dataprep_assets.entropy.scoring import Scorer, choose_device

    checkpoint = load_checkpoint(files.on_this_machine())
    if checkpoint.digest() != digest:
        raise DataprepError(f"the entropy model in {files.config.parent.shown()} has changed.")
    return Scorer.on(choose_device(device), checkpoint.shape, checkpoint.weights, precision)
