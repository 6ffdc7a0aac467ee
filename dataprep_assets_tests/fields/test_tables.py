import subprocess
import sys
from pathlib import Path

import pytest

from dataprep_assets.tables import documents
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl

RECORDS = [{"id": f"d{n}", "text": "word " * (n + 1), "meta": {"score": n % 4}} for n in range(30)]


@pytest.fixture
def built(project):
    project.put("a.jsonl", jsonl([{"text": ""}, *RECORDS[:20]]))
    project.put("sub/b.jsonl", jsonl([*RECORDS[20:], {"text": RECORDS[3]["text"]}]))
    assert project.build().failed == []
    return project


def test_there_is_a_row_for_each_document(built):
    table = documents(built.folder, "web")
    assert list(table) == ["file", "line", "id", "tokens", "dropped_by", "reason"]
    assert list(table["file"]) == ["a.jsonl"] * 20 + ["sub/b.jsonl"] * 11
    assert list(table["line"]) == [*range(2, 22), *range(1, 12)]
    assert list(table["id"].fillna("none")) == [*(r["id"] for r in RECORDS), "none"]
    assert list(table["tokens"][:30]) == [len(built.ids(r["text"])) for r in RECORDS]
    assert table["dropped_by"].isna().all()


def test_left_out_is_null_for_exactly_the_documents_in_the_shards(built):
    rules = {"where": "coalesce(meta.score, 1) > 0", "dedup": "exact", "keep": {"documents": 9}}
    built.configure(dataset={"format": "documents", **rules})
    built.build()
    table = documents(built.folder, "web", "pretrain")
    kept = table[table["left_out"].isna()]
    assert set(kept["id"]) == {record["id"] for record in shards.records(built.dataset)}
    assert table["left_out"].value_counts().to_dict() == {
        "where": 8,
        "duplicate": 1,
        "not_selected": 13,
    }


def test_a_dataset_that_takes_everything_leaves_nothing_out(built):
    assert documents(built.folder, "web", "pretrain")["left_out"].isna().all()


@pytest.mark.parametrize("is_cached", [False, True])
@pytest.mark.parametrize("files", ["sub/b.jsonl", ["sub/*"], "*/raw/sub/b.jsonl"])
def test_some_files_can_be_taken_with_their_fields(built, files, is_cached):
    built.configure(dataset={"where": "meta.score > 0" if is_cached else None})
    built.build()
    table = documents(built.folder, "web", files=files, fields="meta.score")
    assert list(table["meta.score"].fillna(-1)) == [*(n % 4 for n in range(20, 30)), -1]


def test_a_bundles_documents_are_named_by_their_files(project):
    for name in ("a.py", "lib/b.py", "lib/c.py"):
        project.put(name, b"print()\n" * 20)
    project.configure({"read_as": "text"})
    project.build()
    table = documents(project.folder, "web", files="lib/*")
    assert table[["file", "line"]].to_numpy().tolist() == [["lib/b.py", 1], ["lib/c.py", 1]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"corpus": "wbe"}, 'Did you mean "web"'),
        ({"corpus": "web", "dataset": "other"}, 'no dataset "other"'),
        ({"corpus": "web", "files": "c.jsonl"}, "matches no file"),
        ({"corpus": "web", "fields": "score"}, r"fields found are: .*meta\.score"),
    ],
)
def test_a_wrong_argument_is_a_value_error(built, arguments, message):
    with pytest.raises(ValueError, match=message):
        documents(built.folder, **arguments)


def test_a_file_that_is_not_built_yet_is_an_error(built):
    built.put("c.jsonl", jsonl(RECORDS))
    with pytest.raises(ValueError, match="Run `dataprep build web/tokens`"):
        documents(built.folder, "web")


@pytest.mark.slow
def test_the_examples_threshold_keeps_the_share_that_it_says(built, tmp_path):
    script = Path(__file__).parents[2] / "examples" / "threshold.py"
    plot = tmp_path / "plot.png"
    arguments = [built.folder, "web", "meta.score", "--keep", "0.4", "--plot", plot]
    printed = subprocess.check_output([sys.executable, script, *arguments], text=True)
    # The scores 2 and 3 have 14 of the 30 documents, and 3 alone has under 40% of the tokens.
    assert printed.splitlines()[-1] == "where: meta.score >= 2"
    assert plot.read_bytes().startswith(b"\x89PNG")


def test_a_signal_can_be_asked_for_as_a_field(built):
    built.configure(corpus={"clean": {"pii": True}})
    built.build()
    table = documents(built.folder, "web", fields=["characters", "tokens"])
    assert list(table["characters"][:30]) == [len(record["text"]) for record in RECORDS]


def test_a_missing_value_rounds_no_long_number(project):
    project.put("a.jsonl", jsonl([{"text": "a", "n": 2**53 + 1}, {"text": "b"}]))
    project.build("web")
    assert int(documents(project.folder, "web", fields="n")["n"][0]) == 2**53 + 1
