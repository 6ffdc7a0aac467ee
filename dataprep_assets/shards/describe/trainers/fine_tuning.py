"""Writes the Python calls that train on a fine-tuning build, under the trainers' other defaults."""

import shlex
from collections.abc import Iterator
from dataclasses import dataclass

from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.report.wording import counted
from dataprep_assets.shards.builds.build import TOKENIZER_FOLDER, DatasetInfo
from dataprep_assets.shards.describe.trainers.splits import Splits, literal

_TRL_NAMES = {"parquet": "SFT", "pairs": "DPO", "labelled": "KTO", "prompts": "GRPO"}


@dataclass(frozen=True)
class FineTuningCalls:
    splits: Splits
    model: ChatModel

    @property
    def info(self) -> DatasetInfo:
        return self.splits.training.info

    def lines(self) -> Iterator[str]:
        training, files = self.splits.training, self.splits.data_files("parquet")
        folder, name = f"{training.folder}/{TOKENIZER_FOLDER}", _TRL_NAMES[self.info.format]
        if "://" in folder:
            yield "For a copy of the tokenizer, which transformers reads only from a disk:"
            yield f"  aws s3 sync {shlex.quote(folder)} {training.copy_name}"
            folder = training.copy_name
        given = "model and reward function" if name == "GRPO" else "model"
        yield f"For TRL's {name}Trainer, given your {given}:"
        yield f'  data = load_dataset("parquet", data_files={files})'
        yield f"  tokenizer = AutoTokenizer.from_pretrained({literal(folder)})"
        if self.model.must_grow:
            size = self.info.tokenizer.size
            yield f"  model.resize_token_embeddings({size})  # The embeddings must grow."
        reward = "reward_funcs=reward, " if name == "GRPO" else ""
        config = f"{name}Config({self._config()})"
        yield f"  {name}Trainer(model, {reward}args={config}, {self._data}).train()"
        yield from (f"  # {remark}" for remark in self._remarks())
        if self.info.format == "parquet" and not self._is_packed:
            yield "For transformers' Trainer, in place of that call:"
            yield (
                f"  Trainer(model, args=TrainingArguments(), {self._data}, "
                "data_collator=DataCollatorForSeq2Seq(tokenizer)).train()"
            )

    @property
    def _is_packed(self) -> bool:
        return self.info.packing == "best_fit"

    @property
    def _data(self) -> str:
        held_out = 'eval_dataset=data["validation"], ' if self.splits.validation else ""
        return f'train_dataset=data["train"], {held_out}processing_class=tokenizer'

    def _config(self) -> str:
        if self._is_packed:
            # Without padding, the trainer takes no length.
            return "packing=False, max_length=None, padding_free=True"
        if self.info.format != "prompts":
            return f"max_length={self.info.seq_len}"
        # It never cuts a prompt, and does not read a row's own variables.
        variables = self.model.settings.template_args
        return f"chat_template_kwargs={dict(variables)!r}" if variables else ""

    def _remarks(self) -> Iterator[str]:
        rows = self.info.sequences
        if self._is_packed:
            yield "Only this call keeps a row's samples apart. Trainer with a tokenizer mixes them."
            yield "So do Mamba and other recurrent layers, MPT and BLOOM. They need packing: none."
        if self.info.format == "prompts":
            yield "reward(completions, **columns) gets the dataset's fields by their names."
            yield "An answer ends after 512 tokens, unless you set max_completion_length."
        else:
            steps = (f"{counted(-(-rows // n), 'step')} of {counted(n, 'row')}" for n in (1, 8, 64))
            yield f"An epoch is {', or '.join(steps)}."
