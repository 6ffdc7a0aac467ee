import json
from pathlib import Path

import pytest
import yaml

from dataprep_assets_tests.instruct.test_golden import GOLDEN, rows
from dataprep_assets_tests.support.project import jsonl

CASES = (GOLDEN / "cases.jsonl").read_bytes().split(b"\n")


def configure(model="open-mistral-7b", data=(), **top):
    config = {"data": {"instruct_data": "a.jsonl", **dict(data)}, "model_id_or_path": model}
    Path("train.yaml").write_text(yaml.safe_dump(config | {"run_dir": "run", **top}))


@pytest.fixture
def check(call):
    Path("a.jsonl").write_bytes(CASES[0] + b"\n" + CASES[3] + b"\n")
    return lambda *flags: call("validate", "--train_yaml", "train.yaml", *flags)


def test_the_published_example(check):
    configure(seq_len=32768, max_steps=500)
    expected = check()[2]["plan"]["expected"]
    assert (expected["train_tokens"], expected["eta"]) == (131_072_000, "00:52:44")
    faster = check("--gpus", "2", "--tokens-per-second", "16384")[2]["plan"]["expected"]
    assert (faster["train_tokens"], faster["eta"]) == (32_768_000, "00:21:40")


def test_the_recommended_plan_is_three_epochs(check):
    configure(seq_len=1)
    tokens = sum(row["n_tokens"] for row in rows("expected.jsonl") if row["line"] in (1, 4))
    recommended = check("--gpus", "1")[2]["plan"]["recommended"]
    assert (recommended["max_steps"], recommended["epochs"]) == (3 * tokens, "3.00")


@pytest.mark.parametrize(
    ("name", "params", "eta"),
    [
        ("params.json", {"dim": 4096, "moe": {"num_experts": 8}}, "00:06:09"),
        ("config.json", {"hidden_size": 4096, "vocab_size": 32768}, "00:05:35"),
        ("config.json", {"hidden_size": 4096, "num_local_experts": 8}, "00:06:09"),
        ("config.json", {"hidden_size": 99}, None),
    ],
)
def test_a_model_is_known_by_its_folder(check, name, params, eta):
    Path("model").mkdir()
    Path("model", name).write_text(json.dumps(params))
    configure("model")
    assert check()[2]["plan"]["expected"]["eta"] == eta


@pytest.mark.slow
def test_the_trainers_view_has_tekken_and_microbatches(check):
    configure("open-mistral-nemo", num_microbatches=4)
    plan = check()[2]["plan"]
    tekken = sum(row["n_tokens"] for row in rows("expected_tekken.jsonl") if row["line"] in (1, 4))
    assert plan["trainer"]["data_tokens"] == tekken != plan["expected"]["data_tokens"]
    assert plan["trainer"]["train_tokens"] == 4 * plan["expected"]["train_tokens"]


def test_the_trainers_view_has_each_prefix_of_a_last_only_conversation(check, call):
    records = [json.loads(CASES[line - 1]) for line in (14, 36, 37, 39)]
    records[3]["messages"].insert(0, {"role": "system", "content": "Be brief."})
    prefixes = [
        record | {"messages": record["messages"][:end]}
        for record in records
        for end, message in enumerate(record["messages"], 1)
        if message["role"] == "assistant"
    ]
    Path("a.jsonl").write_bytes(jsonl(records))
    Path("all.jsonl").write_bytes(jsonl(prefixes))
    configure()
    spelled_out = call("validate", "all.jsonl")[2]["files"]["all.jsonl"]["tokens"]
    assert check()[2]["plan"]["trainer"]["data_tokens"] == spelled_out
    configure(data={"instruct": {"dynamic_chunk_fn_call": False}})
    plan = check()[2]["plan"]
    assert plan["trainer"] == plan["expected"]


def test_every_mistake_in_the_sources_is_reported_before_any_data_is_read(check):
    configure(
        data={"instruct_data": "a.jsonl:0, gone.jsonl, ./a.jsonl:x", "eval_instruct_data": "raw"}
    )
    status, messages, _ = check()
    assert status == 2
    for part in ('"0" is not', '"x" is not', "gone.jsonl does not", "twice", "raw holds no .jsonl"):
        assert part in messages


def test_faults_of_all_files_are_reported_and_there_is_no_plan(check, project):
    project.put("x.jsonl", b"broken\n")
    project.put("deep/y.jsonl", CASES[0] + b"\n{}\n")
    Path("z.jsonl.gz").write_bytes(b"not gzip")
    Path("empty.jsonl").touch()
    configure(data={"instruct_data": "raw,z.jsonl.gz,empty.jsonl,a.jsonl"})
    status, _, result = check("--save_reports")
    assert [(fault["file"], fault["line"], fault["rule"]) for fault in result["faults"]] == [
        ("raw/deep/y.jsonl", 2, "messages_key"),
        ("raw/x.jsonl", 1, "not_json"),
        ("z.jsonl.gz", None, "unreadable"),
        ("empty.jsonl", None, "empty_source"),
    ]
    assert (status, "plan" in result, Path("train_stats.json").exists()) == (1, False, False)
    assert Path("data_errors.txt").read_text().startswith("raw/deep/y.jsonl:2: conversation error")


def test_evaluation_data_is_checked_not_counted_and_overlap_is_found(check):
    Path("eval.jsonl").write_bytes(b"\n".join([CASES[1], CASES[7], CASES[1]]))
    configure(data={"eval_instruct_data": "eval.jsonl"})
    status, _, result = check("--save_reports")
    assert [
        (warning["line"], warning["rule"], warning["message"]) for warning in result["warnings"]
    ] == [
        (3, "duplicate", "it repeats line 1"),
        (2, "eval_overlap", "it repeats a.jsonl:1"),
    ]
    stats = json.loads(Path("train_stats.json").read_text())
    assert (status, list(stats["expected"]["epochs_per_dataset"])) == (0, ["a.jsonl"])


@pytest.mark.parametrize(
    ("seq_len", "rules"), [(13, []), (8, ["too_long"]), (7, ["truncated_untrained", "too_long"])]
)
def test_length_warnings(call, seq_len, rules):
    """The conversation has 13 tokens, of which the first 8 are not trained."""
    Path("a.jsonl").write_bytes(CASES[0])
    _, messages, result = call("validate", "a.jsonl", "--seq-len", str(seq_len))
    assert [warning["rule"] for warning in result["warnings"]] == rules
    assert "  [INST]Name a small bird.[/INST]\n+ The wren.</s>\n" in messages


def test_a_tokenizer_without_a_template_is_refused(check):
    from importlib.resources import files

    configure()
    v2 = files("mistral_common") / "data" / "mistral_instruct_tokenizer_240216.model.v2"
    for name, cause in (("tokenizer.json", "has no chat template"), (str(v2), "version 3 or 7")):
        status, messages, _ = check("--tokenizer", name)
        assert (status, cause in messages) == (2, True), messages


def test_a_configuration_with_data_that_the_trainer_cannot_open_has_a_fault(check):
    Path("a.jsonl").write_text(json.dumps([json.loads(CASES[0])], indent=1))
    configure()
    status, _, result = check()
    assert (status, [fault["rule"] for fault in result["faults"]]) == (1, ["not_jsonl"])
