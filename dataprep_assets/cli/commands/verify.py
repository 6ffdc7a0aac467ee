"""`dataprep verify` reads back what is stored, and records any damage for `build` to repair."""

import argparse
from contextlib import suppress
from dataclasses import asdict

from msgspec import to_builtins

from dataprep_assets.cli import progress
from dataprep_assets.cli.datasets import find_manifest
from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.engine.maintain.verification import verify_project, verify_tasks
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.plan.survey import Request, survey, tasks_of
from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.shards.builds.build import VALIDATION_FOLDER, Build
from dataprep_assets.shards.builds.listed import ListedShard, builds_in, listed_shards
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.shards.formats import format_of
from dataprep_assets.shards.inspect.provenance import layout_around
from dataprep_assets.shards.inspect.verify import Fault, remember_faults, verify
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location

_REPAIR_ADVICE = "`dataprep build` mends it."


def run(arguments: argparse.Namespace) -> int:
    if not arguments.dataset:
        return _verify_project(arguments, project_graph(load_project(arguments.project)), [])
    with suppress(SettingsError):
        project = load_project(arguments.project)
        graph = project_graph(project)
        is_entry = any(step.entry == arguments.dataset for step in graph.steps)
        if is_entry and arguments.dataset not in project.settings.datasets:
            return _verify_project(arguments, graph, [arguments.dataset])
    return _verify_dataset(arguments)


def _verify_project(arguments: argparse.Namespace, graph: Graph, names: list[str]) -> int:
    with graph.with_workers(arguments.workers).pool() as pool:
        pool.require_visible(graph.layout.root.is_folder, graph.layout.root.url)
        result = verify_project(graph, names, pool, progress.begin)
    progress.clear()
    faults = [Fault(graph.layout.path_of(locate(e.url)), e.problem) for e in result.damaged]
    output = graph.layout.root.shown()
    if faults:
        say(table([asdict(fault) for fault in faults]))
        say(f"{output} has {counted(len(faults), 'damaged file')}. {_REPAIR_ADVICE}")
    else:
        say(f"{output} is sound: {counted(result.files, 'file')} read back.")
    if result.unchecked:
        say(f"note: not checked, as they are not built or out of date: {some_of(result.unchecked)}")
    emit(arguments, {"ok": not faults, "files": result.files, "faults": list(map(asdict, faults))})
    return 1 if faults else 0


def _verify_dataset(arguments: argparse.Namespace) -> int:
    manifest, graph = find_manifest(arguments)
    workers = arguments.workers
    held_out = manifest.parent / VALIDATION_FOLDER / MANIFEST
    with graph.with_workers(workers).pool() if graph else ProcessPool(workers) as pool:
        pool.require_visible(manifest.stat, manifest.parent.url)
        by_receipt = _faults_by_receipt(graph, arguments.dataset, pool) if graph else []
        listed = listed_shards(manifest)
        faults = _verify_manifest(manifest, listed, pool, by_receipt)
        if manifest.name == MANIFEST and held_out.stat():
            others = _verify_manifest(held_out, listed_shards(held_out), pool, [])
            faults += [
                Fault(f"{VALIDATION_FOLDER}/{fault.file}", fault.problem) for fault in others
            ]
    counts = {"shards": len(listed), "sequences": sum(shard.count for shard in listed)}
    named = {"ok": not faults, "build": listed[0].build.id}
    emit(arguments, {**named, **counts, "faults": list(map(asdict, faults))})
    return 1 if faults else 0


def _faults_by_receipt(graph: Graph, name: str, pool: Pool) -> list[Fault]:
    """Check a dataset's files against its receipts. Skip that if its inputs cannot be listed."""
    with suppress(DataprepError, OSError):
        tasks = tasks_of(survey(graph, Request([name]), confirm_seconds=0))
        damaged = verify_tasks((t for t in tasks if t.step.entry == name), pool).damaged
        return [Fault(locate(error.url).name, error.problem) for error in damaged]
    return []


def _verify_manifest(
    manifest: Location, listed: list[ListedShard], pool: Pool, known: list[Fault]
) -> list[Fault]:
    builds, faults = builds_in(listed), []
    for build in builds:
        build_faults = _verify_build(build, pool)
        shards = [] if build_faults else build.shards()
        counts = dict(enumerate(shard.num_sequences for shard in shards))
        miscounted = any(counts.get(s.number) != s.count for s in listed if s.build == build)
        is_outer = builds == [build] and manifest == build.folder.parent / MANIFEST
        if not build_faults and (miscounted or (is_outer and not build.is_published())):
            build_faults.append(Fault(manifest.name, "it differs from the build's own manifest"))
        reported = {fault.file for fault in build_faults}
        build_faults += [fault for fault in known if fault.file not in reported]
        _say_result(build, build_faults)
        faults += build_faults
    return faults


def _verify_build(build: Build, pool: Pool) -> list[Fault]:
    faults = verify(build, pool, progress.begin)
    progress.clear()
    # The user may have read-only access to the output folder.
    with suppress(OSError):
        if layout := layout_around(build):
            remember_faults(layout, build, faults)
    return faults


def _say_result(build: Build, faults: list[Fault]) -> None:
    if faults:
        advice = "Delete these files, and build again to mend it."
        advice = f"If it is the current build, {_REPAIR_ADVICE}" if layout_around(build) else advice
        say(table([asdict(fault) for fault in faults]))
        say(f"{build.folder.shown()} is damaged. {advice}")
        return
    info = build.info()
    say(table([{"source": name} | to_builtins(size) for name, size in info.sources.items()]))
    content = format_of(info).contents(info)
    say(f"{build.folder.shown()} is sound: {content} in {counted(info.shards, 'shard')}.")
