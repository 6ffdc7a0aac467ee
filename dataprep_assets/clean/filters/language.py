"""`language` drops a document unless a fastText model finds one of some languages in it."""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import ClassVar, Self

from pydantic import model_validator

from dataprep_assets.clean.filters.base import (
    MAX_CHARACTERS,
    Columns,
    Filter,
    MeasuredBatch,
    Threshold,
)
from dataprep_assets.project.cleaning import (
    ANY_LANGUAGE,
    CleanSettings,
    ShareLimit,
)
from dataprep_assets.project.section import OneOrMore, Text

DEFAULT_LANGUAGE_MODEL = "hf://cis-lmu/glotlid/model_v3.bin"


class Language(Filter):
    name = "language"
    position = 20
    reasons: ClassVar = {"min_score": "language"}

    keep: OneOrMore = ("en",)
    min_score: ShareLimit = 0.65
    model: Text = DEFAULT_LANGUAGE_MODEL

    @model_validator(mode="after")
    def _check_score(self) -> Self:
        if self.min_score is None and ANY_LANGUAGE not in self.keep:
            raise ValueError(
                "without min_score every language stays. Give a low one, "
                "or keep: any to only measure"
            )
        return self

    @property
    def is_english(self) -> bool:
        return all(re.fullmatch("(__label__)?eng?(_Latn)?", code, re.I) for code in self.keep)

    def signal_of(self, threshold: str) -> str:
        return "kept_language_score"

    @property
    def signals(self) -> list[str]:
        return ["language", "language_score", "kept_language_score"]

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        return {"model": (self.model,)}

    def measured_by(self) -> Mapping[str, object]:
        return {"keep": sorted(self.keep)}

    def measure(self, batch: MeasuredBatch) -> Columns:
        from dataprep_assets.clean.fasttext.scores import language_scores

        texts = [text.encode()[:MAX_CHARACTERS] for text in batch.texts]
        return language_scores(batch.files["language.model"][0], self.keep, texts)

    def thresholds(self, settings: CleanSettings) -> list[Threshold]:
        return [replace(rule, drops_at_limit=True) for rule in super().thresholds(settings)]
