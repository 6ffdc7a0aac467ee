"""Estimates one file's tokens from pieces of its text, drawn evenly from all its bytes.

Every record is read, so documents and bytes are counted, and the order of a file does not matter.
Only the pieces are tokenized.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import islice
from typing import Protocol

import numpy as np
import xxhash

from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import Block
from dataprep_assets.errors import RefusedError
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.engines import exactness
from dataprep_assets.tokens.engines import libraries as engines
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

PRECISION = 0.02
SAMPLE_IDS = 2048

_PIECE, _CONTEXT, _MAX_RUN = 512, 48, 4096
_MAX_DRAWS = 100_000


@dataclass(frozen=True)
class FileEstimate:
    documents: int
    text_bytes: int
    tokens: float
    variance: float
    rejected: int
    ids: list[int]
    """A sample of the token ids, to tell how much room they take in a shard."""


class FileEstimator(Protocol):
    def of_file(self, file: InputFile, max_rejected: float = 1) -> FileEstimate: ...


@dataclass(frozen=True)
class _BlockTexts:
    texts: list[bytes]
    rejected: int


@dataclass(frozen=True)
class SampleJob:
    tokenizer: Tokenizer
    rule: TextRule
    precision: float = PRECISION
    seed: int = 0

    @property
    def reading(self) -> Reading:
        return replace(reading_of(self.rule), shared=False)

    def of_file(self, file: InputFile, max_rejected: float = 1) -> FileEstimate:
        """Read a file and estimate its tokens in this process, without the cache."""
        records, first = 0, None

        def blocks() -> Iterator[_BlockTexts]:
            nonlocal records, first
            for block in read_blocks(file, self.reading):
                records += len(block.records) + len(block.rejects)
                yield self.convert(block, False)
                first = first or min(block.rejects, key=lambda reject: reject.line, default=None)

        estimate = self._estimate(blocks())
        if first and estimate.rejected > max_rejected * records:
            raise RefusedError(
                f"{file.line_name(first.line)}: {first.reason}. {estimate.rejected:,} of "
                f"{records:,} records rejected, above max_rejected."
            )
        return estimate

    def convert(self, block: Block, first: bool) -> _BlockTexts:
        texts = [document.utf8 for document in documents_of(block, self.rule) if document.text]
        return _BlockTexts(texts, len(block.rejects))

    def write(self, converted: Iterator[_BlockTexts], output: Output) -> FileEstimate:
        return self._estimate(converted)

    def _estimate(self, blocks: Iterator[_BlockTexts]) -> FileEstimate:
        # This many draws reach the precision even if tokens per byte vary by half between pieces.
        draws = min(_MAX_DRAWS, max(500, round(self.precision**-2)))
        pieces = [(b"", b"")] * draws
        whole: list[bytes] = []
        documents = size = rejected = 0
        for block in blocks:
            rejected += block.rejected
            if not block.texts:
                continue
            if not documents:
                start = xxhash.xxh3_64_intdigest(block.texts[0])
                random = np.random.default_rng([self.seed, start])
            ends = np.cumsum(list(map(len, block.texts)))
            documents, size = documents + len(ends), size + int(ends[-1])
            whole = whole + block.texts if size <= draws * _PIECE else []
            # Each draw moves to this block with the block's share of all bytes so far.
            moved = np.flatnonzero(random.random(draws) * size < ends[-1])
            places = random.integers(ends[-1], size=len(moved))
            which = np.searchsorted(ends, places, "right")
            for draw, index, back in np.stack([moved, which, ends[which] - places], 1).tolist():
                text = block.texts[index]
                at = (len(text) - back) // _PIECE * _PIECE
                pieces[draw] = (_context_before(text, at), text[at : at + _PIECE])
        extra = documents * (1 if self.tokenizer.vocabulary.bos is None else 2)
        if whole or not size:
            ids = self._encode(whole).ids
            return FileEstimate(documents, size, extra + len(ids), 0, rejected, _sample_ids(ids))
        # A piece counts for the tokens that it adds to the text before it. Alone, a word that is
        # cut in two would count twice.
        after = self._encode([before + piece for before, piece in pieces])
        added = np.diff(after.offsets - self._encode([before for before, _ in pieces]).offsets)
        totals = size * added / [len(piece) for _, piece in pieces]
        tokens, variance = float(extra + totals.mean()), float(totals.var(ddof=1) / draws)
        return FileEstimate(documents, size, tokens, variance, rejected, _sample_ids(after.ids))

    def _encode(self, texts: list[bytes]) -> engines.Encoded:
        encode = exactness.fast_engine(self.tokenizer) or engines.reference(self.tokenizer).encode
        return encode([text.decode(errors="ignore") for text in texts])


def _context_before(text: bytes, at: int) -> bytes:
    """Return the text before `at`.

    If that would start within a run of one byte, it is extended to the run's start, since the run's
    tokens depend on its length.
    """
    start = max(0, at - _CONTEXT)
    earlier = text[max(0, start - _MAX_RUN) : start]
    return text[start - len(earlier) + len(earlier.rstrip(text[start : start + 1])) : at]


def _sample_ids(ids: engines.Ids) -> list[int]:
    """Return up to SAMPLE_IDS ids, in short runs spread evenly over `ids`."""
    runs = np.array_split(ids, max(1, len(ids) // 64))
    spread = islice(runs, 0, None, max(1, len(ids) // SAMPLE_IDS))
    return [int(token) for run in spread for token in run][:SAMPLE_IDS]
