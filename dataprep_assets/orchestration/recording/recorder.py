"""Records an update's events in a Dagster run."""

from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from itertools import filterfalse, islice
from pathlib import Path

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, ProjectWarning, Step, Task
from dataprep_assets.engine.plan.repair import Repair
from dataprep_assets.engine.plan.status import failure_metadata
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.background import updating
from dataprep_assets.engine.run.events import (
    BuildResult,
    Event,
    Finished,
    Note,
    Planned,
    Repairing,
    Running,
    RunningTask,
    Started,
)
from dataprep_assets.errors import DamagedError, DataprepError, explain
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.internals.bulk_events import AssetEvent, stored_together
from dataprep_assets.orchestration.internals.storage import kept_connections
from dataprep_assets.orchestration.recording.batches import in_batches
from dataprep_assets.orchestration.recording.checks import (
    checks_after_run,
    checks_of,
    report_checks,
    surveyed_checks,
)
from dataprep_assets.orchestration.recording.ledger import Ledger, asset_key, can_show_failure
from dataprep_assets.orchestration.recording.metadata import metadata, printable
from dataprep_assets.orchestration.recording.progress_log import ProgressLog
from dataprep_assets.orchestration.recording.removed_assets import note_assets
from dataprep_assets.orchestration.recording.totals import AssetTotals, TotalsTracker
from dataprep_assets.orchestration.runs import claim
from dataprep_assets.report.wording import counted

# Marking a task as in progress costs an event, which is wasted on a task that is soon done.
_MARK_AFTER_SECONDS, _MAX_MARKS_PER_SECOND = 0.5, 8
_MAX_LISTED = 20


@contextmanager
def as_failure() -> Iterator[None]:
    """Raise our errors as `dg.Failure`, so the UI shows our message and not Dagster's wrapper."""
    try:
        yield
    except (DataprepError, OSError) as error:
        raise dg.Failure(printable(explain(error))) from error


