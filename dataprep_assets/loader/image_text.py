"""`ImageTextLoader`, which feeds batches of images and captions to a PyTorch trainer."""

import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
import xxhash
from PIL import Image
from torch.utils.data import default_collate

from dataprep_assets.corpus.formats.tar_members import read_members
from dataprep_assets.corpus.records import BadRecordError
from dataprep_assets.errors import DataprepError, LoaderError
from dataprep_assets.images.decode import captions_of, image_of
from dataprep_assets.images.index import SAMPLE
from dataprep_assets.loader.epochs import Places
from dataprep_assets.loader.image_shards import IndexedShard, find_shards
from dataprep_assets.loader.numbering import Numbering, ShardRange, require_unchanged
from dataprep_assets.loader.resumable import Paths, ResumableLoader, open_agreed
from dataprep_assets.storage.fingerprint import fingerprint
from dataprep_assets.storage.locate import locate

Transform = Callable[[Image.Image], Any]
Tokenize = Callable[[list[str]], Any]

_MAX_REPLACEMENT_TRIES = 1000


@dataclass(frozen=True)
class _RawSample:
    where: str
    key: int
    contents: list[bytes | None]


@dataclass(frozen=True)
class _RawBatch:
    images: Any
    texts: Any
    faults: list[str]


@dataclass(frozen=True)
class _ImageShards:
    path: str
    shards: list[IndexedShard]
    numbering: Numbering
    transform: Transform | None
    tokenize: Tokenize | None
    strict: bool
    build: str | None

    @property
    def samples(self) -> int:
        return self.numbering.samples

    @cached_property
    def identity(self) -> str:
        """Hash the tars' names, sizes and counts, with the build's id or else the first sample.

        Other data may have the same names and sizes, and a missing tar changes the numbering.
        """
        sizes = [(ascii(shard.tar.name), shard.size, shard.samples) for shard in self.shards]
        content = self.build or self._read(ShardRange(0, 0, 1))[0].contents
        whole = fingerprint(sizes, content)[:16]
        return f"{self.build}-{whole}" if self.build else whole

    def fetch(self, numbers: Places) -> list[_RawSample]:
        return self.numbering.fetch(numbers, self._read, self.shards[0].tar)

    def _read(self, run: ShardRange) -> list[_RawSample]:
        shard = self.shards[run.shard]
        try:
            rows = run.rows(shard.index, SAMPLE)
            contents = read_members(shard.tar, rows["members"].ravel())
        except FileNotFoundError:
            raise LoaderError(f"{shard.tar}, or its index, is gone.") from None
        require_unchanged(shard.tar, shard.scanned)
        starts = rows["members"]["start"][:, 0].tolist()
        where = f"{shard.tar}, the image at byte"
        return [
            _RawSample(f"{where} {starts[n]}", key, contents[3 * n : 3 * n + 3])
            for n, key in enumerate(rows["key"].tolist())
        ]

    def decode(
        self, numbers: Places, fetched: list[_RawSample], seed: int, epoch: int
    ) -> _RawBatch:
        faults: list[str] = []
        pairs = [pair for sample in fetched if (pair := self._pair(sample, seed, epoch, faults))]
        replacements = pairs[:] or [self._replacement(int(numbers[-1]), seed, epoch)]
        pairs += [replacements[n % len(replacements)] for n in range(len(faults))]
        images, texts = map(list, zip(*pairs, strict=True))
        batch = images if isinstance(images[0], Image.Image) else default_collate(images)
        return _RawBatch(batch, self.tokenize(texts) if self.tokenize else texts, faults)

    def _pair(
        self, fetched: _RawSample, seed: int, epoch: int, faults: list[str]
    ) -> tuple[Any, str] | None:
        """Return a sample's image and a caption. If it is bad, add to `faults` and return None."""
        try:
            data, metadata, text = fetched.contents
            if data is None or metadata is None or text is None:
                raise BadRecordError("it has changed since it was indexed")
            captions, image = captions_of(metadata, text), image_of(data)
        except BadRecordError as error:
            if self.strict:
                raise LoaderError(f"{fetched.where}: {error}.") from None
            faults.append(f"{fetched.where}: {error}")
            return None
        draw = xxhash.xxh3_64_intdigest(f"{seed} {epoch} {fetched.key}".encode())
        return self.transform(image) if self.transform else image, captions[draw % len(captions)]

    def _replacement(self, after: int, seed: int, epoch: int) -> tuple[Any, str]:
        """Return a decodable sample for a batch that has none, trying places in all shards."""
        faults: list[str] = []
        tries = min(self.samples, _MAX_REPLACEMENT_TRIES)
        for turn in np.argsort(np.arange(tries) * 0.6180339887 % 1).tolist():
            number = (after + 1 + turn * self.samples // tries) % self.samples
            if pair := self._pair(self.fetch(np.array([number]))[0], seed, epoch, faults):
                return pair
        raise LoaderError(f"None of {tries:,} samples can be decoded. {faults[0]}.")


class ImageTextLoader(ResumableLoader[_ImageShards, Any]):
    """A resumable loader that yields `(images, texts)`, or with `as_dict` `{"image", "text"}`.

    `shards` is an indexed set's folder, or tars: folders, globs or brace ranges. `transform` takes
    an RGB image, and its results are stacked. `tokenize` takes a list of strings.
    """

    def __init__(
        self,
        shards: Paths,
        batch_size: int = 1,
        *,
        transform: Transform | None = None,
        tokenize: Tokenize | None = None,
        strict: bool = False,
        as_dict: bool = False,
        seed: int = 0,
        workers: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        samples_per_epoch: int | None = None,
        multiprocessing_context: str | None = None,
    ) -> None:
        self.repeats = 0
        """How many of this rank's samples failed to decode, and were replaced by a repeat."""
        self._transform, self._tokenize, self._strict = transform, tokenize, strict
        self._as_dict = as_dict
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

    def _open_stages(self, paths: list[str]) -> list[_ImageShards]:
        return [open_agreed(self._open, paths, self._world_size)]

    def _open(self, paths: list[str]) -> _ImageShards:
        try:
            listing = find_shards(paths, self._rank / self._world_size)
        except DataprepError as error:
            raise LoaderError(str(error)) from None
        more = f", and {len(listing.faults) - 5:,} more" if len(listing.faults) > 5 else ""
        faults = "; ".join(listing.faults[:5]) + more
        if not listing.shards:
            raise LoaderError(f"No shard is usable. {faults}.")
        if faults and self._strict:
            raise LoaderError(f"{faults}.")
        if faults:
            warnings.warn(f"Left out of every epoch: {faults}.", stacklevel=5)
        path = locate(paths[0]).url + (" and others" if len(paths) > 1 else "")
        path, build = (listing.build.url, listing.build.name) if listing.build else (path, None)
        numbering = Numbering([shard.samples for shard in listing.shards])
        options = (self._transform, self._tokenize, self._strict)
        return _ImageShards(path, listing.shards, numbering, *options, build)

    def _to_batches(self, parts: list[tuple[int, _RawBatch]]) -> Iterator[Any]:
        ((_, decoded),) = parts
        before, self.repeats = self.repeats, self.repeats + len(decoded.faults)
        # To keep the log short, the loader warns only each time the count doubles.
        if self.repeats.bit_length() > before.bit_length():
            message = f"{decoded.faults[0]}. Replaced by a repeat, {self.repeats:,} so far."
            warnings.warn(message, stacklevel=3)
        if self._as_dict:
            yield {"image": decoded.images, "text": decoded.texts}
        else:
            yield decoded.images, decoded.texts
