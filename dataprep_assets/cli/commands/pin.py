"""`dataprep pin` keeps a build from `gc`."""

import argparse
from contextlib import nullcontext

from dataprep_assets.cli.datasets import find_manifest
from dataprep_assets.cli.output import emit, say
from dataprep_assets.errors import DataprepError
from dataprep_assets.shards.builds.build import names_build, open_build
from dataprep_assets.shards.builds.pins import pin, validation_builds_of
from dataprep_assets.shards.inspect.provenance import layout_around
from dataprep_assets.storage.leases import lease


def run(arguments: argparse.Namespace) -> int:
    manifest, _ = find_manifest(arguments)
    if names_build(manifest.parent.url) and not manifest.stat():
        raise DataprepError(
            f"there is no build {manifest.parent.shown()}. `dataprep status` lists the builds."
        )
    layout = layout_around(build := open_build(manifest.parent))
    # The lease waits for a gc that is running, which may be removing this very build.
    with lease(layout.runs, "build") if layout else nullcontext():
        if defect := build.defect():
            raise DataprepError(f"{build.folder.shown()} cannot be pinned: {defect}.")
        pin(build)
    held_out = ", its validation set" if validation_builds_of(build) else ""
    say(f"Pinned {build.folder.shown()}. gc keeps it{held_out} and its token files.")
    emit(arguments, {"build": build.id, "path": build.folder.url, "pinned": True})
    return 0
