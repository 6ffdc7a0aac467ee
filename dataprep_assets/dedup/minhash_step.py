"""The asset `<corpus>/minhash`."""

from collections.abc import Callable, Sequence
from dataclasses import replace

from dataprep_assets.clean.compiling import compile_kernels, sign_and_compare
from dataprep_assets.clean.extra import require_extra
from dataprep_assets.clean.rewrite.rewriter import Rewriter
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.documents.text_step import with_stored_text
from dataprep_assets.corpus.step import Raw
from dataprep_assets.dedup.signatures import SHINGLES, SUFFIX, SignatureJob
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import RunContext, Step, Task, summed
from dataprep_assets.project.datasets import NearSettings
from dataprep_assets.report.metadata import Metadata

_SETTING = "dedup: near"


class MinHash(RecordStep):
    kind = Kind(
        "minhash",
        version=3,
        description="Each document's MinHash bands, which propose near-duplicates, and its word "
        "n-grams, by which they are checked. A new file hashes only itself.",
        upstream=("raw", "trimmed"),
        outputs=(SUFFIX, SHINGLES),
    )

    def __init__(
        self,
        raw: Raw,
        rule: TextRule,
        cleaning: Cleaning | None,
        near: NearSettings,
        trimmed: Sequence[Step] = (),
        suffix: str = "",
    ) -> None:
        """Set up the step. The suffix tells an instruct set's assets for each format apart."""
        super().__init__(raw.entry, [raw, *trimmed], raw.layout)
        self._rule, self._near, self._suffix = replace(rule, transform=None), near, suffix
        self.runs_with = None if rule.takes_whole_records or trimmed else raw
        self._rewriter = cleaning.rewriter if cleaning and not trimmed else Rewriter()

    @property
    def name(self) -> str:
        near = self._near
        is_usual = near.model_dump() == NearSettings().model_dump()
        own = "" if is_usual else f"_{near.ngram}_{near.bands}_{near.rows}"
        return super().name + self._suffix + own

    def prepare(self) -> None:
        require_extra(_SETTING)

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        # As in FineWeb, documents are compared before stand-ins make them more alike.
        return {
            **self._rule.named_values(),
            **replace(self._rewriter, pii=None, secrets=None).named_values(),
            **self._near.model_dump(exclude={"min_overlap"}),
        }

    def first_calls(self) -> Sequence[Callable[[], object]]:
        return [sign_and_compare]

    def job(self, task: Task, run: RunContext) -> SignatureJob:
        compile_kernels(task, run)
        return SignatureJob(with_stored_text(self._rule, task.inputs), self._rewriter, self._near)

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {**summed(tasks, {"signatures": "documents"})}
