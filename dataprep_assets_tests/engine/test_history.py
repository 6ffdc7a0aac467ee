import pytest

from dataprep_assets_tests.support.project import jsonl
from dataprep_assets_tests.support.texts import documents


def reasons(project):
    return {task.label: task.reason for task in project.survey() if not task.current}


@pytest.fixture
def built(project):
    project.fill()
    project.build()
    return project


@pytest.mark.parametrize(
    ("change", "task", "reason"),
    [
        ({"dataset": {"seq_len": 63}}, "pretrain/shards", "seq_len changed from 31 to 63"),
        ({"dataset": {"max_epochs": 2}}, "pretrain/mixture", "max_epochs changed from 1 to 2"),
        (
            {"dataset": {"keep": {"tokens": 500}, "format": "npy"}},
            "pretrain/shards",
            "format changed from json to npy; waits for pretrain/mixture: "
            "keep changed from none to {tokens: 500}",
        ),
        (
            {"corpus": {"text": ["title", "text"]}},
            "web/tokens a.jsonl",
            "text changed from text or content to title + text",
        ),
        (
            {"corpus": {"separator": " "}},
            "pretrain/mixture",
            'waits for web/tokens: separator changed from "\\n\\n" to " "',
        ),
    ],
)
def test_a_changed_setting_is_named_with_both_values(built, change, task, reason):
    built.configure(**change)
    assert reasons(built)[task] == reason


def test_a_changed_file_is_named_all_the_way_down(built):
    built.write("b.jsonl", documents(5))
    found = reasons(built)
    assert found["web/tokens b.jsonl"] == "waits for web/raw: the file changed"
    assert found["pretrain/shards"] == "waits for pretrain/mixture: b.jsonl changed"


def test_a_change_is_still_known_after_the_steps_upstream_are_built(built):
    built.write("b.jsonl", documents(5))
    built.write("c.jsonl", documents(6))
    built.delete("a.jsonl")
    built.build("web/raw")
    assert reasons(built)["web/tokens b.jsonl"] == "the file changed"
    assert reasons(built)["web/tokens c.jsonl"] == "the file is new"
    built.build("web")
    assert reasons(built)["pretrain/mixture"] == (
        "web/tokens a.jsonl is gone, web/tokens b.jsonl changed, web/tokens c.jsonl is new"
    )


def test_a_setting_that_is_changed_back_is_compared_with_the_latest_build(built):
    built.configure(dataset={"seq_len": 63})
    built.build()
    built.configure(dataset={"seq_len": 31})
    assert reasons(built) == {"pretrain/shards": "seq_len changed from 63 to 31"}


def test_an_edited_evaluation_file_is_named(built):
    built.put("../evals.jsonl", jsonl([{"text": "word " * 9}]))
    built.configure(dataset={"decontaminate": "evals.jsonl"})
    built.build()
    built.put("../evals.jsonl", jsonl([{"text": "other " * 9}]))
    assert reasons(built)["pretrain/evaluations"] == "decontaminate.1.files.evals.jsonl changed"


def test_another_order_of_sources_is_named(built):
    built.settings["corpora"]["more"] = {"files": "raw"}
    built.configure(dataset={"sources": ["web", "more"]})
    built.build()
    built.configure(dataset={"sources": ["more", "web"]})
    assert reasons(built)["pretrain/mixture"] == "the order of its inputs changed"


def test_a_damaged_history_makes_nothing_stale(built):
    for file in (built.out / "cache/history").rglob("*.json"):
        file.write_text("{")
    assert built.build().built == []


@pytest.mark.parametrize(
    ("there", "back", "reason"),
    [
        (
            {"dataset": {"validation": 0.2}},
            {"dataset": {"validation": 0}},
            "validation changed from 0.2 to 0",
        ),
        (
            {"corpus": {"separator": " "}},
            {"corpus": {"separator": "\n\n"}},
            'separator changed from " " to "\\n\\n"',
        ),
    ],
)
def test_going_back_to_cached_results_names_the_setting(built, there, back, reason):
    built.configure(**there)
    built.build()
    built.configure(**back)
    assert reasons(built) == {"pretrain/shards": reason}
