"""The base of the per-file steps that read the records of their files."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError
from functools import partial
from typing import Any

from dataprep_assets.corpus.passes.jobs import FileConversion, FileJob
from dataprep_assets.corpus.passes.runner import convert
from dataprep_assets.corpus.passes.shared_pass import Outcome, SharedPass
from dataprep_assets.engine.cache.entries import Receipt
from dataprep_assets.engine.model.step import RunContext, Task
from dataprep_assets.engine.plan.per_file import PerFileStep
from dataprep_assets.errors import DamagedError, FatalError
from dataprep_assets.storage.inputs import InputFile


class RecordStep(PerFileStep):
    """Steps that set `runs_with` to their corpus's `raw` step share one pass over each file."""

    @abstractmethod
    def job(self, task: Task, run: RunContext) -> FileJob[Any]:
        """Return what the workers do with the records of a task's file."""

    def first_calls(self) -> Sequence[Callable[[], object]]:
        """Return small calls that together use the compiled code that the step's job needs."""
        return ()

    def can_share_pass(self, file: InputFile) -> bool:
        return True

    def make(self, task: Task, run: RunContext) -> Receipt:
        assert task.file
        sharing = [other for other in run.together if _needs_shared_pass(other)]
        if task not in sharing or len(sharing) == 1:
            conversion = FileConversion(self.job(task, run), task.file, task.cache)
            return convert(conversion, run.pool, run.scratch / self.name, run.advance, run.share)
        keys = tuple(other.cache.file("") for other in sharing)
        outcome = run.once(keys, partial(_read_once, task.file, sharing, run))[
            self.kind.name, task.cache.key
        ]
        if isinstance(outcome, Exception):
            raise outcome
        return outcome


def _needs_shared_pass(task: Task) -> bool:
    step = task.step
    assert isinstance(step, RecordStep) and task.file
    return step.can_share_pass(task.file) and not step.is_cached(task.cache)


def _read_once(
    file: InputFile, tasks: Sequence[Task], run: RunContext
) -> dict[tuple[str, str], Outcome]:
    """Run the tasks' jobs in one pass, and return each one's outcome by its kind and its key."""
    outcomes: dict[tuple[str, str], Outcome] = {}
    conversions = {}
    for task in tasks:
        assert isinstance(task.step, RecordStep)
        name = task.step.kind.name, task.cache.key
        try:
            conversions[name] = FileConversion(task.step.job(task, run), file, task.cache)
        except (CancelledError, DamagedError, FatalError):
            raise
        except Exception as error:
            outcomes[name] = error
    if conversions:
        shared, scratch = (
            SharedPass(file, [*conversions.values()]),
            run.scratch / tasks[0].step.name,
        )
        results = convert(shared, run.pool, scratch, run.advance, run.share)
        outcomes |= zip(conversions, results, strict=True)
    return outcomes
