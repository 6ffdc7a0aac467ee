"""The base of every filter: it measures documents, and its thresholds drop some of them.

This folder is imported whenever a project file is read. So a filter imports what is slow to load,
or needs the project's other settings, inside `measure`.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.project.cleaning import CleaningStep, CleanSettings

if TYPE_CHECKING:
    from dataprep_assets.clean.named_files import NamedFile

Columns = Mapping[str, Any]
"""NumPy or Arrow arrays by name, each with an element for each document."""
MAX_CHARACTERS = 10_000_000
"""The compiled rules take about 40 bytes of memory for each character of a document."""


@dataclass(frozen=True)
class MeasuredBatch:
    """Some documents for a filter to measure. None of them is empty."""

    texts: Sequence[str]
    """The texts as the input has them."""
    texts_after_c4: Sequence[str]
    records: Sequence[dict[str, Any]]
    counts: Columns
    """What the language model, the word kernels and the rewriting steps have found."""
    files: Mapping[str, tuple["NamedFile", ...]]
    """The models and the lists, by settings such as `language.model`."""

    def ratio(self, numerator: str, denominator: str) -> NDArray[np.float64]:
        """Divide one count by another. A share of nothing is NaN."""
        below = self.counts[denominator]
        return np.asarray(self.counts[numerator] / np.where(below > 0, below, np.nan))


@dataclass(frozen=True)
class Threshold:
    """One way in which a filter drops a document. The reasons are datatrove's."""

    step: str
    reason: str
    signal: str
    setting: str | None = None
    """The limit's name in the step's settings. Without one, the signal's value is the reason.
    Without a signal, the threshold drops every document of its language."""
    limit: float = 0
    drops_at_limit: bool = False
    language: str = ""
    """The language of the documents that it judges, such as `deu_Latn`. Empty is all of them."""

    def __str__(self) -> str:
        limit = f"{self.limit:,.12g}" + (f" for {self.language}" if self.language else "")
        why = f"{self.step}.{self.setting} is {limit}" if self.setting else self.condition
        return f"{self.step}: {self.reason}" + (f" ({why})" if why else "")

    @property
    def is_minimum(self) -> bool:
        return bool(self.setting and self.setting.startswith("min_"))

    @property
    def condition(self) -> str:
        """Return the condition under which a document is dropped, or an empty string."""
        if self.language and not self.signal:
            return "not in language.keep"
        sign = ("<" if self.is_minimum else ">") + ("=" if self.drops_at_limit else "")
        return f"{self.signal} {sign} {self.limit:,.12g}" if self.setting else ""

    def fails(self, values: NDArray[Any]) -> NDArray[np.bool_]:
        """Return which values drop their documents. NaN drops none."""
        if not self.setting:
            return np.asarray(values == self.reason)
        beyond = values < self.limit if self.is_minimum else values > self.limit
        return beyond | (values == self.limit) if self.drops_at_limit else beyond


class Filter(CleaningStep):
    version: ClassVar[int] = 1
    """Part of the signals' cache key. Raise it when a fix changes what `measure` returns."""
    reasons: ClassVar[Mapping[str, str]] = {}
    """Each threshold's label in the funnel, the card and `trace`. The default is its signal."""
    settings_of_reasons: ClassVar[Mapping[str, str]] = {}
    """The setting behind each reason that has no limit, if it has one."""
    evidence: ClassVar[Mapping[str, str]] = {}
    """The text for which a reason drops a document. The card's examples show where it occurs."""

    @abstractmethod
    def measure(self, batch: MeasuredBatch) -> Columns:
        """Return the signals. They must not depend on a threshold, which may change later."""

    def list_thresholds(self, settings: CleanSettings) -> list[Threshold]:
        """Return the ways in which the step drops documents, in the order in which they apply."""
        return [
            Threshold(self.name, self.reasons.get(name, signal), signal, name, float(limit))
            for name, limit in self.limits.items()
            if limit is not None and (signal := self.signal_of(name))
        ]

    def measured_by(self) -> Mapping[str, object]:
        """Return the settings that the signals depend on, besides the content of `files`."""
        return self.model_dump(exclude={*self.limits, *self.files})

    @property
    def fields(self) -> Sequence[str]:
        """Return the fields of a record that `measure` reads."""
        return ()

    @property
    def derived(self) -> Mapping[str, Callable[[Any], NDArray[Any]]]:
        """Return how to work out each signal that is not stored, from the table of the others."""
        return {}
