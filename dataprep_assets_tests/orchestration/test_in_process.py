"""How `dataprep build` records its run: in batches, and not at all if Dagster shows it already."""

import dagster as dg
import pytest
import sqlalchemy

from dataprep_assets.engine.model.step import Task
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.engine.run.events import Running
from dataprep_assets.engine.run.update import update
from dataprep_assets.errors import DataprepError, FatalError
from dataprep_assets.orchestration.home import dagster_home
from dataprep_assets.orchestration.in_process import record_here
from dataprep_assets.orchestration.instance import open_instance

TOKENS = dg.AssetKey(["web", "tokens"])
FILES = {f"{name}.jsonl" for name in "abcde"}


@pytest.fixture
def instance(project):
    project.fill("abcde")
    with open_instance(dagster_home(project.folder)) as opened:
        yield opened


def build(project, instance, after_file=lambda count: (), asset="web/tokens"):
    """`after_file` gets the number of tokenized files, and returns further events."""
    graph, request = project.graph(), Request([asset])

    def events():
        count = 0
        for event in update(graph, request, project.pool):
            yield event
            if isinstance(event, Task) and event.step.name == "web/tokens":
                yield from after_file(count := count + 1)

    record_here(instance, graph, request, events())


def test_files_that_were_done_before_an_error_are_recorded(project, instance):
    def fail_at_last(count):
        if count == len(FILES):
            raise FatalError("the disk is full")
        return ()

    with pytest.raises(DataprepError, match="the disk is full"):
        build(project, instance, fail_at_last)
    assert instance.get_materialized_partitions(TOKENS) == FILES


def test_an_idle_build_makes_no_run_and_no_more_queries_for_more_assets(project, instance):
    def idle_queries(asset):
        build(project, instance, asset=asset)
        queries = []
        listener = (
            sqlalchemy.Engine,
            "before_cursor_execute",
            lambda *query: queries.append(query),
        )
        sqlalchemy.event.listen(*listener)
        try:
            build(project, instance, asset=asset)
        finally:
            sqlalchemy.event.remove(*listener)
        return len(queries)

    assert 0 < idle_queries("web/tokens") == idle_queries("pretrain/shards")
    assert instance.get_runs_count() == 2


def test_an_idle_build_mends_a_wipe_that_came_during_the_last_build(project, instance):
    def wipe(count):
        if count == 3:
            yield Running([])
            instance.wipe_assets([TOKENS])

    build(project, instance, wipe)
    assert instance.get_materialized_partitions(TOKENS) < FILES
    build(project, instance)
    assert instance.get_materialized_partitions(TOKENS) == FILES


def test_an_idle_build_mends_a_later_wipe(project, instance):
    build(project, instance)
    instance.wipe_assets([TOKENS])
    build(project, instance)
    assert instance.get_materialized_partitions(TOKENS) == FILES


def test_an_idle_build_records_again_what_a_deleted_run_held(project, instance):
    build(project, instance)
    instance.delete_run(instance.get_runs()[0].run_id)
    build(project, instance)
    assert instance.get_materialized_partitions(TOKENS) == FILES
