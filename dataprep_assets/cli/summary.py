"""Summarizes a build: what was done, what failed, and where the output is."""

import os
from collections import Counter
from collections.abc import Sequence

from dataprep_assets.engine.build_result import BuildResult
from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.status import same_failures
from dataprep_assets.engine.task import Plan, Task
from dataprep_assets.errors import one_line
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.tokens.step import Tokens

MOST_LISTED = 20
_OF_PROJECT = ("tokenizer: ", "validation: ")
"""How the warnings start that several steps give alike."""


def summary(graph: Graph, result: BuildResult, seconds: float) -> str:
    result.sort(graph)
    lines = [f"note: {note}. It was made again." for note in result.mended[:MOST_LISTED]]
    for plan in result.finished:
        lines += note_lines(plan, lines)
    if result.built:
        lines.append(f"Built in {seconds:.1f} s: {by_asset(result.built)}")
    elif not result.failed:
        lines.append("Everything is up to date.")
    for plan in result.finished:
        if outcome := plan.current and plan.step.outcome(plan):
            # All corpora share one tokenizer, which is named once.
            line = f"{'tokenizer' if isinstance(plan.step, Tokens) else plan.step.entry}: {outcome}"
            lines += [] if line in lines else [line]
    lines += listed("failed", result.failed)
    # Each entry is listed once, though several of its assets may be blocked.
    lines += listed("not built", list({task.step.entry: task for task in result.blocked}.values()))
    return "\n".join(lines)


def note_lines(plan: Plan, shown: Sequence[str]) -> list[str]:
    """Return a step's warnings as lines, without those that are already shown."""
    lines = [
        f"note: {text}" if text.startswith(_OF_PROJECT) else f"note: {plan.step.entry}: {text}"
        for text in plan.step.warnings(plan)
    ]
    return [line for line in map(one_line, lines) if line not in shown]


def by_asset(tasks: Sequence[Task]) -> str:
    nouns = {task.step: "bundle" for task in tasks if task.is_bundle}
    return ", ".join(
        f"{step.name} ({counted(count, nouns.get(step, 'file'))})"
        if step.partitioned
        else step.name
        for step, count in Counter(task.step for task in tasks).items()
    )


def listed(label: str, tasks: Sequence[Task]) -> list[str]:
    """Return a line for each reason. Files that fail in the same way share one."""
    lines = []
    for first, *others in (groups := same_failures(tasks))[:MOST_LISTED]:
        # Further lines are indented, so that none of a user's text can pass for a line of ours.
        line = f"{label}: {first.step.name}: {first.reason}".replace("\n", "\n  ")
        names = some_of([task.partition or "" for task in others], 3)
        more = f". The same in {counted(len(others), 'more file')}: {names}"
        head, newline, rest = line.partition("\n")
        lines.append(head.removesuffix(".") + more + newline + rest if others else line)
        lines += [
            task.traceback for task in [first] if task.traceback and os.getenv("DATAPREP_DEBUG")
        ]
    if len(groups) > MOST_LISTED:
        lines.append(f"{label}: {len(groups) - MOST_LISTED:,} more; --json lists them all")
    return lines


def as_json(tasks: Sequence[Task]) -> list[dict[str, str | None]]:
    return [
        {"asset": task.step.name, "partition": task.partition}
        | ({"reason": task.reason} if task.reason else {})
        for task in tasks
    ]


def report_json(result: BuildResult) -> dict[str, object]:
    lists = {"built": result.built, "failed": result.failed, "blocked": result.blocked}
    return {name: as_json(tasks) for name, tasks in lists.items()}
