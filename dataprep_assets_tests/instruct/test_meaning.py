"""What a record means is honoured or reported, with Mistral's template and with a model's own."""

import json
from pathlib import Path

import pytest
from mistral_common.tokens.tokenizers.mistral import MistralTokenizer

from dataprep_assets_tests.support.chats import (
    THINKING,
    assistant,
    chat_set,
    dialogue,
    findings_of,
    table_of,
    trained_texts,
    user,
)
from dataprep_assets_tests.support.cleaning import built
from dataprep_assets_tests.support.project import jsonl

TIDE = {"name": "tide", "description": "Tides", "parameters": {"type": "object"}}
BREST, CORK = (json.dumps({"name": "tide", "arguments": {"port": p}}) for p in ("Brest", "Cork"))


def turns(*pairs):
    return [{"from": speaker, "value": value} for speaker, value in pairs]


def preference_lines(project, kind):
    return list(
        map(json.loads, (project.out / f"instruct/chat/{kind}/a.jsonl").read_text().splitlines())
    )


def test_every_call_is_trained_once(trained):
    talk = [
        ("human", "Tides?"),
        ("function_call", BREST),
        ("observation", "ebbing"),
        ("gpt", "Low."),
    ]
    talk += [
        ("human", "And?"),
        ("function_call", CORK),
        ("observation", "rising"),
        ("gpt", "High."),
    ]
    (text,) = trained({"conversations": turns(*talk), "tools": json.dumps([TIDE])}).values()
    counts = [text.count(word) for word in ("Brest", "Low.", "Cork", "High.", "ebbing", "And?")]
    assert counts == [1, 1, 1, 1, 0, 0]


def test_the_real_calls_are_all_trained(project, real_data):
    file = real_data / "instruct" / "sharegpt_llamafactory_glaive_toolcall_en_demo.json"
    project.configure(instruct={"chat": {"files": str(file), "max_rejected": 0}})
    built(project, "chat")
    start = MistralTokenizer.v3().instruct_tokenizer.TOOL_CALLS
    assert sum(row["labels"].count(start) for row in table_of(project)) == 211


def test_only_last_is_kept_beside_tools(trained):
    record = dialogue("Hi", "Hello.", "2+2?", "Four.") | {"only_last": True}
    assert trained(record | {"tools": [{"function": TIDE}]}) == {1: "Four."}


@pytest.mark.parametrize(
    "flag", [{"loss": False}, {"train": "false"}, {"training": 0}, {"masked": True}, {"weight": 0}]
)
def test_an_answer_that_is_flagged_is_not_trained(trained, flag):
    messages = [
        user("2+2?"),
        assistant("WRONG", **flag),
        user("Check."),
        assistant("Four.", loss=True),
    ]
    shared = turns(("human", "2+2?"), ("gpt", "WRONG"), ("human", "Check."), ("gpt", "Four."))
    shared[1] |= flag
    records = [{"messages": messages}, {"conversations": messages}, {"conversations": shared}]
    assert trained(*records) == dict.fromkeys([1, 2, 3], "Four.")


def test_a_flag_that_is_neither_on_nor_off_is_a_fault(trained, project):
    trained({"messages": [user("2+2?"), assistant("Four.", loss_scale=0.5)]}, dialogue("a", "b"))
    assert findings_of(project, "fault") == [(1, "weight_value")]


def test_only_a_completion_is_trained(trained):
    prompt = dialogue("Hi", "Hello", "2+2?")["messages"]
    assert trained({"prompt": prompt, "completion": [assistant("Four.")]}) == {1: "Four."}


def test_further_layouts_are_converted(trained, project):
    tools = json.dumps([TIDE])
    two_calls = [("human", "Tides?"), ("function_call", BREST), ("function_call", CORK)]
    two_calls += [("observation", "a"), ("observation", "b"), ("gpt", "Both.")]
    swift = [user("Tide?"), {"role": "tool_call", "content": BREST}]
    swift += [{"role": "tool_response", "content": "low"}, assistant("Low.")]
    chunks = [
        user([{"type": "text", "value": "Hi"}]),
        assistant([{"type": "text", "value": "Yes"}]),
    ]
    texts = trained(
        {"instruction": "Extract.", "input": "x is 3", "output": {"x": 3}},
        {"instruction": "Sum up.", "context": "ctx", "response": "Done.", "category": "qa"},
        {"messages": turns(("human", "Hi"), ("gpt", "Hello"))},
        {"conversations": turns(*two_calls), "tools": tools},
        {"messages": swift, "tools": tools},
        {"messages": chunks},
    )
    assert [texts[line] for line in (1, 2, 3, 6)] == ['{"x": 3}', "Done.", "Hello", "Yes"]
    assert all(word in texts[4] for word in ("Brest", "Cork", "Both."))
    assert all(word in texts[5] for word in ("Brest", "Low."))


