"""The asset `<corpus>/minhash`."""

from collections.abc import Sequence
from dataclasses import replace

from dataprep_assets.clean.extra import require_extra, version_of
from dataprep_assets.clean.rewrite.rewriter import Rewriter
from dataprep_assets.clean.sample_check import check_kernels
from dataprep_assets.clean.signals.cleaning import Cleaning
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.step import Raw
from dataprep_assets.dedup.signatures import SUFFIX, SignatureJob
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import RunContext, Task, summed
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.project.datasets import NearSettings
from dataprep_assets.report.metadata import Metadata

_SETTING = "dedup: near"


class MinHash(RecordStep):
    kind = Kind(
        "minhash",
        version=2,
        description="The bands of each document's MinHash signature, for near-dedup. A new file "
        "hashes only itself.",
        upstream=("raw",),
        outputs=(SUFFIX,),
    )

    def __init__(
        self,
        raw: Raw,
        rule: TextRule,
        cleaning: Cleaning | None,
        near: NearSettings,
    ) -> None:
        super().__init__(raw.entry, [raw], raw.layout)
        self._rule, self._near = replace(rule, transform=None), near
        self.runs_with = None if rule.takes_whole_records else raw
        self._clean = cleaning.settings if cleaning else CleanSettings()
        self._rewriter = cleaning.rewriter if cleaning else Rewriter()

    @property
    def name(self) -> str:
        near = self._near
        own = "" if near == NearSettings() else f"_{near.ngram}_{near.bands}_{near.rows}"
        return super().name + own

    def prepare(self) -> None:
        require_extra(_SETTING)

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        # As in FineWeb, documents are compared before PII replacement makes them more alike.
        return {
            **self._rule.named_values(),
            **replace(self._rewriter, pii=None).named_values(),
            **self._near.model_dump(),
            "spaCy": version_of("spacy", _SETTING),
        }

    def job(self, task: Task, run: RunContext) -> SignatureJob:
        check_kernels(task, run, self._rule, self._clean)
        return SignatureJob(self._rule, self._rewriter, self._near)

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        return {**summed(tasks, {"signatures": "documents"})}
