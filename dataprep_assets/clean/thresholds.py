"""Judges documents by their signals, with the thresholds of a corpus's filters."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import Filter, Threshold
from dataprep_assets.clean.filters.language import JUDGED_AS, Language, is_multilingual
from dataprep_assets.clean.filters.rewriting import FUNCTION_REASON, Python
from dataprep_assets.clean.languages.codes import ENGLISH
from dataprep_assets.clean.languages.identify import NOT_KEPT
from dataprep_assets.clean.languages.published import Languages, Published
from dataprep_assets.clean.languages.rules import steps_of
from dataprep_assets.project.clean_section import AllSteps
from dataprep_assets.project.cleaning import CleaningStep, CleanSettings
from dataprep_assets.storage.columns import ArrowTable, to_numpy

FILTERED = "filtered"


def filters(steps: Iterable[CleaningStep]) -> list[Filter]:
    return [step for step in steps if isinstance(step, Filter)]


def thresholds_of(
    settings: CleanSettings,
    function_reasons: Iterable[str] = (),
    languages: Languages | None = None,
) -> list[Threshold]:
    """Return the thresholds in the order in which they apply. The first to fail is the reason."""
    functions = [Threshold(Python.name, reason, FUNCTION_REASON) for reason in function_reasons]
    if not languages:
        return [*_thresholds_for(settings, ENGLISH, None), *functions]
    return [
        replace(threshold, language=language)
        for language, published in languages.items()
        for threshold in (*_thresholds_for(settings, language, published), *functions)
    ]


def _thresholds_for(
    settings: CleanSettings, language: str, published: Published | None
) -> list[Threshold]:
    steps = steps_of(settings, language, published)
    thresholds = [threshold for step in steps for threshold in step.list_thresholds(settings)]
    if language == NOT_KEPT:
        earlier = {step.name for step in steps if step.position < Language.position}
        last = Threshold(Language.name, Language.reasons["min_score"], "")
        return [*(threshold for threshold in thresholds if threshold.step in earlier), last]
    # FineWeb-2 keeps a document whose language score equals the threshold, and FineWeb does not.
    return [replace(t, drops_at_limit=False) for t in thresholds] if published else thresholds


def setting_of(rule: Threshold) -> str | None:
    """Return the name, within its step, of the setting that a rule obeys."""
    if rule.step == Python.name:
        return "functions"
    return rule.setting or _filter_of(rule).settings_of_reasons.get(rule.reason)


def evidence_of(rule: Threshold) -> str:
    """Return the text for which a rule drops a document, or an empty string."""
    return _filter_of(rule).evidence.get(rule.reason, "")


def _filter_of(rule: Threshold) -> type[Filter]:
    steps = (step for step in AllSteps.step_types if step.name == rule.step)
    return next((step for step in steps if issubclass(step, Filter)), Filter)


def named_thresholds(settings: CleanSettings) -> dict[str, object]:
    """Return all that verdicts depend on besides the stored signals, for a cache key."""
    named: dict[str, object] = {
        f"{rule.step}.{rule.setting}": rule.limit
        for rule in thresholds_of(settings)
        if rule.setting
    }
    if is_multilingual(settings):
        # A threshold that the user has set beats a language's own, even if it equals the default.
        named["thresholds for all languages"] = [
            f"{step.name}.{name}"
            for step in settings.active
            for name in step.limits
            if name in step.model_fields_set
        ]
        named["by_language"] = settings.by_language
    return named | deriving_settings(settings) | {"steps": settings.steps}


def deriving_settings(settings: CleanSettings) -> dict[str, object]:
    """Return the settings by which signals are worked out from the stored ones."""
    return {
        f"{step.name}.{name}": value
        for step in filters(settings.measured)
        if step.derived
        for name, value in step.model_dump(exclude={*step.limits, *step.measured_by()}).items()
    }


class Signals:
    """The signals of some documents as NumPy arrays, by name."""

    def __init__(self, table: ArrowTable, settings: CleanSettings) -> None:
        self._table, self._known = table, dict[str, NDArray[Any]]()
        measured = filters(settings.measured)
        self._derived = {name: how for step in measured for name, how in step.derived.items()}

    def __len__(self) -> int:
        return len(self._table)

    def __getitem__(self, name: str) -> NDArray[Any]:
        if name not in self._known:
            derive = self._derived.get(name)
            values = derive(self._table) if derive else to_numpy(self._table.column(name))
            wide = {"f": np.float64, "i": np.int64}.get(values.dtype.kind, values.dtype)
            self._known[name] = values.astype(wide, copy=False)
        return self._known[name]

    def rows_of(self, language: str) -> NDArray[np.intp]:
        """Return the rows of the documents that the thresholds of a language judge."""
        if not language:
            return np.arange(len(self))
        return self._rows_by_language.get(language, np.empty(0, np.intp))

    @cached_property
    def _rows_by_language(self) -> dict[str, NDArray[np.intp]]:
        return places_by_value(self[JUDGED_AS])


def places_by_value(values: Iterable[str]) -> dict[str, NDArray[np.intp]]:
    places = defaultdict[str, list[int]](list)
    for at, value in enumerate(values):
        places[value].append(at)
    return {value: np.array(own, np.intp) for value, own in places.items()}


@dataclass(frozen=True)
class Failures:
    codes: NDArray[np.uint32]
    """For each document, 0 if it stays, or else the number of its threshold, counted from 1."""
    values: NDArray[np.float64]
    """The value that is beyond the threshold's limit, or NaN."""


def judge(thresholds: Sequence[Threshold], signals: Signals) -> Failures:
    failures = Failures(np.zeros(len(signals), np.uint32), np.full(len(signals), np.nan))
    for number, threshold in enumerate(thresholds, 1):
        if not len(rows := signals.rows_of(threshold.language)):
            continue
        first = rows[failures.codes[rows] == 0]
        if threshold.signal:
            first = first[threshold.fails(signals[threshold.signal][first])]
        failures.codes[first] = number
        if threshold.setting:
            failures.values[first] = signals[threshold.signal][first]
    return failures
