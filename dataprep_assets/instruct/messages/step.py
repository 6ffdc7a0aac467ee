"""The assets `<set>/pairs`, `<set>/labelled` and `<set>/prompts`."""

from collections.abc import Sequence

from dataprep_assets.corpus.documents.rejects import REJECTS_CHECK
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import DropSpec, Kind
from dataprep_assets.engine.model.step import Plan, Task, receipts_of
from dataprep_assets.instruct.conversation_text import PROMPTS
from dataprep_assets.instruct.messages.job import ROWS, TOOLS, VARIABLES, MessageFile, MessageJob
from dataprep_assets.instruct.source_step import InstructSet, InstructSource
from dataprep_assets.instruct.validate.examine import (
    CONTROL_TOKEN_TEXT,
    EMPTY_ANSWER,
    EMPTY_PROMPT,
    EQUAL_ANSWERS,
    REASONS,
)
from dataprep_assets.instruct.validate.samples import SAMPLE_OUTPUTS, SampleFile
from dataprep_assets.project.datasets import SAMPLE_NOUNS
from dataprep_assets.report.metadata import Metadata, Table, length_histogram
from dataprep_assets.tokens.source_step import SourceStep


class Messages(InstructSource):
    kind = Kind(
        "messages",
        version=1,
        description="Each file's pairs, labelled answers or prompts in TRL's columns, with their "
        "lengths under the model's template.",
        upstream=("raw",),
        outputs=(*SAMPLE_OUTPUTS, ROWS),
        drops=DropSpec(
            {
                r: REASONS[r]
                for r in (EMPTY_PROMPT, EMPTY_ANSWER, EQUAL_ANSWERS, CONTROL_TOKEN_TEXT)
            },
            setting="the checks of each record",
        ),
        checks=REJECTS_CHECK,
    )

    def __init__(self, instruct: InstructSet, format: str) -> None:
        self.format = format
        super().__init__(instruct)

    @property
    def name(self) -> str:
        return f"{self.entry}/{self.format}"

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {**self.encoding_values(), "format": self.format}

    def sample_job(self) -> MessageJob:
        return MessageJob(self.model(), self.options, self.format, self.cleaned_by)

    def sample_file(self, receipt: Receipt) -> SampleFile:
        return receipt.result_as(MessageFile).samples

    def difference_from(self, other: SourceStep) -> str | None:
        assert isinstance(other, Messages)
        # GRPOTrainer takes one set of variables for all prompts.
        if self.format == PROMPTS and self.config.template_args != other.config.template_args:
            return "template_args"
        return super().difference_from(other)

    def warnings(self, plan: Plan) -> list[str]:
        notes = super().warnings(plan)
        files = [task.result(MessageFile) for task in plan.current if self.format == PROMPTS]
        if any(TOOLS in file.uses for file in files):
            notes.append(
                "some prompts declare tools. GRPOTrainer does not read that column, so give it "
                "the same tools as functions"
            )
        if not self.config.template_args and any(VARIABLES in file.uses for file in files):
            notes.append(f"GRPOTrainer does not read the {VARIABLES} that some prompts have")
        return notes

    def metadata(self, task: Task) -> Metadata:
        file = self.sample_file(task.cache.receipt())
        shown = self.totals([task]) | {"lengths": length_histogram(file.lengths)}
        others = {REASONS[reason]: count for reason, count in file.dropped.items()}
        others |= {f"Skipped: {noun}s": count for noun, count in file.skipped.items()}
        if others:
            shown["left out"] = Table([{"reason": r, "records": n} for r, n in others.items()])
        return shown | self.record_counts(task)

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        files = list(map(self.sample_file, receipts_of(tasks)))
        rows, tokens = sum(file.rows for file in files), sum(file.tokens for file in files)
        return {f"{SAMPLE_NOUNS[self.format]}s": rows, "tokens": tokens, **super().totals(tasks)}
