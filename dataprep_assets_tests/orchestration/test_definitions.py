import os

import dagster as dg
import pytest
from markdown_it import MarkdownIt

from dataprep_assets.definitions import build_definitions
from dataprep_assets.errors import SettingsError
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.dagster import (
    QUIET,
    instance_of,
    key,
    materialize,
    materialized,
    statuses,
)
from dataprep_assets_tests.support.project import DAGSTER
from dataprep_assets_tests.support.texts import documents


@pytest.fixture
def instance(project):
    with instance_of(project) as opened:
        yield opened


def test_the_definitions_load_and_merge_with_a_users_own(project):
    project.settings["corpora"] |= {name: {"files": "raw"} for name in ("input", "2024", "_")}
    project.configure(schedule="0 2 * * *")
    theirs = dg.Definitions([dg.asset(name="model", deps=[key("pretrain/shards")])(lambda: None)])
    defs = dg.Definitions.merge(build_definitions(project.folder), theirs)
    dg.Definitions.validate_loadable(defs)
    specs = {spec.key.to_user_string(): spec for spec in defs.resolve_all_asset_specs()}
    chain = ["web/raw", "web/tokens", "pretrain/mixture", "pretrain/shards"]
    for name, before in zip(chain, [None, *chain], strict=False):
        spec = specs[name]
        assert [dep.asset_key for dep in spec.deps] == ([key(before)] if before else [])
        assert spec.description and spec.code_version
        assert spec.group_name == name.partition("/")[0]
    assert defs.resolve_sensor_def("keep_current").default_status.value == "RUNNING"


def test_the_schedule_alone_brings_everything_up_to_date(project, instance):
    project.fill()
    project.configure(schedule="0 2 * * *", sensors={"enabled": False, "settle_seconds": 0.1})
    defs = build_definitions(project.folder)
    assert defs.resolve_sensor_def("keep_current").default_status.value == "STOPPED"
    schedule = defs.resolve_schedule_def("scheduled_build")
    assert (schedule.cron_schedule, schedule.default_status.value) == ("0 2 * * *", "RUNNING")
    (request,) = schedule.evaluate_tick(dg.build_schedule_context(instance)).run_requests
    defs.resolve_job_def(schedule.job_name).execute_in_process(QUIET, instance, tags=request.tags)
    assert project.published() == project.expected()
    project.configure(schedule="0 2 * * never")
    with pytest.raises(SettingsError, match="not a valid cron line"):
        build_definitions(project.folder)


def test_one_asset_builds_what_it_needs_in_a_new_project(project, instance):
    project.fill()
    result = materialize(project, instance, ["pretrain/shards"])
    assert len(materialized(result)) == 6
    assert {e.check_name: e.passed for e in result.get_asset_check_evaluations()} == dict.fromkeys(
        ["files_found", "rejects", "token_accounts", "shard_integrity", "up_to_date"], True
    )
    assert materialized(materialize(project, instance, ["pretrain/shards"])) == ["pretrain/shards"]


def test_each_file_of_a_range_gets_its_own_result(project, instance):
    project.fill("abcd")
    project.put("b.jsonl", b"broken")
    instance.add_dynamic_partitions("web_files", [f"{name}.jsonl" for name in "abcd"])
    tags = {
        f"dagster/asset_partition_range_{end}": f"{name}.jsonl"
        for end, name in [("start", "a"), ("end", "c")]
    }
    assert not materialize(project, instance, ["web/tokens"], tags=tags).success
    assert list(statuses(instance, "web/tokens").values()) == [
        "MATERIALIZED",
        "FAILED",
        "MATERIALIZED",
        None,
    ]


def test_a_partition_without_a_file_fails(project, instance):
    project.fill()
    instance.add_dynamic_partitions("web_files", ["gone.jsonl"])
    result = materialize(project, instance, ["web/tokens"], partition_key="gone.jsonl")
    (failure,) = result.get_step_failure_events()
    assert 'no file has the key "gone.jsonl"' in failure.step_failure_data.error.message


def test_metadata_has_the_counts_and_keeps_text_as_text(project, instance):
    texts = ["```\n# big <img src=x> [link](http://a)\n````\n\x00", *documents(9)]
    project.write("a.jsonl", texts)
    instance.add_dynamic_partitions("web_files", ["a.jsonl"])
    result = materialize(project, instance, ["web/tokens"], partition_key="a.jsonl")
    shown = result.get_asset_materialization_events()[-1].materialization.metadata
    counts = [shown[name].value for name in ("documents", "tokens", "rejects")]
    assert counts == [10, sum(len(project.ids(text)) for text in texts), 0]
    assert os.path.exists(shown["path"].value)
    (block,) = MarkdownIt().parse(shown["first document"].value)
    assert (block.type, block.content) == (
        "fence",
        texts[0].replace("\0", "\\x00") + "<|endoftext|>\n",
    )
    bars = shown["document lengths"].value.splitlines()[2:-1]
    assert sum(int(bar.split()[-1]) for bar in bars) == 10


@pytest.mark.slow
def test_the_integrity_check_alone_reads_the_shards_back(project, instance):
    project.fill()
    project.build()
    shard = shards.shard_paths(project.dataset)[0]
    shard.write_bytes(shard.read_bytes().replace(b",1", b",2", 1))
    result = materialize(
        project, instance, dg.AssetSelection.checks_for_assets(key("pretrain/shards"))
    )
    verdicts = {e.check_name: e.passed for e in result.get_asset_check_evaluations()}
    assert verdicts == {"token_accounts": True, "shard_integrity": False, "up_to_date": False}
    (failure,) = result.get_step_failure_events()
    message = failure.step_failure_data.error.message
    assert "pretrain/shards: shard_integrity failed" in message
    assert shard.name in message
    log = [entry.user_message for entry in instance.all_logs(result.run_id)]
    assert any("pretrain/shards: token_accounts passed" in line for line in log)
    assert not any("did not yield" in line for line in log)


@pytest.mark.slow
def test_dagster_home_is_honoured_and_an_idle_build_makes_no_run(project, tmp_path):
    project.fill()
    project.run("init")
    for _ in range(2):
        project.run("build", env=os.environ | {"DAGSTER_HOME": str(tmp_path / "home")})
    with dg.DagsterInstance.from_config(str(tmp_path / "home")) as instance:
        assert [run.is_success for run in instance.get_runs()] == [True]
        assert not instance.telemetry_enabled
    assert not (project.folder / ".dagster" / "history").exists()


@pytest.mark.slow
def test_dagster_asset_materialize_takes_awkward_names_in_a_new_project(project):
    project.write("a, b é.jsonl", documents(5))
    project.write("long " * 45 + ".jsonl", documents(5, seed=1))
    project.fill("z")
    project.run("init")
    first, second, _ = (item["partition"] for item in project.json("status")["stale"][:3])
    command = ["asset", "materialize", "-m", "dataprep_assets.definitions", "--select"]
    project.run(*command, "web/tokens", "--partition-range", f"{first}...{second}", program=DAGSTER)
    with instance_of(project) as instance:
        assert list(statuses(instance, "web/tokens").values()) == ["MATERIALIZED"] * 2 + [None]
    project.run(*command, "pretrain/shards", program=DAGSTER)
    assert project.published() == project.expected()
