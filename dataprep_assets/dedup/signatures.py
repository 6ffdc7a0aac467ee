"""Stores the band keys of one input file's documents.

A row has a document's `line`, and its `bands` as a list with a 64-bit key for each. A document has
no row if it is too short, or if cleaning drops it whatever the thresholds are.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from dataprep_assets.clean.filters.base import MAX_CHARACTERS
from dataprep_assets.clean.rewrite.rewriter import Rewriter
from dataprep_assets.corpus.documents.extraction import documents_of, reading_of
from dataprep_assets.corpus.documents.jobs import Output
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.project.datasets import NearSettings
from dataprep_assets.storage.arrow_lists import list_array
from dataprep_assets.storage.columns import LINE, ArrowTable, in_groups, table_of, write_parquet

SUFFIX, BANDS = "parquet", "bands"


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

    def convert(self, block: Block, first: bool) -> ArrowTable:
        from dataprep_assets.clean.kernels.minhash import band_keys, signatures

        documents = [document for document in documents_of(block, self.rule) if document.text]
        documents = self.rewriter.within_limit(block, documents)
        # A bad record is in no dataset, and its corpus's tokens report it.
        block.rejects.clear()
        new, near = self.rewriter.rewrite(block, documents), self.near
        # A longer document matches nothing, since a signature of its start could match wrongly.
        alive = [
            at
            for at, document in enumerate(documents)
            if new.after_c4[at] and not new.reasons[at] and len(document.text) <= MAX_CHARACTERS
        ]
        texts = [new.after_functions[at] for at in alive]
        long_enough, signed = signatures(texts, near.ngram, near.bands * near.rows)
        lines = np.array([documents[at].line for at in alive], np.int64)[long_enough]
        offsets = near.bands * np.arange(len(lines) + 1, dtype=np.int32)
        keys = band_keys(signed, near.bands).ravel()
        return table_of({LINE: lines, BANDS: list_array(offsets, keys)})

    def write(self, converted: Iterator[ArrowTable], output: Output) -> SignedFile:
        return SignedFile(write_parquet(output(SUFFIX), in_groups(converted), use_dictionary=False))
