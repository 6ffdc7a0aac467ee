import copy
import gzip
import json
import random
import shutil
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from dataprep_assets_tests.instruct.test_golden import GOLDEN, rows
from dataprep_assets_tests.support.project import jsonl

USER, ANSWER = {"role": "user", "content": "Q"}, {"role": "assistant", "content": "A"}
SYSTEM = {"role": "system", "content": "S"}
FUNCTION = {"name": "f", "description": "d", "parameters": {"type": "object"}}
CALLED = {"name": "f", "arguments": '{"a": 1}'}


def repaired(call, name, data):
    Path(name).write_bytes(data)
    status, _, result = call("validate", name, "--repair")
    assert (status, Path(name).read_bytes()) == (0, data), result["faults"]
    assert call("validate", f"{name}.repaired.jsonl")[0] == 0
    return [json.loads(line) for line in Path(f"{name}.repaired.jsonl").read_bytes().splitlines()]


def turns(*pairs):
    return [{"from": speaker, "value": value} for speaker, value in pairs]


def test_layouts_are_named_and_converted(call):
    records = [
        {"id": 1, "system": "S", "conversations": turns(("human", "Q"), ("gpt", "A"))},
        {"instruction": "Q", "input": "more", "output": "A", "history": [["Q", "A"]]},
        {"messages": [{"role": "developer", "content": "S"}, USER, ANSWER]},
        {"prompt": "Q", "completion": "A"},
    ]
    assert repaired(call, "a.json.gz", gzip.compress(json.dumps(records).encode())) == [
        {"id": 1, "messages": [SYSTEM, USER, ANSWER]},
        {"messages": [USER, ANSWER, {"role": "user", "content": "Q\n\nmore"}, ANSWER]},
        {"messages": [SYSTEM, USER, ANSWER]},
        {"messages": [USER, ANSWER]},
    ]
    result = call("validate", "a.json.gz")[2]
    for fault, name in zip(
        result["faults"], ["ShareGPT", "Alpaca", "OpenAI", "prompt"], strict=True
    ):
        assert name in fault["message"] and "the trainer needs converted" in fault["message"]
    assert [warning["rule"] for warning in result["warnings"]] == ["not_jsonl"]


@pytest.mark.parametrize(
    "record",
    [
        {
            "tools": json.dumps([FUNCTION]),
            "conversations": turns(
                ("human", "Q"),
                ("function_call", '{"name": "f", "arguments": {"a": 1}}'),
                ("observation", "R"),
                ("gpt", "A"),
            ),
        },
        {
            "functions": [FUNCTION],
            "messages": [
                USER,
                {"role": "assistant", "content": None, "function_call": CALLED},
                {"role": "function", "content": "R"},
                ANSWER,
                USER,
            ],
        },
    ],
)
def test_tool_turns_become_calls_and_results_with_matching_ids(call, record):
    (converted,) = repaired(call, "a.jsonl", jsonl([record]))
    assert repaired(call, "b.jsonl", jsonl([record])) == [converted]
    user, calling, result, answer = converted["messages"]
    (made,) = calling["tool_calls"]
    assert (user, answer, converted["tools"]) == (
        USER,
        ANSWER,
        [{"type": "function", "function": FUNCTION}],
    )
    assert {key: made["function"][key] for key in CALLED} == CALLED
    assert result == {"role": "tool", "content": "R", "tool_call_id": made["id"]}


def test_results_keep_their_own_calls_when_ids_change(call):
    calls = [{"id": f"call_{n}", "function": CALLED | {"name": f"f{n}"}} for n in (1, 2)]
    results = [{"role": "tool", "content": f"f{n}", "tool_call_id": f"call_{n}"} for n in (2, 1)]
    record = {"messages": [USER, {"role": "assistant", "tool_calls": calls}, *results, ANSWER]}
    messages = repaired(call, "a.jsonl", jsonl([record]))[0]["messages"]
    by_id = {
        tool_call["id"]: tool_call["function"]["name"] for tool_call in messages[1]["tool_calls"]
    }
    assert {message["tool_call_id"]: message["content"] for message in messages[2:4]} == by_id


