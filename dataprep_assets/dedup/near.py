"""`dedup: near`: joins the documents that share a band into clusters, transitively."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.dedup.bands import MEMBER, positions_in
from dataprep_assets.storage.checksums import CheckedFile

NEAR_DUPLICATE = "near_duplicate"
REASONS = {NEAR_DUPLICATE: "Near-duplicates"}

_CHUNK_BYTES = 4 << 20


@dataclass(frozen=True)
class GroupFile:
    file: CheckedFile
    groups: int


def cluster_roots(documents: NDArray[np.uint64], files: Sequence[GroupFile]) -> NDArray[np.int64]:
    """Cluster only these sorted documents. Return for each the place of its cluster's first."""
    from dataprep_assets.clean.kernels.clusters import flatten, join

    parents = np.arange(len(documents), dtype=np.int64)
    for one in (one for one in files if one.groups):
        anchors = np.full(one.groups, -1, np.int64)
        with one.file.open() as stream:
            while len(rows := np.frombuffer(stream.read(_CHUNK_BYTES), MEMBER)):
                places, counts = positions_in(documents, rows["document"])
                places, groups = places[counts], rows["group"][counts]
                # Each member is joined to one member of its group, so a group costs linear time.
                is_new = anchors[groups] < 0
                anchors[groups[is_new]] = places[is_new]
                join(parents, anchors[groups], places)
    flatten(parents)
    return parents
