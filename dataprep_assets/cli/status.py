"""`dataprep status` shows which assets are current, stale, failed or blocked, and why."""

import argparse
import math
from collections.abc import Sequence
from functools import partial

from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.cli.summary import as_json, listed, note_lines
from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.mending import Mender
from dataprep_assets.engine.planning import Request, survey, tasks_of
from dataprep_assets.engine.status import SHOWN_AS, reasons_of, state_of
from dataprep_assets.engine.task import Task
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project


def run(arguments: argparse.Namespace) -> int:
    graph = project_graph(load_project(arguments.project))
    return Mender(graph).retry(partial(_show, arguments, graph))


def _show(arguments: argparse.Namespace, graph: Graph) -> int:
    plans = survey(graph, Request(arguments.names), confirm_seconds=math.inf)
    by_state: dict[str, list[Task]] = {name: [] for name in SHOWN_AS.values()}
    for task in tasks_of(plans):
        by_state[SHOWN_AS[task.state]].append(task)
    entries = list(dict.fromkeys(step.entry for step in plans))
    in_order = sorted(plans.values(), key=lambda plan: entries.index(plan.step.entry))
    lines = [table([_row(plan.tasks) for plan in in_order])] if plans else []
    for plan in in_order:
        lines += note_lines(plan, lines)
    lines += listed("failed", by_state["failed"])
    if by_state["stale"]:
        lines.append("`dataprep build` brings it up to date.")
    elif not by_state["failed"]:
        lines.append("Everything is up to date.")
    say("\n".join(lines))
    emit(arguments, {name: as_json(tasks) for name, tasks in by_state.items()})
    return 1 if by_state["failed"] else 0


def _row(tasks: Sequence[Task]) -> dict[str, str | int]:
    why = reasons_of(tasks, failed="see below")
    return {"asset": tasks[0].step.name, "state": state_of(tasks), "why": why}
