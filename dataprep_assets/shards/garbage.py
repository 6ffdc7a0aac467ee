"""Tells `gc` which builds of datasets to remove, and what the other builds need from the cache."""

import math
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import nullcontext, suppress
from functools import cache

from dataprep_assets.engine.cache.entries import CacheEntry
from dataprep_assets.engine.maintain.garbage import BUILDS, CACHE, LEFTOVERS
from dataprep_assets.engine.maintain.publishing_kind import Files, Retention
from dataprep_assets.engine.maintain.removed import FolderPerEntry
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.errors import DataprepError
from dataprep_assets.project.datasets import BUILD_ID
from dataprep_assets.shards.builds.build import BUILD_FILE, VALIDATION_FOLDER, Build, open_build
from dataprep_assets.shards.builds.manifest import MANIFEST, read_manifest, shard_name
from dataprep_assets.shards.builds.pins import (
    builds_below,
    is_named,
    kept_by_pins,
    validation_builds_of,
)
from dataprep_assets.shards.builds.segments import SEGMENTS_FOLDER
from dataprep_assets.shards.inspect.provenance import made_from
from dataprep_assets.storage.leases import holders
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.source_step import SOURCE_KINDS


def build_files() -> str:
    """Return a pattern for the names of all the files that a build may have."""
    lists = (kind.drops.listed_in for kind in KINDS.values() if kind.drops)
    return "|".join([BUILD_FILE, *map(re.escape, filter(None, lists))])


def own_names(layout: Layout, folder: Location) -> list[str]:
    """Return the names of the files that we wrote in a build's or a dataset's folder.

    Users may keep files of their own beside the shards, such as `shard-0000000.idx` for a tar.
    """
    names = [name for name in folder.names() if re.fullmatch(build_files(), name)]
    names += Build(folder).tokenizer_files() if re.fullmatch(BUILD_ID, folder.name) else []
    try:
        shards = read_manifest(folder)
    except (FileNotFoundError, DataprepError):
        # Only its name tells what an unfinished build has written.
        is_unfinished = re.fullmatch(BUILD_ID, folder.name) and not layout.emptied(folder).stat()
        return names if is_unfinished else []
    # The links of a build in segments are named by their places in its manifest.
    stems = (
        (shard_name(n) if shard.build else shard.shard, shard) for n, shard in enumerate(shards)
    )
    listed = {f"{stem}.{end}" for stem, shard in stems for end in (*shard.files, "spans")}
    return [name for name in names if name in listed or not name.startswith("shard-")]


def find_removed(layout: Layout, live: Collection[str]) -> dict[str, Files]:
    @cache
    def names_in(folder: Location) -> set[str]:
        ours = rf"datasets/\w+(/{VALIDATION_FOLDER})?((/{SEGMENTS_FOLDER})?/{BUILD_ID})?"
        return (
            set(own_names(layout, folder)) if re.fullmatch(ours, layout.path_of(folder)) else set()
        )

    def is_own(file: Location) -> bool:
        path = layout.path_of(file)
        if re.search(rf"/{SEGMENTS_FOLDER}/{BUILD_ID}\.jsonl\Z", path):
            return True
        build = re.match(rf"datasets/.*?/{BUILD_ID}(?=/)", path)
        folder = layout.root / build[0] if build else file.parent
        return path.removeprefix(f"{layout.path_of(folder)}/") in names_in(folder)

    return FolderPerEntry("datasets", is_own)(layout, live)


