"""Dagster's entry point.

`defs` holds the project in DATAPREP_PROJECT, or else in the current folder. It is loaded on first
use, so that importing `build_definitions` needs no project there.
"""

import os
from contextlib import suppress
from functools import cache
from pathlib import Path

import dagster as dg

from dataprep_assets.errors import DataprepError, SettingsError
from dataprep_assets.orchestration.definitions import project_definitions
from dataprep_assets.orchestration.instance import open_instance, refresh_on_load
from dataprep_assets.project.load import load_project

__all__ = ["build_definitions", "defs"]

defs: dg.Definitions


def build_definitions(path: str | os.PathLike[str]) -> dg.Definitions:
    """Return a project's assets, checks, jobs, sensor and schedule, to merge with your own.

    `path` is a dataprep.yaml or its folder.
    """
    return project_definitions(load_project(path))


class ProjectFileError(SettingsError, dg.DagsterError):
    """The UI shows an error of Dagster's own type as it is, and buries any other under one."""


@cache
def _defs() -> dg.Definitions:
    project = load_project()
    # A code server in a container may have the variable without the folder, or without access.
    if (home := os.getenv("DAGSTER_HOME")) and Path(home).expanduser().is_dir():
        with suppress(DataprepError, OSError), open_instance(Path(home).expanduser()) as instance:
            refresh_on_load(instance, project)
    # Work is spread over processes inside a step, so a process for the step would be wasted.
    executor = dg.Definitions(executor=dg.in_process_executor)
    return dg.Definitions.merge(project_definitions(project), executor)


def __getattr__(name: str) -> dg.Definitions:
    if name != "defs":
        raise AttributeError(name)
    try:
        return _defs()
    except SettingsError as error:
        raise ProjectFileError(str(error)) from None


def __dir__() -> list[str]:
    return __all__
