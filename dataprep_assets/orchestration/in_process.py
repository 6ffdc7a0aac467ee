"""Records an update as a Dagster run in this process, with no daemon."""

from collections.abc import Iterator
from itertools import chain

import dagster as dg

from dataprep_assets.engine.activity import Running
from dataprep_assets.engine.events import Event, Finished, Planned, Started
from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.planning import Request
from dataprep_assets.engine.task import Task
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.checks import checks_of
from dataprep_assets.orchestration.internals.storage import kept_connections
from dataprep_assets.orchestration.jobs import BUILD_ALL, STARTED_BY
from dataprep_assets.orchestration.ledger import Ledger
from dataprep_assets.orchestration.record import AssetEvent, Recorder
from dataprep_assets.orchestration.runs import fail_dead_runs

# This is the name in our workspace.yaml.
_LOCATION = "dataprep"
_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def record_here(
    instance: dg.DagsterInstance, graph: Graph, request: Request, events: Iterator[Event | Running]
) -> None:
    """Consume all events, and record them in a run unless there is no work and no news."""
    fail_dead_runs(instance)
    with kept_connections(instance):
        _record(instance, graph, request, events)


def _record(
    instance: dg.DagsterInstance, graph: Graph, request: Request, events: Iterator[Event | Running]
) -> None:
    ledger = Ledger(instance)
    seen: list[Event | Running] = []
    for event in events:
        seen.append(event)
        if _needs_run(ledger, event):
            _run(instance, graph, request, chain(seen, events))
            return
    for plan in (event.plan for event in seen if isinstance(event, Finished)):
        for evaluation in ledger.evaluations(plan.step, checks_of(plan)):
            instance.report_runless_asset_event(evaluation)


def _needs_run(ledger: Ledger, event: Event | Running) -> bool:
    match event:
        case Planned(plan):
            return ledger.sync_partitions(plan)
        case Task():
            return event.tried or event.failed or ledger.lacks(event)
        case Finished(plan):
            return ledger.lacks_overview(plan)
    return isinstance(event, Started)


def _run(
    instance: dg.DagsterInstance, graph: Graph, request: Request, events: Iterator[Event | Running]
) -> None:
    recorders: list[Recorder] = []

    @dg.op(name="dataprep_update", out={})
    def update(context: dg.OpExecutionContext) -> Iterator[AssetEvent]:
        recorders.append(Recorder(context, graph, request))
        yield from recorders[0].record(events)

    @dg.job(name=BUILD_ALL)
    def build_all() -> None:
        update()

    try:
        with internals.runs_belong_to(instance, _LOCATION, BUILD_ALL):
            build_all.execute_in_process(_QUIET, instance, tags={STARTED_BY: "dataprep build"})
    except dg.Failure as failure:
        # A failure without a cause stands for failed tasks, which the events have reported.
        if failure.__cause__:
            raise failure.__cause__ from None
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        raise DataprepError(f"Dagster could not record the run: {explain(error)}") from error
    if damage := recorders[0].damage:
        raise damage
