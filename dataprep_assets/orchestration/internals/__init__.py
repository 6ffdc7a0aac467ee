"""All that dataprep uses of Dagster beyond its public interface. Check it at each upgrade."""

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import dagster as dg
from dagster._core.definitions import data_version as versions
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.events import AssetMaterializationPlannedData
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)
from dagster._core.storage.event_log import (
    AssetKeyTable,
    SqlEventLogStorage,
    SqlEventLogStorageTable,
)
from dagster._core.storage.tags import HIDDEN_TAG_PREFIX
from sqlalchemy import func, select

_LAST_EVENT_ID = 1 << 53
# SQLite binds at most 32,766 values in a statement.
_MAX_KEYS = 10_000
_BLANK = dg.AssetMaterialization("blank")


def home_of(instance: dg.DagsterInstance) -> Path:
    return Path(instance.root_directory)


@contextmanager
def runs_belong_to(instance: dg.DagsterInstance, location: str, job: str) -> Iterator[None]:
    """Tie the runs that this process makes to a code location, so the UI can execute them again."""
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), "__repository__")
    origin = RemoteJobOrigin(repository, job)
    vars(instance)["create_run_for_job"] = partial(
        instance.create_run_for_job, remote_job_origin=origin
    )
    try:
        yield
    finally:
        del vars(instance)["create_run_for_job"]


def op_context(context: dg.AssetExecutionContext) -> dg.OpExecutionContext:
    return context.op_execution_context


def silent_output(key: dg.AssetKey) -> dg.MaterializeResult[None]:
    """Return an asset's output, which lets the steps downstream run and records nothing itself.

    A plain output would give all files of a range one data version, in place of their own.
    """
    return dg.MaterializeResult(
        asset_key=key, metadata={SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True}
    )


def check_output(context: dg.AssetExecutionContext, key: dg.AssetCheckKey) -> dg.Output[None]:
    """Return a check's output, which lets the steps downstream run and records nothing itself."""
    return dg.Output(None, context.job_def.asset_layer.get_op_output_name(key))


def plan_asset(context: dg.OpExecutionContext, key: dg.AssetKey, partition: str | None) -> None:
    """Add one partition to those that a run has planned. The public way takes only a range.

    The UI shows it as in progress until it is materialized, and as failed if the run fails first.
    """
    planned = dg.DagsterEvent.build_asset_materialization_planned_event(
        context.job_name, context.op.name, AssetMaterializationPlannedData(key, partition)
    )
    context.instance.report_dagster_event(planned, context.run_id, "DEBUG")


def hidden_tag(name: str) -> str:
    """Return the name of a tag that the UI does not show."""
    return HIDDEN_TAG_PREFIX + name


def tag_run(context: dg.OpExecutionContext, tags: Mapping[str, str]) -> None:
    context.instance.add_run_tags(context.run_id, tags)


class LogPosition(NamedTuple):
    """A value that changes with each event about an asset, each wipe and each deleted run."""

    last_event: int
    runs: int
    last_wipe: str


def log_position(instance: dg.DagsterInstance) -> LogPosition:
    log, last_wipe = instance.event_log_storage, None
    if isinstance(log, SqlEventLogStorage):
        with log.index_connection() as connection:
            last_wipe = connection.scalar(select(func.max(AssetKeyTable.c.wipe_timestamp)))
    return LogPosition(log.get_maximum_record_id() or 0, instance.get_runs_count(), str(last_wipe))


def changed_by_others(instance: dg.DagsterInstance, since: LogPosition, run_id: str | None) -> bool:
    """Return whether anything but this run has changed the log."""
    log, now = instance.event_log_storage, log_position(instance)
    if now.last_wipe != since.last_wipe or now.runs != since.runs + bool(run_id):
        return True
    if not run_id or not isinstance(log, SqlEventLogStorage):
        return now.last_event != since.last_event
    events = SqlEventLogStorageTable.c
    others = select(events.id).where(events.id > since.last_event, events.run_id != run_id)
    with log.index_connection() as connection:
        return connection.execute(others.limit(1)).first() is not None


def stored_value(instance: dg.DagsterInstance, name: str) -> str | None:
    return instance.daemon_cursor_storage.get_cursor_values({name}).get(name)


def store_value(instance: dg.DagsterInstance, name: str, value: str) -> None:
    instance.daemon_cursor_storage.set_cursor_values({name: value})


def last_event_time(instance: dg.DagsterInstance, run: dg.DagsterRun) -> float:
    records = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records
    return records[0].timestamp if records else 0


def end_dead_run(instance: dg.DagsterInstance, run: dg.DagsterRun) -> None:
    if run.status is dg.DagsterRunStatus.CANCELING:
        instance.report_run_canceled(run)
    else:
        instance.report_run_failed(run, "The run's process died. The next run finishes its work.")


