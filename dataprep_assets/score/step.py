"""The asset `<corpus>/scores_<scorer>`, and reading its files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dataprep_assets.clean.signals.kept_text import KeptText
from dataprep_assets.compute.pool import GPU_WORKERS
from dataprep_assets.corpus.documents.record_step import RecordStep
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import Plan, RunContext, Task, receipts_of
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.score.functions import ScoreFunction, TransformerFunction
from dataprep_assets.score.job import SCORE, SUFFIX, ScoredFile, ScoreJob, merged_scores
from dataprep_assets.score.scorer_step import PreparedScorer, Scorer
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.columns import (
    ColumnFile,
    Lines,
    to_arrow,
    to_numpy,
)

QUANTILES = (0, 0.1, 0.5, 0.9, 1)
_CPU_RECORDS = 64
"""A transformer needs minutes for a megabyte on a CPU, so workers share a file in small blocks."""


class Scores(RecordStep):
    kind = Kind(
        "scores",
        version=1,
        description="One scorer's number for each document that cleaning keeps. A changed cutoff "
        "reads these, and no text.",
        upstream=("raw", "text", "trimmed", "signals", "scorer"),
        outputs=(SUFFIX,),
    )
    one_step_at_a_time = True

    def __init__(self, text: KeptText, scorer: Scorer) -> None:
        super().__init__(text.raw.entry, [*text.steps, scorer], text.raw.layout)
        self._text, self.scorer = text, scorer

    @property
    def name(self) -> str:
        return f"{super().name}_{self.scorer.entry}"

    def own_files(self) -> Sequence[Plan]:
        return self._text.own_files()

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        digest, label = shared[0].result(PreparedScorer).digest, self.scorer.config.label
        return {"scorer": digest[:16], "label": label, **self._text.named_values()}

    def keyed_inputs(self, task: Task) -> Sequence[Task]:
        return self._text.keyed_inputs(task)

    def _function(self, task: Task, run: RunContext) -> tuple[ScoreFunction, bool]:
        """Return the scorer's function, and whether it runs on a GPU."""

        def find() -> tuple[ScoreFunction, bool]:
            function, pool = self.scorer.function(task.inputs[-1]), run.pool.for_entropies()
            is_transformer = isinstance(function, TransformerFunction)
            return function, is_transformer and pool.submit(TransformerFunction.has_gpu).result()

        return run.once(self.scorer, find)

    def job(self, task: Task, run: RunContext) -> ScoreJob:
        function, on_gpu = self._function(task, run)
        is_slow = isinstance(function, TransformerFunction) and not on_gpu
        rule = self._text.rule_of(task.inputs)
        return ScoreJob(rule, function, self.scorer.entry, _CPU_RECORDS * is_slow)

    def make(self, task: Task, run: RunContext) -> Receipt:
        function, on_gpu = self._function(task, run)
        pool = run.pool.for_entropies() if isinstance(function, TransformerFunction) else run.pool
        return super().make(task, replace(run, pool=pool.narrowed(GPU_WORKERS) if on_gpu else pool))

    def warnings(self, plan: Plan) -> list[str]:
        scored, name = receipts_of([t for t in plan.current if t.tried]), self.scorer.entry
        is_hidden = any(receipt.result_as(ScoredFile).hides_field for receipt in scored)
        return (
            [f'in SQL, {name} is the scorer, and not the records\' "{name}"'] if is_hidden else []
        )

    def metadata(self, task: Task) -> Metadata:
        return {"path": task.cache.file(SUFFIX), **self.totals([task])}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        whole = merged_scores([own.result_as(ScoredFile) for own in receipts_of(tasks)], QUANTILES)
        names = ("lowest", "about a tenth below", "median, about", "about a tenth above", "highest")
        return {"documents": whole.documents, **dict(zip(names, whole.quantiles, strict=False))}


@dataclass(frozen=True)
class ScoreFile:
    table: ColumnFile

    def checked(self) -> "ScoreFile":
        return ScoreFile(self.table.checked())

    def column(self, lines: Lines) -> Any:
        """Return these documents' scores as an Arrow array, with null for those without one."""
        scores = np.full(len(lines), np.nan)
        for places, run in self.table.runs(lines):
            scores[places] = to_numpy(run[SCORE])
        return to_arrow(scores)


def _results(tasks: Sequence[Task]) -> Iterator[tuple[Task, str, Receipt]]:
    own = [(task, task.step) for task in dict.fromkeys(tasks) if isinstance(task.step, Scores)]
    for (task, step), receipt in zip(own, receipts_of([task for task, _ in own]), strict=True):
        yield task, step.scorer.entry, receipt


def score_files(tasks: Sequence[Task]) -> dict[tuple[str, str | None], dict[str, ScoreFile]]:
    """Open the results of those tasks that hold scores, by corpus and partition, and by scorer."""
    files = defaultdict[tuple[str, str | None], dict[str, ScoreFile]](dict)
    for task, scorer, receipt in _results(tasks):
        file = CheckedFile(task.cache.file(SUFFIX), receipt.outputs[SUFFIX])
        files[task.step.entry, task.partition][scorer] = ScoreFile(ColumnFile(file))
    return files


@dataclass(frozen=True)
class ScoreSummary:
    scorer: str
    corpus: str
    documents: int
    quantiles: list[float]
    """The scores at QUANTILES."""


def score_summaries(tasks: Sequence[Task]) -> list[ScoreSummary]:
    files = defaultdict[tuple[str, str], list[ScoredFile]](list)
    for task, scorer, receipt in _results(tasks):
        files[scorer, task.step.entry].append(receipt.result_as(ScoredFile))
    wholes = {names: merged_scores(scored, QUANTILES) for names, scored in files.items()}
    return [
        ScoreSummary(*names, whole.documents, whole.quantiles) for names, whole in wholes.items()
    ]
