"""The asset `<dataset>/bands`."""

from collections.abc import Sequence

from dataprep_assets.compute.rows import Workspace
from dataprep_assets.dedup.bands import Grouped, find_groups
from dataprep_assets.dedup.minhash_step import MinHash
from dataprep_assets.dedup.near import GroupFile
from dataprep_assets.dedup.signatures import SUFFIX, SignedFile
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.model.kind import Kind
from dataprep_assets.engine.model.step import Plan, RunContext, Task, receipts_of
from dataprep_assets.engine.plan.fan_in import FanInStep
from dataprep_assets.report.metadata import Metadata
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.columns import ColumnFile


def _suffix(number: int) -> str:
    return f"groups_{number}"


class Bands(FanInStep):
    kind = Kind(
        "bands",
        version=1,
        description="The groups of documents that share a band of their MinHash signatures, "
        "across all sources. The mixture checks which of them are true copies.",
        upstream=("minhash",),
        outputs=(_suffix(0),),
    )

    def __init__(self, entry: str, signatures: Sequence[MinHash], bands: int) -> None:
        super().__init__(entry, signatures, signatures[0].layout)
        self._bands = bands

    def settings(self, own_files: Sequence[Plan]) -> NamedValues:
        return {}

    def defect(self, task: Task) -> str | None:
        return "a file of its groups is missing" if task.cache.lacks_an_output() else None

    def make(self, task: Task, run: RunContext) -> Grouped:
        receipts, space = receipts_of(task.inputs), Workspace(run.pool, run.scratch / self.name)
        files = [
            ColumnFile(CheckedFile(source.cache.file(SUFFIX), receipt.outputs[SUFFIX]))
            for source, receipt in zip(task.inputs, receipts, strict=True)
        ]
        keys = [self._bands * receipt.result_as(SignedFile).documents for receipt in receipts]
        advance = run.begin(self.name, sum(keys), "band")
        return find_groups(files, keys, lambda n: task.cache.file(_suffix(n)), space, advance)

    def metadata(self, task: Task) -> Metadata:
        grouped = task.result(Grouped)
        return {"groups of possible copies": sum(grouped.groups), "their members": grouped.members}


def group_files(task: Task) -> list[GroupFile]:
    """Open a current task's result. Its files are numbered in the order of the task's inputs."""
    receipt = task.cache.receipt()
    return [
        GroupFile(CheckedFile(task.cache.file(_suffix(n)), receipt.outputs[_suffix(n)]), groups)
        for n, groups in enumerate(receipt.result_as(Grouped).groups)
    ]
