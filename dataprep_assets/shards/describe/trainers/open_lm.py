"""Writes the flags for open_lm."""

import shlex
from collections.abc import Iterator

from dataprep_assets.report.wording import counted
from dataprep_assets.shards.describe.trainers.splits import Splits, power_of_two


def open_lm_lines(splits: Splits) -> Iterator[str]:
    info, vocabulary = splits.training.info, splits.training.info.tokenizer
    flags = ["--dataset-manifest", splits.training.manifest]
    flags += ["--data-key", info.format, "--epochs", "1"]
    flags += ["--train-num-samples", str(info.sequences * info.seq_len)]
    # Several GPUs get fewer steps out of the shards than that. Without a further pass, open_lm
    # stops with an IndexError.
    flags += ["--multiple-data-passes"]
    gpus = info.shards
    if info.shards > 1 and info.sequences < info.shards * info.sequences_per_shard:
        # A pass ends with the GPU that has the short shard, and open_lm takes that for a read
        # error. With two shards for each GPU, a pass still makes a third of the steps.
        flags += ["--data-tolerate-num-ckpts", "3"]
        gpus //= 2
    # open_lm's default batch of 64 could leave a small dataset without a single step.
    if (batch := power_of_two(info.sequences // 4)) < 64:
        flags += ["--global-batch-size", str(batch)]
        gpus = min(gpus, batch)
    is_padded = any(split.info.padding_tokens for split in splits.all)
    if is_padded and vocabulary.pad != vocabulary.eos:
        flags += ["--target-mask-individual", str(vocabulary.pad)]
    if held_out := splits.validation:
        tars = f"{held_out.folder}/{held_out.numbers}.tar"
        if splits.are_remote:
            # open_lm adds this command to a manifest's shards, but not to --val-data.
            tars = f"pipe:aws s3 cp {held_out.prefixes}.tar -"
        flags += ["--val-data", tars, "--val-data-key", info.format]
    size = vocabulary.size
    yield f"For open_lm, with seq_len {info.seq_len} and a vocab_size from {size} up:"
    yield f"  {shlex.join(flags)}"
    yield f"  # This is one epoch, on at most {counted(gpus, 'GPU')}."
    if gpus > 1:
        yield "  # What the GPUs cannot share evenly is replaced by repeats of other sequences."
