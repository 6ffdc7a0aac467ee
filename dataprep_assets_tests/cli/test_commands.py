import json
import os
import shutil
import subprocess
import sys

import pytest
from tokenizers import Tokenizer

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import documents


def test_build_reports_its_work_and_then_does_nothing(project, call):
    project.fill()
    project.put("README.md", b"about")
    first = project.run("build", "--json", "--workers", "2")
    assert {(item["asset"], item["partition"]) for item in json.loads(first.stdout)["built"]} == {
        *((f"web/{kind}", key) for kind in ("raw", "tokens") for key in ("a.jsonl", "b.jsonl")),
        ("web/token_estimate", "a.jsonl"),
        ("web/token_estimate", "b.jsonl"),
        ("pretrain/mixture", None),
        ("pretrain/shards", None),
    }
    for part in (
        "Worked on 2 of 2 input files",
        "raw/README.md",
        "out/datasets/pretrain/manifest.jsonl",
    ):
        assert part in first.stderr
    assert project.published() == project.expected()
    assert call("build")[2] == {"built": [], "failed": [], "blocked": []}


def test_a_failed_file_gives_status_1_and_is_named_by_build_and_status(project, call):
    project.fill()
    project.put("c.jsonl.zst", b"not zstd")
    status, _, result = call("build")
    (built,) = result["failed"]
    assert status == 1
    assert (built["asset"], built["partition"]) == ("web/tokens", "c.jsonl.zst")
    status, messages, result = call("status")
    assert (status, result["failed"]) == (1, [built])
    assert "failed: web/tokens: raw/c.jsonl.zst: the file is corrupt" in messages


def test_status_says_what_is_stale_and_why(project, call):
    project.fill()
    project.build()
    assert "Everything is up to date" in call("status")[1]
    project.write("a.jsonl", documents(5))
    project.write("c.jsonl", documents(5))
    status, messages, result = call("status")
    assert (status, len(result["stale"])) == (0, 8)
    assert "a.jsonl: changed; c.jsonl: new" in messages


def test_mistakes_give_status_2(project, call, tmp_path):
    assert call("build", "wbe")[:2] == (2, 'error: The project has no "wbe". Did you mean "web"?\n')
    assert call("verify", "pretrian")[0] == 2
    assert "dataprep init" in call("--project", str(tmp_path), "status")[1]
    project.configure(dataset={"seqlen": 5})
    assert 'Did you mean "seq_len"?' in project.run("build", status=2).stderr


def test_the_project_is_found_from_elsewhere(project, call, monkeypatch, tmp_path):
    project.fill()
    monkeypatch.chdir(tmp_path)
    assert call("status", "--project", "project/dataprep.yaml")[0] == 0
    monkeypatch.setenv("DATAPREP_PROJECT", "project")
    assert call("status")[0] == 0


def test_verify_passes_a_sound_dataset_and_fails_a_damaged_one(project, call):
    project.fill()
    assert "nothing is built" in call("verify", "pretrain")[1]
    project.build()
    assert call("verify", "pretrain")[2]["sequences"] == len(project.expected())
    manifest = project.dataset / "manifest.jsonl"
    manifest.write_text("".join(manifest.read_text().splitlines(keepends=True)[:-1]))
    status, _, result = call("verify", "out/datasets/pretrain")
    assert (status, [fault["file"] for fault in result["faults"]]) == (1, ["manifest.jsonl"])


def test_gc_says_what_it_would_remove(project, call):
    for seed in (0, 1):
        project.write("a.jsonl", documents(20, seed))
        project.build()
    _, messages, planned = call("gc", "--keep", "1", "--dry-run")
    assert "Would remove old builds" in messages
    assert all((project.out / name).exists() for name in planned["files"])
    call("gc", "--keep", "1")
    assert not any((project.out / name).exists() for name in planned["files"])


def test_init_overwrites_nothing(project, call):
    before = (project.folder / "dataprep.yaml").read_text()
    assert call("init")[0] == 0
    assert (project.folder / "dataprep.yaml").read_text() == before
    assert (project.folder / "workspace.yaml").exists()
    assert call("init", "--example")[0] == 2


@pytest.mark.slow
def test_the_example_builds_without_the_hub(project):
    project.run("init", "example", "--example")
    project.folder /= "example"
    messages = project.run("build", env=os.environ | {"HF_HUB_OFFLINE": "1"}).stderr
    assert "note:" not in messages[messages.index("Built in") :]
    assert project.json("verify", "pretrain")["sequences"] > 100
    assert project.json("trace", "pretrain", "42")[-1]["end"] == 2049


