"""Tells which runs are really under way, since Dagster's default launcher misses dead runs."""

import time

import dagster as dg

from dataprep_assets.engine.graph import Graph
from dataprep_assets.orchestration import internals
from dataprep_assets.storage.leases import Process, holders

_HOST, _PID = internals.hidden_tag("dataprep_host"), internals.hidden_tag("dataprep_pid")
STARTUP_SECONDS = 120

_Status = dg.DagsterRunStatus
_RUNNING = [_Status.STARTING, _Status.STARTED, _Status.CANCELING]


def claim(context: dg.OpExecutionContext) -> None:
    """Tag the run with the host and the id of the process that executes it."""
    process = Process.this()
    internals.tag_run(context, {_HOST: process.host, _PID: str(process.pid)})


def fail_dead_runs(instance: dg.DagsterInstance) -> None:
    """Fail the runs whose process has died, or they would hold their queue slots for ever."""
    for record in instance.get_run_records(dg.RunsFilter(statuses=_RUNNING)):
        run = record.dagster_run
        if _PID in run.tags and Process(run.tags[_HOST], int(run.tags[_PID])).has_ended():
            latest = instance.get_run_by_id(run.run_id)
            if latest and not latest.is_finished:
                message = "The run's process died. The next run finishes its work."
                internals.fail_run(instance, latest, message)


def is_busy(instance: dg.DagsterInstance, graph: Graph, jobs: set[str]) -> bool:
    """Return whether any build, however it was started, works on the output or is about to."""
    if holders(graph.layout.runs, "build"):
        return True
    entries = {step.entry for step in graph.steps}
    unfinished = dg.RunsFilter(statuses=[_Status.QUEUED, _Status.NOT_STARTED, *_RUNNING])
    for record in instance.get_run_records(unfinished):
        run = record.dagster_run
        assets = {key.path[0] for key in run.asset_selection or ()}
        if run.job_name in jobs or assets & entries:
            # A run that died before it could be claimed counts only for a while.
            recent = time.time() - record.update_timestamp.timestamp() < STARTUP_SECONDS
            claimed_here = run.tags.get(_HOST) == Process.this().host
            if recent or claimed_here or run.status is _Status.QUEUED:
                return True
    return False
