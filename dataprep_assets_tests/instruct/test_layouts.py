"""Records with the columns of well-known sets mean what those sets mean. The texts are our own."""

import copy
import json
import random
from pathlib import Path

import pytest

from dataprep_assets.instruct.convert.columns import with_columns
from dataprep_assets.instruct.convert.keys import ignored_key_fault, ignored_keys
from dataprep_assets.instruct.convert.layouts import converted
from dataprep_assets.instruct.convert.preferences import preference_of
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.rules.shapes import message_list
from dataprep_assets_tests.instruct.test_import import mutated
from dataprep_assets_tests.instruct.test_meaning import preference_lines, turns
from dataprep_assets_tests.support.chats import assistant, findings_of, table_of, user
from dataprep_assets_tests.support.project import jsonl

Q, A, BAD = user("2+2?"), assistant("Four."), assistant("WRONG")
SYSTEM = {"role": "system", "content": "Be brief."}
SHARED = turns(("human", "2+2?"), ("gpt", "Four."))
ALPACA_TEXT = (
    "Below is an instruction.\n\n### Instruction:\nAdd.\n\n### Input:\n2+2?\n\n### Response:\nFour."
)


def node(role, text, *replies, **keys):
    return {"message_id": text, "role": role, "text": text, "replies": list(replies)} | keys