@pytest.mark.slow
def test_parquet_with_null_padding_gives_the_original_tokens(call):
    def record(name):
        tool = FUNCTION | {"parameters": {"properties": {name: {"type": "string"}}}}
        made = {"id": "abcdefghi", "function": {"name": "f", "arguments": {name: "x"}}}
        return {
            "messages": [USER, {"role": "assistant", "tool_calls": [made]}],
            "tools": [{"function": tool}],
        }

    records = [record("a"), record("b")]
    pq.write_table(pa.Table.from_pylist(records), "made.parquet")
    assert repaired(call, "a.parquet", Path("made.parquet").read_bytes()) == repaired(
        call, "a.jsonl", jsonl(records)
    )


def test_repair_leaves_valid_lines_alone_and_says_what_it_changed(call):
    shutil.copy(GOLDEN / "cases.jsonl", ".")
    result = call("validate", "cases.jsonl", "--repair")[2]
    names = {row["line"]: row["name"] for row in rows("expected.jsonl")}
    changed = {names[repair["line"]]: repair["rule"] for repair in result["repairs"]}
    valid = {row["name"] for row in rows("expected.jsonl") if row["verdict"] == "ok"}
    assert {name: changed[name] for name in valid & changed.keys()} == {
        "empty_user": "dropped",
        "assistant_only_spaces": "dropped",
    }
    mendable = {
        *("sharegpt_shape", "messages_is_string", "ends_with_user", "ends_with_result"),
        *("role_unknown", "assistant_text_chunks", "tools_is_string", "tool_without_function"),
        *("tool_description_null", "tool_parameters_string", "call_without_id", "arguments_object"),
        *(
            "call_id_openai_style",
            "result_without_id",
            "result_content_object",
            "legacy_function_call",
        ),
    }
    assert mendable <= changed.keys()
    assert call("validate", "cases.jsonl.repaired.jsonl")[0] == 0


def test_a_folders_copies_go_beside_it(call, project):
    project.put("sub/a.json", json.dumps([{"prompt": "Q", "completion": "A"}]).encode())
    call("validate", "raw", "--repair")
    assert json.loads(Path("raw.repaired/sub/a.json.jsonl").read_text()) == {
        "messages": [USER, ANSWER]
    }


@pytest.mark.slow
def test_real_files(call, project, real_data):
    shutil.copytree(real_data / "instruct", "real")
    paths = sorted(map(str, Path("real").glob("*.json")))
    assert len(call("validate", *paths)[2]["faults"]) == 891
    status, _, result = call("validate", *paths, "--repair")
    assert (status, [file["valid"] for file in result["files"].values()]) == (0, [91, 500, 300])
    result = call("validate", "real/openai_toy_chat_fine_tuning.jsonl")[2]
    assert [fault["line"] for fault in result["faults"]] == [4]
    assert [(warning["line"], warning["rule"]) for warning in result["warnings"]] == [
        (5, "too_long")
    ]
    assert next(iter(result["files"].values()))["tokens"] == 39 + 90 + 20 + 12_024
    project.configure(instruct={"chat": {"files": "real/*.json", "max_rejected": 0}})
    assert project.build("chat").failed == []
    tables = (pq.read_table(file) for file in (project.out / "instruct/chat/tokens").iterdir())
    assert sum(len(table["line"].unique()) for table in tables) == 891


ODD = [
    None,
    True,
    0,
    -1,
    1e999,
    10**400,
    "",
    " ",
    "\ud800",
    "user",
    "tool",
    "[",
    "[" * 5000,
    "9" * 5000,
]
ODD += [
    [],
    {},
    [[]],
    [None],
    [{}],
    {"a": None},
    {"name": 1},
    ["a", "b"],
    {"pattern": "("},
    {"$ref": 1},
]
KEYS = [
    "text",
    "tools",
    "tool_calls",
    "function_call",
    "functions",
    "weight",
    "only_last",
    "system",
]
KEYS += ["system_prompt", "history", "from", "name", "interactions", "conversations", "role", "id"]


