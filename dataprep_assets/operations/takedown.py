"""Takes documents down by their names, and finds everything that still has their text."""

from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Begin, Step, Task, receipts_of
from dataprep_assets.engine.plan.survey import Request, survey, tasks_of
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.engine.run.update import update
from dataprep_assets.entropy.step import Entropies
from dataprep_assets.errors import SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.instruct.step import Validated
from dataprep_assets.project.load import Project
from dataprep_assets.project.takedowns import (
    TAKEDOWNS_FILE,
    Takedown,
    add_takedowns,
    read_takedowns,
)
from dataprep_assets.shards.inspect.taken_down import HoldingBuild, find_in_builds, holding_builds
from dataprep_assets.storage.columns import Lines
from dataprep_assets.storage.leases import lease
from dataprep_assets.storage.location import Location
from dataprep_assets.takedown.names import hashes_of
from dataprep_assets.takedown.new_takedowns import takedowns_of
from dataprep_assets.takedown.search import NamedDocument, Place, find_named
from dataprep_assets.takedown.steps import ShinglesStep, Takedowns, matcher_of, taken_down_lines
from dataprep_assets.tokens.source_step import SourceStep

LISTED = 20


@dataclass(frozen=True)
class NameMatch:
    name: str
    place: Place | None
    """This is None if only an earlier takedown has the name."""
    is_deleted: bool
    line: int | None
    """Its line in takedowns.jsonl, if it has one."""


@dataclass
class Report:
    graph: Graph
    matches: list[NameMatch] = field(default_factory=list)
    unmatched: list[str] = field(default_factory=list)
    added: int = 0
    copies: list[Place] = field(default_factory=list)
    """The other documents that are taken down because they repeat a named one."""
    previews: dict[Place, str] = field(default_factory=dict)
    """A short text for each of the first matches and copies, by which users recognise it."""
    builds: list[HoldingBuild] = field(default_factory=list)
    published: list[Location] = field(default_factory=list)
    inputs: list[Location] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """A message on each file that could not be searched."""


def take_down(project: Project, names: Sequence[str], dry_run: bool, begin: Begin) -> Report:
    """Add the named documents to takedowns.jsonl. A dry run writes only to the cache."""
    earlier, file = list(project.takedowns or ()), project.folder / TAKEDOWNS_FILE
    report = Report(graph := project_graph(replace(project, takedowns=earlier)))
    if not (steps := [step for step in graph.steps if isinstance(step, Takedowns)]):
        raise SettingsError(f"{project.file.name} has no corpus and no instruct set.")
    with lease(graph.layout.runs, "build") as scratch, graph.pool() as pool:

        def built(of: Graph, kind: type[Step]) -> list[Task]:
            """Build the steps of one class, note their failures, and return their current tasks."""
            request = Request([step.name for step in of.steps if isinstance(step, kind)])
            result = BuildResult()
            deque(result.watch(update(of, request, pool, begin, pool.close, scratch)), 0)
            result.sort(of)
            problems = (f"{t.step.entry} was not fully searched: {t.reason}" for t in result.failed)
            report.problems = list(dict.fromkeys([*report.problems, *problems]))
            return [
                t for plan in result.finished if isinstance(plan.step, kind) for t in plan.current
            ]

        tasks = built(graph, ShinglesStep)
        present = find_named(names, tasks, pool)
        missing = [name for name in names if not any(name in own.given for own in present)]
        recorded = {name: _with_name(earlier, name) for name in missing}
        deleted = find_in_builds(graph.layout, [name for name in missing if not recorded[name]])
        by_words = {takedown.fingerprints[0].words: takedown for takedown in earlier}
        new: dict[str, NamedDocument] = {}
        for doc in (doc for doc in (*deleted, *present) if doc.words not in by_words):
            new[doc.words] = replace(
                doc, names=sorted({*doc.names, *new.get(doc.words, doc).names})
            )
        added = takedowns_of(list(new.values()), tasks, steps[0].likeness, pool)
        if added and not dry_run:
            add_takedowns(file, added)
        by_words = {own.fingerprints[0].words: own for own in (*added, *read_takedowns(file))}
        report.added, chosen = len(added), list[Takedown]()
        for name in names:
            own = [(doc.place, False, by_words[doc.words]) for doc in present if name in doc.given]
            own += [(doc.place, True, by_words[doc.words]) for doc in deleted if name in doc.given]
            rows = [*own, *((None, True, takedown) for takedown in recorded.get(name, ()))]
            report.matches += [
                NameMatch(name, at, gone, its.line or None) for at, gone, its in rows
            ]
            if not rows:
                report.unmatched.append(name)
            chosen += [takedown for _, _, takedown in rows]
        if chosen := list(dict.fromkeys(chosen)):
            # The report is on these documents, and not on all that were ever taken down.
            narrowed = project_graph(replace(project, takedowns=chosen))
            _find_holders(report, built(narrowed, Takedowns), chosen, pool)
        matched = [match.place for match in report.matches if match.place]
        report.previews = _previews([*matched[:LISTED], *report.copies[:LISTED]], pool)
    return report


