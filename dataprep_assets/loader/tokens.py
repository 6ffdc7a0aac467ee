"""`TokenLoader`, which feeds batches of token sequences to a PyTorch trainer."""

from typing import Any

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

    def _to_batch(self, decoded: Decoded) -> Any:
        batch = self._source.tensors(decoded)
        return batch if self._masks or self._sources else batch["input_ids"]
