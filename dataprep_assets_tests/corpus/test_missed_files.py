import pytest

from dataprep_assets_tests.support.texts import documents

NOTE = "note: web: not read, since no pattern matches: raw/extra.jsonl\n"


@pytest.fixture
def narrow(project):
    project.write("a-1.jsonl", documents(20))
    project.write("extra.jsonl", documents(5))
    project.configure(corpus={"files": "raw/a-*.jsonl"})
    return project


@pytest.mark.parametrize("command", ["status", "build"])
def test_a_data_file_beside_a_pattern_is_named(narrow, call, command):
    for other in ("README.md", ".partial.jsonl", "dataset_info.json", "below/b.jsonl"):
        narrow.put(other, b"{}")
    assert NOTE in call(command)[1]


@pytest.mark.parametrize(
    "change",
    [
        {"corpus": {"files": ["raw/a-*.jsonl", "raw/e*.jsonl"]}},
        {"corpus": {"files": "raw/a-1.jsonl"}},
        {"instruct": {"chat": {"files": "raw/ex*.jsonl"}}},
        {"dataset": {"decontaminate": "raw/extra.jsonl"}},
    ],
)
def test_a_file_that_is_read_or_was_clearly_not_meant_is_not_named(narrow, call, change):
    narrow.configure(**change)
    assert "not read" not in call("status", "web")[1]


def test_the_tokenizer_is_no_data_file(project, call):
    project.put("../a.jsonl", b"{}")
    project.configure(corpus={"files": "*.jsonl"})
    assert "not read" not in call("status")[1]
