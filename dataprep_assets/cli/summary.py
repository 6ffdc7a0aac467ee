"""Summarizes a build: what was done, what failed, and where the output is."""

from collections import Counter
from collections.abc import Sequence

from dataprep_assets.engine.build_result import BuildResult
from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.task import Task
from dataprep_assets.report.wording import counted

MOST_LISTED = 20


def summary(graph: Graph, result: BuildResult, seconds: float) -> str:
    result.sort(graph)
    lines = [f"note: {note}. It was made again." for note in result.mended[:MOST_LISTED]]
    for plan in result.finished:
        lines += [f"note: {plan.step.entry}: {text}" for text in plan.step.warnings(plan)]
    if result.built:
        lines.append(f"Built in {seconds:.1f} s: {by_asset(result.built)}")
    elif not result.failed:
        lines.append("Everything is up to date.")
    for plan in result.finished:
        if outcome := plan.current and plan.step.outcome(plan):
            lines.append(f"{plan.step.entry}: {outcome}")
    lines += listed("failed", result.failed)
    # Each entry is listed once, though several of its assets may be blocked.
    lines += listed("not built", list({task.step.entry: task for task in result.blocked}.values()))
    return "\n".join(lines)


def by_asset(tasks: Sequence[Task]) -> str:
    return ", ".join(
        f"{step.name} ({counted(count, 'file')})" if step.partitioned else step.name
        for step, count in Counter(task.step for task in tasks).items()
    )


def listed(label: str, tasks: Sequence[Task]) -> list[str]:
    lines = [f"{label}: {task.step.name}: {task.reason}" for task in tasks[:MOST_LISTED]]
    if len(tasks) > MOST_LISTED:
        lines.append(f"{label}: {len(tasks) - MOST_LISTED:,} more; --json lists them all")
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
