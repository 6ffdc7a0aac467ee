"""A build's id follows its shards. Its description follows the project."""

import json
from functools import partial

import pytest

from dataprep_assets.shards.builds.build import Build
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl, names


def shard_times(project):
    return {file: file.stat().st_mtime_ns for file in project.out.rglob("shard-*")}


def card(project):
    return (project.dataset / project.info()["build"] / "report.html").read_text()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({}, {"max_epochs": 2}),
        ({}, {"dedup": "exact"}),
        ({}, {"keep": {"fraction": 1}}),
        ({}, {"decontaminate": "evals.jsonl"}),
        ({"decontaminate": "evals.jsonl"}, {"decontaminate": []}),
        ({"packing": "best_fit"}, {"last_sequence": "pad"}),
        ({"format": "documents"}, {"seq_len": 7}),
        ({"sequences_per_shard": 5000}, {"sequences_per_shard": 6000}),
    ],
)
def test_a_change_that_cannot_alter_the_shards_writes_none(project, before, after):
    project.fill()
    project.put("../evals.jsonl", jsonl([{"text": "unmatched " * 9}]))
    project.configure(dataset=before)
    project.build()
    written = shard_times(project)
    project.configure(dataset=after)
    assert project.build().failed == []
    assert shard_times(project) == written
    assert project.build().built == []


def test_a_build_that_is_described_again_equals_a_new_one(project):
    project.fill()
    project.put("../evals.jsonl", jsonl([{"text": "unmatched " * 9}]))
    project.build()
    new = shards.published_bytes(project.dataset)
    project.configure(dataset={"max_epochs": 2, "decontaminate": "evals.jsonl"})
    project.build()
    assert "max_epochs" in card(project)
    project.configure(dataset={"max_epochs": 1, "decontaminate": []})
    assert names(project.build().built) == ["pretrain/shards"]
    assert shards.published_bytes(project.dataset) == new


def test_a_renamed_file_gets_its_new_name_in_the_same_build(project):
    project.fill()
    project.build()
    written = shard_times(project)
    (project.raw / "b.jsonl").rename(project.raw / "c.jsonl")
    project.build()
    listed = json.loads((project.dataset / project.info()["build"] / "files.json").read_text())
    assert [file["key"] for file in listed["files"]] == ["a.jsonl", "c.jsonl"]
    assert shard_times(project) == written


@pytest.mark.parametrize("format", ["json", "documents"])
def test_a_file_without_documents_writes_no_shard(project, format):
    project.fill()
    project.configure(dataset={"format": format})
    project.build()
    written = shard_times(project)
    project.write("0.jsonl", [""])
    assert project.build().failed == []
    assert shard_times(project) == written


@pytest.mark.parametrize("packing", ["concatenate", "best_fit"])
def test_a_build_is_traced_whenever_its_new_description_is_interrupted(
    project, call, monkeypatch, packing
):
    def traced():
        return [
            call("trace", "pretrain", *what)[2] for what in (["0"], ["--document", "b.jsonl:3"])
        ]

    project.write("0.jsonl", [""])
    project.fill()
    project.configure(dataset={"packing": packing})
    project.build()
    before, written = traced(), shard_times(project)
    for change in (
        partial(project.write, "1.jsonl", [""]),
        partial(project.delete, "0.jsonl"),
        partial(project.delete, "1.jsonl"),
    ):
        change()
        with monkeypatch.context() as patch:
            patch.setattr(Build, "finish", None)
            assert names(project.build().failed) == ["pretrain/shards"]
        assert traced() == before
        assert project.build().failed == []
        assert traced() == before
    assert shard_times(project) == written


def test_a_renamed_file_gives_new_documents_since_they_name_it(project):
    project.fill("a")
    project.configure(dataset={"format": "documents"})
    project.build()
    (project.raw / "a.jsonl").rename(project.raw / "c.jsonl")
    project.build()
    assert {record["file"] for record in shards.records(project.dataset)} == {"c.jsonl"}


def test_every_setting_that_alters_the_shards_gives_another_build(project):
    project.fill()
    changes = [{}, {"seed": 1}, {"seq_len": 30}, {"sequences_per_shard": 19}, {"format": "txt"}]
    changes += [{"last_sequence": "pad"}, {"packing": "best_fit"}, {"keep": {"documents": 30}}]
    ids = set()
    for change in changes:
        project.configure(dataset=change)
        project.build()
        ids.add(project.info()["build"])
    project.configure(tokenizer={"name": "tokenizer.json", "pad_token": "<|endoftext|>"})
    project.build()
    assert len(ids | {project.info()["build"]}) == len(changes) + 1


def test_two_datasets_with_the_same_shards_both_stay_current(project):
    project.fill()
    project.settings["datasets"]["twin"] = project.settings["datasets"]["pretrain"] | {
        "max_epochs": 2
    }
    project.configure()
    project.build()
    assert project.build().built == []


def test_two_datasets_with_the_same_shards_and_other_files_are_both_traced(project, call):
    project.fill()
    project.put("../none/0.jsonl", jsonl([{"text": ""}]))
    project.settings["corpora"]["none"] = {"files": "none"}
    datasets = project.settings["datasets"]
    datasets["twin"] = datasets["pretrain"] | {"sources": ["none", "web"]}
    project.configure()
    assert project.build().failed == []
    spans = call("trace", "pretrain", "--document", "b.jsonl:3")[2]
    assert {(span["file"], span["line"]) for span in spans} == {("b.jsonl", 3)}
    assert call("trace", "twin", "--document", "b.jsonl:3")[2] == spans
