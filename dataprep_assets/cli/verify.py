"""`dataprep verify` reads a dataset back, and checks its checksums, lengths and counts."""

import argparse
import re
from contextlib import suppress
from dataclasses import asdict

from dataprep_assets.cli import progress
from dataprep_assets.cli.datasets import find_dataset
from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.engine.layout import Layout
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds import BUILD_ID, VALIDATION_FOLDER, Build, open_build
from dataprep_assets.shards.formats import FORMATS
from dataprep_assets.shards.manifest import MANIFEST
from dataprep_assets.shards.verify import Fault, remember_faults, verify
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location


def run(arguments: argparse.Namespace) -> int:
    folder, graph = find_dataset(arguments)
    workers, layout = arguments.workers, graph.layout if graph else _layout_around(folder)
    pool = graph.with_workers(workers).pool() if graph else ProcessPool(workers)
    build, held_out = open_build(folder), folder / VALIDATION_FOLDER
    pool.require_visible((folder / MANIFEST).stat, folder.url)
    with pool:
        faults = _verify(folder, build, pool, layout)
        if (held_out / MANIFEST).stat():
            others = _verify(held_out, open_build(held_out), pool, layout)
            faults += [Fault(f"{VALIDATION_FOLDER}/{one.file}", one.problem) for one in others]
    info = build.info()
    counts = {"build": build.id, "shards": info.shards, "sequences": info.sequences}
    emit(arguments, {"ok": not faults, **counts, "faults": [asdict(fault) for fault in faults]})
    return 1 if faults else 0


def _layout_around(folder: Location) -> Layout | None:
    """Return the output folder of the project that built a dataset, if the dataset is in it."""
    found = re.fullmatch(rf"(.*)/datasets/\w+(/{VALIDATION_FOLDER})?(/{BUILD_ID})?", folder.url)
    layout = Layout(locate(found[1])) if found else None
    return layout if layout and layout.cache.is_folder() else None


def _verify(folder: Location, build: Build, pool: Pool, layout: Layout | None) -> list[Fault]:
    info = build.info()
    faults = verify(build, pool, progress.begin("verify", info.sequences, "seq"))
    progress.clear()
    advice = "Delete these files, and build again to mend it."
    # Whoever verifies may have no right to write.
    with suppress(OSError):
        if layout:
            remember_faults(layout, build, faults)
            advice = "`dataprep build` mends it." if folder != build.folder else advice
    if folder != build.folder and not build.is_published():
        faults.append(Fault(MANIFEST, "it differs from the build's own manifest"))
    if faults:
        say(table([asdict(fault) for fault in faults]))
        say(f"{build.folder.shown()} is damaged. {advice}")
    else:
        say(table([{"source": name} | asdict(size) for name, size in info.sources.items()]))
        content = FORMATS[info.format].contents(info)
        say(f"{build.folder.shown()} is sound: {content} in {counted(info.shards, 'shard')}.")
    return faults
