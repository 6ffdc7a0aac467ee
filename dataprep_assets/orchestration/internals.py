"""All that dataprep uses of Dagster beyond its public interface. Check it at each upgrade."""

from collections.abc import Mapping
from pathlib import Path

import dagster as dg
from dagster._core.definitions import data_version as versions
from dagster._core.definitions.source_asset import SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION
from dagster._core.events import AssetMaterializationPlannedData
from dagster._core.storage.tags import HIDDEN_TAG_PREFIX


def open_at(home: Path) -> dg.DagsterInstance:
    """Open the instance in a folder, and create all its tables if it is new."""
    instance = dg.DagsterInstance.from_config(str(home))
    instance.all_instigator_state()
    return instance


def op_context(context: dg.AssetExecutionContext) -> dg.OpExecutionContext:
    return context.op_execution_context


def silent_output(key: dg.AssetKey) -> dg.MaterializeResult[None]:
    """Return an asset's output, which lets the steps downstream run and records nothing itself.

    A plain output would give all files of a range one data version, in place of their own.
    """
    return dg.MaterializeResult(
        asset_key=key, metadata={SYSTEM_METADATA_KEY_SOURCE_ASSET_OBSERVATION: True}
    )


def plan_asset(context: dg.OpExecutionContext, key: dg.AssetKey, partition: str | None) -> None:
    """Add one partition to those that a run has planned. The public way takes only a range."""
    planned = dg.DagsterEvent.build_asset_materialization_planned_event(
        context.job_name, context.op.name, AssetMaterializationPlannedData(key, partition)
    )
    context.instance.report_dagster_event(planned, context.run_id, "DEBUG")


def hidden_tag(name: str) -> str:
    """Return the name of a run's tag that the UI does not show."""
    return HIDDEN_TAG_PREFIX + name


def tag_run(context: dg.OpExecutionContext, tags: Mapping[str, str]) -> None:
    context.instance.add_run_tags(context.run_id, tags)


def fail_run(instance: dg.DagsterInstance, run: dg.DagsterRun, message: str) -> None:
    instance.report_run_failed(run, message)


def version_tags(
    data_version: str, code_version: str, inputs: Mapping[dg.AssetKey, dg.EventLogRecord]
) -> dict[str, str]:
    """Return a materialization's tags. Without its inputs' versions, the UI calls it unsynced."""
    tags = {
        versions.DATA_VERSION_TAG: data_version,
        versions.CODE_VERSION_TAG: code_version,
        versions.DATA_VERSION_IS_USER_PROVIDED_TAG: "true",
    }
    for key, record in inputs.items():
        tags[versions.get_input_data_version_tag(key)] = _version(record) or ""
        tags[versions.get_input_event_pointer_tag(key)] = str(record.storage_id)
    return tags


def recorded_version(
    instance: dg.DagsterInstance, key: dg.AssetKey, latest: dg.EventLogRecord | None
) -> str | None:
    """Return the version of an asset without partitions, unless it has failed since."""
    planned = instance.event_log_storage.get_latest_planned_materialization_info(key)
    if not latest or (planned and planned.storage_id > latest.storage_id):
        return None
    return _version(latest)


def recorded_versions(instance: dg.DagsterInstance, key: dg.AssetKey) -> dict[str, str | None]:
    """Return the version of each partition, except for the partitions that have failed since."""
    log, tag = instance.event_log_storage, versions.DATA_VERSION_TAG
    tags = log.get_latest_tags_by_partition(key, dg.DagsterEventType.ASSET_MATERIALIZATION, [tag])
    failed = log.get_latest_asset_partition_materialization_attempts_without_materializations(key)
    return {name: of.get(tag) for name, of in tags.items() if name not in failed}


def _version(record: dg.EventLogRecord) -> str | None:
    event = record.asset_materialization
    return (event.tags or {}).get(versions.DATA_VERSION_TAG) if event else None
