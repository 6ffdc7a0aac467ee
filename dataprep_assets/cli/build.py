"""`dataprep build` brings a project's assets up to date, and records the run in Dagster."""

import argparse
import time

from dataprep_assets.cli import progress
from dataprep_assets.cli.dry_run import dry_run
from dataprep_assets.cli.output import emit, say
from dataprep_assets.cli.summary import report_json, summary
from dataprep_assets.engine.background import updating
from dataprep_assets.engine.build_result import BuildResult
from dataprep_assets.engine.mending import Mender
from dataprep_assets.engine.planning import Request
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.home import dagster_home, point_env_file
from dataprep_assets.project.load import load_project


def run(arguments: argparse.Namespace) -> int:
    started = time.monotonic()
    project = load_project(arguments.project)
    graph = project_graph(project).with_workers(arguments.workers)
    request, result = (
        Request(arguments.names),
        BuildResult(on_note=lambda text: say(f"note: {text}")),
    )
    if arguments.dry_run:
        return dry_run(arguments, graph, request)
    if not request.steps(graph):
        say(f"{project.file.name} has nothing to build. Add a corpus and a dataset to it.")
        emit(arguments, report_json(result))
        return 0
    point_env_file(project.folder, add=False)

    def build() -> str:
        with updating(graph, request, progress.begin) as events:
            # Dagster is slow to import, so that waits until the workers are already busy.
            from dataprep_assets.orchestration.in_process import record_here
            from dataprep_assets.orchestration.instance import open_instance

            try:
                with open_instance(dagster_home(project.folder)) as instance:
                    record_here(instance, graph, request, result.watch(events))
            finally:
                progress.clear()
            return summary(graph, result, time.monotonic() - started)

    # Reporting reads receipts that the work itself did not need.
    say(Mender(graph).retry(build))
    emit(arguments, report_json(result))
    return 1 if result.failed else 0
