"""Counts what each cleaning rule drops, and how the documents lie around each threshold."""

import math
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.clean.languages.identify import NOT_KEPT
from dataprep_assets.clean.thresholds import Failures, Signals
from dataprep_assets.mixture.accounts import DocumentRow, Size

BINS_BELOW, BINS_ABOVE = 10, 21
"""A histogram's bins on each side of the threshold. The last holds all larger values."""
_EXAMPLES = 3


@dataclass(frozen=True)
class Example:
    value: float
    document: DocumentRow
    is_quotable: bool = True
    """Whether its text may be shown, and not only its place."""


@dataclass(frozen=True)
class Stage:
    """What one rule did to the documents that passed all earlier rules."""

    rule: Threshold
    lost: Size = field(default_factory=Size)
    bin_width: float = 0
    bins: list[int] = field(default_factory=list)
    passing: list[Example] = field(default_factory=list)
    """The documents that are nearest to the threshold on its good side, the nearest first."""
    failing: list[Example] = field(default_factory=list)
    """The same for its other side. For a rule without a limit, the first that it drops."""

    def __add__(self, other: "Stage") -> "Stage":
        def nearest(examples: list[Example]) -> list[Example]:
            return sorted(examples, key=lambda near: abs(near.value - self.rule.limit))[:_EXAMPLES]

        return Stage(
            self.rule,
            self.lost + other.lost,
            self.bin_width or other.bin_width,
            list(map(sum, zip_longest(self.bins, other.bins, fillvalue=0))),
            nearest(self.passing + other.passing),
            nearest(self.failing + other.failing),
        )


Funnels = dict[str, list[Stage]]
"""For each cleaned corpus, a stage for each threshold of each language, in order."""


@dataclass(frozen=True)
class LanguageAccount:
    name: str
    """The language as its thresholds name it, such as `deu_Latn`."""
    label: str
    read: Size
    thresholds: str
    """Whose thresholds judge it."""
    words: str
    """Which splitter gives its words."""


@dataclass(frozen=True)
class LanguageReport:
    accounts: list[LanguageAccount] = field(default_factory=list)
    """The commonest language comes first. There is none if all documents are judged as English."""
    note: str = ""


def costliest(stages: Iterable[Stage], count: int) -> list[Stage]:
    """Return the stages that drop the most documents."""
    losing = (stage for stage in stages if stage.lost.documents)
    return sorted(losing, key=lambda stage: -stage.lost.documents)[:count]


def stages_of(
    rules: Sequence[Threshold],
    run: Signals,
    failures: Failures,
    sizes: NDArray[Any],
    first: DocumentRow,
    shown: NDArray[np.bool_],
    charted: Container[str],
) -> list[Stage]:
    """Count a run of documents from `first` on. Only those in the mask `shown` may be quoted.

    Only the `charted` languages get histograms. A rule without one that drops nothing has no stage.
    """
    codes, start, stages = failures.codes, first.row, []
    documents, tokens = (np.bincount(codes, of, len(rules) + 1) for of in (None, sizes))
    for number, rule in enumerate(rules, 1):
        lost = Size(int(documents[number]), int(tokens[number]))
        if not rule.setting or rule.language not in charted:
            if lost.documents:
                has_examples = rule.language in charted or rule.language == NOT_KEPT
                dropped = np.flatnonzero(codes == number)[: _EXAMPLES * has_examples].tolist()
                examples = [
                    Example(0, DocumentRow(first.file, start + row), bool(shown[row]))
                    for row in dropped
                ]
                stages.append(Stage(rule, lost, failing=examples))
            continue
        rows = run.rows_of(rule.language)
        is_reached = (codes[rows] == 0) | (codes[rows] >= number)
        rows = rows[is_reached & ~np.isnan(run[rule.signal][rows])]
        values, fails = run[rule.signal][rows], codes[rows] == number
        width = _bin_width(rule.limit, values.dtype.kind == "i")
        sides = [
            [
                Example(float(values[at]), DocumentRow(first.file, start + int(rows[at])))
                for at in _nearest(np.flatnonzero(side & shown[rows]), np.abs(values - rule.limit))
            ]
            for side in (~fails, fails)
        ]
        stages.append(Stage(rule, lost, width, _histogram(rule, width, values, fails), *sides))
    return stages


def _bin_width(limit: float, is_count: bool) -> float:
    return max(1, math.ceil(limit / BINS_BELOW)) if is_count else limit / BINS_BELOW or 0.01


def _histogram(
    rule: Threshold, width: float, values: NDArray[Any], fails: NDArray[Any]
) -> list[int]:
    """Return the bins' counts. The verdict decides a value's side, which rounding could miss."""
    offsets = (values - rule.limit) / width
    bins = np.floor(offsets) if rule.is_minimum else np.ceil(offsets) - 1
    is_above = fails != rule.is_minimum
    bins = np.where(is_above, bins.clip(0, BINS_ABOVE - 1), bins.clip(-BINS_BELOW, -1))
    counts = np.bincount(bins.astype(np.int64) + BINS_BELOW, minlength=BINS_BELOW + BINS_ABOVE)
    return list(map(int, counts))


def _nearest(places: NDArray[np.intp], distances: NDArray[Any]) -> NDArray[np.intp]:
    if len(places) > _EXAMPLES:
        own = distances[places]
        places = places[own <= np.partition(own, _EXAMPLES)[_EXAMPLES]]
    return places[np.argsort(distances[places], kind="stable")[:_EXAMPLES]]
