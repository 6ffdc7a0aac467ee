"""Conversations under the rules of corpora: where, clean, scorers, repeat and dedup."""

import json

import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets_tests.support.chats import (
    CHATML,
    TOOLS,
    assistant,
    calling,
    dialogue,
    result,
    table_of,
    user,
)
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.fine_tuning import (
    card_of,
    left_out,
    lines_of,
    samples_of,
    sft,
    talk,
)
from dataprep_assets_tests.support.language_model import LANGUAGE_MODEL
from dataprep_assets_tests.support.project import names

RULES = b"""
from dataprep_assets.plugins import Drop

def no_refusals(document):
    answers = [m["content"] for m in document.messages if m["role"] == "assistant"]
    return Drop("refusal") if any("I cannot" in text for text in answers) else document

def redact(document):
    return document.replace(text=document.text.replace("hunter2", "***"))

def both(document):
    return Drop("short") if len(document.text) < 9 else redact(document)

def marks(document):
    return document.text.count("!")
"""


def everything_published(project):
    """All that a trainer or a reader of the card could see, with the ids decoded."""
    tokenizer = project.tokenizer
    files = [*(project.out / "instruct").rglob("*.jsonl")]
    rows = [ids for _, _, ids, _ in samples_of(project.dataset)]
    rows += [row["input_ids"] for row in table_of(project)]
    texts = [*(file.read_text() for file in files), *map(tokenizer.decode, rows)]
    return "\n".join([*texts, card_of(project.dataset)])


@pytest.mark.parametrize(
    ("where", "lines"),
    [
        ("score >= 4", [2, 3]),
        ("meta.topic = 'tides'", [1]),
        ("turns > 1", [3]),
        ("trained_tokens > 20 AND turns = 1", [2]),
        ("trained_tokens / tokens < 0.1", [1]),
        ("percentile(trained_tokens) >= 0.6", [2]),
    ],
)
def test_where_reads_fields_and_counts(project, where, lines):
    records = [
        dialogue(prose(1, 9), "Low.") | {"score": 1, "meta": {"topic": "tides"}, "turns": 9},
        dialogue("Q", prose(2, 4)) | {"score": 4, "meta": {"topic": "mills"}},
        dialogue("Q", "A", "And?", "B") | {"score": 5, "meta": {"topic": "mills"}},
    ]
    built(sft(project, records, CHATML, where=where))
    assert sorted(lines_of(project.dataset)) == lines


def test_a_field_decides_for_every_row_and_a_new_cutoff_renders_nothing(project):
    built(sft(project, [talk(n) | {"score": n} for n in range(4)], where="score >= 2"))
    assert lines_of(project.dataset) == {3: 2, 4: 2}
    project.configure(dataset={"where": "score >= 1", "repeat": "score"})
    assert names(built(project).built) == ["pretrain/mixture", "pretrain/shards"]
    assert lines_of(project.dataset) == {2: 2, 3: 4, 4: 6}


def test_a_scorer_selects_and_repeats(project):
    project.put("../rules.py", RULES)
    records = [talk(n) for n in range(3)]
    for count, record in enumerate(records):
        record["messages"][0]["content"] += "!" * count
    project.settings["scorers"] = {"zeal": {"python": "rules.py:marks"}}
    built(sft(project, records, where="zeal > 0", repeat="zeal"))
    assert lines_of(project.dataset) == {2: 2, 3: 4}


def test_dedup_by_prompt_keeps_all_rows_of_one_conversation(project, call):
    single = dialogue("Q1", "Other")
    records = [single, talk(1), talk(2), dialogue(" Q2\n", "Again"), talk(2), dialogue("q2", "Yes")]
    built(sft(project, records, dedup="prompt", repeat="cluster_size"))
    assert lines_of(project.dataset) == {1: 2, 3: 6, 6: 1}
    assert left_out(project, "duplicate") == 5
    assert call("trace", "pretrain", "--document", "n1")[1].count("kept is chat/a.jsonl:1") == 2


def test_dedup_by_prompt_passes_over_a_conversation_that_is_too_long(project):
    built(sft(project, [dialogue("Q", prose(1, 99)), dialogue("Q", "A")], dedup="prompt"))
    assert lines_of(project.dataset) == {2: 1}