ONE_EXCHANGE = {
    "Open-Platypus": {"input": "", "output": "Four.", "instruction": "2+2?", "data_source": "x"},
    "Magicoder Evol": {"instruction": "2+2?", "response": "Four."},
    "Magicoder OSS": {"lang": "c", "seed": "int x;", "problem": "2+2?", "solution": "Four."},
    "WizardLM": {"idx": "a", "conversations": SHARED},
    "OpenOrca": {"id": "a.1", "system_prompt": "", "question": "2+2?", "response": "Four."},
    "UltraChat 200k": {"prompt": "2+2?", "prompt_id": "a", "messages": [Q, A]},
    "UltraChat": {"id": "0", "data": ["2+2?", "Four."]},
    "Tulu 3, SmolTalk": {"id": "a", "messages": [Q, A], "source": "x"},
    "No Robots": {"prompt": "2+2?", "prompt_id": "a", "messages": [Q, A], "category": "Open QA"},
    "LIMA": {"conversations": ["2+2?", "Four."], "source": "x"},
    "GSM8K, Orca-Math": {"question": "2+2?", "answer": "Four."},
    "MATH": {"problem": "2+2?", "level": "Level 1", "type": "Algebra", "solution": "Four."},
    "MetaMathQA": {"type": "x", "query": "2+2?", "original_question": "1+3?", "response": "Four."},
    "NuminaMath 1.5": {"problem": "2+2?", "answer": "4", "solution": "Four.", "synthetic": False},
    "OpenMathInstruct-2": {
        "problem": "2+2?",
        "generated_solution": "Four.",
        "expected_answer": "4",
        "problem_source": "math",
    },
    "OpenR1-Math": {
        "problem": "2+2?",
        "solution": "WRONG",
        "answer": "4",
        "is_reasoning_complete": [True, False],
        "generations": ["Four.", "WRONG"],
        "correctness_math_verify": [True, False],
        "correctness_count": 1,
        "messages": [Q, A],
    },
    "CodeFeedback": {"query": "2+2?", "answer": "Four.", "resource": "x", "lang": "c"},
    "LMSYS-Chat": {
        "conversation": [Q, A],
        "turn": 1,
        "openai_moderation": [{"flagged": False}],
        "redacted": False,
    },
    "Capybara": {"source": "x", "conversation": [{"input": "2+2?", "output": "Four."}]},
    "FLAN, Aya": {"inputs": "2+2?", "targets": "Four.", "language": "English"},
    "a templated copy": {"question": "2+2?", "answer": "Four.", "text": "[Q] 2+2? [A] Four."},
    "a templated prompt": {"instruction": "2+2?", "output": "Four.", "prompt": "### Task: 2+2?"},
    "pandas' missing value": {"question": "2+2?", "solution": float("nan"), "answer": "Four."},
    "messages as JSON": {"prompt": json.dumps([Q]), "completion": json.dumps([Q, A])},
    "Alpaca with messages": {"instruction": "2+2?", "output": [A]},
}
WILD = {"toxic": False, "redacted": False, "turn_identifier": 7}
OTHERS = {
    "Alpaca": (
        {"instruction": "Add.", "input": "2+2?", "output": "Four.", "text": ALPACA_TEXT},
        [user("Add.\n\n2+2?"), A],
    ),
    "Alpaca's text alone": ({"text": ALPACA_TEXT}, [user("Add.\n\n2+2?"), A]),
    "Dolly": (
        {"instruction": "Add.", "context": "2+2?", "response": "Four.", "category": "closed_qa"},
        [user("Add.\n\n2+2?"), A],
    ),
    "OpenOrca with a system prompt": (
        {"system_prompt": "Be brief.", "question": "2+2?", "response": "Four."},
        [SYSTEM, Q, A],
    ),
    "SlimOrca": (
        {"conversations": [SHARED[0] | {"weight": 0.0}, SHARED[1] | {"weight": 1.0}]},
        [Q | {"weight": 0}, A | {"weight": 1}],
    ),
    "OpenHermes-2.5": (
        {
            "conversations": [{"from": "system", "value": "Be brief.", "weight": None}, *SHARED],
            "system_prompt": "Be brief.",
            "skip_prompt_formatting": True,
            "custom_instruction": False,
            "avatarUrl": "a.png",
        },
        [SYSTEM, Q, A],
    ),
    "OpenThoughts": (
        {"system": "Be brief.", "conversations": turns(("user", "2+2?"), ("assistant", "Four."))},
        [SYSTEM, Q, A],
    ),
    "OpenThoughts' metadata": (
        {
            "problem": "2+2?",
            "deepseek_reasoning": "Count.",
            "deepseek_solution": "Four.",
            "ground_truth_solution": "4",
            "starter_code": None,
        },
        [Q, assistant("Four.", reasoning_content="Count.")],
    ),
    "WildChat": ({"conversation": [Q | WILD, A | WILD], "toxic": False}, [Q | WILD, A | WILD]),
    "Nemotron": (
        {
            "input": [user("Hi"), BAD, Q],
            "output": "Four.",
            "reasoning": "off",
            "used_in_training": "Nano",
            "system_prompt": "Be brief.",
        },
        [SYSTEM, user("Hi"), BAD | {"weight": 0}, Q, A],
    ),
    "OASST": (
        {
            "message_tree_id": "a",
            "prompt": node(
                "prompter",
                "2+2?",
                node("assistant", "WRONG", rank=0, deleted=True),
                node("assistant", "WRONG", rank=0, review_result=False),
                node("assistant", "WRONG", rank=2),
                node("assistant", "Four.", node("prompter", "Sure?"), rank=1),
            ),
        },
        [Q, A],
    ),
    "a passage": (
        {"question": "How many?", "passage": "Two and two.", "answer": "Four."},
        [user("How many?\n\nTwo and two."), A],
    ),
    "a context": (
        {"context": "Two and two.", "question": "How many?", "answer": "Four."},
        [user("How many?\n\nTwo and two."), A],
    ),
    "Alpaca's own": (
        {"instruction": "Add.", "input": "2+2?", "output": "Four.", "text": ALPACA_TEXT},
        [user("Add.\n\n2+2?"), A],
    ),
    "an input like the question's end": (
        {"question": "Spell 4", "input": "4", "answer": "Four."},
        [user("Spell 4\n\n4"), A],
    ),
    "choices that the question holds": (
        {"question": "Four. or Five.?", "choices": ["Four.", "Five."], "answer": "Four."},
        [user("Four. or Five.?"), A],
    ),
}
SETS = {name: (record, [Q, A]) for name, record in ONE_EXCHANGE.items()} | OTHERS


@pytest.mark.parametrize("name", SETS)
def test_a_well_known_set_becomes_its_conversation(name):
    record, messages = SETS[name]
    given = copy.deepcopy(record)
    assert converted(given)["messages"] == messages
    assert given == record


