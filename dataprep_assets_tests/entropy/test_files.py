import json
import shutil
from pathlib import Path

import numpy as np
import pyarrow as pa
import pytest
import yaml

from dataprep_assets_tests.entropy.test_scoring import GOLDEN
from dataprep_assets_tests.support.dagster import QUIET, Sensor, instance_of, materialized
from dataprep_assets_tests.support.project import jsonl, names
from dataprep_assets_tests.support.texts import documents

REFERENCE = pa.ipc.open_file(GOLDEN / "reference_output.arrow").read_all()


def read(path):
    return pa.ipc.open_file(Path(path).read_bytes()).read_all()


def assert_is_the_originals(table):
    assert table.schema.equals(REFERENCE.schema)
    assert table.drop("entropies").to_pylist() == REFERENCE.drop("entropies").to_pylist()
    for ours, theirs in zip(table["entropies"], REFERENCE["entropies"], strict=True):
        np.testing.assert_allclose(
            np.float32(ours.values), np.float32(theirs.values), rtol=0, atol=4e-3
        )


def outputs(project):
    folder = project.out / "entropies"
    found = sorted(str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file())
    assert found[1::2] == [f"{name}.complete" for name in found[::2]]
    return found[::2]


@pytest.mark.slow
def test_the_command_takes_the_originals_flags_and_keeps_good_output_on_failure(call):
    flags = [
        "--entropy-model-checkpoint-dir",
        str(GOLDEN / "checkpoint"),
        "--patching-device",
        "cpu",
    ]
    flags += ["--entropy-model-state-dict-path", str(GOLDEN / "checkpoint" / "consolidated.pth")]
    flags += ["--log-step", "10", "--bpe-tokenizer-path", "unused.model"]
    assert call("entropies", str(GOLDEN / "docs.jsonl"), "o.arrow", *flags)[0] == 0
    Path("bad.jsonl").write_text('{"text": "a"}\nbroken\n')
    assert call("entropies", "bad.jsonl", "o.arrow", *flags)[0] == 1
    assert_is_the_originals(read("o.arrow"))
    assert Path("o.arrow.complete").read_bytes() == b""
    assert json.loads(Path("o.arrow.rejects.jsonl").read_text())["line"] == 2
    assert call("entropies", "bad.jsonl", "bad.jsonl", *flags)[0] == 2
    assert call("entropies", "bad.jsonl", "new.arrow", *flags, "--dry-run")[0] == 0
    assert not Path("new.arrow").exists()


@pytest.mark.slow
def test_files_have_blts_names_and_follow_their_inputs(project):
    shutil.copy(GOLDEN / "docs.jsonl", project.raw / "wiki.chunk.03.jsonl")
    project.put("b.jsonl", jsonl([{"text": "x", "id": None}, {"text": "y", "qid": 2**70}]))
    project.settings["datasets"]["pretrain"]["seq_len"] = 7
    project.configure(entropies={"web": {"model": str(GOLDEN / "hub"), "threshold": 1.5}})
    assert project.build("web/entropies").failed == []
    other, kept = outputs(project)
    assert kept == "wiki/transformer_100m/wiki.chunk.03.jsonl.shard_00.arrow"
    assert other.startswith("web/transformer_100m/web.chunk.00.jsonl.shard_")
    assert_is_the_originals(read(project.out / "entropies" / kept))
    assert read(project.out / "entropies" / other)["sample_id"].to_pylist() == [
        "b.jsonl:1",
        str(2**70),
    ]
    sources = project.out / "entropy_sources" / "web"
    assert sorted(p.name for p in sources.iterdir()) == [
        "web.chunk.00.jsonl",
        "wiki.chunk.03.jsonl",
    ]

    project.configure(entropies={"web": {"model": str(GOLDEN / "hub"), "threshold": 2}})
    assert names(project.build("web/entropies").built) == ["web/entropy_model"]
    project.delete("wiki.chunk.03.jsonl")
    project.build("web/entropies")
    assert (outputs(project), [p.name for p in sources.iterdir()]) == (
        [other],
        ["web.chunk.00.jsonl"],
    )


