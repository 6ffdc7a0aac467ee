"""The assets `<corpus>/shingles` and `<corpus>/takedowns`, of a project that has takedowns."""

import time
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np

from dataprep_assets.clean.filters.urls import Urls
from dataprep_assets.clean.repeated.search import Passage
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.corpus.documents.drops import Drop, drop_table, write_drops
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import with_stored_text
from dataprep_assets.corpus.documents.urls import URL_FIELDS
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import DropSpec, Kind
from dataprep_assets.engine.model.step import RunContext, Step, Task, receipts_of, summed
from dataprep_assets.engine.plan.per_file import PerFileStep
from dataprep_assets.project.takedowns import TAKEDOWNS_FILE, Takedown
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.columns import LINE, ColumnFile, Lines, to_numpy
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location
from dataprep_assets.takedown.fingerprints import Likeness, Matcher
from dataprep_assets.takedown.previews import Previews
from dataprep_assets.takedown.shingle_table import (
    SUFFIX,
    ShingledTexts,
    ShingleJob,
    Version,
    read_texts,
)

TAKEN_DOWN = "taken_down"
QUOTING_METADATA = (
    "first document",
    "first conversation (+ is trained)",
    "first leaks",
    "commonest",
    "highest scores",
    "lowest scores",
    "patches of the first document",
    "patches of a sample",
)
"""The previews of the assets that come before takedowns, and so may quote any document."""
_DROPS = "drops"


class ShinglesStep(RecordStep):
    kind = Kind(
        "shingles",
        version=1,
        description="The hashes of each document's names and word 5-grams, before and after "
        "cleaning. A new takedown reads these, and no text.",
        upstream=("raw", "trimmed"),
        outputs=(SUFFIX,),
    )

    def __init__(
        self, raw: Raw, rule: TextRule, cleaning: Cleaning | None, trimmed: Sequence[Step]
    ) -> None:
        super().__init__(raw.entry, [raw, *trimmed], raw.layout)
        filters = cleaning.settings.active if cleaning else ()
        named = (field for step in filters if isinstance(step, Urls) for field in step.fields)
        self._job = ShingleJob(rule, list(dict.fromkeys([*URL_FIELDS, *named])))
        self.runs_with = None if rule.takes_whole_records or trimmed else raw

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {**self._job.rule.named_values(), "URL fields": self._job.url_fields}

    def job(self, task: Task, run: RunContext) -> ShingleJob:
        return replace(self._job, trimmed=with_stored_text(self._job.rule, task.inputs).stored)

    def previews(self, file: InputFile, lines: Iterable[int]) -> Previews:
        return Previews(file, self._job.rule, self._job.url_fields, frozenset(lines))

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {**summed(tasks, {"hashed texts": "texts"})}


def shingle_table(task: Task) -> ColumnFile:
    return ColumnFile(task.cache.checked(SUFFIX))


class Takedowns(PerFileStep):
    kind = Kind(
        "takedowns",
        version=1,
        description=f"Each file's documents that match a fingerprint in {TAKEDOWNS_FILE}.",
        upstream=("shingles",),
        outputs=(_DROPS,),
        drops=DropSpec({TAKEN_DOWN: "Taken down"}, setting=TAKEDOWNS_FILE),
    )

    def __init__(
        self, shingles: ShinglesStep, takedowns: Sequence[Takedown], likeness: Likeness
    ) -> None:
        super().__init__(shingles.entry, [shingles], shingles.layout)
        self._takedowns, self.likeness = takedowns, likeness

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        checksums = sorted({takedown.checksum for takedown in self._takedowns})
        return {
            TAKEDOWNS_FILE: fingerprint(checksums)[:16],
            "min_overlap": self.likeness.min_overlap,
        }

    def make(self, task: Task, run: RunContext) -> Receipt:
        started = time.monotonic()
        matcher = run.once(self, partial(matcher_of, self._takedowns, self.likeness))
        work = partial(_write_copies, shingle_table(task.inputs[0]), matcher)
        count = run.pool.submit(partial(work, task.cache.file(_DROPS))).result()
        return Receipt({_DROPS: count}, time.monotonic() - started)

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(_DROPS), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {**summed(tasks, {"taken down": _DROPS})}


def matcher_of(takedowns: Sequence[Takedown], likeness: Likeness) -> Matcher:
    return Matcher(
        [*chain.from_iterable(takedown.fingerprints for takedown in takedowns)], likeness
    )


def _write_copies(table: ColumnFile, matcher: Matcher, target: Location) -> int:
    each = (np.unique(texts.lines[matcher.copies(texts)]) for texts in read_texts(table))
    return write_drops(target, ([Drop(n, TAKEN_DOWN) for n in lines.tolist()] for lines in each))


def taken_down_lines(tasks: Sequence[Task]) -> Iterator[tuple[Task, Lines]]:
    """Yield those of the current tasks that take documents down, with the lines of these."""
    tasks = [task for task in tasks if isinstance(task.step, Takedowns)]
    for task, receipt in zip(tasks, receipts_of(tasks), strict=True):
        if receipt.result[_DROPS]:
            groups = drop_table(task).groups(names=[])
            yield task, np.concatenate([to_numpy(rows[LINE]) for rows in groups])


def quotable(passages: Sequence[Passage], tasks: Sequence[Task]) -> list[Passage]:
    """Return the passages that share no run of words with a document that the tasks take down."""
    quoted = ShingledTexts.of([(0, Version.ORIGINAL, passage.text) for passage in passages])
    is_barred = np.zeros(len(quoted.shingles), np.bool_)
    for task, lines in taken_down_lines(tasks if passages else ()):
        for texts in read_texts(shingle_table(task.inputs[0]), lines):
            is_barred |= np.isin(quoted.shingles, texts.shingles)
    bounds = zip(passages, quoted.bounds, quoted.bounds[1:], strict=False)
    return [passage for passage, start, stop in bounds if not is_barred[start:stop].any()]
