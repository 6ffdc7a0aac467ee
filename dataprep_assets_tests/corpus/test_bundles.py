import json
from pathlib import Path

import pyarrow as pa
import pytest

from dataprep_assets.compute.processes import ProcessPool
from dataprep_assets.corpus.listing import bundles
from dataprep_assets.storage.inputs import Format, InputFile, Listing
from dataprep_assets.storage.locate import locate
from dataprep_assets.storage.location import Stat
from dataprep_assets_tests.entropy.test_scoring import GOLDEN
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import names
from dataprep_assets_tests.support.texts import documents


def runs_of(paths):
    root, stat, kind = locate("/tree"), Stat(10, "", 0), Format("text")
    files = [InputFile(path, root / path, stat, kind) for path in sorted(paths)]
    return {tuple(m.key for m in file.members) for file in bundles.bundled(Listing(files)).files}


def test_a_large_tree_has_few_bundles_that_hold_each_file_once():
    paths = [f"pkg{n % 300}/file{n}.py" for n in range(100_000)]
    runs = runs_of(paths)
    assert 50 < len(runs) < 200
    assert sorted(path for run in runs for path in run) == sorted(paths)


def test_a_new_folder_leaves_nearly_all_bundles_as_they_are():
    paths = [f"pkg{n % 300}/file{n}.py" for n in range(20_000)]
    assert len(runs_of(paths) - runs_of([*paths, *(f"pkg15/new/{n}.py" for n in range(50))])) <= 2


@pytest.fixture
def tree(project, monkeypatch):
    monkeypatch.setattr(bundles, "MIN_FILES", 4)
    texts = filter(None, (text.replace("\r", "").lstrip("\ufeff") for text in documents(40, 3)))
    project.files = {f"pkg{n % 3}/[{n}], é.py": f"# {n}\n{text}" for n, text in enumerate(texts)}
    project.files = {path: text.replace("\0", "") for path, text in project.files.items()}
    for path, text in project.files.items():
        project.put(path, text.encode())
    project.put("pkg0/logo.png", b"\x89PNG\0\0")
    project.configure({"read_as": "text"})
    return project


def test_the_shards_hold_every_file_and_count_the_binary_one(tree):
    assert tree.build().failed == []
    expected = [tree.ids(tree.files[path]) for path in sorted(tree.files)]
    assert tree.published() == shards.cut(expected, 32)
    assert tree.info()["skipped"] == {"binary file": 1}


def test_editing_a_file_redoes_one_bundle(tree):
    before = [name for name in names(tree.build().built) if name.startswith("web/tokens")]
    tree.put(min(tree.files), b"edited")
    after = [name for name in names(tree.build().built) if name.startswith("web/tokens")]
    assert len(before) > 2
    assert len(after) == 1


def test_touching_a_file_redoes_nothing(tree):
    tree.build()
    tree.put(min(tree.files), tree.files[min(tree.files)].encode())
    assert tree.build().built == []


def test_a_large_file_is_a_partition_and_a_renamed_one_has_its_new_id(tree):
    tree.configure(dataset={"format": "documents"})
    old = tree.put("book.txt", b"word " * 300_000)
    assert "web/tokens book.txt" in names(tree.build().built)
    old.rename(tree.raw / "novel.txt")
    tree.build()
    ids = {record["id"] for record in shards.records(tree.dataset)}
    assert ids == {*tree.files, "novel.txt"}


@pytest.mark.parametrize("name", ["{}", "{}:1", "web/{}:1"])
def test_trace_names_the_file(tree, call, name):
    tree.configure(dataset={"last_sequence": "pad"})
    tree.build()
    path = sorted(tree.files)[17]
    spans = call("trace", "pretrain", "--document", name.format(path))[2]
    assert {(span["file"], span["line"], span["id"]) for span in spans} == {(path, 1, path)}
    assert sum(span["end"] - span["start"] for span in spans) == len(tree.ids(tree.files[path]))


