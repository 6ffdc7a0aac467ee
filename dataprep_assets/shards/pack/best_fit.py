"""`packing: best_fit`: rearranges the stream, with padding, so that it is cut between documents.

A document longer than a sequence gives whole sequences and a remainder. Remainders and shorter
documents go, longest first, each into the sequence that it leaves fullest. That is done for one
window of the stream at a time. With `packing: none`, each sample has a sequence to itself.
"""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.pool import Pool
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.extents import EXTENT, PADDING, Extents, Rows, write_extents
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.shards.pack.stream_range import StreamRange, documents_in, require_sound_tables
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile

_WINDOW_IDS, _WINDOW_SEQUENCES = 1 << 24, 256


@dataclass(frozen=True)
class Cuts:
    """How many documents packing had to cut, how many cuts it made, and how many tokens it saw."""

    documents: int = 0
    cuts: int = 0
    tokens: int = 0


def repack(
    extents: Extents,
    files: Sequence[TokenFile],
    settings: DatasetSettings,
    target: Location,
    scratch: Location,
    pool: Pool,
) -> Cuts:
    """Write the extents of the rearranged stream to `target`, and count the cuts."""
    length = settings.seq_len + 1
    width = max(_WINDOW_IDS, _WINDOW_SEQUENCES * length)
    parts = {start: scratch / f"window-{start}" for start in range(0, extents.total, width)}
    require_sound_tables(files, pool)
    tasks = [
        partial(_pack_window, StreamRange.of(extents, files, start, start + width), settings, part)
        for start, part in parts.items()
    ]
    done = pool.map(tasks)
    if sum(window.tokens for window in done) != extents.total:
        raise DataprepError("the build was not published, because packing lost count of tokens.")
    pool.map([partial(_join, list(parts.values()), target)])
    return Cuts(sum(window.documents for window in done), sum(window.cuts for window in done))


def _join(parts: list[Location], target: Location) -> None:
    write_extents(target, (np.frombuffer(part.read(), EXTENT) for part in parts))


def _pack_window(window: StreamRange, settings: DatasetSettings, part: Location) -> Cuts:
    documents = documents_in(window.extents.between(window.start, window.stop)[0], window.files)[0]
    # Copies of a repeated document have the same length, and would end up side by side. So the
    # first copies are packed together, then the second copies, and so on.
    order = np.lexsort((documents["start"], documents["file"]))
    new = np.append(True, documents[order][1:] != documents[order][:-1])[: len(order)]
    places, copy = np.arange(len(order)), np.empty(len(order), np.int64)
    copy[order] = places - np.maximum.accumulate(np.where(new, places, 0))
    packed = [_pack_documents(documents[copy == number], settings) for number in np.unique(copy)]
    part.write(b"".join(rows.tobytes() for rows in packed), durable=False)
    cuts = (documents["size"] - 1) // (settings.seq_len + 1)
    return Cuts(int((cuts > 0).sum()), int(cuts.sum()), int(documents["size"].sum()))


def _pack_documents(documents: Rows, settings: DatasetSettings) -> Rows:
    length = settings.seq_len + 1
    whole, remainders = documents.copy(), documents.copy()
    remainders["size"] %= length
    whole["size"] -= remainders["size"]
    remainders["start"] += whole["size"]
    remainders = remainders[np.argsort(-remainders["size"], kind="stable")]
    remainders = remainders[remainders["size"] > 0]
    bins = np.arange(len(remainders))
    if settings.packing == "best_fit":
        # A row of samples is counted as seq_len + 1 ids like any other, but its last is padding.
        bins = _best_fit(remainders["size"].tolist(), length - settings.holds_samples)
    padding = np.zeros(bins.max(initial=-1) + 1, EXTENT)
    padding["file"], padding["size"] = PADDING, length
    np.subtract.at(padding["size"], bins, remainders["size"])
    order = np.argsort(np.append(bins, np.arange(len(padding))), kind="stable")
    return np.concatenate([whole, np.concatenate([remainders, padding])[order]])


def _best_fit(sizes: list[int], length: int) -> NDArray[np.int64]:
    """Return, for each piece, the number of the sequence that best fit puts it in."""
    rooms: list[int] = []
    with_room: defaultdict[int, list[int]] = defaultdict(list)
    bins, opened = [], 0
    for size in sizes:
        if (at := bisect_left(rooms, size)) == len(rooms):
            chosen, room, opened = opened, length, opened + 1
        else:
            chosen = with_room[room := rooms[at]].pop()
            if not with_room[room]:
                del rooms[at]
        if not with_room[room - size]:
            insort(rooms, room - size)
        with_room[room - size].append(chosen)
        bins.append(chosen)
    return np.array(bins, np.int64)
