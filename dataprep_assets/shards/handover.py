"""Says what to give each trainer that reads a build's format."""

import glob
import json
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from dataprep_assets.errors import one_line
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds import DatasetInfo
from dataprep_assets.shards.formats import llmc, megatron
from dataprep_assets.shards.manifest import MANIFEST, shard_name


@dataclass(frozen=True)
class Split:
    """A training or validation build, with the folder by which a trainer finds it."""

    folder: str
    info: DatasetInfo

    def pattern(self, suffix: str) -> str:
        return f"{glob.escape(self.folder)}/shard-*.{suffix}"

    @property
    def numbers(self) -> str:
        """Return the shards' names as a brace range, which shells and webdataset both expand."""
        last = self.info.shards - 1
        return f"shard-{{0000000..{last:07d}}}" if last else shard_name(0)


@dataclass(frozen=True)
class Handover:
    output: str
    """The project's output folder."""
    features: Mapping[str, str]
    """Each field of a line with its type for `datasets`, if the build holds documents as JSON."""
    training: Split
    validation: Split | None = None

    def text(self) -> str:
        """Return a heading for each trainer, with its arguments indented below it."""
        format = self.training.info.format
        own = {"megatron": self._megatron, "llmc": self._llmc, "documents": self._json_lines}
        own["parquet"] = self._packed_rows
        lines = [*own.get(format, self._tars)(), *(self._loader() if format != "documents" else [])]
        return "\n".join(map(one_line, lines))

    @property
    def _is_remote(self) -> bool:
        return "://" in self.output

    def _loader(self) -> Iterator[str]:
        yield "For PyTorch, or as TokenDataset(…) for Hugging Face's Trainer:"
        yield f"  TokenLoader({_literal(self.training.folder)}, batch_size=8, masks=True)"
        yield "  # A Hugging Face model keeps the documents apart only with use_cache=False."
        yield "  # MPT and BLOOM never do."

    def _tars(self) -> Iterator[str]:
        info = self.training.info
        if info.format != "npy":
            yield from self._open_lm()
        parsed = ", as text for json.loads" if info.format == "txt" else ""
        yield f'For Hugging Face\'s datasets, which puts the ids in "{info.format}"{parsed}:'
        yield f'  load_dataset("webdataset", data_files={self._data_files("tar")})'

    def _open_lm(self) -> Iterator[str]:
        info, words = self.training.info, self.training.info.tokenizer
        flags = ["--dataset-manifest", f"{self.training.folder}/{MANIFEST}"]
        flags += ["--data-key", info.format, "--epochs", "1"]
        flags += ["--train-num-samples", str(info.sequences * info.seq_len)]
        if info.padding_tokens and words.pad != words.eos:
            flags += ["--target-mask-individual", str(words.pad)]
        if held_out := self.validation:
            flags += ["--val-data", f"{held_out.folder}/{held_out.numbers}.tar"]
            flags += ["--val-data-key", info.format]
        yield f"For open_lm, with seq_len {info.seq_len} and a vocab_size from {words.size} up:"
        yield f"  {shlex.join(flags)}"
        yield (
            f"  # It takes the {counted(info.shards, 'shard')} in multiples of workers × GPUs. "
            "If some are left over, ask for fewer tokens."
        )

    def _packed_rows(self) -> Iterator[str]:
        yield "For TRL's SFTTrainer, with packing=False, max_length=None and padding_free=True:"
        yield f'  load_dataset("parquet", data_files={self._data_files("parquet")})'
        rows = self.training.info.sequences
        steps = (
            f"{counted(-(-rows // size), 'step')} of {counted(size, 'row')}" for size in (1, 8, 64)
        )
        yield f"  # An epoch is {', or '.join(steps)}."

    def _json_lines(self) -> Iterator[str]:
        # Without features, the first lines decide the columns, and a later id is an error.
        features = ", ".join(f"{_literal(name)}: {kind}" for name, kind in self.features.items())
        files = self._data_files("jsonl")
        yield "For Hugging Face's datasets:"
        yield f'  load_dataset("json", data_files={files}, features=Features({{{features}}}))'

    def _data_files(self, suffix: str) -> str:
        splits = {"train": self.training, "validation": self.validation}
        return _literal({name: one.pattern(suffix) for name, one in splits.items() if one})

    def _megatron(self) -> Iterator[str]:
        def prefixes(split: Split) -> str:
            return f"{shlex.quote(split.folder)}/{split.numbers}"

        # Megatron would otherwise write its indexes into the build. It cannot write them to S3.
        cache = "megatron_cache" if self._is_remote else f"{self.output}/cache/megatron"
        flags = f"--data-path {prefixes(self.training)} --split 100,0,0"
        if self.validation:
            flags = f"--train-data-path {prefixes(self.training)}"
            flags += f" --valid-data-path {prefixes(self.validation)}"
        flags += f" --data-cache-path {shlex.quote(cache)}"
        if self._is_remote:
            flags += f" --object-storage-cache-path {cache} --no-mmap-bin-files"
        info = self.training.info
        yield f"For Megatron-LM, with a tokenizer whose end-of-document id is {info.tokenizer.eos}:"
        yield f"  {flags}"
        if megatron.id_type(info.tokenizer.size).itemsize == 2 and not self._is_remote:
            yield "For nanoGPT, in its data folder:"
            for name, split in (("train", self.training), ("val", self.validation)):
                yield from [f"  cat {prefixes(split)}.bin > {name}.bin"] if split else []

    def _llmc(self) -> Iterator[str]:
        splits = filter(None, [self.training, self.validation])
        patterns = [split.pattern("bin") for split in splits]
        copied = ", once the shards are copied to a disk" if self._is_remote else ""

        def flags(*names: str) -> str:
            return shlex.join(word for pair in zip(names, patterns, strict=False) for word in pair)

        if llmc.id_type(self.training.info.tokenizer.size).itemsize == 4:
            yield f"For llm.c's train_llama3.py{copied}. Its other trainers read no 32-bit ids:"
            yield f"  {flags('--input_bin', '--input_val_bin')}"
            return
        yield f"For llm.c's train_gpt2cu{copied}:"
        yield f"  {flags('-i', '-j')}"
        yield "For modded-nanogpt, among its hyperparameters:"
        for name, pattern in zip(("train_files", "val_files"), patterns, strict=False):
            yield f"  {name} = {_literal(pattern)}"


def _literal(value: object) -> str:
    """Return a string or a mapping of strings as Python would read it."""
    return json.dumps(value, ensure_ascii=False)
