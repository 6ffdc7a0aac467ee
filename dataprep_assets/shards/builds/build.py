"""Reads, checks and publishes the builds of a dataset in storage."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import msgspec

from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import Counts, Size, SourceAccount, SourceFile
from dataprep_assets.mixture.extents import Extents
from dataprep_assets.project.datasets import (
    BUILD_ID,
    MESSAGE_COLUMNS,
    SAMPLE_FORMATS,
    WHOLE_DOCUMENTS,
)
from dataprep_assets.shards.builds import spans
from dataprep_assets.shards.builds.manifest import (
    MANIFEST,
    Shard,
    folder_of_shard,
    manifest_bytes,
    read_manifest,
)
from dataprep_assets.shards.builds.segments import (
    SEGMENTS_FOLDER,
    SHARD_NAMES,
    relative_to,
    segment_and_number,
)
from dataprep_assets.shards.builds.sharding import Sharding
from dataprep_assets.storage import stored
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.reads import read_each
from dataprep_assets.tokens.token_file import TRAINED
from dataprep_assets.tokens.tokenizer.spec import Vocabulary

INFO = "dataset.json"
FILES = "files.json"
EXTENTS = "extents.bin"
VERDICTS = "verdicts.parquet"
CARD = "report.html"
PIN = "pinned"
SEGMENT_DESCRIPTION = (EXTENTS, FILES)
DESCRIPTION = (*SEGMENT_DESCRIPTION, CARD)
VALIDATION_FOLDER = "validation"
TOKENIZER_FOLDER = "tokenizer"
BUILD_FILE = r"shard-\d{7,}\.(tar|offsets|bin|idx|sums|spans|jsonl|parquet)|" + "|".join(
    map(re.escape, [MANIFEST, INFO, FILES, EXTENTS, VERDICTS, CARD, PIN, SHARD_NAMES])
)
CHECKSUM_MODULUS = 1 << 53
"""Checksums stay below this, so that every JSON reader parses them exactly."""


@dataclass(frozen=True)
class SourceSize(Size):
    trained_tokens: int | msgspec.UnsetType = msgspec.UNSET

    @classmethod
    def of(cls, account: SourceAccount) -> "SourceSize":
        return cls(account.selected.documents, account.selected.tokens, account.trained_tokens)


@dataclass(frozen=True)
class SegmentInfo:
    id: str
    shards: int
    bytes: int
    """The size of its shards' files."""
    sources: dict[str, int]
    """The tokens that it has of each source."""

    @property
    def tokens(self) -> int:
        return sum(self.sources.values())


