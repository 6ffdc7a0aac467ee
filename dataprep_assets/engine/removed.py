"""Finds what entries have left in the output folder since they were removed from the project."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import dataclass

from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.kind import KINDS
from dataprep_assets.engine.layout import Layout, is_ours
from dataprep_assets.storage.location import Location

Files = dict[Location, int]
"""Files with their sizes."""
FindRemoved = Callable[[Layout, Collection[str]], dict[str, Files]]
"""Given the entries that still have a kind of asset, returns the published files of all others."""


@dataclass(frozen=True)
class FolderPerEntry:
    """Finds the removed entries of a kind that publishes in `<name>/<entry>/`."""

    name: str
    files: Callable[[], str] = lambda: ".*"
    """Returns a pattern for the names of the kind's files. Users may put theirs beside them."""

    def __call__(self, layout: Layout, live: Collection[str]) -> dict[str, Files]:
        top, own = layout.root / self.name, re.compile(self.files(), re.DOTALL)
        return {
            entry: {
                top / entry / path: stat.size
                for path, stat in (top / entry).walk().items()
                if is_ours(f"{self.name}/{entry}/{path}")
                and own.fullmatch(posixpath.basename(path))
            }
            for entry in top.names()
            if entry not in live and (top / entry).is_folder()
        }


def removed_entries(graph: Graph) -> dict[str, Files]:
    """Return the published files that no asset of the project makes, by their entries' names.

    An entry is left out as long as the project reads any of its files.
    """
    found: dict[str, Files] = defaultdict(dict)
    for kind in KINDS.values():
        live = {step.entry for step in graph.steps if step.kind is kind}
        for entry, files in (
            kind.find_removed(graph.layout, live) if kind.find_removed else {}
        ).items():
            found[entry] |= files
    unread = (entry for entry in sorted(found) if not any(map(graph.reads, found[entry])))
    return {entry: found[entry] for entry in unread if found[entry]}