def _previews(places: Sequence[Place], pool: Pool) -> dict[Place, str]:
    by_file = defaultdict[Task, dict[int, Place]](dict)
    for place in places:
        if place.origin:
            by_file[place.origin[0]][place.origin[1]] = place
    reads = []
    for task, own in by_file.items():
        assert isinstance(task.step, ShinglesStep) and task.file
        reads.append(task.step.previews(task.file, own).run)
    each = zip(by_file.values(), pool.map(reads), strict=True)
    return {own[line]: text for own, previews in each for line, text in previews.items()}


def _with_name(takedowns: Sequence[Takedown], name: str) -> list[Takedown]:
    hashes = {f"{hashed:016x}" for hashed in hashes_of(name)}
    return [takedown for takedown in takedowns if hashes.intersection(takedown.names)]


def _find_holders(
    report: Report, searched: Sequence[Task], takedowns: Sequence[Takedown], pool: Pool
) -> None:
    """Add the copies that the tasks found to the report, and all that is stored of them."""
    graph, named = report.graph, {match.place for match in report.matches if not match.is_deleted}
    lines = {(task.step.entry, task.partition): np.empty(0, np.int64) for task in searched}
    for task, own in taken_down_lines(searched):
        assert task.file
        lines[task.step.entry, task.partition] = own
        places = (Place.of(task.inputs[0], line) for line in own.tolist())
        report.copies += [place for place in places if place not in named]
        report.inputs += dict.fromkeys(task.file.place_of(n)[0].location for n in own.tolist())
    sources = [step.name for step in graph.steps if isinstance(step, SourceStep)]
    tasks = tasks_of(survey(graph, Request(sources), 0)) if sources else []
    known: dict[str, Lines] = {}
    tokenized = [t for t in tasks if t.current and isinstance(t.step, SourceStep)]
    for task, receipt in zip(tokenized, receipts_of(tokenized), strict=True):
        if (
            isinstance(task.step, SourceStep)
            and (key := (task.step.entry, task.partition)) in lines
        ):
            known[task.step.contents(receipt).digest] = lines[key]
    likeness = next(step.likeness for step in graph.steps if isinstance(step, Takedowns))
    report.builds = holding_builds(graph.layout, known, matcher_of(takedowns, likeness), pool)
    report.published = list(_published(graph, [key for key, own in lines.items() if len(own)]))


def _published(graph: Graph, files: Sequence[tuple[str, str | None]]) -> Iterator[Location]:
    """Yield the files in which instruct sets and entropies publish these input files' text."""
    for step in graph.steps:
        if isinstance(step, Validated | Entropies) and (publisher := step.publisher):
            for key in (key for entry, key in files if entry == step.entry and key):
                copies = publisher.copies(key, True).items()
                paths = (path for path, output in copies if output not in (None, "faults"))
                yield from (own for path in paths if (own := publisher.folder / path).stat())
