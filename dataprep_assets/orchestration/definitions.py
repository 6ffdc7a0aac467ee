"""Puts a project's assets, jobs, sensor and schedule together."""

import dagster as dg

from dataprep_assets.errors import SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration.assets import assets
from dataprep_assets.orchestration.jobs import STARTED_BY, build_all_job, entry_jobs
from dataprep_assets.orchestration.sensor import keep_current_sensor
from dataprep_assets.project.load import Project


def project_definitions(project: Project) -> dg.Definitions:
    graph, settings = project_graph(project), project.settings
    build_all, by_entry = build_all_job(project.file), entry_jobs(graph)
    names = {build_all.name, *by_entry}
    return dg.Definitions(
        assets=[assets(project.file, graph)] if graph.steps else [],
        jobs=[build_all, *by_entry.values()],
        sensors=[keep_current_sensor(project, graph, build_all, names)],
        schedules=[_schedule(settings.schedule, build_all)] if settings.schedule else [],
    )


def _schedule(cron: str, job: dg.JobDefinition) -> dg.ScheduleDefinition:
    try:
        return dg.ScheduleDefinition(
            name="scheduled_build",
            description="Brings every asset up to date.",
            job=job,
            cron_schedule=cron,
            tags={STARTED_BY: "schedule"},
            default_status=dg.DefaultScheduleStatus.RUNNING,
        )
    except dg.DagsterInvalidDefinitionError:
        raise SettingsError(f'schedule: "{cron}" is not a valid cron line.') from None
