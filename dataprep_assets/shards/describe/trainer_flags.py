"""Writes the flags and settings to give each trainer that reads a build's format.

What is printed must run under the trainer's own defaults, and must read no other data than the
build's. docs/reference/trainers.md names the version of each trainer that it follows.
"""

import glob
import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from dataprep_assets.errors import one_line
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import DatasetInfo
from dataprep_assets.shards.builds.manifest import MANIFEST, shard_name
from dataprep_assets.shards.builds.segments import SEGMENTS_FOLDER, SHARD_NAMES
from dataprep_assets.shards.describe.fine_tuning_calls import FineTuningCalls
from dataprep_assets.shards.formats import FORMATS
from dataprep_assets.shards.formats.llmc import LlmcFormat
from dataprep_assets.shards.formats.tar import TarFormat
from dataprep_assets.shards.formats.whole_documents import WholeDocuments

_GPT2_SIZE, _GPT2_EOS = 50_257, 50_256
_GPT2_PADDED_SIZE = 50_304
_LLAMA3_SIZE = 128_256
_GPUS = 8
"""llm.c and modded-nanogpt take one batch for all GPUs from one shard. It must fit on this many."""
_ON_TRAINING_DATA = "  # Its val loss is on training data. Set `validation` to hold documents out."


@dataclass(frozen=True)
class Split:
    """A training or validation build, with the folder by which a trainer finds it."""

    folder: str
    info: DatasetInfo

    def pattern(self, suffix: str) -> str:
        return f"{glob.escape(self.folder)}/shard-*.{suffix}"

    @property
    def remote_segments(self) -> str | None:
        """Return the folder of its segments, if those lie in a store that has no links."""
        is_apart = self.info.segments and "://" in self.folder
        return f"{self.folder.rpartition('/')[0]}/{SEGMENTS_FOLDER}" if is_apart else None

    def patterns(self, suffix: str) -> str | list[str]:
        if not (folder := self.remote_segments):
            return self.pattern(suffix)
        return [
            f"{glob.escape(folder)}/{own.id}/shard-*.{suffix}" for own in self.info.segments or ()
        ]

    @property
    def manifest(self) -> str:
        folder, build = self.remote_segments, self.folder.rpartition("/")[2]
        return f"{folder}/{build}.jsonl" if folder else f"{self.folder}/{MANIFEST}"

    @property
    def numbers(self) -> str:
        """Return the shards' names as a brace range, which shells and webdataset both expand."""
        return _brace_range(self.info.shards)

    @property
    def prefixes(self) -> str:
        """Return a word that a shell expands to the shards' paths without their suffix."""
        if not (folder := self.remote_segments):
            return f"{shlex.quote(self.folder)}/{self.numbers}"
        paths = [f"{own.id}/{_brace_range(own.shards)}" for own in self.info.segments or ()]
        return f"{shlex.quote(folder)}/" + (f"{{{','.join(paths)}}}" if paths[1:] else paths[0])

    @property
    def copy_name(self) -> str:
        """Return a name for a folder of copies, which no other build's files share."""
        # The card is made before `info` has the build's id.
        return f"dataprep-{self.folder.rpartition('/')[2]}"

    @property
    def shard_tokens(self) -> int:
        """Return how many tokens a trainer can count on in each shard of whole documents."""
        sizes = [(segment.tokens, segment.shards) for segment in self.info.segments or ()]
        # Shards hold equal numbers of shuffled documents, so their tokens vary around the mean.
        return min(
            tokens if shards == 1 else tokens // (2 * shards)
            for tokens, shards in sizes or [(self.info.selected.tokens, self.info.shards)]
        )


