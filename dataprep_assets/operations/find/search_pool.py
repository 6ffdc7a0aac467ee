"""Starts the workers of a search. This module is quick to import, so that they can start early."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from importlib import import_module

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.engine.model.layout import Layout
from dataprep_assets.project.load import Project
from dataprep_assets.storage.locate import locate


@contextmanager
def search_pool(project: Project, workers: int | None) -> Iterator[Pool]:
    """Yield a pool for one search. Its workers import the search while the caller plans it."""
    settings = project.settings
    # The workers of a graph without steps import none of the stages.
    graph = Graph(Layout(locate(settings.output, str(project.folder))), [], settings.compute, {})
    with ThreadPoolExecutor(1) as thread, graph.with_workers(workers).pool() as pool:
        thread.submit(pool.preload, import_module, "dataprep_assets.search.files")
        yield pool
