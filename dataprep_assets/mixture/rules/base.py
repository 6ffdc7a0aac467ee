"""The one shape of a rule that leaves documents out of a dataset.

A mixture applies its rules in order, and a document keeps the first reason that it is given. The
accounts, the data card, the table of verdicts and `trace` know only the reasons and their labels.
"""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.clean.repeated.search import Passage
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.step import Task
from dataprep_assets.mixture.accounts import Cluster, Cut, DocumentRow, SourceFile
from dataprep_assets.mixture.funnel import Funnels, LanguageReport
from dataprep_assets.mixture.parts import FileReader, Mask, Part, readers_by_part
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.score.step import ScoreSummary
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.columns import Lines
from dataprep_assets.takedown.steps import TAKEN_DOWN
from dataprep_assets.tokens.token_file import TokenFile


@dataclass
class RuleReport:
    """What the rules have to say besides their verdicts. Each rule adds to it."""

    thresholds: list[Threshold] = field(default_factory=list)
    """The thresholds that the column `thresholds` numbers, counted from 1."""
    funnels: Funnels = field(default_factory=dict)
    languages: dict[str, LanguageReport] = field(default_factory=dict)
    rewriting: dict[str, str] = field(default_factory=dict)
    """For each corpus whose text is changed, a sentence on how much."""
    clusters: list[Cluster] = field(default_factory=list)
    """The clusters of near-duplicates with the weakest matches, and the largest ones."""
    passages: dict[str, list[Passage]] = field(default_factory=dict)
    """For each corpus with `clean.repeated`, the passages that were removed most often."""
    cuts: list[Cut] = field(default_factory=list)
    scores: list[ScoreSummary] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class RuleInputs:
    """What a rule may use, in the driver. `files` and `tokens` are in the order of the sources."""

    task: Task
    settings: DatasetSettings
    files: Sequence[SourceFile]
    tokens: Sequence[TokenFile]
    space: Workspace
    report: RuleReport = field(default_factory=RuleReport)
    side_tables: Sequence[CheckedFile | None] = ()
    """Each file's table of samples or of the members of repositories, if it has one."""


class Rule(ABC):
    setting: str
    """What users call the rule, for a message on what has left a source short."""
    labels: Mapping[str, str]
    """Each reason that the rule may give, with its label for people."""
    needs: Sequence[str] = ()
    """The optional columns of a part that the rule reads: `hashes` or `names`."""

    def named_values(self) -> NamedValues:
        """Return all that the verdicts depend on, besides the mixture's inputs."""
        return {}

    def cause_of(self, reason: str) -> str:
        return self.setting

    @abstractmethod
    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        """Return the parts without the documents that the rule drops, or refuse the dataset."""


@dataclass(frozen=True)
class FileDocuments:
    """Adjacent documents of one file. The rows of a conversation have the same line."""

    file: SourceFile
    first: DocumentRow
    lines: Lines
    sizes: NDArray[np.uint32]
    usable: Mask
    """Which documents no earlier rule has dropped."""
    taken_down: Mask
    """Which documents must not be shown."""
    hashes: NDArray[np.uint64] | None
    given: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """The further columns of the part that the rule has asked for."""


@dataclass(frozen=True)
class Verdicts:
    dropped: Mapping[str, Mask]
    """The documents to which each reason applies."""
    details: Mapping[str, NDArray[Any]] = field(default_factory=dict)
    """Columns for the table of verdicts. See `Part.without`."""
    note: Any = None
    """Something small for the rule itself, which gets it back in the driver."""
    listed: bytes = b""
    """Lines for a list of the dropped documents, which become the part's column `listed`."""
    columns: Mapping[str, NDArray[np.float64]] = field(default_factory=dict)
    """New columns for the part. They are NaN for the files that give none."""
    overruled: Mask | None = None
    """The documents that lose the reason which an earlier rule gave them."""


class FileJudge(FileReader, Protocol):
    """Judges one file's documents by what is stored of them. It runs on the workers."""

    def __call__(self, documents: FileDocuments) -> Verdicts: ...


def judge_files(
    parts: Sequence[Part],
    inputs: RuleInputs,
    judges: Mapping[int, FileJudge],
    given: Collection[str] = (),
) -> tuple[list[Part], list[tuple[SourceFile, Any]]]:
    """Apply the judges, which are given by their files' numbers. Also return their notes."""
    pool, tasks = inputs.space.pool, []
    for part, its_judges in zip(parts, readers_by_part(parts, judges, pool), strict=True):
        own = {number: (inputs.files[number], judge) for number, judge in its_judges.items()}
        tasks.append(partial(_judge_part, part, own, given))
    results = pool.map(tasks)
    notes = [(inputs.files[number], note) for _, own in results for number, note in own]
    return [part for part, _ in results], notes


def taken_down_in(part: Part) -> Mask:
    if TAKEN_DOWN not in part.reasons:
        return np.zeros(part.stop - part.first, np.bool_)
    return np.asarray(part["codes"] == part.code_of(TAKEN_DOWN))


def _judge_part(
    part: Part, judges: Mapping[int, tuple[SourceFile, FileJudge]], names: Collection[str]
) -> tuple[Part, list[tuple[int, Any]]]:
    lines, sizes, usable = part["lines"], part["sizes"], part["codes"] == 0
    taken_down = taken_down_in(part)
    hashes = part["hashes"][:, 0] if "hashes" in part.columns else None
    dropped = defaultdict[str, Mask](lambda: np.zeros(len(lines), np.bool_))
    details: dict[str, NDArray[Any]] = {}
    given = {name: part[name] for name in names}
    columns = defaultdict[str, NDArray[np.float64]](lambda: np.full(len(lines), np.nan))
    notes, listed, overruled = [], [], np.zeros(len(lines), np.bool_)
    for file_range, own in part.slices():
        if file_range.file not in judges:
            continue
        file, judge = judges[file_range.file]
        first = DocumentRow(file_range.file, file_range.rows.start)
        own_hashes = None if hashes is None else hashes[own]
        own_columns = {name: column[own] for name, column in given.items()}
        masks = usable[own], taken_down[own]
        verdicts = judge(
            FileDocuments(file, first, lines[own], sizes[own], *masks, own_hashes, own_columns)
        )
        for name, column in verdicts.columns.items():
            columns[name][own] = column
        if verdicts.overruled is not None:
            overruled[own] = verdicts.overruled
        for reason, mask in verdicts.dropped.items():
            dropped[reason][own] = mask
        for name, column in verdicts.details.items():
            details.setdefault(name, np.zeros(len(lines), column.dtype))[own] = column
        notes.append((file_range.file, verdicts.note))
        listed.append(verdicts.listed)
    part = part.with_columns(**columns).restored(overruled & ~taken_down)
    for reason, mask in dropped.items():
        part = part.without(mask, reason, **details)
    return part.with_columns(listed=np.frombuffer(b"".join(listed), np.uint8)), notes
