"""Tells which runs are really under way, since Dagster's default launcher misses dead runs."""

import time

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.orchestration import internals
from dataprep_assets.storage.leases import SILENCE_SECONDS, Process, holders, this_host

_HOST, _PID, _STARTED, _RUN, _OUTPUT = (
    internals.hidden_tag(f"dataprep_{name}") for name in ("host", "pid", "started", "run", "output")
)
_RECENT_RUNS = 50
STARTUP_SECONDS = 120

_Status = dg.DagsterRunStatus
_RUNNING = [_Status.STARTING, _Status.STARTED, _Status.CANCELING]


def claim(context: dg.OpExecutionContext, graph: Graph) -> None:
    """Tag the run with the host and the id of the process that executes it."""
    process = Process.this()
    tags = {_HOST: process.host, _PID: str(process.pid), _STARTED: str(process.started)}
    internals.tag_run(context, tags | {_RUN: context.run_id, _OUTPUT: graph.layout.root.url})


def release(context: dg.OpExecutionContext) -> None:
    """Give up the claim, since a user's own steps may go on in another process."""
    internals.tag_run(context, {_PID: ""})


def is_copy(run: dg.DagsterRun) -> bool:
    """Return whether an unclaimed run is a re-execution, whose tags are its original's."""
    return bool(run.parent_run_id) or run.tags.get(_RUN, run.run_id) != run.run_id


def _process_of(run: dg.DagsterRun) -> Process | None:
    """Return the process that has claimed a run. A copy starts with the claim of its original."""
    claimed = run.tags.get(_RUN) == run.run_id or (_PID in run.tags and not is_copy(run))
    if not claimed or not run.tags[_PID]:
        return None
    return Process(run.tags[_HOST], int(run.tags[_PID]), float(run.tags.get(_STARTED, 0)))


def fail_dead_runs(instance: dg.DagsterInstance, graph: Graph | None = None) -> None:
    """End the runs whose process has died, or they would hold their queue slots for ever.

    With a project's graph, also end its runs on other hosts that have lost their lease.
    """
    for run in instance.get_runs(dg.RunsFilter(statuses=_RUNNING)):
        process = _process_of(run)
        if process and (process.has_ended() or (graph and _is_lost(instance, run, process, graph))):
            latest = instance.get_run_by_id(run.run_id)
            if latest and not latest.is_finished:
                internals.end_dead_run(instance, latest)


def _is_lost(
    instance: dg.DagsterInstance, run: dg.DagsterRun, process: Process, graph: Graph
) -> bool:
    """Return whether a run on another host, such as a container that was replaced, is dead."""
    if (
        process.host == this_host()
        or run.tags.get(_OUTPUT, graph.layout.root.url) != graph.layout.root.url
    ):
        return False
    silence = time.time() - internals.last_event_time(instance, run)
    return silence > SILENCE_SECONDS and process not in holders(graph.layout.runs, "build")


def has_started_run(instance: dg.DagsterInstance) -> bool:
    return bool(instance.get_runs(dg.RunsFilter(statuses=_RUNNING), limit=1))


def _is_ours(run: dg.DagsterRun, graph: Graph, jobs: set[str]) -> bool:
    assets = {key.path[0] for key in run.asset_selection or ()}
    return run.job_name in jobs or any(step.entry in assets for step in graph.steps)


def is_busy(instance: dg.DagsterInstance, graph: Graph, jobs: set[str]) -> bool:
    """Return whether any build, however it was started, works on the output or is about to."""
    if holders(graph.layout.runs, "build"):
        return True
    unfinished = dg.RunsFilter(statuses=[_Status.QUEUED, _Status.NOT_STARTED, *_RUNNING])
    for record in instance.get_run_records(unfinished):
        if _is_ours(run := record.dagster_run, graph, jobs):
            # A run that died before it could be claimed counts only for a while.
            recent = time.time() - record.update_timestamp.timestamp() < STARTUP_SECONDS
            claimed_here = (process := _process_of(run)) and process.host == this_host()
            if recent or claimed_here or run.status is _Status.QUEUED:
                return True
    return False


def latest_run(instance: dg.DagsterInstance, graph: Graph, jobs: set[str]) -> dg.RunRecord | None:
    """Return the project's latest run, if it is among the instance's recent runs."""
    recent = instance.get_run_records(limit=_RECENT_RUNS)
    return next((record for record in recent if _is_ours(record.dagster_run, graph, jobs)), None)
