"""Writes the flags for the trainers that cut their own sequences, and that read from a disk."""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.segments import SHARD_NAMES
from dataprep_assets.shards.describe.trainers.splits import Splits, literal, power_of_two
from dataprep_assets.shards.formats.llmc import LlmcFormat
from dataprep_assets.shards.formats.whole_documents import WholeDocuments

_GPT2_SIZE, _GPT2_EOS = 50_257, 50_256
_GPT2_PADDED_SIZE = 50_304
_LLAMA3_SIZE = 128_256
_GPUS = 8
"""llm.c and modded-nanogpt take one batch for all GPUs from one shard. It must fit on this many."""
_ON_TRAINING_DATA = "  # Its val loss is on training data. Set `validation` to hold documents out."
_NOT_EVALUATED = "  # Nothing is evaluated. Set `validation` to hold documents out."


def whole_documents_lines(splits: Splits, format: WholeDocuments) -> Iterator[str]:
    """Yield the text for each trainer that reads the format with ids of this size."""
    has_16_bit_ids = format.id_type(splits.training.info.tokenizer.size).itemsize == 2
    if splits.are_remote:
        yield from _local_copy(splits, format)
    elif not isinstance(format, LlmcFormat):
        yield from _megatron(splits)
        if has_16_bit_ids:
            yield from _nanogpt(splits)
    elif has_16_bit_ids:
        yield from _llmc_gpt2(splits)
        yield from _modded_nanogpt(splits)
    else:
        yield from _llmc_llama3(splits)


def _local_copy(splits: Splits, format: WholeDocuments) -> Iterator[str]:
    # Megatron can read S3, but it fetches a block of 256 MiB for each shuffled document.
    root, copies = splits.training.copy_name, []
    yield "For a copy of the shards, in the trainer's folder on a disk that all nodes share:"
    for name, split in zip(("training", "validation"), splits.all, strict=False):
        copies.append(replace(split, folder=f"{root}/{name}"))
        if segments := split.remote_segments:
            copy = shlex.quote(f'aws s3 cp {shlex.quote(segments)}/"$0" {copies[-1].folder}/"$1"')
            names = shlex.quote(f"{split.folder}/{SHARD_NAMES}")
            yield f"  aws s3 cp {names} - | xargs -P 8 -L 1 sh -c {copy}"
        else:
            yield f"  aws s3 sync {shlex.quote(split.folder)} {copies[-1].folder}"
    yield from whole_documents_lines(Splits(root, copies[0], (*copies, None)[1]), format)