class Recorder:
    """Turns the events of one update into those of one run."""

    def __init__(
        self,
        context: dg.OpExecutionContext,
        graph: Graph,
        request: Request,
        assets: Collection[str] = (),
        checks: Collection[dg.AssetCheckKey] = (),
    ) -> None:
        """Set up the recording. The `assets` and `checks` are those that the run has selected.

        They are recorded even if nothing has changed, since a backfill waits for that.
        """
        claim(context, graph)
        note_assets(context.instance, request.steps(graph))
        self._context, self._graph, self._request = context, graph, request
        self._assets, self._checks = assets, checks
        self._ledger, self._result = Ledger(context.instance), BuildResult()
        self._log = ProgressLog(lambda line: context.log.info(printable(line)))
        self._trackers: dict[Step, TotalsTracker] = {}
        self._warned: set[str] = set()
        self._planned: dict[Step, set[str | None]] = {}
        """The partitions that this run has planned, by step."""
        self._renewed: set[str] = set()
        """The labels of the tasks that needed no work, but were missing from Dagster's records."""
        self._checked: set[Step] = set()
        self._reported: list[Task] = []
        self.damage: DamagedError | None = None
        """Damage that was found while recording. Another update is needed to repair it."""

    def run(self, project_file: Path) -> Iterator[AssetEvent]:
        """Do the update and record it. Then check its assets against the project as it is now."""
        repair = Repair(self._graph)
        with self._reporting_checks_on_error():
            while True:
                with updating(self._graph, self._request) as events:
                    yield from self._record(events)
                if not self.damage:
                    break
                repair.discard(self.damage)
            checked = set(map(asset_key, self._checked))
            owed = [key for key in self._checks if key.asset_key not in checked]
            yield from checks_after_run(self._ledger, project_file, self._touched(), owed)
        self._conclude()

    def record(self, events: Iterable[Event | Running]) -> Iterator[AssetEvent]:
        """Record an update that was started before the run."""
        with self._reporting_checks_on_error():
            yield from self._record(events)
            yield from surveyed_checks(self._ledger, self._graph, self._unchecked())
        self._conclude()

    @contextmanager
    def _reporting_checks_on_error(self) -> Iterator[None]:
        """Record the remaining checks if the run is terminated or ends with an error."""
        try:
            with as_failure(), kept_connections(self._context.instance):
                yield
        except BaseException:
            # The error that ended the run says more than one that follows from it.
            with suppress(Exception):
                report_checks(self._context.instance, self._graph, self._unchecked())
            raise

    def _record(self, events: Iterable[Event | Running]) -> Iterator[AssetEvent]:
        self.damage = None
        for batch in in_batches(self._result.watch(events), self._graph.steps):
            recorded = self._record_batch(batch)
            yield from stored_together(self._context, recorded) if len(batch) > 1 else recorded

    def _record_batch(self, batch: Sequence[Event | Running]) -> Iterator[AssetEvent]:
        for event in batch:
            try:
                yield from self._record_event(event)
            except DamagedError as error:
                self.damage = error

    def _record_event(self, event: Event | Running) -> Iterator[AssetEvent]:
        match event:
            case Planned(plan, request):
                self._ledger.sync_partitions(plan)
                if plan.step.partitioned:
                    self._trackers[plan.step] = TotalsTracker(plan, request)
            case Started(task):
                self._log.started(task)
            case Running(tasks):
                self._log.running(event)
                self._mark_in_progress(tasks)
            case Repairing(note):
                self._context.log.warning(printable(f"{note}. It is made again."))
            case Note(text):
                self._context.log.warning(printable(text))
            case Task():
                yield from self._record_task(event)
            case Finished(plan):
                yield from self._record_finished_step(plan)

    def _mark_in_progress(self, running: Sequence[RunningTask]) -> None:
        """Show one task of each running step as in progress, and then the slow tasks."""
        steps = {active.task.step: active.task for active in reversed(running)}
        for step, task in steps.items():
            if step not in self._planned:
                self._plan(task)
        slow = (active.task for active in running if active.seconds > _MARK_AFTER_SECONDS)
        for task in islice(filterfalse(self._has_planned, slow), _MAX_MARKS_PER_SECOND):
            self._plan(task)

    def _record_task(self, task: Task) -> Iterator[AssetEvent]:
        if tracker := self._trackers.get(task.step):
            tracker.settle(task)
        if task.current:
            asked_for = task.step.name in self._assets and self._request.covers(task)
            # If an input was just recorded again, Dagster shows the task as unsynced.
            has_renewed_input = any(source.label in self._renewed for source in task.inputs)
            is_unrecorded = self._ledger.lacks(task)
            if is_unrecorded and not task.tried and not asked_for:
                self._renewed.add(task.label)
            is_unsynced = has_renewed_input and task.step.follows_inputs
            if task.tried or asked_for or is_unrecorded or is_unsynced:
                yield self._materialization(task, tracker.totals() if tracker else None)
        elif task.failed and (
            task.tried or not self._request.unattended or self._ledger.lacks(task)
        ):
            self._reported.append(task)
            self._context.log.error(
                printable(f"{task.step.name}: {task.reason}\n{task.traceback}".rstrip())
            )
            if can_show_failure(task):
                self._plan(task)
            shown = metadata({"failed": task.reason, **task.step.failure_metadata(task)})
            yield dg.AssetObservation(asset_key(task.step), None, shown, task.partition)

    def _materialization(self, task: Task, totals: AssetTotals | None) -> dg.AssetMaterialization:
        # The pages of a partition and of its asset show the result of the last run that planned
        # them. So this run must plan them too, or an old failure would stay.
        earlier = self._ledger.shown(task.step).ever_planned
        if task.partition in earlier or (earlier and task.step not in self._planned):
            self._plan(task)
        return self._ledger.materialization(task, totals)

    def _has_planned(self, task: Task) -> bool:
        selected = self._ledger.shown(task.step).attempts.get(task.partition)
        planned = self._planned.get(task.step, set())
        return task.partition in planned or selected == self._context.run_id

    def _plan(self, task: Task) -> None:
        if not self._has_planned(task):
            internals.plan_asset(self._context, asset_key(task.step), task.partition)
        self._planned.setdefault(task.step, set()).add(task.partition)

    def _record_finished_step(self, plan: Plan) -> Iterator[AssetEvent]:
        for warning in plan.step.warnings(plan):
            is_general = isinstance(warning, ProjectWarning)
            line = warning if is_general else f"{plan.step.name}: {warning}"
            if line not in self._warned:
                self._warned.add(line)
                self._context.log.warning(printable(line))
        if self._ledger.lacks_overview(plan):
            task = next(filter(self._request.covers, plan.current), plan.current[0])
            yield self._materialization(task, AssetTotals.of(plan.tasks))
        # Only a survey can say why a task is stale, so such a step is checked at the end.
        if all(task.current or task.blocks_others for task in plan.tasks):
            self._checked.add(plan.step)
            yield from self._ledger.evaluations(plan.step, checks_of(plan), self._checks)

    def _touched(self) -> list[Step]:
        """Return the steps of the request, and those downstream."""
        touched = set(self._request.steps(self._graph))
        for step in self._graph.steps:
            if touched.intersection(step.upstream):
                touched.add(step)
        return [step for step in self._graph.steps if step in touched]

    def _unchecked(self) -> list[Step]:
        return [step for step in self._touched() if step not in self._checked]

    def _conclude(self) -> None:
        """Log the result, and fail the run if a task failed.

        This comes last, so that one bad file never stops the others. An unattended run only warns
        of failures that an earlier run has reported.
        """
        result, log = self._result, self._context.log
        result.sort(self._graph)
        reported = {task.label: task for task in self._reported}
        earlier = [task for task in result.failed if task.label not in reported]
        for task in earlier[:_MAX_LISTED]:
            log.warning(printable(f"{task.step.name} still fails: {task.reason}"))
        for task in result.blocked:
            log.warning(printable(f"{task.step.name} was not built: it {task.reason}."))
        if failed := list(reported.values()):
            listed = failed[:_MAX_LISTED] + result.blocked
            lines = [
                f"{counted(len(failed), 'failure')}.",
                *(f"{t.step.name}: {t.reason}" for t in listed),
            ]
            raise dg.Failure(printable("\n".join(lines)), metadata(failure_metadata(failed)))
        if self._log.is_empty and not result.built:
            if all(task.current for plan in result.finished for task in plan.tasks):
                log.info("Nothing to redo: it was all up to date.")
            else:
                log.info("Nothing to redo in this run. The check up_to_date says what is left.")
