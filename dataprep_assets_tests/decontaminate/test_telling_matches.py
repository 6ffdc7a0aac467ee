"""Decontamination finds changed and short copies, and ignores what many items share."""

import json

import pytest

from dataprep_assets.decontaminate.item_runs import EvaluationItem
from dataprep_assets.decontaminate.ngram_index import NgramIndex
from dataprep_assets_tests.support.cleaning import built, prose, texts_written
from dataprep_assets_tests.support.project import jsonl

INSTRUCTION = "Read the passage with care and then choose the one option that best answers it."


def matching(items, texts):
    index = NgramIndex.of([EvaluationItem("e", n, "text", text) for n, text in enumerate(items)])
    return [texts[number] for number in sorted(index.matches(texts))]


def test_a_short_item_matches_a_whole_line_paragraph_or_document():
    copies = [
        "Is ebb a tide?",
        "a\n is EBB a tide \r\nb",
        "a\n\nIs ebb\na tide?\n\nb",
        "a\n潮水为什么上涨。",
    ]
    others = ["Why is ebb a tide?", "Is ebb a tide? Yes.", "Paris", "None of the above", "1.2.3"]
    items = ["Is ebb a tide?", "潮水为什么上涨", "Paris", "1, 2, 3", *["None of the above"] * 8]
    assert matching(items, copies + others) == copies


@pytest.mark.parametrize("length", [4, 9, 20])
def test_an_instruction_that_opens_every_item_drops_nothing_by_itself(length):
    questions = [" ".join(f"q{n}w{at}" for at in range(length)) for n in range(30)]
    copies = [f"So: {INSTRUCTION} {questions[3]} More.", f"a\n{questions[4]}\nb"]
    others = [INSTRUCTION, f"{INSTRUCTION} q3w0 and then something else altogether."]
    assert matching([f"{INSTRUCTION} {text}" for text in questions], copies + others) == copies


def test_a_template_matches_only_with_an_items_own_numbers():
    def problem(a, b):
        return f"{INSTRUCTION} A boat has {a} crates. {prose(1, 2)} It takes on {b} more."

    texts = [problem(3, 103), problem(3, 7), problem(77, 78)]
    assert matching([problem(n, 100 + n) for n in range(30)], texts) == texts[:1]


def test_a_passage_that_a_few_items_share_is_still_found():
    items = [f"{prose(1, 3)} Why {n}?" for n in range(9)] + [prose(2, 3)] * 9
    items += [prose(n, 3) for n in range(10, 60)]
    assert len(matching(items, [prose(1, 3), prose(2, 3)])) == 2


@pytest.mark.parametrize("clean", [{"pii": True}, {"python": "rules.py:f"}])
def test_a_copy_that_cleaning_has_changed_is_dropped(project, clean):
    question = "Which of the two routers does the host 8.8.4.4 reach first from the harbour?"
    rule = (
        "import dataclasses\ndef f(d): return dataclasses.replace(d, text=d.text.replace('8', 'x'))"
    )
    project.put("../rules.py", rule.encode())
    project.put("../evals.jsonl", jsonl([{"text": question}]))
    project.put(
        "a.jsonl", jsonl([{"text": question, "id": "ann@mail.test"}, {"text": prose(1, 3)}])
    )
    project.configure({"clean": clean}, {"format": "documents", "decontaminate": "evals.jsonl"})
    built(project)
    assert texts_written(project) == [prose(1, 3)]
    (listed,) = (json.loads(f.read_text()) for f in project.dataset.glob("*/contaminated.jsonl"))
    assert listed["id"] == (None if "pii" in clean else "ann@mail.test")
