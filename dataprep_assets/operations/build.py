"""Brings a project's assets up to date, and records the run in Dagster."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Task
from dataprep_assets.engine.plan.repair import Repair
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.background import updating
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.errors import DataprepError
from dataprep_assets.operations.progress import Display
from dataprep_assets.operations.results import (
    MAX_LISTED,
    TaskState,
    listed,
    note_lines,
    outline,
    states_of,
)
from dataprep_assets.orchestration.home import dagster_home, point_env_file
from dataprep_assets.report.escapes import harmless
from dataprep_assets.report.metadata import Outcome
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.manifest import MANIFEST

T = TypeVar("T")


@dataclass(frozen=True)
class BuiltOutput:
    holds: str
    """What the output holds, in a few words."""
    path: str | None
    """Where it is. For a dataset, this is the folder that a loader takes."""
    details: str
    """What was left out, and what to give a trainer."""


@dataclass(frozen=True, repr=False)
class BuildReport:
    built: tuple[TaskState, ...]
    """The tasks that did work."""
    failed: tuple[TaskState, ...]
    blocked: tuple[TaskState, ...]
    """The tasks that a failure upstream held back."""
    outputs: Mapping[str, BuiltOutput]
    """Each entry that has a current output, whether or not this build changed it."""
    notes: tuple[str, ...]
    seconds: float

    @classmethod
    def of(cls, result: BuildResult, seconds: float) -> "BuildReport":
        outputs = {entry: _output(outcomes) for entry, outcomes in outcomes_of(result).items()}
        built, failed, blocked = map(states_of, (result.built, result.failed, result.blocked))
        return cls(built, failed, blocked, outputs, tuple(notes_of(result)), seconds)

    def __repr__(self) -> str:
        failed = f", and {len(self.failed):,} failed" if self.failed else ""
        work = f"{counted(len(self.built), 'task')} built in {self.seconds:.1f} s{failed}"
        lines = [
            f"{entry}: {output.holds}" + (f", in {output.path}" if output.path else "")
            for entry, output in self.outputs.items()
        ]
        title = work if self.built or self.failed else "everything is up to date"
        return outline(f"BuildReport: {title}", [*lines, *self.notes])


class BuildError(DataprepError):
    """Some tasks of a build failed. The rest was built, and `report` has both."""

    def __init__(self, failures: Sequence[str], report: BuildReport) -> None:
        super().__init__(failures, report)
        self.report, self.failed = report, report.failed

    def __str__(self) -> str:
        return harmless("\n".join(self.args[0]))


def build(
    folder: Path,
    graph: Graph,
    request: Request,
    result: BuildResult,
    display: Display,
    describe: Callable[[], T],
) -> T:
    """Build into `result`, and return what `describe` makes of that."""
    point_env_file(folder, add=False)

    def attempt() -> T:
        with updating(graph, request, display.begin) as events:
            # Dagster is slow to import, so that waits until the workers are already busy.
            from dataprep_assets.orchestration.in_process import record_here
            from dataprep_assets.orchestration.instance import open_instance

            with display, open_instance(dagster_home(folder)) as instance:
                record_here(instance, graph, request, result.watch(events))
            result.sort(graph)
            return describe()

    # The description reads receipts that the build did not need, so it too can find damage.
    return Repair(graph).retry(attempt)


def outcomes_of(result: BuildResult) -> dict[str, list[Outcome]]:
    """Return what the user gets from each entry."""
    outcomes: dict[str, list[Outcome]] = {}
    for plan in result.finished:
        if outcome := plan.current and plan.step.outcome(plan):
            outcomes.setdefault(plan.step.entry, []).append(outcome)
    return outcomes


def _output(outcomes: Sequence[Outcome]) -> BuiltOutput:
    last = outcomes[-1]
    details = [*(line for outcome in outcomes for line in outcome.details), last.for_trainers]
    path = last.where.url.removesuffix(f"/{MANIFEST}") if last.where else None
    return BuiltOutput(last.what, path, "\n".join(details).rstrip())


def notes_of(result: BuildResult) -> list[str]:
    notes = [f"note: {note}. It was made again." for note in result.mended[:MAX_LISTED]]
    for plan in result.finished:
        notes += note_lines(plan, notes)
    return notes


def distinct_failures(result: BuildResult) -> list[Task]:
    """Return each failure once, though several assets of an entry may fail on one file."""
    first: dict[tuple[str, str | None, str], Task] = {}
    for task in result.failed:
        first.setdefault((task.step.entry, task.partition, task.reason), task)
    return list(first.values())


def failure_lines(result: BuildResult) -> list[str]:
    blocked = list({task.step.entry: task for task in result.blocked}.values())
    return [*listed("failed", distinct_failures(result)), *listed("not built", blocked)]
