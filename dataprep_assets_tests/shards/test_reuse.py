"""The note on two datasets that take the same documents, and leave others unused."""

import pytest

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import documents

BUDGET = {"keep": {"documents": 30}}
NOTE = "take the same"


def texts(folder):
    return {record["text"] for record in shards.records(folder)}


def said(call, *command):
    status, message, _ = call(*command)
    assert status == 0, message
    return " ".join(message.split())


@pytest.fixture
def scored(project):
    """100 different texts, with the scores 0 to 9."""
    own = [f"{number} {text}" for number, text in enumerate(documents(100))]
    records = [{"text": text, "score": number % 10} for number, text in enumerate(own)]
    project.put("a.jsonl", jsonl(records[:40]))
    project.put("b.jsonl", jsonl(records[40:]))
    project.configure(dataset={"format": "documents"})
    return project


@pytest.mark.parametrize("order", [("pretrain", "anneal"), ("anneal", "pretrain")])
def test_it_counts_the_shared_documents_once_and_after_cures_it(scored, call, order):
    scored.configure(dataset=BUDGET)
    anneal = scored.add_dataset("anneal", format="documents", seed=1, **BUDGET)
    assert NOTE not in said(call, "build", order[0])
    built = said(call, "build", order[1])
    count = len(texts(anneal) & texts(scored.dataset))
    note = (
        f"note: pretrain and anneal take the same {count} documents of web, and leave others "
        "unused. If one model trains on both, give anneal after: pretrain"
    )
    assert built.count(note) == 1
    call("gc", "--keep", "1")
    for table in scored.out.glob("datasets/*/*/verdicts.parquet"):
        table.write_bytes(bytes(table.stat().st_size))
    assert said(call, "status").count(note) == 1
    scored.add_dataset("anneal", format="documents", after="pretrain", **BUDGET)
    assert NOTE not in said(call, "build", "anneal")
    assert not texts(anneal) & texts(scored.dataset)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({}, {"format": "megatron"}),
        ({"keep": {"documents": 100}}, {"keep": {"fraction": 1.0}}),
        ({}, BUDGET),
        ({"validation": 0.2}, BUDGET),
        ({"where": "score > 4"}, {"where": "score > 4", **BUDGET}),
        ({"where": "score > 4", **BUDGET}, {"where": "score <= 4", **BUDGET}),
    ],
)
def test_there_is_none_if_after_could_not_help(scored, call, first, second):
    scored.configure(dataset=first)
    scored.add_dataset("anneal", **second)
    assert NOTE not in said(call, "build")


def test_after_goes_to_the_dataset_whose_budget_can_take_other_documents(scored, call):
    halves = {"low": {"where": "score < 5"}, "high": {"where": "score >= 5"}}
    scored.configure(
        groups={name: ["web"] for name in halves}, dataset={"sources": halves} | BUDGET
    )
    best = scored.add_dataset("best", format="documents", where="score > 6")
    built = said(call, "build")
    assert f"the same {len(texts(best) & texts(scored.dataset))} documents of web" in built
    assert "give pretrain after: best" in built


@pytest.mark.slow
def test_files_that_span_the_tables_row_groups_are_counted(project, call):
    for name, numbers in (("a", range(100_000)), ("b", range(100_000, 140_000))):
        project.write(f"{name}.jsonl", list(map(str, numbers)))
    budget = {"format": "documents", "keep": {"documents": 20_000}}
    project.configure(dataset=budget | {"sequences_per_shard": 10_000})
    anneal = project.add_dataset("anneal", seed=1, **budget)
    built = said(call, "build")
    assert f"the same {len(texts(anneal) & texts(project.dataset)):,} documents" in built


def test_many_pairs_get_one_note_that_keeps_what_after_names(scored, call):
    scored.configure(dataset=BUDGET)
    for name in "abc":
        scored.add_dataset(name, after="pretrain", **BUDGET)
    built = said(call, "build")
    assert built.count(NOTE) == 1
    assert "a and b take the same 30 documents" in built
    assert "2 other pairs" in built
    assert "give b after: [pretrain, a]" in built
    assert NOTE not in said(call, "status", "pretrain")
