"""The sensor that keeps a project current."""

import gc
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial

import dagster as dg
import msgspec

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, State, Step, Task
from dataprep_assets.engine.plan.status import listing_notes
from dataprep_assets.engine.plan.survey import CRASH_TRIES, Request, survey, tasks_of
from dataprep_assets.errors import DataprepError
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.internals.requests import was_stopped
from dataprep_assets.orchestration.internals.storage import kept_connections
from dataprep_assets.orchestration.jobs import STARTED_BY, sensor_request
from dataprep_assets.orchestration.recording.checks import CONFIRM_SECONDS, checks_of, unknown_state
from dataprep_assets.orchestration.recording.ledger import Ledger
from dataprep_assets.orchestration.recording.metadata import printable
from dataprep_assets.orchestration.recording.sync_state import is_in_sync, mark_in_sync, sync_state
from dataprep_assets.orchestration.runs import fail_dead_runs, is_busy, latest_run
from dataprep_assets.project.load import Project, load_project
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.fingerprint import fingerprint

# On S3, every page of a listing is a paid request.
S3_INTERVAL_SECONDS = 60
_NAME = "keep_current"


@dataclass(frozen=True)
class _SensorCursor:
    due: str = ""
    """A hash of the work that was due at the last tick."""
    launches: int = 0
    """How many runs in a row got the same work. This limits runs that die before any receipt."""
    deleted_at: float = 0
    """When a file was last seen deleted. Runs wait, so half-replaced inputs are not published."""
    canceled: str = ""
    """The latest run that a tick found canceled."""
    paused: bool = False
    """Whether the canceled run's work waits for a change, or for the user to start a run."""


