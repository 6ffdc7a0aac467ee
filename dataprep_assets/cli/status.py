"""`dataprep status` shows which assets are current, stale, failed or blocked, and why."""

import argparse
import math
from collections import Counter
from collections.abc import Sequence

from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.cli.summary import as_json, listed
from dataprep_assets.engine.planning import Request, survey, tasks_of
from dataprep_assets.engine.task import State, Task
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets.report.wording import counted, some_of

_SHOWN_AS = {
    State.CURRENT: "current",
    State.STALE: "stale",
    State.WAITING: "stale",
    State.CRASHED: "failed",
    State.REFUSED: "failed",
    State.BLOCKED: "blocked",
}


def run(arguments: argparse.Namespace) -> int:
    graph = project_graph(load_project(arguments.project))
    plans = survey(graph, Request(arguments.names), confirm_seconds=math.inf)
    by_state: dict[str, list[Task]] = {name: [] for name in _SHOWN_AS.values()}
    for task in tasks_of(plans):
        by_state[_SHOWN_AS[task.state]].append(task)
    entries = list(dict.fromkeys(step.entry for step in plans))
    in_order = sorted(plans.values(), key=lambda plan: entries.index(plan.step.entry))
    lines = [table([_row(plan.tasks) for plan in in_order])] if plans else []
    for plan in in_order:
        lines += [f"note: {plan.step.entry}: {text}" for text in plan.step.warnings(plan)]
    lines += listed("failed", by_state["failed"])
    if by_state["stale"]:
        lines.append("`dataprep build` brings it up to date.")
    elif not by_state["failed"]:
        lines.append("Everything is up to date.")
    say("\n".join(lines))
    emit(arguments, {name: as_json(tasks) for name, tasks in by_state.items()})
    return 1 if by_state["failed"] else 0


def _row(tasks: Sequence[Task]) -> dict[str, str | int]:
    states = Counter(_SHOWN_AS[task.state] for task in tasks)
    state = ", ".join(f"{count:,} {name}" for name, count in sorted(states.items()))
    if tasks[0].partition is None:
        state = next(iter(states))
    elif len(states) == 1:
        state = f"{counted(len(tasks), 'file')} {next(iter(states))}"
    reasons: dict[str, list[str]] = {}
    for task in tasks:
        if task.state is not State.CURRENT:
            keys = reasons.setdefault("see below" if task.failed else task.reason, [])
            keys.extend(filter(None, [task.partition]))
    why = (f"{some_of(keys, 3)}: {text}" if keys else text for text, keys in reasons.items())
    return {"asset": tasks[0].step.name, "state": state, "why": "; ".join(why)}
