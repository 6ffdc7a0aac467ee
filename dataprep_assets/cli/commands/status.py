"""`dataprep status` shows the state of each asset, why it is so, and what is stored."""

import argparse
import math
import shlex
import time
from collections.abc import Sequence
from functools import partial

from tqdm import tqdm

from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.cli.summary import as_json, listed, note_lines
from dataprep_assets.engine.maintain.publishing_kind import Files
from dataprep_assets.engine.maintain.removed import removed_entries
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Task
from dataprep_assets.engine.plan.repair import Repair
from dataprep_assets.engine.plan.status import SHOWN_AS, reasons_of, state_of
from dataprep_assets.engine.plan.survey import Request, survey, tasks_of
from dataprep_assets.graph import project_graph
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.project.load import load_project
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.pins import StoredBuild, stored_builds
from dataprep_assets.shards.step import Shards


def run(arguments: argparse.Namespace) -> int:
    graph = project_graph(load_project(arguments.project))
    return Repair(graph).retry(partial(_show, arguments, graph))


def _show(arguments: argparse.Namespace, graph: Graph) -> int:
    plans = survey(graph, Request(arguments.names), confirm_seconds=math.inf)
    by_state: dict[str, list[Task]] = {name: [] for name in SHOWN_AS.values()}
    for task in tasks_of(plans):
        by_state[SHOWN_AS[task.state]].append(task)
    entries = list(dict.fromkeys(step.entry for step in plans))
    in_order = sorted(plans.values(), key=lambda plan: entries.index(plan.step.entry))
    lines = [table([_row(plan.tasks) for plan in in_order])] if plans else []
    folders = [step.folder for step in plans if isinstance(step, Shards)]
    # `after` may name a build of a dataset that is no longer in the project.
    mixes = (step for step in plans if isinstance(step, MixtureStep))
    named = (name.partition("/")[0] for mix in mixes for name in mix.earlier_names)
    folders += [graph.layout.datasets / name for name in named]
    builds = [build for folder in dict.fromkeys(folders) for build in stored_builds(folder)]
    removed = {} if arguments.names else removed_entries(graph)
    if builds:
        lines += ["", table([_build_row(graph, build) for build in builds]), ""]
    lines += [_removed_line(arguments, name, files) for name, files in removed.items()]
    for plan in in_order:
        lines += note_lines(plan, lines)
    lines += listed("failed", by_state["failed"])
    if by_state["stale"]:
        lines.append("`dataprep build` brings it up to date.")
    elif not by_state["failed"]:
        lines.append("Everything is up to date.")
    say("\n".join(lines))
    stored = {
        "builds": [_build_json(graph, build) for build in builds],
        "removed": [
            {"entry": name, "bytes": sum(files.values())} for name, files in removed.items()
        ],
    }
    emit(arguments, {name: as_json(tasks) for name, tasks in by_state.items()} | stored)
    return 1 if by_state["failed"] else 0


def _row(tasks: Sequence[Task]) -> dict[str, str | int]:
    why = reasons_of(tasks, failed="see below")
    return {"asset": tasks[0].step.name, "state": state_of(tasks), "why": why}


def _dataset_of(graph: Graph, stored: StoredBuild) -> str:
    return graph.layout.path_of(stored.build.folder.parent).removeprefix("datasets/")


def _build_row(graph: Graph, stored: StoredBuild) -> dict[str, str | int]:
    marks = {"current": stored.current, "pinned": stored.pinned}
    return {
        "build": f"{_dataset_of(graph, stored)}/{stored.build.id}",
        "size": tqdm.format_sizeof(stored.size, "B"),
        "published": time.strftime("%Y-%m-%d %H:%M", time.localtime(stored.published)),
        "": ", ".join(name for name, is_so in marks.items() if is_so),
    }


def _build_json(graph: Graph, stored: StoredBuild) -> dict[str, object]:
    named = {"dataset": _dataset_of(graph, stored), "build": stored.build.id}
    return named | {"bytes": stored.size, "current": stored.current, "pinned": stored.pinned}


def _removed_line(arguments: argparse.Namespace, entry: str, files: Files) -> str:
    project = ["--project", arguments.project] if arguments.project else []
    command = shlex.join(["dataprep", "gc", *project, "--removed", entry])
    size = f"{tqdm.format_sizeof(sum(files.values()), 'B')} in {counted(len(files), 'file')}"
    return f"{entry} has left {size} that the project no longer makes. `{command}` deletes them."
