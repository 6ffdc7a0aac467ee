"""`<corpus>/token_estimate`."""

from dataclasses import replace

from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache import Receipt
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.per_file import BesideTokens
from dataprep_assets.engine.step import Known, State, Task
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.tokens.estimate import Estimate, known
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.sampling import FileEstimate, SampleJob
from dataprep_assets.tokens.step import Tokens


class TokenEstimate(BesideTokens):
    kind = "token_estimate"
    outputs = ()
    description = (
        "Each file's documents, bytes and tokens. The tokens are estimated from a sample, with a "
        "95% interval, until the file is tokenized. Then they are exact."
    )

    def __init__(self, raw: Raw, tokens: Tokens, layout: Layout) -> None:
        super().__init__(raw, layout)
        self.tokens = tokens
        # It does not need the tokens, but a run that makes both need not sample.
        self.depth = tokens.depth + 1
        self._exact: dict[str | None, Task] = {}

    def prepare(self) -> None:
        self.tokens.prepare()

    def job(self) -> SampleJob:
        job = self.tokens.job()
        return SampleJob(job.tokenizer, job.rule)

    def settings_version(self) -> str:
        return fingerprint(self.kind, self.tokens.settings_version())

    def survey(self, known: Known) -> list[Task]:
        coming = self.tokens in known
        counted = known[self.tokens] if coming else self.tokens.survey(known)
        self._exact = {item.partition: item for item in counted if item.state is State.CURRENT}
        items = []
        for item, tokens in zip(super().survey(known), counted, strict=True):
            if tokens.state is State.CURRENT:
                item = replace(
                    item, state=State.CURRENT, reason="", version=tokens.version, tried=tokens.tried
                )
            elif coming and item.work and item.state is not State.CURRENT:
                state = State.BLOCKED if tokens.failed else State.WAITING
                reason = f"{'needs' if tokens.failed else 'waits for'} {self.tokens.name}"
                item = replace(item, state=state, reason=reason)
            items.append(item)
        return items

    def estimate(self, item: Task) -> Estimate:
        """Of a current item."""
        if not (tokens := self._exact.get(item.partition)):
            return known(item.receipt().result_as(FileEstimate), tokenized=False)
        receipt = tokens.receipt()
        file = receipt.result_as(TokenizedFile)
        counts = FileEstimate(file.documents, file.text_bytes, file.tokens, 0, receipt.rejected, [])
        return known(counts, tokenized=True)

    def facts(self, item: Task) -> Metadata:
        found = self.estimate(item)
        return {
            "documents": round(found.documents),
            "bytes": round(found.text_bytes),
            "tokens": round(found.tokens),
            "low": round(found.tokens - found.margin),
            "high": round(found.tokens + found.margin),
            "exact": found.exact,
            "rejects": found.rejected,
        }

    def result_facts(self, item: Task, receipt: Receipt) -> Metadata:
        return self.facts(item)
