"""A user's own assets, merged with ours and run in the same job."""

import re
import shutil
from pathlib import Path

import dagster as dg
import pytest

import dataprep_assets
from dataprep_assets.definitions import build_definitions
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.dagster import QUIET, Sensor, instance_of, key

pytestmark = pytest.mark.filterwarnings("ignore::dagster.BetaWarning")

STORED = Path(__file__).parent.parent / "stored" / "v1"


@pytest.fixture
def instance(project):
    with instance_of(project) as opened:
        yield opened


def run_together(project, instance, ours, theirs, **options):
    job = dg.define_asset_job("together", [*map(key, ours), *(asset.key for asset in theirs)])
    defs = dg.Definitions.merge(
        build_definitions(project.folder), dg.Definitions(theirs, jobs=[job])
    )
    return defs.resolve_job_def("together").execute_in_process(QUIET, instance, **options)


def follower(name, ran, partitions=None):
    @dg.asset(
        name=name.replace("/", "_"),
        deps=[key(name)],
        partitions_def=partitions and dg.DynamicPartitionsDefinition(name=partitions),
        backfill_policy=partitions and dg.BackfillPolicy.single_run(),
    )
    def follow() -> None:
        ran.append(name)

    return follow


@pytest.mark.slow
def test_an_asset_after_the_shards_gets_the_builds_path_even_if_they_were_current(
    project, instance
):
    project.fill()
    paths = []

    @dg.asset(deps=[dg.AssetKey(["pretrain", "shards"])])
    def model(context: dg.AssetExecutionContext) -> None:
        event = context.instance.get_latest_materialization_event(key("pretrain/shards"))
        paths.append(event.asset_materialization.metadata["build path"].value)

    for _ in range(2):
        run_together(project, instance, ["pretrain/shards"], [model])
    assert paths == [str(shards.shard_paths(project.dataset)[0].parent)] * 2


@pytest.mark.slow
def test_an_asset_runs_after_every_kind(project, instance):
    shutil.copytree(STORED, project.folder, dirs_exist_ok=True)
    train = "data: {instruct_data: chat.jsonl}\nmodel_id_or_path: open-mistral-7b\nrun_dir: run\n"
    project.put("../train.yaml", train.encode())
    with (project.folder / "dataprep.yaml").open("a") as file:
        file.write("finetunes: {tune: {train_yaml: train.yaml}}\n")
    steps = {step.kind.name: step for step in project.graph().steps}.values()
    assert len(steps) == 13
    files = {None: None, "web": "a.jsonl", "chat": "chat.jsonl", "pictures": "pictures.tar"}
    ran = []
    for entry, file in files.items():
        names = [s.name for s in steps if (s.entry if s.partitioned else None) == entry]
        partitions = entry and f"{entry}_files"
        theirs = [follower(name, ran, partitions) for name in names]
        if file:
            instance.add_dynamic_partitions(partitions, [file])
        run_together(project, instance, names, theirs, partition_key=file)
    assert sorted(ran) == sorted(step.name for step in steps)


@pytest.mark.slow
def test_an_asset_runs_after_a_range_whose_files_keep_their_own_versions(project, instance):
    project.fill()
    project.configure(sensors={"settle_seconds": 0})
    sensor, ran = Sensor(project, instance), []
    sensor.step()
    tags = {
        "dagster/asset_partition_range_start": "a.jsonl",
        "dagster/asset_partition_range_end": "b.jsonl",
    }
    theirs = [follower("web/tokens", ran, "web_files")]
    run_together(project, instance, ["web/tokens"], theirs, tags=tags)
    assert ran == ["web/tokens"]
    assert sensor.tick().skip_message == "Everything is up to date."


def test_an_asset_does_not_run_after_a_failure(project, instance):
    project.put("a.jsonl", b"broken")
    ran = []
    theirs = [follower("pretrain/shards", ran)]
    result = run_together(project, instance, ["pretrain/shards"], theirs, raise_on_error=False)
    assert not result.success
    assert ran == []


def test_one_module_uses_dagsters_private_parts():
    private = re.compile(r"dagster\._\w+[\w.]* import|event_log_storage|[\"']\.?dagster/")
    files = Path(dataprep_assets.__file__).parent.rglob("*.py")
    assert {file.parent.name for file in files if private.search(file.read_text())} == {"internals"}