def test_pii_is_replaced_wherever_a_record_has_it(project):
    address = "ann.lee@gmail.com"
    call = calling("x")
    call["tool_calls"][0]["function"]["arguments"] = json.dumps({"port": f"港{address}"})
    messages = [user(f"Mail {address}"), call, result(address), assistant(f"Sent to {address}.")]
    records = [
        {"messages": messages, "tools": TOOLS, "system": f"You serve {address}", "by": address},
        {"instruction": "Who?", "input": address, "output": "Ann", "id": address},
        {"prompt": "Who?", "chosen": address, "rejected": f"Not {address}"},
    ]
    built(sft(project, records, CHATML, {"clean": {"pii": True}}, seq_len=2000))
    assert lines_of(project.dataset) == {1: 1, 2: 1}
    assert "ann.lee" not in (text := everything_published(project))
    assert '"arguments": {"port": "港email@example.com"}' in text
    assert "Sent to email@example.com." in text


def test_functions_drop_conversations_and_rewrite_messages(project):
    project.put("../rules.py", RULES)
    records = [
        dialogue("Is it hunter2?", "I cannot say hunter2."),
        dialogue("I cannot\n\nlog in: hunter2", "Try hunter2\n\nagain.") | {"raw": "hunter2"},
        {"conversations": [{"from": "human", "value": "hunter2"}, {"from": "gpt", "value": "No"}]},
    ]
    clean = {"python": ["rules.py:no_refusals", "rules.py:redact"]}
    built(sft(project, records, CHATML, {"clean": clean}))
    assert lines_of(project.dataset) == {2: 1, 3: 1}
    assert left_out(project, "filtered") == 1
    assert "hunter2" not in everything_published(project)
    copies = (project.out / "instruct/chat/conversations/a.jsonl").read_text().splitlines()
    assert list(map(json.loads, copies)) == [
        dialogue("I cannot\n\nlog in: ***", "Try ***\n\nagain."),
        dialogue("***", "No"),
    ]


def test_a_function_that_changes_the_whole_and_drops_a_part_is_refused(project):
    project.put("../rules.py", RULES)
    sft(project, [dialogue("Is it hunter2?", "No")], own={"clean": {"python": "rules.py:both"}})
    assert "Write one function that drops conversations" in project.build().failed[0].reason


def test_a_conversation_without_text_is_still_judged(project):
    project.put("../rules.py", RULES)
    silent = {"messages": [user(""), calling("")]}
    built(sft(project, [silent], CHATML, {"clean": {"python": "rules.py:redact"}}))
    assert lines_of(project.dataset) == {1: 1}


def test_the_rules_for_web_pages_are_refused(project):
    sft(project, [talk(1)], own={"clean": "fineweb"})
    with pytest.raises(SettingsError, match="takes language, secrets, pii and python"):
        project.graph()


def test_columns_serve_every_rule(project):
    project.put("../eval.jsonl", json.dumps({"text": prose(3, 3)}).encode())
    records = [{"task": f"Q{n % 2}", "worked": prose(n, 3), "answer": n} for n in (0, 1, 2, 3)]
    own = {"columns": {"user": "task", "assistant": "worked"}}
    built(sft(project, records, CHATML, own, dedup="prompt", decontaminate="eval.jsonl"))
    assert lines_of(project.dataset) == {1: 1, 2: 1}
    assert (left_out(project, "contaminated"), left_out(project, "duplicate")) == (1, 1)


def test_the_language_is_that_of_what_is_said(project):
    german = ["Wie sortiere ich eine Liste in Python?", "Das geht mit dieser Funktion:"]
    code = (
        "\n```python\n# Sort the list in place, and then print each of the items\nitems.sort()\n```"
        * 4
    )
    english = dialogue("How do I sort a list in Python?", "You can use this function.")
    records = [english, dialogue(german[0], german[1] + code) | {"system": prose(1, 5)}]
    clean = {"language": {"keep": "de", "model": LANGUAGE_MODEL}}
    built(sft(project, records, CHATML, {"clean": clean}, where="language = 'de'", seq_len=999))
    assert lines_of(project.dataset) == {2: 1}
    assert [row["line"] for row in table_of(project)] == [2]
    assert "How do I sort a list" in card_of(project.dataset)