@dataclass(frozen=True)
class DatasetInfo:
    """The content of dataset.json. Like the build's id, it holds no time, place or engine."""

    build: str
    format: str
    seq_len: int
    sequences_per_shard: int
    seed: int
    packing: str
    sequences: int
    """The number of records, which are documents unless the build `holds_sequences`."""
    shards: int
    sources: dict[str, SourceSize]
    accounts: Counts
    """The counts of all input files together, before any document was left out."""
    mixture: dict[str, SourceAccount]
    dropped_tokens: int
    padding_tokens: int
    cut_documents: int | None
    cuts: int | None
    """How many cuts fall inside documents. This and `cut_documents` are only set for best_fit."""
    checksum: int
    """The sum of every id in the shards, or of each document's XXH32."""
    tokenizer: Vocabulary
    skipped: dict[str, int] | msgspec.UnsetType = msgspec.UNSET
    """How many parts of the input files are no records, by kind."""
    after: list[str] | msgspec.UnsetType = msgspec.UNSET
    """The datasets and builds whose documents were left out, directly or through others."""
    templates: dict[str, dict[str, Any]] | msgspec.UnsetType = msgspec.UNSET
    """For each instruct set, its tokenizer, template, variables and date."""
    trained_tokens: int | msgspec.UnsetType = msgspec.UNSET
    """For a fine-tuning dataset, the tokens that the loss is taken on."""
    markers: dict[str, int] | msgspec.UnsetType = msgspec.UNSET
    """The ids of the control tokens with which `repository` and `fim` laid files out."""
    segments: list[SegmentInfo] | msgspec.UnsetType = msgspec.UNSET
    """The segments that hold the shards of a large build."""
    segment: str | msgspec.UnsetType = msgspec.UNSET
    """A segment's own id, with which the keys of its sequences start."""

    @property
    def documents_in_stream(self) -> int:
        return sum(source.documents_in_stream for source in self.mixture.values())

    @property
    def holds_samples(self) -> bool:
        """Return whether the sources are instruct sets, whose samples have masks and are whole."""
        return self.format in SAMPLE_FORMATS

    @property
    def holds_messages(self) -> bool:
        return self.format in MESSAGE_COLUMNS

    @property
    def token_width(self) -> int:
        """Return the bytes of an id in the token files."""
        return TRAINED.itemsize if self.holds_samples else self.tokenizer.dtype.itemsize

    @property
    def selected(self) -> Size:
        return sum(self.sources.values(), Size())

    @property
    def holds_sequences(self) -> bool:
        return self.holds_tokens and not self.holds_whole_documents

    @property
    def holds_whole_documents(self) -> bool:
        """Return whether the shards are the ids of whole documents, one after another."""
        return self.packing == WHOLE_DOCUMENTS

    @property
    def holds_tokens(self) -> bool:
        return self.format != "documents" and not self.holds_messages

    @property
    def has_megatron_rows(self) -> bool:
        """Return whether the build's Megatron files hold cut rows, and not documents."""
        return self.format == "megatron" and self.holds_sequences

    @property
    def loader_sequences(self) -> int:
        """Return how many sequences a loader yields. It cuts its own from whole documents."""
        streams = [segment.tokens for segment in self.segments or ()] or [self.selected.tokens]
        cut = sum(tokens // (self.seq_len + 1) for tokens in streams)
        return cut if self.holds_whole_documents else self.sequences

    @property
    def sharding(self) -> Sharding:
        # llm.c refuses a shard that is smaller than a batch, so none may be a short last one.
        even = Fraction(self.sequences, self.shards) if self.holds_whole_documents else None
        return Sharding(self.sequences, even or Fraction(self.sequences_per_shard))

    def checked(self) -> "DatasetInfo":
        if fault := self.imbalance():
            raise DataprepError(f"the build was not published, because {fault}.")
        return self

    def imbalance(self) -> str | None:
        """Say which counts do not add up, or return None if they all do."""
        counts = self.accounts
        if not counts.balanced:
            return f"records are not rejected + empty + documents: {counts}"
        if counts.size != sum((source.read for source in self.mixture.values()), Size()):
            return f"what the sources read does not add up to {counts.size}"
        if self.sources != {name: SourceSize.of(source) for name, source in self.mixture.items()}:
            return "the sources are not what was read, less what was left out, plus repeats"
        if not self.holds_sequences:
            whole = self.documents_in_stream == self.sequences
            return None if whole else f"{self.sequences:,} documents are not those selected"
        kept = self.selected.tokens - self.dropped_tokens + self.padding_tokens
        if kept != self.sequences * (self.seq_len + 1):
            return f"{kept:,} tokens are not {self.sequences:,} sequences of {self.seq_len + 1:,}"
        return None


@dataclass(frozen=True)
class SourceFiles:
    """The content of files.json: the input files, in the order in which they were packed."""

    files: list[SourceFile]
    in_extents: list[int] | msgspec.UnsetType = msgspec.UNSET
    """The numbers that the extents give the used files, if those are not their places in `files`.

    The extents never change, but files that give no document may come and go.
    """

    @property
    def extent_numbers(self) -> list[int]:
        return self.in_extents or used_numbers(self.files)


def used_numbers(files: Sequence[SourceFile]) -> list[int]:
    """Return the places of the files that give at least one document."""
    return [number for number, file in enumerate(files) if file.selected.documents]


@dataclass(frozen=True)
class Build:
    folder: Location

    @property
    def id(self) -> str:
        return self.folder.name

    def info(self) -> DatasetInfo:
        return stored.load(self.folder / INFO, DatasetInfo)

    def shards(self) -> list[Shard]:
        return read_manifest(self.folder)

    def segment(self, name: str) -> "Build":
        return Build(self.folder.parent / SEGMENTS_FOLDER / name)

    def segments(self) -> list["Build"]:
        """Return the segments that hold its shards, or none if it holds them itself."""
        return [self.segment(segment.id) for segment in self.info().segments or ()]

    def stored_shards(self) -> list[tuple["Build", int]]:
        """Return, for each shard, the segment or the build that holds it, and its number there."""
        if not (shards := self.shards())[0].build:
            return [(self, number) for number in range(len(shards))]
        return [(self.segment(name), number) for name, number in map(segment_and_number, shards)]

    def has_spans(self) -> bool:
        """Return whether any shard has its spans."""
        return any(name.endswith(f".{spans.SUFFIX}") for name in self.folder.names())

    def tokenizer_files(self) -> list[str]:
        """Return the paths in the build of the files in its tokenizer's folder."""
        paths = (self.folder / TOKENIZER_FOLDER).walk()
        return [f"{TOKENIZER_FOLDER}/{path}" for path in sorted(paths)]

    def source_files(self) -> list[SourceFile]:
        return stored.load(self.folder / FILES, SourceFiles).files

    def files_and_extents(self) -> tuple[list[SourceFile], Extents]:
        """Return the input files, and the extents with the files' places as their numbers."""
        listed = stored.load(self.folder / FILES, SourceFiles)
        extents = Extents.open(self.folder / EXTENTS)
        return listed.files, extents.renumbered(listed.extent_numbers, used_numbers(listed.files))

    def list_files(self, files: list[SourceFile], extents: Extents) -> None:
        """Write the list of files, and the extents unless the build has them already."""
        try:
            Extents.open(self.folder / EXTENTS).digest()
            numbers = stored.load(self.folder / FILES, SourceFiles).extent_numbers
        except (DataprepError, FileNotFoundError):
            (self.folder / FILES).remove()
            extents.location.copy_to(self.folder / EXTENTS)
            numbers = used_numbers(files)
        moved = numbers if numbers != used_numbers(files) else msgspec.UNSET
        stored.publish(self.folder / FILES, SourceFiles(files, moved), self._format_version())

    def _format_version(self) -> int:
        """Return the version that the build has had from the start, which its trainers can read."""
        with suppress(DataprepError, FileNotFoundError):
            return stored.load(self.folder / INFO, stored.Versioned).format_version
        return stored.FORMAT_VERSION

    def finish(self, info: DatasetInfo, shards: list[Shard]) -> None:
        """Write dataset.json, and last the manifest, which marks the build as finished."""
        stored.publish(self.folder / INFO, info, self._format_version(), indent=2)
        (self.folder / MANIFEST).write(manifest_bytes(shards))

    def defect(self, also: Sequence[str] = DESCRIPTION, with_spans: bool = False) -> str | None:
        """Say what a listing shows to be wrong with the shards, or which of `also` is missing."""
        present = self.folder.walk(3 if any("/" in name for name in also) else 1)
        if missing := [name for name in (MANIFEST, INFO, *also) if name not in present]:
            return f"{missing[0]} is missing"
        try:
            shards, info = self.shards(), self.info()
            if len(shards) != (expected := info.shards):
                return f"{MANIFEST} lists {len(shards):,} of {expected:,} shards"
        except DataprepError as error:
            return str(error)
        if info.segments:
            return self._defect_of_segments(SEGMENT_DESCRIPTION if also else (), with_spans)
        for shard in shards:
            for suffix, file in shard.files.items():
                name = f"{shard.shard}.{suffix}"
                if name not in present:
                    return f"{name} is missing"
                if present[name].size != file.bytes:
                    return f"{name} has {present[name].size:,} bytes, not {file.bytes:,}"
            if with_spans and (name := f"{shard.shard}.{spans.SUFFIX}") not in present:
                return f"{name} is missing"
        return None

    def _defect_of_segments(self, also: Sequence[str], with_spans: bool) -> str | None:
        segments = self.segments()
        defects = read_each(lambda segment: segment.defect(also, with_spans), segments)
        pairs = zip(segments, defects, strict=True)
        return next((f"in segment {segment.id}, {why}" for segment, why in pairs if why), None)

    def is_published(self, shards: list[Shard] | None = None) -> bool:
        """Return whether it is current. A caller that has read its `shards` passes them."""
        try:
            return (self.folder.parent / MANIFEST).read() == self._outer_manifest(
                shards or self.shards()
            )
        except FileNotFoundError:
            return False

    def publish(self) -> None:
        """Make this the current build. Replacing the dataset's manifest commits the change."""
        # The time of a build's own manifest tells `gc` when the build was last published.
        (self.folder / MANIFEST).write(manifest_bytes(shards := self.shards()))
        (self.folder.parent / MANIFEST).write(self._outer_manifest(shards))

    def _outer_manifest(self, shards: list[Shard]) -> bytes:
        if shards[0].build:
            return relative_to(f"{SEGMENTS_FOLDER}/", shards)
        return manifest_bytes(shards, f"{self.id}/")


def require_replaceable(folder: Location) -> None:
    """Raise if the folder has a manifest that is damaged or that dataprep did not write."""
    try:
        read_manifest(folder)
    except (FileNotFoundError, NotADirectoryError):
        return
    except DataprepError as error:
        raise DataprepError(f"{error} Move it away, or write to another folder.") from None


def published_builds(folder: Location) -> list[Build]:
    """Return a dataset's current training and validation builds, leaving out any that it lacks."""
    sides = (folder, folder / VALIDATION_FOLDER)
    return [open_build(side) for side in sides if (side / MANIFEST).stat()]


def open_build(folder: Location) -> Build:
    """Return the build that a folder's manifest names. The folder is a dataset's or a build's."""
    try:
        first = read_manifest(folder)[0]
    except (FileNotFoundError, NotADirectoryError):
        raise DataprepError(f"{folder.shown()} has no {MANIFEST}: nothing is built.") from None
    holder = folder_of_shard(folder, first.shard)
    return Build(holder.parent.parent / first.build if first.build else holder)


def names_build(path: str) -> bool:
    return bool(re.search(rf"/{BUILD_ID}/?\Z", path))


def removed_build(path: str) -> str:
    """Return the message for a build's folder that has nothing in it."""
    return (
        f"That build was removed: {path}. Restore it from a copy, or build with the inputs, the "
        "settings and the version of dataprep that it had. `dataprep pin` keeps a build from gc."
    )


def current_build(dataset: Location) -> Build | None:
    """Return a dataset's published build, if it has one that can be read."""
    with suppress(DataprepError, OSError):
        build = open_build(dataset)
        build.info()
        return build
    return None
