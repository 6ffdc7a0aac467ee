"""Reads a part of a dataset's stream from the token files: its ids, and where its documents lie.

The stream is the selected documents one after another, before any shuffle.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Protocol

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.pool import Pool
from dataprep_assets.mixture.extents import EXTENT, PADDING, Extents, Rows
from dataprep_assets.shards.builds.spans import SPAN
from dataprep_assets.tokens.engines.libraries import Ids
from dataprep_assets.tokens.token_file import TokenFile

Positions = NDArray[np.int64]

# Extents that start in the same part of a file are read together, with what lies between them.
_NEAR_IDS = 1 << 20
_READ_IDS = 2 * _NEAR_IDS
_NEAR_ROWS = 1 << 16
_TABLES_PER_TASK = 32


class TokenFiles(Protocol):
    """The token files, by the numbers that the extents give them."""

    def __getitem__(self, number: int, /) -> TokenFile: ...


@dataclass(frozen=True)
class StreamRange:
    """The stream from `start` up to `stop`. Whatever lies beyond the stream's end is padding."""

    start: int
    stop: int
    extents: Extents
    files: TokenFiles

    @classmethod
    def of(
        cls, extents: Extents, files: Sequence[TokenFile], start: int, stop: int
    ) -> "StreamRange":
        """Return a range that holds only the pages and files it needs, to send to a worker."""
        near = extents.around(start, stop)
        return cls(start, stop, near, {number: files[number] for number in near.files})

    def ids(self, dtype: np.dtype[np.unsignedinteger], pad: int | None = None) -> Ids:
        ids = np.full(self.stop - self.start, pad or 0, dtype)
        rows, places = self.extents.between(self.start, self.stop)
        assert pad is not None or rows["size"].sum() == len(ids)
        return self.filled(ids, rows, places)

    def filled(self, ids: Ids, rows: Rows, places: Positions) -> Ids:
        """Copy the ids of some of the extents to these places in an array, and return the array."""
        for group in _neighbours(rows, _NEAR_IDS):
            near, targets = rows[group], places[group]
            low, high = int(near["start"][0]), int((near["start"] + near["size"]).max())
            file, starts = self.files[int(near["file"][0])], near["start"]
            for first in range(low, high, _READ_IDS):
                read = file.ids(first, last := min(high, first + _READ_IDS))
                froms, ends = starts.clip(first, last), (starts + near["size"]).clip(first, last)
                copies = np.stack([froms - first, ends - froms, targets + froms - starts], 1)
                for at, size, to in copies[ends > froms].tolist():
                    ids[to : to + size] = read[at : at + size]
        return ids

    def document_starts(self) -> Positions:
        """Return where documents start, in order, counted from the start of the range."""
        rows, places = self.extents.between(self.start, self.stop)
        documents, owners = documents_in(rows, self.files)
        return np.sort(places[owners] + documents["start"] - rows["start"][owners])

    def spans(self, cuts: Iterable[Positions] = ()) -> Rows:
        """Return a SPAN row for each extent with those that continue it, split at `cuts`.

        The cuts count from the start of the range too.
        """
        rows, places = self.extents.between(self.start, self.stop)
        size, filled = self.stop - self.start, rows["size"].sum()
        places, files = np.append(places, filled), np.append(rows["file"], PADDING)
        is_edge = (places < size) & np.append(~rows["continues"], True)
        starts = np.unique(np.concatenate([places[:1], places[is_edge], *cuts]))
        spans = np.empty(len(starts), SPAN)
        spans["start"], spans["size"] = starts, np.diff(starts, append=size)
        spans["file"] = files[np.searchsorted(places, starts, "right") - 1]
        spans["origin"] = self.start + starts
        return spans


def _neighbours(rows: Rows, near: int | Positions) -> list[NDArray[np.intp]]:
    """Return the indices of the extents, without padding, in groups that one read can serve.

    The extents of a group start in the same `near` ids of one file.
    """
    order = np.lexsort((rows["start"], rows["file"]))
    order = order[rows["file"][order] != PADDING]
    apart = (np.diff(rows["file"][order]) != 0) | (np.diff((rows["start"] // near)[order]) != 0)
    return np.split(order, np.flatnonzero(apart) + 1) if len(order) else []


def documents_in(rows: Rows, files: TokenFiles) -> tuple[Rows, NDArray[np.intp]]:
    """Return an extent for each document that starts within `rows`, and the row it starts in.

    For a repository, the extent is that of its first file as it is stored.
    """
    pieces, owners = [np.empty(0, EXTENT)], [np.empty(0, np.intp)]
    numbers, places = np.unique(rows["file"], return_inverse=True)
    near = [
        1 if number == PADDING else _ids_per_table_read(files[number])
        for number in numbers.tolist()
    ]
    for indices in _neighbours(rows, np.array(near, np.int64)[places]):
        group = rows[indices]
        number, ends = int(group["file"][0]), group["start"] + group["size"]
        bounds = files[number].rows_between(int(group["start"].min()), int(ends.max())).bounds
        firsts = np.searchsorted(bounds[:-1], group["start"])
        counts = np.where(group["continues"], 0, np.searchsorted(bounds[:-1], ends) - firsts)
        at = np.repeat(firsts - np.cumsum(counts) + counts, counts) + np.arange(counts.sum())
        pieces.append(np.zeros(len(at), EXTENT))
        pieces[-1]["file"], pieces[-1]["start"] = number, bounds[at]
        pieces[-1]["size"] = bounds[at + 1] - bounds[at]
        owners.append(np.repeat(indices, counts))
    # Best fit depends on this order: by file, and then as in the stream.
    documents, owner = np.concatenate(pieces), np.concatenate(owners)
    order = np.lexsort((owner, documents["file"]))
    return documents[order], owner[order]


def _ids_per_table_read(file: TokenFile) -> int:
    """Return how many ids the rows of one read of a file's table cover, on average."""
    return _NEAR_ROWS * (1 + file.tokens // file.documents)


def require_sound_tables(files: Sequence[TokenFile], pool: Pool) -> None:
    """Verify the checksums of the files' tables of documents, which partial reads do not do."""
    firsts = range(0, len(files), _TABLES_PER_TASK)
    pool.map([partial(_check_tables, files[at : at + _TABLES_PER_TASK]) for at in firsts])


def _check_tables(files: Sequence[TokenFile]) -> None:
    for file in files:
        file.with_sound_table()
