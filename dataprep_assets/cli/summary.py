"""Summarizes a build: what was built, what was left out, where it is, and what failed."""

import os
import textwrap
from collections.abc import Collection, Mapping, Sequence

from dataprep_assets.cli.output import table
from dataprep_assets.engine.build_result import BuildResult
from dataprep_assets.engine.graph import Graph
from dataprep_assets.engine.status import same_failures
from dataprep_assets.engine.task import Plan, Task
from dataprep_assets.errors import one_line
from dataprep_assets.report.outcome import Outcome
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.tokens.step import Tokens

MOST_LISTED = 20
_FEW_OUTPUTS = 2
_OF_PROJECT = ("tokenizer: ", "validation: ")
"""How the warnings start that several steps give alike."""


def summary(graph: Graph, result: BuildResult, seconds: float, next_steps: str = "") -> str:
    """Return a headline, a paragraph for each output, the notes and failures, and what to do."""
    result.sort(graph)
    outcomes: dict[str, list[Outcome]] = {}
    for plan in result.finished:
        if outcome := plan.current and plan.step.outcome(plan):
            outcomes.setdefault(plan.step.entry, []).append(outcome)
    changed = {task.step.entry for task in result.built}
    # With nothing to do, a few outputs are still shown in full: `build NAME` is how to see one.
    shown = changed or (outcomes if len(outcomes) <= _FEW_OUTPUTS else ())
    paragraphs = [_paragraph(entry, own) for entry, own in outcomes.items() if entry in shown]
    notes = [f"note: {note}. It was made again." for note in result.mended[:MOST_LISTED]]
    for plan in result.finished:
        notes += note_lines(plan, notes)
    # Each entry is listed once, though several of its assets may be blocked.
    blocked = list({task.step.entry: task for task in result.blocked}.values())
    failures = [*listed("failed", result.failed), *listed("not built", blocked)]
    # The paragraphs of many outputs fill more than a screen, so a table of them follows.
    is_long = len(paragraphs) > _FEW_OUTPUTS or len(paragraphs) < len(outcomes)
    parts = [
        "\n".join([_headline(result, seconds), *_tokenizer_lines(result)]),
        *paragraphs,
        "\n".join(notes),
        _overview(outcomes, changed) if is_long else "",
        "\n".join(failures),
        next_steps,
    ]
    return "\n\n".join(filter(None, parts))


def _headline(result: BuildResult, seconds: float) -> str:
    if not result.built and not result.failed:
        return "Everything is up to date."
    listings = (plan.listing for plan in result.finished if plan.step.lists_files)
    total = sum(len(file.members) or 1 for listing in listings for file in listing.files)
    read = {(t.step.entry, t.partition): len(t.file.members) or 1 for t in result.built if t.file}
    files = f"{sum(read.values()):,} of {counted(total, 'input file')}"
    if result.failed:
        return f"Stopped after {seconds:.1f} s, with {counted(len(result.failed), 'failure')}."
    return f"Built in {seconds:.1f} s. Worked on {files}."


def _tokenizer_lines(result: BuildResult) -> list[str]:
    """All corpora share one tokenizer, which is named once."""
    steps = (plan.step for plan in result.finished if plan.current)
    tokens = [step for step in steps if isinstance(step, Tokens)]
    return [f"Tokenizer: {step.tokenizer().control_tokens}" for step in tokens[:1]]


def _paragraph(entry: str, outcomes: Sequence[Outcome]) -> str:
    last = outcomes[-1]
    lines = [line for outcome in outcomes for line in outcome.details]
    lines += [f"Output: {last.where.shown()}"] if last.where else []
    body = "\n".join(filter(None, [*lines, last.for_trainers]))
    return f"{entry}: {last.what}\n{textwrap.indent(body, '  ')}".rstrip()


def _overview(outcomes: Mapping[str, Sequence[Outcome]], changed: Collection[str]) -> str:
    return table(
        [
            {
                "output": entry,
                "state": "built" if entry in changed else "unchanged",
                "holds": last.what,
                "path": last.where.shown() if last.where else "",
            }
            for entry, (*_, last) in outcomes.items()
        ]
    )


def note_lines(plan: Plan, shown: Sequence[str]) -> list[str]:
    """Return a step's warnings as lines, without those that are already shown."""
    lines = [
        f"note: {text}" if text.startswith(_OF_PROJECT) else f"note: {plan.step.entry}: {text}"
        for text in plan.step.warnings(plan)
    ]
    return [line for line in map(one_line, lines) if line not in shown]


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
