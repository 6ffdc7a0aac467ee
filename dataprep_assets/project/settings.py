"""The settings that dataprep.yaml can hold."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StringConstraints,
    model_validator,
)

from dataprep_assets.project.spelling import did_you_mean

DEFAULT_TOKENIZER = "EleutherAI/gpt-neox-20b"
DEFAULT_INSTRUCT_TOKENIZER = "mistral-v3"


def _name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9_]{1,100}", name):
        raise ValueError("a name is up to 100 letters, digits and _")
    return name


def _distinct(values: tuple[str, ...]) -> tuple[str, ...]:
    if not values:
        raise ValueError("the list is empty")
    for value in values:
        if values.count(value) > 1:
            raise ValueError(f'"{value}" is listed twice')
    return values


def _separator(separator: str) -> str:
    if re.search(r"\\[nrt]", separator):
        raise ValueError(
            "it holds a backslash and a letter. YAML reads \\n as a newline only in double quotes: "
            'write "\\n\\n"'
        )
    if re.search("[\ud800-\udfff]", separator):
        raise ValueError("it is not valid UTF-8")
    return separator


def _cron(line: str) -> str:
    if not re.fullmatch(r"@[a-z]+|[\w*/,#-]+(\s+[\w*/,#-]+){4}", line):
        raise ValueError('expected the five fields of a cron line, such as "0 2 * * *"')
    for field, most in zip(line.split(), (59, 23, 31, 12, 7), strict=False):
        if any(int(number) > most for number in re.findall(r"(?<![/\d])\d+", field)):
            raise ValueError(f'"{field}" is out of range: that field of a cron line ends at {most}')
    return " ".join(line.split())


Name = Annotated[str, AfterValidator(_name)]
Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
OneOrMore = Annotated[
    tuple[Text, ...],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    AfterValidator(_distinct),
]
ShardFormat = Literal["json", "txt", "json.gz", "npy", "megatron"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        for key in given:
            if key not in cls.model_fields:
                raise UnknownKeyError(str(key), did_you_mean(str(key), cls.model_fields))
        # A key with nothing after it, as when its lines are commented out, takes its default.
        return {key: value for key, value in given.items() if value is not None}


class UnknownKeyError(ValueError):
    def __init__(self, key: str, hint: str) -> None:
        super().__init__(f"unknown key. {hint}")
        self.key = key


class TokenizerSettings(Section):
    name: Text = DEFAULT_TOKENIZER
    revision: Text | None = None
    eos_token: str | None = None
    pad_token: str | None = None
    engine: Literal["auto", "reference"] = "auto"


class CorpusSettings(Section):
    files: OneOrMore
    text: OneOrMore | None = None
    separator: Annotated[str, AfterValidator(_separator)] = "\n\n"
    max_rejected: float = Field(default=0.01, ge=0, le=1)


class DatasetSettings(Section):
    sources: OneOrMore
    seq_len: int = Field(default=2048, ge=1, le=1 << 24)
    sequences_per_shard: int = Field(default=8192, ge=1, le=1 << 31)
    format: ShardFormat = "json"
    seed: int = Field(default=0, ge=0, lt=1 << 63)
    last_sequence: Literal["drop", "pad"] = "drop"


class InstructSettings(Section):
    files: OneOrMore
    tokenizer: Text = DEFAULT_INSTRUCT_TOKENIZER
    seq_len: int = Field(default=2048, ge=1)
    repair: bool = False
    max_rejected: float = Field(default=0.01, ge=0, le=1)


class EntropySettings(Section):
    model: Text | None = None
    model_name: str = Field(default="transformer_100m", pattern=r"^\w[\w.-]*$")
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    dim: int = Field(default=96, ge=32, le=4096, multiple_of=32)
    layers: int = Field(default=2, ge=1, le=64)
    steps: int = Field(default=1000, ge=1)
    seed: int = Field(default=0, ge=0, lt=1 << 63)
    patch_size: float = Field(default=4.5, gt=1, allow_inf_nan=False)
    threshold: float | None = Field(default=None, allow_inf_nan=False)
    threshold_add: float | None = Field(default=None, allow_inf_nan=False)
    monotonicity: bool = False
    max_patch_length: int | None = Field(default=None, ge=1)
    patch_lengths: bool = False

    @model_validator(mode="after")
    def _one_way(self) -> Self:
        if self.model and (unused := self.model_fields_set & {"dim", "layers", "steps"}):
            raise ValueError(f"{min(unused)} is for training a model, but one is given")
        if self.model_fields_set >= {"threshold", "patch_size"}:
            raise ValueError("give either threshold or patch_size")
        return self


class Hardware(Section):
    gpus: int = Field(default=8, ge=1)
    tokens_per_second: float | None = Field(default=None, gt=0, allow_inf_nan=False)


class FinetuneSettings(Hardware):
    train_yaml: Text
    tokenizer: Text | None = None


class ComputeSettings(Section):
    workers: int | None = Field(default=None, ge=1)


class SensorSettings(Section):
    enabled: bool = True
    interval_seconds: int = Field(default=10, ge=1)
    settle_seconds: float = Field(default=15, ge=0, allow_inf_nan=False)
    max_files: int = Field(default=500, ge=1)


class Settings(Section):
    output: Text = "out"
    tokenizer: Annotated[
        TokenizerSettings,
        BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
    ] = TokenizerSettings()
    corpora: dict[Name, CorpusSettings] = Field(default_factory=dict)
    datasets: dict[Name, DatasetSettings] = Field(default_factory=dict)
    entropies: dict[
        Name, Annotated[EntropySettings, BeforeValidator(lambda value: value or {})]
    ] = Field(default_factory=dict)
    instruct: dict[Name, InstructSettings] = Field(default_factory=dict)
    finetunes: dict[Name, FinetuneSettings] = Field(default_factory=dict)
    schedule: Annotated[Text, AfterValidator(_cron)] | None = None
    sensors: Annotated[
        SensorSettings,
        BeforeValidator(lambda value: {"enabled": value} if isinstance(value, str) else value),
    ] = SensorSettings()
    compute: ComputeSettings = ComputeSettings()

    @model_validator(mode="after")
    def _names_agree(self) -> Self:
        sections: dict[str, str] = {}
        for section in ("corpora", "datasets", "instruct", "finetunes"):
            for name in getattr(self, section):
                if sections.setdefault(name, section) != section:
                    raise ValueError(
                        f'"{name}" is in both {sections[name]} and {section}. Rename one'
                    )
        named = [
            (f"datasets.{n}.sources", one) for n, d in self.datasets.items() for one in d.sources
        ]
        for setting, corpus in named + [("entropies", name) for name in self.entropies]:
            if corpus not in self.corpora:
                hint = did_you_mean(corpus, self.corpora)
                raise ValueError(f'{setting}: there is no corpus "{corpus}". {hint}')
        return self
