"""Mixtures as they are published, against the reference tokenizer's documents."""

import json
from collections import Counter

import pytest

from dataprep_assets.engine.maintain.garbage import collect
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import names
from dataprep_assets_tests.support.texts import documents


@pytest.fixture
def two(project):
    """`web` has 120 documents in two files, and `code` has 30."""
    project.fill("ab", count=60)
    project.write("../code/x.jsonl", documents(30, seed=7))
    project.settings["corpora"]["code"] = {"files": "code"}
    project.configure(dataset={"sources": ["web", "code"], "format": "documents"})
    return project


def built(project, folder="", **dataset):
    project.configure(dataset=dataset)
    assert project.build().failed == []
    return shards.records(project.dataset / folder)


def texts(records):
    return Counter(record["text"] for record in records)


def test_document_budgets_are_exact_nested_and_tokenize_nothing_again(two):
    before = texts(built(two, sources={"web": 1, "code": 1}, keep={"documents": 10}, max_epochs=3))
    for budget in (30, 60, 150):
        two.configure(dataset={"keep": {"documents": budget}})
        assert names(two.build().built) == ["pretrain/mixture", "pretrain/shards"]
        records = shards.records(two.dataset)
        assert Counter(r["source"] for r in records) == {"web": budget / 2, "code": budget / 2}
        assert before <= (before := texts(records))
    assert Counter(before[text] for text in two.texts["../code/x.jsonl"]) == {2: 15, 3: 15}
    assert texts(built(two, seed=1)) != before


def test_documents_are_shuffled_and_say_where_they_are_from(two):
    records = built(two, sequences_per_shard=50)
    assert [entry["num_sequences"] for entry in shards.manifest(two.dataset)] == [50, 50, 50]
    for record in records:
        name = {"web": "", "code": "../code/"}[record["source"]] + record["file"]
        assert two.texts[name][record["line"] - 1] == record["text"]
    for start in (0, 50, 100):
        assert len({record["file"] for record in records[start : start + 50]}) == 3