def keep_current_sensor(
    project: Project, loaded: Graph, job: dg.JobDefinition, jobs: set[str]
) -> dg.SensorDefinition:
    """Return the sensor. Each tick reads the project file, which may be newer than `loaded`."""
    settings = project.settings.sensors
    status = dg.DefaultSensorStatus.RUNNING if settings.enabled else dg.DefaultSensorStatus.STOPPED

    interval = settings.interval_seconds
    if "interval_seconds" not in settings.model_fields_set and _uses_s3(project):
        interval = S3_INTERVAL_SECONDS

    @dg.sensor(name=_NAME, job=job, minimum_interval_seconds=interval, default_status=status)
    def keep_current(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Start a run when an input file, the tokenizer or dataprep.yaml has changed."""
        try:
            current = load_project(project.file)
            # Once it was switched on in the UI, Dagster runs the sensor whatever its default is.
            if not current.settings.sensors.enabled:
                return dg.SensorResult(skip_reason="Sensors are switched off in dataprep.yaml.")
            with kept_connections(context.instance), _without_collections():
                return _tick(context, current, jobs)
        except (DataprepError, OSError) as error:
            for event in unknown_state(Ledger(context.instance), loaded.steps, error):
                context.instance.report_runless_asset_event(event)
            raise

    return keep_current


def sensor_is_on(instance: dg.DagsterInstance, project: Project) -> bool:
    return project.settings.sensors.enabled and not was_stopped(instance, _NAME)


@contextmanager
def _without_collections() -> Iterator[None]:
    """Pause the garbage collector, which would look through a large plan again and again.

    A plan has no cycles, so it is freed when the tick ends.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _uses_s3(project: Project) -> bool:
    return any(scheme in str(project.settings.model_dump()) for scheme in ("s3://", "s3a://"))


def _tick(context: dg.SensorEvaluationContext, project: Project, jobs: set[str]) -> dg.SensorResult:
    settings = project.settings.sensors
    graph = project_graph(project, listing_age=settings.remote_interval_seconds)
    request = sensor_request(settings)
    fail_dead_runs(context.instance, graph)
    if is_busy(context.instance, graph, jobs):
        return dg.SensorResult(skip_reason="A run is under way.")
    plans, ledger = survey(graph, request, CONFIRM_SECONDS), Ledger(context.instance)
    cursor = before = msgspec.json.decode(context.cursor or "{}", type=_SensorCursor)
    work = list[Task]()
    for plan in plans.values():
        if ledger.sync_partitions(plan):
            cursor = replace(cursor, deleted_at=time.time())
        work += list(filter(request.wants, plan.tasks))[: request.max_tasks(len(plan.tasks))]
    unrecorded, evaluations = _lacking(context.instance, ledger, list(plans.values()))
    due = work + unrecorded
    cursor = replace(cursor, due=_signature(due))
    if cursor.due != before.due or not due:
        cursor = replace(cursor, launches=0, paused=False)
    if run := latest_run(context.instance, graph, jobs):
        cursor = _after_run(cursor, run, partial(_last_change, project, plans))

    if not due:
        idle = _why_idle(plans, request)
    elif cursor.paused and work:
        idle = (
            f"Run {cursor.canceled[:8]} was canceled, so its work waits for a change to the files "
            "or to dataprep.yaml. To go on now, materialize an asset or launch build_all."
        )
    elif abs(time.time() - cursor.deleted_at) < request.settle_seconds:
        idle = "Waiting for deletions to end."
    elif cursor.launches >= CRASH_TRIES:
        idle = f"{CRASH_TRIES} runs made no progress. Mend the cause, then launch build_all."
    else:
        idle, cursor = "", replace(cursor, launches=cursor.launches + 1)
    return dg.SensorResult(
        run_requests=[] if idle else [dg.RunRequest(tags={STARTED_BY: "sensor"})],
        skip_reason=printable(idle) or None,
        asset_events=list(evaluations),
        cursor=msgspec.json.encode(cursor).decode(),
    )


def _lacking(
    instance: dg.DagsterInstance, ledger: Ledger, plans: list[Plan]
) -> tuple[list[Task], list[dg.AssetCheckEvaluation]]:
    """Return the tasks, and the results of checks, that Dagster has yet to record."""
    # The log's position is taken first, so that whatever happens meanwhile makes the state differ.
    if is_in_sync(instance, state := sync_state(instance, plans)):
        return [], []
    tasks, evaluations = list[Task](), list[dg.AssetCheckEvaluation]()
    for plan in plans:
        tasks += plan.tasks if ledger.lacks_overview(plan) else filter(ledger.lacks, plan.tasks)
        evaluations += ledger.evaluations(plan.step, checks_of(plan))
    if not tasks and not evaluations:
        mark_in_sync(instance, state)
    return tasks, evaluations


def _after_run(
    cursor: _SensorCursor, latest: dg.RunRecord, last_change: Callable[[], float]
) -> _SensorCursor:
    """Return the cursor, paused if the latest run was canceled and nothing has changed since."""
    run = latest.dagster_run
    if run.status is not dg.DagsterRunStatus.CANCELED:
        return replace(cursor, paused=False)
    if run.run_id == cursor.canceled:
        return cursor
    # SQLite keeps a run's time in whole seconds.
    started = latest.start_time or latest.create_timestamp.timestamp() + 1
    unchanged = max(cursor.deleted_at, last_change()) < started
    return replace(cursor, launches=0, canceled=run.run_id, paused=unchanged)


def _last_change(project: Project, plans: dict[Step, Plan]) -> float:
    """Return the time of the latest change to the project file or to a file that it names."""
    times = [file.stat.changed for task in tasks_of(plans) for file in task.users_files]
    return max(project.file.stat().st_ctime, *times, 0)


def _signature(tasks: list[Task]) -> str:
    return fingerprint(
        [(task.label, task.cache_entry and task.cache_entry.key, task.state) for task in tasks]
    )


def _why_idle(plans: dict[Step, Plan], request: Request) -> str:
    tasks = tasks_of(plans)
    stale = (task for task in tasks if task.state is State.STALE and request.is_unsettled(task))
    if settling := sorted({task.partition or task.step.name for task in stale}):
        return f"Waiting for {some_of(settling)} to stop changing."
    if failed := [task for task in tasks if task.failed]:
        return f"{counted(len(failed), 'failure')}. {failed[0].step.name}: {failed[0].reason}"
    notes = [note for step in plans if step.lists_files for note in listing_notes(plans[step])]
    return " ".join(["Everything is up to date.", *(f"Note: {note}." for note in notes)])
