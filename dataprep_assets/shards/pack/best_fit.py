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
_IN_STREAM = PADDING - 1
"""The file number of a piece whose start is a place in the stream."""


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
    reach: int,
    target: Location,
    scratch: Location,
    pool: Pool,
) -> Cuts:
    """Write the extents of the rearranged stream to `target`, and count the cuts.

    `reach` is the most ids that a document of several extents can have.
    """
    length = settings.seq_len + 1
    width = max(_WINDOW_IDS, _WINDOW_SEQUENCES * length)
    parts = {start: scratch / f"window-{start}" for start in range(0, extents.total, width)}
    require_sound_tables(files, pool)
    tasks = [
        partial(
            _pack_window,
            StreamRange.of(extents, files, start, start + width + reach),
            width,
            settings,
            part,
        )
        for start, part in parts.items()
    ]
    done = pool.map(tasks)
    if sum(window.tokens for window in done) != extents.total:
        raise DataprepError("the build was not published, because packing lost count of tokens.")
    pool.map([partial(_join, list(parts.values()), target)])
    return Cuts(sum(window.documents for window in done), sum(window.cuts for window in done))


def _join(parts: list[Location], target: Location) -> None:
    write_extents(target, (np.frombuffer(part.read(), EXTENT) for part in parts))


def _pack_window(
    stream: StreamRange, width: int, settings: DatasetSettings, part: Location
) -> Cuts:
    """Pack the documents that start in the first `width` ids of a range of the stream."""
    window = stream.extents.between(stream.start, stream.start + width)[0]
    documents, owners = documents_in(window, stream.files)
    # Copies of a repeated document have the same length, and would end up side by side. So the
    # first copies are packed together, then the second copies, and so on.
    order = np.lexsort((documents["start"], documents["file"]))
    new = np.append(True, documents[order][1:] != documents[order][:-1])[: len(order)]
    places, copy = np.arange(len(order)), np.empty(len(order), np.int64)
    copy[order] = places - np.maximum.accumulate(np.where(new, places, 0))
    rows, starts = stream.extents.between(stream.start, stream.stop)
    # A repository is packed as a range of the stream, and then turned back into extents.
    is_joined = np.append(rows["continues"][1:], False)[owners]
    edges = np.append(starts[~rows["continues"]], rows["size"].sum())
    firsts = starts[owners[is_joined]]
    documents["file"][is_joined], documents["start"][is_joined] = _IN_STREAM, firsts
    documents["size"][is_joined] = edges[edges.searchsorted(firsts, "right")] - firsts
    packed = (_pack_documents(documents[copy == number], settings) for number in np.unique(copy))
    data = (_as_extents(pieces, rows, starts).tobytes() for pieces in packed)
    part.write(b"".join(data), durable=False)
    cuts = (documents["size"] - 1) // (settings.seq_len + 1)
    return Cuts(int((cuts > 0).sum()), int(cuts.sum()), int(documents["size"].sum()))


def _as_extents(pieces: Rows, rows: Rows, starts: NDArray[np.int64]) -> Rows:
    """Replace each piece that is a range of the stream by the parts of the rows that it covers."""
    if not (is_range := pieces["file"] == _IN_STREAM).any():
        return pieces
    firsts = starts.searchsorted(pieces["start"], "right") - 1
    counts = np.where(is_range, starts.searchsorted(pieces["start"] + pieces["size"]) - firsts, 1)
    steps = np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)
    extents, is_new = np.repeat(pieces, counts), np.repeat(is_range, counts)
    ranges, covered = extents[is_new], (np.repeat(firsts, counts) + steps)[is_new]
    own, lows = rows[covered], np.maximum(ranges["start"], starts[covered])
    highs = np.minimum(ranges["start"] + ranges["size"], starts[covered] + own["size"])
    own["start"] += lows - starts[covered]
    own["size"], own["continues"] = highs - lows, steps[is_new] > 0
    extents[is_new] = own
    return extents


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
