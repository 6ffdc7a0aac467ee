"""Records an update as a Dagster run in this process, with no daemon."""

from collections.abc import Iterator
from itertools import chain

import dagster as dg

from dataprep_assets.engine.scheduler import Event, Planned
from dataprep_assets.engine.task import Task
from dataprep_assets.errors import DataprepError, explain
from dataprep_assets.orchestration.jobs import BUILD_ALL, STARTED_BY
from dataprep_assets.orchestration.ledger import Ledger
from dataprep_assets.orchestration.record import AssetEvent, as_failure, record
from dataprep_assets.orchestration.runs import claim, fail_dead_runs

_QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


def record_here(instance: dg.DagsterInstance, events: Iterator[Event]) -> None:
    """Consume all events, and record them in a run unless Dagster already knows them all."""
    fail_dead_runs(instance)
    ledger = Ledger(instance)
    seen: list[Event] = []
    for event in events:
        seen.append(event)
        if isinstance(event, Planned):
            ledger.sync_partitions(event.plan)
        if isinstance(event, Task) and (event.tried or event.failed or ledger.lacks(event)):
            _run(instance, chain(seen, events))
            return


def _run(instance: dg.DagsterInstance, events: Iterator[Event]) -> None:
    @dg.op(name="dataprep_update", out={})
    def update(context: dg.OpExecutionContext) -> Iterator[AssetEvent]:
        claim(context)
        with as_failure():
            yield from record(context, events)

    @dg.job(name=BUILD_ALL)
    def build_all() -> None:
        update()

    try:
        build_all.execute_in_process(_QUIET, instance, tags={STARTED_BY: "dataprep build"})
    except dg.Failure as failure:
        # A failure without a cause stands for failed tasks, which the events have reported.
        if failure.__cause__:
            raise failure.__cause__ from None
    except dg.DagsterExecutionInterruptedError:
        raise KeyboardInterrupt from None
    except Exception as error:
        raise DataprepError(f"Dagster could not record the run: {explain(error)}") from error
