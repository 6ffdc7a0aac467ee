"""Turns a corpus's settings into rules, and judges documents by their signals."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.signals.values import SignalSource
from dataprep_assets.project.cleaning import CleanSettings

FILTERED = "filtered"
REASONS = {FILTERED: "Dropped by cleaning"}

_QUALITY_REASONS = {
    "min_words": "gopher_short_doc",
    "max_words": "gopher_long_doc",
    "min_mean_word_length": "gopher_below_avg_threshold",
    "max_mean_word_length": "gopher_above_avg_threshold",
    "max_hash_ratio": "gopher_too_many_hashes",
    "max_ellipsis_ratio": "gopher_too_many_ellipsis",
    "max_bullet_line_ratio": "gopher_too_many_bullets",
    "max_ellipsis_line_ratio": "gopher_too_many_end_ellipsis",
    "min_alpha_word_ratio": "gopher_below_alpha_threshold",
    "min_stop_words": "gopher_enough_stop_words",
}
_REASONS = _QUALITY_REASONS | {
    "max_url_soft_words": "soft_blacklisted",
    "min_sentences": "too_few_sentences",
}
_SCORES = {"language": "kept_language_score", "classifier": "classifier_score"}
_URL_REASONS = {"domain": "domains", "subdomain": "domains", "url": "urls"}
_URL_REASONS |= {"hard_blacklisted": "words"}


@dataclass(frozen=True)
class Rule:
    """One way to drop a document. The reasons are datatrove's."""

    step: str
    reason: str
    signal: str
    setting: str | None = None
    """The threshold's name in the step's settings. Without one, the signal names the reason."""
    limit: float = 0

    def __str__(self) -> str:
        threshold = f" ({self.step}.{self.setting} is {self.limit:,.12g})" if self.setting else ""
        return f"{self.step}: {self.reason}{threshold}"

    @property
    def is_minimum(self) -> bool:
        return bool(self.setting and self.setting.startswith("min_"))

    @property
    def threshold(self) -> str:
        """Return the condition under which a document is dropped, or an empty string."""
        sign = "<=" if self.step == "language" else "<" if self.is_minimum else ">"
        return f"{self.signal} {sign} {self.limit:,.12g}" if self.setting else ""

    def fails(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Return which values break the rule. A share of nothing is NaN, and breaks none."""
        if not self.setting:
            return np.asarray(values == self.reason)
        if self.step == "language":
            return values <= self.limit
        return values < self.limit if self.is_minimum else values > self.limit


def rules_of(settings: CleanSettings, function_reasons: Iterable[str] = ()) -> list[Rule]:
    """Return the rules in the order in which they apply. The first that fails is the reason."""
    return [rule for step in settings.steps for rule in _of_step(settings, step, function_reasons)]


def named_thresholds(settings: CleanSettings) -> dict[str, object]:
    """Return all that verdicts depend on besides the signals, for a cache key."""
    rules = rules_of(settings)
    short = settings.short_line_length if settings.fineweb_quality else None
    named = {f"{rule.step}.{rule.setting}": rule.limit for rule in rules if rule.setting}
    return {**named, "steps": settings.steps, "fineweb_quality.short_line_length": short}


def _of_step(settings: CleanSettings, step: str, function_reasons: Iterable[str]) -> Iterator[Rule]:
    def named(signal: str, reasons: Iterable[str]) -> Iterator[Rule]:
        return (Rule(step, reason, signal) for reason in reasons)

    section = getattr(settings, step)
    if step == "urls":
        yield from named("url_list", (r for r, k in _URL_REASONS.items() if k in section.lists))
    if step == "c4":
        yield from named("c4_verdict", filter(vars(section).get, ("lorem_ipsum", "curly_bracket")))
    if step == "fineweb_quality":
        yield from named("fineweb_verdict", ["empty"])
    for setting, limit in section:
        signal = _SCORES.get(step, setting[4:])
        applies = signal in settings.signals and (step != "urls" or section.soft_words)
        if setting.startswith(("min_", "max_")) and applies and limit is not None:
            reason = step if step in _SCORES else _REASONS.get(setting, signal)
            yield Rule(step, reason, signal, setting, limit)
    if step == "urls" and section.subwords:
        yield from named("url_list", ["blacklisted_subword"])
    if step == "c4" and not settings.fineweb_quality:
        yield from named("c4_verdict", ["empty"])
    if step == "python":
        yield from named("function_reason", function_reasons)


@dataclass(frozen=True)
class Verdicts:
    codes: NDArray[np.uint32]
    """For each document, 0 if it stays, or else the number of its rule, counted from 1."""
    values: NDArray[np.float64]
    """The signal that broke the rule's threshold, or NaN."""


def judge(rules: Sequence[Rule], signals: SignalSource) -> Verdicts:
    verdicts = Verdicts(np.zeros(len(signals), np.uint32), np.full(len(signals), np.nan))
    for number, rule in enumerate(rules, 1):
        first = rule.fails(values := signals[rule.signal]) & (verdicts.codes == 0)
        verdicts.codes[first] = number
        if rule.setting:
            verdicts.values[first] = values[first]
    return verdicts
