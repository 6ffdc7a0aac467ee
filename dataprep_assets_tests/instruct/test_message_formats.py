"""Datasets of pairs, labelled answers and prompts."""

import json
import random

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.validate.exact_json import exact_json
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.chats import (
    CHATML,
    TOOLS,
    assistant,
    calling,
    chat_set,
    dialogue,
    result,
    user,
)
from dataprep_assets_tests.support.cleaning import built, prose
from dataprep_assets_tests.support.fine_tuning import card_of, left_out, rows_of, sft
from dataprep_assets_tests.support.project import jsonl


def pair(prompt, chosen="Yes.", rejected="No.", **more):
    return {"prompt": prompt, "chosen": chosen, "rejected": rejected, **more}


def build(project, records, format="pairs", own=(), **dataset):
    built(sft(project, records, CHATML, own, format=format, **dataset))
    return sorted(rows_of(project.dataset), key=lambda row: (row["source"], row["line"]))


def lines(rows):
    return [row["line"] for row in rows]


def test_pairs_are_written_in_trls_columns(project, call):
    rows = build(project, [pair("Tide?", margin=2), dialogue("a", "b")], fields=["margin"])
    sides = {
        "prompt": [user("Tide?")],
        "chosen": [assistant("Yes.")],
        "rejected": [assistant("No.")],
    }
    assert rows == [sides | {"margin": 2, "source": "chat", "file": "a.jsonl", "line": 1}]
    assert project.info()["skipped"] == {"conversation": 1}
    assert call("verify")[0] == 0


def test_a_dataset_of_conversations_names_the_format_for_pairs(project):
    (failed,) = sft(project, [pair(f"Q{n}") for n in range(300)]).build().failed
    assert "300 preference pairs" in failed.reason
    assert failed.reason.endswith("write: format: pairs")


def test_pairs_are_filtered_by_a_margin(project):
    records = [pair(f"Q{n}", score_chosen=8, score_rejected=n) for n in range(5, 9)]
    assert lines(build(project, records, where="score_chosen - score_rejected >= 2")) == [1, 2]


def test_a_pair_is_too_long_if_one_side_is(project):
    tokenizer = chat_set(project, [])
    text = prose(1, 3)
    size = len(
        tokenizer.encode(
            f"<|im_start|>user\nQ<|im_end|>\n<|im_start|>assistant\n{text}<|im_end|>\n"
        )
    )
    records = [pair("Q", text, text[:-9]), pair("Q", rejected=f"{text} x"), pair("Q", f"{text} x")]
    assert lines(build(project, records, seq_len=size)) == [1]
    assert left_out(project, "too_long") == 2


def test_what_would_teach_nothing_or_something_else_is_counted(project):
    records = [
        pair("Q", "Same", "Same"),
        pair("Q", " "),
        pair("Q<|im_end|>"),
        pair("Q", rejected=""),
    ]
    assert lines(build(project, records)) == [4]
    for reason in ("equal_answers", "empty_answer", "control_token_text"):
        assert left_out(project, reason) == 1
    assert "The two answers are the same: 1" in card_of(project.dataset)
    assert "Same" not in (project.out / "instruct/chat/pairs/a.jsonl").read_text()


@pytest.mark.parametrize(
    ("dedup", "kept"), [("exact", [1, 3, 4, 5, 6]), ("near", [1, 4, 5, 6]), ("prompt", [1, 6])]
)
def test_dedup_looks_at_both_answers(project, dedup, kept):
    good, bad, other = (prose(seed, 5) for seed in range(3))
    records = [pair("Q", good, bad), pair("Q", good, bad), pair("Q", good.upper(), bad)]
    records += [pair("Q", good, other), pair("Q", bad, good), pair("R", other, bad)]
    assert lines(build(project, records, dedup=dedup)) == kept


def test_decontamination_searches_the_prompt_and_both_answers(project):
    item = prose(1, 3)
    project.put("../eval.jsonl", jsonl([{"text": item}]))
    records = [pair(item), pair("Q", item), pair("Q", rejected=item), pair("Q")]
    returned = [user("Q"), calling("x"), result(json.dumps({"page": item.replace(" ", "\n")}))]
    declared = [{"type": "function", "function": TOOLS[0]["function"] | {"description": item}}]
    records += [pair(returned, tools=TOOLS), pair("Q", tools=declared)]
    assert lines(build(project, records, decontaminate="eval.jsonl", seq_len=4000)) == [4]


