"""The asset `<set>/index`, which indexes each image-text tar and publishes their manifest."""

import os
from collections.abc import Mapping, Sequence
from functools import cached_property

from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.documents.rejects import REJECTS_CHECK, RejectingStep, first_rejects
from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache.keys import NamedValues
from dataprep_assets.engine.maintain.garbage import BUILDS
from dataprep_assets.engine.maintain.publishing_kind import PublishingKind, Retention
from dataprep_assets.engine.maintain.removed import FolderPerEntry
from dataprep_assets.engine.maintain.verification import note_damaged
from dataprep_assets.engine.model.aliases import aliases_of
from dataprep_assets.engine.model.damage import Findings
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Plan, RunContext, Task
from dataprep_assets.engine.plan.publishing import Publisher
from dataprep_assets.errors import DamagedError
from dataprep_assets.images.index import IndexedTar, IndexJob
from dataprep_assets.images.manifest import ListedTar, builds_of, outdated, publish, read_listed
from dataprep_assets.report.metadata import Gallery, Metadata, Outcome, Row, Table
from dataprep_assets.report.wording import counted
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.location import Location

_FOLDER = "image_text"


def _retention(graph: Graph, keep: int | None) -> Retention:
    """Tell `gc` to keep `keep` builds of each set, or all, and the indexes that they list."""
    layout = graph.layout
    sets = [builds_of(layout.root / _FOLDER / name) for name in (layout.root / _FOLDER).names()]
    old = [manifest for manifests in sets for manifest in manifests[keep:] if keep]
    kept = {
        tar.index
        for manifests in sets
        for manifest in manifests[:keep]
        for tar in read_listed(manifest)
    }
    return Retention(dict.fromkeys(old, BUILDS), lambda entry: entry.key in kept)


class ImageIndex(RejectingStep):
    kind = PublishingKind(
        "index",
        version=1,
        description="Where each usable sample lies in its tar, for ImageTextLoader. Every image is "
        "decoded, and corrupt or unpaired samples are listed and left out.",
        upstream=("raw",),
        outputs=("index",),
        checks=REJECTS_CHECK,
        find_removed=FolderPerEntry(_FOLDER),
        published=(rf"{_FOLDER}/\w+/([0-9a-f]{{16}}/)?manifest\.jsonl",),
        retention=_retention,
    )

    def __init__(self, raw: Raw, max_rejected: float) -> None:
        super().__init__([raw], raw.layout, "image_text", max_rejected)
        self.folder = raw.layout.root / _FOLDER / raw.entry
        # Manifests name the indexes in the cache, so nothing is copied. The publisher's markers
        # are what tells that a tar has come or gone.
        self.publisher = Publisher(self, self.folder, lambda partition, passed: {})

    def settings(self, shared: Sequence[Task]) -> NamedValues:
        return {}

    @cached_property
    def _aliases(self) -> Mapping[str, str]:
        return aliases_of(self.layout).indexes

    def key_of(self, task: Task, digest: str) -> str:
        key = super().key_of(task, digest)
        return self._aliases.get(key, key)

    def job(self, task: Task, run: RunContext) -> IndexJob:
        return IndexJob()

    def read_back(self, plan: Plan, pool: Pool) -> Findings:
        findings = super().read_back(plan, pool)
        if len(plan.current) == len(plan.tasks):
            differing = outdated(self.folder, list(map(self._manifest_row, plan.tasks)))
            errors = [
                DamagedError(file.url, "it does not list the set's tars") for file in differing
            ]
            if errors:
                note_damaged(plan.tasks[0], errors)
            findings += Findings(2, errors)
        return findings

    def finish(self, plan: Plan) -> None:
        super().finish(plan)
        if all(task.file for task in plan.tasks):
            publish(self.folder, list(map(self._manifest_row, plan.tasks)))

    def _manifest_row(self, task: Task) -> ListedTar:
        assert task.file
        cache = task.cache_entry or self.layout.cache_dir(self.kind.name).entry("")
        fault = "it failed to be indexed" if task.blocks_others else "it is not indexed yet"
        return ListedTar(
            self._path_to(task.file.location).encode(errors="backslashreplace").decode(),
            task.size,
            cache.key,
            cache.records - cache.rejected,
            cache.rejected,
            None if task.current else fault,
        )

    def _path_to(self, tar: Location) -> str:
        if isinstance(tar, LocalLocation) and isinstance(self.folder, LocalLocation):
            return os.path.relpath(tar.parent.real().url, self.folder.real().url) + f"/{tar.name}"
        return tar.url

    def metadata(self, task: Task) -> Metadata:
        tar = task.result(IndexedTar)
        shown: Metadata = {
            "path": self.folder,
            "samples": tar.samples,
            "first samples": Gallery([(picture.jpeg, picture.caption) for picture in tar.pictures]),
        }
        return shown | self.record_counts(task)

    def bad_records(self, task: Task) -> Metadata:
        file = file_name(task.partition or "")
        rows: list[Row] = [
            {"file": file, "sample": r.line, "fault": r.reason} for r in first_rejects(task.cache)
        ]
        return {"bad samples": Table(rows)} if rows else {}

    def totals(self, tasks: Sequence[Task]) -> Metadata:
        samples = sum(task.cache.records - task.cache.rejected for task in tasks)
        return {"samples": samples, **super().totals(tasks)}

    def outcome(self, plan: Plan) -> Outcome:
        samples = sum(task.cache.records - task.cache.rejected for task in plan.current)
        tars = counted(len(plan.current), "tar")
        return Outcome(f"{counted(samples, 'sample')} in {tars}", self.folder)
