"""The base of the steps that encode an instruct set's records for datasets."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.corpus.documents.rejects import first_rejects
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.passes.jobs import FileJob
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import RunContext, Task
from dataprep_assets.instruct.conversation_text import PROMPTS
from dataprep_assets.instruct.estimate import SampleEstimator
from dataprep_assets.instruct.findings import ADVICE
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.instruct.validate.examine import ValidationOptions
from dataprep_assets.instruct.validate.samples import SAMPLES, TOKENS, SampleFile
from dataprep_assets.project.instruct import InstructSettings
from dataprep_assets.report.metadata import Metadata, Row, Table
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.sampling import FileEstimate
from dataprep_assets.tokens.source_step import FileContents, SourceStep
from dataprep_assets.tokens.token_file import TRAINED, TokenFile
from dataprep_assets.tokens.tokenizer.spec import Tokenizer


@dataclass(frozen=True)
class InstructSet:
    """What an instruct set's steps share."""

    raw: Raw
    config: InstructSettings
    model: Callable[[], ChatModel]
    rule: TextRule
    cleaning: Cleaning | None
    formats: Sequence[str]
    """The formats of the datasets that take it."""


class InstructSource(SourceStep):
    format = "parquet"
    """The format of the datasets that take its documents."""

    def __init__(self, instruct: InstructSet) -> None:
        raw, config = instruct.raw, instruct.config
        super().__init__([raw], raw.layout, "instruct", config.max_rejected)
        self.raw, self.config, self.model = raw, config, instruct.model
        self.rule, self.cleaning, self.runs_with = instruct.rule, instruct.cleaning, raw
        self.cleaned_by = self.rule if self.cleaning else None
        chosen = config.model_dump(include={"repair", "seq_len", "marks", "columns"})
        self.options = ValidationOptions(
            convert=True,
            prompts=PROMPTS in instruct.formats,
            only_prompts=list(instruct.formats) == [PROMPTS],
            **chosen,
        )

    @abstractmethod
    def sample_file(self, receipt: Receipt) -> SampleFile: ...

    @abstractmethod
    def sample_job(self) -> FileJob[Any]:
        """Return the job for any file. Each block that it converts has a SampleBatch `samples`."""

    def exact_counts(self, task: Task) -> FileEstimate:
        file = self.sample_file(task.cache.receipt())
        return FileEstimate(file.rows, 0, file.tokens, 0, task.cache.rejected, [])

    def estimator(self, precision: float, seed: int) -> SampleEstimator:
        kept_only = self.cleaning.kept_only if self.cleaning else None
        return SampleEstimator(self.sample_job(), kept_only, seed)

    def job(self, task: Task, run: RunContext) -> FileJob[Any]:
        return self.sample_job()

    def tokenizer(self) -> Tokenizer:
        return self.model().tokenizer

    def prepare(self) -> None:
        template_of(self.model())
        if self.cleaning:
            self.cleaning.prepare()

    def shared_files(self) -> list[Location]:
        tokenizers = self.tokenizer(), self.model().original, self.model().passed_over
        return [tokenizer.file for tokenizer in tokenizers if tokenizer]

    def encoding_values(self) -> NamedValues:
        """Return all that the token file depends on."""
        own = {"repair": self.config.repair, "_is_cleaned": bool(self.cleaning)}
        own["records without an answer"] = self.options.prompts
        own["records with an unclear mark"] = self.options.only_prompts
        return {**self.model().named_values(), **self.rule.named_values(), **own}

    def difference_from(self, other: SourceStep) -> str | None:
        assert isinstance(other, InstructSource)
        ours, theirs = self.model().named_values(), other.model().named_values()
        if self.tokenizer().vocabulary != other.tokenizer().vocabulary:
            return "tokenizers"
        return (
            "chat templates" if ours.get("chat_template") != theirs.get("chat_template") else None
        )

    def token_file(self, task: Task, tokens: int, documents: int) -> TokenFile:
        return TokenFile(task.cache.file(TOKENS), TRAINED.itemsize, tokens, documents)

    def side_table(self, task: Task) -> CheckedFile:
        return task.cache.checked(SAMPLES)

    def contents(self, receipt: Receipt) -> FileContents:
        file = self.sample_file(receipt)
        counts = receipt.rejected + file.records, 0, file.rows, file.tokens
        return FileContents(
            file.digest, *counts, file.lengths, file.skipped, file.rows - file.records
        )

    def tags(self, key: str) -> tuple[dict[str, str], tuple[str, ...]]:
        return {"corpus": self.entry}, ()

    def described(self) -> dict[str, object]:
        own = self.model().named_values() | {"tokenizer": self.model().shown_name}
        own |= self.config.model_dump(include={"repair", "train_on_chosen", "marks", "columns"})
        return {name: value or None for name, value in own.items()}

    def bad_records(self, task: Task) -> Metadata:
        file = file_name(task.partition or "")
        rows: list[Row] = [
            {
                "file": file,
                "line": reject.line,
                "reason": reject.reason,
                "advice": ADVICE.get(reject.rule or "not_json", ""),
            }
            for reject in first_rejects(task.cache)
        ]
        return {"first faults": Table(rows)} if rows else {}
