"""Presets and hf:// URLs, on copies of the datasets' layouts and a stand-in for the hub."""

import json
import os
import shutil
from datetime import datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets_tests.entropy.test_files import GOLDEN, assert_is_the_originals, read
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.hub import serving
from dataprep_assets_tests.support.project import Project, jsonl

CODE = [
    "digital-command-language",
    "git-commits-cleaned",
    "github-issues-filtered-structured",
    "jupyter-scripts-dedup-filtered",
    "python",
]
PARTS = ["arxiv", "c4", "common_crawl", "github", "stackexchange", "wikipedia"]
LLAMA2 = ["arxiv", "stackexchange", "wikipedia"]


def parquet(path, **columns):
    path.parent.mkdir(parents=True, exist_ok=True)
    pq.write_table(pa.table(columns), path)


@pytest.fixture
def copies(tmp_path):
    """Each part holds one document, whose text is the part's name."""
    root = tmp_path / "copies"
    for name in CODE:
        extra = {"max_stars_count": [3]} if name == "python" else {"id": [name]}
        parquet(root / "starcoderdata" / name / "train-0.parquet", content=[name], **extra)
    falcon = root / "falcon-refinedweb/data/train-0.parquet"
    parquet(falcon, content=["falcon"], timestamp=[datetime(2013, 5, 18, 10, 42)])
    for name in [*PARTS, "book"]:
        (root / "RedPajama-Data-1T" / name).mkdir(parents=True)
        (root / "RedPajama-Data-1T" / name / "0.jsonl").write_bytes(jsonl([{"text": name}]))
    return root


@pytest.fixture
def hub_server(tmp_path, copies):
    root = tmp_path / "hub"
    shutil.copytree(copies / "starcoderdata", root / "bigcode/starcoderdata")
    shutil.copytree(copies / "falcon-refinedweb", root / "tiiuae/falcon-refinedweb")
    shutil.copytree(copies / "RedPajama-Data-1T", root / "together/files")
    lists = root / "togethercomputer/RedPajama-Data-1T/urls"
    lists.mkdir(parents=True)
    with serving(root) as server:
        for name in PARTS:
            url = f"{server.url}/together/files/resolve/main/{name}/0.jsonl\n"
            (lists / f"{name}.txt").write_text(url)
        server.env = os.environ | {"HF_ENDPOINT": server.url, "HF_HOME": str(tmp_path / "home")}
        yield server


def taken(project, **corpus):
    project.settings["corpora"]["web"] = corpus
    project.configure(dataset={"format": "documents"})
    report = project.build()
    if report.failed:
        return report.failed[0].reason
    return {record["text"]: record for record in shards.records(project.dataset)}


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"preset": "starcoder"}, CODE),
        ({"preset": "starcoder", "subsets": "python"}, ["python"]),
        ({"preset": "starcoder", "ignore_git": True}, [CODE[0], *CODE[3:]]),
        ({"preset": "starcoder", "jupyter_only": True}, [CODE[3]]),
        ({"preset": "redpajama"}, PARTS),
        ({"preset": "redpajama", "llama2_subset": True}, LLAMA2),
        ({"preset": "redpajama", "subsets": ["book", "c4"]}, ["book", "c4"]),
        ({"preset": "llama2", "subsets": ["python"]}, ["python", "falcon", *LLAMA2]),
    ],
)
def test_options_choose_the_parts_of_a_local_copy(project, copies, options, expected):
    folder = {"starcoder": "starcoderdata", "redpajama": "RedPajama-Data-1T", "llama2": ""}
    records = taken(project, root=str(copies / folder[options["preset"]]), **options)
    assert sorted(records) == sorted(expected)


def test_a_mistyped_subset_or_root_is_named(project, copies):
    root = str(copies / "starcoderdata")
    assert 'Did you mean "python"' in taken(project, preset="starcoder", root=root, subsets="pyton")
    assert list(taken(project, preset="falcon", root=str(copies))) == ["falcon"]
    assert "holds no file of falcon" in taken(project, preset="falcon", root=root)
    assert "none, does not exist" in taken(project, preset="falcon", root="none")


@pytest.mark.slow
def test_a_preset_is_a_source_and_streams_from_the_hub_with_its_tags(project, hub_server):
    project.configure(corpora={}, dataset={"sources": ["llama2"], "format": "documents"})
    project.run("build", env=hub_server.env)
    records = {record["text"]: record for record in shards.records(project.dataset)}
    assert sorted(records) == sorted([*CODE, *LLAMA2, "falcon"])
    for text, tags in {
        "python": {"source": "starcoder", "starcoder-lang": "python"},
        "arxiv": {"source": "redpajama", "pajama-block": "arxiv"},
        "falcon": {"source": "falcon-web", "timestamp": "2013-05-18 10:42:00"},
    }.items():
        assert tags.items() <= records[text].items()
    hub_server.sent.clear()
    assert project.json("status", env=hub_server.env)["stale"] == []
    assert all(name.endswith(".txt") for name, _ in hub_server.sent)


