"""Summarizes a build: what was built, what was left out, where it is, and what failed."""

import textwrap
from collections.abc import Callable, Collection, Mapping, Sequence

from dataprep_assets.cli.output import table, wrapped
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import Task
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.operations.build import distinct_failures, failure_lines, notes_of, outcomes_of
from dataprep_assets.operations.results import TaskState, states_of
from dataprep_assets.report.metadata import Outcome
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.tokens.step import Tokens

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
    outcomes = outcomes_of(result)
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
    parts = [
        "\n".join(
            [_headline(result, distinct_failures(result), seconds), *_tokenizer_lines(result)]
        ),
        *paragraphs,
        wrapped(reword("\n".join(notes_of(result)))),
        _overview(outcomes, result) if not outcomes.keys() <= in_full else "",
        wrapped(reword("\n".join(failure_lines(result)))),
        next_steps,
    ]
    return "\n\n".join(filter(None, parts))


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


def as_json(tasks: Sequence[TaskState]) -> list[dict[str, str | None]]:
    return [
        {"asset": task.asset, "partition": task.partition}
        | ({"reason": task.reason} if task.reason else {})
        for task in tasks
    ]


def report_json(result: BuildResult) -> dict[str, object]:
    lists = {"built": result.built, "failed": result.failed, "blocked": result.blocked}
    return {name: as_json(states_of(tasks)) for name, tasks in lists.items()}
