"""`dataprep status`."""

import argparse
import math
from collections import Counter

from dataprep_assets.cli.output import emit, say, table
from dataprep_assets.cli.summary import as_json, listed
from dataprep_assets.engine.planning import Request, survey
from dataprep_assets.engine.step import State, Task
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
    known = survey(graph, Request(arguments.names), confirm_seconds=math.inf)
    by_state: dict[str, list[Task]] = {name: [] for name in _SHOWN_AS.values()}
    for items in known.values():
        for item in items:
            by_state[_SHOWN_AS[item.state]].append(item)
    entries = list(dict.fromkeys(step.entry for step in known))
    in_order = sorted(known, key=lambda step: entries.index(step.entry))
    lines = [table([_row(known[step]) for step in in_order])] if known else []
    for step in in_order:
        lines += [f"note: {step.entry}: {text}" for text in step.warnings(known[step])]
    lines += listed("failed", by_state["failed"])
    if by_state["stale"]:
        lines.append("`dataprep build` brings it up to date.")
    elif not by_state["failed"]:
        lines.append("Everything is up to date.")
    say("\n".join(lines))
    emit(arguments, {name: as_json(items) for name, items in by_state.items()})
    return 1 if by_state["failed"] else 0


def _row(items: list[Task]) -> dict[str, str | int]:
    states = Counter(_SHOWN_AS[item.state] for item in items)
    state = ", ".join(f"{count:,} {name}" for name, count in sorted(states.items()))
    if items[0].partition is None:
        state = next(iter(states))
    elif len(states) == 1:
        state = f"{counted(len(items), 'file')} {next(iter(states))}"
    reasons: dict[str, list[str]] = {}
    for item in items:
        if item.state is not State.CURRENT:
            keys = reasons.setdefault("see below" if item.failed else item.reason, [])
            keys.extend(filter(None, [item.partition]))
    why = (f"{some_of(keys, 3)}: {text}" if keys else text for text, keys in reasons.items())
    return {"asset": items[0].step.name, "state": state, "why": "; ".join(why)}
