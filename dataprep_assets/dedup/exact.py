"""`dedup: exact`: finds the documents whose text has the same 128-bit hash as an earlier one's."""

import numpy as np
from numpy.typing import NDArray

DUPLICATE = "duplicate"


def first_copies(rows: NDArray[np.uint64]) -> NDArray[np.intp]:
    """Return, for each row, the index of the first row that equals it."""
    # Sorting by one word is much quicker, and leaves few rows to sort by all.
    order = np.argsort(rows[:, 0])
    same = np.diff(rows[order, 0]) == 0
    close = order[np.append(same, False) | np.append(False, same)] if len(order) else order
    close = close[np.lexsort((close, *rows[close].T))]
    is_first = np.append(True, (rows[close[1:]] != rows[close[:-1]]).any(1))[: len(close)]
    firsts = np.arange(len(rows))
    firsts[close] = close[is_first][np.cumsum(is_first) - 1]
    return firsts


def later_copies(rows: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Return which rows repeat an earlier row."""
    return np.asarray(first_copies(rows) != np.arange(len(rows)))