LABELLED = [
    dialogue("2+2?", "WRONG") | {"label": False},
    {"prompt": "2+2?", "completion": "Four.", "label": True},
    {"conversations": turns(("human", "3+3?"), ("gpt", "WRONG")), "kto_tag": False},
]


def test_labelled_answers_are_set_apart(trained, project):
    assert trained(*LABELLED, dialogue("a", "b")) == {4: "b"}
    assert preference_lines(project, "labelled")[0] == {
        "prompt": [user("2+2?")],
        "completion": [assistant("WRONG")],
        "label": False,
        "tools": "null",
        "chat_template_kwargs": {},
    }
    assert not (project.out / "instruct/chat/pairs").exists()


HISTORY = dialogue("Hello", "EARLIER", "2+2?")["messages"]
GOOD, BAD = [assistant("Four.")], [assistant("WRONG")]
PAIRS = [
    {"prompt": HISTORY, "chosen": GOOD, "rejected": BAD},
    {"chosen": HISTORY + GOOD, "rejected": HISTORY + BAD},
    {
        "prompt": "2+2?",
        "chosen": HISTORY + GOOD,
        "rejected": HISTORY + BAD,
        "messages": HISTORY + GOOD,
    },
    {
        "conversations": turns(("human", "Hello"), ("gpt", "EARLIER"), ("human", "2+2?")),
        "chosen": {"from": "gpt", "value": "Four."},
        "rejected": {"from": "gpt", "value": "WRONG"},
    },
    {
        "instruction": "2+2?",
        "history": [["Hello", "EARLIER"]],
        "chosen": "Four.",
        "rejected": "WRONG",
    },
    {"messages": HISTORY + GOOD, "rejected_response": "WRONG"},
]


@pytest.mark.parametrize("repair", [False, True])
def test_pairs_in_each_layout(trained, project, repair):
    assert trained(*PAIRS, repair=repair) == {}
    expected = {
        "prompt": HISTORY,
        "chosen": GOOD,
        "rejected": BAD,
        "tools": "null",
        "chat_template_kwargs": {},
    }
    assert preference_lines(project, "pairs") == [expected] * len(PAIRS)


def test_good_answers_are_trained_when_asked(trained):
    assert trained(PAIRS[0], *LABELLED, train_on_chosen=True) == {1: "Four.", 3: "Four."}


def test_pairs_that_teach_nothing(trained, project):
    trained(
        {"prompt": "2+2?", "chosen": "Four.", "rejected": "Four."},
        {"prompt": "two and " * 40, "chosen": "Four.", "rejected": "Five."},
        {"chosen": "Human: Hi Assistant: a", "rejected": "Human: Hi Assistant: b"},
        seq_len=60,
    )
    assert findings_of(project, "warning") == [(1, "equal_answers"), (2, "equal_within_seq_len")]
    assert findings_of(project, "fault") == [(3, "pair_prompt")]


def test_a_file_that_loses_its_pairs_loses_their_copy(trained, project):
    trained(PAIRS[0])
    trained(dialogue("a", "b"))
    assert list((project.out / "instruct/chat").glob("pairs/*")) == []


def test_validate_repairs_a_pair_as_a_pair(call):
    Path("a.jsonl").write_bytes(jsonl(PAIRS[3:4]))
    status, _, report = call("validate", "a.jsonl", "--repair")
    assert (status, report["files"]["a.jsonl"]["pairs"]) == (0, 1)
    assert json.loads(Path("a.jsonl.repaired.jsonl").read_text())["rejected"] == BAD


def test_validate_faults_what_mistral_finetune_would_train_against_its_marks(call):
    flagged = {"messages": [user("2+2?"), assistant("WRONG", loss=False)]}
    records = [flagged, LABELLED[0], dialogue("2+2?", "WRONG") | {"train": False}]
    Path("a.jsonl").write_bytes(jsonl([*records, dialogue("a", "b")]))
    status, _, report = call("validate", "a.jsonl", "--create_corrected")
    assert (status, [fault["line"] for fault in report["faults"]]) == (1, [1, 2, 3])
    assert "WRONG" not in Path("a.jsonl.corrected").read_text()


