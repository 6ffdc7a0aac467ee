"""Pins, which keep builds from `gc`.

A pin is a file in the build's folder. It has the ids of the build's validation sets, since the
same training set may later be described with another.
"""

import re
from contextlib import suppress

from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import VALIDATION, Size
from dataprep_assets.project.datasets import BUILD_ID
from dataprep_assets.shards.builds.build import PIN, VALIDATION_FOLDER, Build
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
    held_out = (one for build in training for one in validation_builds_of(build))
    return {*training, *held_out, *pinned_builds(dataset / VALIDATION_FOLDER)}


def held_out_sizes(build: Build) -> dict[str, Size]:
    """Return what a training build held out of each source, or nothing if it has no such split."""
    sources = build.info().mixture.items()
    return {name: one.left_out[VALIDATION] for name, one in sources if VALIDATION in one.left_out}


def validation_builds_of(build: Build) -> list[Build]:
    """Return the builds of what a training build held out: by its pin, then by files and counts."""
    others = {one.id: one for one in builds_below(build.folder.parent / VALIDATION_FOLDER)}
    noted = (build.folder / PIN).read().split() if (build.folder / PIN).stat() else []
    found = [others.pop(id) for one in noted if (id := one.decode(errors="replace")) in others]
    for other in others.values():
        with suppress(DataprepError, FileNotFoundError):
            sizes, held_out = other.info().sources, held_out_sizes(build)
            # A validation build lists the latest files, some of which may give it nothing.
            needs = {file.digest for file in other.source_files() if file.selected.documents}
            same_size = sum(sizes.values(), Size()) == sum(held_out.values(), Size())
            if same_size and needs <= {file.digest for file in build.source_files()}:
                found.append(other)
    return found
