"""Against what mistral-finetune's validator and mistral-common gave for the same input."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

GOLDEN = Path(__file__).parent.parent / "golden" / "instruct"


def rows(name):
    return [json.loads(line) for line in (GOLDEN / name).read_bytes().split(b"\n") if line]


def test_verdicts_categories_rules_and_warnings(call):
    status, _, result = call("validate", str(GOLDEN / "cases.jsonl"))
    expected = rows("expected.jsonl")
    assert status == 1
    assert {fault["line"]: (fault["category"], fault["rule"]) for fault in result["faults"]} == {
        row["line"]: (row["category"], row["rule"])
        for row in expected
        if row["verdict"] == "invalid"
    }
    warned = {
        (warning["line"], warning["rule"])
        for warning in result["warnings"]
        if warning["rule"] != "duplicate"
    }
    assert warned == {
        (row["line"], rule) for row in expected for rule in row.get("suggested_warnings", [])
    }
    valid = [row for row in expected if row["verdict"] == "ok"]
    (file,) = result["files"].values()
    assert file["tokens"] == sum(row["n_tokens"] for row in valid)
    assert file["trained_tokens"] == sum(row["n_trained"] for row in valid)
    lengths = sorted(row["n_tokens"] for row in valid)
    assert (file["lengths"]["p50"], file["lengths"]["max"]) == (lengths[25], lengths[-1])


@pytest.mark.parametrize(
    ("tokenizer", "name"),
    [
        ("mistral-v3", "expected.jsonl"),
        ("mistral-tekken", "expected_tekken.jsonl"),
        ("mistral-v7", "expected_v7.jsonl"),
    ],
)
def test_ids_and_masks(project, tokenizer, name):
    shutil.copy(GOLDEN / "cases.jsonl", project.raw)
    project.configure(
        instruct={"chat": {"files": "raw", "tokenizer": tokenizer, "max_rejected": 1}}
    )
    assert project.build("chat").failed == []
    table = pq.read_table(project.out / "instruct/chat/tokens/cases.parquet").to_pylist()
    by_line = {row["line"]: row for row in table}
    assert by_line.pop(58), "the assets convert this line from ShareGPT"
    expected = {row["line"]: row for row in rows(name) if row.get("tokens")}
    assert by_line.keys() == expected.keys()
    for line, row in expected.items():
        mask = [digit == "1" for digit in row["mask"]]
        labels = [token if kept else -100 for token, kept in zip(row["tokens"], mask, strict=True)]
        assert by_line[line] == {
            "input_ids": row["tokens"],
            "labels": labels,
            "loss_mask": mask,
            "line": line,
        }


@pytest.mark.parametrize(
    ("tokenizer", "name"),
    [
        ("mistral-v3", "pretrain_expected.jsonl"),
        ("mistral-tekken", "pretrain_expected_tekken.jsonl"),
    ],
)
def test_pretraining_lines(call, tokenizer, name):
    path = str(GOLDEN / "pretrain_cases.jsonl")
    result = call("validate", path, "--pretraining", "--tokenizer", tokenizer)[2]
    assert [(fault["line"], fault["category"], fault["rule"]) for fault in result["faults"]] == [
        (row["line"], row["category"], row["rule"])
        for row in rows("pretrain_expected.jsonl")
        if row["rule"]
    ]
    assert result["files"][path]["trained_tokens"] == sum(
        row.get("n_tokens") or 0 for row in rows(name)
    )


@pytest.mark.parametrize(
    ("name", "valid", "faults", "warnings"),
    [
        ("crlf", 2, [], []),
        ("no_final_newline", 2, [], []),
        ("bom", 2, [], [(1, "byte_order_mark")]),
        ("trailing_blank", 1, [], [(2, "blank_line")]),
        ("latin1_byte", 2, [(2, "json")], []),
    ],
)
def test_files_as_they_are_saved(call, name, valid, faults, warnings):
    shutil.copy(GOLDEN / "files" / f"{name}.jsonl", "a.jsonl")
    status, _, result = call("validate", "a.jsonl", "--create_corrected")
    assert (status, result["files"]["a.jsonl"]["tokens"]) == (len(faults), 13 * valid)
    assert [(fault["line"], fault["category"]) for fault in result["faults"]] == faults
    assert [
        (w["line"], w["rule"]) for w in result["warnings"] if w["rule"] != "duplicate"
    ] == warnings
    assert Path("a.jsonl.corrected").exists() == bool(faults or warnings)
    if faults or warnings:
        lines = Path("a.jsonl.corrected").read_text().splitlines()
        assert len([json.loads(line) for line in lines]) == valid


def test_a_corrected_file_has_the_valid_lines_unchanged(call):
    shutil.copy(GOLDEN / "cases.jsonl", ".")
    call("validate", "cases.jsonl", "--create_corrected", "--save_reports")
    lines = (GOLDEN / "cases.jsonl").read_bytes().split(b"\n")
    valid = [
        lines[row["line"] - 1] + b"\n" for row in rows("expected.jsonl") if row["verdict"] == "ok"
    ]
    assert Path("cases.jsonl.corrected").read_bytes() == b"".join(valid)
    assert len(Path("data_errors.txt").read_text().splitlines()) == 59
    assert call("validate", "cases.jsonl.corrected")[0] == 0


@pytest.mark.parametrize("suffix", ["", "_8x22b"])
def test_train_stats(call, project, suffix):
    shutil.copytree(
        GOLDEN / "plan", ".", dirs_exist_ok=True, ignore=shutil.ignore_patterns("train_s*")
    )
    expected = json.loads((GOLDEN / "plan" / f"train_stats{suffix}.json").read_text())["expected"]
    assert call("validate", "--train_yaml", f"train{suffix}.yaml", "--save_reports")[0] == 0
    project.configure(finetunes={"tune": {"train_yaml": f"train{suffix}.yaml"}})
    assert project.build("tune").failed == []
    for path in ("train_stats.json", "out/finetunes/tune/train_stats.json"):
        assert json.dumps(json.loads(Path(path).read_text())["expected"]) == json.dumps(expected)


OUTCOMES = [
    None,
    None,
    None,
    "content_xor_calls",
    "repair",
    "role_order",
    None,
    "repair",
    "repair",
    None,
]


@pytest.mark.parametrize(
    ("report", "outcome"), list(zip(rows("reported_faults.jsonl"), OUTCOMES, strict=True))
)
def test_reported_faults_are_accepted_repaired_or_named(call, report, outcome):
    given = report["input"]
    Path("chat.jsonl").write_text(given.get("data") or json.dumps(rows("plan/chat.jsonl")[0]))
    if "yaml" in given:
        Path("train.yaml").write_text(given["yaml"])
        Path("model").mkdir()
        if given["params_json"]:
            Path("model/params.json").write_text(given["params_json"])
        status, _, result = call("validate", "--train_yaml", "train.yaml")
        assert (status, bool(result["plan"]["expected"]["eta"])) == (0, bool(given["params_json"]))
        return
    assert call("validate", "chat.jsonl")[0] == bool(outcome)
    rules = [fault["rule"] for fault in call("validate", "chat.jsonl", "--repair")[2]["faults"]]
    assert rules == ([] if outcome in (None, "repair") else [outcome])