def _megatron(splits: Splits) -> Iterator[str]:
    info, vocabulary = splits.training.info, splits.training.info.tokenizer
    if splits.validation:
        flags = [f"--train-data-path {splits.training.prefixes}"]
        flags += [f"--valid-data-path {splits.validation.prefixes}"]
    else:
        flags = [f"--data-path {splits.training.prefixes} --split 100,0,0 --eval-iters 0"]
    # Megatron divides by the interval, which has no default, even if it never evaluates.
    flags += ["--eval-interval 1000"]
    if any(split.info.shards > 1 for split in splits.all):
        # Megatron repeats a single prefix as a run needs, but not a list of prefixes.
        flags += ["--dataloader-type cyclic"]
    # Its default tokenizer is GPT-2's. Training on ids needs only these two numbers.
    flags += [f"--tokenizer-type NullTokenizer --vocab-size {vocabulary.size}"]
    flags += [f"--null-tokenizer-eod-id {vocabulary.eos} --seq-length {info.seq_len}"]
    # It would otherwise write its indexes into the build.
    flags += [f"--data-cache-path {shlex.quote(f'{splits.output}/cache/megatron')}"]
    samples = counted((info.selected.tokens - 1) // info.seq_len, "sample")
    yield "For Megatron-LM's pretrain_gpt.py:"
    yield f"  {' '.join(flags)}"
    yield f"  # An epoch is about {samples}. A longer run repeats the data."
    if not splits.validation:
        yield _NOT_EVALUATED


def _nanogpt(splits: Splits) -> Iterator[str]:
    info = splits.training.info
    name = splits.training.copy_name
    folder = f"data/{name}"
    yield "For nanoGPT, in its folder:"
    yield f"  mkdir -p {folder}"
    yield f"  cat {splits.training.prefixes}.bin > {folder}/train.bin"
    if splits.validation:
        yield f"  cat {splits.validation.prefixes}.bin > {folder}/val.bin"
    else:
        yield f"  ln -sf train.bin {folder}/val.bin"
    if not _has_gpt2_ids(splits):
        # Without this file it assumes GPT-2's vocabulary. With it, sample.py does not decode.
        meta = f'{{"vocab_size": {info.tokenizer.size}}}, open("{folder}/meta.pkl", "wb")'
        yield f"  python -c 'import pickle; pickle.dump({meta})'"
    fewest = min(split.info.selected.tokens for split in splits.all)
    length = min(info.seq_len, fewest - 1)
    yield "For nanoGPT's train.py, after that:"
    yield f"  --dataset={name} --block_size={length}"
    if length < info.seq_len:
        yield _shortened(fewest)
    if not splits.validation:
        yield _ON_TRAINING_DATA


def _llmc_gpt2(splits: Splits) -> Iterator[str]:
    info = splits.training.info
    fewest = min(split.shard_tokens for split in splits.all)
    # llm.c's model has 1,024 positions, and its attention needs a multiple of 4.
    wanted = max(4, power_of_two(min(info.seq_len, 1024)))
    per_gpu = max(4, power_of_two((fewest - 1) // _GPUS))
    length = min(wanted, per_gpu)
    batch = min(4, per_gpu // length)
    # It cannot skip evaluation, and its default file is Tiny Shakespeare.
    flags = ["-i", splits.training.pattern("bin"), "-j", splits.all[-1].pattern("bin")]
    # By default it starts from GPT-2's weights, and samples text with GPT-2's tokenizer file.
    flags += ["-e", "d12", "-s", "0", "-b", str(batch), "-t", str(length)]
    yield "For llm.c's train_gpt2cu, to train a new model of 12 layers for one epoch:"
    yield f"  {shlex.join(flags)}"
    if (size := info.tokenizer.size) > _GPT2_SIZE:
        yield (
            f"  # First set vocab_size = {size} and padded_vocab_size = {_round_up(size, 128)} "
            "in train_gpt2.cu, which has no flag for them."
        )
    if length < wanted:
        yield _shortened(fewest)
    if not splits.validation:
        yield _ON_TRAINING_DATA


def _llmc_llama3(splits: Splits) -> Iterator[str]:
    info = splits.training.info
    fewest = min(split.shard_tokens for split in splits.all)
    wanted = min(info.seq_len, 8192)
    length = max(1, min(wanted, (fewest - 1) // _GPUS))
    flags = ["--input_bin", splits.training.pattern("bin")]
    if splits.validation:
        # By default it opens these files and never evaluates.
        flags += ["--input_val_bin", splits.validation.pattern("bin"), "--val_loss_every", "250"]
    # Its defaults are a smoke test, which trains ten times on the first batch.
    flags += ["--overfit_single_batch", "0", "--batch_size", "1"]
    flags += ["--sequence_length", str(length), "--total_batch_size", str(_GPUS * length)]
    flags += ["--num_iterations", str(max(1, (info.selected.tokens - 1) // (_GPUS * length)))]
    yield "For llm.c's train_llama3.py, for one epoch. Its other trainers read no 32-bit ids:"
    yield f"  {shlex.join(flags)}"
    if (size := info.tokenizer.size) != _LLAMA3_SIZE:
        yield (
            "  # It loads Llama 3.1, and these are not Llama 3's ids. "
            f"First make it build a model with a vocab_size of {size}."
        )
    if length < wanted:
        yield _shortened(fewest)
    if not splits.validation:
        yield _NOT_EVALUATED


def _modded_nanogpt(splits: Splits) -> Iterator[str]:
    info, selected = splits.training.info, splits.training.info.selected
    # The tokens that one GPU takes at a time, in each stage of its schedule.
    stages, longest_document = (16_384, 32_768, 49_152), 2048
    # The trainer sizes its table of positions by the validation batch, which must cover those
    # stages.
    min_validation_tokens = _GPUS * 32_768
    usable = min(
        splits.training.shard_tokens, longest_document * info.documents_in_stream // info.shards
    )
    if info.tokenizer.size > _GPT2_PADDED_SIZE or usable < 2 * _GPUS * stages[-1]:
        yield "For modded-nanogpt, no settings would run:"
        yield (
            f"  # It needs a vocabulary of at most {_GPT2_PADDED_SIZE:,}, and shards with "
            f"{2 * _GPUS * stages[-1]:,} tokens among each document's first "
            f"{longest_document:,}."
        )
        return
    evaluated = splits.all[-1]
    # It moves to the next shard unless two tokens are left after a batch.
    if evaluated.shard_tokens - 2 < min_validation_tokens:
        evaluated = splits.training
    available = min(evaluated.shard_tokens - 2, 10_485_760)
    batch = power_of_two(min(available, 2_097_152))
    # Its own limits fit FineWeb, and a batch with more documents is an error. Allow four times
    # the expected number.
    spacing = max(1, min(selected.tokens // info.documents_in_stream, 1024) // 4)
    limits = {size: _round_up(size // spacing + 2, 128) for size in (*stages, batch // _GPUS)}
    yield "For modded-nanogpt's train_gpt.py, in place of the lines that set these names:"
    yield f"  train_files = {literal(splits.training.pattern('bin'))}"
    yield f"  val_files = {literal(evaluated.pattern('bin'))}"
    yield f"  val_tokens = {available // batch * batch}"
    yield f"  val_batch_size = {batch}"
    yield f"  TRAIN_MAX_NUM_DOCS = {limits}"
    # It opens two shards at once, and fails after the last. A run has 10,280 batches at most.
    yield "  file_iter = (file for _ in range(20_000) for file in files)"
    if not _has_gpt2_ids(splits):
        yield f"  BOS_ID = {info.tokenizer.eos}"
        # This turns off a second loss, whose targets it looks up in GPT-2's vocabulary.
        yield "  byte_to_id = {}"
    yield "  # Its schedule takes about 340M tokens, and repeats the shards if they have fewer."
    if not splits.validation:
        yield _ON_TRAINING_DATA
    elif evaluated is splits.training:
        yield (
            "  # Its val loss is on training data, since it needs a validation set of "
            f"{min_validation_tokens + 2:,} tokens. Raise `validation`."
        )


def _has_gpt2_ids(splits: Splits) -> bool:
    vocabulary = splits.training.info.tokenizer
    return (vocabulary.size, vocabulary.eos) == (_GPT2_SIZE, _GPT2_EOS)


def _shortened(tokens: int) -> str:
    return f"  # The sequences are shortened, so that a batch fits in {counted(tokens, 'token')}."


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple
