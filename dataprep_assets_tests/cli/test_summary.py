"""What a build prints while it runs, and at its end."""

import io
import sys
import time

import pytest

from dataprep_assets.operations.progress import Display
from dataprep_assets_tests.support.cleaning import prose


def test_a_summary_says_what_was_built_left_out_and_where(project, call):
    project.write("a.jsonl", [prose(1, 9), prose(1, 9), "", prose(2, 9)])
    project.configure(dataset={"dedup": "exact", "sequences_per_shard": 99})
    lines = call("build")[1].splitlines()
    assert any(line.endswith("s. Worked on 1 of 1 input file.") for line in lines)
    assert f"pretrain: {len(project.published())} sequences of 32 ids in 1 shard" in lines
    assert "  Left out: 1 empty record, 1 duplicate document" in lines
    assert "  Output: out/datasets/pretrain/manifest.jsonl" in lines
    assert lines[lines.index("Next:") + 1].startswith("  dataprep trace pretrain 0")


def test_an_idle_build_of_many_outputs_has_one_line_for_each(project, call):
    project.fill()
    for name in ("second", "third"):
        project.add_dataset(name)
    project.build()
    lines = call("build")[1].splitlines()
    assert lines[0] == "Everything is up to date."
    assert [line.split()[-1] for line in lines if "third" in line] == ["out/datasets/third"]


def test_a_named_output_is_shown_in_full_however_many_it_depends_on(project, call):
    project.fill()
    project.configure(dataset={"keep": {"documents": 10}})
    project.add_dataset("second", after="pretrain", keep={"documents": 10})
    project.add_dataset("third", after=["pretrain", "second"])
    project.build()
    assert "  Output: out/datasets/third/manifest.jsonl" in call("build", "third")[1]


def test_the_table_of_outputs_marks_one_that_failed(project, call):
    project.fill()
    project.add_dataset("second")
    project.add_dataset("third", seq_len=10**6)
    status, said, _ = call("build")
    lines = said.splitlines()
    assert status == 1
    assert [line.split()[1] for line in lines if line.startswith("third  ")] == ["failed"]


def test_a_build_that_reads_no_input_says_so(project, call):
    project.fill()
    project.build()
    project.configure(dataset={"seed": 1})
    assert "s. No input file had to be read again." in call("build")[1]


@pytest.mark.slow
def test_a_file_that_fails_in_several_assets_is_one_failure(project, call):
    project.put("a.jsonl.gz", b"not gzip")
    project.configure(dataset={"dedup": "near"})
    status, said, _ = call("build")
    assert status == 1
    assert "with 1 failure." in said
    assert said.count("\nfailed: ") == 1


def test_the_summary_of_a_cleaned_corpus_fits_a_terminal(project, call, monkeypatch):
    project.write(
        "a.jsonl", [*map(prose, range(30)), prose(1), "Too short.", "a@example.com " * 99]
    )
    project.configure(corpus={"clean": {"recipe": "fineweb", "language": False}})
    project.configure(dataset={"dedup": "exact", "validation": 0.3, "keep": {"documents": 9}})
    monkeypatch.setenv("COLUMNS", "80")
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    lines = call("build")[1].rpartition("\x1b[K")[2].partition("  For open_lm")[0].splitlines()
    assert any("dropped if" in line for line in lines)
    assert [line for line in lines if len(line) > 80] == []


def test_advice_for_the_tokenize_command_names_flags_at_any_width(project, call, monkeypatch):
    project.write("a.jsonl", ["a"])
    monkeypatch.setattr(sys.stderr, "isatty", lambda: True)
    arguments = ["--input-files", "raw", "--output-dir", "shards", "--tokenizer", "tokenizer.json"]
    for width in range(40, 100, 9):
        monkeypatch.setenv("COLUMNS", str(width))
        assert "--seq-len" in call("tokenize", *arguments)[1]


def test_whole_documents_that_fill_no_sequence_get_a_note(project, call):
    project.write("a.jsonl", ["a"])
    project.configure(dataset={"format": "megatron", "seq_len": 99})
    assert "training set has 2 tokens, which is less than one sequence of 100" in call("build")[1]


def test_a_log_follows_one_of_the_steps_that_share_a_pass(monkeypatch):
    log, now = io.StringIO(), [0.0]
    monkeypatch.setattr(sys, "stderr", log)
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    display = Display()
    bars = [display.begin(f"web/{asset}", 40_000_000, "B") for asset in ("leaks_a_b", "tokens")]
    for now[0] in range(1, 41):
        for advance in bars:
            advance(1_000_000)
    assert log.getvalue().splitlines() == [
        "Searching web for evaluation text: 10% of 40.0MB, 00:36 left",
        "Searching web for evaluation text: 85% of 40.0MB, 00:06 left",
        "Searching web for evaluation text: done after 00:40",
    ]
