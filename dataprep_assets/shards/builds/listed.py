"""Finds the shards that a manifest lists. One that was joined by hand may span several builds."""

import re
from dataclasses import dataclass
from functools import cache

import msgspec

from dataprep_assets.errors import DamagedError, DataprepError
from dataprep_assets.project.datasets import BUILD_ID
from dataprep_assets.shards.builds.build import Build, removed_build
from dataprep_assets.shards.builds.manifest import MANIFEST, folder_of_shard
from dataprep_assets.storage.location import Location


class ManifestRow(msgspec.Struct):
    """A row as open_lm and DCLM write it. Our own rows have further fields."""

    shard: str
    num_sequences: int | None = None
    num_chunks: int | None = None
    build: object = None
    """The id of the build, for a shard of one of our segments."""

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

    @cache
    def numbers_in(build: Build) -> dict[tuple[Build, int], int]:
        if not (build.folder / MANIFEST).stat():
            raise DataprepError(removed_build(build.folder.shown()))
        return {place: number for number, place in enumerate(build.stored_shards())}

    for row in manifest_rows(manifest):
        if not (name := re.fullmatch(r"(?:.*/)?shard-(\d{7,})(\.tar)?", row.shard)):
            raise DamagedError(manifest.url, f'"{row.shard}" is no shard that dataprep built')
        build, number = Build(folder_of_shard(manifest.parent, row.shard)), int(name[1])
        if re.fullmatch(BUILD_ID, str(row.build)):
            whole = Build(build.folder.parent.parent / str(row.build))
            if (build, number) not in numbers_in(whole):
                raise DamagedError(manifest.url, f'"{row.shard}" is no shard of build {whole.id}')
            build, number = whole, numbers_in(whole)[build, number]
        shards.append(ListedShard(build, number, row.count))
    if not shards:
        raise DamagedError(manifest.url, "it is empty")
    return shards


def builds_in(shards: list[ListedShard]) -> list[Build]:
    return list(dict.fromkeys(shard.build for shard in shards))