def test_well_known_sets_are_trained_with_no_setting(trained, project):
    texts = trained(*(record for record, _ in SETS.values()))
    assert findings_of(project, "fault") == []
    assert list(texts.values()) == ["Four."] * len(SETS)
    warned = {line for line, rule in findings_of(project, "warning") if rule != "duplicate"}
    assert [list(SETS)[line - 1] for line in warned] == ["OpenThoughts' metadata"]


@pytest.mark.parametrize(
    "record",
    [
        {"question": "2+2?", "answer": 0},
        {"prompt": "2+2?", "completion": 0},
        {"problem": "2+2?", "solution": "", "answer": 0},
    ],
)
def test_a_number_is_an_answer(record):
    assert converted(record)["messages"] == [Q, assistant("0")]


UNREAD = {
    "choices": {"question": "2+2?", "choices": ["Three", "Four"], "answer": 1},
    "options": {"question": "1+1?", "options": [3, 2], "answer": "B"},
    "article": {"question": "Who?", "article": "Ann came.", "answer": "Ann came."},
    "context": {"question": "Who?", "context": {"sentences": ["Ann came."]}, "answer": "Ann"},
    "question": {"instruction": "Add.", "question": "2+2?", "answer": "Four."},
    "text": {"question": "Who?", "text": "Ann came.", "answer": "Ann"},
    "A": {"question": "2+2?", "A": "Three", "B": "Four", "answer": "B"},
    "definition": {"definition": "Put it into French.", "inputs": "Hello", "targets": "Bonjour"},
    "query": {"instruction": "Answer it.", "query": "2+2?", "output": "Four."},
    "story": {"prompt": "Sum it up.", "story": "Ann came.", "completion": "She came."},
    "passage": {"question": "Who?", "passage": "Ann came.", "chosen": "Ann", "rejected": "Bo"},
}


def test_what_a_question_is_about_is_never_lost_silently(trained, project):
    assert trained(*UNREAD.values()) == {}
    faults = [row for row in table_of(project, "faults") if row["severity"] == "fault"]
    for key, fault in zip(UNREAD, faults, strict=True):
        assert fault["rule"] == "missing_context"
        assert f"marks: {{{key}: ignore}}" in fault["message"]
    assert trained(UNREAD["choices"], marks={"choices": "ignore"}) == {1: "1"}


def test_a_note_beside_messages_is_no_context(trained):
    assert trained({"messages": [Q, A], "passage": "Sums.", "choices": ["x"]}) == {1: "Four."}


REWARD = {"data_source": "x", "reward_model": {"ground_truth": "4", "style": "rule"}}
PROMPTS = [
    ({"prompt": "2+2?"}, [Q]),
    ({"question": "2+2?", "ground_truth": "4"}, [Q]),
    ({"problem": "2+2?", "answer": ["4", "Four."]}, [Q]),
    ({"instruction": "Add.", "input": "2+2?"}, [user("Add.\n\n2+2?")]),
    ({"prompt": [SYSTEM, Q], "question": "2+2?", "extra_info": {"index": 0}} | REWARD, [SYSTEM, Q]),
    ({"prompt": "2+2?", "solution": "4"} | REWARD, [Q]),
    ({"prompt": [Q, A, Q], "context": "2+2?"}, [Q, A, Q]),
    ({"prompt": [Q], "input": "2+2?"}, [Q]),
    ({"messages": [Q], "ground_truth": "4", "dataset": "x"}, [Q]),
]


def key_faults(record):
    keys = ignored_keys(record, False, True, lambda key: False)
    return [str(fault) for key, value in keys if (fault := ignored_key_fault(key, value, record))]


@pytest.mark.parametrize(("record", "messages"), PROMPTS)
def test_a_record_without_an_answer_ends_with_the_user(record, messages):
    assert converted(record)["messages"] == messages
    assert key_faults(converted(record)) == []


def test_a_record_without_an_answer_is_not_trained(trained, project):
    assert trained(*(record for record, _ in PROMPTS)) == {}
    assert {rule for _, rule in findings_of(project, "fault")} == {"last_role"}


