"""`dataprep takedown` keeps documents and their copies out of every later build."""

import argparse
import shlex
from collections.abc import Iterator, Sequence

from dataprep_assets.cli import progress
from dataprep_assets.cli.output import emit, say
from dataprep_assets.errors import one_line
from dataprep_assets.operations.takedown import LISTED, Report, take_down
from dataprep_assets.project.load import Project, load_project
from dataprep_assets.project.takedowns import TAKEDOWNS_FILE
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import PIN, Build
from dataprep_assets.shards.builds.pins import is_named, stored_builds, validation_builds_of
from dataprep_assets.shards.inspect.taken_down import Holding
from dataprep_assets.storage.credentials import credentials_of, without_handle
from dataprep_assets.takedown.search import Place

_HOLDINGS = {
    Holding.SHARDS: "in its shards",
    Holding.CARD: "not in its shards, but its card may quote it",
    Holding.UNKNOWN: "may have it; the cache lacks what would tell",
}


def run(arguments: argparse.Namespace) -> int:
    project = load_project(arguments.project)
    names = list(dict.fromkeys(map(_as_typed, arguments.names)))
    try:
        report = take_down(project, names, arguments.dry_run, progress.begin)
    finally:
        progress.clear()
    option = ["--project", arguments.project] if arguments.project else []
    commands = [shlex.join(["dataprep", *words, *option]) for words in _commands(project, report)]
    lines = [*_matches(report, arguments.dry_run)]
    if report.matches:
        lines += [*_holders(report), *_advice(project, report, commands, arguments.dry_run)]
    lines += [f"error: {problem}" for problem in report.problems]
    lines += [
        f'error: "{name}" is not the URL, the id or the FILE:LINE of any document. '
        "If its record was deleted, give its id or its FILE:LINE as `dataprep trace` shows them."
        for name in report.unmatched
    ]
    say("\n".join(map(one_line, lines)))
    emit(arguments, _as_json(report) | {"dry_run": arguments.dry_run, "commands": commands})
    return 1 if report.unmatched or report.problems else 0


def _as_typed(name: str) -> str:
    """Put back the query that was hidden, as it is in every URL among a command's arguments."""
    query = credentials.query if (credentials := credentials_of(name)) else ""
    return without_handle(name) + (f"?{query}" if query else "")


def _listed(lines: Sequence[object]) -> list[str]:
    more = [f"  and {len(lines) - LISTED:,} more, which --json lists"] if lines[LISTED:] else []
    return [*(f"  {line}" for line in lines[:LISTED]), *more]


def _preview(report: Report, place: Place | None) -> str:
    return f"  {text}" if place and (text := report.previews.get(place)) else ""


def _matches(report: Report, dry_run: bool) -> Iterator[str]:
    for name in dict.fromkeys(match.name for match in report.matches):
        own = [match for match in report.matches if match.name == name]
        yield f"{name} matches {counted(len(own), 'document')}:"
        yield from _listed(
            [
                f"{match.place or 'no longer in the input'}"
                + (" in a stored build" if match.is_deleted and match.place else "")
                + (f" ({TAKEDOWNS_FILE}:{match.line})" if match.line else "")
                + ("" if match.is_deleted else _preview(report, match.place))
                for match in own
            ]
        )
    if report.copies:
        yield f"The input has {counted(len(report.copies), 'further document')} with that text:"
        yield from _listed([f"{place}{_preview(report, place)}" for place in report.copies])
    if report.added:
        verb = "Would add" if dry_run else "Added"
        yield f"{verb} {counted(report.added, 'line')} to {TAKEDOWNS_FILE}."
    elif report.matches:
        yield f"{TAKEDOWNS_FILE} has all of them already."


def _holders(report: Report) -> Iterator[str]:
    yield "These stored builds still have the text:" if report.builds else "No stored build has it."
    for build in report.builds:
        marks = ["current"] * build.stored.current + ["pinned"] * build.stored.pinned
        folder = build.stored.build.folder.shown() + (f" ({', '.join(marks)})" if marks else "")
        yield f"  {folder}: {_HOLDINGS[build.holding]}"
    if report.published:
        yield "These published files keep it until you delete its records from the input and build:"
        yield from (f"  {file.shown()}" for file in report.published)


def _keeping(report: Report) -> Iterator[Build]:
    """Yield the builds that have the text, or whose validation set has it and stays with them."""
    holding = {build.stored.build for build in report.builds}
    for dataset in dict.fromkeys(build.dataset for build in report.builds):
        for stored in stored_builds(report.graph.layout.datasets / dataset):
            if stored.build in holding or holding.intersection(validation_builds_of(stored.build)):
                yield stored.build


def _commands(project: Project, report: Report) -> Iterator[list[str]]:
    """Yield the commands that remove the text from the stored builds."""
    if not report.builds:
        return
    yield ["build"]
    pinned = (build for build in _keeping(report) if (build.folder / PIN).stat())
    yield from (["unpin", build.folder.shown()] for build in pinned)
    datasets = dict.fromkeys(build.dataset for build in report.builds)
    removed = [name for name in datasets if name not in project.settings.datasets]
    yield ["gc", "--keep", "1", *(["--removed", *removed] if removed else [])]


def _advice(project: Project, report: Report, commands: list[str], dry_run: bool) -> Iterator[str]:
    if commands:
        when = "After the takedown, these would remove" if dry_run else "These commands remove"
        yield f"{when} it from the builds, along with every older build that is not pinned:"
        yield from (f"  {command}" for command in commands)
        yield "Then run this command again, to see that no build has it."
    named = report.graph.inputs_in_output()
    for build in (build for build in _keeping(report) if is_named(build, named)):
        yield f"gc spares {build.folder.shown()} as long as {project.file.name} names it."
    if report.inputs:
        yield "dataprep never changes the input, where these files have it:"
        yield from _listed([file.shown() for file in report.inputs])
    yield (
        f"{report.graph.layout.cache.shown()} has it until you delete those records, build, and "
        "run `dataprep gc --keep 1`."
    )
    yield "Dagster's records of earlier runs may quote it in a preview, until you delete them."


def _fields(place: Place) -> dict[str, object]:
    return {"corpus": place.corpus, "file": place.file, "line": place.line}


def _as_json(report: Report) -> dict[str, object]:
    return {
        "matches": [
            {"name": match.name, **(_fields(match.place) if match.place else {})}
            | {"in_input": not match.is_deleted, "takedown_line": match.line}
            for match in report.matches
        ],
        "unmatched": report.unmatched,
        "added": report.added,
        "copies": list(map(_fields, report.copies)),
        "builds": [
            {
                "dataset": build.dataset,
                "build": build.stored.build.id,
                "path": build.stored.build.folder.url,
                "current": build.stored.current,
                "pinned": build.stored.pinned,
                "holding": build.holding,
            }
            for build in report.builds
        ],
        "published": [file.url for file in report.published],
        "inputs": [file.url for file in report.inputs],
        "problems": report.problems,
    }