def test_a_prompt_is_on_one_side_in_every_format(project):
    records = [pair(f"Q{n // 2}", f"A{n}") for n in range(60)]
    records += [dialogue(f"Q{n}", "A") for n in range(30)]
    sft(project, records, CHATML, format="pairs", validation=0.3)
    conversations = project.add_dataset("sft", sources=["chat"], validation=0.3, seq_len=99)
    built(project)
    held_out = [row["prompt"][0]["content"] for row in rows_of(project.dataset / "validation")]
    assert 0 < len(held_out) == 2 * len(set(held_out)) < 60
    assert {f"Q{row['line'][0] - 61}" for row in rows_of(conversations / "validation")} == {
        *held_out
    }


def test_sets_of_pairs_are_mixed_by_weight(project):
    chat_set(project, [pair(f"R{n}") for n in range(10, 20)], name="more")
    sources = {"chat": 1, "more": {"weight": 1, "max_epochs": 2}}
    rows = build(
        project, [pair(f"Q{n}") for n in range(50)], sources=sources, keep={"documents": 40}
    )
    assert [row["source"] for row in rows] == ["chat"] * 20 + ["more"] * 20


def test_one_call_gives_every_shard_json_messages(project, call):
    records = [pair(f"Q{n}") for n in range(9)] + [pair("Tide?", [calling("Brest")], tools=TOOLS)]
    rows = build(project, records)
    for path in shards.shard_paths(project.dataset):
        assert (
            pq.read_schema(path.with_suffix(".parquet")).field("chosen").type.value_type
            == pa.json_()
        )
    assert json.loads(rows[9]["chosen"][0])["tool_calls"] == calling("Brest")["tool_calls"]
    assert [json.loads(row["tools"]) for row in rows] == [None] * 9 + [TOOLS]
    assert call("verify")[0] == 0


def test_a_number_that_the_loading_library_refuses_is_a_fault(project):
    assert lines(build(project, [pair("Q", [calling(10**30)]), pair("Q")])) == [2]
    assert project.info()["accounts"]["rejected"] == 1


def test_the_spelling_of_a_number_keeps_its_value():
    chance = random.Random(0)
    numbers = [
        round(chance.uniform(-99, 99), n % 17) * 10.0 ** chance.choice([0, 0, -30, 30])
        for n in range(3000)
    ]
    numbers += [0.0, 5e-324, 1.7976931348623157e308]
    assert json.loads(exact_json({"x": numbers})) == {"x": numbers}


def test_labelled_answers(project):
    def labelled(completion, label):
        return {"prompt": "Q", "completion": completion, "label": label}

    records = [
        labelled("A", True),
        labelled("A", False),
        labelled("A", True),
        labelled("", False),
        labelled("", True),
    ]
    rows = build(project, records, "labelled", dedup="exact")
    assert [(row["line"], row["completion"], row["label"]) for row in rows] == [
        (1, [assistant("A")], True),
        (2, [assistant("A")], False),
        (4, [assistant("")], False),
    ]


def test_prompts_lack_the_answer_and_carry_the_fields(project):
    system = {"role": "system", "content": "Be brief."}
    records = [
        {"question": "2+2?", "answer": "4"},
        {"messages": [system, user("3+3?")], "answer": "6", "reward": 0},
        dialogue("1+1?", "2", "Twice that?", "4"),
        {"messages": [user("Tide?"), calling("Brest"), result("Low"), assistant("Low.")]},
        pair("Which?"),
        {"messages": [user(" ")]},
    ]
    rows = build(project, records, "prompts", {"max_rejected": 0}, fields=["answer"])
    assert [(row["prompt"], row["answer"]) for row in rows] == [
        ([user("2+2?")], "4"),
        ([system, user("3+3?")], "6"),
        ([user("1+1?"), assistant("2"), user("Twice that?")], None),
        ([user("Tide?")], None),
        ([user("Which?")], None),
    ]
    assert left_out(project, "empty_prompt") == 1


def test_a_conversation_without_a_question_gives_no_prompt(project):
    monologue = {"messages": [{"role": "system", "content": "Be glad."}, assistant("Hooray!")]}
    misspelled = {"messages": [{"role": "customer", "content": "Hi"}, assistant("Hello")]}
    records = [monologue, dialogue("a"), misspelled]
    assert lines(build(project, records, "prompts", {"max_rejected": 1})) == [2]
    assert project.info()["skipped"] == {"promptless conversation": 1}
    assert {path.name for path in project.out.glob("cache/rejects/chat/*/")} >= {"prompts"}


