"""`dataprep unpin` lets `gc` remove a pinned build again."""

import argparse

from dataprep_assets.cli.datasets import find_manifest
from dataprep_assets.cli.output import emit, say
from dataprep_assets.errors import SettingsError
from dataprep_assets.shards.builds.build import PIN, Build, names_build
from dataprep_assets.shards.builds.pins import pinned_builds


def run(arguments: argparse.Namespace) -> int:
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
