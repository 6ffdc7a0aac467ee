"""The settings that dataprep.yaml can hold."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dataprep_assets.project.conditions import SAMPLE_COLUMNS
from dataprep_assets.project.corpora import PRESETS, CorpusSettings
from dataprep_assets.project.datasets import BUILD_ID, DatasetSettings
from dataprep_assets.project.instruct import InstructSettings
from dataprep_assets.project.scorers import ScorerSettings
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
    """The spellings of the control tokens for `repository` and `fim`."""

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


_COLUMNS = (
    *("corpus", "file", "line", "id", "text", "text_hash", "tokens", "minhash", "dropped_by"),
    *("reason", "left_out", "cluster_size", "kept_corpus", "kept_file", "kept_line", "overlap"),
    *SAMPLE_COLUMNS,
)
"""The columns that SQL and the tables of documents have of their own."""


class Settings(Section):
    output: Text = "out"
    tokenizer: Annotated[
        TokenizerSettings,
        BeforeValidator(lambda value: {"name": value} if isinstance(value, str) else value),
        also(STRING),
    ] = TokenizerSettings()
    validation: Annotated[Share, Field(lt=1)] = 0
    corpora: dict[Name, CorpusSettings] = Field(default_factory=dict)
    groups: dict[Name, OneOrMore] = Field(default_factory=dict)
    scorers: dict[Name, ScorerSettings] = Field(default_factory=dict)
    datasets: dict[Name, DatasetSettings] = Field(default_factory=dict)
    entropies: dict[
        Name,
        Annotated[
            EntropySettings, BeforeValidator(lambda value: value or {}), also({"type": "null"})
        ],
    ] = Field(default_factory=dict)
    instruct: dict[Name, InstructSettings] = Field(default_factory=dict)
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
    def _check_scorers(self) -> Self:
        signals = {signal for own in self.sources.values() for signal in own.signals}
        for name, scorer in self.scorers.items():
            if name.lower() in {*signals, *_COLUMNS} or not name.isidentifier():
                raise ValueError(
                    f'scorers: "{name}" cannot be a column, or is one already. Choose another name'
                )
            for dataset in (n for n, own in self.datasets.items() if name in own.fields.values()):
                raise ValueError(
                    f'datasets.{dataset}.fields: "{name}" is a scorer, and only a record\'s fields '
                    "can be carried. The tables of documents have the scores. If the records have "
                    "such a field, rename the scorer"
                )
            good, bad = self.corpora_in(scorer.good), self.corpora_in(scorer.bad)
            if both := [corpus for corpus in good if corpus in bad]:
                raise ValueError(f'scorers.{name}: "{both[0]}" is both good and bad')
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
    def _check_carried_text(self) -> Self:
        for name, dataset in self.datasets.items():
            taken = self.corpora_in(dataset.sources)
            for corpus in (self.corpora[member] for member in taken if member in self.corpora):
                texts = {
                    field
                    for field in dataset.fields.values()
                    for text in corpus.text or ("text", "content")
                    if f"{text}.".startswith(f"{field}.")
                }
                clean = corpus.clean
                if texts and clean and (clean.secrets or clean.pii or clean.python):
                    raise ValueError(
                        f'datasets.{name}.fields: "{min(texts)}" would be carried as it was before '
                        "cleaning, with all that secrets, pii or python removed. Leave it out, or "
                        "name another field in the corpus's text"
                    )
        return self

    @model_validator(mode="after")
    def _check_after(self) -> Self:
        for name, dataset in self.datasets.items():
            for earlier, slash, build in (reference.partition("/") for reference in dataset.after):
                # A build can be named even after its dataset was removed from the project.
                if earlier not in self.datasets and not (slash and earlier.isidentifier()):
                    others = [other for other in self.datasets if other != name]
                    hint = did_you_mean(earlier, others)
                    raise ValueError(
                        f'datasets.{name}.after: there is no dataset "{earlier}". {hint}'
                    )
                if slash and not re.fullmatch(BUILD_ID, build):
                    raise ValueError(
                        f'datasets.{name}.after: "{build}" is no build\'s id. `dataprep status` '
                        "lists those"
                    )
        predecessors = {name: dataset.after_datasets for name, dataset in self.datasets.items()}
        try:
            TopologicalSorter(predecessors).prepare()
        except CycleError as error:
            cycle = error.args[1][::-1]
            raise ValueError(
                f"datasets.{cycle[0]}.after: this is a cycle: {' after '.join(cycle)}"
            ) from None
        return self

    @property
    def sources(self) -> dict[str, CorpusSettings | InstructSettings]:
        """Return the corpora and the instruct sets."""
        return {**self.corpora, **self.instruct}

    def formats_of(self, corpus: str) -> list[str]:
        """Return the formats of the datasets that take a corpus or an instruct set."""
        datasets = self.datasets.values()
        return sorted({d.format for d in datasets if corpus in self.corpora_in(d.sources)})

    def fields_of(self, corpus: str) -> set[str]:
        """Return the record fields that any dataset needs of a corpus."""
        return {
            name
            for dataset in self.datasets.values()
            for source in dataset.sources
            if corpus in self.corpora_of(source)
            for name in dataset.fields_of(source, [*self.sources[corpus].signals, *self.scorers])
        }

    def scorers_of(self, corpus: str) -> list[str]:
        """Return the scorers that any dataset names for a corpus."""
        named = {
            name
            for dataset in self.datasets.values()
            for source in dataset.sources
            if corpus in self.corpora_of(source)
            for name in dataset.columns_of(source)
        }
        return [scorer for scorer in self.scorers if scorer in named]

    def earlier_than(self, dataset: str) -> list[str]:
        """Return the datasets and builds that a dataset comes after, directly or through others.

        The current settings do not say what a build came after, so builds are not followed.
        """
        earlier = list(self.datasets[dataset].after)
        for name in (name for name in earlier if name in self.datasets):
            earlier += [other for other in self.datasets[name].after if other not in earlier]
        return earlier

    def corpora_in(self, sources: Iterable[str]) -> list[str]:
        """Return the corpora of each source in turn. One that two sources share comes twice."""
        return [corpus for source in sources for corpus in self.corpora_of(source)]

    def sampled_corpora(self) -> set[str]:
        """Return the corpora from which scorers are trained."""
        sides = (source for own in self.scorers.values() for source in (*own.good, *own.bad))
        return set(self.corpora_in(sides))

    def corpora_of(self, source: str) -> list[str]:
        """Return a source's corpora: the corpus itself, or all the corpora of a group."""
        corpora: list[str] = []
        # Each name is visited once, however many groups share it.
        seen: set[str] = set()
        path: dict[str, Iterator[str]] = {"": iter([source])}
        while path:
            name = next(next(reversed(path.values())), None)
            if name is None:
                path.popitem()
            elif name in path:
                raise ValueError(
                    f"groups.{name} holds itself: {' > '.join([*list(path)[1:], name])}"
                )
            elif name not in seen:
                seen.add(name)
                if name in self.groups:
                    path[name] = iter(self.groups[name])
                else:
                    corpora.append(name)
        return corpora