@pytest.mark.slow
def test_tokenize_takes_the_old_scripts_flags_and_pubmedqa(project, real_data, hub):
    name, source = "EleutherAI/pythia-70m", real_data / "pubmedqa" / "pqal.jsonl"
    flags = ["--tokenizer", name, "--num-workers", "2", "--num-consumers", "8"]
    reference = Tokenizer.from_file(str(hub(name) / "tokenizer.json"))
    project.run("tokenize", "--input-files", str(source), "--output-dir", "shards", *flags)
    records = map(json.loads, source.read_bytes().splitlines())
    texts = ["\n\n".join([r["QUESTION"], *r["CONTEXTS"], r["LONG_ANSWER"]]) for r in records]
    expected = shards.cut([[*encoding.ids, 0] for encoding in reference.encode_batch(texts)], 2049)
    assert sorted(shards.sequences(project.folder / "shards")) == expected
    assert next(iter(shards.members(shards.shard_paths(project.folder / "shards")[0]))).endswith(
        ".txt"
    )

    corpus = {"files": str(source), "text": ["QUESTION", "CONTEXTS", "LONG_ANSWER"]}
    project.configure(corpus=corpus, dataset={"seq_len": 2048}, tokenizer=name)
    project.run("build")
    assert project.published() == expected


def test_tokenize_with_fields_and_a_separator(project, call):
    texts = documents(300)
    project.put("a.jsonl", jsonl({"t": "T", "m": {"b": text}} for text in texts))
    flags = [
        "tokenize",
        "--input-files",
        "raw/*",
        "--output-dir",
        "d",
        "--tokenizer",
        "tokenizer.json",
    ]
    status, messages, _ = call(*flags)
    assert (status, "Set --text-fields to one of them" in messages) == (1, True)
    assert call(*flags, "--text-fields", "t", "m.b", "--separator", r"\n", "--seq-len", "9")[0] == 0
    assert sorted(shards.sequences("d")) == shards.cut([project.ids(f"T\n{t}") for t in texts], 10)
    assert shards.manifest("d")[0]["num_sequences"] == 267
    status, messages, _ = call(*flags, "--upload-to-s3")
    assert (status, "needs an s3:// output" in messages) == (2, True)
    assert "--max-rejected: " in call(*flags, "--max-rejected", "2")[1]


@pytest.mark.slow
def test_tokenize_from_and_to_s3(project, s3):
    project.fill()
    s3.put(str(project.raw), "bucket/raw", recursive=True)
    places = ["--input-files", "s3://bucket/raw/*.jsonl", "--output-dir", "s3://bucket/shards"]
    flags = ["--tokenizer", "tokenizer.json", "--seq-len", "31", "--upload-to-s3"]
    project.run("tokenize", *places, *flags)
    s3.get("bucket/shards", str(project.folder / "copy"), recursive=True)
    assert sorted(shards.sequences(project.folder / "copy")) == project.expected()
    assert project.json("tokenize", *places, *flags)["built"] == []
    places[-1] = "s3://no-such-bucket/shards"
    assert "bucket" in project.run("tokenize", *places, *flags, status=1).stderr


def test_the_token_path_loads_no_heavy_library(project, tmp_path):
    for name in ("torch", "transformers", "pandas"):
        (tmp_path / "traps" / name).mkdir(parents=True)
        (tmp_path / "traps" / name / "__init__.py").write_text("raise SystemExit(__name__)")
    project.fill()
    project.run("build", env=os.environ | {"PYTHONPATH": str(tmp_path / "traps")})
    assert project.published() == project.expected()


@pytest.mark.slow
def test_a_wheel_works_outside_the_checkout(tmp_path, pytestconfig):
    """With this environment's dependencies, but its own copy of the package."""
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", str(tmp_path)]
    subprocess.run(build, cwd=pytestconfig.rootpath, check=True, capture_output=True)
    shutil.unpack_archive(next(tmp_path.glob("*.whl")), tmp_path / "site", "zip")
    script = (
        "import dataprep_assets.cli.main as m; assert '/site/' in m.__file__\n"
        "raise SystemExit(m.main(['init', '--example']) or m.main(['status']))"
    )
    environment = os.environ | {"PYTHONPATH": str(tmp_path / "site")}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    assert (tmp_path / "workspace.yaml").read_text() == (
        pytestconfig.rootpath / "workspace.yaml"
    ).read_text()


def test_tokenize_into_its_input_folder_neither_loses_nor_replaces_input(project, call):
    project.write("en/a.jsonl", documents(20))
    project.write("fr/a.jsonl", documents(20, seed=1))
    (project.folder / "link").symlink_to("raw")
    flags = ["tokenize", "--input-files", "raw", "--tokenizer", "tokenizer.json", "--seq-len", "31"]
    for _ in range(2):
        assert call(*flags, "--output-dir", "link/en")[0] == 0
        assert sorted(shards.sequences("raw/en")) == project.expected()
    shutil.rmtree(project.raw / "en")
    theirs = project.put("manifest.jsonl", b'{"text": "mine"}\n')
    status, messages, _ = call(*flags, "--output-dir", "raw")
    assert (status, theirs.read_bytes()) == (1, b'{"text": "mine"}\n')
    assert "Move it away" in messages
