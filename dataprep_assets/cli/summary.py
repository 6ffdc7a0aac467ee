"""Summarizes a build: what was built, what was left out, where it is, and what failed."""

import os
import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence

from dataprep_assets.cli.output import table, wrapped
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Plan, ProjectWarning, Task
from dataprep_assets.engine.plan.status import same_failures
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.errors import one_line
from dataprep_assets.report.metadata import Outcome
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.tokens.step import Tokens

_MAX_LISTED = 20
_MAX_OUTPUTS_IN_FULL = 2


def summary(
    graph: Graph,
    result: BuildResult,
    seconds: float,
    next_steps: str = "",
    names: Collection[str] = (),
    reword: Callable[[str], str] = str,
) -> str:
    """Return a headline, a paragraph for each output, the notes and failures, and what to do.

    An output gets a paragraph if it has changed, or if it is among the `names` that were asked for.
    `reword` can put the notes and failures in a command's own terms.
    """
    result.sort(graph)
    outcomes: dict[str, list[Outcome]] = {}
    for plan in result.finished:
        if outcome := plan.current and plan.step.outcome(plan):
            outcomes.setdefault(plan.step.entry, []).append(outcome)
    named = {step.entry for step in graph.named(names)} if names else set()
    shown = (named | {task.step.entry for task in result.built}) & outcomes.keys()
    # With their trainers' flags, the paragraphs of many outputs would fill several screens.
    is_many = len(shown) > _MAX_OUTPUTS_IN_FULL
    in_full = named if is_many else shown
    paragraphs = [
        _paragraph(entry, entry_outcomes, entry in in_full)
        for entry, entry_outcomes in outcomes.items()
        if entry in shown
    ]
    notes = [f"note: {note}. It was made again." for note in result.mended[:_MAX_LISTED]]
    for plan in result.finished:
        notes += note_lines(plan, notes)
    # Each entry is listed once, though several of its assets may be blocked or fail on one file.
    blocked = list({task.step.entry: task for task in result.blocked}.values())
    failed = _distinct(result.failed)
    parts = [
        "\n".join([_headline(result, failed, seconds), *_tokenizer_lines(result)]),
        *paragraphs,
        wrapped(reword("\n".join(notes))),
        _overview(outcomes, result) if not outcomes.keys() <= in_full else "",
        wrapped(reword("\n".join([*listed("failed", failed), *listed("not built", blocked)]))),
        next_steps,
    ]
    return "\n\n".join(filter(None, parts))


def _distinct(failed: Sequence[Task]) -> list[Task]:
    first: dict[tuple[str, str | None, str], Task] = {}
    for task in failed:
        first.setdefault((task.step.entry, task.partition, task.reason), task)
    return list(first.values())


def _headline(result: BuildResult, failed: Sequence[Task], seconds: float) -> str:
    if not result.built and not result.failed:
        return "Everything is up to date."
    listings = (plan.listing for plan in result.finished if plan.step.lists_files)
    total = sum(len(file.members) or 1 for listing in listings for file in listing.files)
    read = {(t.step.entry, t.partition): len(t.file.members) or 1 for t in result.built if t.file}
    files = f"{sum(read.values()):,} of {counted(total, 'input file')}"
    if failed:
        return f"Stopped after {seconds:.1f} s, with {counted(len(failed), 'failure')}."
    work = f"Worked on {files}." if read else "No input file had to be read again."
    return f"Built in {seconds:.1f} s. {work}"


def _tokenizer_lines(result: BuildResult) -> list[str]:
    """Return a line that names the tokenizer, which all corpora share, if any was used."""
    steps = (plan.step for plan in result.finished if plan.current)
    tokens = [step for step in steps if isinstance(step, Tokens)]
    return [f"Tokenizer: {step.tokenizer().control_tokens}" for step in tokens[:1]]


def _paragraph(entry: str, outcomes: Sequence[Outcome], in_full: bool) -> str:
    last = outcomes[-1]
    lines = [line for outcome in outcomes for line in outcome.details]
    if last.where and in_full:
        lines.append(f"Output: {last.where.shown()}")
    body = wrapped(textwrap.indent("\n".join(lines), "  "))
    # Users copy the trainers' flags, so those are never wrapped.
    for_trainers = textwrap.indent(last.for_trainers, "  ") if in_full else ""
    return "\n".join(filter(None, [f"{entry}: {last.what}", body, for_trainers])).rstrip()


def _overview(outcomes: Mapping[str, Sequence[Outcome]], result: BuildResult) -> str:
    by_state = {"built": result.built, "not built": result.blocked, "failed": result.failed}
    states = {task.step.entry: state for state, tasks in by_state.items() for task in tasks}
    state_of = {entry: states.get(entry, "unchanged") for entry in outcomes}
    # The column of states is left out if the headline already gives every output's state.
    has_states = result.failed or {*state_of.values()} != {"built" if result.built else "unchanged"}
    rows: list[dict[str, str | int]] = [
        {
            "output": entry,
            **({"state": state_of[entry]} if has_states else {}),
            "holds": last.what,
            "path": last.where.shown().removesuffix(f"/{MANIFEST}") if last.where else "",
        }
        for entry, (*_, last) in outcomes.items()
    ]
    return f"{table(rows)}\nBuild one by its name to see it in full, with its trainer's flags."


def note_lines(plan: Plan, shown: Sequence[str]) -> list[str]:
    """Return a step's warnings as lines, without those that are already shown."""
    lines = [
        f"note: {text}" if isinstance(text, ProjectWarning) else f"note: {plan.step.entry}: {text}"
        for text in plan.step.warnings(plan)
    ]
    return [line for line in map(one_line, lines) if line not in shown]


def listed(label: str, tasks: Sequence[Task]) -> list[str]:
    """Return a line for each distinct failure, with the other files that failed the same way."""
    lines = []
    for first, *others in (groups := same_failures(tasks))[:_MAX_LISTED]:
        # Further lines are indented, so that a user's text cannot be mistaken for our messages.
        line = f"{label}: {first.step.name}: {first.reason}".replace("\n", "\n  ")
        names = some_of([task.partition or "" for task in others], 3)
        more = f". The same in {counted(len(others), 'more file')}: {names}"
        head, newline, rest = line.partition("\n")
        lines.append(head.removesuffix(".") + more + newline + rest if others else line)
        if first.traceback and os.getenv("DATAPREP_DEBUG"):
            lines.append(first.traceback)
    if len(groups) > _MAX_LISTED:
        lines.append(f"{label}: {len(groups) - _MAX_LISTED:,} more; --json lists them all")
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