def materialization(
    key: dg.AssetKey,
    partition: str | None,
    metadata: Mapping[str, dg.MetadataValue[Any]],
    tags: Mapping[str, str],
) -> dg.AssetMaterialization:
    """Make the event without Dagster's checks of its parts, which cost as much as storing it."""
    return _BLANK._replace(asset_key=key, partition=partition, metadata=metadata, tags=tags)


def version_tags(
    data_version: str,
    code_version: str,
    inputs: Mapping[dg.AssetKey, dg.EventLogRecord],
    follows_inputs: bool,
) -> dict[str, str]:
    """Return a materialization's tags. Without its inputs' versions, the UI calls it unsynced."""
    tags = {
        versions.DATA_VERSION_TAG: data_version,
        versions.CODE_VERSION_TAG: code_version,
        versions.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
    }
    for key, record in inputs.items():
        tags[versions.get_input_data_version_tag(key)] = _version(record) or ""
        # Dagster looks for changed files only among the events after this one.
        seen = record.storage_id if follows_inputs else _LAST_EVENT_ID
        tags[versions.get_input_event_pointer_tag(key)] = str(seen)
    return tags


@dataclass(frozen=True)
class ShownState:
    """What the UI shows of an asset, by partition. None stands for the asset as a whole."""

    versions: Mapping[str | None, str | None]
    """The data version of each partition that was materialized and has not been planned since."""
    attempts: Mapping[str | None, str]
    """For each partition that was planned but not materialized since, the run that planned it."""
    failed: Collection[str | None]
    """The partitions in `attempts` whose run has failed. The UI shows them in red."""
    ever_planned: Collection[str | None]
    """The partitions that any run has planned. Their pages show the last such run's result."""


def shown(
    instance: dg.DagsterInstance, key: dg.AssetKey, latest: dg.EventLogRecord | None, by_file: bool
) -> ShownState:
    """Read what the UI shows of an asset, given its latest materialization."""
    log, events = instance.event_log_storage, dg.DagsterEventType
    latest_versions: dict[str | None, str | None] = {None: _version(latest) if latest else None}
    attempts: dict[str | None, str] = {}
    ever_planned: set[str | None] = set()
    if by_file and latest:
        tag = versions.DATA_VERSION_TAG
        tags = log.get_latest_tags_by_partition(key, events.ASSET_MATERIALIZATION, [tag])
        latest_versions |= {name: values.get(tag) for name, values in tags.items()}
    if planned := log.get_latest_planned_materialization_info(key):
        ever_planned.add(None)
        # A run may plan one partition after it has materialized another.
        same_run = by_file and latest and latest.run_id == planned.run_id
        if not latest or (planned.storage_id > latest.storage_id and not same_run):
            attempts[None] = planned.run_id
    latest_ids = partial(log.get_latest_storage_id_by_partition, key)
    if by_file and planned and (ids := latest_ids(events.ASSET_MATERIALIZATION_PLANNED)):
        ever_planned.update(ids)
        made = latest_ids(events.ASSET_MATERIALIZATION, set(ids) if len(ids) <= _MAX_KEYS else None)
        # `ended` reads every event after a given one, so it starts at the first unmade plan.
        if unmade := [plan for name, plan in ids.items() if plan > made.get(name, 0)]:
            ended = log.get_latest_asset_partition_materialization_attempts_without_materializations
            attempts |= {name: run_id for name, (run_id, _) in ended(key, min(unmade) - 1).items()}
    runs = (
        dg.RunsFilter(list(set(attempts.values())), statuses=[dg.DagsterRunStatus.FAILURE])
        if attempts
        else None
    )
    failed_runs = {run.run_id for run in instance.get_runs(runs)} if runs else set()
    return ShownState(
        {name: version for name, version in latest_versions.items() if name not in attempts},
        attempts,
        {name for name, run_id in attempts.items() if run_id in failed_runs},
        ever_planned,
    )


def _version(record: dg.EventLogRecord) -> str | None:
    event = record.asset_materialization
    return (event.tags or {}).get(versions.DATA_VERSION_TAG) if event else None


def check_target(
    latest: dg.EventLogRecord | None,
) -> AssetCheckEvaluationTargetMaterializationData | None:
    """Return a check's pointer to a materialization. The UI hides the checks of earlier ones."""
    return latest and AssetCheckEvaluationTargetMaterializationData(
        storage_id=latest.storage_id, run_id=latest.run_id, timestamp=latest.timestamp
    )


def latest_evaluations(
    instance: dg.DagsterInstance, keys: list[dg.AssetCheckKey]
) -> dict[dg.AssetCheckKey, dg.AssetCheckEvaluation]:
    """Return each check's latest result, unless a run has planned the check since."""
    records = instance.event_log_storage.get_latest_asset_check_execution_by_key(keys)
    evaluations = {key: record.evaluation for key, record in records.items()}
    return {
        key: evaluation
        for key, evaluation in evaluations.items()
        if isinstance(evaluation, dg.AssetCheckEvaluation)
    }
