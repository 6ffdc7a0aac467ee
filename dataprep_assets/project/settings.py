"""The settings that dataprep.yaml can hold."""

import re
from collections import Counter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dataprep_assets.project.consistency import check_after, check_carried_text, check_scorers
from dataprep_assets.project.corpora import PRESETS, CorpusSettings
from dataprep_assets.project.entries import Entries
from dataprep_assets.project.section import (
    STRING,
    SWITCH,
    Name,
    OneOrMore,
    Section,
    Seed,
    Share,
    Text,
    also,
)
from dataprep_assets.project.spelling import did_you_mean

DEFAULT_TOKENIZER = "EleutherAI/gpt-neox-20b"


def _cron(line: str) -> str:
    if not re.fullmatch(r"@[a-z]+|[\w*/,#-]+(\s+[\w*/,#-]+){4}", line):
        raise ValueError('expected the five fields of a cron line, such as "0 2 * * *"')
    for field, maximum in zip(line.split(), (59, 23, 31, 12, 7), strict=False):
        if any(int(number) > maximum for number in re.findall(r"(?<![/\d])\d+", field)):
            raise ValueError(
                f'"{field}" is out of range: that field of a cron line ends at {maximum}'
            )
    return " ".join(line.split())


def _scheduler(address: str) -> str:
    if not re.fullmatch(r"((tcp|tls|ws|wss)://)?[^/@\s]+:\d+/?", address):
        raise ValueError("expected a Dask scheduler's address, such as tcp://host:8786")
    return address.rstrip("/")


class Markers(Section):
    repo_name: str | None = None
    file_sep: str | None = None
    fim_prefix: str | None = None
    fim_suffix: str | None = None
    fim_middle: str | None = None


class TokenizerSettings(Section):
    name: Text = DEFAULT_TOKENIZER
    revision: Text | None = None
    eos_token: str | None = None
    pad_token: str | None = None
    markers: Markers = Markers()
    engine: Literal["auto", "reference"] = "auto"


class EntropySettings(Section):
    model: Text | None = None
    model_name: str = Field(default="transformer_100m", pattern=r"^\w[\w.-]*$")
    device: str = Field(default="auto", pattern=r"^(auto|cpu|cuda(:\d+)?)$")
    precision: Literal["auto", "float32", "bfloat16"] = "auto"
    dim: int = Field(default=96, ge=32, le=4096, multiple_of=32)
    layers: int = Field(default=2, ge=1, le=64)
    steps: int = Field(default=1000, ge=1)
    seed: Seed = 0
    patch_size: float = Field(default=4.5, gt=1, allow_inf_nan=False)
    threshold: float | None = Field(default=None, allow_inf_nan=False)
    threshold_add: float | None = Field(default=None, allow_inf_nan=False)
    monotonicity: bool = False
    max_patch_length: int | None = Field(default=None, ge=1)
    patch_lengths: bool = False

    @model_validator(mode="after")
    def _check_conflicts(self) -> Self:
        if self.model and (unused := self.model_fields_set & {"dim", "layers", "steps"}):
            raise ValueError(f"{min(unused)} is for training a model, but one is given")
        if self.model_fields_set >= {"threshold", "patch_size"}:
            raise ValueError("give either threshold or patch_size")
        return self


class ImageTextSettings(Section):
    files: OneOrMore
    exclude: OneOrMore | None = None
    max_rejected: Share = 0.01


class Hardware(Section):
    gpus: int = Field(default=8, ge=1)
    tokens_per_second: float | None = Field(default=None, gt=0, allow_inf_nan=False)


class FinetuneSettings(Hardware):
    train_yaml: Text
    tokenizer: Text | None = None


class ComputeSettings(Section):
    workers: int | None = Field(default=None, ge=1)
    dask: Annotated[Text, AfterValidator(_scheduler)] | None = None
    entropy_resources: dict[Text, Annotated[float, Field(gt=0)]] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check_resources_have_dask(self) -> Self:
        if self.entropy_resources and not self.dask:
            raise ValueError("entropy_resources is only for a Dask cluster")
        return self


