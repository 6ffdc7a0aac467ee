"""Packs a document's file number and its line into one integer."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

_LINE_BITS = 40


def document_numbers(file: int, lines: NDArray[Any]) -> NDArray[np.uint64]:
    return lines.astype(np.uint64) + np.uint64(file << _LINE_BITS)


def places_of(numbers: Any) -> tuple[Any, Any]:
    """Return the file's number and the line of one document's number, or of an array of them."""
    return numbers >> _LINE_BITS, numbers & (1 << _LINE_BITS) - 1
