"""Lists the shards of a build that is made of segments, and gives them names in its folder.

A segment is stored as a small build of its own, in `segments/<id>` beside the builds that share it.
"""

import os
import re
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction

from dataprep_assets.project.datasets import BUILD_ID
from dataprep_assets.shards.builds.manifest import Shard, manifest_bytes, shard_name
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets.storage.location import Location

SEGMENTS_FOLDER = "segments"
SHARD_NAMES = "shards.txt"
"""The file that has each shard file's path among the segments, and its name in the build."""
FROM_A_BUILD = f"../{SEGMENTS_FOLDER}/"
_TRAINERS_SUFFIXES = ("tar", "bin", "idx", "jsonl", "parquet")


def interleaved(build: str, segments: Sequence[tuple[str, Sequence[Shard]]]) -> list[Shard]:
    """Return a build's shards. Each segment's lie evenly apart, for readers that go in order."""
    placed = [
        (Fraction(2 * number + 1, 2 * len(shards)), segment, shard)
        for segment, shards in segments
        for number, shard in enumerate(shards)
    ]
    placed.sort(key=lambda row: row[:2])
    return [
        replace(shard, shard=f"{FROM_A_BUILD}{segment}/{shard.shard}", build=build)
        for _, segment, shard in placed
    ]


def segment_and_number(shard: Shard) -> tuple[str, int]:
    """Return the id of the segment that holds a build's shard, and the shard's number there."""
    if not (match := re.fullmatch(rf"{FROM_A_BUILD}({BUILD_ID})/shard-(\d+)", shard.shard)):
        raise ValueError(f'"{shard.shard}" is no shard of a segment')
    return match[1], int(match[2])


def relative_to(prefix: str, shards: Sequence[Shard]) -> bytes:
    """Return a build's manifest for another folder, from which `prefix` leads to the segments."""
    return manifest_bytes(
        [replace(s, shard=s.shard.removeprefix(FROM_A_BUILD)) for s in shards], prefix
    )


def manifest_among_segments(build: Location) -> Location:
    """Return a build's manifest whose paths have no `..`, which S3 does not resolve."""
    return build.parent / SEGMENTS_FOLDER / f"{build.name}.jsonl"


def _names(shards: Sequence[Shard]) -> dict[str, str]:
    """Return the path among the segments for each name that a trainer may use in the build."""
    return {
        f"{shard_name(number)}.{suffix}": f"{shard.shard.removeprefix(FROM_A_BUILD)}.{suffix}"
        for number, shard in enumerate(shards)
        for suffix in shard.files
        if suffix in _TRAINERS_SUFFIXES
    }


def write_names(build: Location, shards: Sequence[Shard]) -> None:
    """Write what lets trainers find a build's shards: two lists, and on a disk also links."""
    names = _names(shards)
    manifest_among_segments(build).write(relative_to("", shards))
    (build / SHARD_NAMES).write(
        "".join(f"{path} {name}\n" for name, path in names.items()).encode()
    )
    for name in _wrong_links(build, names):
        (build / name).remove()
        os.symlink(FROM_A_BUILD + names[name], (build / name).url)


def missing_name(build: Location, shards: Sequence[Shard]) -> str | None:
    """Return the first of the files that `write_names` makes that is missing or wrong."""
    lists = (build / SHARD_NAMES, manifest_among_segments(build))
    missing = [file.name for file in lists if not file.stat()]
    return next(iter([*missing, *_wrong_links(build, _names(shards))]), None)


def _wrong_links(build: Location, names: dict[str, str]) -> list[str]:
    def leads_to(link: str, path: str) -> bool:
        return os.path.islink(link) and os.readlink(link) == FROM_A_BUILD + path

    if not isinstance(build, LocalLocation):
        return []
    return [name for name, path in names.items() if not leads_to((build / name).url, path)]
