"""The inner loops of near-dedup: MinHash signatures, and the overlap of two sets of shingles."""

import numpy as np

from dataprep_assets.clean.kernels.compiled import kernel
from dataprep_assets.clean.kernels.texts import Array
from dataprep_assets.compute.splitmix import splitmix64


def signatures(shingles: Array, bounds: Array, values: int) -> Array:
    """Return a signature for each range of these 32-bit hashes, none of which may be empty."""
    random = splitmix64(np.arange(1, values + 1, dtype=np.uint64))
    factors, offsets = random.astype(np.uint32) | 1, (random >> 32).astype(np.uint32)
    minima = np.empty((len(bounds) - 1, values), np.uint32)
    _sign(shingles, bounds, factors, offsets, minima)
    return minima


@kernel
def _sign(shingles: Array, bounds: Array, factors: Array, offsets: Array, minima: Array) -> None:
    for row in range(len(minima)):
        own = shingles[bounds[row] : bounds[row + 1]]
        for value in range(len(factors)):
            factor, offset, least = factors[value], offsets[value], np.uint32(0xFFFFFFFF)
            for at in range(len(own)):
                least = min(least, np.uint32(own[at] * factor + offset))
            minima[row, value] = least


def overlaps(own: Array, others: list[Array]) -> Array:
    """Return the share of one document's shingles that each of some others holds.

    A document is the number of its sections, their sizes, and then each one's sorted shingles.
    Sections are compared in their order, and the lowest share counts.
    """
    shares = np.empty(len(others))
    _compare(np.concatenate([own, *others]), shares)
    return shares


@kernel
def _compare(documents: Array, shares: Array) -> None:
    sections, start = np.int64(documents[0]), np.int64(0)
    for other in range(len(shares)):
        size = 1 + np.int64(documents[start])
        for section in range(np.int64(documents[start])):
            size += np.int64(documents[start + 1 + section])
        start += size
        share = 1.0 if np.int64(documents[start]) >= sections else 0.0
        own, theirs = 1 + sections, start + 1 + np.int64(documents[start])
        for section in range(sections if share else 0):
            count = np.int64(documents[1 + section])
            own_end = own + count
            their_end = theirs + np.int64(documents[start + 1 + section])
            held = 0
            while own < own_end and theirs < their_end:
                left, right = documents[np.uint64(own)], documents[np.uint64(theirs)]
                held += left == right
                own, theirs = own + (left <= right), theirs + (right <= left)
            share = min(share, held / count)
            own, theirs = own_end, their_end
        shares[other] = share
