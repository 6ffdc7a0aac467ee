"""`dataprep build` brings a project's assets up to date, and records the run in Dagster."""

import argparse
import shlex
import time

from dataprep_assets.cli import progress
from dataprep_assets.cli.commands.dry_run import dry_run
from dataprep_assets.cli.output import emit, say
from dataprep_assets.cli.summary import report_json, summary
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import BuildResult
from dataprep_assets.graph import project_graph
from dataprep_assets.operations.build import build
from dataprep_assets.project.load import load_project
from dataprep_assets.shards.step import Shards


def run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    project = load_project(arguments.project)
    graph = project_graph(project).with_workers(arguments.workers)
    request, result = Request(arguments.names), BuildResult(on_note=_note)
    if arguments.dry_run:
        return dry_run(arguments, graph, request)
    if not request.steps(graph):
        say(f"{project.file.name} has nothing to build. Add a corpus and a dataset to it.")
        emit(arguments, report_json(result))
        return 0

    def summarize() -> str:
        next_steps = _next_steps(arguments, graph, result)
        return summary(graph, result, time.monotonic() - started, next_steps, arguments.names)

    say(build(project.folder, graph, request, result, progress.display, summarize))
    emit(arguments, report_json(result))
    return 1 if result.failed else 0


def _note(text: str) -> None:
    progress.clear()
    say(f"note: {text}")


def _next_steps(arguments: argparse.Namespace, graph: Graph, result: BuildResult) -> str:
    def command(*words: str) -> str:
        project = ["--project", arguments.project] if arguments.project else []
        return shlex.join(["dataprep", *words, *project])

    if result.failed:
        return f"Next: mend what failed, and run `{command('build')}` again. Finished work is kept."
    steps = {}
    current = [plan.step for plan in result.finished if plan.current]
    datasets = [step for step in current if isinstance(step, Shards) and step.holds_tokens]
    for step in sorted(datasets, key=graph.steps.index)[:1]:
        steps[command("trace", step.entry, "0")] = "read the first sequence"
        steps[command("pin", step.entry)] = "keep this build while you train"
    steps[command("ui")] = "browse it, and keep it current"
    width = max(map(len, steps))
    return "\n".join(["Next:", *(f"  {line:<{width}}  # {why}" for line, why in steps.items())])