class SensorSettings(Section):
    enabled: bool = True
    interval_seconds: int = Field(default=10, ge=1)
    settle_seconds: float = Field(default=15, ge=0, allow_inf_nan=False)
    max_files: int | None = Field(default=None, ge=1)
    remote_interval_seconds: int = Field(default=900, ge=1)


class Settings(Entries):
    output: Text = "out"
    tokenizer: Annotated[
        TokenizerSettings,
        BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
        also(STRING),
    ] = TokenizerSettings()
    validation: Annotated[Share, Field(lt=1)] = 0
    entropies: dict[
        Name,
        Annotated[
            EntropySettings, BeforeValidator(lambda value: value or {}), also({"type": "null"})
        ],
    ] = Field(default_factory=dict)
    finetunes: dict[Name, FinetuneSettings] = Field(default_factory=dict)
    image_text: dict[Name, ImageTextSettings] = Field(default_factory=dict)
    schedule: Annotated[Text, AfterValidator(_cron)] | None = None
    sensors: Annotated[
        SensorSettings,
        BeforeValidator(lambda value: {"enabled": value} if isinstance(value, str) else value),
        also(SWITCH),
    ] = SensorSettings()
    compute: ComputeSettings = ComputeSettings()

    @model_validator(mode="after")
    def _resolve_names(self) -> Self:
        """Add a corpus for each preset that is named, and check that all names fit together."""
        named = [
            (f"groups.{n}", member) for n, members in self.groups.items() for member in members
        ]
        named += [
            (f"datasets.{n}.sources", source)
            for n, d in self.datasets.items()
            for source in d.sources
        ]
        sampled = [
            (f"scorers.{n}.{side}", name)
            for n, scorer in self.scorers.items()
            for side in ("good", "bad")
            for name in getattr(scorer, side)
        ]
        for _, name in (named := [*named, *sampled]):
            if name in PRESETS and name not in self.groups and name not in self.instruct:
                self.corpora.setdefault(name, CorpusSettings.model_validate({"preset": name}))
        sections: dict[str, str] = {}
        for section in (
            "corpora",
            "groups",
            "scorers",
            "datasets",
            "instruct",
            "finetunes",
            "image_text",
        ):
            for name in getattr(self, section):
                if sections.setdefault(name, section) != section:
                    raise ValueError(
                        f'"{name}" is in both {sections[name]} and {section}. Rename one'
                    )
        for setting, name in named + [("entropies", name) for name in self.entropies]:
            valid = [
                *self.corpora,
                *([*self.groups, *self.instruct] if setting != "entropies" else []),
            ]
            if name not in valid:
                hint = did_you_mean(name, valid)
                raise ValueError(f'{setting}: there is no corpus "{name}". {hint}')
        for name in self.groups:
            self.corpora_of(name)
        for name, dataset in self.datasets.items():
            taken = [(c, own) for s, own in dataset.sources.items() for c in self.corpora_of(s)]
            sources = Counter(corpus for corpus, _ in taken)
            for corpus, source in taken:
                if sources[corpus] > 1 and not source.where:
                    raise ValueError(
                        f'datasets.{name}.sources: "{corpus}" is in more than one of them. '
                        "Name it once, and give it a weight, or give each source a where"
                    )
        return self

    @model_validator(mode="after")
    def _apply_validation(self) -> Self:
        for name, dataset in self.datasets.items():
            if self.validation and "validation" not in dataset.model_fields_set:
                self.datasets[name] = dataset.model_copy(update={"validation": self.validation})
        return self

    @model_validator(mode="after")
    def _apply_instruct_format(self) -> Self:
        for name, dataset in self.datasets.items():
            taken = self.corpora_in(dataset.sources)
            sets = [member for member in taken if member in self.instruct]
            try:
                self.datasets[name] = dataset.for_sources(sets, [c for c in taken if c not in sets])
            except ValueError as error:
                raise ValueError(f"datasets.{name}.{error}") from None
        return self

    @model_validator(mode="after")
    def _check_consistency(self) -> Self:
        check_scorers(self)
        check_carried_text(self)
        check_after(self)
        return self
