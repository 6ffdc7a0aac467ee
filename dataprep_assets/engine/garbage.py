"""Finds and removes what nothing needs. Only names that we write are ever considered."""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, field

from dataprep_assets.clean.step import Evaluations, Leaks
from dataprep_assets.engine.cache import CacheDir, CacheEntry
from dataprep_assets.engine.fan_in import FanIn
from dataprep_assets.engine.layout import OWN_FOLDERS, Layout
from dataprep_assets.engine.planning import Request, survey
from dataprep_assets.engine.step import State
from dataprep_assets.entropy.model_step import EntropyModel
from dataprep_assets.entropy.step import Entropies
from dataprep_assets.errors import DataprepError
from dataprep_assets.graph import Graph
from dataprep_assets.images.manifest import builds_of, read_listed
from dataprep_assets.images.step import ImageIndex
from dataprep_assets.instruct.plan_step import TrainPlan
from dataprep_assets.instruct.step import Validated
from dataprep_assets.mixture.step import Mix
from dataprep_assets.shards.builds import (
    CARD,
    EXTENTS,
    FILES,
    INFO,
    LEAKS,
    VALIDATION_FOLDER,
    Build,
    open_build,
)
from dataprep_assets.shards.manifest import MANIFEST
from dataprep_assets.shards.step import Shards
from dataprep_assets.storage.leases import abandoned, clear_abandoned, holders, lease
from dataprep_assets.storage.local import UNFINISHED
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.estimate_step import TokenEstimate
from dataprep_assets.tokens.job import TokenizedFile
from dataprep_assets.tokens.step import Tokens

_BUILD = re.compile(r"[0-9a-f]{16}")
_BUILD_FILE = re.compile(
    rf"shard-\d{{7,}}\.(tar|offsets|bin|idx|jsonl)|{MANIFEST}|{INFO}|{FILES}|{EXTENTS}|{CARD}|{LEAKS}"
)
_TOKENIZER = re.compile(r"[0-9a-f]{32}\.(tokenizers|sentencepiece|tekken)")
_REJECTS = re.compile(r"\w+/\w+/.*\.[0-9a-f]{8}\.jsonl", re.DOTALL)

LEFTOVERS, CACHE, BUILDS = "leftovers of crashes", "unreferenced cache", "old builds"


@dataclass(frozen=True)
class Garbage:
    file: Location
    size: int
    kind: str


@dataclass
class Sweep:
    garbage: list[Garbage] = field(default_factory=list)
    spared: str | None = None
    """Why some of the output was not looked at."""


def collect(graph: Graph, keep: int | None, dry_run: bool) -> Sweep:
    layout = graph.layout
    if not layout.root.is_folder():
        return Sweep()
    with lease(layout.runs, "gc"):
        dead = abandoned(layout.runs)
        sweep = Sweep()
        for path, stat in layout.runs.walk().items():
            if layout.runs / re.split(r"[./]", path)[0] in dead:
                sweep.garbage.append(Garbage(layout.runs / path, stat.size, LEFTOVERS))
        if holders(layout.runs, "build"):
            sweep.spared = "A build is running, so the cache and the datasets were left alone."
        else:
            _find(graph, keep, sweep)
        if not dry_run:
            for one in sweep.garbage:
                one.file.remove()
            for folder in {one.file.parent for one in sweep.garbage} - {layout.runs}:
                folder.remove_if_empty()
            clear_abandoned(layout.runs)
    return sweep


def _find(graph: Graph, keep: int | None, sweep: Sweep) -> None:
    layout = graph.layout
    doomed: dict[Location, str] = {}
    retained = []
    for build, kind in _builds(layout, keep):
        if kind is None:
            retained.append(build)
            continue
        # The manifest goes first, so that a build that is half removed reads as unfinished.
        for name in sorted(build.folder.names(), key=lambda name: name != MANIFEST):
            if _BUILD_FILE.fullmatch(name):
                doomed[build.folder / name] = kind
    try:
        indexes = set()
        for name in (layout.root / "image_text").names():
            manifests = builds_of(layout.root / "image_text" / name)
            doomed |= dict.fromkeys(manifests[keep:] if keep else [], BUILDS)
            indexes |= {tar.index for kept in manifests[:keep] for tar in read_listed(kept)}
        doomed |= dict.fromkeys(_unreferenced(graph, retained, indexes), CACHE)
    except (DataprepError, FileNotFoundError) as error:
        sweep.spared = f"The cache was left alone, as there is no telling what is needed: {error}"
    sizes = {
        folder / path: stat.size
        for folder in (layout.root / name for name in OWN_FOLDERS)
        for path, stat in folder.walk().items()
        if not layout.runs.holds(folder / path)
    }
    doomed |= {file: LEFTOVERS for file in sizes if UNFINISHED.fullmatch(file.name)}
    sweep.garbage += [Garbage(file, sizes.get(file, 0), kind) for file, kind in doomed.items()]


