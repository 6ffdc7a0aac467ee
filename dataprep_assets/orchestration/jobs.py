"""The jobs: one that brings everything up to date, and one for each entry."""

import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.internals.bulk_events import AssetEvent
from dataprep_assets.orchestration.recording.ledger import asset_key
from dataprep_assets.orchestration.recording.recorder import Recorder, as_failure
from dataprep_assets.orchestration.runs import is_copy
from dataprep_assets.project.load import load_project
from dataprep_assets.project.settings import SensorSettings

BUILD_ALL = "build_all"
STARTED_BY = "dataprep/started_by"


def sensor_request(settings: SensorSettings) -> Request:
    return Request(
        unattended=True, settle_seconds=settings.settle_seconds, max_files=settings.max_files
    )


def build_all_job(project_file: Path) -> dg.JobDefinition:
    """Return the job that updates everything. An asset job cannot span corpora's partitions.

    The job reads the project file when it runs, so it is right even if Dagster's copy of the
    definitions is older.
    """

    @dg.op(name="dataprep_update", out={})
    def update(context: dg.OpExecutionContext) -> Iterator[AssetEvent]:
        """Build every asset and partition that is out of date."""
        with as_failure():
            project = load_project(project_file)
        settings, request = project.settings.sensors, Request()
        # A re-executed run counts as started by hand, whatever started the original.
        started_by = None if is_copy(context.run) else context.run.tags.get(STARTED_BY)
        if started_by == "sensor":
            request = sensor_request(settings)
        elif started_by == "schedule":
            # A file finished just now must not have to wait for the next scheduled run.
            time.sleep(settings.settle_seconds)
            request = Request(settle_seconds=settings.settle_seconds)
        yield from Recorder(context, project_graph(project), request).run(project_file)

    @dg.job(name=BUILD_ALL, executor_def=dg.in_process_executor)
    def build_all() -> None:
        """Bring every asset up to date, as `dataprep build` does."""
        update()

    return build_all


def entry_jobs(graph: Graph) -> dict[str, Any]:
    """Return `<entry>_files` for each entry's per-file assets, and `<entry>_build` for the rest."""
    selections: dict[str, list[dg.AssetKey]] = {}
    for step in graph.steps:
        name = f"{step.entry}_{'files' if step.partitioned else 'build'}"
        selections.setdefault(name, []).append(asset_key(step))
    return {
        name: dg.define_asset_job(
            name,
            keys,
            description=f"Brings {', '.join(key.to_user_string() for key in keys)} up to date.",
            executor_def=dg.in_process_executor,
        )
        for name, keys in selections.items()
    }
