"""`dedup: near` in a dataset."""

import pytest

from dataprep_assets import tables
from dataprep_assets.errors import SettingsError
from dataprep_assets_tests.support.cleaning import built, prose, texts_written, written
from dataprep_assets_tests.support.project import names

TEXT = prose(1, 30)
NEAR, OTHER = f"{TEXT} The end.", prose(2, 30)


@pytest.fixture(autouse=True)
def near(project):
    project.configure(dataset={"dedup": "near", "format": "documents"})


def left_out(project, corpus="web", dataset="pretrain"):
    return list(tables.documents(project.folder, corpus, dataset)["left_out"].fillna(""))


def test_the_first_of_a_cluster_stays(project):
    project.write("a.jsonl", [OTHER, NEAR, "a b", "a b", "A b!"])
    project.write("b.jsonl", [TEXT, NEAR, TEXT.upper()])
    built(project)
    assert texts_written(project) == [OTHER, NEAR, "a b", "A b!"]
    assert left_out(project)[3:] == [
        "duplicate",
        "",
        "near_duplicate",
        "duplicate",
        "near_duplicate",
    ]


def test_a_priority_source_keeps_its_copy_as_with_exact_dedup(project):
    project.write("a.jsonl", [TEXT, OTHER])
    project.add_corpus("books", [NEAR])
    project.configure(dataset={"sources": {"web": {}, "books": {"priority": True}}})
    built(project)
    assert texts_written(project) == [NEAR, OTHER]


def test_a_filtered_document_displaces_no_other(project):
    project.write("a.jsonl", [NEAR, TEXT])
    built(project)
    assert texts_written(project) == [NEAR]
    project.configure(dataset={"where": f"tokens < {len(project.ids(NEAR))}"})
    assert names(built(project).built) == ["pretrain/mixture", "pretrain/shards"]
    assert texts_written(project) == [TEXT]


def test_loosening_a_threshold_hashes_nothing(project):
    project.write("a.jsonl", [TEXT, NEAR])
    project.configure(corpus={"clean": {"gopher_quality": {"min_words": 331}}})
    built(project)
    assert texts_written(project) == [NEAR]
    project.configure(corpus={"clean": {"gopher_quality": True}})
    assert names(built(project).built) == ["pretrain/mixture", "pretrain/shards"]
    assert texts_written(project) == [TEXT]


def test_signatures_are_of_the_cleaned_text(project):
    junk = "\n".join(word for word in OTHER.split())
    project.write("a.jsonl", [TEXT, f"{junk}\n{NEAR}"])
    project.configure(corpus={"clean": "c4"})
    built(project)
    assert left_out(project) == ["", "near_duplicate"]


@pytest.mark.slow
def test_a_new_file_hashes_only_itself(project):
    project.write("a.jsonl", [TEXT])
    built(project)
    project.write("0.jsonl", [NEAR])
    assert [n for n in names(built(project).built) if "minhash" in n] == ["web/minhash 0.jsonl"]
    assert texts_written(project) == [NEAR]


def test_datasets_share_signatures_only_with_the_same_settings(project):
    project.write("a.jsonl", [TEXT])
    project.add_dataset("same", dedup={"bands": 14})
    project.add_dataset("other", dedup={"rows": 4})
    found = [name for name in names(built(project).built) if "minhash" in name]
    assert found == ["web/minhash a.jsonl", "web/minhash_5_14_4 a.jsonl"]


def test_no_cluster_spans_the_validation_split(project):
    project.write("a.jsonl", [prose(n, 30) + end for n in range(20) for end in ("", " A.", " B.")])
    project.configure(dataset={"validation": 0.5})
    built(project)
    both = written(project) + written(project, project.dataset / "validation")
    assert sorted(row["line"] for row in both) == list(range(1, 60, 3))


@pytest.mark.parametrize("has_where", [False, True])
def test_a_later_phase_gets_no_near_copy_of_what_was_trained_on(project, has_where):
    project.write("a.jsonl", [TEXT, NEAR, OTHER])
    project.configure(dataset={"where": f"tokens = {len(project.ids(NEAR))}"})
    where = f"tokens != {len(project.ids(NEAR))}" if has_where else None
    later = project.add_dataset(
        "anneal", after="pretrain", dedup="near", format="documents", where=where
    )
    built(project)
    assert texts_written(project, later) == [OTHER]
    assert left_out(project, dataset="anneal") == [
        "near_duplicate",
        "where" if has_where else "used",
        "",
    ]


@pytest.mark.parametrize(
    ("dedup", "problem"),
    [
        ("fuzzy", "dedup: expected none, exact, near"),
        ({"band": 3}, "bands"),
        ({"rows": 0}, "dedup.rows"),
    ],
)
def test_wrong_settings(project, dedup, problem):
    project.configure(dataset={"dedup": dedup})
    with pytest.raises(SettingsError, match=problem):
        project.graph()
