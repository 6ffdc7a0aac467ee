"""The asset `<corpus>/leaks_<dataset>`, which drops documents that match an evaluation item."""

from collections.abc import Sequence
from functools import partial

from dataprep_assets.corpus.documents.drop_step import DropStep, FindDrops
from dataprep_assets.decontaminate.contamination import CONTAMINATED, columns, find_contaminated
from dataprep_assets.decontaminate.evaluations import Indexed
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import DropSpec, Kind
from dataprep_assets.engine.model.task import Task


class Contamination(DropStep):
    kind = Kind(
        "leaks",
        version=2,
        description="Each file's documents that share a run of words with an evaluation item.",
        upstream=("raw", "text", "evaluations"),
        outputs=("leaks",),
        drops=DropSpec(
            {CONTAMINATED: "Matched an evaluation item"},
            "contaminated.jsonl",
            columns,
            "decontaminate",
        ),
    )
    one_step_at_a_time = True

    @property
    def name(self) -> str:
        return f"{super().name}_{self.group}"

    @property
    def group(self) -> str:
        """Return the dataset. Drawn in the corpus, the step would make that look like an output."""
        return self.upstream[-1].entry

    def finder_settings(self, shared: Sequence[Task]) -> NamedValues:
        return {"evaluations": shared[0].result(Indexed).digest}

    def finder(self, task: Task) -> FindDrops:
        index = task.inputs[-1].cache.file("runs")
        return partial(find_contaminated, index, task.settings["evaluations"])
