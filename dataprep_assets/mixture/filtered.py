"""Applies each corpus's cleaning rules to its signals, and stores every document's verdict.

filtered.bin has a row for each document, in the order of left_out.bin: the number of the rule that
dropped it, counted from 1, or else 0, and the signal's value. The rules follow as JSON.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.signals.signal_file import Run, SignalFile
from dataprep_assets.clean.thresholds import Rule, judge
from dataprep_assets.mixture.accounts import DocumentRow
from dataprep_assets.mixture.funnel import Stage, stages_of
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.stored import FORMAT_VERSION

SUFFIX = "filtered"
_ROW = np.dtype([("rule", "<u4"), ("value", "<f8")])

Funnels = dict[str, list[Stage]]
"""For each cleaned corpus, its rules in order."""


@dataclass(frozen=True)
class _Footer:
    format_version: int
    rules: list[Rule]


@dataclass(frozen=True)
class Judged:
    """The verdicts on one file's documents, by the numbers of its own rules."""

    rows: NDArray[np.void]
    stages: Sequence[Stage] = ()

    @property
    def dropped(self) -> NDArray[np.bool_]:
        return np.asarray(self.rows["rule"] > 0)


def judged(
    signals: SignalFile | None, table: NDArray[Any], sizes: NDArray[Any], first: DocumentRow
) -> Judged:
    """Judge some rows of a token file's table, from the `first` on."""
    rows = np.zeros(len(table), _ROW)
    if not signals:
        return Judged(rows)
    stages = [Stage(rule) for rule in signals.rules]
    for run in signals.runs(table):
        verdicts = judge(signals.rules, run)
        rows["rule"][run.places], rows["value"][run.places] = verdicts.codes, verdicts.values
        own = stages_of(
            signals.rules, run, verdicts, sizes[run.places], first, _shown(signals, run)
        )
        stages = list(map(Stage.__add__, stages, own))
    return Judged(rows, stages)


def _shown(signals: SignalFile, run: Run) -> NDArray[np.bool_]:
    """Return which documents went through all of the user's functions, which may remove secrets."""
    if not signals.settings.python:
        return np.ones(len(run), np.bool_)
    reached = run["c4_verdict"] == "" if signals.settings.c4 else True
    return np.asarray((run["function_reason"] == "") & reached)


@dataclass
class Funnel:
    """Takes files or other funnels in order, numbers their rules, and adds up their stages."""

    _numbers: dict[Rule, int] = field(default_factory=dict)
    _stages: dict[str, dict[Rule, Stage]] = field(default_factory=dict)

    @property
    def rules(self) -> list[Rule]:
        return list(self._numbers)

    def add(self, corpus: str, file: Judged) -> NDArray[np.void]:
        """Return a file's verdicts, with this funnel's numbers for the rules."""
        self._add_stages(corpus, file.stages)
        return _renumbered(file.rows, self._number(stage.rule for stage in file.stages))

    def take(self, other: "Funnel") -> list[int]:
        """Return this funnel's number for each rule of the other."""
        for corpus, stages in other.by_corpus().items():
            self._add_stages(corpus, stages)
        return self._number(other.rules)

    def _number(self, rules: Iterable[Rule]) -> list[int]:
        return [self._numbers.setdefault(rule, len(self._numbers) + 1) for rule in rules]

    def _add_stages(self, corpus: str, stages: Iterable[Stage]) -> None:
        for stage in stages:
            known = self._stages.setdefault(corpus, {})
            known[stage.rule] = known.get(stage.rule, Stage(stage.rule)) + stage

    def by_corpus(self) -> Funnels:
        return {corpus: list(stages.values()) for corpus, stages in self._stages.items()}


def _renumbered(rows: NDArray[np.void], numbers: list[int]) -> NDArray[np.void]:
    rows["rule"] = np.array([0, *numbers])[rows["rule"]]
    return rows


def write(
    file: Location,
    parts: Sequence[Callable[[], NDArray[np.void]]],
    renumberings: Sequence[list[int]],
    rules: list[Rule],
) -> None:
    """Write filtered.bin from each part's verdicts, and the final numbers of that part's rules."""
    with file.create() as stream:
        for read, numbers in zip(parts, renumberings, strict=True):
            stream.write(_renumbered(read(), numbers).tobytes())
        stream.write(msgspec.json.encode(_Footer(FORMAT_VERSION, rules)))


def verdict_of(file: Location, document: int, documents: int) -> tuple[Rule, float]:
    """Return the rule that dropped a document and the signal's value, given how many there are."""
    (row,) = np.frombuffer(file.read_range(document * _ROW.itemsize, _ROW.itemsize), _ROW)
    footer = msgspec.json.decode(file.read_from(documents * _ROW.itemsize), type=_Footer)
    return footer.rules[row["rule"] - 1], float(row["value"])


def costliest(stages: Iterable[Stage], count: int) -> list[Stage]:
    """Return the stages that drop the most documents."""
    losing = (stage for stage in stages if stage.lost.documents)
    return sorted(losing, key=lambda stage: -stage.lost.documents)[:count]
