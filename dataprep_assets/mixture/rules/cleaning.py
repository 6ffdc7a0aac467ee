"""The rule that applies each corpus's `clean` thresholds to its stored signals."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

import numpy as np

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.clean.filters.rewriting import FUNCTION_REASON
from dataprep_assets.clean.languages.identify import NOT_KEPT
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.signals.step import signal_files
from dataprep_assets.clean.thresholds import FILTERED, Signals, judge, thresholds_of
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import DocumentRow, Size
from dataprep_assets.mixture.funnel import Stage, costliest, stages_of
from dataprep_assets.mixture.languages import language_report
from dataprep_assets.mixture.parts import Mask, Part, Totals
from dataprep_assets.mixture.rules.base import (
    FileDocuments,
    Rule,
    RuleInputs,
    Verdicts,
    judge_files,
)
from dataprep_assets.report.wording import counted

_CHARTED_LANGUAGES = 5
"""A crawl has a hundred languages. Only the commonest get histograms and examples."""


class CleaningRule(Rule):
    setting = "cleaning"
    needs = ("hashes",)

    def __init__(self, corpora: Mapping[str, Cleaning]) -> None:
        self.labels, self._corpora = {FILTERED: "Dropped by cleaning"}, corpora

    def named_values(self) -> NamedValues:
        return {
            f"{corpus}.{name}": value
            for corpus, cleaning in self._corpora.items()
            for name, value in cleaning.threshold_values().items()
        }

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        signals, numbers = signal_files(inputs.task.inputs), dict[Threshold, int]()
        by_corpus = defaultdict[str, dict[int, SignalFile]](dict)
        for number, file in enumerate(inputs.files):
            if own := signals.get((file.corpus, file.key)):
                by_corpus[file.corpus][number] = own
        judges, funnels = dict[int, _ThresholdJudge](), dict[str, dict[Threshold, Stage]]()
        for corpus, files in by_corpus.items():
            judges |= (own_judges := _judges_of(files, numbers, inputs.settings.holds_samples))
            lists = {id(judge.thresholds): judge.thresholds for judge in own_judges.values()}
            funnels[corpus] = {rule: Stage(rule) for own in lists.values() for rule in own}
        parts, notes = judge_files(parts, inputs, judges)
        read = {corpus: defaultdict[str, Size](Size) for corpus in funnels}
        # A corpus that is in several sources is judged for each, and counted for one.
        counted_for = {file.corpus: file.source for file in inputs.files}
        for file, (stages, sizes) in notes:
            if file.source == counted_for[file.corpus]:
                for stage in stages:
                    funnels[file.corpus][stage.rule] += stage
                for language, size in sizes:
                    read[file.corpus][language] += size
        inputs.report.thresholds = list(numbers)
        inputs.report.funnels = {name: list(funnel.values()) for name, funnel in funnels.items()}
        for corpus, sizes in read.items():
            report = inputs.report.languages[corpus] = language_report(self._corpora[corpus], sizes)
            if report.accounts and report.note:
                inputs.report.warnings.append(f"{corpus}: {report.note.rstrip('.')}")
        inputs.report.rewriting = _rewriting_notes(signals)
        worst = costliest((stage for funnel in funnels.values() for stage in funnel.values()), 5)
        if worst and not Totals.of(parts).size(None).documents:
            losses = "; ".join(f"{stage.lost.documents:,} by {stage.rule}" for stage in worst)
            raise RefusedError(f"no document is left, since cleaning drops them all: {losses}.")
        return parts


def _judges_of(
    files: Mapping[int, SignalFile], numbers: dict[Threshold, int], are_samples: bool
) -> dict[int, "_ThresholdJudge"]:
    """Return a judge for each of a corpus's files, and add their thresholds to `numbers`."""
    documents = Counter[str]()
    for file in files.values():
        documents.update(file.documents_by_language)
    published = {name: own for file in files.values() for name, own in file.languages.items()}
    languages = {name: published[name] for name, _ in documents.most_common()}
    charted = {"", *[name for name in languages if name != NOT_KEPT][:_CHARTED_LANGUAGES]}
    # The files share their lists, which have thousands of thresholds if there are many languages.
    lists, judges = dict[tuple[str, ...], tuple[list[Threshold], list[int]]](), {}
    for number, file in files.items():
        if (reasons := tuple(file.function_reasons)) not in lists:
            thresholds = thresholds_of(file.settings, reasons, languages)
            lists[reasons] = (
                thresholds,
                [numbers.setdefault(t, len(numbers) + 1) for t in thresholds],
            )
        # The signals are those of a text with its repeated passages, or without its template.
        is_same_text = not (file.settings.repeated or are_samples)
        judges[number] = _ThresholdJudge(file, *lists[reasons], charted, is_same_text)
    return judges


@dataclass(frozen=True)
class _ThresholdJudge:
    signals: SignalFile
    thresholds: Sequence[Threshold]
    numbers: Sequence[int]
    """The number that each threshold has in the whole dataset."""
    charted: Set[str]
    is_same_text: bool
    """Whether the text that was measured is the one that was tokenized."""

    def checked(self) -> "_ThresholdJudge":
        return replace(self, signals=self.signals.checked())

    def __call__(self, documents: FileDocuments) -> Verdicts:
        thresholds, count = self.thresholds, len(documents.lines)
        codes, values = np.zeros(count, np.uint32), np.full(count, np.nan)
        stages, read = list[Stage](), list[tuple[str, Size]]()
        hashes = documents.hashes if self.is_same_text else None
        for places, run in self.signals.runs(documents.lines, hashes):
            failures = judge(thresholds, run)
            codes[places], values[places] = failures.codes, failures.values
            first = DocumentRow(documents.first.file, documents.first.row + int(places[0]))
            sizes, shown = documents.sizes[places], self._shown(run) & ~documents.taken_down[places]
            stages += stages_of(thresholds, run, failures, sizes, first, shown, self.charted)
            for language in self.signals.languages:
                rows = run.rows_of(language)
                read.append((language, Size(len(rows), int(sizes[rows].sum()))))
        details = {"thresholds": np.array([0, *self.numbers], np.uint32)[codes], "values": values}
        return Verdicts({FILTERED: codes > 0}, details, (stages, read))

    def _shown(self, run: Signals) -> Mask:
        """Return which documents went through all the functions, which may remove secrets."""
        if not self.signals.settings.python:
            return np.ones(len(run), np.bool_)
        reached = run["c4_verdict"] == "" if self.signals.settings.c4 else True
        return np.asarray((run[FUNCTION_REASON] == "") & reached)


def _rewriting_notes(files: Mapping[tuple[str, str | None], SignalFile]) -> dict[str, str]:
    """Say what rewriting did to each corpus. The funnel's tokens are counted after it."""
    totals, notes = defaultdict[str, Counter[str]](Counter), {}
    for (corpus, _), file in files.items():
        totals[corpus].update(file.sums)
    for corpus, sums in totals.items():
        before, after = sums["characters"], sums["cleaned_characters"]
        emails, addresses = sums["replaced_emails"], sums["replaced_ip_addresses"]
        secrets, replaced = sums["replaced_secrets"], []
        if "replaced_secrets" in sums:
            replaced.append(counted(secrets, "secret"))
        if "replaced_emails" in sums:
            replaced.append(f"{emails:,} email and {addresses:,} IP addresses")
        if before != after or emails or addresses or secrets:
            notes[corpus] = (
                f"In kept and dropped documents together, rewriting left {after:,} of "
                f"{counted(before, 'character')} ({after / before:.1%})"
                + (f", and replaced {', '.join(replaced)}" if replaced else "")
                + "."
            )
    return notes
