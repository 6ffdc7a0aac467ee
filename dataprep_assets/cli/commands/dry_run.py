"""`dataprep build --dry-run` says what a build would do, and estimates each mixture."""

import argparse
import math
import textwrap
from collections import Counter
from collections.abc import Sequence
from dataclasses import asdict

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.cli.commands.estimate import notes_of, sample
from dataprep_assets.cli.output import emit, say
from dataprep_assets.cli.summary import as_json
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.step import State, Task
from dataprep_assets.engine.plan.survey import Request, survey, tasks_of
from dataprep_assets.errors import RefusedError
from dataprep_assets.mixture.accounts import JOINED, Size
from dataprep_assets.mixture.budget.allocation import allocate
from dataprep_assets.mixture.step import MixtureStep
from dataprep_assets.mixture.summary import mix_bars, mix_table, size_text
from dataprep_assets.operations.results import listed, states_of
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builder import require_records
from dataprep_assets.tokens.estimate.estimator import Estimator
from dataprep_assets.tokens.estimate.statistics import Estimate
from dataprep_assets.tokens.sampling import PRECISION
from dataprep_assets.tokens.source_step import SourceStep


def dry_run(arguments: argparse.Namespace, graph: Graph, request: Request) -> int:
    for step in request.steps(graph):
        step.prepare()
    tasks = tasks_of(survey(graph, request, math.inf))
    stale = [task for task in tasks if task.state in (State.STALE, State.WAITING)]
    failed = [task for task in tasks if task.failed]
    if unlisted := [task for task in failed if task.step.partitioned and not task.file]:
        raise RefusedError("\n".join(listed("failed", unlisted)))
    mixes = [step for step in request.steps(graph) if isinstance(step, MixtureStep)]
    estimates: dict[SourceStep, Estimate] = {}
    notes: dict[str, None] = {}
    # An instruct set has a step for each format, and an estimator takes one step of each entry.
    for format in dict.fromkeys(
        mix.config.format if mix.config.holds_messages else "" for mix in mixes
    ):
        alike = (m for m in mixes if (m.config.format if m.config.holds_messages else "") == format)
        steps = list(dict.fromkeys(step for mix in alike for step in mix.corpora.values()))
        sample(estimator := Estimator(graph, steps, 0), graph, PRECISION)
        notes |= dict.fromkeys(notes_of(estimator))
        estimates |= {step: estimator.estimates()[step.entry] for step in steps}
    for note in notes:
        say(note)
    faults, mixtures = as_json(states_of(failed)), {}
    for mix in mixes:
        try:
            mixtures[mix.entry] = _show_mixture(mix, estimates)
        except RefusedError as error:
            say(f"would fail: {mix.name}: {error}")
            faults.append({"asset": mix.name, "partition": None, "reason": str(error)})
    would = f"Would build: {_by_asset(stale)}" if stale else "There is nothing to build."
    say("\n".join([*listed("failed", failed), would]))
    emit(
        arguments,
        {"built": [], "failed": faults, "stale": as_json(states_of(stale)), "mixtures": mixtures},
    )
    return 1 if faults else 0


def _by_asset(tasks: Sequence[Task]) -> str:
    nouns = {task.step: "bundle" for task in tasks if task.is_bundle}
    return ", ".join(
        f"{step.name} ({counted(count, nouns.get(step, 'file'))})"
        if step.partitioned
        else step.name
        for step, count in Counter(task.step for task in tasks).items()
    )


def _show_mixture(mix: MixtureStep, estimates: dict[SourceStep, Estimate]) -> dict[str, object]:
    """Print a mixture's estimate and return it as JSON. Raise if the build would fail."""
    totals = dict.fromkeys(mix.config.sources, Estimate())
    for source, corpus in mix.members:
        totals[source] += estimates[mix.corpora[corpus]]
    kept, noun = 1 - mix.config.validation, mix.config.noun
    available = {
        name: Size(round(estimate.documents * kept), round(estimate.tokens * kept))
        for name, estimate in totals.items()
    }
    allocation = allocate(mix.config, available)
    epochs = {n: target / (allocation.sizes[n] or 1) for n, target in allocation.targets.items()}
    sizes = {
        name: (size, Size(round(size.documents * epochs[name]), round(size.tokens * epochs[name])))
        for name, size in available.items()
    }
    table, chart = mix_table(sizes, allocation.unit, {} if mix.config.holds_samples else None)
    total = sum((selected for _, selected in sizes.values()), Size())
    say(f"{mix.entry}, by estimate: a mixture of {size_text(total, noun)}")
    say(textwrap.indent(mix_bars(table, chart), "  "))
    if unknown := [reason for reason in mix.drop_labels if reason not in (FILTERED, JOINED)]:
        say(f"  Not known yet, and counted as available: {', '.join(unknown)}.")
    for note in mix.sharing_notes:
        say(f"  Until then, {note}.")
    # `repeat` may make a source larger than its estimate.
    if not mix.config.repeats():
        allocation.require_feasible()
    require_records(mix.config, total, "the dataset")
    if share := mix.config.validation:
        read = sum(totals.values(), Estimate())
        held_out = Size(round(read.documents * share), round(read.tokens * share))
        say(f"  and for validation {held_out.documents:,} {noun}s, {held_out.tokens:,} tokens")
        require_records(mix.config, held_out, "the validation set")
    return {
        name: {"available": asdict(has), "selected": asdict(gets)}
        | {"share": chart.shares[name], "epochs": epochs[name]}
        for name, (has, gets) in sizes.items()
    }
