"""What `TokenLoader` and `TokenDataset` share: sequences by number, with masks and sources."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.errors import DamagedError, DataprepError, LoaderError, explain
from dataprep_assets.loader.boundaries import Boundaries, BoundaryReader, open_boundaries
from dataprep_assets.loader.epochs import Places
from dataprep_assets.loader.numbering import ShardRange
from dataprep_assets.loader.token_readers import TokenShards, TokenStream
from dataprep_assets.loader.token_shards import open_token_shards
from dataprep_assets.mixture.extents import PADDING
from dataprep_assets.shards.builds.build import INFO, Build
from dataprep_assets.shards.builds.listed import ListedShard, builds_in, listed_shards
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import IGNORED, TRAINED

Decoded = tuple[NDArray[np.uint32], Boundaries | None]


@dataclass(frozen=True)
class TokenSource:
    ids: TokenShards | TokenStream
    masks: bool
    with_sources: bool
    sources: list[str]
    readers: Sequence[tuple[BoundaryReader, int, int]] = ()
    """For each shard, the reader of what holds it, and its number and its first sequence there."""
    source_ids: NDArray[np.int32] | None = None
    """The id to give for each of `sources` and then for PADDING, if that is not its place."""

    @property
    def samples(self) -> int:
        return self.ids.numbering.samples

    @property
    def identity(self) -> str:
        return self.ids.identity

    @property
    def path(self) -> str:
        return self.ids.path

    def fetch(self, numbers: Places) -> list[tuple[list[bytes | None], Boundaries | None]]:
        return self.ids.numbering.fetch(numbers, self._read, locate(self.path))

    def _read(self, run: ShardRange) -> list[tuple[list[bytes | None], Boundaries | None]]:
        try:
            if not self.readers:
                return [(self.ids.read(run), None)]
            reader, shard, first = self.readers[run.shard]
            boundaries = reader.read(ShardRange(shard, first + run.first, run.count))
            return [(self.ids.read(run), boundaries)]
        except FileNotFoundError as error:
            raise LoaderError(
                f"A file of {self.path} is gone: {explain(error)}. `dataprep pin` keeps a build "
                "from gc."
            ) from None
        except DamagedError as error:
            raise LoaderError(str(error)) from None

    def decode(
        self,
        numbers: Places,
        fetched: list[tuple[list[bytes | None], Boundaries | None]],
        seed: int = 0,
        epoch: int = 0,
    ) -> Decoded:
        """Return a batch in its smallest form, since a worker may send it through a pipe."""
        ids = self.ids.decode(numbers, [row for rows, _ in fetched for row in rows])
        runs = [boundaries for _, boundaries in fetched if boundaries]
        sizes = [len(rows) * ids.shape[1] for rows, _ in fetched]
        return ids, Boundaries.joined(runs, sizes) if runs else None

    def arrays(self, decoded: Decoded) -> dict[str, NDArray[np.int64]]:
        ids, boundaries = decoded
        arrays: dict[str, NDArray[Any]] = {"input_ids": ids.astype(np.int64).ravel()}
        if has_flags := _holds_samples(self.ids):
            arrays["input_ids"] &= int(~TRAINED)
        if boundaries:
            # If a document continues in the next row, its positions restart there.
            starts = np.union1d(boundaries.starts, np.arange(0, ids.size, ids.shape[1]))
            sources = boundaries.sources[boundaries.starts.searchsorted(starts, "right") - 1]
            sizes = np.append(starts[1:], ids.size) - starts
            if self.masks:
                arrays["labels"] = labels = arrays["input_ids"].copy()
                labels[starts] = IGNORED
                if has_flags:
                    labels[ids.ravel() < TRAINED] = IGNORED
                elif sources.min() == PADDING:
                    labels[np.repeat(sources == PADDING, sizes)] = IGNORED
                arrays["position_ids"] = np.arange(ids.size) - np.repeat(starts, sizes)
            if self.with_sources:
                sources = sources if self.source_ids is None else self.source_ids[sources]
                arrays["source_ids"] = np.repeat(sources.astype(np.int64), sizes)
        return {name: array.reshape(ids.shape) for name, array in arrays.items()}


def open_tokens(paths: list[str], masks: bool, sources: bool) -> TokenSource:
    for name, value in (("masks", masks), ("sources", sources)):
        if not isinstance(value, bool):
            raise LoaderError(f"{name} must be True or False, not {value!r}.")
    try:
        ids = open_token_shards("::".join(paths))
        return _with_boundaries(ids, masks, sources)
    except DataprepError as error:
        raise LoaderError(str(error)) from None


def _holds_samples(ids: TokenShards | TokenStream) -> bool:
    return isinstance(ids, TokenShards) and ids.pad is not None


def _with_boundaries(ids: TokenShards | TokenStream, masks: bool, sources: bool) -> TokenSource:
    if _holds_samples(ids) and not masks:
        raise LoaderError(
            f"{ids.path} holds conversations, and without masks=True their prompts and padding "
            "would be trained on."
        )
    if not masks and not sources:
        return TokenSource(ids, False, False, list(ids.build.info().sources) if ids.build else [])
    if ids.build:
        shards = [(ids.build, number) for number in range(ids.numbering.shards)]
    else:
        shards = _joined_shards(ids.path)
    builds = list(dict.fromkeys(build for build, _ in shards))
    names = list(dict.fromkeys(name for build in builds for name in build.info().sources))
    if isinstance(ids, TokenStream):
        places = [(part.holder, 0, part.places.start) for part in ids.parts]
        streams = {part.holder: part.stream for part in ids.parts}
    else:
        stored = {build: build.stored_shards() for build in builds}
        places, streams = [(*stored[build][number], 0) for build, number in shards], {}
    readers = {
        holder: open_boundaries(holder, streams.get(holder), masks, names if sources else None)
        for holder in dict.fromkeys(holder for holder, _, _ in places)
    }
    return TokenSource(ids, masks, sources, names, [(readers[b], n, at) for b, n, at in places])


def shards_of_builds(manifest: Location) -> list[ListedShard]:
    """Return the shards that a manifest lists, or none unless dataprep built all of them."""
    with suppress(DataprepError):
        listed = listed_shards(manifest)
        if all((build.folder / INFO).stat() for build in builds_in(listed)):
            return listed
    return []


def _joined_shards(manifest: str) -> list[tuple[Build, int]]:
    """Return the build of each shard that a manifest lists, with the shard's number there."""
    if manifest.endswith(".jsonl") and (listed := shards_of_builds(locate(manifest))):
        return [(shard.build, shard.number) for shard in listed]
    raise LoaderError(
        f"{manifest} does not say where its documents lie, which masks and sources need. Only a "
        "build of dataprep does: build the data again with it."
    )
