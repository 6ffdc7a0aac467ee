"""`<dataset>/evaluations` and `<corpus>/leaks_<dataset>`."""

from collections.abc import Sequence
from functools import partial

from dataprep_assets.clean.contamination import Searched, SearchJob
from dataprep_assets.clean.evaluations import Indexed, index_evaluations, list_evaluations
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache import Receipt
from dataprep_assets.engine.fan_in import FanIn
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.per_file import BesideTokens
from dataprep_assets.engine.step import Known, RunContext, State, Task
from dataprep_assets.project.datasets import EvaluationSettings
from dataprep_assets.report.metadata import Metadata, Table
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.inputs import InputFile, Listing
from dataprep_assets.tokens.step import Tokens


class Evaluations(FanIn):
    kind = "evaluations"
    reads_files = True
    description = "The runs of words in the evaluation files, which the dataset must not hold."

    def __init__(
        self, entry: str, sets: Sequence[EvaluationSettings], base: str, layout: Layout
    ) -> None:
        super().__init__(entry, [], layout.shelf(self.kind))
        self._sets, self._base, self._layout = sets, base, layout
        self._files: list[list[InputFile]] = []
        self._skipped: list[str] = []

    def settings_version(self) -> str:
        versions = []
        listings = list_evaluations(self._sets, self._base, self._layout.root)
        self._files = [listing.files for listing in listings]
        self._skipped = [file.name for listing in listings for file in listing.skipped]
        self.changed = max(file.stat.changed for files in self._files for file in files)
        for number, (given, files) in enumerate(zip(self._sets, self._files, strict=True)):
            raw = Raw(
                f"{self.entry}.evaluations{number}", partial(Listing, files, []), self._layout
            )
            contents = [(item.partition, item.version) for item in raw.versions()]
            versions.append((given.text, given.words, given.shortest, contents))
        return fingerprint(versions)

    def defect(self, item: Task) -> str | None:
        return None if "runs" in item.marks.suffixes else "its index is missing"

    def make(self, inputs: Sequence[Task], run: RunContext, work: str) -> Indexed:
        target = self.shelf.file(work, "runs")
        sets = list(zip(self._sets, self._files, strict=True))
        return run.pool.submit(partial(index_evaluations, sets, target)).result()

    def facts(self, item: Task) -> Metadata:
        found = item.receipt().result_as(Indexed)
        return {"items": found.items, "too short": found.too_short, "runs of words": found.runs}

    def warnings(self, items: Sequence[Task]) -> list[str]:
        if items[0].state is not State.CURRENT:
            return []
        found = items[0].receipt().result_as(Indexed)
        least = " or ".join(sorted({str(one.shortest) for one in self._sets}))
        short = f"{found.too_short:,} of {counted(found.items, 'evaluation item')}"
        note = f"not searched for: {short}, with fewer than {least} words (min_words)"
        skipped = f"skipped among the evaluation files: {some_of(self._skipped)}"
        return [note] * bool(found.too_short) + [skipped] * bool(self._skipped)


class Leaks(BesideTokens):
    kind = "leaks"
    outputs = ("leaks",)
    description = "Each file's documents that share a run of words with an evaluation item."
    _job: SearchJob

    def __init__(self, tokens: Tokens, evaluations: Evaluations, layout: Layout) -> None:
        (raw,) = tokens.upstream
        assert isinstance(raw, Raw)
        super().__init__(raw, layout)
        self.upstream = [raw, evaluations]
        self._rule = tokens.rule

    @property
    def name(self) -> str:
        return f"{self.entry}/{self.kind}_{self.upstream[1].entry}"

    def survey(self, known: Known) -> list[Task]:
        (index,) = known[self.upstream[1]]
        if index.state is not State.CURRENT:
            return self._held_by(index, known)
        digest = index.receipt().result_as(Indexed).digest
        self._job = SearchJob(index.step.shelf.file(index.work, "runs"), digest, self._rule)
        return super().survey(known)

    def job(self) -> SearchJob:
        return self._job

    def settings_version(self) -> str:
        return fingerprint(self.kind, self._job.digest, self._rule)

    def result_facts(self, item: Task, receipt: Receipt) -> Metadata:
        found = receipt.result_as(Searched)
        rows: list[dict[str, str | int]] = [
            {"line": one.line, "item": f"{one.item.file}:{one.item.line}", "match": one.match}
            for one in found.first
        ]
        facts: Metadata = {"first leaks": Table(rows)} if rows else {}
        return {"leaks": found.leaks, **facts}
