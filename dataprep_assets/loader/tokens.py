"""`TokenLoader` and `TokenDataset`, which feed token sequences to a PyTorch trainer.

`TokenLoader` yields batches. `TokenDataset` is for trainers that sample by index, as Hugging Face's
Trainer does.
"""

import operator
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch.utils.data import Dataset

from dataprep_assets.errors import LoaderError
from dataprep_assets.loader.ranks import group_size
from dataprep_assets.loader.reading_lease import keep_while_alive
from dataprep_assets.loader.resumable import Paths, ResumableLoader, open_agreed, paths_of
from dataprep_assets.loader.stages import (
    are_stages,
    require_compatible,
    source_names,
    with_shared_source_ids,
)
from dataprep_assets.loader.token_source import Decoded, TokenSource, open_tokens

Row = dict[str, torch.Tensor]


class TokenLoader(ResumableLoader[TokenSource, Any]):
    """A resumable loader that yields int64 tensors of [batch_size, seq_len + 1].

    `shards` is the folder of a dataset or of a build, an open_lm manifest, or a pattern of tars.
    A list of datasets, builds or manifests is read in turn, as stages: each is shuffled by itself,
    and one state covers them all. The loader stays on the builds that it opened.

    With `masks` or `sources` a batch is a dict of such tensors. Besides `input_ids`, `masks` gives
    `labels` and `position_ids`, and `sources` gives `source_ids`. A Hugging Face model keeps the
    documents apart by `position_ids` only if it runs with `use_cache=False`.
    """

    _samples_at_once = 32

    def __init__(
        self,
        shards: Paths,
        batch_size: int = 1,
        *,
        masks: bool = False,
        sources: bool = False,
        seed: int = 0,
        workers: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        samples_per_epoch: int | None = None,
        multiprocessing_context: str | None = None,
    ) -> None:
        self._masks, self._sources = masks, sources
        super().__init__(
            shards,
            batch_size,
            seed,
            workers,
            rank,
            world_size,
            samples_per_epoch,
            multiprocessing_context,
        )

    @property
    def sources(self) -> list[str]:
        """Return the names of the sources of all stages, which `source_ids` index."""
        return source_names(self._stages)

    def _open_stages(self, paths: list[str]) -> list[TokenSource]:
        opener = partial(open_tokens, masks=self._masks, sources=self._sources)
        if not are_stages(paths):
            keep_while_alive(self, stages := [open_agreed(opener, paths, self._world_size)])
            return stages
        opened = {p: open_agreed(opener, [p], self._world_size) for p in dict.fromkeys(paths)}
        keep_while_alive(self, opened.values())
        require_compatible(list(opened.values()))
        return with_shared_source_ids([opened[path] for path in paths])

    def _to_batches(self, parts: list[tuple[int, Decoded]]) -> Iterator[Any]:
        arrays, *later = (self._stages[stage].arrays(decoded) for stage, decoded in parts)
        if later:
            arrays = {key: np.concatenate([own[key] for own in (arrays, *later)]) for key in arrays}
        size = self._batch_size
        for at in range(0, len(arrays["input_ids"]), size):
            batch = {name: torch.from_numpy(rows[at : at + size]) for name, rows in arrays.items()}
            yield batch if self._masks or self._sources else batch["input_ids"]


class TokenDataset(Dataset[Row]):
    """A map-style dataset of dicts with `input_ids`, `labels` and `position_ids`.

    Each is an int64 tensor of seq_len + 1. `sources` adds `source_ids`. `shards` is as for
    `TokenLoader`, but cannot be stages. The dataset stays on the build that it opened.
    """

    def __init__(self, shards: Paths, *, sources: bool = False) -> None:
        if are_stages(paths := paths_of(shards)):
            raise LoaderError(
                "TokenDataset cannot keep stages in order, since a trainer shuffles all its rows. "
                "Use TokenLoader, or train on a TokenDataset of each stage in turn."
            )
        opener = partial(open_tokens, masks=True, sources=sources)
        self._source = open_agreed(opener, paths, group_size())
        keep_while_alive(self, [self._source])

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
