"""A seeded permutation that is a pure function of the index.

It is a Feistel network over SplitMix64, and part of the stored format: NumPy's random streams
may change between its releases, and would need the whole order in memory.
"""

import numpy as np

from dataprep_assets.compute.splitmix import Indices, splitmix64

_ROUNDS = 8
_GOLDEN = np.uint64(0x9E3779B97F4A7C15)


def permute(indices: Indices, count: int, seed: int, back: bool = False) -> Indices:
    """Return the new place of each index below `count`. With `back`, invert the permutation."""
    half = np.uint64(max(4, ((count - 1).bit_length() + 1) // 2))
    mask = (np.uint64(1) << half) - np.uint64(1)
    start = splitmix64(np.array([seed], np.uint64) + _GOLDEN)
    keys = splitmix64(start + _GOLDEN * np.arange(1, _ROUNDS + 1, dtype=np.uint64))

    def network(values: Indices) -> Indices:
        left, right = values >> half, values & mask
        for key in keys[::-1] if back else keys:
            if back:
                left, right = right ^ (splitmix64(left + key) & mask), left
            else:
                left, right = right, left ^ (splitmix64(right + key) & mask)
        return np.asarray(left << half | right)

    # A tiny count needs many turns of the loop below, which a lookup table makes quick.
    table = network(np.arange(256, dtype=np.uint64)) if count <= 256 else None
    places = indices.astype(np.uint64)
    # The network permutes a power of four. Applying it again until a value falls below `count`
    # gives a permutation of that range.
    pending = np.arange(len(places))
    while len(pending):
        places[pending] = network(places[pending]) if table is None else table[places[pending]]
        pending = pending[places[pending] >= count]
    return places
