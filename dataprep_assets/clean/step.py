"""The asset `<corpus>/leaks_<dataset>`."""

from collections.abc import Sequence

from dataprep_assets.clean.contamination import Searched, SearchJob
from dataprep_assets.clean.evaluations import Indexed
from dataprep_assets.clean.evaluations_step import Evaluations
from dataprep_assets.corpus.record_step import RecordStep
from dataprep_assets.corpus.step import Raw
from dataprep_assets.corpus.text import TextRule
from dataprep_assets.engine.keys import NamedValues
from dataprep_assets.engine.kind import Kind
from dataprep_assets.engine.step import RunContext
from dataprep_assets.engine.task import Task
from dataprep_assets.report.metadata import Metadata, Table


class Contamination(RecordStep):
    kind = Kind(
        "leaks",
        version=1,
        description="Each file's documents that share a run of words with an evaluation item.",
        upstream=("raw", "evaluations"),
        outputs=("leaks",),
    )

    def __init__(self, raw: Raw, rule: TextRule, evaluations: Evaluations) -> None:
        super().__init__(raw.entry, [raw, evaluations], raw.layout)
        self._rule, self._dataset = rule, evaluations.entry

    @property
    def name(self) -> str:
        return f"{super().name}_{self._dataset}"

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {"evaluations": shared[0].result(Indexed).digest, **self._rule.named_values()}

    def job(self, task: Task, run: RunContext) -> SearchJob:
        index = task.inputs[-1].cache.file("runs")
        return SearchJob(index, task.settings["evaluations"], self._rule)

    def metadata(self, task: Task) -> Metadata:
        found = task.result(Searched)
        rows: list[dict[str, str | int]] = [
            {"line": one.line, "item": f"{one.item.file}:{one.item.line}", "match": one.match}
            for one in found.first
        ]
        shown: Metadata = {"path": task.cache.file("leaks"), "leaks": found.leaks}
        return shown | ({"first leaks": Table(rows)} if rows else {})
