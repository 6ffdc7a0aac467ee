"""`dataprep verify`."""

import argparse
from dataclasses import asdict

from dataprep_assets.cli import progress
from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.compute.pool import Pool, every_core
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.errors import SettingsError
from dataprep_assets.pipeline.facts import counted
from dataprep_assets.pipeline.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.shards.builds import VALIDATION_FOLDER, Build, open_build
from dataprep_assets.shards.manifest import MANIFEST
from dataprep_assets.shards.verify import Fault, verify
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location


def run(arguments: argparse.Namespace) -> int:
    folder, pool = _find(arguments)
    build, held_out = open_build(folder), folder / VALIDATION_FOLDER
    pool.require_visible((folder / MANIFEST).stat, folder.url)
    with pool:
        faults = _verify(folder, build, pool)
        if (held_out / MANIFEST).stat():
            others = _verify(held_out, open_build(held_out), pool)
            faults += [Fault(f"{VALIDATION_FOLDER}/{one.file}", one.problem) for one in others]
    info = build.info()
    counts = {"build": build.id, "shards": info.shards, "sequences": info.sequences}
    emit(arguments, {"ok": not faults, **counts, "faults": [asdict(fault) for fault in faults]})
    return 1 if faults else 0


def _verify(folder: Location, build: Build, pool: Pool) -> list[Fault]:
    info = build.info()
    faults = verify(build, pool, progress.begin("verify", info.sequences, "seq"))
    progress.clear()
    if folder != build.folder and not build.is_published():
        faults.append(Fault(MANIFEST, "it differs from the build's own manifest"))
    if faults:
        say(table([asdict(fault) for fault in faults]))
        say(f"{build.folder.shown()} is damaged. Delete these files, and build again to mend it.")
    else:
        say(table([{"source": name} | asdict(size) for name, size in info.sources.items()]))
        content = f"{counted(info.sequences, 'sequence')} of {info.seq_len + 1:,} ids"
        if info.format == "documents":
            content = counted(info.sequences, "document")
        say(f"{build.folder.shown()} is sound: {content} in {counted(info.shards, 'shard')}.")
    return faults


def _find(arguments: argparse.Namespace) -> tuple[Location, Pool]:
    """A dataset of the project comes before a folder of the same name."""
    name = arguments.dataset
    as_path = locate(name.removesuffix(MANIFEST))
    try:
        project = load_project(arguments.project)
        if name not in project.settings.datasets:
            hint = did_you_mean(name, project.settings.datasets)
            raise SettingsError(f'"{name}" is no dataset, and no folder with a {MANIFEST}. {hint}')
    except SettingsError:
        if (as_path / MANIFEST).stat():
            return as_path, ProcessPool(arguments.workers or every_core())
        if "/" in name:
            raise SettingsError(f"{as_path.shown()} has no {MANIFEST}.") from None
        raise
    graph = project_graph(project)
    return graph.layout.datasets / name, graph.with_workers(arguments.workers).pool()
