"""Reads and writes manifest.jsonl: open_lm's format, with each file's size and checksum added."""

import os
import posixpath
from dataclasses import dataclass, replace

import msgspec

from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.location import Location

MANIFEST = "manifest.jsonl"


@dataclass(frozen=True)
class ShardFile:
    bytes: int
    sha256: str


@dataclass(frozen=True)
class Shard:
    shard: str
    """The shard's path relative to the manifest, without a suffix."""
    num_sequences: int
    files: dict[str, ShardFile]
    """The shard's files by suffix: tar and offsets, bin and idx, or jsonl."""
    build: str | msgspec.UnsetType = msgspec.UNSET
    """The id of the build, if the shard lies in a segment and not in the build's own folder."""


def shard_name(number: int) -> str:
    return f"shard-{number:07d}"


def folder_of_shard(folder: Location, path: str) -> Location:
    """Return where a shard lies, given its manifest's folder. S3 would not resolve a `..`."""
    for part in posixpath.normpath(posixpath.dirname(path)).split("/"):
        # The parent of a link to a build is that of the build.
        folder = folder.real() if part == ".." and os.path.islink(folder.url) else folder
        folder = folder.parent if part == ".." else folder if part == "." else folder / part
    return folder


def manifest_bytes(shards: list[Shard], prefix: str = "") -> bytes:
    # open_lm drops the last shard of a manifest that lacks a final newline.
    lines = [replace(shard, shard=prefix + shard.shard) for shard in shards]
    return msgspec.json.Encoder().encode_lines(lines)


def read_manifest(folder: Location) -> list[Shard]:
    file = folder / MANIFEST
    try:
        shards = msgspec.json.Decoder(Shard).decode_lines(file.read())
    except msgspec.DecodeError as error:
        raise DataprepError(f"{file.shown()} is damaged, or not ours ({error}).") from None
    if not shards:
        raise DataprepError(f"{file.shown()} is empty.")
    return shards
