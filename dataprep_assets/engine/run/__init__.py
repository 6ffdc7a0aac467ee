"""Schedules and runs the tasks that are out of date."""