def test_what_is_not_rendered_is_reported(trained, project):
    thinking = {"messages": [user("2+2?"), assistant("Four.", reasoning_content="Two and two")]}
    trained(thinking, dialogue("What?", "A boat.") | {"images": [], "topic": "sea"})
    assert [line for line, _ in findings_of(project, "warning")] == [1]
    (task,) = (task for task in project.survey() if task.step.name == "chat/validated")
    assert "topic (1)" in task.step.metadata(task)["ignored keys"]


@pytest.mark.parametrize("key", ["reasoning_content", "thinking", "reasoning"])
def test_reasoning_is_rendered_under_any_of_its_names(project, key):
    record = {"messages": [user("2+2?"), assistant("Four.", **{key: "Two"})]}
    decode = chat_set(project, [record], THINKING).decode
    built(project, "chat")
    (row,) = table_of(project)
    assert trained_texts(decode, row["input_ids"], row["labels"]) == ["<think>Two</think>Four.\n"]


def said_in(pair):
    return [
        [message["content"] for message in pair[part]] for part in ("prompt", "chosen", "rejected")
    ]


def test_a_pair_keeps_its_whole_prompt_or_says_what_it_lacks(project):
    sides, system = {"chosen": "A", "rejected": "B"}, {"role": "system", "content": "Be brief."}
    whole = {key: [user("Q"), assistant(text)] for key, text in sides.items()}
    records = [
        {"prompt": "Q", "history": [["Hi", "Hello"]], **sides},
        {"instruction": "Q", "context": "C", **sides},
        {"messages": whole["chosen"], "rejected_messages": whole["rejected"]},
        {"prompt": "Q", "messages": whole["chosen"], **whole},
        {"prompt": "Q", "input": "Text", **sides},
        {"prompt": [system, user("Q")], **whole},
        {"prompt": "Q", "messages": [user("Earlier")], **sides},
        dialogue("Q", "A") | {"rejected_response": ""},
    ]
    chat_set(project, records)
    built(project, "chat")
    prompts = [["Hi", "Hello", "Q"], ["Q\n\nC"], ["Q"], ["Q"]]
    pairs = preference_lines(project, "pairs")
    assert list(map(said_in, pairs)) == [[prompt, ["A"], ["B"]] for prompt in prompts]
    assert lines_with(project, "missing_context") == [5]
    assert lines_with(project, "pair_prompt") == [6, 7]
    assert [row["line"] for row in table_of(project)] == [8]


def lines_with(project, rule):
    return [row["line"] for row in table_of(project, "faults") if row["rule"] == rule]


def test_a_default_system_prompt_is_not_taken_for_an_opening_answer(project):
    template = (
        "{% for m in messages %}"
        "{% if loop.first %}<|im_start|>system\nBe kind.<|im_end|>\n{% endif %}"
        "<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
    )
    records = [{"messages": [assistant("Hi", weight=n), user("Q"), assistant("A")]} for n in (1, 0)]
    tokenizer = chat_set(project, records, template)
    built(project, "chat")
    assert lines_with(project, "mask_unknown") == [1]
    (row,) = table_of(project)
    assert trained_texts(tokenizer.decode, row["input_ids"], row["labels"]) == ["A\n"]


def test_pairs_as_public_sets_spell_them(project):
    call = {"role": "tool_call", "content": BREST}
    shared = [user("Tide?"), call, {"role": "tool_response", "content": "Ebbing"}]
    chunks = [{"type": "text", "text": "Q\nx", "weight": None}]
    sides = {"chosen": [user(chunks), assistant("A")], "rejected": [user(chunks), assistant("B")]}
    swift = {"messages": [*shared, assistant("A")], "rejected_messages": [*shared, assistant("B")]}
    records = [
        swift | {"tools": [TIDE]},
        {"prompt": "Q\nx", **sides},
        {"instruction": "Q", "chosen_response": "A", "rejected_response": "B"},
        {"prompt": "Context", "question": "Q?", "chosen": "A", "rejected": "B"},
    ]
    chat_set(project, records)
    built(project, "chat")
    pairs = preference_lines(project, "pairs")
    assert [len(pair["prompt"]) for pair in pairs] == [3, 1, 1]
    assert {(*pair["chosen"][0].values(), *pair["rejected"][0].values()) for pair in pairs} == {
        ("assistant", "A", "assistant", "B")
    }
    assert lines_with(project, "pair_prompt") == [4]
