"""`urls` drops a document whose URL is on one of the user's lists."""

from collections.abc import Mapping
from importlib.metadata import version
from typing import ClassVar, Self

from pydantic import model_validator

from dataprep_assets.clean.filters.base import Columns, Filter, MeasuredBatch, Threshold
from dataprep_assets.project.cleaning import CleanSettings, CountLimit
from dataprep_assets.project.section import OneOrMore, Text

_LIST_OF_REASON = {
    "domain": "domains",
    "subdomain": "domains",
    "url": "urls",
    "hard_blacklisted": "words",
}


class Urls(Filter):
    name = "urls"
    position = 10
    reasons: ClassVar = {"max_url_soft_words": "soft_blacklisted"}
    settings_of_reasons: ClassVar = _LIST_OF_REASON | {"blacklisted_subword": "subwords"}

    domains: OneOrMore = ()
    urls: OneOrMore = ()
    words: OneOrMore = ()
    soft_words: OneOrMore = ()
    subwords: OneOrMore = ()
    max_url_soft_words: CountLimit = 1
    field: Text | None = None

    @property
    def files(self) -> dict[str, tuple[str, ...]]:
        names = ("domains", "urls", "words", "soft_words", "subwords")
        return {name: files for name in names if (files := getattr(self, name))}

    @property
    def fields(self) -> tuple[str, ...]:
        return (self.field,) if self.field else ("url", "metadata.url")

    @model_validator(mode="after")
    def _check_lists(self) -> Self:
        if not self.files:
            raise ValueError("no list is built in. Name a file, as in {domains: blocked.txt}")
        return self

    def measured_by(self) -> Mapping[str, object]:
        return {"field": self.fields, "tldextract": version("tldextract")}

    def measure(self, batch: MeasuredBatch) -> Columns:
        from dataprep_assets.clean.url_lists import url_matches, url_of

        lists = {kind: batch.files[f"urls.{kind}"] for kind in self.files}
        return url_matches(lists, [url_of(record, self.fields) for record in batch.records])

    def list_thresholds(self, settings: CleanSettings) -> list[Threshold]:
        listed = [reason for reason, kind in _LIST_OF_REASON.items() if kind in self.files]
        thresholds = [Threshold(self.name, reason, "url_list") for reason in listed]
        if self.soft_words:
            thresholds += super().list_thresholds(settings)
        if self.subwords:
            thresholds.append(Threshold(self.name, "blacklisted_subword", "url_list"))
        return thresholds
