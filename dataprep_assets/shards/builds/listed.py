"""Finds the shards that a manifest lists. One that was joined by hand may span several builds."""

import posixpath
import re
from dataclasses import dataclass

import msgspec

from dataprep_assets.errors import DamagedError, DataprepError
from dataprep_assets.shards.builds.build import Build
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.storage.location import Location


class ManifestRow(msgspec.Struct):
    """A row as open_lm and DCLM write it. Our own rows have further fields."""

    shard: str
    num_sequences: int | None = None
    num_chunks: int | None = None

    @property
    def count(self) -> int:
        return self.num_sequences or self.num_chunks or 0


@dataclass(frozen=True)
class ListedShard:
    build: Build
    number: int
    count: int


def manifest_rows(manifest: Location) -> list[ManifestRow]:
    try:
        data = manifest.read().removeprefix(b"\xef\xbb\xbf")
        return msgspec.json.Decoder(ManifestRow).decode_lines(data)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        raise DamagedError(manifest.url, f"it is no manifest of shards ({error})") from None


def listed_shards(manifest: Location) -> list[ListedShard]:
    """Return the shards in the order in which a loader numbers their sequences."""
    if not manifest.stat():
        raise DataprepError(f"{manifest.parent.shown()} has no {MANIFEST}: nothing is built.")
    shards = []
    for row in manifest_rows(manifest):
        if not (name := re.fullmatch(r"(?:(.*)/)?shard-(\d{7,})(\.tar)?", row.shard)):
            raise DamagedError(manifest.url, f'"{row.shard}" is no shard that dataprep built')
        folder = manifest.parent
        for part in posixpath.normpath(name[1] or ".").split("/"):
            folder = folder.parent if part == ".." else folder if part == "." else folder / part
        shards.append(ListedShard(Build(folder), int(name[2]), row.count))
    if not shards:
        raise DamagedError(manifest.url, "it is empty")
    return shards


def builds_in(shards: list[ListedShard]) -> list[Build]:
    return list(dict.fromkeys(shard.build for shard in shards))
