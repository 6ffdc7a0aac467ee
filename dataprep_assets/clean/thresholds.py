"""Judges documents by their signals, with the thresholds of a corpus's filters."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import Filter, Threshold
from dataprep_assets.clean.filters.rewriting import FUNCTION_REASON, Python
from dataprep_assets.project.cleaning import CleaningStep, CleanSettings
from dataprep_assets.storage.columns import ArrowTable, to_numpy

FILTERED = "filtered"


def filters(steps: Iterable[CleaningStep]) -> list[Filter]:
    return [step for step in steps if isinstance(step, Filter)]


def thresholds_of(settings: CleanSettings, function_reasons: Iterable[str] = ()) -> list[Threshold]:
    """Return the thresholds in the order in which they apply. The first to fail is the reason."""
    own = [rule for step in filters(settings.active) for rule in step.thresholds(settings)]
    return own + [Threshold(Python.name, reason, FUNCTION_REASON) for reason in function_reasons]


def named_thresholds(settings: CleanSettings) -> dict[str, object]:
    """Return all that verdicts depend on besides the stored signals, for a cache key."""
    named: dict[str, object] = {
        f"{rule.step}.{rule.setting}": rule.limit
        for rule in thresholds_of(settings)
        if rule.setting
    }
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


@dataclass(frozen=True)
class Failures:
    codes: NDArray[np.uint32]
    """For each document, 0 if it stays, or else the number of its threshold, counted from 1."""
    values: NDArray[np.float64]
    """The value that is beyond the threshold's limit, or NaN."""


def judge(thresholds: Sequence[Threshold], signals: Signals) -> Failures:
    failures = Failures(np.zeros(len(signals), np.uint32), np.full(len(signals), np.nan))
    for number, threshold in enumerate(thresholds, 1):
        first = threshold.fails(values := signals[threshold.signal]) & (failures.codes == 0)
        failures.codes[first] = number
        if threshold.setting:
            failures.values[first] = values[first]
    return failures
