"""`dataprep gc` removes unused cache files, the leftovers of crashes and, if asked, old builds."""

import argparse
import shlex

from tqdm import tqdm

from dataprep_assets.cli.output import emit, say
from dataprep_assets.engine.maintain.garbage import BUILDS, collect
from dataprep_assets.engine.maintain.publishing_kind import Files
from dataprep_assets.engine.maintain.removed import removed_entries
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.errors import SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import PIN
from dataprep_assets.shards.builds.pins import kept_by_pins
from dataprep_assets.shards.builds.segments import SEGMENTS_FOLDER


def run(arguments: argparse.Namespace) -> int:
    graph = project_graph(load_project(arguments.project))
    removed = _files_of_removed(arguments.removed, graph)
    sweep = collect(graph, arguments.keep, arguments.dry_run, removed)
    verb = "Would remove" if arguments.dry_run else "Removed"
    for category in sorted({item.category for item in sweep.garbage}):
        items = [item for item in sweep.garbage if item.category == category]
        size = tqdm.format_sizeof(sum(item.size for item in items), "B")
        say(f"{verb} {category}: {counted(len(items), 'file')}, {size}")
        if category == BUILDS:
            folders = {item.file.parent for item in items}
            shown = sorted(folder.shown() for folder in folders if folder.name != SEGMENTS_FOLDER)
            say("\n".join(f"  {folder}" for folder in shown))
    if not sweep.garbage:
        say("Nothing to remove.")
    if sweep.spared:
        say(sweep.spared)
    files = [item.file.url.removeprefix(f"{graph.layout.root}/") for item in sweep.garbage]
    size_in_all = sum(item.size for item in sweep.garbage)
    emit(arguments, {"dry_run": arguments.dry_run, "files": files, "bytes": size_in_all})
    return 0


def _files_of_removed(names: list[str], graph: Graph) -> Files:
    """Return the files of removed entries. Raise if an entry is still in use, or is pinned."""
    removed, files = removed_entries(graph) if names else {}, Files()
    for name in names:
        if name not in removed:
            hint = did_you_mean(name, removed) if removed else "`dataprep status` lists none."
            raise SettingsError(
                f'--removed: "{name}" is no removed entry with output that nothing reads. {hint}'
            )
        for build in kept_by_pins(graph.layout.datasets / name):
            if build.folder / PIN in removed[name]:
                unpin = f"dataprep unpin {shlex.quote(build.folder.shown())}"
                raise SettingsError(f"--removed: {name} has a pinned build. First run `{unpin}`.")
        files |= removed[name]
    return files
