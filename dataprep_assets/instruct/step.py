"""The asset `<set>/validated`, which validates and encodes each file of an instruct set."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import islice

import numpy as np

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.corpus.documents.rejects import REJECTS_CHECK
from dataprep_assets.corpus.listing.names import output_stem
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.maintain.publishing_kind import PublishingKind
from dataprep_assets.engine.maintain.removed import RecordedCopies
from dataprep_assets.engine.model.kind import DropSpec
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.step import Plan, Task, summed
from dataprep_assets.engine.plan.publishing import Publisher
from dataprep_assets.instruct.conversation_text import PROMPTS
from dataprep_assets.instruct.convert.preferences import LABELLED, NOUNS, PAIRS
from dataprep_assets.instruct.source_step import InstructSet, InstructSource
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.validate.examine import EMPTY_ANSWER, REASONS, UNTRAINED
from dataprep_assets.instruct.validate.job import ValidateJob
from dataprep_assets.instruct.validate.results import (
    ValidatedFile,
    extra_rows_notes,
    ignored_note,
    read_findings,
    read_hashes,
)
from dataprep_assets.instruct.validate.samples import SAMPLE_OUTPUTS, SampleFile
from dataprep_assets.project.datasets import SAMPLE_NOUNS
from dataprep_assets.report.metadata import Marked, Metadata, Outcome, Row, Table, length_histogram
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.location import Location

_SHOWN_FOR_EACH_RULE, _SEARCHED_FINDINGS = 3, 10_000
_CONVERTED = "repair converted"


def _folder_of(layout: Layout, entry: str) -> Location:
    return layout.root / "instruct" / entry


class Validated(InstructSource):
    kind = PublishingKind(
        "validated",
        version=5,
        description="Each file's valid conversations, as JSONL and as Parquet with token ids "
        "and loss masks, its preference data, and a table of its faults, warnings and repairs.",
        upstream=("raw",),
        outputs=(
            *SAMPLE_OUTPUTS,
            "conversations",
            PAIRS,
            LABELLED,
            "ids",
            "faults",
            "findings",
            "hashes",
        ),
        drops=DropSpec(
            {r: REASONS[r] for r in (UNTRAINED, EMPTY_ANSWER)}, setting="the checks of each record"
        ),
        checks=REJECTS_CHECK,
        find_removed=RecordedCopies("validated", _folder_of),
        published=(r"instruct/\w+/(conversations|tokens|pairs|labelled|faults)/.*",),
    )

    def __init__(self, instruct: InstructSet) -> None:
        super().__init__(instruct)
        self.folder = _folder_of(self.layout, self.entry)
        self.publisher = Publisher(self, self.folder, self._copies, optional=(PAIRS, LABELLED))
        # The files for trainers lack what cleaning drops, so they depend on its thresholds.
        self._dropping = self.cleaning if self.cleaning and self.cleaning.can_drop else None

    def own_files(self) -> Sequence[Plan]:
        return self._dropping.own_files if self._dropping else ()

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {
            **(self._dropping.kept_values() if self._dropping else {}),
            **self.encoding_values(),
            "tokenizer's name": self.model().shown_name,
            "seq_len": self.config.seq_len,
            "train_on_chosen": self.config.train_on_chosen or None,
        }

    def sample_job(self) -> ValidateJob:
        options = replace(self.options, train_on_chosen=self.config.train_on_chosen)
        rule = self._dropping.kept_only if self._dropping else self.cleaned_by
        return ValidateJob(self.model(), options, tables=True, cleaned_by=rule)

    def _copies(self, key: str, passed: bool) -> Mapping[str, str]:
        """Map each path that a file is published under to the cached output that goes there."""
        name = output_stem(key)
        data = {f"conversations/{name}.jsonl": "conversations", f"tokens/{name}.parquet": "ids"}
        preferences = {f"{kind}/{name}.jsonl": kind for kind in (PAIRS, LABELLED)}
        faults = {f"faults/{name}.parquet": "faults"}
        return data | faults | preferences if passed else faults

    def sample_file(self, receipt: Receipt) -> SampleFile:
        return receipt.result_as(ValidatedFile).samples

    def metadata(self, task: Task) -> Metadata:
        receipt = task.cache.receipt()
        file = receipt.result_as(ValidatedFile)
        paths = {
            of: self.folder / at for at, of in self._copies(task.partition or "", True).items()
        }
        percentiles = ", ".join(f"{name} {n:,}" for name, n in file.percentiles.items())
        shown: Metadata = {
            "conversations": file.conversations,
            "rows": file.samples.rows,
            "tokens": file.tokens,
            "trained tokens": file.trained_tokens,
            "tokens per second": receipt.per_second(file.tokens),
            "path": paths["conversations"],
            "token ids": paths["ids"],
            "faults table": paths["faults"],
            **file.preferences,
            **{f"{kind} path": paths[kind] for kind in file.preferences},
            "length percentiles": percentiles,
            "first conversation (+ is trained)": Marked(file.preview),
            "conversation lengths": length_histogram(file.lengths),
        }
        if file.ignored_keys:
            shown["ignored keys"] = ignored_note([file])
        if file.findings:
            shown["findings"] = Table([{"rule": r, "records": n} for r, n in file.findings.items()])
        return shown | self.record_counts(task) | _first_remarks(task)

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        fields = {
            "conversations": "conversations",
            "tokens": "tokens",
            "trained tokens": "trained_tokens",
        }
        return {**summed(tasks, fields), **super().totals(tasks)}

    def warnings(self, plan: Plan) -> list[str]:
        notes = super().warnings(plan)
        if not any(task.tried for task in plan.tasks):
            return notes
        counts: Counter[str] = Counter()
        files = [task.result(ValidatedFile) for task in plan.current]
        if self.model().passed_over:
            notes.append(
                f"its ids are {self.model().name}'s, since the project's tokenizer has no chat "
                f"template. Set instruct.{self.entry}.tokenizer to the model that you will train, "
                "and for a base model add chat_template: chatml"
            )
        notes += filter(None, [*template_of(self.model()).notes, ignored_note(files)])
        for task in plan.current:
            for finding, count in task.result(ValidatedFile).findings.items():
                if not finding.startswith("fault") and finding != _CONVERTED:
                    counts[finding.removeprefix("repair ")] += count
        hashes = [read_hashes(task.cache.checked("hashes"))["hash"] for task in plan.current]
        if hashes and (copies := sum(map(len, hashes)) - len(np.unique(np.concatenate(hashes)))):
            repeated = counted(copies, "conversation")
            notes.append(f"{repeated} also in another file; `dataprep validate` says where")
        listed = ", ".join(f"{rule} ({count:,})" for rule, count in sorted(counts.items()))
        where = (self.folder / "faults").shown()
        return [*notes, f"warnings and changes: {listed}; see {where}"] if counts else notes

    def outcome(self, plan: Plan) -> Outcome:
        files = [task.result(ValidatedFile) for task in plan.current]
        converted = sum(file.findings.get(_CONVERTED, 0) for file in files)
        lines = [
            f"{counted(sum(file.tokens for file in files), 'token')}, "
            f"{sum(file.trained_tokens for file in files):,} of them trained",
            *([f"{converted:,} converted from other layouts"] if converted else []),
            *extra_rows_notes(files),
            f"Tokenizer: {self.tokenizer().control_tokens}",
        ]
        preferences = sum((Counter(file.preferences) for file in files), Counter[str]())
        for kind, count in preferences.items():
            lines.append(
                f"{counted(count, NOUNS[kind])} for TRL, in {(self.folder / kind).shown()}"
            )
        if prompts := sum(file.samples.skipped.get(SAMPLE_NOUNS[PROMPTS], 0) for file in files):
            lines.append(f"{counted(prompts, 'record')} that only format: prompts can take")
        labels = REASONS | {FILTERED: "Dropped by cleaning"}
        for reason, count in sum(
            (Counter(file.left_out) for file in files), Counter[str]()
        ).items():
            lines.append(f"Left out of its files: {counted(count, 'record')}. {labels[reason]}.")
        what = counted(sum(file.conversations for file in files), "valid conversation")
        return Outcome(what, self.folder, lines)


def _first_remarks(task: Task) -> Metadata:
    """Return the first few of a file's warnings and repairs under each rule."""
    rows: list[Row] = []
    shown: Counter[str] = Counter()
    for finding in islice(read_findings(task.cache.checked("findings")), _SEARCHED_FINDINGS):
        if finding.severity != "fault" and shown[finding.rule] < _SHOWN_FOR_EACH_RULE:
            shown[finding.rule] += 1
            rows.append(
                {"line": finding.line or 0, "kind": finding.severity, "message": finding.message}
            )
    return {"first warnings and repairs": Table(rows)} if rows else {}