@pytest.mark.parametrize("budget", [900, 30_000])
def test_token_shards_hold_the_selected_documents_to_within_one_a_source(two, budget):
    settings = {"sources": {"web": 2, "code": 1}, "keep": {"tokens": budget}, "max_epochs": 9}
    records = built(two, **settings)
    two.configure(dataset={"format": "npy", "seq_len": 40_000, "last_sequence": "pad"})
    two.build()
    (sequence,) = shards.sequences(two.dataset)
    end = two.ids("")[0]
    ends = [at + 1 for at, token in enumerate(sequence) if token == end]
    found = [sequence[start:stop] for start, stop in zip([0, *ends], ends, strict=False)]
    assert sorted(found) == sorted(two.ids(record["text"]) for record in records)
    for name, share in (("web", budget * 2 // 3), ("code", budget // 3)):
        sizes = [len(two.ids(r["text"])) for r in records if r["source"] == name]
        assert two.info()["sources"][name] == {"documents": len(sizes), "tokens": sum(sizes)}
        assert share <= sum(sizes) < share + max(sizes)


def test_selection_is_uniform_over_files_lines_and_copies_of_a_file(project):
    for name in "ab":
        project.write(f"{name}.jsonl", ["x" * (1 + line // 10) for line in range(2000)])
    records = built(project, format="documents", keep={"fraction": 0.25})
    cells = Counter((record["file"], (record["line"] - 1) // 400) for record in records)
    # The 99.9th percentile of chi-squared with 9 degrees of freedom is 27.9.
    assert sum((count - 100) ** 2 / 75 for count in cells.values()) < 27.9
    assert len(cells) == 10
    both = sum(count == 2 for count in Counter(record["line"] for record in records).values())
    assert 90 < both < 160


def test_a_group_is_one_source(two):
    two.configure(groups={"inner": ["code"], "both": ["web", "inner"]})
    records = built(two, sources="both", keep={"documents": 75})
    assert two.info()["sources"]["both"]["documents"] == len(records) == 75
    assert {record["corpus"] for record in records} == {"web", "code"}
    assert {step.entry for step in two.graph().named(["inner"])} == {"code"}


def test_a_document_never_changes_sides(two):
    held = texts(built(two, "validation", validation=0.2))
    assert 15 < len(held) < 45
    assert held + texts(built(two)) == Counter(t for some in two.texts.values() for t in some)
    two.write("c.jsonl", [*documents(40, seed=9), *two.texts["a.jsonl"]])
    grown = texts(built(two, "validation", seed=5, keep={"documents": 100}))
    assert {text for text in grown if not text.startswith("9.")} == set(held)
    assert all(grown[text] == 2 for text in two.texts["a.jsonl"] if text in held)
    assert not grown & texts(built(two))
    left_out = two.info()["mixture"]["web"]["left_out"]
    assert (
        sum(one["documents"] for one in left_out.values())
        == 220 - (two.info()["sources"]["web"]["documents"])
    )
    built(two, validation=0)
    assert not (two.dataset / "validation/manifest.jsonl").exists()
    collect(two.graph(), keep=1, dry_run=False)
    assert not list(two.dataset.glob("validation/*/*"))


@pytest.mark.parametrize(
    ("dataset", "reason"),
    [
        ({"keep": {"documents": 151}}, "1 documents short"),
        ({"validation": 1e-9}, "none of the 150 documents falls to it"),
        ({"validation": 0.02, "format": "json", "seq_len": 4000}, "the validation set has"),
    ],
)
def test_a_mixture_that_cannot_be_made_writes_no_shard(two, dataset, reason):
    two.configure(dataset=dataset)
    (failure,) = two.build().failed
    assert reason in failure.reason
    assert not two.dataset.exists()


def test_a_damaged_table_of_documents_is_never_selected_from(two):
    expected = built(two, keep={"documents": 50})
    built(two, keep={"documents": 60})
    file = next(two.out.glob("cache/tokens/*.tokens"))
    data = bytearray(file.read_bytes())
    data[-200] ^= 1
    file.write_bytes(data)
    two.configure(dataset={"keep": {"documents": 50}, "max_epochs": 2})
    assert len(two.build().mended) == 1
    assert built(two) == expected


def test_a_dry_run_shows_the_mixture_and_its_shortfall_and_tokenizes_nothing(two, call):
    two.configure(dataset={"sources": {"web": 3, "code": 1}, "keep": {"documents": 100}})
    status, messages, found = call("build", "--dry-run")
    code = found["mixtures"]["pretrain"]["code"]
    tokens = sum(len(two.ids(text)) for text in two.texts["../code/x.jsonl"])
    assert (status, code["available"]) == (0, {"documents": 30, "tokens": tokens})
    assert (code["selected"]["documents"], code["share"]) == (25, 0.25)
    assert "25.0%" in messages
    two.configure(dataset={"keep": {"documents": 140}})
    status, messages, found = call("build", "--dry-run")
    assert (status, "code is 5 documents short" in json.dumps(found["failed"])) == (1, True)
    two.configure(dataset={"keep": None, "validation": 1e-6})
    assert "validation set has no documents" in call("build", "--dry-run")[1]
    two.configure(corpus={"text": "body"})
    status, messages, _ = call("build", "--dry-run")
    assert (status, 'line 1: no "body" field' in messages) == (1, True)
    assert not (two.out / "cache/tokens").exists()


def test_dedup_keeps_the_first_copy_comes_before_the_budget_and_tokenizes_nothing(two):
    web, code = two.texts["a.jsonl"], two.texts["../code/x.jsonl"]
    two.write("b.jsonl", [web[0], code[0], "twice", "twice", web[0] + " "])
    two.build()
    two.configure(dataset={"sources": ["code", "web"], "dedup": "exact", "keep": {"fraction": 1}})
    assert names(two.build().built) == ["pretrain/mixture", "pretrain/shards"]
    records = shards.records(two.dataset)
    assert texts(records) == Counter([*web, *code, "twice", web[0] + " "])
    assert sorted(r["line"] for r in records if r["file"] == "b.jsonl") == [3, 5]
    tokens = sum(len(two.ids(text)) for text in (web[0], code[0], "twice"))
    assert two.info()["mixture"]["web"]["left_out"]["duplicate"] == {
        "documents": 3,
        "tokens": tokens,
    }
    records = built(two, sources={"code": None, "web": {"priority": True}})
    assert sorted(r["line"] for r in records if r["file"] == "b.jsonl") == [2, 3, 5]