def mutated(record, rng):
    record = copy.deepcopy(record)
    for _ in range(rng.randint(1, 3)):
        place = record
        while place and rng.random() < 0.75:
            inner = rng.choice(list(place.values()) if isinstance(place, dict) else place)
            place = inner if isinstance(inner, dict | list) else place
        keys = [*place, rng.choice(KEYS)] if isinstance(place, dict) else range(len(place))
        if keys and rng.random() < 0.8:
            place[rng.choice(keys)] = copy.deepcopy(rng.choice(ODD))
        elif place:
            del place[rng.choice(keys[: len(place)])]
    return record


@pytest.mark.parametrize("flags", [[], ["--repair"], ["--tokenizer", "mistral-v7"]])
@pytest.mark.slow
def test_no_mutation_of_a_conversation_stops_the_run(call, flags):
    lines = (GOLDEN / "cases.jsonl").read_bytes().split(b"\n")
    seeds = [json.loads(line) for line in lines[:51] + lines[57:111]]
    seeds += [{"instruction": "Q", "input": "", "output": "A", "history": [["Q", "A"]]}] * 5
    seeds += [{"conversations": turns(("human", "Q"), ("function_call", json.dumps(CALLED)))}] * 5
    rng = random.Random(0)
    Path("a.jsonl").write_bytes(jsonl(mutated(rng.choice(seeds), rng) for _ in range(8000)))
    status, messages, result = call("validate", "a.jsonl", *flags)
    assert (status, "error" in result) == (1, False), messages
    file = result["files"]["a.jsonl"]
    dropped = sum(repair["rule"] in ("dropped", "switched_off") for repair in result["repairs"])
    assert file["valid"] + len(result["faults"]) + dropped == 8000
    assert file["valid"] > 300
    if file["copy"]:
        again = call("validate", file["copy"])[2]
        assert (again["faults"], again["files"][file["copy"]]["tokens"]) == ([], file["tokens"])


@pytest.mark.parametrize("key", ["parameters", "args", "unheard_of"])
def test_repair_never_replaces_arguments_with_nothing(call, key):
    calling = {"role": "assistant", "tool_calls": [{"name": "f", key: {"a": 1}}]}
    data = jsonl([{"messages": [USER, calling]}])
    if key == "unheard_of":
        Path("a.jsonl").write_bytes(data)
        assert call("validate", "a.jsonl", "--repair")[2]["faults"][0]["rule"] == "call_shape"
        return
    (made,) = repaired(call, "a.jsonl", data)[0]["messages"][1]["tool_calls"]
    assert made["function"] == CALLED


def test_results_without_ids_are_matched_by_name(call):
    calling = {"role": "assistant", "tool_calls": [CALLED | {"name": name} for name in "fg"]}
    results = [{"role": "tool", "name": name, "content": "R"} for name in "gf"]
    messages = repaired(call, "a.jsonl", jsonl([{"messages": [USER, calling, *results, ANSWER]}]))[
        0
    ]["messages"]
    by_id = {
        tool_call["id"]: tool_call["function"]["name"] for tool_call in messages[1]["tool_calls"]
    }
    assert {message["tool_call_id"]: message["name"] for message in messages[2:4]} == by_id


def test_copies_and_reports_replace_neither_inputs_nor_each_other(call, project):
    for name in ("a.json", "a.json.jsonl"):
        project.put(name, jsonl([{"prompt": name, "completion": "A"}]))
    call("validate", "raw", "--repair")
    assert len({path.read_bytes() for path in Path("raw.repaired").iterdir()}) == 2
    assert call("validate", "raw/a.json", "--error_report_txt", "raw/a.json")[0] == 2
    assert "prompt" in json.loads(Path("raw/a.json").read_text())
