"""Tells what users have asked of Dagster: backfills, a run's partitions, and stopped sensors."""

import dagster as dg
from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus
from dagster._core.scheduler.instigation import InstigatorStatus
from dagster._core.storage import tags
from dagster._core.storage.dagster_run import NOT_FINISHED_STATUSES

_UNFINISHED = [BulkActionStatus.REQUESTED, BulkActionStatus.CANCELING, BulkActionStatus.FAILING]
_PARTITION_TAGS = (
    tags.PARTITION_NAME_TAG,
    tags.ASSET_PARTITION_RANGE_START_TAG,
    tags.ASSET_PARTITION_RANGE_END_TAG,
)


def backfilled_entries(instance: dg.DagsterInstance) -> set[str]:
    """Return the entries whose assets, or whose job `<entry>_files`, a backfill is working on."""
    entries = set[str]()
    for backfill in instance.get_backfills(BulkActionsFilter(statuses=_UNFINISHED)):
        entries.update(key.path[0] for key in backfill.asset_selection or ())
        if backfill.job_name:
            entries.add(backfill.job_name.removesuffix("_files"))
    return entries


def is_in_backfill(run: dg.DagsterRun) -> bool:
    return tags.BACKFILL_ID_TAG in run.tags


def partitions_of_runs(instance: dg.DagsterInstance, except_run: str | None) -> set[str]:
    """Return the partitions that unfinished runs name, alone or as the ends of a range."""
    runs = instance.get_runs(dg.RunsFilter(statuses=NOT_FINISHED_STATUSES))
    others = (run for run in runs if run.run_id != except_run)
    return {run.tags[tag] for run in others for tag in _PARTITION_TAGS if tag in run.tags}


def was_stopped(instance: dg.DagsterInstance, sensor: str) -> bool:
    """Return whether the user has switched a sensor of this name off in the UI."""
    return any(
        state.instigator_name == sensor and state.status is InstigatorStatus.STOPPED
        for state in instance.all_instigator_state()
    )
