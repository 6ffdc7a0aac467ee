"""Measures documents for every step that is on, whatever the thresholds are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep_assets.clean.extra import version_of
from dataprep_assets.clean.filters.base import MeasuredBatch
from dataprep_assets.clean.filters.gopher_quality import stop_words_of
from dataprep_assets.clean.filters.rewriting import FUNCTION_REASON
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.clean.rewrite.rewriter import Rewriter, packed_texts
from dataprep_assets.clean.thresholds import filters
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.records import Block
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.storage.columns import LINE


@dataclass(frozen=True)
class Measurer:
    settings: CleanSettings
    rewriter: Rewriter
    files: Mapping[str, tuple[NamedFile, ...]]
    """The models and the lists, by settings such as `language.model` and `urls.domains`."""

    @property
    def fields(self) -> list[str]:
        """Return the fields of a record that are needed besides its text."""
        return [name for step in filters(self.settings.measured) for name in step.fields]

    def named_values(self) -> NamedValues:
        """Return all that the signals depend on. No threshold is among it."""
        steps = filters(self.settings.measured)
        return {
            **self.rewriter.named_values(),
            **{f"clean.{n}": [file.digest[:16] for file in own] for n, own in self.files.items()},
            **{f"clean.{s.name}.{n}": value for s in steps for n, value in s.measured_by().items()},
            "dataprep's version of the signals": {step.name: step.version for step in steps},
            "spaCy": version_of("spacy", "clean") if self.settings.word_steps else None,
        }

    def measure(self, block: Block, documents: Sequence[Document]) -> dict[str, Any]:
        """Return the columns of a block's documents: those within the limit that are not empty."""
        rewritten = self.rewriter.rewrite(block, documents)
        final = self.rewriter.without_addresses(block, documents)
        counts: dict[str, Any] = {
            FUNCTION_REASON: np.array(rewritten.reasons, object),
            "replaced_emails": np.array([text.emails for text in final]),
            "replaced_ip_addresses": np.array([text.ip_addresses for text in final]),
        }
        if self.settings.word_steps:
            from dataprep_assets.clean.kernels.word_counts import word_counts

            _, packed = packed_texts(block, documents)
            stop_words = stop_words_of(self.settings)
            counts["measured_characters"] = np.diff(packed.bounds)
            counts |= word_counts(packed, rewritten.kept, rewritten.after_c4, stop_words)
        texts, records = [doc.text for doc in documents], [doc.record for doc in documents]
        batch = MeasuredBatch(texts, rewritten.after_c4, records, counts, self.files)
        columns: dict[str, Any] = {
            LINE: np.array([document.line for document in documents], np.int64),
            "characters": np.array(list(map(len, texts))),
            "cleaned_characters": np.array([len(replaced.text) for replaced in final]),
        }
        for step in filters(self.settings.measured):
            if taken := columns.keys() & (own := step.measure(batch)).keys():
                raise ValueError(f'clean.{step.name} measures "{min(taken)}", as another step does')
            columns |= own
        return columns
