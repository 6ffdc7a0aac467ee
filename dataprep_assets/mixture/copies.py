"""Orders the copies that `repeat` gives a document, for the budget and in the stream."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.rows import Rows
from dataprep_assets.compute.splitmix import splitmix64
from dataprep_assets.mixture.accounts import Size
from dataprep_assets.mixture.parts import Mask, Part, Totals

COPIES = "copies"
"""The column with each document's number of copies. It is NaN or missing without `repeat`."""
_START_SALT = np.uint64(0x3C6EF372FE94F82B)


def copies_for_training(part: Part) -> NDArray[np.int64]:
    """Return how often one epoch has each document."""
    once = np.asarray((part["codes"] == 0) & ~part["held_out"], np.int64)
    if COPIES not in part.columns:
        return once
    return np.asarray(once * np.nan_to_num(part[COPIES], nan=1).astype(np.int64))


def epoch_sizes(parts: list[Part], sources: list[str], pool: Pool) -> dict[str, tuple[Size, int]]:
    """Return the size of an epoch of each source, and the most copies that a document has in it."""
    if not any(COPIES in part.columns for part in parts):
        totals = Totals.of(parts)
        return {name: (totals.for_training(name), 1) for name in sources}
    sizes = dict.fromkeys(sources, (Size(), 1))
    for of_part in pool.map([partial(_epoch_sizes, part) for part in parts]):
        for name, (size, max_copies) in of_part.items():
            sizes[name] = sizes[name][0] + size, max(sizes[name][1], max_copies)
    return sizes


def _epoch_sizes(part: Part) -> dict[str, tuple[Size, int]]:
    copies, sizes = copies_for_training(part), part["sizes"].astype(np.int64)
    return {
        name: (
            Size(int(copies[own].sum()), int(copies[own] @ sizes[own])),
            int(copies[own].max(initial=1)),
        )
        for name, own in part.by_source().items()
    }


def rank_of_copy(ranks: Rows, copy: NDArray[Any] | int) -> Rows:
    """Return the copies' ranks in the budget's order. A first copy keeps its document's rank."""
    return np.where(copy == 0, ranks, splitmix64(ranks + np.asarray(copy).astype(np.uint64)))


def in_rounds(copies: NDArray[np.int64], ranks: Rows, rounds: int) -> Iterator[tuple[Mask, Rows]]:
    """Yield the documents of each round through a source, and the ranks of those copies.

    A round has a document at most once. Each document is spread evenly over the rounds, from a
    seeded one on. So all rounds are of about one size, and even two copies lie far apart.
    """
    starts = (splitmix64(ranks + _START_SALT) % np.uint64(rounds)).astype(np.int64)
    for number in range(rounds):
        step = (number + starts) % rounds
        copy = step * copies // rounds
        yield (step + 1) * copies // rounds > copy, rank_of_copy(ranks, copy)
