"""The asset `<dataset>/evaluations`, which indexes the n-grams of the evaluation files."""

from collections.abc import Mapping, Sequence
from functools import partial

from dataprep_assets.decontaminate.evaluations import Indexed, index_evaluations, list_evaluations
from dataprep_assets.decontaminate.item_runs import SHORTEST_LINE
from dataprep_assets.engine.cache.keys import NamedValues, format_values
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Plan, RunContext, Task
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.project.datasets import EvaluationSettings
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.location import short_names


class Evaluations(FanInStep):
    kind = Kind(
        "evaluations",
        version=3,
        description="The runs of words in the evaluation files, which the dataset must not hold.",
        outputs=("runs",),
    )
    has_own_files = True

    def __init__(
        self, entry: str, sets: Sequence[EvaluationSettings], base: str, layout: Layout
    ) -> None:
        super().__init__(entry, [], layout)
        self._sets, self._base = sets, base

    def own_files(self) -> Mapping[str, Listing]:
        listings = list_evaluations(self._sets, self._base, self.layout.root)
        return {f"{self.entry}.evaluations{n}": listing for n, listing in enumerate(listings)}

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        sets = [
            {"text": config.text, "words": config.words, "min_words": config.shortest}
            | {"files": {task.partition: task.data_version for task in hashes.tasks}}
            for config, hashes in zip(self._sets, own_files, strict=True)
        ]
        formats = {
            task.partition: format_values(task.file.format)
            for hashes in own_files
            for task in hashes.tasks
            if task.file and task.file.format.container not in ("json", "parquet", "arrow")
        }
        return {"decontaminate": sets, "formats of the evaluation files": formats or None}

    def make(self, task: Task, run: RunContext) -> Indexed:
        sets = list(zip(self._sets, (plan.listing.files for plan in task.own_files), strict=True))
        return run.pool.submit(partial(index_evaluations, sets, task.cache.file("runs"))).result()

    def metadata(self, task: Task) -> Metadata:
        indexed = task.result(Indexed)
        return {
            "items": indexed.items,
            "too short": indexed.too_short,
            "runs of words": indexed.runs,
        }

    def card_rows(self, task: Task) -> Mapping[str, object]:
        indexed = task.result(Indexed)
        names = some_of(list(map(file_name, indexed.files)), 30)
        files = f"{counted(indexed.items, 'item')} of {names}"
        return {
            "decontaminate": [
                {"text": config.text or "text", "words": config.words, "min_words": config.shortest}
                for config in self._sets
            ],
            "evaluations": f"{files}, fingerprint {indexed.digest[:16]}",
        }

    def warnings(self, plan: Plan) -> list[str]:
        notes = []
        for task in plan.current:
            if (indexed := task.result(Indexed)).too_short:
                short = f"{indexed.too_short:,} of {counted(indexed.items, 'evaluation item')}"
                notes.append(
                    f"not searched for: {short}, with fewer than {SHORTEST_LINE} words, "
                    "with next to no letters, or with the text of many records"
                )
            if skipped := [file for hashes in task.own_files for file in hashes.listing.skipped]:
                notes.append(f"skipped among the evaluation files: {some_of(short_names(skipped))}")
        return notes