def _builds(layout: Layout, keep: int | None) -> Iterator[tuple[Build, str | None]]:
    """Every build, with the kind of garbage that it is, if any."""
    datasets = [layout.datasets / name for name in layout.datasets.names()]
    for dataset in datasets + [one / VALIDATION_FOLDER for one in datasets]:
        try:
            current = open_build(dataset) if (dataset / MANIFEST).stat() else None
            spared = False
        except DataprepError:
            current, spared = None, True  # Any of its builds may be the one in use.
        finished = {}
        for build in (Build(dataset / name) for name in dataset.names() if _BUILD.fullmatch(name)):
            if build == current:
                finished[build] = math.inf
            elif manifest := (build.folder / MANIFEST).stat():
                finished[build] = manifest.changed
            else:
                yield build, LEFTOVERS
        # A validation set that was given up has no current build to count.
        retired = current is None and dataset not in datasets
        for age, build in enumerate(sorted(finished, key=lambda one: -finished[one]), retired):
            yield build, BUILDS if keep and age >= keep and not spared else None


def _unreferenced(graph: Graph, retained: list[Build], indexes: set[str]) -> list[Location]:
    """What neither today's inputs and settings nor a retained build's sources refer to."""
    layout = graph.layout
    known = survey(graph, Request(), confirm_seconds=math.inf)
    items = [item for some in known.values() for item in some]
    for item in items:
        if item.failed and not item.work:
            raise DataprepError(f"{item.step.name}: {item.reason}")
        if isinstance(item.step, EntropyModel | Evaluations) and item.state is not State.CURRENT:
            raise DataprepError(f"{item.step.name} is not built.")
    needed = {(item.step.shelf, item.work) for item in items}
    needed |= {(layout.shelf(ImageIndex.kind), work) for work in indexes}
    digests = {file.digest for build in retained for file in build.source_files()}
    tokens = layout.shelf(Tokens.kind)

    def is_a_source(shelf: CacheDir, work: str, marks: CacheEntry) -> bool:
        if shelf != tokens or not marks.done:
            return False
        return shelf.receipt(work, marks).result_as(TokenizedFile).digest in digests

    shelves = [
        layout.shelf(step.kind)
        for step in (
            Tokens,
            TokenEstimate,
            Mix,
            Shards,
            Validated,
            TrainPlan,
            EntropyModel,
            Entropies,
            ImageIndex,
            Evaluations,
            Leaks,
        )
    ]
    # Models, plans and evaluations fingerprint files of their own, which are no items.
    others = {step.entry for step in known if isinstance(step, FanIn) and step.reads_files}
    corpora = {step.entry for step in known if not step.upstream and step.partitioned}
    shelves += [
        CacheDir(layout.fingerprints / name)
        for name in layout.fingerprints.names()
        if name in corpora or name.partition(".")[0] not in others
    ]
    found = [
        shelf.file(work, suffix)
        for shelf in shelves
        for work, marks in shelf.marks().items()
        if (shelf, work) not in needed and not is_a_source(shelf, work, marks)
        for suffix in sorted(marks.suffixes)
    ]
    in_use = {build.info().tokenizer.fingerprint for build in retained}
    in_use.update(one.vocabulary.fingerprint for step in known for one in step.tokenizers())
    tokenizers = filter(_TOKENIZER.fullmatch, layout.tokenizers.names())
    found += [layout.tokenizers / name for name in tokenizers if name[:32] not in in_use]
    notes = {
        name for name in layout.sources.names() if _BUILD.fullmatch(name.removesuffix(".json"))
    }
    found += [layout.sources / name for name in notes - {f"{one.id}.json" for one in retained}]
    assets = tuple(f"{step.name}/" for step in known)
    rejects = filter(_REJECTS.fullmatch, layout.rejects.walk())
    return found + [layout.rejects / path for path in rejects if not path.startswith(assets)]
