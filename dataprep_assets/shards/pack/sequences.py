"""Cuts a dataset's stream of ids into sequences.

The stream is cut every `length` ids, so one file's tail runs on into the next file, and only the
stream's own tail is left over.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.mixture.order import permute
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.pack.stream_range import StreamRange
from dataprep_assets.tokens.token_file import TokenFile


@dataclass(frozen=True)
class Pack:
    """A run of sequences that are adjacent in the stream, out of `total` in all."""

    stream_range: StreamRange
    length: int
    total: int
    seed: int

    def places(self) -> Indices:
        """Return each sequence's place in the shuffled order."""
        first, stop = self.stream_range.start // self.length, self.stream_range.stop // self.length
        return permute(np.arange(first, stop, dtype=np.uint64), self.total, self.seed)


def count_sequences(tokens: int, length: int, pad: int | None) -> int:
    """Return the number of sequences. A partial last one needs a `pad` to be kept."""
    return tokens // length if pad is None else -(-tokens // length)


def packs(
    extents: Extents, files: Sequence[TokenFile], info: DatasetInfo, max_sequences: int
) -> Iterator[Pack]:
    """Yield packs of at most `max_sequences` sequences."""
    length, total = info.seq_len + 1, info.sequences
    for first in range(0, total, max_sequences):
        stop = min(first + max_sequences, total)
        stream_range = StreamRange.of(extents, files, first * length, stop * length)
        yield Pack(stream_range, length, total, info.seed)
