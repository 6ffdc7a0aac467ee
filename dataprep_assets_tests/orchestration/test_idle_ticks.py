"""A sensor that has found nothing to do still notices every kind of change at its next tick."""

import shutil

import dagster as dg
import pytest

from dataprep_assets.orchestration import internals
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support.dagster import (
    QUIET,
    Sensor,
    instance_of,
    key,
    materialized,
    statuses,
)
from dataprep_assets_tests.support.project import jsonl

pytestmark = pytest.mark.slow

TOKENS = key("web/tokens")


def idle(sensor):
    """Tick until one tick has compared everything, and the next could rely on that."""
    ticks = [sensor.tick() for _ in range(3)]
    assert [tick.run_requests for tick in ticks] == [[]] * 3
    assert ticks[-1].asset_events == []
    return ticks[-1].skip_message


def after_idling(sensor, change):
    """Return what the sensor's next run records after a change."""
    assert idle(sensor) == "Everything is up to date."
    change()
    return materialized(sensor.step())


def text(words):
    return jsonl([{"text": words * 100}])


@pytest.fixture
def sensor(project):
    project.fill()
    project.configure(sensors={"settle_seconds": 0})
    with instance_of(project) as instance:
        sensor = Sensor(project, instance)
        assert sensor.step().success
        yield sensor


@pytest.mark.parametrize("store", ["disk", "s3"])
def test_a_change_to_the_files_the_settings_or_the_cache_starts_a_run(project, store, request):
    top = locate(str(project.folder))
    if store == "s3":
        request.getfixturevalue("s3")
        top = locate("s3://bucket")
    raw, cache = top / "raw", top / "out/cache/tokens"
    project.configure(
        corpus={"files": raw.url}, output=(top / "out").url, sensors={"settle_seconds": 0}
    )
    (raw / "a.jsonl").write(text("one "))
    with instance_of(project) as instance:
        sensor = Sensor(project, instance)
        assert sensor.step().success

        def remove(end):
            (name,) = (name for name in cache.names() if name.endswith(end))
            (cache / name).remove()

        assert "web/tokens a.jsonl" in after_idling(sensor, lambda: remove(".tokens"))
        assert "web/tokens a.jsonl" in after_idling(sensor, lambda: remove(".json"))
        same_size = after_idling(sensor, lambda: (raw / "a.jsonl").write(text("two ")))
        assert "web/tokens a.jsonl" in same_size
        added = after_idling(sensor, lambda: (raw / "b.jsonl").write(text("three ")))
        assert "web/tokens b.jsonl" in added
        assert "pretrain/mixture" in after_idling(sensor, (raw / "a.jsonl").remove)
        edited = after_idling(sensor, lambda: project.configure(dataset={"seq_len": 15}))
        assert edited == ["pretrain/shards"]


def test_what_dagster_has_lost_is_recorded_again(project, sensor):
    instance = sensor.instance
    assert "web/tokens b.jsonl" in after_idling(sensor, lambda: instance.wipe_assets([TOKENS]))
    latest = instance.get_runs(limit=1)[0].run_id
    assert "web/tokens b.jsonl" in after_idling(sensor, lambda: instance.delete_run(latest))
    idle(sensor)
    instance.delete_dynamic_partition("web_files", "a.jsonl")
    sensor.tick()
    assert sorted(instance.get_dynamic_partitions("web_files")) == ["a.jsonl", "b.jsonl"]
    shutil.rmtree(project.folder / ".dagster")
    with instance_of(project) as sensor.instance:
        assert len(materialized(sensor.step())) == 6


def test_a_partition_that_a_failed_run_left_red_is_recorded_again(sensor):
    @dg.op
    def plan_and_fail(context):
        internals.plan_asset(context, TOKENS, "b.jsonl")
        raise dg.Failure

    def fail():
        job = dg.job(name="other")(lambda: plan_and_fail() and None)
        job.execute_in_process(QUIET, sensor.instance, raise_on_error=False)
        assert statuses(sensor.instance, "web/tokens")["b.jsonl"] == "FAILED"

    assert "web/tokens b.jsonl" in after_idling(sensor, fail)
    assert set(statuses(sensor.instance, "web/tokens").values()) == {"MATERIALIZED"}


def test_a_failure_that_dagster_has_lost_is_shown_again(project, sensor):
    project.put("a.jsonl", b"broken\n")
    assert not sensor.step().success
    assert "invalid JSON" in idle(sensor)
    sensor.instance.wipe_assets([TOKENS])
    sensor.step()
    assert statuses(sensor.instance, "web/tokens")["a.jsonl"] == "FAILED"
