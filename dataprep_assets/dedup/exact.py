"""`dedup: exact`: finds the documents whose text has the same 128-bit hash as an earlier one's."""

import numpy as np
from numpy.typing import NDArray

DUPLICATE = "duplicate"
REASONS = {DUPLICATE: "Duplicates"}


def later_copies(hashes: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return which rows repeat an earlier row. Each row is a hash in two 64-bit words."""
    # Sorting by one word is much quicker, and leaves few rows to sort by both.
    order = np.argsort(hashes[:, 0])
    same = np.diff(hashes[order, 0]) == 0
    close = order[np.append(same, False) | np.append(False, same)] if len(order) else order
    close = close[np.lexsort((close, *hashes[close].T))]
    later = np.zeros(len(hashes), np.bool_)
    later[close[1:][(hashes[close[1:]] == hashes[close[:-1]]).all(1)]] = True
    return later
