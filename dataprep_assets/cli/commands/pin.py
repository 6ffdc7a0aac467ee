"""`dataprep pin` keeps a build from `gc`, and `dataprep unpin` lets `gc` remove it again."""

import argparse
from contextlib import nullcontext

from dataprep_assets.cli.datasets import find_manifest
from dataprep_assets.cli.output import emit, say
from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.shards.builds.build import PIN, Build, names_build, open_build
from dataprep_assets.shards.builds.pins import pin, pinned_builds, validation_builds_of
from dataprep_assets.shards.inspect.provenance import layout_around
from dataprep_assets.storage.leases import lease


def run(arguments: argparse.Namespace) -> int:
    return _pin(arguments) if arguments.command == "pin" else _unpin(arguments)


def _pin(arguments: argparse.Namespace) -> int:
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


def _unpin(arguments: argparse.Namespace) -> int:
    folder = find_manifest(arguments)[0].parent
    builds = [Build(folder)] if names_build(folder.url) else pinned_builds(folder)
    if not (pinned := [build for build in builds if (build.folder / PIN).stat()]):
        raise SettingsError(f"Nothing is pinned in {folder.shown()}.")
    if len(pinned) > 1:
        names = " or ".join(f"{arguments.dataset.rstrip('/')}/{build.id}" for build in pinned)
        raise SettingsError(f"Several builds are pinned. Name one: {names}.")
    (pinned[0].folder / PIN).remove()
    say(f"Unpinned {pinned[0].folder.shown()}.")
    emit(arguments, {"build": pinned[0].id, "path": pinned[0].folder.url, "pinned": False})
    return 0
