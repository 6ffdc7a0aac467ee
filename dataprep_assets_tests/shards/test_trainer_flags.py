"""The printed flags, against rules that were read from each trainer's source.

docs/reference/trainers.md names the versions.
"""

import glob
import html
import os
import pickle
import re
import shlex
import shutil
import subprocess
import sys
import textwrap
from itertools import chain
from pathlib import Path

import numpy as np
import pytest
from braceexpand import braceexpand

from dataprep_assets.loader import TokenLoader
from dataprep_assets.shards.builds.build import open_build
from dataprep_assets.shards.describe.trainer_flags import Split, TrainerFlags
from dataprep_assets.storage.locate import locate
from dataprep_assets_tests.support import shards
from dataprep_assets_tests.support.handover import comments_for, flags_of, lines_for

ON_TRAINING_DATA = "val loss is on training data"


def build_and_show(project):
    """Build, and return the trainers' part of the summary. This is quicker than the command."""
    (plan,) = (plan for plan in project.build().finished if plan.step.name == "pretrain/shards")
    return textwrap.indent(plan.step.outcome(plan).for_trainers, "  ")


def number(flags, name, default=None):
    return int(flags.get(name, [default])[0])


def llmc_ids(pattern):
    """The 16-bit ids of each file that a pattern matches."""
    return [np.fromfile(path, "<u2", offset=1024) for path in sorted(glob.glob(pattern))]


def run_in(folder, lines):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    environment = os.environ | {"PATH": path}
    subprocess.run(["bash", "-ec", "\n".join(lines)], cwd=folder, env=environment, check=True)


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


