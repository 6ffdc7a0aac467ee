"""Estimates whole sources for `estimate` and `build --dry-run`, and stores nothing."""

from collections.abc import Callable, Sequence
from concurrent.futures import Future
from functools import partial

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.plan.survey import Request, survey
from dataprep_assets.errors import DataprepError, explain, placed
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.tokens.estimate.statistics import CorpusSampler, Estimate
from dataprep_assets.tokens.estimate.step import exact_counts
from dataprep_assets.tokens.sampling import SAMPLE_IDS, FileEstimate, FileEstimator
from dataprep_assets.tokens.source_step import SourceStep
from dataprep_assets.tokens.step import Tokens

_CONFIRM_SECONDS = 2


class Estimator:
    """Samples corpora. Its estimates can be read at any time, even after an interruption."""

    def __init__(self, graph: Graph, steps: Sequence[SourceStep], seed: int) -> None:
        self.notes: list[str] = []
        self._steps, self._seed = {step.entry: step for step in steps}, seed
        self._samplers: dict[str, CorpusSampler] = {}
        self._ids: dict[str, list[int]] = {}
        for step in steps:
            step.prepare()
        request = Request([step.name for step in steps])
        plans = survey(graph, request, _CONFIRM_SECONDS) if steps else {}
        for step in steps:
            if failed := [task for task in plans[step.raw].tasks if not task.file]:
                raise DataprepError(f"{step.entry}: {failed[0].reason}")
            self.notes += [f"{step.entry}: {note}" for note in step.raw.warnings(plans[step.raw])]
            # A token file also has the documents that cleaning drops, so its counts are of no use.
            filters = bool(step.cleaning and step.cleaning.can_drop)
            done = {task: exact_counts(task) for task in plans[step].current if not filters}
            files = [task.file for task in plans[step].tasks if task.file and task not in done]
            if any(task.is_bundle for task in plans[step.raw].tasks):
                self.notes.append(f"{step.entry}: each of the files counted is a bundle of many")
            if isinstance(step, Tokens) and step.code and files:
                self.notes.append(f"{step.entry}: markers and paths are not counted")
            if filters:
                self.notes.append(f"{step.entry}: only the documents that cleaning keeps count")
            self._samplers[step.entry] = CorpusSampler(files, done.values(), seed)
            token_files = [
                step.token_file(task, contents.tokens, contents.documents)
                for task in list(done)[:: 1 + len(done) // 8]
                for contents in [step.contents(task.cache.receipt())]
            ]
            self._ids[step.entry] = [
                token
                for file in token_files
                for at in range(0, file.tokens, 1 + file.tokens // 4)
                for token in file.ids(at, min(file.tokens, at + SAMPLE_IDS // 4)).tolist()
            ]

    def run(self, pool: Pool, precision: float, show: Callable[[str, Estimate], None]) -> None:
        """Sample until precise enough. The corpora take turns, so each has an estimate early."""
        busy = list(self._samplers)
        for step in list(self._steps.values())[:1]:
            file = step.tokenizer().file
            pool.require_visible(file.stat, file.parent.url)
        while busy:
            for name in list(busy):
                step = self._steps[name]
                job = step.estimator(precision, self._seed)
                start = partial(_start, pool, job, step.max_rejected)
                ahead = -(-pool.workers // len(busy))
                if self._samplers[name].step(start, ahead, precision):
                    show(name, self._samplers[name].estimate())
                else:
                    busy.remove(name)

    def estimates(self) -> dict[str, Estimate]:
        return {name: sampler.estimate() for name, sampler in self._samplers.items()}

    def ids(self, corpus: str) -> list[int]:
        return self._ids[corpus] + self._samplers[corpus].ids()


def _start(pool: Pool, job: FileEstimator, limit: float, file: InputFile) -> Future[FileEstimate]:
    return pool.submit(partial(_sample, job, limit, file))


def _sample(job: FileEstimator, limit: float, file: InputFile) -> FileEstimate:
    try:
        return job.of_file(file, limit)
    except (DataprepError, OSError) as error:
        raise DataprepError(placed(file.location.shown(), explain(error))) from None
