"""The pipeline as Dagster assets, checks, jobs, sensors and schedules."""
