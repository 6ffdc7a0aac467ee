"""`TokenLoader`, which feeds batches of token sequences to a PyTorch trainer."""

from collections.abc import Iterator
from typing import Any

import torch

from dataprep_assets.loader.resumable import Paths, ResumableLoader
from dataprep_assets.loader.token_source import Decoded, TokenSource, open_tokens


class TokenLoader(ResumableLoader[TokenSource, Any]):
    """A resumable loader that yields int64 tensors of [batch_size, seq_len + 1].

    `shards` is the folder of a dataset or of a build, an open_lm manifest, or a pattern of tars.
    The loader stays on the build that it opened.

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
        """Return the names of the dataset's sources, which `source_ids` index."""
        return list(self._source.sources)

    def _open(self, paths: list[str]) -> TokenSource:
        return open_tokens(paths, self._masks, self._sources)

    def _to_batches(self, decoded: Decoded) -> Iterator[Any]:
        arrays, size = self._source.arrays(decoded), self._batch_size
        for at in range(0, len(arrays["input_ids"]), size):
            batch = {name: torch.from_numpy(rows[at : at + size]) for name, rows in arrays.items()}
            yield batch if self._masks or self._sources else batch["input_ids"]
