"""Stores the band keys of one input file's documents.

The file has a row of little-endian uint64 for each document: its line, and a key for each band. A
document has no row if it is too short, or if cleaning drops it whatever the thresholds are.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dataprep_assets.clean.rewrite.rewriter import MAX_CHARACTERS, Rewriter
from dataprep_assets.corpus.documents.document import documents_of, reading_of
from dataprep_assets.corpus.documents.jobs import Output
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.project.datasets import NearSettings

SUFFIX = "minhash"


@dataclass(frozen=True)
class SignedFile:
    documents: int


@dataclass(frozen=True)
class SignatureJob:
    rule: TextRule
    """The corpus's rule, without the transform."""
    rewriter: Rewriter
    near: NearSettings

    @property
    def reading(self) -> Reading:
        return reading_of(replace(self.rule, transform=self.rewriter), ID_FIELD)

    def convert(self, block: Block, first: bool) -> bytes:
        from dataprep_assets.clean.kernels.minhash import band_keys, signatures

        # A longer document matches nothing, since a signature of its start could match wrongly.
        found = documents_of(block, self.rule)
        documents = [one for one in found if 0 < len(one.text) <= MAX_CHARACTERS]
        # A bad record is in no dataset, and its corpus's tokens report it.
        block.rejects.clear()
        new = self.rewriter.rewrite(block, documents)
        alive = [n for n, text in enumerate(new.after_c4) if text and not new.reasons[n]]
        texts, near = [new.after_functions[n] for n in alive], self.near
        long_enough, signed = signatures(texts, near.ngram, near.bands * near.rows)
        lines = np.array([documents[n].line for n in alive], np.uint64)[long_enough]
        return np.column_stack([lines, band_keys(signed, near.bands)]).astype("<u8").tobytes()

    def write(self, converted: Iterator[bytes], output: Output) -> SignedFile:
        with output(SUFFIX).create() as stream:
            size = sum(map(stream.write, converted))
        return SignedFile(size // (8 + 8 * self.near.bands))
