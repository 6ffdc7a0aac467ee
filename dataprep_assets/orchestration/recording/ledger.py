"""Compares what Dagster shows with the steps' plans, and makes the events that close the gap.

Receipts are the truth. Every run, every tick of the sensor and `dataprep ui` ask the ledger what
Dagster lacks. So the pages are right whatever started the work, and after the instance was lost.
"""

from collections.abc import Collection, Mapping, Sequence

import dagster as dg

from dataprep_assets.engine.model.step import Plan, Step, Task
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.card_links import cards_address
from dataprep_assets.orchestration.internals.requests import backfilled_entries, partitions_of_runs
from dataprep_assets.orchestration.recording.metadata import metadata
from dataprep_assets.orchestration.recording.totals import AssetTotals, totals_match
from dataprep_assets.report.metadata import Check

_TOTALS = internals.hidden_tag("dataprep_totals")
PAGE_TAG = internals.hidden_tag("dataprep_page")
PAGE_VERSION = "2"
"""The version of an asset's metadata. An unpartitioned asset without it is recorded again."""
_RESULT = "result"
# SQLite binds at most 32,766 values in a statement, and a key takes two.
_KEYS_PER_INSERT = 10_000


def asset_key(step: Step) -> dg.AssetKey:
    return dg.AssetKey(step.name.split("/"))


def partitions_name(step: Step) -> str:
    return f"{step.entry}_files"


def can_show_failure(task: Task) -> bool:
    """Return whether the UI can show a task as failed. A failed listing has no partition."""
    return bool(task.partition) or not task.step.partitioned


class Ledger:
    """A cached view of Dagster's records. Make a new ledger for each run and each tick."""

    def __init__(self, instance: dg.DagsterInstance) -> None:
        self._instance = instance
        self._cards = cards_address(internals.home_of(instance))
        self._shown: dict[Step, internals.ShownState] = {}
        self._latest: dict[Step, dg.EventLogRecord | None] = {}
        self._materialized: set[Step] = set()

    def shown(self, step: Step) -> internals.ShownState:
        """Return what the UI showed of an asset when this ledger first looked."""
        if step not in self._shown:
            key, latest = asset_key(step), self._latest_of(step)
            self._shown[step] = internals.shown(self._instance, key, latest, step.partitioned)
        return self._shown[step]

    def _latest_of(self, step: Step) -> dg.EventLogRecord | None:
        if step not in self._latest:
            records = self._instance.fetch_materializations(asset_key(step), 1).records
            self._latest[step] = next(iter(records), None)
        return self._latest[step]

    def sync_partitions(self, plan: Plan) -> bool:
        """Keep a partition for each listed file, and return whether any partition was deleted."""
        keys = [task.partition for task in plan.tasks if task.partition]
        # A listing that failed has no keys, and deletes nothing.
        if not plan.step.lists_files or not keys:
            return False
        name = partitions_name(plan.step)
        present = set(self._instance.get_dynamic_partitions(name))
        new = [key for key in keys if key not in present]
        for start in range(0, len(new), _KEYS_PER_INSERT):
            self._instance.add_dynamic_partitions(name, new[start : start + _KEYS_PER_INSERT])
        return self.delete_partitions(plan.step, present.difference(keys))

    def delete_partitions(
        self, step: Step, keys: Collection[str], ending_run: str | None = None
    ) -> bool:
        """Delete partitions, and return whether any was deleted.

        Dagster fails a backfill or a run that loses a partition, so theirs stay until they end.
        """
        if not keys or step.entry in backfilled_entries(self._instance):
            return False
        unused = set(keys) - partitions_of_runs(self._instance, ending_run)
        for key in unused:
            self._instance.delete_dynamic_partition(partitions_name(step), key)
        return bool(unused)

    def lacks(self, task: Task) -> bool:
        """Return whether Dagster has yet to record that a task is current or has failed."""
        step = task.step
        if task.current:
            if not step.partitioned and self._latest_tags(step).get(PAGE_TAG) != PAGE_VERSION:
                return True
            return self.shown(step).versions.get(task.partition) != task.data_version
        return (
            task.failed and can_show_failure(task) and task.partition not in self.shown(step).failed
        )

    def _latest_tags(self, step: Step) -> Mapping[str, str]:
        latest = self._latest_of(step)
        event = latest and latest.asset_materialization
        return (event and event.tags) or {}

    def lacks_overview(self, plan: Plan) -> bool:
        """Return whether the overview shows old totals or an old failure, though no file is due.

        That happens when a file is deleted. Only a materialization can change the overview.
        """
        is_settled = all(task.current or task.blocks_others for task in plan.tasks)
        if not plan.step.partitioned or not plan.current or not is_settled:
            return False
        if not totals_match(self._latest_tags(plan.step).get(_TOTALS, ""), plan.tasks):
            return True
        shows_failure = plan.step not in self._materialized and None in self.shown(plan.step).failed
        return shows_failure and len(plan.current) == len(plan.tasks)

    def materialization(self, task: Task, totals: AssetTotals | None) -> dg.AssetMaterialization:
        """Return a current task's event. Record each event before asking for the next."""
        step = task.step
        self._materialized.add(step)
        inputs = {
            asset_key(upstream): last
            for upstream in step.upstream
            if (last := self._latest_of(upstream))
        }
        self._latest.pop(step, None)
        values = {
            name: own for name, own in step.metadata(task).items() if name not in step.withheld
        }
        tags = internals.version_tags(
            task.data_version, str(step.kind.version), inputs, step.follows_inputs
        )
        tags[PAGE_TAG] = PAGE_VERSION
        if totals:
            values, tags = totals.with_file(task, values), tags | {_TOTALS: totals.version}
        return internals.materialization(
            asset_key(step), task.partition, metadata(values, self._cards), tags
        )

    def evaluations(
        self, step: Step, checks: Sequence[Check], always: Collection[dg.AssetCheckKey] = ()
    ) -> list[dg.AssetCheckEvaluation]:
        """Return events for the checks whose results Dagster lacks, and for those in `always`."""
        target = internals.check_target(self._latest_of(step))
        events = [
            dg.AssetCheckEvaluation(
                asset_key(step),
                check.name,
                check.passed,
                # The summary is metadata, since in a description a file's name is read as Markdown.
                metadata({_RESULT: check.summary, **check.metadata}),
                target,
                dg.AssetCheckSeverity.WARN if check.only_warns else dg.AssetCheckSeverity.ERROR,
            )
            for check in checks
        ]
        keys = [event.asset_check_key for event in events]
        known = internals.latest_evaluations(self._instance, keys)
        return [
            event
            for key, event in zip(keys, events, strict=True)
            if key in always or key not in known or _verdict(known[key]) != _verdict(event)
        ]


def _verdict(event: dg.AssetCheckEvaluation) -> tuple[object, ...]:
    target = event.target_materialization_data
    return event.passed, event.severity, event.metadata.get(_RESULT), target and target.storage_id
