"""Finds the token files that a build was made from.

A build names token files by content, to be the same on any machine. The cache records their keys.
"""

import re
from collections.abc import Sequence, Set
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DamagedError, DataprepError
from dataprep_assets.mixture.accounts import SourceFile
from dataprep_assets.mixture.rules.after import UsedDocuments
from dataprep_assets.project.datasets import BUILD_ID
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, Build, DatasetInfo, used_numbers
from dataprep_assets.shards.builds.segments import SEGMENTS_FOLDER
from dataprep_assets.shards.inspect.segmented_trace import tracer_of
from dataprep_assets.shards.inspect.trace import Tracer
from dataprep_assets.storage import stored
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.source_step import SOURCE_KINDS
from dataprep_assets.tokens.token_file import TokenFile
from dataprep_assets.tokens.tokenizer.spec import Tokenizer

_FEW_DOCUMENTS = 10_000


@dataclass(frozen=True)
class _Sources:
    works: list[str]
    """The cache key of each token file."""
    digests: list[str] | None = None
    """The hash of each. Datasets with the same shards share this note, but may list other files."""
    made_from: list[str] = field(default_factory=list)
    """The keys of all the cache entries from which the build was ever made or described."""


def note_sources(
    layout: Layout, build: Build, keys: list[str], digests: list[str], upstream: Set[str]
) -> None:
    """Record the cache keys of a build's token files, and of all else that it was made from."""
    note = _Sources(keys, digests, sorted(made_from(layout, build) | upstream))
    stored.save(layout.sources / f"{build.id}.json", note)


def made_from(layout: Layout, build: Build) -> set[str]:
    """Return the cache keys that were noted for a build."""
    with suppress(FileNotFoundError, DamagedError):
        note = stored.load(layout.sources / f"{build.id}.json", _Sources)
        return {*note.works, *note.made_from}
    return set()


@dataclass
class CachedTokenFiles:
    """The token files of some of a build's input files, each found when it is first needed."""

    layout: Layout
    build: str
    width: int
    files: Sequence[SourceFile]
    keys: dict[str, str]
    """The cache keys that were noted for the build, by the token files' hashes."""
    kind: str
    """The kind of asset that made the token files."""
    _opened: dict[int, TokenFile] = field(default_factory=dict)

    @classmethod
    def of(cls, layout: Layout, info: DatasetInfo, files: Sequence[SourceFile]) -> Self:
        """Return the token files of all of a build's input files."""
        keys = {}
        with suppress(FileNotFoundError, DamagedError):
            note = stored.load(layout.sources / f"{info.build}.json", _Sources)
            digests = note.digests or [file.digest for file in files]
            keys = dict(zip(digests, note.works, strict=False))
        kind = SOURCE_KINDS[info.holds_samples + info.holds_messages]
        return cls(layout, info.build, info.token_width, files, keys, kind)

    def only(self, files: Sequence[SourceFile]) -> Self:
        """Return the token files of some of the input files, numbered anew."""
        return replace(self, files=files, _opened={})

    def are_present(self) -> bool:
        try:
            return all(map(self.unchecked, range(len(self.files))))
        except DataprepError:
            return False

    @cached_property
    def _by_digest(self) -> dict[str, Location]:
        """Find the token files by their content, for a cache that was made anew."""
        entries = self.layout.cache_dir(self.kind).entries().values()
        done = [entry for entry in entries if entry.done and "tokens" in entry.suffixes]
        return {entry.receipt().result["digest"]: entry.file("tokens") for entry in done}

    def unchecked(self, number: int) -> TokenFile:
        """Return a token file, for a caller that reads its whole table, which checks it."""
        file, cache_dir = self.files[number], self.layout.cache_dir(self.kind)
        key = self.keys.get(file.digest)
        noted = cache_dir.entry(key).file("tokens") if key else None
        if not (location := noted if noted and noted.stat() else self._by_digest.get(file.digest)):
            raise DataprepError(
                f"the tokens of {file.corpus}/{file.name}, as build {self.build} saw it, are not "
                f"in {self.layout.cache.shown()}. Build with that version of the file to bring "
                "them back."
            )
        return TokenFile(location, self.width, file.counts.tokens, file.counts.documents)

    def __getitem__(self, number: int) -> TokenFile:
        if number not in self._opened:
            file = self.unchecked(number)
            # One step of training can touch a thousand files, whose tables are slow to download.
            is_near = isinstance(file.location, LocalLocation) or file.documents <= _FEW_DOCUMENTS
            self._opened[number] = file.with_sound_table() if is_near else file
        return self._opened[number]


def taken_by(layout: Layout, build: Build) -> UsedDocuments:
    files, extents = build.files_and_extents()
    cached = CachedTokenFiles.of(layout, build.info(), files)
    return UsedDocuments(
        extents, {number: cached.unchecked(number) for number in used_numbers(files)}, files
    )


def layout_around(build: Build) -> Layout | None:
    """Return the output folder that a build lies in, if that has its cache."""
    pattern = rf"(.*?)(/datasets/\w+(/{VALIDATION_FOLDER})?)?(/{SEGMENTS_FOLDER})?/{BUILD_ID}"
    match = re.fullmatch(pattern, build.folder.url)
    layout = Layout(locate(match[1] or "/")) if match else None
    return layout if layout and layout.cache.is_folder() else None


def open_tracer(layout: Layout, build: Build) -> Tracer:
    info, (files, extents) = build.info(), build.files_and_extents()
    tokens = CachedTokenFiles.of(layout, info, files).__getitem__
    vocab = info.tokenizer
    tokenizer = Tokenizer(vocab, layout.tokenizers / f"{vocab.fingerprint}.{vocab.kind}", False)
    if not tokenizer.file.stat():
        raise DataprepError(
            f"tracing needs {layout.cache.shown()}, which lacks this build's tokenizer. Build "
            "again with the same tokenizer and inputs."
        )
    return tracer_of(build, info, build.shards(), extents, files, tokens, tokenizer)
