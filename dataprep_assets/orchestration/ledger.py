"""What Dagster's instance knows of the steps: partitions, and the versions it has recorded.

Receipts are the truth. Whatever is current but not recorded here, as after the instance was lost
or a file went back to an earlier content, is recorded by the next run without any work.
"""

from collections.abc import Sequence

import dagster as dg

from dataprep_assets.pipeline.step import Item, State, Step

DATA_VERSION = "dagster/data_version"


def asset_key(step: Step) -> dg.AssetKey:
    return dg.AssetKey([step.entry, step.kind])


def partitions_name(step: Step) -> str:
    return f"{step.entry}_files"


class Ledger:
    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._versions: dict[Step, dict[str | None, str | None]] = {}

    def sync_partitions(self, step: Step, items: Sequence[Item]) -> None:
        """One partition a file. A listing that failed deletes nothing."""
        keys = [item.partition for item in items if item.partition]
        if step.upstream or not keys:
            return
        name = partitions_name(step)
        present = set(self._instance.get_dynamic_partitions(name))
        if new := [key for key in keys if key not in present]:
            self._instance.add_dynamic_partitions(name, new)
        for key in present.difference(keys):
            self._instance.delete_dynamic_partition(name, key)

    def lacks(self, item: Item) -> bool:
        """Whether the item is current, and Dagster shows another version of it or none."""
        if item.state is not State.CURRENT:
            return False
        if item.step not in self._versions:
            self._versions[item.step] = self._recorded(item.step)
        return self._versions[item.step].get(item.partition) != item.version

    def _recorded(self, step: Step) -> dict[str | None, str | None]:
        if step.partitioned:
            tags = self._instance.event_log_storage.get_latest_tags_by_partition(
                asset_key(step), dg.DagsterEventType.ASSET_MATERIALIZATION, [DATA_VERSION]
            )
            return {partition: found.get(DATA_VERSION) for partition, found in tags.items()}
        event = self._instance.get_latest_materialization_event(asset_key(step))
        latest = event.asset_materialization if event else None
        return {None: (latest.tags or {}).get(DATA_VERSION)} if latest else {}
