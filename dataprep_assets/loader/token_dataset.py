"""`TokenDataset`, for trainers that sample by index, as Hugging Face's Trainer does."""

import operator
from collections.abc import Sequence
from functools import partial

import numpy as np
import torch
from torch.utils.data import Dataset

from dataprep_assets.loader.ranks import group_size
from dataprep_assets.loader.resumable import Paths, open_agreed, paths_of
from dataprep_assets.loader.token_source import open_tokens

Row = dict[str, torch.Tensor]


class TokenDataset(Dataset[Row]):
    """A map-style dataset of dicts with `input_ids`, `labels` and `position_ids`.

    Each is an int64 tensor of seq_len + 1. `sources` adds `source_ids`. `shards` is as for
    `TokenLoader`, and the dataset stays on the build that it opened.
    """

    def __init__(self, shards: Paths, *, sources: bool = False) -> None:
        opener = partial(open_tokens, masks=True, sources=sources)
        self._source = open_agreed(opener, paths_of(shards), group_size())

    @property
    def sources(self) -> list[str]:
        """Return the names of the dataset's sources, which `source_ids` index."""
        return list(self._source.sources)

    @property
    def path(self) -> str:
        """Return the path that opens the same build again, to resume on it."""
        return self._source.path

    def __len__(self) -> int:
        return self._source.samples

    def __getitem__(self, index: int) -> Row:
        return self.__getitems__([index])[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Row]:
        """Read a batch at once, which a DataLoader prefers. On S3 the requests then overlap."""
        numbers = np.array(list(map(operator.index, indices)), np.int64)
        for number in numbers[(numbers < -len(self)) | (numbers >= len(self))]:
            raise IndexError(f"There is no sequence {number}: the dataset has {len(self):,}.")
        numbers %= len(self)
        batch = self._source.arrays(self._source.decode(numbers, self._source.fetch(numbers)))
        return [
            {name: torch.from_numpy(rows[at]) for name, rows in batch.items()}
            for at in range(len(numbers))
        ]
