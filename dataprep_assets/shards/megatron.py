"""Shards as Megatron-LM's indexed datasets, with each sequence as one document."""

import struct
from typing import Any

import numpy as np

_HEADER = struct.Struct("<9sQBQQ")
_CODES = {"<u2": 8, "<i4": 4}


def id_type(vocabulary_size: int) -> np.dtype[Any]:
    """Megatron's own rule; it has no uint32."""
    return np.dtype("<u2" if vocabulary_size < 65_500 else "<i4")


def index(sequences: int, length: int, dtype: np.dtype[Any]) -> bytes:
    """The .idx file."""
    return b"".join(
        [
            _HEADER.pack(b"MMIDIDX\0\0", 1, _CODES[dtype.str], sequences, sequences + 1),
            np.full(sequences, length, "<i4").tobytes(),
            (np.arange(sequences, dtype="<i8") * length * dtype.itemsize).tobytes(),
            np.arange(sequences + 1, dtype="<i8").tobytes(),
        ]
    )
