"""Reads what a plan needs from a mistral-finetune configuration and the model that it names."""

from dataclasses import dataclass
from typing import Annotated, Any

import msgspec
from pydantic import BaseModel, BeforeValidator, Field

from dataprep_assets.errors import SettingsError
from dataprep_assets.instruct.sources import Source, find_files, parse_sources
from dataprep_assets.storage.locate import locate

_Text = Annotated[str, BeforeValidator(lambda value: value or "")]


class _Instruct(BaseModel):
    dynamic_chunk_fn_call: bool = True


class _Data(BaseModel):
    data: _Text = ""
    instruct_data: _Text = ""
    eval_instruct_data: _Text = ""
    instruct: Annotated[_Instruct, BeforeValidator(lambda value: value or {})] = _Instruct()


class TrainConfig(BaseModel):
    """The keys of a mistral-finetune configuration that a plan needs. Other keys are ignored."""

    data: _Data
    model_id_or_path: _Text
    run_dir: _Text
    seq_len: int = Field(default=2048, ge=1)
    batch_size: int = Field(default=1, ge=1)
    max_steps: int = Field(default=100, ge=1)
    num_microbatches: int = Field(default=1, ge=1)

    def listed_sources(self, problems: list[str]) -> list[Source]:
        training = parse_sources(self.data.data, "pretraining", problems)
        training += parse_sources(self.data.instruct_data, "instruct", problems)
        if not training:
            problems.append("There is no training data. Set data.instruct_data or data.data.")
        return training + parse_sources(self.data.eval_instruct_data, "evaluation", problems)

    def sources(self, base: str) -> list[Source]:
        problems: list[str] = []
        return find_files(self.listed_sources(problems), base, problems, as_trainer=True)


@dataclass(frozen=True)
class ModelProfile:
    name: str | None = None
    speed: int | None = None
    """The tokens per second that mistral-finetune's validator assumes for one GPU."""
    uses_tekken: bool = False
    is_found: bool = False
    """Whether the model's folder was found and read."""
    tokenizer: str | None = None
    """The folder of a model that is not Mistral's, and so has its own tokenizer and template."""


_MODELS = {
    (4096, False): ModelProfile("open-mistral-7b", 5720),
    (4096, True): ModelProfile("open-mixtral-8x7b", 2966),
    (6144, True): ModelProfile("open-mixtral-8x22b", 1007),
    (5120, False): ModelProfile("open-mistral-nemo", 3337, uses_tekken=True),
    (12288, False): ModelProfile("mistral-large-latest", 567),
}
_MAX_SENTENCEPIECE_VOCABULARY = 32768


def identify(model_id_or_path: str, base: str) -> ModelProfile:
    """Identify a model by its id, or by its folder's params.json or Hugging Face config.json."""
    for model in _MODELS.values():
        if model.name == model_id_or_path:
            return model
    for name, width, experts in (
        ("params.json", "dim", "moe"),
        ("config.json", "hidden_size", "num_local_experts"),
    ):
        file = locate(model_id_or_path, base) / name
        if not model_id_or_path or not file.stat():
            continue
        try:
            params = msgspec.json.decode(file.read().decode("utf-8-sig"), type=dict[str, Any])
            dim, vocabulary = (int(params.get(key) or 0) for key in (width, "vocab_size"))
        except (ValueError, TypeError, msgspec.DecodeError) as error:
            raise SettingsError(f"{file.shown()} cannot be read: {error}.") from None
        if not str(params.get("model_type", "mistral")).startswith(("mistral", "mixtral")):
            has_tokenizer = (file.parent / "tokenizer_config.json").stat()
            return ModelProfile(tokenizer=model_id_or_path if has_tokenizer else None)
        # Only at 4096 do a dense model and a mixture of experts share a width.
        is_mixture = bool(params.get(experts)) if dim == 4096 else dim == 6144
        model = _MODELS.get((dim, is_mixture), ModelProfile())
        tekken = vocabulary > _MAX_SENTENCEPIECE_VOCABULARY if vocabulary else model.uses_tekken
        return ModelProfile(model.name, model.speed, tekken, is_found=True)
    return ModelProfile()
