"""`TokenLoader`, which feeds batches of token sequences to a PyTorch trainer."""

from typing import Any

import torch

from dataprep_assets.loader.resumable import Paths, ResumableLoader, SampleSource
from dataprep_assets.loader.token_shards import open_token_shards


class TokenLoader(ResumableLoader[torch.Tensor]):
    """A resumable loader that yields int64 tensors of [batch_size, seq_len + 1].

    `shards` is the folder of a dataset or of a build, an open_lm manifest, or a pattern of tars.
    The loader stays on the build that it opened.
    """

    def __init__(
        self,
        shards: Paths,
        batch_size: int = 1,
        *,
        seed: int = 0,
        workers: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        samples_per_epoch: int | None = None,
        multiprocessing_context: str | None = None,
    ) -> None:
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

    def _open(self, paths: list[str]) -> SampleSource:
        return open_token_shards("::".join(paths))

    def _to_batch(self, decoded: Any) -> torch.Tensor:
        return torch.from_numpy(decoded.astype("int64"))
