"""The asset `<corpus>/tokens`."""

import json
from collections import Counter
from collections.abc import Callable, Sequence

from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.corpus.documents.extraction import unread_fields
from dataprep_assets.corpus.documents.rejects import REJECTS_CHECK
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import with_stored_text
from dataprep_assets.corpus.listing.presets import tags_of
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.entries import CacheEntry, Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import Plan, ProjectWarning, RunContext, Step, Task, summed
from dataprep_assets.project.corpora import CorpusSettings
from dataprep_assets.report.metadata import Metadata, Preview, length_histogram
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.code_layout import MEMBERS, CodeLayout
from dataprep_assets.tokens.engines.exactness import preload
from dataprep_assets.tokens.job import TokenizedFile, TokenizeJob
from dataprep_assets.tokens.sampling import FileEstimate, SampleJob
from dataprep_assets.tokens.source_step import FileContents, SourceStep
from dataprep_assets.tokens.token_file import TokenFile
from dataprep_assets.tokens.tokenizer.markers import require_markers
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_FILES_LOOKED_AT = 10


class Tokens(SourceStep):
    kind = Kind(
        "tokens",
        version=1,
        description="Each input file's token ids, with a table of its documents. A file is "
        "tokenized again only when its content, its text fields or the tokenizer change.",
        upstream=("raw", "trimmed"),
        outputs=("tokens",),
        checks=REJECTS_CHECK,
    )

    def __init__(
        self,
        raw: Raw,
        corpus: CorpusSettings,
        rule: TextRule,
        tokenizer: Callable[[], Tokenizer],
        cleaning: Cleaning | None = None,
        trimmed: Sequence[Step] = (),
    ) -> None:
        super().__init__([raw, *trimmed], raw.layout, "corpora", corpus.max_rejected)
        self.raw, self.corpus, self.rule, self._tokenizer = raw, corpus, rule, tokenizer
        self.cleaning, self.runs_with = cleaning, None if trimmed else raw
        self.code, self.repository = CodeLayout.of(corpus), corpus.repository

    def tokenizer(self) -> Tokenizer:
        return self._tokenizer()

    def contents(self, receipt: Receipt) -> FileContents:
        file = receipt.result_as(TokenizedFile)
        counts = receipt.records, file.empty, file.documents, file.tokens
        return FileContents(file.digest, *counts, file.lengths, receipt.skipped)

    def exact_counts(self, task: Task) -> FileEstimate:
        file = task.result(TokenizedFile)
        return FileEstimate(
            file.documents, file.text_bytes, file.tokens, 0, task.cache.rejected, []
        )

    def estimator(self, precision: float, seed: int) -> SampleJob:
        rule = self.cleaning.kept_only if self.cleaning else self.rule
        return SampleJob(self.tokenizer(), rule, precision, seed)

    def tags(self, key: str) -> tuple[dict[str, str], tuple[str, ...]]:
        return tags_of(self.entry, self.corpus.preset, key)

    def described(self) -> dict[str, object]:
        corpus = self.corpus
        return {
            "preset": corpus.preset,
            "file_fraction": corpus.file_fraction if corpus.file_fraction < 1 else None,
            "text": " or ".join(" + ".join(choice) for choice in self.rule.choices),
            "separator": json.dumps(self.rule.separator, ensure_ascii=False),
            **corpus.how_to_read,
            "repository": corpus.repository and (corpus.repository.field or "folder"),
            "fim": corpus.fim or None,
        }

    def shard_settings(self) -> dict[str, object]:
        return self.corpus.model_dump(include={"preset", "file_fraction"})

    def prepare(self) -> None:
        markers = self.tokenizer().markers
        for setting, needed in self.code.needed_markers.items() if self.code else ():
            require_markers(f"corpora.{self.entry}.{setting}", needed, markers)
        if self.cleaning:
            self.cleaning.prepare()

    def shared_files(self) -> list[Location]:
        return [self.tokenizer().file]

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        vocabulary = self.tokenizer().vocabulary
        return {
            "tokenizer": vocabulary.fingerprint,
            "bos_token": vocabulary.bos,
            "eos_token": vocabulary.eos,
            # Whoever forces the reference engine no longer trusts what the fast one made.
            "engine": "auto" if self.tokenizer().fast else "reference",
            **self.rule.named_values(),
            **(self.code.named_values(self.tokenizer().markers) if self.code else {}),
        }

    def job(self, task: Task, run: RunContext) -> TokenizeJob:
        preload(self.tokenizer(), run.pool)
        return TokenizeJob(self.tokenizer(), with_stored_text(self.rule, task.inputs), self.code)

    def unknown_field(self, tasks: Sequence[Task]) -> str | None:
        """Return a message on a text field that no record has, if another field may be meant."""
        names, files = set(self.corpus.text or ()), []
        for task in tasks if len(names) > 1 else ():
            file = task.result(TokenizedFile)
            records = file.documents + file.empty
            files += [task.file] if records and task.file else []
            if not (names := {name for name in names if file.absent.get(name, 0) >= records}):
                return None
        unread = (unread_fields(file, self.rule, names) for file in files[:_FILES_LOOKED_AT])
        if not (others := next(filter(None, unread), None)):
            return None
        return (
            f'corpora.{self.entry}.text: no record has a value in "{min(names)}". Mend its name, '
            f"or leave it out. The other fields are: {some_of(others, 12)}."
        )

    def token_file(self, task: Task, tokens: int, documents: int) -> TokenFile:
        width = self.tokenizer().vocabulary.dtype.itemsize
        return TokenFile(task.cache.file("tokens"), width, tokens, documents)

    def side_table(self, task: Task) -> CheckedFile | None:
        return task.cache.checked(MEMBERS) if self.repository else None

    def required_outputs(self, entry: CacheEntry) -> Sequence[str]:
        return [*super().required_outputs(entry), *([MEMBERS] if self.repository else [])]

    def metadata(self, task: Task) -> Metadata:
        receipt = task.cache.receipt()
        file = receipt.result_as(TokenizedFile)
        return {
            "path": task.cache.file("tokens"),
            "documents": file.documents,
            "tokens": file.tokens,
            "empty records": file.empty,
            "tokens per second": receipt.per_second(file.tokens),
            "engine": file.engine,
            "first document": Preview(file.sample),
            "document lengths": length_histogram(file.lengths),
            **self.record_counts(task),
        }

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        sums = summed(tasks, {"documents": "documents", "tokens": "tokens"})
        return {**sums, **super().totals(tasks)}

    def warnings(self, plan: Plan) -> list[str]:
        absent: Counter[str] = Counter()
        for task in plan.current:
            absent.update(task.result(TokenizedFile).absent if task.tried else {})
        notes = self.tokenizer().notes if plan.current else ()
        return [
            *super().warnings(plan),
            *(ProjectWarning(f"tokenizer: {note}") for note in notes),
        ] + [
            f'{counted(count, "record")} without "{name}" kept, with the other text fields'
            for name, count in absent.items()
        ]
