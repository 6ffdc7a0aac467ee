"""Finds and removes what nothing needs. Only names that dataprep writes are ever considered."""

import math
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from dataprep_assets.engine.cache.entries import CacheDir
from dataprep_assets.engine.maintain.publishing_kind import Files, Retention, publishing_kinds
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.kind import KINDS
from dataprep_assets.engine.model.layout import HISTORY_FILE, Layout
from dataprep_assets.engine.plan.survey import Request, survey, tasks_of
from dataprep_assets.errors import DataprepError
from dataprep_assets.storage.leases import abandoned, clear_abandoned, holders, lease
from dataprep_assets.storage.local import UNFINISHED
from dataprep_assets.storage.location import Location

LEFTOVERS, CACHE, BUILDS = "leftovers of crashes", "unreferenced cache", "old builds"
REMOVED = "the output of removed entries"

_REJECTS_FILE = re.compile(r"\w+/\w+/.*\.[0-9a-f]{8}\.jsonl", re.DOTALL)


@dataclass(frozen=True)
class Garbage:
    file: Location
    size: int
    category: str


@dataclass
class Sweep:
    garbage: list[Garbage] = field(default_factory=list)
    spared: str | None = None
    """Why some of the output was not looked at."""


def collect(graph: Graph, keep: int | None, dry_run: bool, removed: Files | None = None) -> Sweep:
    """Remove the garbage and return it. With `keep`, all but that many builds are garbage too.

    `removed` has the files of entries that are no longer in the project.
    """
    layout = graph.layout
    if not layout.root.is_folder():
        return Sweep()
    graph.upgrade(graph)
    with lease(layout.runs, "gc"):
        dead = abandoned(layout.runs)
        sweep = Sweep()
        for path, stat in layout.runs.walk().items():
            if layout.runs / re.split(r"[./]", path)[0] in dead:
                sweep.garbage.append(Garbage(layout.runs / path, stat.size, LEFTOVERS))
        if holders(layout.runs, "build"):
            sweep.spared = "A build is running, so the cache and the datasets were left alone."
        else:
            gone = [Garbage(file, size, REMOVED) for file, size in (removed or {}).items()]
            # These go first, so that the cache which only they needed goes in the same sweep.
            _remove([] if dry_run else gone, layout)
            _find(graph, keep, sweep)
            sweep.garbage = gone + [
                item for item in sweep.garbage if item.file not in (removed or {})
            ]
        if not dry_run:
            _remove([item for item in sweep.garbage if item.category != REMOVED], layout)
            clear_abandoned(layout.runs)
    return sweep


def remove_old_builds(graph: Graph) -> None:
    """Apply `keep_builds`: remove the older builds, and the cache that only they needed."""
    layout = graph.layout
    if not any(step.keep_builds for step in graph.steps) or not _old_builds(graph):
        return
    with lease(layout.runs, "gc"):
        # The last of the builds that are running does it instead.
        if holders(layout.runs, "build"):
            return
        retentions = _old_builds(graph)
        garbage = {file: why for own in retentions for file, why in own.garbage.items()}
        freed = {key for own in retentions for key in own.freed}
        with suppress(DataprepError, FileNotFoundError):
            unreferenced = _unreferenced(graph, retentions)
            garbage |= {file: CACHE for file in unreferenced if file.name[:32] in freed}
        _remove([Garbage(file, 0, why) for file, why in garbage.items()], layout)


def _old_builds(graph: Graph) -> list[Retention]:
    """Return what the kinds with builds would remove, or nothing if they have no old build."""
    retentions = [kind.retention(graph, None) for kind in publishing_kinds() if kind.retention]
    return retentions if any(BUILDS in own.garbage.values() for own in retentions) else []


def _remove(garbage: Sequence[Garbage], layout: Layout) -> None:
    for item in garbage:
        item.file.remove()
    folders = {item.file.parent for item in garbage} - {layout.runs}
    folders |= {item.file.parent.parent for item in garbage if item.category == REMOVED} - {
        layout.root
    }
    for folder in sorted(folders, key=lambda folder: -len(folder.url)):
        folder.remove_if_empty()
    for folder in {item.file.parent for item in garbage if item.category in (BUILDS, REMOVED)}:
        if folder.sizes():
            layout.emptied(folder).write(layout.path_of(folder).encode())
    _forget_emptied(layout)


def _forget_emptied(layout: Layout) -> None:
    """Remove the record of each emptied folder in which the user's files are gone too."""
    for record in (layout.emptied_records / name for name in layout.emptied_records.names()):
        with suppress(FileNotFoundError):
            path = record.read().decode(errors="replace")
            if path and not (layout.root / path).sizes():
                record.remove()


def _find(graph: Graph, keep: int | None, sweep: Sweep) -> None:
    layout, retentions = graph.layout, []
    categories: dict[Location, str] = {}
    try:
        for retention in filter(None, (kind.retention for kind in publishing_kinds())):
            retentions.append(retention(graph, keep))
            categories |= retentions[-1].garbage
        categories |= dict.fromkeys(_unreferenced(graph, retentions), CACHE)
    except (DataprepError, FileNotFoundError) as error:
        sweep.spared = f"The cache was left alone, as there is no telling what is needed: {error}"
    sizes = {
        folder / path: 0 if stat.real_path and _is_link(folder / path) else stat.size
        for folder in layout.own_folders()
        for path, stat in folder.walk().items()
        if not layout.runs.holds(folder / path)
    }
    categories |= {file: LEFTOVERS for file in sizes if UNFINISHED.fullmatch(file.name)}
    sweep.garbage += [Garbage(file, sizes.get(file, 0), why) for file, why in categories.items()]


def _is_link(file: Location) -> bool:
    return file.real() != file.parent.real() / file.name


def _unreferenced(graph: Graph, retentions: Sequence[Retention]) -> Iterator[Location]:
    """Yield the cache files that neither today's tasks nor the builds that stay refer to."""
    layout, plans = graph.layout, survey(graph, Request(), confirm_seconds=math.inf)
    tasks = tasks_of(plans)
    for task in tasks:
        if task.failed and not task.cache_entry:
            raise DataprepError(f"{task.step.name}: {task.reason}")
        for shared in task.inputs if task.step.partitioned else ():
            if not shared.step.partitioned and not shared.current:
                raise DataprepError(f"{shared.step.name} is not built.")
    tasks += [hashed for task in tasks for plan in task.own_files for hashed in plan.tasks]
    needed = {(task.cache_entry.folder, task.cache_entry.key) for task in tasks if task.cache_entry}
    needed |= {(file.parent, file.name[:32]) for step in plans for file in step.shared_files()}
    folders = [layout.cache_dir(name).folder for name in KINDS]
    folders += [layout.tokenizers, *(layout.file_hashes / n for n in layout.file_hashes.names())]
    for entry in (entry for folder in folders for entry in CacheDir(folder).entries().values()):
        # A tokenizer's .json says what a name on the hub meant when it was first used.
        kept = "json" in entry.suffixes or (entry.folder, entry.key) in needed
        if not kept and not any(retention.needs(entry) for retention in retentions):
            yield from map(entry.file, sorted(entry.suffixes))
    histories = layout.history.walk().keys() - {f"{step.name}.json" for step in plans}
    yield from (layout.history / path for path in histories if re.fullmatch(HISTORY_FILE, path))
    assets = tuple(f"{step.name}/" for step in plans)
    rejects = filter(_REJECTS_FILE.fullmatch, layout.rejects.walk())
    yield from (layout.rejects / path for path in rejects if not path.startswith(assets))