XLAM = {
    "id": 0,
    "query": "Tides?",
    "answers": '[{"name": "tide", "arguments": {"ports": ["Brest"]}}]',
    "tools": json.dumps(
        [
            {
                "name": "tide",
                "description": "Tides",
                "parameters": {
                    "ports": {"description": "Ports", "type": "List[str]"},
                    "type": {"description": "Kind", "type": "str, optional", "default": "low"},
                    "at": {"description": "Place", "type": "Tuple[float, float], optional"},
                },
            }
        ]
    ),
}
TIDE = {"name": "tide", "description": "Tides", "parameters": {"type": "object"}}
GLAIVE = {
    "system": f"SYSTEM: Use these -\n{json.dumps(TIDE, indent=4)}\n\n"
    f"{json.dumps(TIDE | {'name': 'wind'})}\n",
    "chat": "USER: Tide?\n\n\nASSISTANT: <functioncall> "
    """{"name": "tide", "arguments": '{"port": "St John's"}'} <|endoftext|>\n\n\n"""
    'FUNCTION RESPONSE: {"tide": "low"}\n\n\nASSISTANT: Low. <|endoftext|>\n\n\n',
}


def test_xlam_gets_calls_and_json_schemas():
    record = converted(XLAM)
    assert record["tools"][0]["function"]["parameters"] == {
        "type": "object",
        "properties": {
            "ports": {"type": "array", "items": {"type": "string"}, "description": "Ports"},
            "type": {"type": "string", "description": "Kind", "default": "low"},
            "at": {"type": "array", "description": "Place (Tuple[float, float], optional)"},
        },
        "required": ["ports"],
    }
    (call,) = record["messages"][1]["tool_calls"]
    assert call["function"] == {"name": "tide", "arguments": '{"ports": ["Brest"]}'}


def test_glaives_transcript_gets_tools_calls_and_results():
    record = converted(GLAIVE)
    system, question, calling, result, answer = record["messages"]
    (call,) = calling["tool_calls"]
    assert [tool["function"]["name"] for tool in record["tools"]] == ["tide", "wind"]
    assert (system["content"], question, answer) == ("Use these", user("Tide?"), assistant("Low."))
    assert call["function"] == {"name": "tide", "arguments": """{"port": "St John's"}"""}
    assert result == {"role": "tool", "content": '{"tide": "low"}', "tool_call_id": call["id"]}


def test_calls_are_trained_and_a_broken_one_is_refused(trained, project):
    broken = GLAIVE | {"chat": GLAIVE["chat"].replace('"port"', "port")}
    texts = trained(XLAM, GLAIVE, broken)
    assert ("Brest" in texts[1], "St John's" in texts[2]) == (True, True)
    assert findings_of(project, "fault") == [(3, "call_shape")]


WHOLE = {"chosen": [Q, A], "rejected": [Q, BAD]}
TEXTS = {"chosen": "Four.", "rejected": "WRONG"}
PAIRS = {
    "UltraFeedback": {"prompt": "2+2?", "messages": [Q, A], "score_rejected": 0.0} | WHOLE,
    "Argilla's mix": {"chosen_rating": 5.0, "rejected_rating": 1.0} | WHOLE,
    "Argilla's Orca": {"system": "", "input": "2+2?", "original_rejected": "x", "rating": [9, 0]}
    | TEXTS,
    "Orca": {"system": "", "question": "2+2?"} | TEXTS,
    "Tulu 3": {"id": "a", "source": "x", "prompt": "2+2?"} | WHOLE,
    "hh-rlhf": {side: f"\n\nHuman: 2+2?\n\nAssistant: {text}" for side, text in TEXTS.items()},
    "chosen_messages": {"chosen_messages": [Q, A], "rejected_messages": [Q, BAD]},
    "a problem": {"problem": "2+2?", "prompt": None} | TEXTS,
    "a chosen beside a response": {"prompt": "2+2?", "response": "x", "chosen": "Four."}
    | {"rejected_response": "WRONG"},
    "sides as JSON": {
        "prompt": "2+2?",
        "chosen": json.dumps([Q, A]),
        "rejected": json.dumps([BAD]),
    },
    "a conversation": {"conversation": [Q]} | TEXTS,
    "Dahoas": {"prompt": "\n\nHuman: 2+2?\n\nAssistant:", "chosen": " Four.", "rejected": " WRONG"},
    "ms-swift": {"query": "2+2?", "response": "Four.", "rejected_response": "WRONG"},
}


