"""What Dagster's instance knows of the steps: partitions, and the versions it has recorded.

Receipts are the truth. Whatever is current but not recorded here, as after the instance was lost
or a file went back to an earlier content, is recorded by the next run without any work.
"""

import dagster as dg

from dataprep_assets.engine.step import Step
from dataprep_assets.engine.task import Plan, Task

DATA_VERSION = "dagster/data_version"


def asset_key(step: Step) -> dg.AssetKey:
    return dg.AssetKey(step.name.split("/"))


def partitions_name(step: Step) -> str:
    return f"{step.entry}_files"


class Ledger:
    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._versions: dict[Step, dict[str | None, str | None]] = {}
        self._inputs: dict[Step, dict[str, str]] = {}

    def sync_partitions(self, plan: Plan) -> bool:
        """One partition a file; true if any was deleted. A listing that failed deletes nothing."""
        step, keys = plan.step, [task.partition for task in plan.tasks if task.partition]
        if step.upstream or not keys:
            return False
        name = partitions_name(step)
        present = set(self._instance.get_dynamic_partitions(name))
        if new := [key for key in keys if key not in present]:
            self._instance.add_dynamic_partitions(name, new)
        for key in present.difference(keys):
            self._instance.delete_dynamic_partition(name, key)
        return not present.issubset(keys)

    def lacks(self, task: Task) -> bool:
        """Whether the task is current, and Dagster shows another version of it or none."""
        if not task.current:
            return False
        if task.step not in self._versions:
            self._versions[task.step] = self._recorded(task.step)
        return self._versions[task.step].get(task.partition) != task.version

    def _recorded(self, step: Step) -> dict[str | None, str | None]:
        """Without those that Dagster shows as failed since."""
        key, log = asset_key(step), self._instance.event_log_storage
        if step.partitioned:
            materialized = dg.DagsterEventType.ASSET_MATERIALIZATION
            tags = log.get_latest_tags_by_partition(key, materialized, [DATA_VERSION])
            failed = (
                log.get_latest_asset_partition_materialization_attempts_without_materializations(
                    key
                )
            )
            return {name: of.get(DATA_VERSION) for name, of in tags.items() if name not in failed}
        latest, planned = self._latest(step), log.get_latest_planned_materialization_info(key)
        if not latest or (planned and planned.storage_id > latest.storage_id):
            return {}
        return {None: _version(latest)}

    def _latest(self, step: Step) -> dg.EventLogRecord | None:
        return next(iter(self._instance.fetch_materializations(asset_key(step), 1).records), None)

    def provenance(self, task: Task) -> dict[str, str]:
        """A materialization's tags. Without its inputs' versions, the UI calls it unsynced."""
        if task.step not in self._inputs:
            self._inputs[task.step] = {}
            for step in task.step.upstream:
                if latest := self._latest(step):
                    self._inputs[task.step] |= {
                        f"dagster/input_data_version/{step.name}": _version(latest) or "",
                        f"dagster/input_event_pointer/{step.name}": str(latest.storage_id),
                    }
        return self._inputs[task.step] | {
            DATA_VERSION: task.version,
            "dagster/code_version": str(task.step.kind.version),
            "dagster/data_version_is_user_provided": "true",
        }


def _version(record: dg.EventLogRecord) -> str | None:
    event = record.asset_materialization
    return (event.tags or {}).get(DATA_VERSION) if event else None
