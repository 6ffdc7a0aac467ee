"""`dataprep gc` removes unused cache files, the leftovers of crashes and, if asked, old builds."""

import argparse

from tqdm import tqdm

from dataprep_assets.cli.output import emit, say
from dataprep_assets.engine.garbage import BUILDS, collect
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets.report.wording import counted


def run(arguments: argparse.Namespace) -> int:
    graph = project_graph(load_project(arguments.project))
    sweep = collect(graph, arguments.keep, arguments.dry_run)
    verb = "Would remove" if arguments.dry_run else "Removed"
    for category in sorted({one.category for one in sweep.garbage}):
        some = [one for one in sweep.garbage if one.category == category]
        size = tqdm.format_sizeof(sum(one.size for one in some), "B")
        say(f"{verb} {category}: {counted(len(some), 'file')}, {size}")
        if category == BUILDS:
            say("\n".join(sorted({f"  {one.file.parent.shown()}" for one in some})))
    if not sweep.garbage:
        say("Nothing to remove.")
    if sweep.spared:
        say(sweep.spared)
    files = [one.file.url.removeprefix(f"{graph.layout.root}/") for one in sweep.garbage]
    size_in_all = sum(one.size for one in sweep.garbage)
    emit(arguments, {"dry_run": arguments.dry_run, "files": files, "bytes": size_in_all})
    return 0
