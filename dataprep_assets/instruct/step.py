"""`<set>/validated`."""

from collections import Counter
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from dataprep_assets.corpus.formats.names import output_stem
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache import Receipt
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.publishing import Publishing
from dataprep_assets.engine.step import State, Task
from dataprep_assets.instruct.examine import Options
from dataprep_assets.instruct.job import ValidateJob
from dataprep_assets.instruct.results import ValidatedFile, read_hashes
from dataprep_assets.instruct.templates.mistral import template_of
from dataprep_assets.project.settings import InstructSettings, TokenizerSettings
from dataprep_assets.report.metadata import Marked, Metadata, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.tokens.resolve import resolve
from dataprep_assets.tokens.spec import Tokenizer
from dataprep_assets.tokens.step import length_histogram


class Validated(Publishing):
    kind = "validated"
    description = (
        "Each file's valid conversations, as JSONL for mistral-finetune and as Parquet with token "
        "ids and loss masks, and a table of its faults, warnings and repairs."
    )
    outputs = ("conversations", "ids", "faults", "findings", "hashes")

    def __init__(self, raw: Raw, settings: InstructSettings, base: str, layout: Layout) -> None:
        folder = layout.root / "instruct" / raw.entry
        super().__init__(raw, layout, "instruct", settings.max_rejected, folder)
        self.patterns = settings.files
        self._settings, self._base, self._tokenizers = settings, base, layout.tokenizers

    @cached_property
    def _job(self) -> ValidateJob:
        given = self._settings
        tokenizer = resolve(TokenizerSettings(name=given.tokenizer), self._base, self._tokenizers)
        options = Options(convert=True, repair=given.repair, seq_len=given.seq_len)
        return ValidateJob(tokenizer, options, tables=True)

    def prepare(self) -> None:
        template_of(self._job.tokenizer)

    def tokenizers(self) -> list[Tokenizer]:
        return [self._job.tokenizer]

    def job(self) -> ValidateJob:
        return self._job

    def settings_version(self) -> str:
        return fingerprint(self.kind, self._job.tokenizer.vocabulary.fingerprint, self._job.options)

    def copies(self, key: str, passed: bool) -> Mapping[str, str]:
        name = output_stem(key)
        data = {f"conversations/{name}.jsonl": "conversations", f"tokens/{name}.parquet": "ids"}
        return (data if passed else {}) | {f"faults/{name}.parquet": "faults"}

    def result_facts(self, item: Task, receipt: Receipt) -> Metadata:
        file = receipt.result_as(ValidatedFile)
        paths = [self.folder / path for path in self.copies(item.partition or "", True)]
        facts: Metadata = {
            "conversations": file.valid,
            "tokens": file.tokens,
            "trained tokens": file.trained_tokens,
            "tokens per second": round(file.tokens / max(receipt.seconds, 1e-6)),
            **dict(zip(("path", "token ids", "faults table"), paths, strict=True)),
            "length percentiles": ", ".join(
                f"{name} {n:,}" for name, n in file.percentiles.items()
            ),
            "first conversation (+ is trained)": Marked(file.preview),
            "conversation lengths": length_histogram(file.lengths),
        }
        if file.findings:
            facts["findings"] = Table([{"rule": r, "records": n} for r, n in file.findings.items()])
        return facts

    def _results(self, items: Sequence[Task]) -> list[ValidatedFile]:
        return [i.receipt().result_as(ValidatedFile) for i in items if i.state is State.CURRENT]

    def warnings(self, items: Sequence[Task]) -> list[str]:
        notes = super().warnings(items)
        if not any(item.tried for item in items):
            return notes
        counts: Counter[str] = Counter()
        for file in self._results(items):
            for finding, count in file.findings.items():
                if not finding.startswith("fault"):
                    counts[finding.removeprefix("repair ")] += count
        current = [item for item in items if item.state is State.CURRENT]
        hashes = [read_hashes(self.shelf.file(item.work, "hashes"))["hash"] for item in current]
        if hashes and (copies := sum(map(len, hashes)) - len(np.unique(np.concatenate(hashes)))):
            found = counted(copies, "conversation")
            notes.append(f"{found} also in another file; `dataprep validate` says where")
        listed = ", ".join(f"{rule} ({count:,})" for rule, count in sorted(counts.items()))
        return [*notes, f"{listed}; see {(self.folder / 'faults').shown()}"] if counts else notes

    def outcome(self, items: Sequence[Task]) -> str | None:
        if not (files := self._results(items)):
            return None
        return (
            f"{counted(sum(file.valid for file in files), 'valid conversation')}, "
            f"{counted(sum(file.tokens for file in files), 'token')}, "
            f"{sum(file.trained_tokens for file in files):,} of them trained\n"
            f"  {self.folder.shown()}"
        )
