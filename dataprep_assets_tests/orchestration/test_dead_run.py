"""A run is killed, with its files on S3, its work on Dask and its log in PostgreSQL."""

import threading

import dagster as dg
import pytest

from dataprep_assets.orchestration.home import dagster_home
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.cluster import Cluster
from dataprep_assets_tests.support.dagster import Sensor, evaluation, instance_of, statuses
from dataprep_assets_tests.support.postgres import running_postgres
from dataprep_assets_tests.support.project import wait_for


@pytest.fixture
def cluster(s3, tmp_path):
    started = Cluster(tmp_path)
    try:
        started.add_workers(([], {}))
        yield started
    finally:
        started.close()


@pytest.fixture
def instance(project):
    with running_postgres() as database:
        with (dagster_home(project.folder) / "dagster.yaml").open("a") as file:
            file.write(f"storage: {{postgres: {{postgres_url: '{database}'}}}}\n")
        with instance_of(project) as opened:
            yield opened


@pytest.mark.slow
def test_the_sensor_fails_a_dead_run_and_the_next_finishes_its_work(
    project, s3, s3_server, cluster, instance, tmp_path
):
    project.fill("abc")
    s3.put(str(project.raw), "bucket/raw", recursive=True)
    project.configure(
        corpus={"files": "s3://bucket/raw"},
        output="s3://bucket/out",
        compute={"dask": cluster.address},
        sensors={"settle_seconds": 0},
    )
    sensor, held, go_on = Sensor(project, instance), threading.Event(), threading.Event()

    def hold_the_first_shard(request):
        if request.method != "PUT" or not request.path.endswith(".tar") or go_on.is_set():
            return None
        held.set()
        go_on.wait(300)
        return "drop"

    s3_server.fault = hold_the_first_shard
    process = project.start("build")
    try:
        assert held.wait(240)
        wait_for(lambda: list(statuses(instance, "web/tokens").values()) == ["MATERIALIZED"] * 3)
        assert sensor.tick().skip_message == "A run is under way."
    finally:
        process.kill()
        process.communicate()
        go_on.set()
    (dead,) = instance.get_runs()
    assert dead.status is dg.DagsterRunStatus.STARTED
    assert not s3.exists("bucket/out/datasets/pretrain/manifest.jsonl")

    s3.log.clear()
    assert sensor.step().success
    assert instance.get_run_by_id(dead.run_id).is_failure
    assert [r for r in s3.log if r.method == "PUT" and "/cache/tokens/" in r.path] == []
    assert sensor.tick().skip_message == "Everything is up to date."
    assert evaluation(instance, "pretrain/shards").passed
    assert s3.find("bucket/out/runs") == []
    s3.get("bucket/out/datasets/pretrain", str(tmp_path / "copy"), recursive=True)
    assert sorted(shards.sequences(tmp_path / "copy")) == project.expected()
    assert not (project.folder / ".dagster" / "history").exists()
