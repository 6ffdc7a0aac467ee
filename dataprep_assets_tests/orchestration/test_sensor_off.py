"""With the sensor off, clicks and reloads must keep the pages right."""

import dagster as dg
import pytest

from dataprep_assets.definitions import build_definitions
from dataprep_assets.orchestration.instance import refresh_on_load, refresh_pages
from dataprep_assets.project.load import load_project
from dataprep_assets.shards.step import Shards
from dataprep_assets.storage.leases import lease
from dataprep_assets_tests.support.dagster import (
    QUIET,
    Sensor,
    evaluation,
    instance_of,
    key,
    materialize,
    statuses,
)
from dataprep_assets_tests.support.texts import documents

pytestmark = pytest.mark.slow


@pytest.fixture
def instance(project):
    project.fill("abc")
    project.configure(sensors=False)
    with instance_of(project) as opened:
        assert materialize(project, opened, ["pretrain/shards"]).success
        yield opened


def warning(instance, asset):
    shown = evaluation(instance, asset)
    assert (shown.passed, shown.severity.value) == (False, "WARN")
    return shown.metadata["result"].value


def between(first, last):
    return {"dagster/asset_partition_range_start": first, "dagster/asset_partition_range_end": last}


def reload(project, instance):
    refresh_on_load(instance, load_project(project.folder))


@pytest.mark.parametrize("job", ["build_all", "pretrain_build"])
@pytest.mark.parametrize("change", ["seq_len", "late.jsonl"])
def test_a_change_during_a_run_leaves_a_warning(project, instance, monkeypatch, job, change):
    build = Shards.build

    def change_and_build(*arguments):
        if change == "seq_len":
            project.configure(dataset={"seq_len": 15})
        else:
            project.write(change, documents(3))
        return build(*arguments)

    project.configure(dataset={"seed": 1})
    monkeypatch.setattr(Shards, "build", change_and_build)
    build_definitions(project.folder).resolve_job_def(job).execute_in_process(QUIET, instance)
    assert change in warning(instance, "pretrain/shards")


def test_a_refresh_that_meets_a_build_says_that_it_is_still_due(project, instance):
    project.configure(dataset={"seq_len": 15})
    with lease(project.graph().layout.runs, "build"):
        assert not refresh_pages(instance, project.graph())
    assert refresh_pages(instance, project.graph())
    assert "seq_len" in warning(instance, "pretrain/shards")


@pytest.mark.parametrize("deleted", ["a.jsonl", "b.jsonl", "c.jsonl"])
def test_a_range_with_a_deleted_file_succeeds(project, instance, deleted):
    project.delete(deleted)
    result = materialize(project, instance, ["web/tokens"], tags=between("a.jsonl", "c.jsonl"))
    assert result.success
    assert statuses(instance, "web/tokens") == dict.fromkeys(project.texts, "MATERIALIZED")


def test_a_backfills_run_for_a_deleted_file_succeeds(project, instance):
    project.delete("c.jsonl")
    tags = {"dagster/backfill": "abcdefgh"}
    result = materialize(project, instance, ["web/tokens"], partition_key="c.jsonl", tags=tags)
    assert result.success
    latest = instance.get_latest_materialization_event(key("web/tokens")).asset_materialization
    assert latest.metadata["total files"].value == 2


def test_a_reload_lists_new_and_deleted_files_and_warns(project, instance):
    project.write("d.jsonl", documents(3))
    project.delete("a.jsonl")
    reload(project, instance)
    assert instance.get_dynamic_partitions("web_files") == ["b.jsonl", "c.jsonl", "d.jsonl"]
    for asset in ("web/raw", "web/tokens", "pretrain/shards"):
        assert "d.jsonl" in warning(instance, asset)


@pytest.mark.parametrize(("last", "expected"), [("c.jsonl", "MATERIALIZED"), ("b.jsonl", None)])
def test_only_a_selection_of_all_partitions_takes_a_new_file(project, instance, last, expected):
    project.write("d.jsonl", documents(3))
    assert materialize(project, instance, ["web/tokens"], tags=between("a.jsonl", last)).success
    assert statuses(instance, "web/tokens")["d.jsonl"] == expected
    assert evaluation(instance, "web/tokens").passed == bool(expected)
    assert "d.jsonl" in warning(instance, "pretrain/shards")


def test_a_sensor_that_is_ticked_all_the_same_starts_no_run(project, instance):
    """Dagster does that once the sensor has been switched on in the UI."""
    project.configure(sensors={"enabled": False, "settle_seconds": 0}, dataset={"seq_len": 15})
    tick = Sensor(project, instance).tick()
    assert tick.run_requests == []
    assert "switched off in dataprep.yaml" in tick.skip_message


def test_a_schedule_that_was_taken_out_of_the_file_starts_no_run(project, instance):
    project.configure(schedule="0 2 * * *")
    schedule = build_definitions(project.folder).resolve_schedule_def("scheduled_build")
    project.configure(schedule=None)
    assert schedule.evaluate_tick(dg.build_schedule_context(instance)).run_requests == []


def test_a_reload_takes_only_the_projects_removed_assets_out_of_the_catalog(project, instance):
    before = set(instance.get_asset_keys())
    project.add_dataset("extra")
    assert materialize(project, instance, ["extra/shards"]).success
    theirs = [key("model"), key("extra/mixture")]
    for asset in theirs:
        instance.report_runless_asset_event(dg.AssetMaterialization(asset))
    del project.settings["datasets"]["extra"]
    project.configure()
    reload(project, instance)
    assert set(instance.get_asset_keys()) == {*before, *theirs}
    assert (project.out / "datasets/extra/manifest.jsonl").exists()


def test_a_reload_leaves_the_assets_of_another_project_in_the_instance(project, instance):
    before = set(instance.get_asset_keys())
    project.put("../dataprep.yaml", b"{output: other, tokenizer: tokenizer.json, sensors: false}")
    reload(project, instance)
    assert set(instance.get_asset_keys()) == before


@pytest.mark.parametrize(
    "versions",
    [
        [b""],
        [
            b"{output: other, tokenizer: tokenizer.json, corpora: {%s: {files: raw}}}" % name
            for name in (b"web", b"renamed")
        ],
    ],
    ids=["an empty project file", "another project renames a corpus that it never built"],
)
def test_a_reload_keeps_the_history(project, instance, versions):
    before = instance.fetch_materializations(key("web/tokens"), limit=99).records
    for text in versions:
        project.put("../dataprep.yaml", text)
        reload(project, instance)
    assert before
    assert instance.fetch_materializations(key("web/tokens"), limit=99).records == before
