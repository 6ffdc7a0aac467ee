"""Records an update as a Dagster run in this process, with no daemon."""

import warnings
from collections.abc import Iterator, Sequence
from itertools import chain

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, Task
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import (
    BuildResult,
    Event,
    Finished,
    Planned,
    Running,
    Started,
)
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.internals.bulk_events import AssetEvent
from dataprep_assets.orchestration.internals.storage import kept_connections
from dataprep_assets.orchestration.jobs import BUILD_ALL, STARTED_BY
from dataprep_assets.orchestration.recording.checks import checks_of
from dataprep_assets.orchestration.recording.ledger import Ledger, asset_key
from dataprep_assets.orchestration.recording.recorder import Recorder
from dataprep_assets.orchestration.recording.sync_state import is_in_sync, mark_in_sync, sync_state
from dataprep_assets.orchestration.runs import fail_dead_runs

# This is the name in our workspace.yaml.
_LOCATION = "dataprep"
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def record_here(
    instance: dg.DagsterInstance, graph: Graph, request: Request, events: Iterator[Event | Running]
) -> None:
    """Consume all events, and record them in a run unless Dagster already shows them all."""
    fail_dead_runs(instance)
    with kept_connections(instance):
        _record(instance, graph, request, events)


def _record(
    instance: dg.DagsterInstance, graph: Graph, request: Request, events: Iterator[Event | Running]
) -> None:
    before = internals.log_position(instance)
    ledger, result = Ledger(instance), BuildResult()
    events = result.watch(events)
    seen: list[Event | Running] = []
    has_changes, run_id = False, None
    while not has_changes and (event := next(events, None)):
        seen.append(event)
        has_changes = _is_change(ledger, event)
    state = None if has_changes else _state_if_current(instance, result.finished)
    if state and is_in_sync(instance, state):
        return
    if has_changes or any(_is_unrecorded(ledger, event) for event in seen):
        run_id = _run(instance, graph, request, chain(seen, events))
    else:
        for plan in result.finished:
            for evaluation in ledger.evaluations(plan.step, checks_of(plan)):
                instance.report_runless_asset_event(evaluation)
    state = _state_if_current(instance, result.finished)
    # Another run, or a wipe in the UI, may have changed what this one recorded.
    if state and not internals.changed_by_others(instance, before, run_id):
        mark_in_sync(instance, state)


def _is_change(ledger: Ledger, event: Event | Running) -> bool:
    match event:
        case Planned(plan):
            return ledger.sync_partitions(plan)
        case Task():
            return event.tried or event.failed
    return isinstance(event, Started)


def _is_unrecorded(ledger: Ledger, event: Event | Running) -> bool:
    if isinstance(event, Finished):
        return ledger.lacks_overview(event.plan)
    return isinstance(event, Task) and ledger.lacks(event)


def _run(
    instance: dg.DagsterInstance, graph: Graph, request: Request, events: Iterator[Event | Running]
) -> str:
    """Record the events in a new run, and return its id, or "" if it failed."""
    recorders: list[Recorder] = []

    @dg.op(name="dataprep_update", out={})
    def update(context: dg.OpExecutionContext) -> Iterator[AssetEvent]:
        recorders.append(Recorder(context, graph, request))
        yield from recorders[0].record(events)

    @dg.job(name=BUILD_ALL)
    def build_all() -> None:
        update()

    try:
        with internals.runs_belong_to(instance, _LOCATION, BUILD_ALL), warnings.catch_warnings():
            # Dagster leaves this behind if an event loop is running, as one is in a notebook.
            warnings.filterwarnings("ignore", "coroutine .*shutdown_asyncgens", RuntimeWarning)
            tags = {STARTED_BY: "dataprep build"}
            run_id = build_all.execute_in_process(_QUIET, instance, tags=tags).run_id
    except dg.Failure as failure:
        # A failure without a cause stands for failed tasks, which the events have reported.
        if failure.__cause__:
            raise failure.__cause__ from None
        run_id = ""
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        raise DataprepError(f"Dagster could not record the run: {explain(error)}") from error
    if damage := recorders[0].damage:
        raise damage
    return run_id


def _state_if_current(instance: dg.DagsterInstance, plans: Sequence[Plan]) -> str | None:
    """Return the `sync_state` of the plans, or None if an asset is stale or missing."""
    shown = set(instance.get_asset_keys())
    if any(
        len(plan.current) < len(plan.tasks) or asset_key(plan.step) not in shown for plan in plans
    ):
        return None
    return sync_state(instance, plans)
