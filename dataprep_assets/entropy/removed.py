"""Finds the entropy files of corpora that the project no longer scores."""

import re
from collections.abc import Collection

from dataprep_assets.engine.layout import Layout
from dataprep_assets.engine.removed import Files, FolderPerEntry

SOURCES, ENTROPIES = "entropy_sources", "entropies"


def find_removed(layout: Layout, live: Collection[str]) -> dict[str, Files]:
    """Go by each corpus's list of chunks, since the Arrow files of all corpora share a folder."""
    found = FolderPerEntry(SOURCES)(layout, live)
    if not any(found.values()):
        return {}
    in_use = {chunk for entry in live for chunk in (layout.root / SOURCES / entry).names()}
    owners = {file.name: entry for entry, files in found.items() for file in files}
    for path, stat in (layout.root / ENTROPIES).walk().items():
        shard = re.fullmatch(r".*/([^/]+)\.shard_\d+\.arrow(\.complete)?", path)
        if shard and shard[1] in owners and shard[1] not in in_use:
            # The list of chunks goes last, or an interrupted removal would leave files unowned.
            entry = owners[shard[1]]
            found[entry] = {layout.root / ENTROPIES / path: stat.size} | found[entry]
    return found
