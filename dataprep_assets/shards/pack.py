"""Cuts a dataset's stream of ids into sequences.

The stream is cut every `length` ids, so one file's tail runs on into the next file, and only the
stream's own tail is left over.
"""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from dataprep_assets.mixture.extents import PADDING, Extents
from dataprep_assets.tokens.engines import Ids
from dataprep_assets.tokens.token_file import TokenFile

# Extents that start in the same stretch of a file are read together, with what lies between them.
_STRETCH_IDS = 1 << 20
_READ_IDS = 2 * _STRETCH_IDS


@dataclass(frozen=True)
class Pack:
    """A run of `count` sequences from number `first` on, with the extents that hold their ids."""

    first: int
    count: int
    length: int
    extents: Extents
    files: Mapping[int, TokenFile]
    pad: int | None

    def read(self) -> Ids:
        """Read the ids from the token files, and return them with one row for each sequence."""
        width = next(iter(self.files.values())).width
        ids = np.full(self.count * self.length, self.pad or 0, f"<u{width}")
        start = self.first * self.length
        rows, places = self.extents.between(start, start + len(ids))
        assert self.pad is not None or rows["size"].sum() == len(ids)
        order = np.lexsort((rows["start"], rows["file"]))
        order = order[rows["file"][order] != PADDING]
        rows, places = rows[order], places[order]
        apart = (np.diff(rows["file"]) != 0) | (np.diff(rows["start"] // _STRETCH_IDS) != 0)
        cuts = np.flatnonzero(apart) + 1
        for near, targets in zip(np.split(rows, cuts), np.split(places, cuts), strict=True):
            low, high = int(near["start"][0]), int((near["start"] + near["size"]).max())
            file, starts = self.files[int(near["file"][0])], near["start"]
            for first in range(low, high, _READ_IDS):
                read = file.ids(first, last := min(high, first + _READ_IDS))
                froms, ends = starts.clip(first, last), (starts + near["size"]).clip(first, last)
                copies = np.stack([froms - first, ends - froms, targets + froms - starts], 1)
                for at, size, to in copies[ends > froms].tolist():
                    ids[to : to + size] = read[at : at + size]
        return ids.reshape(self.count, self.length)


def count_sequences(tokens: int, length: int, pad: int | None) -> int:
    return tokens // length if pad is None else -(-tokens // length)


def packs(
    extents: Extents, files: Sequence[TokenFile], length: int, pad: int | None, most: int
) -> Iterator[Pack]:
    """Yield packs of at most `most` sequences. A partial last sequence needs a `pad` to be kept."""
    total = count_sequences(extents.total, length, pad)
    for first in range(0, total, most):
        count = min(most, total - first)
        near = extents.around(first * length, (first + count) * length)
        yield Pack(first, count, length, near, {n: files[n] for n in near.files}, pad)
