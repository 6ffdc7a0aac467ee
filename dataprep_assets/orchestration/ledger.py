"""Tracks what Dagster's instance knows of the steps: their partitions and recorded versions.

Receipts are the truth. Whatever is current but not recorded here, as after the instance was lost
or a file went back to an earlier content, is recorded by the next run without any work.
"""

from collections.abc import Mapping
from typing import Any

import dagster as dg

from dataprep_assets.engine.step import Step
from dataprep_assets.engine.task import Plan, Task
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.metadata import metadata


def asset_key(step: Step) -> dg.AssetKey:
    return dg.AssetKey(step.name.split("/"))


def partitions_name(step: Step) -> str:
    return f"{step.entry}_files"


class Ledger:
    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._versions: dict[Step, Mapping[Any, str | None]] = {}
        self._latest: dict[Step, dg.EventLogRecord | None] = {}

    def sync_partitions(self, plan: Plan) -> bool:
        """Keep a partition for each listed file, and return whether any partition was deleted."""
        keys = [task.partition for task in plan.tasks if task.partition]
        # A listing that failed has no keys, and deletes nothing.
        if not plan.step.lists_files or not keys:
            return False
        name = partitions_name(plan.step)
        present = set(self._instance.get_dynamic_partitions(name))
        if new := [key for key in keys if key not in present]:
            self._instance.add_dynamic_partitions(name, new)
        for key in present.difference(keys):
            self._instance.delete_dynamic_partition(name, key)
        return not present.issubset(keys)

    def lacks(self, task: Task) -> bool:
        """Return whether the task is current, while Dagster shows another version of it or none."""
        if not task.current:
            return False
        if (step := task.step) not in self._versions:
            instance, key = self._instance, asset_key(step)
            self._versions[step] = (
                internals.recorded_versions(instance, key)
                if step.partitioned
                else {None: internals.recorded_version(instance, key, self._latest_of(step))}
            )
        return self._versions[step].get(task.partition) != task.data_version

    def _latest_of(self, step: Step) -> dg.EventLogRecord | None:
        if step not in self._latest:
            found = self._instance.fetch_materializations(asset_key(step), 1).records
            self._latest[step] = next(iter(found), None)
        return self._latest[step]

    def materialization(self, task: Task) -> dg.AssetMaterialization:
        """Return a current task's event. Record each event before asking for the next."""
        step = task.step
        inputs = {asset_key(one): last for one in step.upstream if (last := self._latest_of(one))}
        self._latest.pop(step, None)
        return dg.AssetMaterialization(
            asset_key(step),
            partition=task.partition,
            metadata=metadata(step.metadata(task)),
            tags=internals.version_tags(task.data_version, str(step.kind.version), inputs),
        )
