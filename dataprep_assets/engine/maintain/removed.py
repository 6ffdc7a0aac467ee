"""Finds what entries have left in the output folder since they were removed from the project."""

from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from dataprep_assets.engine.maintain.publishing_kind import Files, publishing_kinds
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.layout import Layout, is_ours
from dataprep_assets.engine.plan.publishing import recorded_files
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.reads import read_each


@dataclass(frozen=True)
class FolderPerEntry:
    """Finds the removed entries of a kind that publishes in `<name>/<entry>/`."""

    name: str
    is_own: Callable[[Location], bool] = lambda file: True
    """Says whether a file that has one of the kind's paths was written by it."""

    def __call__(self, layout: Layout, live: Collection[str]) -> dict[str, Files]:
        top = layout.root / self.name
        return {
            entry: {
                top / entry / path: stat.size
                for path, stat in (top / entry).walk().items()
                if is_ours(f"{self.name}/{entry}/{path}") and self.is_own(top / entry / path)
            }
            for entry in top.names()
            if entry not in live and (top / entry).is_folder()
        }


@dataclass(frozen=True)
class RecordedCopies:
    """Finds the removed entries of a kind with a `Publisher`, by what that has recorded writing."""

    kind: str
    folder: Callable[[Layout, str], Location]
    """Returns the folder in which an entry publishes. Entries may share one."""

    def __call__(self, layout: Layout, live: Collection[str]) -> dict[str, Files]:
        def copies(entry: str) -> tuple[list[Location], list[Location]]:
            paths, records = recorded_files(layout, entry, self.kind)
            return [self.folder(layout, entry) / path for path in sorted(paths)[::-1]], records

        gone = {name: copies(name) for name in layout.published.names() if name not in live}
        if not any(files for files, _ in gone.values()):
            return {}
        in_use = {file for entry in live for file in copies(entry)[0]}
        by_entry = {}
        for entry, (files, records) in gone.items():
            # The records go last, or an interrupted removal would leave files unowned.
            if own := _with_sizes([file for file in files if file not in in_use]):
                by_entry[entry] = own | _with_sizes(records)
        return by_entry


def _with_sizes(files: list[Location]) -> Files:
    stats = read_each(lambda file: file.stat(), files)
    return {file: stat.size for file, stat in zip(files, stats, strict=True) if stat}


def removed_entries(graph: Graph) -> dict[str, Files]:
    """Return the published files that no asset of the project makes, by their entries' names.

    An entry is left out as long as the project reads any of its files.
    """
    by_entry: dict[str, Files] = defaultdict(dict)
    for kind in publishing_kinds():
        live = {step.entry for step in graph.steps if step.kind is kind}
        for entry, files in kind.find_removed(graph.layout, live).items():
            by_entry[entry] |= files
    unread = (entry for entry in sorted(by_entry) if not any(map(graph.reads, by_entry[entry])))
    return {entry: by_entry[entry] for entry in unread if by_entry[entry]}