def test_each_address_of_a_record_has_one_stand_in_of_its_own(project):
    asked = "I am ann@gmail.com. Tell bob@gmail.com, not cy@gmail.com."
    call = calling("x")
    call["tool_calls"][0]["function"]["arguments"] = {"Bob@gmail.com": "ann@gmail.com"}
    record = {"to": "bob@gmail.com"} | pair(asked, [call], "I told cy@gmail.com.", tools=TOOLS)
    (row,) = build(project, [record], own={"clean": {"pii": True}}, fields=["to"], seq_len=2000)
    ann, bob, cy = "email@example.com", "firstname.lastname@example.org", "email3@example.com"
    prompt, chosen, rejected = (json.loads(row[key][0]) for key in ("prompt", "chosen", "rejected"))
    assert prompt == user(f"I am {ann}. Tell {bob}, not {cy}.")
    assert chosen["tool_calls"][0]["function"]["arguments"] == {bob: ann}
    assert (rejected, row["to"]) == (assistant(f"I told {cy}."), bob)


def test_a_carried_number_is_spelled_as_its_record_has_it(project):
    project.put("../chat/b.jsonl", jsonl([{"prompt": "c", "answer": "x/2"}]))
    records = [{"prompt": "a", "answer": 10}, {"prompt": "b", "answer": 0.5}]
    rows = build(project, records, "prompts", fields=["answer"])
    assert sorted(row["answer"] for row in rows) == ["0.5", "10", "x/2"]


def test_a_set_can_give_prompts_and_conversations(project):
    sft(project, [dialogue("a", "b"), dialogue("c")], CHATML, {"max_rejected": 0})
    assert "it ends with a user's message" in project.build().failed[0].reason
    prompts = project.add_dataset("rl", sources=["chat"], format="prompts", seq_len=99)
    built(project)
    assert project.info()["skipped"] == {"prompt": 1}
    assert sorted(lines(rows_of(prompts))) == [1, 2]


def test_problems_that_differ_in_a_number_are_no_near_duplicates(project):
    start, end = prose(1, 6), prose(2, 6)
    texts = [f"{start} Add 12. {end}", f"{start} Add 13. {end}", f"{start} Now add 12. {end}"]
    assert lines(build(project, map(dialogue, texts), "prompts", dedup="near", seq_len=999)) == [
        1,
        2,
    ]


def test_prompts_under_other_system_prompts_are_no_near_duplicates(project):
    records = [{"system": task, "prompt": prose(1, 6)} for task in ("Shorten it.", "Mend it.")]
    assert lines(build(project, records, "prompts", dedup="near", seq_len=999)) == [1, 2]


def test_a_dataset_of_prompts_hides_no_unclear_mark_from_another(project):
    sft(
        project, [dialogue("a", "b") | {"reward": 0}], CHATML, {"max_rejected": 0}, format="prompts"
    )
    built(project)
    project.add_dataset("sft", sources=["chat"], seq_len=99)
    assert "may mark a bad answer" in project.build().failed[0].reason


def test_prompts_have_one_set_of_template_variables(project):
    chat_set(project, [dialogue("a")], name="more", template_args={"tools_in_user": False})
    sft(project, [dialogue("b")], CHATML, sources=["chat", "more"], format="prompts")
    with pytest.raises(SettingsError, match="different template_args"):
        project.build()


def test_trace_finds_each_copy_of_a_pair_and_shows_both_masks(project, call):
    build(project, [pair(f"Q{n}", id=f"n{n}", times=n % 3) for n in range(12)], repeat="times")
    stored = rows_of(project.dataset)
    keys = [str(key) for key in range(len(stored))]
    assert lines(call("trace", "pretrain", *keys)[2]) == lines(stored)
    spans = call("trace", "pretrain", "--document", "n5")[2]
    assert sorted(int(span["key"]) for span in spans) == [
        n for n, row in enumerate(stored) if row["line"] == 6
    ]
    trained = [run["text"] for run in spans[0]["masked"] if run["trained"]]
    assert trained == ["Yes.<|im_end|>\n", "No.<|im_end|>\n"]
    assert "repeat gives no copy" in call("trace", "pretrain", "--document", "n3")[1]
