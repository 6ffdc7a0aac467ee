"""`language` finds each document's language with a fastText model, and keeps some languages.

It also chooses the words and the thresholds of the other steps. `clean/languages` does that work.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

from pydantic import model_validator

from dataprep_assets.clean.filters.base import Columns, Filter, MeasuredBatch, Threshold
from dataprep_assets.project.cleaning import ANY_LANGUAGE, CleanSettings, ShareLimit
from dataprep_assets.project.section import OneOrMore, Text

DEFAULT_LANGUAGE_MODEL = "hf://cis-lmu/glotlid/model_v3.bin"
DEFAULT_THRESHOLDS = (
    "https://raw.githubusercontent.com/huggingface/fineweb-2/"
    "d0defb24f193bb9a5a11b8b14524a03c4858e1b6/configs"
)
JUDGED_AS = "judged_as"
"""The column with the language whose rules apply, such as `deu_Latn`, or `other` for one that is
not kept. It is missing if all documents are judged as English."""


class Language(Filter):
    name = "language"
    position = 20
    version = 2
    reasons: ClassVar = {"min_score": "language"}
    settings_of_reasons: ClassVar = {"language": "keep"}

    keep: OneOrMore = ("en",)
    min_score: ShareLimit = 0.65
    model: Text = DEFAULT_LANGUAGE_MODEL
    assume: Text | None = None
    thresholds: Text = DEFAULT_THRESHOLDS

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        if self.assume and (unused := self.model_fields_set & {"keep", "min_score", "model"}):
            raise ValueError(
                f"assume names the language of every document, so {min(unused)} would do nothing. "
                "Leave out one of them"
            )
        if self.assume == ANY_LANGUAGE:
            raise ValueError("assume takes one language. For all of them, write keep: any")
        if self.min_score is None and ANY_LANGUAGE not in self.keep:
            raise ValueError(
                "without min_score every language stays. Give a low one, "
                "or keep: any to only measure"
            )
        return self

    @property
    def codes(self) -> tuple[str, ...]:
        return (self.assume,) if self.assume else self.keep

    @property
    def keeps_english(self) -> bool:
        return ANY_LANGUAGE in self.codes or any(map(is_english, self.codes))

    @property
    def limits(self) -> dict[str, float | None]:
        return {} if self.assume else super().limits

    def signal_of(self, threshold: str) -> str:
        return "kept_language_score"

    @property
    def signals(self) -> list[str]:
        found = ["language_label", "language_score", "kept_language_score"]
        return ["language", *([] if self.assume else found)]

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        return {} if self.assume else {"model": (self.model,)}

    def measured_by(self) -> Mapping[str, object]:
        return {"assume": self.assume} if self.assume else {"keep": sorted(self.keep)}

    def measure(self, batch: MeasuredBatch) -> Columns:
        return {n: batch.counts[n] for n in (*self.signals, JUDGED_AS) if n in batch.counts}

    def list_thresholds(self, settings: CleanSettings) -> list[Threshold]:
        return [replace(rule, drops_at_limit=True) for rule in super().list_thresholds(settings)]


def language_step(settings: CleanSettings) -> Language | None:
    return next((step for step in settings.active if isinstance(step, Language)), None)


def is_multilingual(settings: CleanSettings) -> bool:
    """Return whether each document is judged by the rules of its own language."""
    step = language_step(settings)
    has_others = step and not all(map(is_english, step.codes))
    return bool(has_others and settings.by_language) or reads_thresholds(settings)


def reads_thresholds(settings: CleanSettings) -> bool:
    """Return whether the corpus needs FineWeb-2's files."""
    step = language_step(settings)
    if not step or all(map(is_english, step.codes)):
        return False
    return bool(settings.word_steps) or "thresholds" in step.model_fields_set


def is_english(code: str) -> bool:
    return bool(re.fullmatch("(__label__)?eng?([-_]Latn)?", code, re.I))
