"""Mixes the bits of 64-bit numbers. Stored results depend on the exact values."""

import numpy as np
from numpy.typing import NDArray

Indices = NDArray[np.uint64]


def splitmix64(values: Indices) -> Indices:
    """Apply SplitMix64's finalizer, in which each input bit flips about half the output bits."""
    values = (values ^ values >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
    values = (values ^ values >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
    return values ^ values >> np.uint64(31)
