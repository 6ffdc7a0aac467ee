"""Lists a dataset's builds with their sizes."""

from dataclasses import dataclass

from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, Build, current_build
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.builds.pins import builds_below, kept_by_pins
from dataprep_assets.storage.location import Location


@dataclass(frozen=True)
class StoredBuild:
    build: Build
    size: int
    published: float
    """When the build last became the current one, in epoch seconds."""
    current: bool
    pinned: bool


def stored_builds(dataset: Location) -> list[StoredBuild]:
    """Return the finished builds, the latest first, and after them those of the validation set."""
    found, pinned = [], kept_by_pins(dataset)
    for side in (dataset, dataset / VALIDATION_FOLDER):
        current, own = current_build(side), []
        for build in builds_below(side):
            if manifest := (files := build.folder.walk(1)).get(MANIFEST):
                size = sum(stat.size for stat in files.values())
                own.append(
                    StoredBuild(build, size, manifest.changed, build == current, build in pinned)
                )
        found += sorted(own, key=lambda one: (not one.current, -one.published))
    return found
