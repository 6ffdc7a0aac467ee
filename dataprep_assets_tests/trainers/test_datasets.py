"""Hugging Face's `datasets`, with the call that a build prints."""

import json

import datasets
import pytest

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.handover import lines_for
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.segments import segmented, texts
from dataprep_assets_tests.support.texts import documents


@pytest.fixture
def load(call, tmp_path, monkeypatch):
    monkeypatch.setattr(datasets.config, "HF_DATASETS_CACHE", tmp_path / "datasets")
    monkeypatch.setattr(datasets.config, "HF_UPDATE_DOWNLOAD_COUNTS", False)
    return lambda: eval(*lines_for(call("build")[1], "Hugging Face's datasets"), vars(datasets))


@pytest.mark.parametrize("format", ["json", "txt", "json.gz", "npy"])
def test_both_splits_have_the_current_builds_sequences(project, load, format):
    project.fill()
    project.configure(dataset={"format": format, "validation": 0.2})
    project.build()
    project.fill("abc")
    loaded, parse = load(), json.loads if format == "txt" else list
    assert list(map(parse, loaded["train"][format])) == shards.sequences(project.dataset)
    held_out = shards.sequences(project.dataset / "validation")
    assert list(map(parse, loaded["validation"][format])) == held_out


def test_a_build_in_segments_has_the_current_builds_sequences(project, load):
    segmented(project, 20).build()
    project.write("0.jsonl", texts(99))
    assert list(load()["train"]["json"]) == shards.sequences(project.dataset)


def test_documents_load_though_only_some_have_an_id(project, load):
    project.write("a.jsonl", documents(60))
    project.put("b.jsonl", jsonl([{"id": 7, "text": "with an id"}]))
    project.configure(dataset={"format": "documents", "sequences_per_shard": 2})
    rows = load()["train"].to_list()
    assert rows == [{"id": None} | record for record in shards.records(project.dataset)]


def test_carried_fields_load_though_the_first_shards_lack_them(project, load):
    project.write("a.jsonl", documents(60))
    extra = {"score": 1.5, "meta": {"tags": ["a"]}}
    project.put("b.jsonl", jsonl([{"text": "with fields", **extra}, {"text": "b", "score": 2}]))
    fields = ["score", "meta.tags"]
    project.configure(dataset={"format": "documents", "sequences_per_shard": 2, "fields": fields})
    rows = {row["text"]: row for row in load()["train"].to_list()}
    assert rows["with fields"].items() >= extra.items()
    assert rows["b"]["score"] == 2