def test_well_known_pairs_are_read(trained, project):
    assert trained(*PAIRS.values()) == {}
    assert findings_of(project, "fault") == []
    pairs = preference_lines(project, "pairs")
    parts = [[pair[key] for key in ("prompt", "chosen", "rejected")] for pair in pairs]
    assert parts == [[[Q], [A], [BAD]]] * len(PAIRS)


def test_a_pairs_input_follows_its_question():
    pair = preference_of({"problem": "Add.", "input": "2+2?"} | TEXTS)
    assert pair.sides[0]["messages"] == [user("Add.\n\n2+2?"), A]


def test_an_answer_may_write_some_other_dialogue_as_json():
    record = {"prompt": "Write a chat.", "completion": json.dumps([Q, A])}
    assert converted(record)["messages"] == [user("Write a chat."), assistant(json.dumps([Q, A]))]


def test_a_transcripts_earlier_turns_are_its_prompt():
    start = "\n\nHuman: Hi\n\nAssistant: Hello.\n\nWell?\n\nHuman: 2+2?\n\nAssistant: "
    pair = preference_of({side: start + text for side, text in TEXTS.items()})
    assert pair.sides[1]["messages"] == [user("Hi"), assistant("Hello.\n\nWell?"), Q, BAD]
    assert pair.answer_sizes == [1, 1]


def test_well_known_labelled_answers_are_read(trained, project):
    records = [
        {"prompt": [Q], "completion": [BAD]},
        {"prompt": "2+2?", "completion": [Q, BAD], "rating": 1.0},
        {"system": "", "question": "2+2?", "completion": "WRONG"},
    ]
    assert trained(*(record | {"label": False} for record in records)) == {}
    rows = preference_lines(project, "labelled")
    assert [(row["prompt"], row["completion"], row["label"]) for row in rows] == [
        ([Q], [BAD], False)
    ] * 3


BOTH = {"user": "q", "assistant": "a"}
OWN = {"q": "2+2?", "a": "Four."}


@pytest.mark.parametrize(
    ("record", "columns", "expected"),
    [
        (OWN | {"id": 1}, BOTH, {"id": 1, "messages": [Q, A]}),
        (OWN | {"messages": [Q, BAD]} | TEXTS, BOTH, {"messages": [Q, A]}),
        (
            OWN | {"output": "WRONG"},
            {"user": "q"},
            {"a": "Four.", "output": "WRONG", "messages": [Q]},
        ),
        (
            OWN | {"s": "Be brief.", "system": "No."},
            BOTH | {"system": "s"},
            {"messages": [SYSTEM, Q, A]},
        ),
        (OWN | {"s": None}, BOTH | {"system": "s"}, {"messages": [Q, A]}),
        (
            {"q": "2+2?", "label": 4},
            BOTH | {"assistant": "label"},
            {"messages": [Q, assistant("4")]},
        ),
        (
            {"input": {"q": "2+2?"}, "tries": ["Four."]},
            {"user": "input.q", "assistant": "tries.0"},
            {"tries": ["Four."], "messages": [Q, A]},
        ),
        ({"x.y": SHARED}, {"messages": "x.y"}, {"messages": [Q, A]}),
        ({"messages": [Q, BAD], "a": "Four."}, {"assistant": "a"}, {"messages": [Q, A]}),
        ({"problem": "2+2?", "a": "Four."}, {"assistant": "a"}, {"messages": [Q, A]}),
        (
            PAIRS["Tulu 3"],
            {"user": "prompt", "assistant": "chosen"},
            {"id": "a", "source": "x", "messages": [Q, A]},
        ),
        (
            {"question": "2+2?", "answer": "Four.", "s": "Be brief."},
            {"system": "s"},
            {"messages": [SYSTEM, Q, A]},
        ),
    ],
)
def test_columns_name_the_parts_of_a_conversation(record, columns, expected):
    given = copy.deepcopy(record)
    mapped = with_columns(given, columns)
    assert (converted(mapped), preference_of(mapped), given) == (expected, None, record)


