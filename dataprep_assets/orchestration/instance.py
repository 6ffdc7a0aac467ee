"""Opens a project's Dagster instance, and updates what it shows outside any run or tick."""

import fcntl
import os
import shutil
import tempfile
from contextlib import suppress
from pathlib import Path

import dagster as dg

from dataprep_assets.engine.model.graph import Graph
from dataprep_assets.errors import DataprepError, SettingsError, explain
from dataprep_assets.graph import project_graph
from dataprep_assets.orchestration import internals
from dataprep_assets.orchestration.card_links import cards_address, renew_links
from dataprep_assets.orchestration.home import is_new
from dataprep_assets.orchestration.internals.storage import SQLITE_FILES, open_at
from dataprep_assets.orchestration.recording.checks import report_checks
from dataprep_assets.orchestration.recording.ledger import Ledger, asset_key, partitions_name
from dataprep_assets.orchestration.recording.removed_assets import wipe_removed_assets
from dataprep_assets.orchestration.runs import fail_dead_runs, has_started_run
from dataprep_assets.orchestration.sensor import sensor_is_on
from dataprep_assets.project.load import Project
from dataprep_assets.storage.leases import holders
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.machine_cache import made_once

Instance = dg.DagsterInstance
"""The instance's type, for the commands, which do not import Dagster themselves."""


def open_instance(home: Path) -> dg.DagsterInstance:
    descriptor = os.open(home, os.O_RDONLY)
    try:
        # Two processes that both find no databases would both create the tables.
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        if is_new(home):
            _copy_empty_databases(home)
        return open_at(home)
    except Exception as error:  # A database's driver has errors of its own.
        raise SettingsError(f"Dagster cannot open {home}: {explain(error)}") from None
    finally:
        os.close(descriptor)


def _copy_empty_databases(home: Path) -> None:
    """Copy empty databases from this machine's cache, which is faster than creating them."""

    def make(folder: Path) -> None:
        with tempfile.TemporaryDirectory() as new:
            shutil.copy(home / "dagster.yaml", new)
            open_at(Path(new)).dispose()
            for name in SQLITE_FILES:
                shutil.copy(Path(new, name), folder)

    # The copy is only a shortcut, since Dagster makes any database that is still missing.
    with suppress(Exception):
        empty = locate(str(made_once(f"dagster-{dg.__version__}", make)))
        for name in SQLITE_FILES:
            (empty / Path(name).name).copy_to(locate(str(home / name)))


def refresh_on_load(instance: dg.DagsterInstance, project: Project) -> None:
    """Update what Dagster shows as it loads the definitions, unless the sensor is about to."""
    graph = project_graph(project)
    fail_dead_runs(instance)
    # Each run loads the definitions too, and must not wait for a survey of the whole project.
    if not sensor_is_on(instance, project) and not has_started_run(instance):
        refresh_pages(instance, graph, with_partitions=True)
        return
    wipe_removed_assets(instance, graph)
    # These let the user pick files before a tick or a build has listed them.
    for step in graph.steps:
        if step.lists_files and not instance.get_dynamic_partitions(partitions_name(step)):
            Ledger(instance).sync_partitions(step.plan({}))


def refresh_pages(
    instance: dg.DagsterInstance, graph: Graph, *, with_partitions: bool = False
) -> bool:
    """Bring the catalog, the links to data cards and the checks up to date, and build nothing.

    Return False if a build is under way, whose own results would replace those of the checks.
    """
    wipe_removed_assets(instance, graph)
    address = cards_address(internals.home_of(instance))
    for step in graph.steps:
        if not step.partitioned:
            renew_links(instance, asset_key(step), address)
    # The checks report an output folder that cannot be read.
    with suppress(DataprepError, OSError):
        if holders(graph.layout.runs, "build"):
            return False
        for step in graph.steps:
            if with_partitions and step.lists_files:
                Ledger(instance).sync_partitions(step.plan({}))
    report_checks(instance, graph, graph.steps)
    return True
