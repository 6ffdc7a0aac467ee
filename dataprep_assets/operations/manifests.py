"""Finds the manifest of the dataset that a user names."""

import os

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.errors import SettingsError
from dataprep_assets.graph import project_graph
from dataprep_assets.project.load import load_project
from dataprep_assets.project.spelling import did_you_mean
from dataprep_assets.shards.builds.manifest import MANIFEST
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Location

ProjectPath = str | os.PathLike[str] | None


def named_manifest(project_path: ProjectPath, given: str) -> tuple[Location, Graph | None]:
    """Find `NAME`, `NAME/BUILD` or `NAME/validation` in the project, or else as a path."""
    as_path = locate(given) if given.endswith(".jsonl") else locate(given) / MANIFEST
    name, _, below = given.rstrip("/").partition("/")
    try:
        project = load_project(project_path)
        if name not in project.settings.datasets:
            hint = did_you_mean(given, project.settings.datasets)
            raise SettingsError(f'"{given}" is no dataset, and no folder with a {MANIFEST}. {hint}')
    except SettingsError:
        if as_path.stat():
            return as_path, None
        if "/" in given:
            raise SettingsError(f"{as_path.parent.shown()} has no {as_path.name}.") from None
        raise
    graph = project_graph(project)
    return graph.layout.datasets / "/".join(filter(None, [name, below, MANIFEST])), graph
