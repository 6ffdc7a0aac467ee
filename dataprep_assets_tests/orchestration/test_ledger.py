"""What Dagster is told, tick by tick, without the daemon."""

import subprocess
import sys

import dagster as dg
import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets.orchestration.instance import refresh_pages
from dataprep_assets.storage.leases import Process
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.dagster import (
    QUIET,
    Sensor,
    evaluation,
    instance_of,
    key,
    materialized,
    statuses,
)
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import documents

# Each of these tests takes several Dagster runs.
pytestmark = pytest.mark.slow


@pytest.fixture
def sensor(project):
    project.fill()
    project.configure(sensors={"settle_seconds": 0})
    with instance_of(project) as instance:
        yield Sensor(project, instance)


def check(sensor, asset, name="up_to_date"):
    return evaluation(sensor.instance, asset, name)


def latest(sensor, asset):
    event = sensor.instance.get_latest_materialization_event(key(asset))
    return event.asset_materialization.metadata


def rows(table):
    return [record.data for record in table.records]


def cancel_a_run(sensor):
    job = sensor.defs.resolve_job_def("build_all")
    run = sensor.instance.create_run_for_job(job)
    sensor.instance.report_dagster_event(dg.DagsterEvent("PIPELINE_START", job.name), run.run_id)
    sensor.instance.report_run_canceled(run)


def test_an_idle_tick_records_nothing(sensor):
    sensor.step()
    assert sensor.tick().asset_events == []


def test_a_stale_asset_says_what_status_says(project, sensor):
    sensor.step()
    project.configure(dataset={"seq_len": 15})
    sensor.tick()
    shown = check(sensor, "pretrain/shards")
    assert (shown.passed, shown.severity.value) == (False, "WARN")
    assert shown.metadata["result"].value == "stale: seq_len changed from 31 to 15"
    assert check(sensor, "pretrain/mixture").passed


def test_a_file_turns_red_when_a_setting_fails_it_without_any_work(project, sensor):
    project.put("a.jsonl", jsonl([{"text": "fine"}]) + b"broken\n")
    project.configure(corpus={"max_rejected": 0.5})
    assert sensor.step().success
    project.configure(corpus={"max_rejected": 0})
    assert not sensor.step().success
    assert statuses(sensor.instance, "web/tokens")["a.jsonl"] == "FAILED"
    assert sensor.step() is None


def test_a_failed_files_partition_has_its_first_faults_and_is_not_materialized(project, sensor):
    project.put("a.jsonl", jsonl([{"text": "fine"}]) + b"broken\n")
    sensor.step()
    of_file = dg.AssetRecordsFilter(key("web/tokens"), ["a.jsonl"])
    (record,) = sensor.instance.fetch_observations(of_file, 2).records
    (fault,) = rows(record.asset_observation.metadata["first bad lines"])
    assert (fault["file"], fault["line"]) == ("a.jsonl", 2)
    assert sensor.instance.get_materialized_partitions(key("web/tokens")) == {"b.jsonl"}


def test_an_error_in_the_project_file_fails_every_check_until_it_is_mended(project, sensor):
    sensor.step()
    project.configure(dataset={"seq_len": "long"})
    with pytest.raises(SettingsError):
        sensor.tick()
    assert "seq_len" in check(sensor, "web/raw").metadata["result"].value
    project.configure(dataset={"seq_len": 31})
    assert sensor.step() is None
    assert check(sensor, "web/raw").passed


def test_a_look_at_sizes_does_not_overrule_reading_back(project, sensor, call):
    sensor.step()
    shard = shards.shard_paths(project.dataset)[0]
    shard.write_bytes(shard.read_bytes().replace(b",1", b",2", 1))
    call("verify", "pretrain")
    project.put("broken.jsonl", b"broken\n")
    assert not sensor.step().success
    assert not check(sensor, "pretrain/shards", "shard_integrity").passed


@pytest.mark.parametrize("when", ["before the tick", "after the tick"])
def test_canceled_work_goes_on_after_a_change(project, sensor, when):
    cancel_a_run(sensor)
    if when == "after the tick":
        for _ in range(4):
            assert "was canceled" in sensor.tick().skip_message
    project.write("c.jsonl", documents(3))
    assert sensor.step().success


def test_canceled_work_goes_on_after_a_click(project, sensor):
    project.fill("c")
    cancel_a_run(sensor)
    assert sensor.step() is None
    job = sensor.defs.resolve_job_def("web_files")
    job.execute_in_process(QUIET, sensor.instance, partition_key="a.jsonl")
    assert sensor.step().success


def test_a_copy_of_a_run_is_not_taken_for_its_dead_original(sensor):
    first = sensor.step().dagster_run
    ended = subprocess.Popen([sys.executable, "-c", ""])
    ended.wait()
    tags = first.tags | {".dagster/dataprep_pid": str(ended.pid)}
    assert tags[".dagster/dataprep_host"] == Process.this().host
    job = sensor.defs.resolve_job_def("build_all")
    copy = sensor.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTING, tags=tags)
    assert sensor.tick().skip_message == "A run is under way."
    assert not sensor.instance.get_run_by_id(copy.run_id).is_finished


