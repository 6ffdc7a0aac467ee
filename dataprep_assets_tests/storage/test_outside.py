"""Stores, containers and machines that differ from the usual."""

import os
import sqlite3
import sys
from dataclasses import replace
from datetime import UTC, datetime

import dagster as dg
import pytest
from sqlalchemy import Engine, event
from werkzeug.wrappers import Response

from dataprep_assets.compute.resources import usable_cores
from dataprep_assets.engine.model.step import Plan, State, Task
from dataprep_assets.entropy import preparation
from dataprep_assets.orchestration import runs
from dataprep_assets.orchestration.recording.ledger import Ledger
from dataprep_assets.storage.leases import Process, holders, lease
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.remote.base import RemoteLocation
from dataprep_assets_tests.support.dagster import Sensor, instance_of
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.s3 import error


@pytest.mark.slow
def test_an_archived_object_fails_alone(project, s3, s3_server):
    for name in "ab":
        s3.pipe(f"bucket/raw/{name}.jsonl", jsonl([{"text": name}]))
    archived = error(403, "InvalidObjectState")
    s3_server.fault = lambda r: (
        archived if r.method == "GET" and r.path.endswith("a.jsonl") else None
    )
    project.configure(corpus={"files": "s3://bucket/raw"})
    report = project.json("build", status=1)
    (failure,) = report["failed"]
    assert "archived, as in Glacier" in failure["reason"]
    assert {"asset": "web/tokens", "partition": "b.jsonl"} in report["built"]


def test_an_empty_page_that_is_not_the_last_hides_no_folder(s3, s3_server):
    page = "<IsTruncated>true</IsTruncated><NextContinuationToken>raw/0</NextContinuationToken>"
    empty = Response(f"<ListBucketResult>{page}</ListBucketResult>")
    last = Response("<ListBucketResult><Contents><Key>raw/a</Key></Contents></ListBucketResult>")
    s3_server.fault = lambda request: last if "continuation-token" in request.query else empty
    assert locate("s3://bucket/raw").is_folder()


def test_azures_name_for_the_time_is_known():
    info = {"size": 1, "etag": "x", "last_modified": datetime(2026, 1, 1, tzinfo=UTC)}
    assert RemoteLocation("az://a/b")._stat(info).changed == 1767225600


def test_a_lease_of_unknown_age_is_alive(monkeypatch):
    folder, stat = locate("memory://out/runs"), RemoteLocation.stat
    monkeypatch.setattr(
        RemoteLocation, "stat", lambda self: (s := stat(self)) and replace(s, changed=0)
    )
    with lease(folder, "build"):
        assert holders(folder, "build") == [Process.this()]


def test_a_process_id_that_is_used_again_is_not_the_same_process():
    assert not Process.this().has_ended()
    assert replace(Process.this(), started=Process.this().started - 100).has_ended()


def test_a_run_in_a_container_that_was_replaced_frees_the_sensor(project, monkeypatch):
    project.fill("a")
    project.configure(sensors={"settle_seconds": 0})
    with instance_of(project) as instance:
        sensor = Sensor(project, instance)
        job = sensor.defs.resolve_job_def("build_all")
        tags = {".dagster/dataprep_host": "elsewhere", ".dagster/dataprep_pid": "1"}
        run = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=tags)
        instance.report_engine_event("Still here.", run)
        assert sensor.tick().skip_message == "A run is under way."
        monkeypatch.setattr(runs, "SILENCE_SECONDS", 0)
        assert sensor.tick().run_requests
        assert instance.get_run_by_id(run.run_id).is_failure


def test_more_new_files_than_sqlite_binds_get_partitions(project):
    def limit(connection, record):
        # Debian's SQLite binds more than the stock one.
        connection.setlimit(sqlite3.SQLITE_LIMIT_VARIABLE_NUMBER, 32_766)

    (raw,) = project.graph().named(["web/raw"])
    keys = [f"{number}.jsonl" for number in range(33_000)]
    event.listen(Engine, "connect", limit)
    try:
        with instance_of(project) as instance:
            Ledger(instance).sync_partitions(Plan(raw, [Task(raw, k, State.STALE) for k in keys]))
            assert instance.get_dynamic_partitions("web_files") == keys
    finally:
        event.remove(Engine, "connect", limit)


@pytest.mark.slow
def test_the_definitions_load_when_dagster_home_is_not_there(project, tmp_path):
    code = "from dataprep_assets.definitions import defs; assert defs.assets"
    env = os.environ | {"DAGSTER_HOME": str(tmp_path / "absent")}
    project.run("-c", code, program=sys.executable, env=env)


@pytest.mark.parametrize(
    ("files", "cores"),
    [
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "250000 100000"}, 3),
        ({"proc/self/cgroup": "0::/a/b", "sys/fs/cgroup/a/cpu.max": "50000 100000"}, 1),
        ({"proc/self/cgroup": "0::/", "sys/fs/cgroup/cpu.max": "max 100000"}, 64),
        (
            {
                "proc/self/cgroup": "4:cpu,cpuacct:/docker/x",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_quota_us": "400000",
                "sys/fs/cgroup/cpu,cpuacct/cpu.cfs_period_us": "100000",
            },
            4,
        ),
        ({}, 64),
    ],
)
def test_a_cpu_quota_limits_the_workers(tmp_path, monkeypatch, files, cores):
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(64)))
    for path, text in files.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    assert usable_cores(tmp_path) == cores


def test_a_gpu_that_torch_cannot_use_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(preparation, "DEVICES", tmp_path)
    monkeypatch.setattr("torch.cuda.is_available", lambda: False)
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    assert preparation.unused_gpu("auto") is None
    (tmp_path / "nvidia0").touch()
    assert "cannot use" in preparation.unused_gpu("auto")
    assert preparation.unused_gpu("cpu") is None
