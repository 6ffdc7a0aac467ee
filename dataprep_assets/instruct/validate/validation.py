"""Validates a set of files together, outside any project's cache."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.corpus.passes.jobs import FileConversion
from dataprep_assets.corpus.passes.runner import convert_all
from dataprep_assets.dedup.exact import first_copies
from dataprep_assets.engine.cache.entries import CacheEntry
from dataprep_assets.errors import RefusedError
from dataprep_assets.instruct.findings import Finding
from dataprep_assets.instruct.sources import Source
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.instruct.validate.examine import ValidationOptions
from dataprep_assets.instruct.validate.job import ValidateJob
from dataprep_assets.instruct.validate.results import (
    HASH,
    ValidatedFile,
    read_findings,
    read_hashes,
)
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location


@dataclass
class FileReport:
    source: Source
    file: InputFile
    """The file, whose key is its path as the user gave it."""
    result: ValidatedFile = field(default_factory=ValidatedFile)
    invalid: int = 0
    stored: Callable[[str], Location] | None = None
    """Locates an output of the file by name. This is None if the file could not be read."""
    extra: list[Finding] = field(default_factory=list)
    """Findings that are not among the outputs, such as those about the whole file."""

    def findings(self) -> Iterator[Finding]:
        if self.stored:
            yield from read_findings(self.stored("findings"))
        yield from self.extra

    @property
    def is_faulty(self) -> bool:
        return bool(self.invalid) or any(finding.severity == "fault" for finding in self.extra)


def validate(
    sources: Sequence[Source],
    model: ChatModel,
    options: ValidationOptions,
    pool: Pool,
    scratch: Location,
    begin: Callable[[int], Advance],
    copies: bool = False,
) -> list[FileReport]:
    """Return a report on each file. With `copies`, also keep its valid records in `scratch`."""
    template = template_of(model)
    reports = [FileReport(source, file) for source in sources for file in source.files]
    conversions = []
    for number, report in enumerate(reports):
        file_options = replace(options, pretraining=report.source.role == "pretraining")
        job = ValidateJob(model, file_options, tables=False, copies=copies)
        conversions.append(FileConversion(job, report.file, CacheEntry(scratch, str(number))))
    advance = begin(sum(report.file.stat.size for report in reports))
    futures = convert_all(conversions, pool, scratch, advance)
    for report, conversion, future in zip(reports, conversions, futures, strict=True):
        try:
            receipt = future.result()
        except RefusedError as error:
            report.extra.append(Finding(None, "fault", "json", "unreadable", str(error)))
            continue
        report.result, report.invalid = receipt.result_as(ValidatedFile), receipt.rejected
        report.stored = conversion.cache.file
        if not receipt.records:
            report.extra.append(Finding(None, "warning", None, "empty_file", "it has no records"))
        elif template.is_mistral and not options.repair and (kind := _non_jsonl_format(report)):
            problem = f"it is {kind}, which the trainer needs converted"
            report.extra.append(Finding(None, "warning", None, "not_jsonl", problem))
    _warn_of_duplicates([report for report in reports if report.stored])
    return reports


def _non_jsonl_format(report: FileReport) -> str | None:
    kind = report.file.format
    if kind.container != "json":
        return kind.container.title()
    if not report.result.by_line:
        return "a JSON array, or indented JSON"
    return kind.compression and f"compressed with {kind.compression}"


def _warn_of_duplicates(reports: list[FileReport]) -> None:
    """Warn of repeats across files.

    Training files come first, so an overlap with evaluation data is reported on the evaluation
    file.
    """
    per_file = [read_hashes(report.stored("hashes")) for report in reports if report.stored]
    rows = np.concatenate([np.empty(0, HASH), *per_file])
    owners = np.repeat(np.arange(len(per_file)), [len(hashes) for hashes in per_file])
    firsts = first_copies(rows["hash"][:, None])
    for index in np.flatnonzero(firsts != np.arange(len(rows))):
        copy, original = reports[owners[index]], reports[owners[firsts[index]]]
        leaks = copy.source.role == "evaluation" != original.source.role
        message = f"it repeats {original.file.key}:{rows['line'][firsts[index]]}"
        rule = "eval_overlap" if leaks else "duplicate"
        copy.extra.append(Finding(int(rows["line"][index]), "warning", None, rule, message))