@dataclass(frozen=True)
class TrainerFlags:
    """The instructions for training on a build, and on its validation build if it has one."""

    output: str
    """The project's output folder."""
    features: Mapping[str, str]
    """Each field of a line with its type for `datasets`, if the build holds documents as JSON."""
    training: Split
    validation: Split | None = None
    model: ChatModel | None = None
    """The model of a fine-tuning dataset."""

    def text(self) -> str:
        """Return a heading for each trainer, with its arguments indented below it."""
        return "\n".join(map(one_line, self._lines()))

    def _lines(self) -> Iterator[str]:
        match FORMATS[self.training.info.format]:
            case TarFormat() as format:
                yield from self._tars(format)
            case WholeDocuments() as format:
                yield from self._whole_documents(format)
            case _ if self.model:
                yield from self._fine_tuning(self.model)
            case _:
                yield from self._json_lines()
        if self.training.info.holds_tokens:
            yield from self._loader()

    @property
    def _is_remote(self) -> bool:
        return "://" in self.output

    @property
    def _splits(self) -> list[Split]:
        return [split for split in (self.training, self.validation) if split]

    def _loader(self) -> Iterator[str]:
        batch = max(1, min(8, self.training.info.loader_sequences))
        info = self.training.info
        yield (
            "For PyTorch:"
            if info.holds_samples
            else "For PyTorch, or as TokenDataset(…) for Hugging Face's Trainer:"
        )
        yield f"  TokenLoader({_literal(self.training.folder)}, batch_size={batch}, masks=True)"
        if info.packing == "none":
            return
        yield "  # A Hugging Face model keeps the documents apart only with use_cache=False."
        yield "  # MPT and BLOOM never do."

    def _tars(self, format: TarFormat) -> Iterator[str]:
        if format.codec.read_by_open_lm:
            yield from self._open_lm()
        parsed = "" if format.codec.parsed_by_datasets else ", as text for json.loads"
        yield f'For Hugging Face\'s datasets, which puts the ids in "{format.member}"{parsed}:'
        yield f'  load_dataset("webdataset", data_files={self._data_files("tar")})'

    def _open_lm(self) -> Iterator[str]:
        info, vocabulary = self.training.info, self.training.info.tokenizer
        flags = ["--dataset-manifest", self.training.manifest]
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
        if (batch := _power_of_two(info.sequences // 4)) < 64:
            flags += ["--global-batch-size", str(batch)]
            gpus = min(gpus, batch)
        is_padded = any(split.info.padding_tokens for split in self._splits)
        if is_padded and vocabulary.pad != vocabulary.eos:
            flags += ["--target-mask-individual", str(vocabulary.pad)]
        if held_out := self.validation:
            tars = f"{held_out.folder}/{held_out.numbers}.tar"
            if self._is_remote:
                # open_lm adds this command to a manifest's shards, but not to --val-data.
                tars = f"pipe:aws s3 cp {held_out.prefixes}.tar -"
            flags += ["--val-data", tars, "--val-data-key", info.format]
        size = vocabulary.size
        yield f"For open_lm, with seq_len {info.seq_len} and a vocab_size from {size} up:"
        yield f"  {shlex.join(flags)}"
        yield f"  # This is one epoch, on at most {counted(gpus, 'GPU')}."
        if gpus > 1:
            yield "  # What the GPUs cannot share evenly is replaced by repeats of other sequences."

    def _fine_tuning(self, model: ChatModel) -> Iterator[str]:
        split, files = self.training, self._data_files("parquet")
        places = split.folder, files, bool(self.validation), split.copy_name
        return FineTuningCalls(
            split.info, *places, model.must_grow, model.settings.template_args
        ).lines()

    def _json_lines(self) -> Iterator[str]:
        # Without features, the first lines decide the columns, and a later id is an error.
        features = ", ".join(f"{_literal(name)}: {kind}" for name, kind in self.features.items())
        files = self._data_files("jsonl")
        yield "For Hugging Face's datasets:"
        yield f'  load_dataset("json", data_files={files}, features=Features({{{features}}}))'

    def _data_files(self, suffix: str) -> str:
        splits = {"train": self.training, "validation": self.validation}
        return _literal({name: split.patterns(suffix) for name, split in splits.items() if split})

    def _whole_documents(self, format: WholeDocuments) -> Iterator[str]:
        """Yield the text for the formats of whole documents, whose trainers read from a disk."""
        has_16_bit_ids = format.id_type(self.training.info.tokenizer.size).itemsize == 2
        if self._is_remote:
            yield from self._local_copy(format)
        elif not isinstance(format, LlmcFormat):
            yield from self._megatron()
            if has_16_bit_ids:
                yield from self._nanogpt()
        elif has_16_bit_ids:
            yield from self._llmc_gpt2()
            yield from self._modded_nanogpt()
        else:
            yield from self._llmc_llama3()

    def _local_copy(self, format: WholeDocuments) -> Iterator[str]:
        # Megatron can read S3, but it fetches a block of 256 MiB for each shuffled document.
        root, copies = self.training.copy_name, []
        yield "For a copy of the shards, in the trainer's folder on a disk that all nodes share:"
        for name, split in zip(("training", "validation"), self._splits, strict=False):
            copies.append(replace(split, folder=f"{root}/{name}"))
            if segments := split.remote_segments:
                copy = shlex.quote(
                    f'aws s3 cp {shlex.quote(segments)}/"$0" {copies[-1].folder}/"$1"'
                )
                names = shlex.quote(f"{split.folder}/{SHARD_NAMES}")
                yield f"  aws s3 cp {names} - | xargs -P 8 -L 1 sh -c {copy}"
            else:
                yield f"  aws s3 sync {shlex.quote(split.folder)} {copies[-1].folder}"
        yield from replace(
            self, output=root, training=copies[0], validation=(*copies, None)[1]
        )._whole_documents(format)

    def _megatron(self) -> Iterator[str]:
        info, vocabulary = self.training.info, self.training.info.tokenizer
        if self.validation:
            flags = [f"--train-data-path {self.training.prefixes}"]
            flags += [f"--valid-data-path {self.validation.prefixes}"]
        else:
            flags = [f"--data-path {self.training.prefixes} --split 100,0,0 --eval-iters 0"]
        # Megatron divides by the interval, which has no default, even if it never evaluates.
        flags += ["--eval-interval 1000"]
        if any(split.info.shards > 1 for split in self._splits):
            # Megatron repeats a single prefix as a run needs, but not a list of prefixes.
            flags += ["--dataloader-type cyclic"]
        # Its default tokenizer is GPT-2's. Training on ids needs only these two numbers.
        flags += [f"--tokenizer-type NullTokenizer --vocab-size {vocabulary.size}"]
        flags += [f"--null-tokenizer-eod-id {vocabulary.eos} --seq-length {info.seq_len}"]
        # It would otherwise write its indexes into the build.
        flags += [f"--data-cache-path {shlex.quote(f'{self.output}/cache/megatron')}"]
        samples = counted((info.selected.tokens - 1) // info.seq_len, "sample")
        yield "For Megatron-LM's pretrain_gpt.py:"
        yield f"  {' '.join(flags)}"
        yield f"  # An epoch is about {samples}. A longer run repeats the data."
        if not self.validation:
            yield "  # Nothing is evaluated. Set `validation` to hold documents out."

    def _nanogpt(self) -> Iterator[str]:
        info = self.training.info
        name = self.training.copy_name
        folder = f"data/{name}"
        yield "For nanoGPT, in its folder:"
        yield f"  mkdir -p {folder}"
        yield f"  cat {self.training.prefixes}.bin > {folder}/train.bin"
        if self.validation:
            yield f"  cat {self.validation.prefixes}.bin > {folder}/val.bin"
        else:
            yield f"  ln -sf train.bin {folder}/val.bin"
        if not self._has_gpt2_ids:
            # Without this file it assumes GPT-2's vocabulary. With it, sample.py does not decode.
            meta = f'{{"vocab_size": {info.tokenizer.size}}}, open("{folder}/meta.pkl", "wb")'
            yield f"  python -c 'import pickle; pickle.dump({meta})'"
        fewest = min(split.info.selected.tokens for split in self._splits)
        length = min(info.seq_len, fewest - 1)
        yield "For nanoGPT's train.py, after that:"
        yield f"  --dataset={name} --block_size={length}"
        if length < info.seq_len:
            yield _shortened(fewest)
        if not self.validation:
            yield _ON_TRAINING_DATA

    @property
    def _has_gpt2_ids(self) -> bool:
        vocabulary = self.training.info.tokenizer
        return (vocabulary.size, vocabulary.eos) == (_GPT2_SIZE, _GPT2_EOS)

    def _llmc_gpt2(self) -> Iterator[str]:
        info = self.training.info
        fewest = min(split.shard_tokens for split in self._splits)
        # llm.c's model has 1,024 positions, and its attention needs a multiple of 4.
        wanted = max(4, _power_of_two(min(info.seq_len, 1024)))
        per_gpu = max(4, _power_of_two((fewest - 1) // _GPUS))
        length = min(wanted, per_gpu)
        batch = min(4, per_gpu // length)
        # It cannot skip evaluation, and its default file is Tiny Shakespeare.
        flags = ["-i", self.training.pattern("bin"), "-j", self._splits[-1].pattern("bin")]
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
        if not self.validation:
            yield _ON_TRAINING_DATA

    def _llmc_llama3(self) -> Iterator[str]:
        info = self.training.info
        fewest = min(split.shard_tokens for split in self._splits)
        wanted = min(info.seq_len, 8192)
        length = max(1, min(wanted, (fewest - 1) // _GPUS))
        flags = ["--input_bin", self.training.pattern("bin")]
        if self.validation:
            # By default it opens these files and never evaluates.
            flags += ["--input_val_bin", self.validation.pattern("bin"), "--val_loss_every", "250"]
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
        if not self.validation:
            yield "  # Nothing is evaluated. Set `validation` to hold documents out."

    def _modded_nanogpt(self) -> Iterator[str]:
        info, selected = self.training.info, self.training.info.selected
        # The tokens that one GPU takes at a time, in each stage of its schedule.
        stages, longest_document = (16_384, 32_768, 49_152), 2048
        # The trainer sizes its table of positions by the validation batch, which must cover those
        # stages.
        min_validation_tokens = _GPUS * 32_768
        usable = min(
            self.training.shard_tokens, longest_document * info.documents_in_stream // info.shards
        )
        if info.tokenizer.size > _GPT2_PADDED_SIZE or usable < 2 * _GPUS * stages[-1]:
            yield "For modded-nanogpt, no settings would run:"
            yield (
                f"  # It needs a vocabulary of at most {_GPT2_PADDED_SIZE:,}, and shards with "
                f"{2 * _GPUS * stages[-1]:,} tokens among each document's first "
                f"{longest_document:,}."
            )
            return
        evaluated = self._splits[-1]
        # It moves to the next shard unless two tokens are left after a batch.
        if evaluated.shard_tokens - 2 < min_validation_tokens:
            evaluated = self.training
        available = min(evaluated.shard_tokens - 2, 10_485_760)
        batch = _power_of_two(min(available, 2_097_152))
        # Its own limits fit FineWeb, and a batch with more documents is an error. Allow four times
        # the expected number.
        spacing = max(1, min(selected.tokens // info.documents_in_stream, 1024) // 4)
        limits = {size: _round_up(size // spacing + 2, 128) for size in (*stages, batch // _GPUS)}
        yield "For modded-nanogpt's train_gpt.py, in place of the lines that set these names:"
        yield f"  train_files = {_literal(self.training.pattern('bin'))}"
        yield f"  val_files = {_literal(evaluated.pattern('bin'))}"
        yield f"  val_tokens = {available // batch * batch}"
        yield f"  val_batch_size = {batch}"
        yield f"  TRAIN_MAX_NUM_DOCS = {limits}"
        # It opens two shards at once, and fails after the last. A run has 10,280 batches at most.
        yield "  file_iter = (file for _ in range(20_000) for file in files)"
        if not self._has_gpt2_ids:
            yield f"  BOS_ID = {info.tokenizer.eos}"
            # This turns off a second loss, whose targets it looks up in GPT-2's vocabulary.
            yield "  byte_to_id = {}"
        yield "  # Its schedule takes about 340M tokens, and repeats the shards if they have fewer."
        if not self.validation:
            yield _ON_TRAINING_DATA
        elif evaluated is self.training:
            yield (
                "  # Its val loss is on training data, since it needs a validation set of "
                f"{min_validation_tokens + 2:,} tokens. Raise `validation`."
            )


def _brace_range(shards: int) -> str:
    return f"shard-{{0000000..{shards - 1:07d}}}" if shards > 1 else shard_name(0)


def _shortened(tokens: int) -> str:
    return f"  # The sequences are shortened, so that a batch fits in {counted(tokens, 'token')}."


def _power_of_two(limit: int) -> int:
    """Return the largest power of two that is at most `limit`, or 1."""
    return 1 << max(0, limit.bit_length() - 1)


def _round_up(number: int, multiple: int) -> int:
    return -(-number // multiple) * multiple


def _literal(value: object) -> str:
    """Return a string or a mapping of strings as Python would read it."""
    return json.dumps(value, ensure_ascii=False)
