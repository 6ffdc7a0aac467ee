"""Puts a project's assets, jobs, sensor and schedule together."""

from pathlib import Path

import dagster as dg

from dataprep_assets.errors import SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.assets import assets
from dataprep_assets.orchestration.jobs import STARTED_BY, build_all_job, entry_jobs
from dataprep_assets.orchestration.sensor import keep_current_sensor
from dataprep_assets.project.load import Project, load_project


def project_definitions(project: Project) -> dg.Definitions:
    graph, cron = project_graph(project), project.settings.schedule
    build_all, by_entry = build_all_job(project.file), entry_jobs(graph)
    names = {build_all.name, *by_entry}
    return dg.Definitions(
        assets=[assets(project.file, graph)] if graph.steps else [],
        jobs=[build_all, *by_entry.values()],
        sensors=[keep_current_sensor(project, graph, build_all, names)],
        schedules=[_schedule(cron, project.file, build_all)] if cron else [],
    )


def _schedule(cron: str, project_file: Path, job: dg.JobDefinition) -> dg.ScheduleDefinition:
    def is_still_wanted(context: dg.ScheduleEvaluationContext) -> bool:
        """Return whether the project file, which may be newer than this, still has a schedule."""
        try:
            return bool(load_project(project_file).settings.schedule)
        except SettingsError:
            return True  # The run fails, and reports the mistake.

    try:
        return dg.ScheduleDefinition(
            name="scheduled_build",
            description="Brings every asset up to date.",
            job=job,
            cron_schedule=cron,
            tags={STARTED_BY: "schedule"},
            should_execute=is_still_wanted,
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise SettingsError(f'schedule: "{cron}" is not a valid cron line.') from None
