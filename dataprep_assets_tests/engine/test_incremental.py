import gzip
import os
import shutil

from dataprep_assets.engine.model.step import State
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import Project, names
from dataprep_assets_tests.support.texts import documents

DATASET = ["pretrain/mixture", "pretrain/shards"]


def test_only_a_changed_file_is_tokenized_again(project):
    project.fill("abc")
    assert len(project.build().built) == 11
    assert project.build().built == []
    project.write("b.jsonl", documents(20, seed=9))
    assert names(project.build().built) == [*DATASET, "web/raw b.jsonl", "web/tokens b.jsonl"]
    assert project.published() == project.expected()


def test_an_edit_that_keeps_size_and_mtime_is_seen(project):
    project.fill()
    project.build()
    path = project.raw / "a.jsonl"
    before = path.stat()
    project.texts["a.jsonl"][0] = "X" + project.texts["a.jsonl"][0][1:]
    path.write_bytes(path.read_bytes().replace(b"0.0:", b"X.0:", 1))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert "web/tokens a.jsonl" in names(project.build().built)
    assert project.published() == project.expected()


def test_a_touched_file_causes_no_work(project):
    project.fill()
    project.build()
    (project.raw / "a.jsonl").touch()
    assert project.build().built == []
    (project.raw / "b.jsonl").touch()
    assert {item.state for item in project.survey()} == {State.CURRENT}


def test_a_renamed_file_keeps_its_tokens(project):
    project.fill()
    project.build()
    project.write("z.jsonl", project.texts["a.jsonl"])
    project.delete("a.jsonl")
    assert names(project.build().built) == [*DATASET, "web/raw z.jsonl"]
    assert project.published() == project.expected()


def test_changing_back_publishes_the_earlier_build_again(project):
    project.fill()
    project.build()
    first = shards.published_bytes(project.dataset)
    project.write("a.jsonl", documents(20, seed=9))
    project.build()
    assert shards.published_bytes(project.dataset) != first
    project.fill("a")
    assert names(project.build().built) == ["pretrain/shards", "web/raw a.jsonl"]
    assert shards.published_bytes(project.dataset) == first


def test_each_setting_redoes_only_what_depends_on_it(project):
    project.fill("a")
    project.build()
    project.configure(dataset={"seq_len": 15})
    assert names(project.build().built) == ["pretrain/shards"]
    project.configure(corpus={"max_rejected": 0.5}, compute={"workers": 1}, schedule="0 2 * * *")
    assert project.build().built == []
    project.configure(corpus={"text": ["title", "text"]})
    assert names(project.build().built) == [*DATASET, "web/tokens a.jsonl"]
    file = project.folder / "tokenizer.json"
    file.write_text(file.read_text() + "\n")
    assert project.build().built == []
    file.write_text(file.read_text().replace("<|padding|>", "<pad>"))
    assert names(project.build().built) == [*DATASET, "web/tokens a.jsonl"]


def test_names_and_partitions_limit_the_work(project):
    project.fill()
    built = project.build("web/tokens", partitions={"b.jsonl"}).built
    assert names(built) == ["web/raw b.jsonl", "web/tokens b.jsonl"]
    assert names(project.build("web").built) == ["web/raw a.jsonl", "web/tokens a.jsonl"]
    assert names(project.build("pretrain").built) == DATASET


def test_a_project_can_be_moved(project, tmp_path):
    project.fill()
    project.build()
    project.folder = project.folder.rename(tmp_path / "elsewhere")
    assert project.build().built == []


def test_a_build_is_the_same_in_another_place_and_order_of_arrival(project, tmp_path):
    project.fill("abc")
    project.build()
    other = Project(tmp_path / "other", project.tokenizer, project.pool)
    for name in ("c.jsonl", "a.jsonl", "b.jsonl"):
        other.write(name, project.texts[name])
        other.build()
    assert shards.published_bytes(other.dataset) == shards.published_bytes(project.dataset)


def test_compressing_a_file_leaves_the_shards_as_they_were(project):
    project.fill()
    project.build()
    before = [path.read_bytes() for path in shards.shard_paths(project.dataset)]
    project.put("a.jsonl.gz", gzip.compress((project.raw / "a.jsonl").read_bytes()))
    project.delete("a.jsonl")
    project.build()
    assert [path.read_bytes() for path in shards.shard_paths(project.dataset)] == before


def test_deleted_output_is_made_again(project):
    project.fill()
    project.build()
    before = shards.published_bytes(project.dataset)
    shards.shard_paths(project.dataset)[1].unlink()
    assert names(project.build().built) == ["pretrain/shards"]
    shutil.rmtree(project.out / "cache")
    project.build()
    assert shards.published_bytes(project.dataset) == before


def test_sources_are_counted_apart(project):
    project.fill("a")
    project.write("../code/x.jsonl", ["", *documents(5, seed=3)])
    project.settings["corpora"]["code"] = {"files": "code"}
    project.configure(dataset={"sources": ["code", "web"]})
    project.build()
    assert project.published() == project.expected()
    code, web = (
        sum(len(project.ids(t)) for t in texts if t) for _, texts in sorted(project.texts.items())
    )
    assert project.info()["sources"] == {
        "code": {"documents": 5, "tokens": code},
        "web": {"documents": 20, "tokens": web},
    }
    accounts = {"records": 26, "rejected": 0, "empty": 1, "documents": 25, "tokens": code + web}
    assert project.info()["accounts"] == accounts
