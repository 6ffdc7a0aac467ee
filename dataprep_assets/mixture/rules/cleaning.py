"""The rule that applies each corpus's `clean` thresholds to its stored signals."""

from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, replace

import numpy as np

from dataprep_assets.clean.filters.base import Threshold
from dataprep_assets.clean.filters.rewriting import FUNCTION_REASON
from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.signals.step import signal_files
from dataprep_assets.clean.thresholds import FILTERED, Signals, judge, named_thresholds
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import DocumentRow
from dataprep_assets.mixture.funnel import Stage, costliest, stages_of
from dataprep_assets.mixture.parts import Mask, Part, Totals
from dataprep_assets.mixture.rules.base import (
    FileDocuments,
    Rule,
    RuleInputs,
    Verdicts,
    judge_files,
)
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.report.wording import counted


class CleaningRule(Rule):
    setting = "cleaning"
    needs = ("hashes",)

    def __init__(self, corpora: Mapping[str, CleanSettings]) -> None:
        self.labels, self._corpora = {FILTERED: "Dropped by cleaning"}, corpora

    def named_values(self) -> NamedValues:
        return {
            f"{corpus}.clean.{name}": value
            for corpus, settings in self._corpora.items()
            for name, value in named_thresholds(settings).items()
        }

    def apply(self, parts: list[Part], inputs: RuleInputs) -> list[Part]:
        signals, numbers, judges = signal_files(inputs.task.inputs), dict[Threshold, int](), {}
        for number, file in enumerate(inputs.files):
            if own := signals.get((file.corpus, file.key)):
                numbered = [numbers.setdefault(rule, len(numbers) + 1) for rule in own.thresholds]
                judges[number] = _ThresholdJudge(own, numbered)
        parts, notes = judge_files(parts, inputs, judges)
        funnels = defaultdict[str, dict[Threshold, Stage]](dict)
        for file, stages in notes:
            funnel = funnels[file.corpus]
            funnel |= {s.rule: funnel.get(s.rule, Stage(s.rule)) + s for s in stages}
        inputs.report.thresholds = list(numbers)
        inputs.report.funnels = {name: list(funnel.values()) for name, funnel in funnels.items()}
        inputs.report.rewriting = _rewriting_notes(signals)
        worst = costliest((stage for funnel in funnels.values() for stage in funnel.values()), 5)
        if worst and not Totals.of(parts).size(None).documents:
            losses = "; ".join(f"{stage.lost.documents:,} by {stage.rule}" for stage in worst)
            raise RefusedError(f"no document is left, since cleaning drops them all: {losses}.")
        return parts


@dataclass(frozen=True)
class _ThresholdJudge:
    signals: SignalFile
    numbers: list[int]
    """The number that each of the file's thresholds has in the whole dataset."""

    def checked(self) -> "_ThresholdJudge":
        return replace(self, signals=self.signals.checked())

    def __call__(self, documents: FileDocuments) -> Verdicts:
        thresholds, count = self.signals.thresholds, len(documents.lines)
        codes, values = np.zeros(count, np.uint32), np.full(count, np.nan)
        stages = [Stage(threshold) for threshold in thresholds]
        # The signals are those of the text with its repeated passages.
        hashes = None if self.signals.settings.repeated else documents.hashes
        for places, run in self.signals.runs(documents.lines, hashes):
            failures = judge(thresholds, run)
            codes[places], values[places] = failures.codes, failures.values
            first = DocumentRow(documents.first.file, documents.first.row + int(places[0]))
            own = stages_of(
                thresholds, run, failures, documents.sizes[places], first, self._shown(run)
            )
            stages = list(map(Stage.__add__, stages, own))
        details = {"thresholds": np.array([0, *self.numbers], np.uint32)[codes], "values": values}
        return Verdicts({FILTERED: codes > 0}, details, stages)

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
        if before != after or emails or addresses:
            notes[corpus] = (
                f"In kept and dropped documents together, rewriting left {after:,} of "
                f"{counted(before, 'character')} ({after / before:.1%})"
                + (
                    f", and replaced {emails:,} email and {addresses:,} IP addresses"
                    if "replaced_emails" in sums
                    else ""
                )
                + "."
            )
    return notes
