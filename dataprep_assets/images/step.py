"""`<set>/index`."""

import os
from collections.abc import Mapping, Sequence
from itertools import islice

import msgspec

from dataprep_assets.corpus.step import Raw
from dataprep_assets.engine.cache import Receipt, Reject
from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.publishing import Publishing
from dataprep_assets.engine.step import State, Task
from dataprep_assets.images.index import IndexedTar, IndexJob
from dataprep_assets.images.manifest import ListedTar, publish
from dataprep_assets.images.tars import find_tars
from dataprep_assets.project.settings import ImageTextSettings
from dataprep_assets.report.metadata import Gallery, Metadata, Table
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.inputs import Listing
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.location import Location


class ImageIndex(Publishing):
    kind = "index"
    outputs = ("index",)
    description = (
        "Where each usable sample lies in its tar, for ImageTextLoader. Every image is decoded, "
        "and corrupt or unpaired samples are listed and left out."
    )

    def __init__(self, entry: str, settings: ImageTextSettings, base: str, layout: Layout) -> None:
        def listing() -> Listing:
            tars = find_tars(settings.files, base)
            note = f"{counted(len(tars.missing), 'tar')} missing: {some_of(tars.missing)}"
            return Listing(tars.files, [], [note] if tars.missing else [])

        raw, folder = Raw(entry, listing, layout), layout.root / "image_text" / entry
        super().__init__(raw, layout, "image_text", settings.max_rejected, folder)

    def job(self) -> IndexJob:
        return IndexJob()

    def settings_version(self) -> str:
        return self.kind

    def copies(self, key: str, passed: bool) -> Mapping[str, str]:
        """None: manifests name the indexes in the cache. A marker tells that a tar has gone."""
        return {}

    def finish(self, items: Sequence[Task]) -> None:
        super().finish(items)
        if all(item.file for item in items):
            publish(self.folder, list(map(self._listed, items)))

    def _listed(self, item: Task) -> ListedTar:
        assert item.file
        fault = "it failed to be indexed" if item.holds_back else "it is not indexed yet"
        return ListedTar(
            self._path_to(item.file.location).encode(errors="backslashreplace").decode(),
            item.file.stat.size,
            item.work,
            item.marks.records - item.marks.rejected,
            item.marks.rejected,
            None if item.state is State.CURRENT else fault,
        )

    def _path_to(self, tar: Location) -> str:
        if isinstance(tar, LocalLocation) and isinstance(self.folder, LocalLocation):
            return os.path.relpath(tar.parent.real().url, self.folder.real().url) + f"/{tar.name}"
        return tar.url

    def result_facts(self, item: Task, receipt: Receipt) -> Metadata:
        tar = receipt.result_as(IndexedTar)
        facts: Metadata = {
            "samples": tar.samples,
            "path": self.folder,
            "first samples": Gallery([(one.jpeg, one.caption) for one in tar.pictures]),
        }
        if receipt.rejected:
            with self.shelf.file(item.work, "rejects").open() as lines:
                rejects = [msgspec.json.decode(line, type=Reject) for line in islice(lines, 20)]
            facts["bad samples"] = Table([{"sample": r.line, "fault": r.reason} for r in rejects])
        return facts

    def outcome(self, items: Sequence[Task]) -> str | None:
        if not (done := [item.marks for item in items if item.state is State.CURRENT]):
            return None
        samples = counted(sum(marks.records - marks.rejected for marks in done), "sample")
        return f"{samples} in {counted(len(done), 'tar')}\n  {self.folder.shown()}"
