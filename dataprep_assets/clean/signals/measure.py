"""Measures documents for every step that is on, whatever the thresholds are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from dataprep_assets.clean.extra import version_of
from dataprep_assets.clean.filters.base import MeasuredBatch
from dataprep_assets.clean.filters.language import JUDGED_AS, language_step
from dataprep_assets.clean.filters.rewriting import FUNCTION_REASON
from dataprep_assets.clean.languages.codes import ENGLISH
from dataprep_assets.clean.languages.identify import NOT_KEPT, LanguageModel, language_columns
from dataprep_assets.clean.languages.rules import stop_words_of
from dataprep_assets.clean.languages.splitters import splitter_of, splitter_versions
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.clean.rewrite.rewriter import Rewriter, Rewritten, packed_texts
from dataprep_assets.clean.thresholds import filters, places_by_value
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.records import Block
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.storage.columns import LINE
from dataprep_assets.storage.fingerprint import fingerprint


@dataclass(frozen=True)
class Measurer:
    settings: CleanSettings
    rewriter: Rewriter
    files: Mapping[str, tuple[NamedFile, ...]]
    """The models and the lists, by settings such as `language.model` and `urls.domains`."""
    language_model: LanguageModel | None = None
    stop_words: Mapping[str, tuple[str, ...]] | None = None
    """The published stop words by language, unless all documents are judged as English."""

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
            **self._language_values(),
        }

    def _language_values(self) -> NamedValues:
        own = {
            code: sorted(words)
            for code, steps in self.settings.by_language.items()
            if (words := steps.get("gopher_quality", {}).get("stop_words"))
        }
        values: dict[str, object] = {"clean.by_language's stop words": own} if own else {}
        if self.stop_words is not None:
            used = {
                name: sorted(stop_words_of(self.settings, name, words))
                for name, words in {**self.stop_words, NOT_KEPT: ()}.items()
            }
            values["the languages' stop words"] = fingerprint(used)[:16]
            values["word splitters"] = splitter_versions(self.settings)
        return values

    def measure(self, block: Block, documents: Sequence[Document]) -> dict[str, Any]:
        """Return the columns of a block's documents: those within the limit that are not empty."""
        rewritten = self.rewriter.rewrite(block, documents)
        final = self.rewriter.final_texts(block, documents)
        counts: dict[str, Any] = {
            FUNCTION_REASON: np.array(rewritten.reasons, object),
            "replaced_emails": np.array([text.emails for text in final]),
            "replaced_ip_addresses": np.array([text.ip_addresses for text in final]),
            "replaced_secrets": np.array([text.secrets for text in final]),
        }
        if language := language_step(self.settings):
            model, published = self.language_model, self.stop_words
            counts |= language_columns(language, model, published, block, documents)
        if self.settings.word_steps:
            judged_as = counts.get(JUDGED_AS, [ENGLISH] * len(documents))
            counts |= self._word_counts(block, documents, rewritten, judged_as)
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

    def _word_counts(
        self,
        block: Block,
        documents: Sequence[Document],
        rewritten: Rewritten,
        judged_as: Sequence[str],
    ) -> dict[str, Any]:
        """Count each language's documents with its own words."""
        from dataprep_assets.clean.kernels.word_counts import in_order, word_counts

        groups, each = places_by_value(judged_as), []
        for language, places in groups.items():
            _, packed = packed_texts(block, [documents[at] for at in places])
            published = (self.stop_words or {}).get(language, ())
            stop_words = stop_words_of(self.settings, language, published)
            # Documents that are dropped for their language get the words that cost least.
            splitter = splitter_of(ENGLISH if language == NOT_KEPT else language)
            kept = rewritten.kept if language == ENGLISH else None
            after_c4 = [rewritten.after_c4[at] for at in places]
            own = word_counts(packed, splitter.split, kept, after_c4, stop_words)
            if self.settings.c4 and self.stop_words is not None:
                own["sentences"] = own["sentences"] + 0.0 if kept else np.full(len(places), np.nan)
                own.setdefault("c4_verdict", np.full(len(places), "", object))
            if language != ENGLISH and block.source and block.source.format.extractor:
                # FineWeb-2's pages have no blank line between paragraphs, and ours have one.
                own["newlines"] = np.maximum(own["full_lines"] - 1, 0)
            each.append(own | {"measured_characters": np.diff(packed.bounds)})
        return in_order(each, list(groups.values()))
