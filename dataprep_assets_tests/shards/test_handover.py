import glob
import html
import subprocess
import textwrap
from itertools import chain

import numpy as np
import pytest
from braceexpand import braceexpand

from dataprep_assets.loader import TokenLoader
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.handover import flags_of, lines_for


def test_open_lms_flags_name_the_build_and_count_its_tokens(project, call):
    project.fill()
    project.configure(dataset={"packing": "best_fit", "validation": 0.2, "format": "json.gz"})
    flags = flags_of(*lines_for(call("build")[1], "open_lm"))
    build, held_out = project.dataset / project.info()["build"], project.dataset / "validation"
    assert flags["--dataset-manifest"] == [f"{build}/manifest.jsonl"]
    assert flags["--data-key"] == flags["--val-data-key"] == ["json.gz"]
    assert flags["--train-num-samples"] == [str(31 * len(shards.sequences(project.dataset)))]
    assert flags["--target-mask-individual"] == [str(project.tokenizer.token_to_id("<|padding|>"))]
    assert list(braceexpand(*flags["--val-data"])) == list(map(str, shards.shard_paths(held_out)))


def test_a_pad_that_is_the_end_of_text_gets_a_warning_and_is_not_masked_by_id(project, call):
    project.fill()
    tokenizer = {"name": "tokenizer.json", "pad_token": "<|endoftext|>"}
    project.configure(tokenizer=tokenizer)
    assert "the pad is also" not in call("build")[1]
    project.configure(dataset={"packing": "best_fit"})
    said = call("build")[1]
    assert "note: pretrain: the pad is also the end-of-text" in said
    assert "--target-mask-individual" not in said


def test_nanogpts_file_is_the_stream(project, call, small_shards, tmp_path):
    project.fill()
    project.configure(dataset={"format": "megatron", "validation": 0.2})
    subprocess.run(["bash", "-ec", "\n".join(lines_for(call("build")[1], "nanoGPT"))], cwd=tmp_path)
    for name, folder in (("train", project.dataset), ("val", project.dataset / "validation")):
        expected = list(chain.from_iterable(shards.megatron_documents(folder)))
        assert np.memmap(tmp_path / f"{name}.bin", np.uint16, "r").tolist() == expected


@pytest.mark.parametrize(("extra", "flag"), [(0, "-i"), (65_000, "--input_bin")])
def test_llmcs_pattern_matches_the_shards_alone(project, call, small_shards, extra, flag):
    project.fill()
    project.enlarge_vocabulary(extra)
    project.configure(dataset={"format": "llmc"})
    said = call("build")[1]
    expected = [str(path.with_suffix(".bin")) for path in shards.shard_paths(project.dataset)]
    assert sorted(glob.glob(*flags_of(*lines_for(said, "llm.c"))[flag])) == expected
    assert ("modded-nanogpt" in said) == (not extra)


@pytest.mark.parametrize("format", ["json", "megatron", "llmc"])
def test_the_card_and_the_ui_have_the_summarys_text(project, call, format):
    project.fill()
    project.configure(dataset={"format": format, "validation": 0.2})
    said = call("build")[1]
    (task,) = (task for task in project.survey() if task.step.name == "pretrain/shards")
    shown = task.step.metadata(task)["for the trainer"].text
    card = html.unescape((project.dataset / project.info()["build"] / "report.html").read_text())
    assert textwrap.indent(shown, "  ") in said
    assert shown.replace(str(project.out), "OUTPUT") in card
    loader = eval(*lines_for(said, "PyTorch"), {"TokenLoader": TokenLoader})
    assert next(iter(loader))["labels"].shape == (8, 32)
