"""Records the tasks, checks and metadata of a build as Dagster events."""
