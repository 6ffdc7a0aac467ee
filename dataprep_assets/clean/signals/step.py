"""The asset `<corpus>/signals`."""

from codecs import BOM_UTF8
from collections import Counter
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from dataprep_assets.clean import compiling
from dataprep_assets.clean.languages.published import languages_of
from dataprep_assets.clean.sample_check import check_kernels
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.clean.signals.job import MeasuredFile, SignalsJob
from dataprep_assets.clean.signals.signal_file import SUFFIX, SignalFile
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import Plan, RunContext, Task, receipts_of
from dataprep_assets.errors import DataprepError
from dataprep_assets.report.metadata import Metadata, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.columns import ColumnFile
from dataprep_assets.storage.inputs import InputFile

_MAX_BLANK_BYTES = 64
"""A larger list is not read to see whether it is blank."""


class SignalsStep(RecordStep):
    kind = Kind(
        "signals",
        version=2,
        description="What cleaning measures of each document: counts, scores and its language. "
        "Datasets apply the thresholds to these, so a changed threshold reads no text.",
        upstream=("raw",),
        outputs=(SUFFIX,),
    )

    def __init__(self, cleaning: Cleaning) -> None:
        super().__init__(cleaning.raw.entry, [cleaning.raw], cleaning.raw.layout)
        self.cleaning, self.runs_with = cleaning, cleaning.raw

    def prepare(self) -> None:
        self.cleaning.prepare()

    def own_files(self) -> Sequence[Plan]:
        self.cleaning.published()
        return self.cleaning.own_files

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {**self.cleaning.original.named_values(), **self.cleaning.measurer.named_values()}

    def first_calls(self) -> Sequence[Callable[[], object]]:
        settings, files = self.cleaning.settings, self.cleaning.measurer.files
        models = [own[0] for setting, own in files.items() if setting.endswith(".model")]
        classify = [partial(compiling.classify, model) for model in models]
        if not settings.word_steps:
            return classify
        # `split_words` starts first: it derives spaCy's tables, which the counting needs too.
        count_lines = partial(compiling.count_lines, settings.c4)
        return [compiling.split_words, *classify, count_lines, compiling.count_ngrams]

    def job(self, task: Task, run: RunContext) -> SignalsJob:
        if self.cleaning.settings.word_steps:
            check_kernels(task, run, self.cleaning.original, self.cleaning.settings)
        compiling.compile_kernels(task, run)
        return SignalsJob(self.cleaning.original, self.cleaning.measurer)

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        files = [receipt.result_as(MeasuredFile) for receipt in receipts_of(tasks)]
        shown: Metadata = {"documents": sum(file.documents for file in files)}
        for name in dict.fromkeys(name for file in files for name in file.sums):
            shown[name.replace("_", " ")] = sum(file.sums.get(name, 0) for file in files)
        for title, column, each in (
            ("commonest languages", "language", [file.languages for file in files]),
            ("dropped by functions", "reason", [file.reasons for file in files]),
        ):
            if commonest := sum(map(Counter, each), Counter[str]()).most_common(10):
                shown[title] = Table(
                    [{column: name, "documents": count} for name, count in commonest]
                )
        return shown

    def warnings(self, plan: Plan) -> list[str]:
        settings, tried = self.cleaning.settings, [task for task in plan.current if task.tried]
        notes = []
        measured = receipts_of(tried) if "urls" in settings.steps else []
        if lacking := sum(receipt.result_as(MeasuredFile).without_url for receipt in measured):
            notes.append(f"clean.urls kept {counted(lacking, 'document')} without a URL")
        named = [
            file for task in tried[:1] for hashes in task.own_files for file in hashes.listing.files
        ]
        return notes + [f"{file.location.shown()} is empty" for file in named if _is_blank(file)]


def _is_blank(file: InputFile) -> bool:
    # The tasks that use the file report an error in reading it.
    with suppress(DataprepError, OSError):
        return file.stat.size <= _MAX_BLANK_BYTES and not file.read().removeprefix(BOM_UTF8).strip()
    return False


def signal_files(tasks: Sequence[Task]) -> dict[tuple[str, str | None], SignalFile]:
    """Open the results of those tasks that hold signals, by corpus and partition."""
    own = [(task, task.step) for task in tasks if isinstance(task.step, SignalsStep)]
    files = {}
    for (task, step), receipt in zip(own, receipts_of([task for task, _ in own]), strict=True):
        file, measured = task.cache.file(SUFFIX), receipt.result_as(MeasuredFile)
        files[step.entry, task.partition] = SignalFile(
            f"{step.entry}/{task.partition}",
            ColumnFile(CheckedFile(file, receipt.outputs[SUFFIX])),
            step.cleaning.settings,
            list(measured.reasons),
            measured.hidden_fields,
            measured.sums,
            languages_of(measured.judged_as, step.cleaning.published(), measured.label),
            measured.judged_as,
            list(measured.languages),
        )
    return files
