"""With `dedup: exact`, a copy that is not used never displaces one that is."""

import pytest

from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.project import jsonl

A = [f"text {n:03}" for n in range(100)]
B = [f"text {n:03}" for n in range(50, 150)]


def taken(project, sources, **dataset):
    for name, texts in (("a", A), ("b", B)):
        project.put(f"../{name}.jsonl", jsonl({"text": text} for text in texts))
    chosen = {"sources": sources, "dedup": "exact", "format": "documents", **dataset}
    project.configure(corpora={name: {"files": f"{name}.jsonl"} for name in "ab"}, dataset=chosen)
    assert [task.reason for task in project.build().failed] == []
    records = shards.records(project.dataset)
    assert len({record["text"] for record in records}) == len(records)
    return {name: sorted(r["text"] for r in records if r["corpus"] == name) for name in "ab"}


def test_a_source_of_weight_0_takes_nothing_from_another(project):
    assert taken(project, {"a": 0, "b": 1}) == {"a": [], "b": B}


def test_a_source_that_is_hardly_used_does_not_leave_another_short(project):
    found = taken(project, {"a": 1, "b": 10}, keep={"documents": 110})
    assert found["b"] == B
    assert len(found["a"]) == 10


@pytest.mark.parametrize("sources", [["a", "b"], {"a": 2, "b": 1}])
def test_otherwise_the_first_source_keeps_the_text(project, sources):
    assert taken(project, sources, keep={"documents": 150}) == {"a": A, "b": B[50:]}
