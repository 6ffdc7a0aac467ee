"""Finds the entropy files of corpora that the project no longer scores."""

import re
from collections.abc import Collection

from dataprep_assets.engine.maintain.publishing_kind import Files
from dataprep_assets.engine.maintain.removed import FolderPerEntry, RecordedCopies
from dataprep_assets.engine.model.layout import Layout

SOURCES, ENTROPIES = "entropy_sources", "entropies"
CHUNK_NAME = re.compile(r"(?P<name>[^/]+)\.chunk\.\d+\.jsonl")


def find_removed(layout: Layout, live: Collection[str]) -> dict[str, Files]:
    find_copies = RecordedCopies("entropies", lambda layout, entry: layout.root / ENTROPIES)
    removed = find_copies(layout, live)
    for entry, files in FolderPerEntry(SOURCES)(layout, live).items():
        # Only empty files that are named after a chunk are ours.
        empty = {
            file: 0 for file, size in files.items() if not size and CHUNK_NAME.fullmatch(file.name)
        }
        removed[entry] = removed.get(entry, {}) | empty
    return removed