@pytest.mark.parametrize(
    ("files", "name"), [("raw/*.jsonl", "extra.json"), ("raw", "more.csv"), ("raw", "more.txt")]
)
def test_the_tick_and_the_check_name_a_file_that_is_not_read(project, sensor, files, name):
    project.configure(corpus={"files": files})
    sensor.step()
    sensor.tick()
    project.put(name, b"[]")
    assert f"raw/{name}" in sensor.tick().skip_message
    assert f"raw/{name}" in check(sensor, "web/raw", "files_found").metadata["result"].value


def test_the_overview_has_the_corpuss_totals(project, sensor):
    sensor.step()
    texts = [text for file_texts in project.texts.values() for text in file_texts]
    for asset in ("web/tokens", "web/token_estimate"):
        assert latest(sensor, asset)["total documents"].value == len(texts)
        assert latest(sensor, asset)["total tokens"].value == sum(map(len, map(project.ids, texts)))
    sizes = [file.stat().st_size for file in project.raw.iterdir()]
    assert latest(sensor, "web/raw")["total bytes"].value == sum(sizes)


def test_the_shards_show_their_account(project, sensor):
    project.write("b.jsonl", project.texts["a.jsonl"][:3])
    project.configure(dataset={"dedup": "exact"})
    sensor.step()
    account = rows(latest(sensor, "pretrain/shards")["account"])
    assert {"Records read": "23", "Duplicates": "-3", "Selected": "20"}.items() <= {
        row["step"]: row["documents"] for row in account
    }.items()


@pytest.mark.parametrize("max_rejected", [0, 0.5])
def test_a_conversations_fault_has_its_line_and_message(project, sensor, max_rejected):
    turns = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "Hello"}]
    records = [{"messages": turns}, {"messages": turns}, {"messages": [*turns, turns[0]]}]
    project.put("../chat.jsonl", jsonl(records))
    chat = {"files": "chat.jsonl", "repair": False, "max_rejected": max_rejected}
    project.configure(instruct={"chat": chat})
    if sensor.step().success:
        shown = latest(sensor, "chat/validated")
        (warning,) = rows(shown["first warnings and repairs"])
        assert (warning["line"], warning["message"]) == (2, "it repeats line 1")
    else:
        shown = check(sensor, "chat/validated", "rejects").metadata
    assert check(sensor, "chat/validated").passed == bool(max_rejected)
    (fault,) = rows(shown["first faults"])
    assert fault["line"] == 3
    assert "user" in fault["reason"]
    assert fault["advice"].startswith("End with an assistant's message")


def test_the_lineage_has_no_two_nodes_alike_and_no_group_that_leads_back(project):
    project.add_corpus("books", ["text"])
    project.configure(dataset={"sources": ["web", "books"], "decontaminate": "evals.jsonl"})
    with instance_of(project) as instance:
        specs = Sensor(project, instance).defs.resolve_all_asset_specs()
    groups = {spec.key: spec.group_name for spec in specs}
    edges = {(groups[dep.asset_key], spec.group_name) for spec in specs for dep in spec.deps}
    assert {edge for edge in edges if edge[0] != edge[1]} == {
        *((corpus, "pretrain") for corpus in ("web", "books")),
        *(("pretrain_evaluations", corpus) for corpus in ("web", "books")),
    }
    # The UI labels a node with the last part of its key.
    assert len({(spec.group_name, spec.key.path[-1]) for spec in specs}) == len(specs)


def test_a_run_clears_the_checks_downstream_that_name_a_deleted_file(project, sensor):
    sensor.step()
    project.put("broken.jsonl", b"broken\n")
    sensor.step()
    project.delete("broken.jsonl")
    job = sensor.defs.resolve_job_def("web_files")
    job.execute_in_process(QUIET, sensor.instance, partition_key="a.jsonl")
    assert check(sensor, "pretrain/shards").passed


def test_a_touched_file_is_not_stale_when_the_ui_starts(project, sensor):
    sensor.step()
    (project.raw / "a.jsonl").touch()
    refresh_pages(sensor.instance, project.graph())
    assert check(sensor, "pretrain/shards").passed


def test_the_totals_lose_a_deleted_file_while_another_fails(project, sensor):
    project.put("broken.jsonl", b"broken\n")
    sensor.step()
    project.delete("b.jsonl")
    sensor.step()
    assert latest(sensor, "web/tokens")["total documents"].value == len(project.texts["a.jsonl"])
    assert sensor.step() is None


def test_what_follows_a_wiped_asset_is_recorded_again_after_it(sensor):
    sensor.step()
    sensor.instance.wipe_assets([key("web/tokens")])
    assert "pretrain/mixture" in materialized(sensor.step())


def test_a_canceled_run_that_left_no_work_pauses_nothing(project, sensor):
    project.build()
    cancel_a_run(sensor)
    assert sensor.step().success
