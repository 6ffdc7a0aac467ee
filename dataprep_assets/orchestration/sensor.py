"""The sensor that keeps a project current."""

import time
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import dagster as dg
import msgspec

from dataprep_assets.engine.planning import CRASH_TRIES, Request, survey, tasks_of
from dataprep_assets.engine.task import State, Task
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.jobs import STARTED_BY, sensor_request
from dataprep_assets.orchestration.ledger import Ledger
from dataprep_assets.orchestration.metadata import printable
from dataprep_assets.orchestration.record import check_events
from dataprep_assets.orchestration.runs import fail_dead_runs, is_busy
from dataprep_assets.project.load import load_project
from dataprep_assets.project.settings import SensorSettings
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.fingerprint import fingerprint

# Dagster gives a tick 60 seconds.
CONFIRM_SECONDS = 20


@dataclass(frozen=True)
class _Cursor:
    due: str = ""
    launches: int = 0
    """How many runs in a row got the same work. This limits runs that die before any receipt."""
    failures: str = fingerprint([])
    deleted_at: float = 0
    """When a file was last seen deleted. Runs wait, so half-replaced inputs are not published."""


def keep_current_sensor(
    project_file: Path, settings: SensorSettings, job: dg.JobDefinition, jobs: set[str]
) -> dg.SensorDefinition:
    status = dg.DefaultSensorStatus.RUNNING if settings.enabled else dg.DefaultSensorStatus.STOPPED

    @dg.sensor(job=job, minimum_interval_seconds=settings.interval_seconds, default_status=status)
    def keep_current(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Start a run when an input file, the tokenizer or dataprep.yaml has changed."""
        project = load_project(project_file)
        if settings.enabled and not project.settings.sensors.enabled:
            return dg.SensorResult(skip_reason="Sensors are switched off in dataprep.yaml.")
        graph, request = project_graph(project), sensor_request(project.settings.sensors)
        fail_dead_runs(context.instance)
        if is_busy(context.instance, graph, jobs):
            return dg.SensorResult(skip_reason="A run is under way.")
        plans = survey(graph, request, CONFIRM_SECONDS)
        ledger = Ledger(context.instance)
        before = msgspec.json.decode(context.cursor or "{}", type=_Cursor)
        deleted_at = before.deleted_at
        due: list[Task] = []
        for plan in plans.values():
            if ledger.sync_partitions(plan):
                deleted_at = time.time()
            wanted = list(filter(request.wants, plan.tasks))[: request.max_files]
            due += [*wanted, *filter(ledger.lacks, plan.tasks)]
        tasks = tasks_of(plans)
        if abs(time.time() - deleted_at) < request.settle_seconds:
            waiting = msgspec.json.encode(replace(before, deleted_at=deleted_at)).decode()
            return dg.SensorResult(skip_reason="Waiting for deletions to end.", cursor=waiting)
        cursor = _Cursor(_signature(due), 0, _signature([task for task in tasks if task.failed]))
        if due and cursor.due == before.due:
            cursor = replace(cursor, launches=before.launches)
        launch = bool(due) and cursor.launches < CRASH_TRIES
        # A folder that vanishes, or a bad file that is deleted, changes a check without any run.
        changed = [s for s in plans if s.partitioned] if cursor.failures != before.failures else []
        launches = cursor.launches + 1 if launch else cursor.launches
        return dg.SensorResult(
            run_requests=[dg.RunRequest(tags={STARTED_BY: "sensor"})] if launch else [],
            skip_reason=None if launch else printable(_why_idle(tasks, due, request)),
            asset_events=[event for step in changed for event in check_events(plans[step])],
            cursor=msgspec.json.encode(replace(cursor, launches=launches)).decode(),
        )

    return keep_current


def _signature(tasks: list[Task]) -> str:
    rows = [
        (one.step.name, one.partition, one.cache_entry and one.cache_entry.key, one.state)
        for one in tasks
    ]
    return fingerprint(rows)


def _why_idle(tasks: list[Task], due: list[Task], request: Request) -> str:
    def files(wanted: Callable[[Task], bool]) -> list[str]:
        return sorted({task.partition for task in tasks if task.partition and wanted(task)})

    if due:
        return f"{CRASH_TRIES} runs made no progress. Mend the cause, then launch build_all."
    if settling := files(lambda task: task.state is State.STALE and request.is_unsettled(task)):
        return f"Waiting for {some_of(settling)} to stop changing."
    if failed := [task for task in tasks if task.failed]:
        return f"{counted(len(failed), 'failure')}. {failed[0].step.name}: {failed[0].reason}"
    return "Everything is up to date."
