"""Finds out which tasks are out of date, and why."""
