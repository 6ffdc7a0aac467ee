import pickle
import shutil
import subprocess
import sys
from functools import partial

import dagster as dg
import pytest

from dataprep_assets.compute.pool import Pool
from dataprep_assets.engine.plan.survey import Request
from dataprep_assets.storage.leases import Process, lease
from dataprep_assets.storage.local import LocalLocation
from dataprep_assets_tests.support.dagster import Sensor, instance_of, materialized, statuses
from dataprep_assets_tests.support.texts import documents

DATASET = ["pretrain/mixture", "pretrain/shards"]


@pytest.fixture
def sensor(project):
    project.fill()
    project.configure(sensors={"settle_seconds": 0})
    with instance_of(project) as instance:
        yield Sensor(project, instance)


def test_each_change_rebuilds_exactly_what_depends_on_it(project, sensor):
    def rebuilt():
        result = sensor.step()
        assert project.published() == project.expected()
        assert sensor.step() is None
        return materialized(result)

    assert len(rebuilt()) == 6
    one_file = [*DATASET, "web/raw a.jsonl", "web/tokens a.jsonl"]
    project.write("a.jsonl", documents(20, seed=9))
    assert rebuilt() == one_file
    project.fill("a")
    assert rebuilt() == one_file
    project.delete("b.jsonl")
    # The file that is left is recorded again, to carry the corpus's new totals.
    assert rebuilt() == one_file
    assert sensor.instance.get_dynamic_partitions("web_files") == ["a.jsonl"]
    project.configure(dataset={"seq_len": 15})
    assert rebuilt() == ["pretrain/shards"]
    file = project.folder / "tokenizer.json"
    file.write_text(file.read_text().replace("<|padding|>", "<pad>"))
    assert rebuilt() == [*DATASET, "web/tokens a.jsonl"]


@pytest.mark.slow
def test_a_touch_starts_no_run_and_an_idle_tick_opens_no_input(project, sensor, monkeypatch):
    sensor.step()
    (project.raw / "a.jsonl").touch()
    assert sensor.step() is None
    opened, real = [], LocalLocation.open
    monkeypatch.setattr(LocalLocation, "open", lambda self: opened.append(self.url) or real(self))
    assert sensor.tick().skip_message == "Everything is up to date."
    assert opened
    assert [url for url in opened if url.startswith(str(project.raw))] == []
    assert [url for url in opened if "/cache/tokens/" in url or url.endswith(".tar")] == []


@pytest.mark.slow
def test_a_file_is_left_until_it_settles(project, sensor):
    project.configure(sensors={"settle_seconds": 3600})
    assert sensor.tick().skip_message == "Waiting for a.jsonl, b.jsonl to stop changing."
    project.configure(sensors={"settle_seconds": 0.001})
    assert sensor.step().success


@pytest.mark.slow
def test_a_run_takes_a_limited_number_of_files_and_the_dataset_comes_once(project, sensor):
    project.fill("abcde")
    project.configure(sensors={"settle_seconds": 0, "max_files": 2})
    runs = [materialized(result) for result in iter(sensor.step, None)]
    assert [len(run) for run in runs] == [4, 4, 4]
    assert runs[-1] == [*DATASET, "web/raw e.jsonl", "web/tokens e.jsonl"]


@pytest.mark.slow
def test_a_vanished_folder_is_an_error_and_deletes_nothing(project, sensor):
    sensor.step()
    shutil.rmtree(project.raw)
    tick = sensor.tick()
    assert not tick.run_requests
    assert "does not exist" in tick.skip_message
    assert {e.check_name: e.passed for e in tick.asset_events}["files_found"] is False
    assert sensor.instance.get_dynamic_partitions("web_files") == ["a.jsonl", "b.jsonl"]
    assert project.published() == project.expected()


@pytest.mark.slow
def test_bad_content_is_tried_once_and_shown_until_it_is_mended(project, sensor):
    sensor.step()
    project.put("a.jsonl", b"broken\n")
    assert not sensor.step().success
    assert sensor.step() is None
    assert "raw/a.jsonl:1: invalid JSON" in sensor.last.skip_message
    assert statuses(sensor.instance, "web/tokens") == {
        "a.jsonl": "FAILED",
        "b.jsonl": "MATERIALIZED",
    }
    project.fill("a")
    assert sensor.step().success
    assert set(statuses(sensor.instance, "web/tokens").values()) == {"MATERIALIZED"}


@pytest.mark.slow
def test_a_crash_is_tried_three_times_and_again_on_request(project, sensor, monkeypatch):
    submit = Pool.submit

    def crash_on_a(pool, task, *rest):
        crashes = b"a.jsonl" in pickle.dumps(task)
        return submit(pool, partial(int, "crash") if crashes else task, *rest)

    with monkeypatch.context() as patch:
        patch.setattr(Pool, "submit", crash_on_a)
        assert [result.success for result in iter(sensor.step, None)] == [False] * 3
        project.write("c.jsonl", documents(5))
        assert sensor.step().success
    assert "crash" in sensor.tick().skip_message
    assert project.build().failed == []


def test_runs_that_die_at_once_are_not_launched_for_ever(sensor):
    assert [len(sensor.tick().run_requests) for _ in range(5)] == [1, 1, 1, 0, 0]
    assert "no progress" in sensor.last.skip_message


def test_it_waits_for_a_live_run_but_not_for_a_dead_one(project, sensor):
    with lease(project.graph().layout.runs, "build"):
        assert sensor.tick().skip_message == "A run is under way."
    process = subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE)
    tags = {
        ".dagster/dataprep_host": Process.this().host,
        ".dagster/dataprep_pid": str(process.pid),
    }
    job = sensor.defs.resolve_job_def("build_all")
    run = sensor.instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=tags)
    assert sensor.tick().skip_message == "A run is under way."
    process.communicate(b"\n")
    assert sensor.tick().run_requests
    assert sensor.instance.get_run_by_id(run.run_id).is_failure


@pytest.mark.slow
def test_work_that_dagster_has_no_record_of_is_recorded_without_being_redone(project, sensor):
    project.build()
    before = {path: path.stat().st_mtime_ns for path in project.out.rglob("*.*")}
    assert len(materialized(sensor.step())) == 6
    assert {path: path.stat().st_mtime_ns for path in project.out.rglob("*.*")} == before


@pytest.mark.slow
def test_deletions_settle_too(project, sensor):
    sensor.step()
    project.configure(sensors={"settle_seconds": 3600})
    project.delete("b.jsonl")
    assert [sensor.tick().skip_message for _ in range(2)] == ["Waiting for deletions to end."] * 2
    project.configure(sensors={"settle_seconds": 0})
    assert materialized(sensor.step())[:2] == DATASET


@pytest.mark.parametrize(("files", "limit"), [(30, 500), (2500, 500), (30_000, 6000)])
def test_by_default_a_run_takes_500_files_or_a_fifth_of_them(files, limit):
    assert Request(unattended=True).max_tasks(files) == limit
