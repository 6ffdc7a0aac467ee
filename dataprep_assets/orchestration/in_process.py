"""Records an update as a Dagster run in this process, with no daemon."""

from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain

import dagster as dg

from dataprep_assets.engine.activity import Running
from dataprep_assets.engine.build_result import BuildResult
from dataprep_assets.engine.events import Event, Finished, Planned, Started
from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.planning import Request
from dataprep_assets.engine.task import Task
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.orchestration import in_sync, internals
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
    ledger, result, started = Ledger(instance), BuildResult(), datetime.now(UTC)
    events, seen, has_news = result.watch(events), list[Event | Running](), False
    while not has_news and (event := next(events, None)):
        seen.append(event)
        has_news = _is_news(ledger, event)
    if not has_news and in_sync.is_noted(instance, in_sync.state_of(instance, result.finished)):
        return
    if needs_run := has_news or any(_is_lacking(ledger, event) for event in seen):
        _run(instance, graph, request, chain(seen, events))
    else:
        for plan in result.finished:
            for evaluation in ledger.evaluations(plan.step, checks_of(plan)):
                instance.report_runless_asset_event(evaluation)
    state = in_sync.state_of(instance, result.finished)
    # Another run may have changed what this one recorded.
    if len(instance.get_runs(dg.RunsFilter(updated_after=started), limit=2)) <= needs_run:
        in_sync.note(instance, state)


def _is_news(ledger: Ledger, event: Event | Running) -> bool:
    match event:
        case Planned(plan):
            return ledger.sync_partitions(plan)
        case Task():
            return event.tried or event.failed
    return isinstance(event, Started)


def _is_lacking(ledger: Ledger, event: Event | Running) -> bool:
    if isinstance(event, Finished):
        return ledger.lacks_overview(event.plan)
    return isinstance(event, Task) and ledger.lacks(event)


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