def retention(graph: Graph, keep: int | None) -> Retention:
    layout, garbage, retained, freed = graph.layout, dict[Location, str](), [], set[str]()

    def remove(build: Build, category: str) -> None:
        # The manifest goes first, so that a build that is half removed reads as unfinished.
        for name in sorted(own_names(layout, build.folder), key=lambda name: name != MANIFEST):
            garbage[build.folder / name] = category

    categories = dict(_builds(graph, keep))
    for build, category in categories.items():
        if category is None:
            retained.append(build)
            continue
        remove(build, category)
        freed |= made_from(layout, build) if category == BUILDS else set()
    for file, category in _unused_segments(layout, categories):
        if file.name.endswith(".jsonl"):
            garbage[file] = category
        else:
            remove(Build(file), category)
    notes, ids = layout.sources, {build.id for build in retained}
    for name in notes.names():
        is_note = re.fullmatch(rf"{BUILD_ID}(-{BUILD_ID})?\.json", name)
        if is_note and not ids.issuperset(name.removesuffix(".json").split("-")):
            garbage[notes / name] = CACHE

    @cache
    def in_use() -> set[str]:
        """Return the hashes of the token files and the tokenizers of the builds that stay."""
        tokenizers = {build.info().tokenizer.fingerprint for build in retained}
        return tokenizers | {file.digest for build in retained for file in build.source_files()}

    def needs(entry: CacheEntry) -> bool:
        if entry.done and entry.folder in (layout.cache_dir(kind).folder for kind in SOURCE_KINDS):
            return entry.receipt().result.get("digest") in in_use()
        return entry.folder == layout.tokenizers and entry.key in in_use()

    return Retention(garbage, needs, freed)


def _unused_segments(
    layout: Layout, categories: Mapping[Build, str | None]
) -> Iterator[tuple[Location, str]]:
    """Yield the segments and the manifests among them that no staying build needs, with why."""
    datasets = [layout.datasets / name for name in layout.datasets.names()]
    for side in datasets + [dataset / VALIDATION_FOLDER for dataset in datasets]:
        if not (names := (side / SEGMENTS_FOLDER).names()):
            continue
        used: dict[str, str | None] = {}
        builds = [build for build in categories if build.folder.parent == side]
        # Builds that stay come last, so that they keep a shared segment. If one of them cannot be
        # read, this raises, and nothing is removed.
        for build in sorted(builds, key=lambda build: categories[build] is None):
            used[f"{build.id}.jsonl"] = category = categories[build]
            with suppress(DataprepError, FileNotFoundError) if category else nullcontext():
                used |= {segment.id: category for segment in build.segments()}
        for name in filter(re.compile(rf"{BUILD_ID}(\.jsonl)?").fullmatch, names):
            if category := used.get(name, LEFTOVERS):
                yield side / SEGMENTS_FOLDER / name, category


def _builds(graph: Graph, keep: int | None) -> Iterator[tuple[Build, str | None]]:
    """Yield every build, with the category of garbage that it is in, if any."""
    datasets = [graph.layout.datasets / name for name in graph.layout.datasets.names()]
    pinned = {build for dataset in datasets for build in kept_by_pins(dataset)}
    being_read = {process.reads for process in holders(graph.layout.runs, "read")}

    def is_used(build: Build) -> bool:
        is_read = graph.layout.path_of(build.folder) in being_read
        return is_read or is_named(build, graph.inputs_in_output())

    # A build that the project file names, or that a loader reads, is as good as pinned.
    for build in (build for dataset in datasets for build in builds_below(dataset)):
        pinned |= {build, *validation_builds_of(build)} if is_used(build) else set()
    held_out = (
        build for dataset in datasets for build in builds_below(dataset / VALIDATION_FOLDER)
    )
    pinned |= {build for build in held_out if is_used(build)}
    limits = {step.entry: step.keep_builds for step in graph.steps if step.keep_builds}
    for dataset in datasets + [dataset / VALIDATION_FOLDER for dataset in datasets]:
        try:
            current = open_build(dataset) if (dataset / MANIFEST).stat() else None
            spared = False
        except DataprepError:
            current, spared = None, True  # Any of its builds may be the one in use.
        finished = {}
        for build in builds_below(dataset):
            if build == current:
                finished[build] = math.inf
            elif manifest := (build.folder / MANIFEST).stat():
                finished[build] = manifest.changed
            elif build not in pinned:
                yield build, LEFTOVERS
        # A discontinued validation set has no current build, so its latest counts as the second.
        first_age = 1 if current is None and dataset not in datasets else 0
        for age, build in enumerate(
            sorted(finished, key=lambda build: -finished[build]), first_age
        ):
            limit = keep or limits.get((dataset if dataset in datasets else dataset.parent).name)
            is_old = limit and age >= limit and not spared and build not in pinned
            yield build, BUILDS if is_old else None