@pytest.mark.parametrize("per_shard", [1, 7, 20, 50, 10_000])
@pytest.mark.parametrize("count", [2, 60])
def test_open_lm_finishes_on_as_many_gpus_as_the_comment_says(project, per_shard, count):
    project.fill(count=count)
    project.configure(dataset={"sequences_per_shard": per_shard})
    said = build_and_show(project)
    flags = flags_of(*lines_for(said, "open_lm"))
    limit = int(re.search(r"at most (\d+) GPU", comments_for(said, "open_lm"))[1])
    sizes = sorted(entry["num_sequences"] for entry in shards.manifest(project.dataset))
    batch = number(flags, "--global-batch-size", 64)
    steps = number(flags, "--train-num-samples") // 31 // batch
    assert steps > 0
    for gpus in (gpus for gpus in range(1, limit + 1) if batch % gpus == 0):
        # A pass deals out whole rounds of shards, at worst with the short one among them. It ends
        # when one GPU has no batch left, and counts as failed below 91% of its expected steps.
        used = sizes[: len(sizes) // gpus * gpus]
        made = min(sum(used[gpu::gpus]) for gpu in range(gpus)) // (batch // gpus)
        further_passes = -(-steps // made) - 1
        assert not further_passes or "--multiple-data-passes" in flags
        assert gpus > 1 or not further_passes
        if made < 0.91 * (sum(used) // batch):
            assert further_passes <= number(flags, "--data-tolerate-num-ckpts", 0)


@pytest.mark.slow
def test_open_lm_gets_validation_shards_on_s3_through_a_command(project, call, s3):
    project.fill()
    project.configure(dataset={"validation": 0.3}, output="s3://bucket/out")
    flags = flags_of(*lines_for(call("build")[1], "open_lm"))
    assert s3.exists(*flags["--dataset-manifest"])
    # webdataset opens no s3:// address, but runs what follows "pipe:".
    commands = [shlex.split(url) for url in braceexpand(*flags["--val-data"])]
    tars = s3.glob("bucket/out/datasets/pretrain/validation/*/*.tar")
    assert commands == [["pipe:aws", "s3", "cp", f"s3://{tar}", "-"] for tar in tars]


@pytest.mark.parametrize("validation", [0, 0.3])
@pytest.mark.parametrize("shard_count", ["one", "several"])
def test_megatron_evaluates_only_what_it_is_given(project, request, validation, shard_count):
    if shard_count == "several":
        request.getfixturevalue("small_shards")
    project.fill(count=40)
    project.configure(dataset={"format": "megatron", "validation": validation})
    flags = flags_of(*lines_for(build_and_show(project), "Megatron"))
    # It evaluates 100 batches by default, and always divides by the interval.
    assert (number(flags, "--eval-iters", 100) > 0) == ("--valid-data-path" in flags)
    assert ("--valid-data-path" in flags) == bool(validation)
    assert number(flags, "--eval-interval") > 0
    # A list of prefixes has the samples of one epoch, and only the cyclic loader starts again.
    assert (flags.get("--dataloader-type") == ["cyclic"]) == (shard_count == "several")


def test_megatron_is_told_the_vocabulary_and_the_length(project):
    project.fill()
    project.configure(dataset={"format": "megatron"})
    flags = flags_of(*lines_for(build_and_show(project), "Megatron"))
    assert flags["--tokenizer-type"] == ["NullTokenizer"]
    assert number(flags, "--vocab-size") == project.tokenizer.get_vocab_size()
    assert number(flags, "--null-tokenizer-eod-id") == project.ids("")[-1]
    assert number(flags, "--seq-length") == 31


@pytest.mark.parametrize(("format", "trainer"), [("megatron", "Megatron"), ("llmc", "llm.c")])
def test_flags_for_whole_documents_on_s3_name_the_copy(project, monkeypatch, format, trainer):
    project.fill()
    project.configure(dataset={"format": format, "validation": 0.3})
    project.build()
    builds = [open_build(locate(str(project.dataset / side))) for side in ("", "validation")]
    splits = [Split(f"s3://bucket{build.folder.url}", build.info()) for build in builds]
    said = textwrap.indent(TrainerFlags(f"s3://bucket{project.out}", {}, *splits).text(), "  ")
    monkeypatch.chdir(project.folder)
    for line in lines_for(said, "a copy"):
        *command, source, copy = shlex.split(line)
        assert command == ["aws", "s3", "sync"]
        shutil.copytree(source.removeprefix("s3://bucket"), copy)
    flags = flags_of(*lines_for(said, trainer))
    names = ("-i", "-j") if format == "llmc" else ("--train-data-path", "--valid-data-path")
    for name, folder in zip(names, ("pretrain", "pretrain/validation"), strict=True):
        (copied,) = glob.glob(flags[name][0].removesuffix(".bin") + ".bin")
        (stored,) = project.out.glob(f"datasets/{folder}/*/shard-*.bin")
        assert Path(copied).read_bytes() == stored.read_bytes()


@pytest.mark.parametrize("validation", [0, 0.2])
def test_nanogpt_finds_the_stream_and_its_vocabulary(project, small_shards, tmp_path, validation):
    project.fill()
    project.configure(dataset={"format": "megatron", "validation": validation, "seq_len": 4096})
    said = build_and_show(project)
    run_in(tmp_path, lines_for(said, "nanoGPT, in its folder"))
    (line,) = lines_for(said, "nanoGPT's train.py")
    settings = dict(word.removeprefix("--").split("=") for word in line.split())
    data = tmp_path / "data" / settings["dataset"]
    evaluated = project.dataset / "validation" if validation else project.dataset
    for name, folder in (("train", project.dataset), ("val", evaluated)):
        expected = list(chain.from_iterable(shards.megatron_documents(folder)))
        assert np.memmap(data / f"{name}.bin", np.uint16, "r").tolist() == expected
        assert int(settings["block_size"]) < len(expected)
    size = project.tokenizer.get_vocab_size()
    assert pickle.loads((data / "meta.pkl").read_bytes()) == {"vocab_size": size}
    assert (ON_TRAINING_DATA in comments_for(said, "nanoGPT's")) == (not validation)


@pytest.mark.parametrize("validation", [0, 0.2])
@pytest.mark.parametrize("seq_len", [31, 2048])
def test_llmcs_batch_fits_every_shard_on_eight_gpus(project, validation, seq_len):
    project.fill()
    project.configure(dataset={"format": "llmc", "validation": validation, "seq_len": seq_len})
    said = build_and_show(project)
    flags = flags_of(*lines_for(said, "llm.c"))
    batch, length = number(flags, "-b", 4), number(flags, "-t", 1024)
    assert length % 4 == 0
    assert length <= min(seq_len, 1024)
    evaluated = project.dataset / "validation" if validation else project.dataset
    for flag, folder in (("-i", project.dataset), ("-j", evaluated)):
        files = llmc_ids(*flags[flag])
        assert [ids.tolist() for ids in files] == shards.llmc_shards(folder)
        assert min(map(len, files)) > 8 * batch * length
    assert (ON_TRAINING_DATA in comments_for(said, "llm.c")) == (not validation)
    # It would otherwise load GPT-2's weights, and sample with GPT-2's tokenizer.
    assert (flags["-e"], flags["-s"]) == (["d12"], ["0"])


@pytest.mark.parametrize("validation", [0, 0.2])
def test_llmcs_llama_trainer_makes_an_epoch_and_evaluates(project, validation):
    project.fill()
    project.enlarge_vocabulary(65_000)
    project.configure(dataset={"format": "llmc", "validation": validation})
    flags = flags_of(*lines_for(build_and_show(project), "llm.c"))
    assert number(flags, "--overfit_single_batch", 1) == 0
    assert (number(flags, "--val_loss_every", 0) > 0) == bool(validation)
    assert ("--input_val_bin" in flags) == bool(validation)
    step = number(flags, "--total_batch_size", 256)
    assert step % (8 * number(flags, "--batch_size", 4) * number(flags, "--sequence_length")) == 0
    (ids,) = shards.llmc_shards(project.dataset)
    assert len(ids) - step <= step * number(flags, "--num_iterations", 10) < len(ids)


@pytest.mark.parametrize(("validation", "is_enough"), [(0, False), (0.01, False), (0.25, True)])
def test_modded_nanogpts_settings_fit_its_loader(project, validation, is_enough):
    rng = np.random.default_rng(0)
    texts = (" ".join(map(str, rng.integers(0, 10**6, 20))) for _ in range(10_000))
    project.write("a.jsonl", list(texts))
    project.configure(dataset={"format": "llmc", "validation": validation})
    said, settings = build_and_show(project), {}
    exec("\n".join(lines_for(said, "modded")), {"files": ["only"]}, settings)
    (training,), (evaluated,) = (llmc_ids(settings[f"{name}_files"]) for name in ("train", "val"))
    assert np.array_equal(training, evaluated) != is_enough
    assert (ON_TRAINING_DATA in comments_for(said, "modded")) != is_enough
    # It takes a second shard at the start, and a run has 1,285 steps of up to 8 batches.
    assert len(list(settings["file_iter"])) > 8 * 1285
    assert settings["val_tokens"] % settings["val_batch_size"] == 0
    assert 0 < settings["val_tokens"] < len(evaluated) - 1
    # Its positions end at twice one GPU's validation batch, and training needs 49,152.
    assert 2 * settings["val_batch_size"] // 8 >= 49_152
    assert settings["BOS_ID"] == project.ids("")[-1]
    for size in (16_384, 32_768, 49_152, settings["val_batch_size"] // 8):
        batches = training[: len(training) // size * size].reshape(-1, size)
        documents = (batches == settings["BOS_ID"]).sum(axis=1).max()
        assert documents + 2 < settings["TRAIN_MAX_NUM_DOCS"][size]


def test_modded_nanogpt_gets_no_settings_for_less_than_a_batch(project):
    project.fill()
    project.configure(dataset={"format": "llmc"})
    assert lines_for(build_and_show(project), "modded") == []


def test_the_loaders_call_runs_on_a_few_sequences(project):
    project.write("a.jsonl", ["a b c " * 30])
    said = build_and_show(project)
    loader = eval(*lines_for(said, "PyTorch"), {"TokenLoader": TokenLoader})
    assert len(next(iter(loader))["labels"]) == len(shards.sequences(project.dataset)) < 8


@pytest.mark.parametrize(("extra", "flag"), [(0, "-i"), (65_000, "--input_bin")])
def test_llmcs_pattern_matches_the_shards_alone(project, small_shards, extra, flag):
    project.fill()
    project.enlarge_vocabulary(extra)
    project.configure(dataset={"format": "llmc"})
    said = build_and_show(project)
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
