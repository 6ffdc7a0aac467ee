"""`format: llmc`: whole documents after llm.c's header, which modded-nanogpt reads too."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.errors import RefusedError
from dataprep_assets.shards.formats.whole_documents import WholeDocuments

_HEADER_WORDS = 256
_MAGIC_AND_VERSION = {"<u2": (20240520, 1), "<u4": (20240801, 7)}


class LlmcFormat(WholeDocuments):
    # This is the size of llm.c's own shards. modded-nanogpt loads each shard whole.
    shard_ids = 100_000_000

    def id_type(self, vocabulary_size: int) -> np.dtype[Any]:
        return np.dtype("<u2" if vocabulary_size <= 1 << 16 else "<u4")

    def header(self, ids: int, dtype: np.dtype[Any]) -> bytes:
        if ids >= 1 << 31:
            raise RefusedError(
                f"a shard would have {ids:,} ids, and llm.c reads fewer than 2^31. "
                "Split the longest documents."
            )
        words = np.zeros(_HEADER_WORDS, "<i4")
        words[:3] = (*_MAGIC_AND_VERSION[dtype.str], ids)
        return words.tobytes()

    def indexes(self, sizes: NDArray[np.uint32], dtype: np.dtype[Any]) -> dict[str, bytes]:
        return {}
