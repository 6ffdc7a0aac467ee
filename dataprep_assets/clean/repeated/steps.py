"""The assets `<corpus>/repeats` and `<corpus>/trimmed`."""

import json
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import groupby
from weakref import WeakKeyDictionary

import numpy as np

from dataprep_assets.clean.repeated.lines import bounds_of, is_little, without_lines
from dataprep_assets.clean.repeated.search import (
    SPAN,
    FileCuts,
    Passage,
    Repeats,
    TextFile,
    find_repeats,
)
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.clean.signals.step import signal_files
from dataprep_assets.compute.rows import Workspace
from dataprep_assets.corpus.documents.drops import Drop, write_drops
from dataprep_assets.corpus.documents.numbers import places_of
from dataprep_assets.corpus.documents.split_hash import UNTRIMMED, split_hash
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
    LINE,
    ArrowTable,
    ColumnFile,
    Lines,
    table_of,
    to_numpy,
    write_parquet,
)
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.reads import read_each

REPEATED = "repeated"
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


@dataclass(frozen=True)
class TrimmedFile:
    shortened: int
    dropped: int
    removed_characters: int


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
        found = _found(repeats)
        number = found.numbers[task.partition]
        tables = [
            ColumnFile(CheckedFile(repeats.cache.file(_suffix(n)), found.checksums[_suffix(n)]))
            for n in found.repeats.files[number].tables
        ]
        outputs = task.cache.file(SUFFIX), task.cache.file(_DROPS)
        trim = partial(_trim, ColumnFile(text.cache.checked(SUFFIX)), number, tables, *outputs)
        return Receipt(run.pool.submit(trim).result(), time.monotonic() - started)

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        fields = {"shortened documents": "shortened", "dropped documents": "dropped"}
        return {**summed(tasks, fields | {"removed characters": "removed_characters"})}


@dataclass(frozen=True)
class _Found:
    repeats: Repeats
    numbers: dict[str | None, int]
    checksums: Mapping[str, str]


_read_receipts = WeakKeyDictionary[Task, _Found]()


def _found(repeats: Task) -> _Found:
    """Read the search's receipt, once for all files."""
    if repeats not in _read_receipts:
        receipt = repeats.cache.receipt()
        numbers = {text.partition: number for number, text in enumerate(_texts(repeats))}
        _read_receipts[repeats] = _Found(receipt.result_as(Repeats), numbers, receipt.outputs)
    return _read_receipts[repeats]


def _cuts_of(task: Task) -> FileCuts:
    found = _found(task.inputs[-1])
    return found.repeats.files[found.numbers[task.partition]]


def removed_passages(tasks: Sequence[Task]) -> dict[str, list[Passage]]:
    """Return the commonest removed passages of each corpus that any of these tasks trims."""
    trimming = (task for task in tasks if isinstance(task.step, Trimmed))
    return {task.step.entry: _found(task.inputs[-1]).repeats.commonest for task in trimming}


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


def _trim(
    text: ColumnFile, number: int, tables: Sequence[ColumnFile], target: Location, drops: Location
) -> TrimmedFile:
    """Write a file's stored text without its spans. A document that is dropped stays whole."""
    spans, dropped, shortened, removed = _spans(number, tables), list[Lines](), 0, 0

    def blocks() -> Iterator[ArrowTable]:
        nonlocal shortened, removed
        line, own = next(spans, (0, []))
        for block in text.groups():
            texts, fields, little = block["text"].to_pylist(), block["fields"].to_pylist(), []
            for row, stored_line in enumerate(to_numpy(block[LINE]).tolist()):
                if stored_line != line:
                    continue
                if is_little(rest := without_lines(texts[row], own), texts[row], own):
                    little.append(line)
                else:
                    shortened, removed = shortened + 1, removed + len(texts[row]) - len(rest)
                    before = {UNTRIMMED: split_hash(texts[row])}
                    texts[row], fields[row] = rest, json.dumps(json.loads(fields[row]) | before)
                line, own = next(spans, (0, []))
            dropped.append(np.array(little, np.int64))
            columns = {name: block[name] for name in block.column_names}
            yield table_of(columns | {"text": texts, "fields": fields})

    write_parquet(target, blocks(), use_dictionary=["kind"])
    count = write_drops(drops, ([Drop(n, REPEATED) for n in lines.tolist()] for lines in dropped))
    return TrimmedFile(shortened, count, removed)


def _spans(file: int, tables: Sequence[ColumnFile]) -> Iterator[tuple[int, list[tuple[int, int]]]]:
    """Yield the line of each of a file's documents that has spans to remove, with those."""
    for rows in (rows for table in tables for rows in table.groups()):
        files, lines = places_of(to_numpy(rows[LINE]).astype(np.uint64))
        firsts, stops = bounds_of(to_numpy(rows[SPAN])[files == file])
        own = zip(lines[files == file].tolist(), firsts.tolist(), stops.tolist(), strict=True)
        for line, spans in groupby(own, lambda span: span[0]):
            yield line, [(first, stop) for _, first, stop in spans]
