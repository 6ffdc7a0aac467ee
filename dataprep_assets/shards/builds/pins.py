"""Lists a dataset's stored builds, and pins them so that `gc` keeps them.

A pin is a file in the build's folder. It lists the ids of the build's validation sets, because the
same training set may later be paired with another validation set.
"""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import VALIDATION, Size
from dataprep_assets.project.datasets import BUILD_ID
from dataprep_assets.shards.builds.build import PIN, VALIDATION_FOLDER, Build, current_build
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.builds.segments import SHARD_NAMES
from dataprep_assets.storage.location import Location


def builds_below(folder: Location) -> list[Build]:
    """Return the builds in a dataset's or a validation set's folder, finished or not."""
    return [Build(folder / name) for name in sorted(folder.names()) if re.fullmatch(BUILD_ID, name)]


def pin(build: Build) -> None:
    (build.folder / PIN).write("".join(f"{b.id}\n" for b in validation_builds_of(build)).encode())


def pinned_builds(folder: Location) -> list[Build]:
    return [build for build in builds_below(folder) if (build.folder / PIN).stat()]


def kept_by_pins(dataset: Location) -> set[Build]:
    """Return a dataset's pinned builds, with the validation builds that belong to them."""
    training = pinned_builds(dataset)
    held_out = (other for build in training for other in validation_builds_of(build))
    return {*training, *held_out, *pinned_builds(dataset / VALIDATION_FOLDER)}


def is_named(build: Build, named: Sequence[Location]) -> bool:
    """Return whether any of the places that a project file names is a part of a build."""
    folders = [build.folder]
    with suppress(DataprepError, FileNotFoundError):
        folders += [segment.folder for segment in build.segments()] if named else []
    return any(folder.overlaps(place) for folder in folders for place in named)


def held_out_sizes(build: Build) -> dict[str, Size]:
    """Return what a training build held out of each source, or {} if it holds nothing out."""
    sources = build.info().mixture.items()
    return {
        name: account.left_out[VALIDATION]
        for name, account in sources
        if VALIDATION in account.left_out
    }


def validation_builds_of(build: Build) -> list[Build]:
    """Return the validation builds that belong to a training build.

    Those that its pin lists come first, followed by those whose files and counts match.
    """
    others = {other.id: other for other in builds_below(build.folder.parent / VALIDATION_FOLDER)}
    noted = (build.folder / PIN).read().split() if (build.folder / PIN).stat() else []
    pinned_ids = (word.decode(errors="replace") for word in noted)
    matching = [others.pop(build_id) for build_id in pinned_ids if build_id in others]
    for other in others.values():
        with suppress(DataprepError, FileNotFoundError):
            sizes, held_out = other.info().sources, held_out_sizes(build)
            # A validation build lists the latest files, some of which may give it nothing.
            needs = {file.digest for file in other.source_files() if file.selected.documents}
            same_size = sum(sizes.values(), Size()) == sum(held_out.values(), Size())
            if same_size and needs <= {file.digest for file in build.source_files()}:
                matching.append(other)
    return matching


@dataclass(frozen=True)
class StoredBuild:
    build: Build
    size: int
    published: float
    """When the build last became the current one, in epoch seconds."""
    current: bool
    pinned: bool
    segments: Mapping[str, int]
    """The part of `size` that is in each segment, which other builds may share."""


def old_bytes(builds: Sequence[StoredBuild], named: Sequence[Location]) -> int:
    """Return what removing all builds that are not current, pinned or named would free."""
    stay = [own for own in builds if own.current or own.pinned or is_named(own.build, named)]
    old = [stored for stored in builds if stored not in stay]
    staying = {name for stored in stay for name in stored.segments}
    freed = {
        name: size for own in old for name, size in own.segments.items() if name not in staying
    }
    return sum(freed.values()) + sum(own.size - sum(own.segments.values()) for own in old)


def stored_builds(dataset: Location) -> list[StoredBuild]:
    """Return the finished builds, the latest first, and after them those of the validation set."""
    builds, pinned = [], kept_by_pins(dataset)
    for side in (dataset, dataset / VALIDATION_FOLDER):
        current, side_builds = current_build(side), []
        for build in builds_below(side):
            if manifest := (files := build.folder.walk(1)).get(MANIFEST):
                segments: dict[str, int] = {}
                with suppress(DataprepError, FileNotFoundError):
                    listed = build.info().segments if SHARD_NAMES in files else None
                    segments = {segment.id: segment.bytes for segment in listed or ()}
                # A build's links to the shards of its segments take no room.
                own = (
                    s.size for n, s in files.items() if not (segments and n.startswith("shard-"))
                )
                state = manifest.changed, build == current, build in pinned
                side_builds.append(
                    StoredBuild(build, sum(own) + sum(segments.values()), *state, segments)
                )
        builds += sorted(side_builds, key=lambda stored: (not stored.current, -stored.published))
    return builds
