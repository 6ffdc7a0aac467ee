"""Records an update's events in a Dagster run."""

import time
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial

import dagster as dg
from dagster._core.events import AssetMaterializationPlannedData

from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.engine.background import updating
from dataprep_assets.engine.planning import Request
from dataprep_assets.engine.results import Report
from dataprep_assets.engine.scheduler import Event, Finished, Surveyed
from dataprep_assets.engine.step import State, Step, Task
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.graph import Graph
from dataprep_assets.orchestration.ledger import Ledger, asset_key
from dataprep_assets.orchestration.metadata import metadata, printable
from dataprep_assets.orchestration.runs import claim
from dataprep_assets.report.wording import counted

LOG_SECONDS = 30

AssetEvent = dg.AssetMaterialization | dg.AssetObservation | dg.AssetCheckEvaluation


@contextmanager
def as_failure() -> Iterator[None]:
    """Has the UI show our message first, not Dagster's wrapping of it."""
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
    """Fails the run at its end if anything failed, so that one file never stops the others.

    Items of `selected` assets are recorded even if nothing was to do: a backfill waits for that.
    An unattended run does not fail for what an earlier run has already reported.
    """
    request = request or Request()
    unattended = request.unattended
    ledger, report = Ledger(context.instance), Report()
    for event in report.watch(events):
        if isinstance(event, Surveyed):
            ledger.sync_partitions(event.step, event.items)
        elif isinstance(event, Finished):
            for warning in event.step.warnings(event.items):
                context.log.warning(printable(f"{event.step.name}: {warning}"))
            yield from evaluations(event.step, event.items)
        elif event.state is State.CURRENT:
            asked_for = event.step.name in selected and request.covers(event)
            if event.tried or asked_for or ledger.lacks(event):
                yield _materialization(event, ledger)
        elif event.failed and (event.tried or not unattended):
            yield _failure(context, event)
    if failed := [item for item in report.failed if item.tried or not unattended]:
        lines = [f"{item.step.name}: {item.reason}" for item in failed[:20] + report.blocked]
        raise dg.Failure(printable("\n".join([f"{counted(len(failed), 'failure')}.", *lines])))


def _materialization(item: Task, ledger: Ledger) -> dg.AssetMaterialization:
    return dg.AssetMaterialization(
        asset_key(item.step),
        partition=item.partition,
        metadata=metadata(item.step.facts(item)),
        tags=ledger.provenance(item),
    )


def _failure(context: dg.OpExecutionContext, item: Task) -> dg.AssetObservation:
    context.log.error(printable(f"{item.step.name}: {item.reason}"))
    if item.partition or not item.step.partitioned:
        # The UI turns red what a failed run planned and did not materialize. A run can plan only
        # a range of keys through the public interface.
        data = AssetMaterializationPlannedData(asset_key(item.step), item.partition)
        planned = dg.DagsterEvent.build_asset_materialization_planned_event(
            context.job_name, context.op.name, data
        )
        context.instance.report_dagster_event(planned, context.run_id, "DEBUG")
    return dg.AssetObservation(
        asset_key(item.step), partition=item.partition, metadata=metadata({"failed": item.reason})
    )


def evaluations(
    step: Step, items: Sequence[Task], pool: Pool | None = None
) -> list[dg.AssetCheckEvaluation]:
    return [
        dg.AssetCheckEvaluation(
            asset_key(step),
            check.name,
            check.passed,
            # Not in the description, where the UI would read a file's name as Markdown.
            metadata({"result": check.summary, **check.facts}),
        )
        for check in step.checks(items, pool)
    ]


def _log_progress(context: dg.OpExecutionContext, label: str, total: int, unit: str) -> Advance:
    """Progress for a run's log."""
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