def test_columns_name_the_parts_of_a_pair():
    record = {"q": "2+2?", "up": "Four.", "down": 5, "prompt": "No.", "rejected_response": "No."}
    pair = preference_of(with_columns(record, {"user": "q", "chosen": "up", "rejected": "down"}))
    assert pair.sides == [{"messages": [Q, A]}, {"messages": [Q, assistant("5")]}]
    pair = preference_of(with_columns(WHOLE, {"chosen": "rejected", "rejected": "chosen"}))
    assert pair.sides == [{"messages": [Q, BAD]}, {"messages": [Q, A]}]
    pair = preference_of(with_columns({"q": "2+2?"} | TEXTS, {"user": "q"}))
    assert pair.sides == [{"messages": [Q, A]}, {"messages": [Q, BAD]}]


@pytest.mark.parametrize(("value", "is_good"), [(1, True), ("bad", False), (False, False)])
def test_columns_name_a_label(value, is_good):
    mapped = with_columns(OWN | {"ok": value, "label": not is_good}, BOTH | {"label": "ok"})
    labelled = preference_of(mapped)
    assert (labelled.sides, labelled.is_good) == ([{"messages": [Q, A]}], is_good)


@pytest.mark.parametrize("key", ["context", "choices"])
def test_columns_lose_no_context(key):
    (fault,) = key_faults(with_columns(OWN | {key: "Sums."}, BOTH))
    assert f"marks: {{{key}: ignore}}" in fault


def test_no_columns_change_nothing():
    assert with_columns(OWN, {}) is OWN


def test_a_missing_column_is_named_with_those_that_were_found():
    with pytest.raises(FaultError) as raised:
        with_columns({"id": 1, "task": {"problem": "2+2?"}}, {"user": "task.problme"})
    assert str(raised.value) == (
        'it has no "task.problme", which columns names as "user" (found: id, task, task.problem). '
        'Did you mean "task.problem"?'
    )


@pytest.mark.parametrize(
    ("record", "line"),
    [
        (
            {"a_text": "Four.", "q_id": "a" * 30, "q_text": "2+2?"},
            "{user: q_text, assistant: a_text}",
        ),
        ({"set": "x", "frage": "2+2?", "antwort": "Vier."}, "{user: frage, assistant: antwort}"),
        (
            {"row": {"Ask me": "2+2?", "botReply": "4"}},
            '{user: "row.Ask me", assistant: row.botReply}',
        ),
        ({"title": "Sums", "dialog": SHARED}, "{messages: dialog}"),
        (
            {"Body": "Ann has 2.", "Question": "Twice?", "Answer": 4},
            "{user: Question, assistant: Answer}",
        ),
        ({"Query": "SELECT 1", "Question": "One?"}, "{user: Question, assistant: Query}"),
        (
            {"in": {"turns": [Q]}, "preferred": [A], "other": [BAD]},
            "{messages: in.turns, chosen: preferred, rejected: other}",
        ),
        ({"n": 1}, "{user: FIELD, assistant: FIELD}"),
    ],
)
def test_an_unknown_layout_is_refused_with_the_line_to_write(record, line):
    with pytest.raises(FaultError) as raised:
        message_list(record)
    assert str(raised.value).endswith(f"columns: {line}")


def test_a_lone_oasst_message_is_refused_with_the_file_to_use():
    with pytest.raises(FaultError, match=r"in other records.*trees\.jsonl"):
        message_list(converted(node("assistant", "Four.", parent_id="a")))


@pytest.mark.slow
def test_no_mutation_of_a_layout_stops_the_run(call):
    seeds = [record for record, _ in (*SETS.values(), *PROMPTS)]
    seeds += [*PAIRS.values(), *UNREAD.values(), XLAM, GLAIVE, OWN]
    rng = random.Random(0)
    records = [mutated(rng.choice(seeds), rng) for _ in range(8000)]
    Path("a.jsonl").write_bytes(jsonl(records))
    status, messages, result = call("validate", "a.jsonl", "--repair")
    assert (status, "error" in result) == (1, False), messages
    assert result["files"]["a.jsonl"]["valid"] > 300