@pytest.mark.slow
def test_a_model_is_trained_once_under_the_sensor_and_one_partition_can_be_asked_for(project):
    import dagster as dg

    project.fill(count=60)
    entropies = {"web": {"dim": 32, "layers": 1, "steps": 40, "patch_lengths": True}}
    project.configure(entropies=entropies, sensors={"settle_seconds": 0})
    with instance_of(project) as instance:
        sensor = Sensor(project, instance)
        instance.add_dynamic_partitions("web_files", ["a.jsonl"])
        assets = list(sensor.defs.assets)
        result = dg.materialize(
            assets, QUIET, instance, selection=["web/entropies"], partition_key="a.jsonl"
        )
        assert materialized(result) == [
            "web/entropies a.jsonl",
            "web/entropy_model",
            "web/raw a.jsonl",
            "web/raw b.jsonl",
        ]
        shown = result.asset_materializations_for_node("dataprep")[-2].metadata
        assert 1 < shown["held-out bits per byte"].value < 4.5
        project.write("a.jsonl", documents(10, seed=5))
        rebuilt = [name for name in materialized(sensor.step()) if "entrop" in name]
        assert rebuilt == ["web/entropies a.jsonl", "web/entropies b.jsonl"]
    (weights,) = project.out.glob("models/web/*/consolidated.pth")
    before = weights.stat().st_mtime_ns
    shutil.rmtree(project.out / "cache")
    report = project.build("web/entropies")
    assert report.failed == []
    (model,) = (item for item in report.built if item.step.kind.name == "entropy_model")
    quality = "held-out bits per byte"
    assert model.step.metadata(model)[quality] == shown[quality].value
    assert weights.stat().st_mtime_ns == before
    for name in outputs(project):
        for row in read(project.out / "entropies" / name).to_pylist():
            assert (
                sum(row["patch_lengths"]) == len(row["entropies"]) == len(row["text"].encode()) + 2
            )


@pytest.mark.slow
def test_a_calibrated_threshold_holds_on_other_text(project, real_data):
    lines = (real_data / "pubmedqa" / "pqal.jsonl").read_bytes().splitlines(keepends=True)
    project.put("a.jsonl", b"".join(lines[::2]))
    entropies = {"web": {"model": str(GOLDEN / "hub"), "patch_size": 4.5, "patch_lengths": True}}
    project.configure(corpus={"text": ["QUESTION", "CONTEXTS", "LONG_ANSWER"]}, entropies=entropies)
    project.build("web/entropy_model")
    project.put("a.jsonl", b"".join(lines[1::4]))
    assert names(project.build("web/entropies").built) == [
        "web/entropies a.jsonl",
        "web/raw a.jsonl",
    ]
    table = read(project.out / "entropies" / outputs(project)[0])
    assert np.concatenate(table["patch_lengths"].to_pylist()).mean() == pytest.approx(4.5, rel=0.02)


@pytest.mark.slow
def test_a_chunk_belongs_to_one_corpus_and_can_move_to_another(project):
    for name in ("a.jsonl", "../other/b.jsonl", "../other/x.chunk.01.jsonl"):
        project.write(name, [name])
    project.settings["corpora"]["other"] = {"files": "other"}
    model = {"model": str(GOLDEN / "hub"), "threshold": 1.5}
    project.configure(entropies={"web": model, "other": model})
    assets = ["web/entropies", "other/entropies"]
    project.build(*assets)
    before = outputs(project)
    (project.folder / "other/x.chunk.01.jsonl").rename(project.raw / "x.chunk.01.jsonl")
    assert (project.build(*assets).failed, outputs(project)) == ([], before)
    project.write("../other/sub/x.chunk.01.jsonl", ["text"])
    (failure,) = project.build(*assets).failed
    assert "web has a chunk x.chunk.01.jsonl too" in failure.reason
    assert outputs(project) == before


@pytest.mark.slow
def test_the_printed_settings_lead_blt_to_every_chunk(project, call):
    for number in range(2):
        project.put(f"wiki.chunk.0{number}.jsonl", jsonl([{"text": f"chunk {number}"}]))
    project.configure(entropies={"web": {"model": str(GOLDEN / "hub"), "threshold": 1.5}})
    status, printed, _ = call("build", "web/entropies")
    assert status == 0
    data = yaml.safe_load(printed.partition("under data:\n")[2].partition("\n\n")[0])
    assert data["tokenizer_args"] == {"name": "blt"}
    assert data["patcher_args"]["threshold"] == 1.5
    # BLT lists a source's chunks in root_dir, and finds each one's Arrow files by its name.
    (source,) = data["sources"]
    chunks = sorted(path.name for path in Path(data["root_dir"], source).glob("*.chunk.*.jsonl"))
    scored = Path(data["preprocess_dir"], "wiki", data["entropy_model_name"])
    texts = [read(scored / f"{chunk}.shard_00.arrow")["text"][0].as_py() for chunk in chunks]
    assert texts == ["chunk 0", "chunk 1"]
    assert "only a world size of 2, 4, 6" in printed


@pytest.mark.slow
def test_a_changed_precision_makes_the_entropies_stale(project):
    project.write("a.jsonl", ["Some text."])
    settings = {"model": str(GOLDEN / "hub"), "threshold": 1}
    project.configure(entropies={"web": settings})
    assert project.build("web/entropies").failed == []
    project.configure(entropies={"web": settings | {"precision": "float32"}})
    assert names(project.build("web/entropies").built) == ["web/entropies a.jsonl"]
