"""Compares the partitions that a run has selected with the files that there are now.

Dagster lists a corpus's partitions as they were at the last run, tick or reload. With the sensor
off, files may have come and gone since.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Step
from dataprep_assets.errors import DataprepError
from dataprep_assets.orchestration.internals.requests import is_in_backfill
from dataprep_assets.orchestration.recording.ledger import Ledger, asset_key, partitions_name
from dataprep_assets.report.wording import some_of


@dataclass(frozen=True)
class SelectedFiles:
    steps: Sequence[Step] = ()
    """The selected per-file steps, which all belong to one entry."""
    keys: frozenset[str] | None = None
    """The partitions to build. None stands for all that the selected assets need."""
    gone: frozenset[str] = frozenset()
    """The selected partitions whose files have been deleted."""

    @classmethod
    def of(cls, context: dg.AssetExecutionContext, graph: Graph) -> "SelectedFiles":
        """List the entry's files. A selection of all partitions also takes the new files."""
        names = [key.to_user_string() for key in context.selected_asset_keys]
        steps = [step for step in graph.named(names) if step.partitioned] if names else []
        if not steps or not (context.has_partition_key or context.has_partition_key_range):
            return cls()
        (raw,) = (s for s in graph.steps if s.lists_files and s.entry == steps[0].entry)
        listed = {task.partition for task in raw.plan({}).tasks if task.partition}
        keys = frozenset(context.partition_keys)
        known = context.instance.get_dynamic_partitions(partitions_name(raw))
        # A run of one partition means that file, even if Dagster knows of no other.
        means_all = (len(keys) > 1 or is_in_backfill(context.run)) and keys == set(known)
        # A listing that failed has no keys, and says nothing about what is gone.
        gone = keys - listed if listed else frozenset()
        return cls(steps, keys | listed if means_all else keys, gone)

    def report_gone(self, context: dg.AssetExecutionContext) -> Iterator[dg.AssetMaterialization]:
        """Log the deleted files, and record them for a backfill, which waits for each partition.

        A run that was asked only for deleted files fails, unless it is a part of a backfill.
        """
        in_backfill = is_in_backfill(context.run)
        if self.gone == self.keys and not in_backfill:
            raise DataprepError(f'no file has the key "{min(self.gone)}".')
        if gone := sorted(self.gone):
            context.log.warning(f"Deleted since Dagster listed the files: {some_of(gone)}.")
        note = {"deleted": "The file is gone. Its partition is removed after the backfill."}
        for step in self.steps if in_backfill else ():
            for partition in gone:
                yield dg.AssetMaterialization(asset_key(step), None, note, partition)

    def delete_gone(self, context: dg.AssetExecutionContext) -> None:
        """Delete the partitions that only this run still needed."""
        if self.gone:
            Ledger(context.instance).delete_partitions(self.steps[0], self.gone, context.run.run_id)
