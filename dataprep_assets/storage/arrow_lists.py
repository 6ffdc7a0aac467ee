"""Makes Arrow list arrays from buffers. pyarrow's own conversions would import pandas."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray


def flat_array(values: NDArray[Any] | Sequence[str]) -> Any:
    import pyarrow as pa

    if not isinstance(values, np.ndarray):
        texts = [text.encode() for text in values]
        buffers = [np.cumsum([0, *map(len, texts)], dtype=np.int32), b"".join(texts)]
        return pa.Array.from_buffers(pa.string(), len(texts), [None, *map(pa.py_buffer, buffers)])
    data = np.packbits(values, bitorder="little") if values.dtype == np.bool_ else values
    buffer = pa.py_buffer(np.ascontiguousarray(data))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def list_array(offsets: NDArray[np.int32], values: NDArray[Any] | Sequence[str]) -> Any:
    """Return the lists from each offset up to the next."""
    import pyarrow as pa

    return pa.ListArray.from_arrays(flat_array(offsets), flat_array(values))