@pytest.mark.slow
def test_a_hub_file_is_fetched_once_and_again_when_it_changes(project, hub_server):
    file = hub_server.root / "someone/data/train/a.jsonl"
    file.parent.mkdir(parents=True)
    flags = ["--input-files", "hf://datasets/someone/data", "--output-dir", "shards"]
    flags += ["--tokenizer", "tokenizer.json", "--seq-len", "1", "--num-workers", "1"]
    for text in ("one two three", "one two THREE"):
        hub_server.sent.clear()
        file.write_bytes(jsonl([{"text": text}]))
        project.run("tokenize", *flags, env=hub_server.env)
        assert hub_server.sent == [("a.jsonl", file.stat().st_size)]
        sequences = sorted(shards.sequences(project.folder / "shards"))
        assert sequences == shards.cut([project.ids(text)], 2)


def test_a_gated_missing_or_withdrawn_dataset_says_what_to_do(project, hub_server):
    hub_server.gated.add("bigcode/starcoderdata")
    corpora = {
        "web": {"preset": "starcoder"},
        "gone": {"files": "hf://datasets/nobody/nothing/*.parquet"},
        "books": {"preset": "redpajama", "subsets": "book"},
    }
    project.configure(corpora=corpora)
    failed = project.json("status", status=1, env=hub_server.env)["failed"]
    gated, missing, withdrawn = (item["reason"] for item in failed)
    assert "bigcode/starcoderdata is gated. Accept its terms" in gated
    assert "no dataset nobody/nothing, or it is private" in missing
    assert "only from a local copy" in withdrawn


@pytest.mark.slow
def test_an_entropy_model_comes_from_the_hub_by_name(project, hub_server):
    shutil.copytree(GOLDEN / "hub", hub_server.root / "someone/entropy")
    flags = ["--entropy-model-checkpoint-dir", "someone/entropy", "--workers", "1"]
    project.run("entropies", str(GOLDEN / "docs.jsonl"), "o.arrow", *flags, env=hub_server.env)
    assert_is_the_originals(read(project.folder / "o.arrow"))


def test_a_folder_from_save_to_disk_gives_only_the_files_that_its_state_lists(project):
    folder = project.raw / "train"
    folder.mkdir()
    for name in ("data-00000-of-00001.arrow", "cache-0123456789abcdef.arrow"):
        table = pa.table({"text": [name]})
        with pa.ipc.new_stream(folder / name, table.schema) as writer:
            writer.write_table(table)
    state = {"_data_files": [{"filename": "data-00000-of-00001.arrow"}], "_split": None}
    (folder / "state.json").write_text(json.dumps(state, indent=2))
    (folder / "dataset_info.json").write_text('{\n  "citation": ""\n}')
    (project.raw / "dataset_dict.json").write_text('{"splits": ["train"]}')
    assert list(taken(project, files="raw")) == ["data-00000-of-00001.arrow"]
    assert list(taken(project, files="raw/*/*.arrow")) == ["data-00000-of-00001.arrow"]
    shutil.copytree(folder, project.raw / "test")
    project.write("train/stray.jsonl", ["text"])
    project.configure(corpus={"files": "raw"})
    (raw, *_) = project.build().finished
    splits, skipped = raw.step.warnings(raw)
    assert ("test/data-00000" in splits, skipped.endswith("stray.jsonl")) == (True, True)
    assert [task.partition for task in raw.tasks] == ["train/data-00000-of-00001.arrow"]
    (folder / "data-00000-of-00001.arrow").unlink()
    assert "data-00000-of-00001.arrow, which is missing" in taken(project, files="raw")


def test_a_dataset_of_documents_is_another_projects_corpus(project, tmp_path):
    for count, validation in ((10, 0), (40, 0.2)):
        project.fill(count=count)
        project.configure(dataset={"format": "documents", "validation": validation})
        project.build()
    other = Project(tmp_path / "other", project.tokenizer, project.pool)
    other.texts = {"all": [record["text"] for record in shards.records(project.dataset)]}
    for folder in (project.dataset, project.dataset / project.info()["build"]):
        other.configure(corpus={"files": str(folder)})
        assert (other.build().failed, other.published()) == ([], other.expected())
    other.configure(corpus={"files": f"{project.dataset}/**/shard-*.jsonl"})
    assert "matches several builds" in other.build().failed[0].reason


def test_a_fraction_of_the_files_is_seeded_nested_and_all_that_is_tokenized(project):
    for number in range(20):
        project.write(f"{number}.jsonl", [str(number)])
    few = set(taken(project, files="raw", file_fraction="20%"))
    assert len(few) == len(list(project.out.glob("cache/tokens/*.tokens"))) == 4
    assert few < set(taken(project, files="raw", file_fraction=0.5))
    assert few != set(taken(project, files="raw", file_fraction=0.2, seed=1))


def test_exclude_leaves_out_a_presets_files(project, copies):
    root = str(copies / "starcoderdata")
    records = taken(project, preset="starcoder", root=root, exclude=["git*", "jupyter*"])
    assert sorted(records) == ["digital-command-language", "python"]
