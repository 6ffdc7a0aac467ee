"""Records an update's events in a Dagster run."""

import time
from collections.abc import Collection, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import dagster as dg

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.background import updating
from dataprep_assets.engine.build_result import BuildResult
from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.planning import Request
from dataprep_assets.engine.scheduler import Event, Finished, Planned
from dataprep_assets.engine.task import Plan, Task
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.ledger import Ledger, asset_key
from dataprep_assets.orchestration.metadata import metadata, printable
from dataprep_assets.orchestration.runs import claim
from dataprep_assets.report.wording import counted

LOG_SECONDS = 30

AssetEvent = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation


@contextmanager
def as_failure() -> Iterator[None]:
    """Raise our errors as `dg.Failure`, so the UI shows our message and not Dagster's wrapper."""
    try:
        yield
    except (DataprepError, OSError) as error:
        raise dg.Failure(printable(explain(error))) from error


def run_update(
    context: dg.OpExecutionContext, graph: Graph, request: Request, selected: Collection[str] = ()
) -> Iterator[AssetEvent]:
    claim(context)
    with as_failure(), updating(graph, request, partial(_log_progress, context)) as events:
        yield from record(context, events, selected, request)


def record(
    context: dg.OpExecutionContext,
    events: Iterable[Event],
    selected: Collection[str] = (),
    request: Request | None = None,
) -> Iterator[AssetEvent]:
    """Yield Dagster's events. Fail the run only at its end, so one file never stops the others.

    Tasks of `selected` assets are recorded even if they needed no work: a backfill waits for that.
    An unattended run does not fail for what an earlier run has already reported.
    """
    request = request or Request()
    unattended = request.unattended
    ledger, result = Ledger(context.instance), BuildResult()
    for event in result.watch(events):
        if isinstance(event, Planned):
            ledger.sync_partitions(event.plan)
        elif isinstance(event, Finished):
            for warning in event.plan.step.warnings(event.plan):
                context.log.warning(printable(f"{event.plan.step.name}: {warning}"))
            yield from check_events(event.plan)
        elif event.current:
            asked_for = event.step.name in selected and request.covers(event)
            if event.tried or asked_for or ledger.lacks(event):
                yield ledger.materialization(event)
        elif event.failed and (event.tried or not unattended):
            yield _failure(context, event)
    if failed := [task for task in result.failed if task.tried or not unattended]:
        lines = [f"{task.step.name}: {task.reason}" for task in failed[:20] + result.blocked]
        raise dg.Failure(printable("\n".join([f"{counted(len(failed), 'failure')}.", *lines])))


def _failure(context: dg.OpExecutionContext, task: Task) -> dg.AssetObservation:
    context.log.error(printable(f"{task.step.name}: {task.reason}"))
    if task.partition or not task.step.partitioned:
        # The UI turns red what a failed run planned and did not materialize.
        internals.plan_asset(context, asset_key(task.step), task.partition)
    return dg.AssetObservation(
        asset_key(task.step), partition=task.partition, metadata=metadata({"failed": task.reason})
    )


def check_events(plan: Plan, pool: Pool | None = None) -> list[dg.AssetCheckEvaluation]:
    return [
        dg.AssetCheckEvaluation(
            asset_key(plan.step),
            check.name,
            check.passed,
            # The summary is metadata, since in a description a file's name is read as Markdown.
            metadata({"result": check.summary, **check.metadata}),
        )
        for check in plan.step.checks(plan, pool)
    ]


def _log_progress(context: dg.OpExecutionContext, label: str, total: int, unit: str) -> Advance:
    """Return a callback that writes progress to the run's log, at most every LOG_SECONDS."""
    started = logged = time.monotonic()
    done = 0

    def advance(amount: int) -> None:
        nonlocal done, logged
        done += amount
        if (now := time.monotonic()) - logged > LOG_SECONDS and 0 < done < total:
            logged = now
            minutes = (now - started) * (total - done) / done / 60
            context.log.info(f"{label}: {done / total:.0%}, about {minutes:.0f} min left")

    return advance