def test_a_reject_names_the_file(tree):
    tree.put("pkg1/old.py", "café".encode("latin-1"))
    (failed,) = [task for task in tree.build().failed if task.step.name == "web/tokens"]
    assert "raw/pkg1/old.py:1: byte 0xe9" in failed.reason
    (rejects,) = (tree.out / "cache" / "rejects" / "web" / "tokens").rglob("*.jsonl")
    assert json.loads(rejects.read_text())["file"] == "pkg1/old.py"


def test_evaluation_files_may_be_csv_and_a_match_names_the_file(tree):
    words = "one two three four five six seven eight nine ten"
    tree.put("pkg2/leak.py", f"# {words}".encode())
    tree.put("../quiz.csv", f"question;answer\r\n{words};yes\r\n".encode("utf-8-sig"))
    tree.configure(dataset={"decontaminate": {"files": "quiz.csv", "text": "question"}})
    assert tree.build().failed == []
    (listed,) = tree.dataset.glob("*/contaminated.jsonl")
    row = json.loads(listed.read_text())
    assert (row["file"], row["line"]) == ("pkg2/leak.py", 1)
    assert (row["item"]["file"], row["item"]["line"]) == ("quiz.csv", 2)


def test_the_estimate_counts_a_trees_tokens(tree, call):
    estimate = call("estimate")[2]["web"]
    assert estimate["documents"] == len(tree.files)
    expected = sum(len(tree.ids(text)) for text in tree.files.values())
    assert estimate["tokens"] == pytest.approx(expected, rel=0.02)


def test_entropies_are_named_by_path(project):
    project.put("docs/a.md", b"first")
    project.put("b.md", b"second")
    project.configure({"files": "raw/**/*.md"}, entropies={"web": {"model": str(GOLDEN / "hub")}})
    assert project.build("web/entropies").failed == []
    (file,) = project.out.glob("entropies/**/*.arrow")
    table = pa.ipc.open_file(file).read_all()
    assert table["sample_id"].to_pylist() == ["b.md", "docs/a.md"]
    assert table["text"].to_pylist() == ["second", "first"]


def test_tokenize_reads_lines(project, call):
    project.put("a.txt", b"first line\r\nsecond line\r\n")
    project.put("test.txt", b"left out\n")
    flags = ["--input-files", "raw", "--output-dir", "o", "--tokenizer", "tokenizer.json"]
    assert "Set --read-as to text" in call("tokenize", *flags)[1]
    flags += ["--seq-len", "1", "--read-as", "lines", "--exclude", "test.*"]
    assert call("tokenize", *flags)[0] == 0
    expected = shards.cut(map(project.ids, ["first line", "second line"]), 2)
    assert sorted(shards.sequences(Path("o"))) == expected


@pytest.mark.slow
def test_a_tree_on_s3_redoes_one_bundle_for_an_edited_file(tree, s3):
    s3.pipe({f"bucket/tree/{n}.py": text.encode() for n, text in enumerate(tree.files.values())})
    tree.configure({"files": "s3://bucket/tree"}, {"format": "documents"})
    with ProcessPool(1) as pool:
        tree.build(pool=pool)
        s3.pipe("bucket/tree/7.py", b"edited")
        built = names(tree.build(pool=pool).built)
    assert len([name for name in built if name.startswith("web/tokens")]) == 1
    expected = {f"{n}.py": text for n, text in enumerate(tree.files.values())} | {"7.py": "edited"}
    assert {record["id"]: record["text"] for record in shards.records(tree.dataset)} == expected


def test_the_entropies_command_reads_lines(project, call):
    project.put("a.txt", b"first\r\nsecond\r\n")
    flags = ["--entropy-model-checkpoint-dir", str(GOLDEN / "hub"), "--read-as", "lines"]
    assert call("entropies", "raw/a.txt", "a.arrow", *flags)[0] == 0
    assert pa.ipc.open_file("a.arrow").read_all()["text"].to_pylist() == ["first", "second"]
