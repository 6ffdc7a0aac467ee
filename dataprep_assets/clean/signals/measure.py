"""Measures documents for every step that is on, whatever the thresholds are."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.extra import version_of
from dataprep_assets.clean.named_files import NamedFile
from dataprep_assets.clean.rewrite.rewriter import MAX_CHARACTERS, Rewriter, Rewritten
from dataprep_assets.clean.signals.values import Signals
from dataprep_assets.clean.thresholds import judge, named_thresholds, rules_of
from dataprep_assets.clean.urls import url_matches, url_of
from dataprep_assets.corpus.documents.document import Document
from dataprep_assets.corpus.records import Block
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.project.cleaning import CleanSettings

_VERSION = 2
_BLANK_LINE = re.compile(r"\n(?:[^\S\n]|[\u200b-\u200f\u2060\ufeff])++(?![^\n])")


def as_measured(text: str) -> str:
    """Return a text with LF for each line end and with empty blank lines, and within the limit.

    The rules count lines and their characters, and a verdict must not depend on invisible ones.
    """
    text = text[:MAX_CHARACTERS]
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _BLANK_LINE.sub("\n", text)


@dataclass(frozen=True)
class Measurer:
    settings: CleanSettings
    rewriter: Rewriter
    files: Mapping[str, tuple[NamedFile, ...]]
    """The models and the lists, by settings such as `language.model` and `urls.domains`."""

    @property
    def fields(self) -> tuple[str, ...]:
        """Return the fields of a record that are needed besides its text."""
        return self.settings.urls.url_fields if self.settings.urls else ()

    def named_values(self) -> NamedValues:
        """Return all that the counts depend on. No threshold is among it."""
        settings = self.settings
        digests = {
            f"clean.{n}": [one.digest[:16] for one in some] for n, some in self.files.items()
        }
        return {
            **self.rewriter.named_values(),
            **digests,
            "dataprep's version of the signals": _VERSION,
            "clean.urls.field": self.fields or None,
            "clean.language.keep": settings.language and sorted(settings.language.keep),
            "clean.classifier.label": settings.classifier and settings.classifier.label,
            "stop_words": sorted(settings.stop_words) if settings.word_steps else None,
            "spaCy": version_of("spacy", "clean") if settings.word_steps else None,
            "tldextract": version("tldextract") if settings.urls else None,
        }

    def measure(
        self, block: Block, documents: Sequence[Document]
    ) -> tuple[dict[str, NDArray[Any]], Rewritten]:
        """Return the counts and the new texts of one or more documents, none of them empty."""
        settings, lengths = self.settings, [len(document.text) for document in documents]
        counts: dict[str, NDArray[Any]] = {"characters": np.array(lengths)}
        if settings.word_steps:
            from dataprep_assets.clean.kernels.texts import Texts
            from dataprep_assets.clean.signals.words import word_counts

            texts = [as_measured(document.text) for document in documents]
            new = self.rewriter.rewrite(block, documents, (texts, packed := Texts.of(texts)))
            counts["measured_characters"] = np.diff(packed.bounds)
            counts |= word_counts(packed, new.kept, new.after_c4, settings.stop_words)
        else:
            new = self.rewriter.rewrite(block, documents)
        counts["cleaned_characters"] = np.array([len(one.text) for one in new.final])
        if settings.urls:
            lists = {kind: self.files[f"urls.{kind}"] for kind in settings.urls.lists}
            counts |= url_matches(lists, [url_of(one.record, self.fields) for one in documents])
        if settings.language:
            from dataprep_assets.clean.fasttext.scores import language_scores

            counts |= language_scores(
                self.files["language.model"][0],
                settings.language.keep,
                [one.utf8[:MAX_CHARACTERS] for one in documents],
            )
        if settings.classifier:
            from dataprep_assets.clean.fasttext.scores import classifier_scores

            (model,), label = self.files["classifier.model"], settings.classifier.label
            pairs = zip(new.after_c4, documents, strict=True)
            shown = [(kept or one.text)[:MAX_CHARACTERS] for kept, one in pairs]
            counts["classifier_score"] = classifier_scores(model, label, shown)
        if settings.python:
            counts["function_reason"] = np.array(new.reasons, object)
        if settings.pii:
            counts["replaced_emails"] = np.array([one.emails for one in new.final])
            counts["replaced_ip_addresses"] = np.array([one.ip_addresses for one in new.final])
        return counts, new


@dataclass(frozen=True)
class KeptOnly:
    """A transform that also applies the thresholds, for the readers that no mixture follows."""

    measurer: Measurer

    @property
    def fields(self) -> tuple[str, ...]:
        return self.measurer.fields

    @property
    def needs_whole_records(self) -> bool:
        return self.measurer.rewriter.needs_whole_records

    @property
    def may_redact(self) -> bool:
        return self.measurer.rewriter.may_redact

    def without_pii(self, value: Any) -> Any:
        return self.measurer.rewriter.without_pii(value)

    def named_values(self) -> NamedValues:
        own = named_thresholds(self.measurer.settings)
        return {**self.measurer.named_values(), **{f"clean.{n}": one for n, one in own.items()}}

    def __call__(self, block: Block, documents: list[Document]) -> list[Document]:
        documents = self.measurer.rewriter.within_limit(block, documents)
        if not (full := [document for document in documents if document.text]):
            return []
        settings, (counts, new) = self.measurer.settings, self.measurer.measure(block, full)
        codes = judge(rules_of(settings), Signals(counts, settings.short_line_length)).codes
        kept = []
        for document, final, code, reason in zip(full, new.final, codes, new.reasons, strict=True):
            if code or reason:
                block.skip(document.line, "filtered document")
            else:
                kept.append(document.with_text(final.text))
        return kept
