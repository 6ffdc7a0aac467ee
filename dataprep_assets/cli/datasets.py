"""Finds the dataset that a command names."""

import argparse

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.operations.manifests import named_manifest
from dataprep_assets.storage.location import Location


def find_manifest(arguments: argparse.Namespace) -> tuple[Location, Graph | None]:
    return named_manifest(arguments.project, arguments.dataset)
