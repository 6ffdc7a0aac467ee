"""The assets `<corpus>/repeats` and `<corpus>/trimmed`."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from weakref import WeakKeyDictionary

from dataprep_assets.clean.repeated.search import (
    FileCuts,
    Passage,
    Repeats,
    TextFile,
    find_repeats,
)
from dataprep_assets.clean.repeated.trim import REPEATED, TrimmedFile, trim_file
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.clean.signals.step import signal_files
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.corpus.documents.text_step import SUFFIX, HoldsText, StoredText
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import DropSpec, Kind
from dataprep_assets.engine.model.step import (
    Plan,
    RunContext,
    Step,
    Task,
    receipts_of,
    summed,
)
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.engine.plan.per_file import PerFileStep
from dataprep_assets.report.metadata import Metadata, Row, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.columns import (
    ColumnFile,
)
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.reads import read_each

_DROPS = "drops"


def _suffix(number: int) -> str:
    return f"spans_{number}"


class FindRepeats(FanInStep):
    kind = Kind(
        "repeats",
        version=1,
        description="The passages that an earlier document has too, and the lines that many "
        "documents start or end with, across all files of the corpus.",
        upstream=("text", "signals"),
        outputs=(_suffix(0),),
    )

    def __init__(self, cleaning: Cleaning, text: StoredText, signals: Sequence[Step]) -> None:
        super().__init__(text.entry, [text, *(signals if cleaning.can_drop else ())], text.layout)
        assert cleaning.settings.repeated
        self._cleaning, self._settings = cleaning, cleaning.settings.repeated

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        limits = self._cleaning.threshold_values()
        return {"clean.repeated": self._settings.model_dump(), **limits}

    def defect(self, task: Task) -> str | None:
        return "a file of its spans is missing" if task.cache.lacks_an_output() else None

    def make(self, task: Task, run: RunContext) -> Repeats:
        texts, signals = _texts(task), signal_files(task.inputs)

        def opened(pair: tuple[Task, Receipt]) -> TextFile:
            text, receipt = pair
            file = CheckedFile(text.cache.file(SUFFIX), receipt.outputs[SUFFIX])
            size = stat.size if (stat := file.location.stat()) else 0
            last_line = receipt.records + sum(receipt.skipped.values())
            own = signals.get((self.entry, text.partition))
            return TextFile(ColumnFile(file), size, last_line, own)

        files = read_each(opened, list(zip(texts, receipts_of(texts), strict=True)))
        space = Workspace(run.pool, run.scratch / self.name)
        return find_repeats(files, self._settings, lambda n: task.cache.file(_suffix(n)), space)

    def metadata(self, task: Task) -> Metadata:
        repeats = task.result(Repeats)
        rows: list[Row] = [
            {"times": one.count, "passage": one.text[:200]} for one in repeats.commonest
        ]
        shown: Metadata = {"commonest": Table(rows)} if rows else {}
        return {"removed passages": repeats.spans, **shown}


def _texts(repeats: Task) -> list[Task]:
    return [source for source in repeats.inputs if isinstance(source.step, StoredText)]


class Trimmed(HoldsText, PerFileStep):
    kind = Kind(
        "trimmed",
        version=1,
        description="Each file's text without its repeated passages. It is made again, and so are "
        "the file's tokens, only if other passages are to be removed from it.",
        upstream=("text", "repeats"),
        outputs=(_DROPS, SUFFIX),
        drops=DropSpec(
            {REPEATED: "Little was left without repeated passages"},
            setting="clean.repeated",
            step="repeated",
        ),
    )

    def __init__(self, text: StoredText, repeats: FindRepeats) -> None:
        super().__init__(text.entry, [text, repeats], text.layout)

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {}

    def key_of(self, task: Task, digest: str) -> str:
        return fingerprint(super().key_of(task, digest), _cuts_of(task).digest)

    def make(self, task: Task, run: RunContext) -> Receipt:
        started, (text, repeats) = time.monotonic(), task.inputs
        search = _search_result(repeats)
        number = search.numbers[task.partition]
        tables = [
            ColumnFile(CheckedFile(repeats.cache.file(_suffix(n)), search.checksums[_suffix(n)]))
            for n in search.repeats.files[number].tables
        ]
        outputs = task.cache.file(SUFFIX), task.cache.file(_DROPS)
        trim = partial(trim_file, ColumnFile(text.cache.checked(SUFFIX)), number, tables, *outputs)
        return Receipt(run.pool.submit(trim).result(), time.monotonic() - started)

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        fields = {"shortened documents": "shortened", "dropped documents": "dropped"}
        return {**summed(tasks, fields | {"removed characters": "removed_characters"})}


@dataclass(frozen=True)
class _SearchResult:
    repeats: Repeats
    numbers: dict[str | None, int]
    checksums: Mapping[str, str]


_read_receipts = WeakKeyDictionary[Task, _SearchResult]()


def _search_result(repeats: Task) -> _SearchResult:
    """Read the search's receipt, once for all files."""
    if repeats not in _read_receipts:
        receipt = repeats.cache.receipt()
        numbers = {text.partition: number for number, text in enumerate(_texts(repeats))}
        _read_receipts[repeats] = _SearchResult(
            receipt.result_as(Repeats), numbers, receipt.outputs
        )
    return _read_receipts[repeats]


def _cuts_of(task: Task) -> FileCuts:
    search = _search_result(task.inputs[-1])
    return search.repeats.files[search.numbers[task.partition]]


def removed_passages(tasks: Sequence[Task]) -> dict[str, list[Passage]]:
    """Return the commonest removed passages of each corpus that any of these tasks trims."""
    trimming = (task for task in tasks if isinstance(task.step, Trimmed))
    return {task.step.entry: _search_result(task.inputs[-1]).repeats.commonest for task in trimming}


def trimming_notes(tasks: Sequence[Task]) -> dict[str, str]:
    """Return a sentence on each corpus that any of these tasks trims."""
    notes, trimming = {}, [task for task in tasks if isinstance(task.step, Trimmed)]
    for corpus, own in groupby(trimming, lambda task: task.step.entry):
        sums = summed(list(own), {name: name for name in TrimmedFile.__annotations__})
        emptied = f", and left too little of {sums['dropped']:,} more" if sums["dropped"] else ""
        notes[corpus] = (
            f"Repeated passages took {counted(sums['removed_characters'], 'character')} from "
            f"{counted(sums['shortened'], 'document')}{emptied}."
        )
    return notes
