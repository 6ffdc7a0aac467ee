"""`dataprep status` shows the state of each asset, why it is so, and what is stored."""

import argparse
import shlex
from dataclasses import asdict

from tqdm import tqdm

from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.cli.summary import as_json
from dataprep_assets.engine.plan.status import SHOWN_AS
from dataprep_assets.graph import project_graph
from dataprep_assets.operations.status import BuildStatus, RemovedEntry, status_of
from dataprep_assets.project.load import load_project
from dataprep_assets.report.wording import counted


def run(arguments: argparse.Namespace) -> int:
    status = status_of(project_graph(load_project(arguments.project)), arguments.names)
    lines = [table([asdict(asset) for asset in status.assets])] if status.assets else []
    if status.builds:
        lines += ["", table(list(map(_build_row, status.builds))), ""]
    lines += [_removed_line(arguments, removed) for removed in status.removed]
    lines += [*status.notes, *status.failures]
    if status.stale:
        lines.append("`dataprep build` brings it up to date.")
    elif not status.failed:
        lines.append("Everything is up to date.")
    say("\n".join(lines))
    tasks = {state: as_json(getattr(status, state)) for state in SHOWN_AS.values()}
    stored = {
        "builds": list(map(_build_json, status.builds)),
        "removed": [{"entry": removed.entry, "bytes": removed.bytes} for removed in status.removed],
    }
    emit(arguments, tasks | stored)
    return 1 if status.failed else 0


def _build_row(stored: BuildStatus) -> dict[str, str | int]:
    marks = {"current": stored.current, "pinned": stored.pinned}
    return {
        "build": f"{stored.dataset}/{stored.build}",
        "size": tqdm.format_sizeof(stored.bytes, "B"),
        "published": stored.published.strftime("%Y-%m-%d %H:%M"),
        "": ", ".join(name for name, is_so in marks.items() if is_so),
    }


def _build_json(stored: BuildStatus) -> dict[str, object]:
    return {name: value for name, value in asdict(stored).items() if name != "published"}


def _removed_line(arguments: argparse.Namespace, removed: RemovedEntry) -> str:
    entry = removed.entry
    project = ["--project", arguments.project] if arguments.project else []
    command = shlex.join(["dataprep", "gc", *project, "--removed", entry])
    size = f"{tqdm.format_sizeof(removed.bytes, 'B')} in {counted(removed.files, 'file')}"
    return f"{entry} has left {size} that the project no longer makes. `{command}` deletes them."
