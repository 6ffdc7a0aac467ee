"""The asset `<corpus>/token_estimate`."""

import operator
from collections.abc import Sequence
from functools import reduce

from msgspec import structs

from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import FilePlanner, Plans, RunContext, Task
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.reads import read_each
from dataprep_assets.tokens.estimate.statistics import Estimate, estimate_of_file
from dataprep_assets.tokens.sampling import FileEstimate, SampleJob
from dataprep_assets.tokens.source_step import SourceStep
from dataprep_assets.tokens.step import Tokens

_BEFORE_FILTERS = "The cleaned text, before filters drop any. A mixture shows what they keep."


class TokenEstimate(RecordStep):
    kind = Kind(
        "token_estimate",
        version=1,
        description="Each file's documents, bytes and tokens. The tokens are estimated from a "
        "sample, with a 95% interval, until the file is tokenized. Then they are exact.",
        upstream=("raw",),
    )

    def __init__(self, tokens: Tokens) -> None:
        super().__init__(tokens.entry, [tokens.raw], tokens.layout)
        # A run that tokenizes a file need not sample it.
        self.tokens, self.after = tokens, [tokens]

    def prepare(self) -> None:
        self.tokens.prepare()

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return self.tokens.settings(shared)

    def file_planner(self, shared: Sequence[Task], plans: Plans) -> FilePlanner:
        plan_sample = super().file_planner(shared, plans)
        plan_tokens = None if self.tokens in plans else self.tokens.file_planner(shared, plans)

        def plan_file(inputs: Sequence[Task]) -> Task:
            tokens = plan_tokens(inputs) if plan_tokens else inputs[1]
            task = structs.replace(plan_sample(inputs), inputs=(inputs[0], tokens))
            if tokens.current:
                return structs.replace(task.as_current(tokens.data_version), tried=tokens.tried)
            return (
                task.as_waiting_or_blocked()
                if not plan_tokens and task.cache_entry and not task.current
                else task
            )

        return plan_file

    def job(self, task: Task, run: RunContext) -> SampleJob:
        return SampleJob(self.tokens.tokenizer(), self.tokens.rule)

    def metadata(self, task: Task) -> Metadata:
        return self.totals([task])

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        estimate = reduce(operator.add, read_each(_estimate_of, tasks))
        cleaning = self.tokens.cleaning
        return {
            "documents": round(estimate.documents),
            "bytes": round(estimate.text_bytes),
            "tokens": round(estimate.tokens),
            "low": round(estimate.tokens - estimate.margin),
            "high": round(estimate.tokens + estimate.margin),
            "exact": estimate.exact,
            "rejects": estimate.rejected,
        } | ({"counts": _BEFORE_FILTERS} if cleaning and cleaning.can_drop else {})


def _estimate_of(task: Task) -> Estimate:
    tokens = task.inputs[1]
    return (
        exact_counts(tokens)
        if tokens.current
        else estimate_of_file(task.result(FileEstimate), False)
    )


def exact_counts(tokens: Task) -> Estimate:
    """Return the counts of a file that has been tokenized."""
    assert isinstance(tokens.step, SourceStep)
    return estimate_of_file(tokens.step.exact_counts(tokens), tokenized=True)
