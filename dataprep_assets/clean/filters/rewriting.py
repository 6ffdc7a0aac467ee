"""The signals and the thresholds of the steps that change text. `clean/rewrite` does their work."""

from collections.abc import Mapping, Sequence
from typing import ClassVar

from dataprep_assets.clean.filters.base import Columns, Filter, MeasuredBatch, Threshold
from dataprep_assets.project.cleaning import (
    C4Settings,
    CleanSettings,
    PiiSettings,
    PythonSettings,
    SecretsSettings,
)

FUNCTION_REASON = "function_reason"


class _Rewriting(Filter):
    counted: ClassVar[Sequence[str]]
    """The counts that become the step's columns."""

    def measured_by(self) -> Mapping[str, object]:
        return {}  # The rewriter's settings are in the key already.

    def measure(self, batch: MeasuredBatch) -> Columns:
        return {name: batch.counts[name] for name in self.counted}


class C4(C4Settings, _Rewriting):
    name = "c4"
    position = 50
    uses_words = True
    counted = ("c4_verdict", "sentences")
    reasons: ClassVar = {"min_sentences": "too_few_sentences"}
    evidence: ClassVar = {"lorem_ipsum": "lorem ipsum", "curly_bracket": "{"}
    settings_of_reasons: ClassVar = {reason: reason for reason in evidence}

    @property
    def limits(self) -> dict[str, float | None]:
        return {"min_sentences": self.min_sentences}

    def list_thresholds(self, settings: CleanSettings) -> list[Threshold]:
        verdicts = [name for name in self.evidence if getattr(self, name)]
        thresholds = [Threshold(self.name, verdict, "c4_verdict") for verdict in verdicts]
        thresholds += super().list_thresholds(settings)
        # FineWeb's rules have this reason themselves.
        if "fineweb_quality" not in settings.steps:
            thresholds.append(Threshold(self.name, "empty", "c4_verdict"))
        return thresholds


class Python(PythonSettings, _Rewriting):
    """Its thresholds are the reasons that the user's functions turn out to give."""

    name = "python"
    position = 1000
    counted = (FUNCTION_REASON,)


class Secrets(SecretsSettings, _Rewriting):
    name = "secrets"
    position = 1005
    counted = ("replaced_secrets",)

    @property
    def signals(self) -> list[str]:
        return list(self.counted)


class Pii(PiiSettings, _Rewriting):
    name = "pii"
    position = 1010
    counted = ("replaced_emails", "replaced_ip_addresses")

    @property
    def signals(self) -> list[str]:
        return list(self.counted)
