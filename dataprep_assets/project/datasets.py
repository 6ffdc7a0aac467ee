"""The settings of a dataset."""

from collections.abc import Collection, Sequence
from fractions import Fraction
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from dataprep_assets.project.cleaning import OR_OFF, OR_SWITCH
from dataprep_assets.project.conditions import (
    CLUSTER_SIZE,
    SAMPLE_COLUMNS,
    Condition,
    parse_condition,
    parse_number,
)
from dataprep_assets.project.reading import ReadSettings
from dataprep_assets.project.section import (
    STRING,
    Count,
    JsonSchema,
    OneOrMore,
    Section,
    Seed,
    Share,
    Shorthand,
    Text,
    also,
    any_of,
    one_or_list,
)

CorpusFormat = Literal["json", "txt", "json.gz", "npy", "megatron", "llmc", "documents"]
FormatName = Literal[CorpusFormat, "parquet", "pairs", "labelled", "prompts"]
MESSAGE_COLUMNS = {
    "pairs": ("prompt", "chosen", "rejected"),
    "labelled": ("prompt", "completion"),
    "prompts": ("prompt",),
}
"""The formats whose trainers apply the chat template themselves, with their lists of messages."""
SAMPLE_NOUNS = {
    "parquet": "conversation",
    "pairs": "preference pair",
    "labelled": "labelled answer",
    "prompts": "prompt",
}
"""The formats that are made of instruct sets, with the kind of record that each takes."""
SAMPLE_FORMATS = tuple(SAMPLE_NOUNS)
WHOLE_DOCUMENT_FORMATS = ("megatron", "llmc")
"""The formats whose trainers cut their own sequences."""
WHOLE_DOCUMENTS = "whole_documents"
"""The packing that dataset.json gives for those formats."""
ROW_SETTINGS = ("packing", "last_sequence", "sequences_per_shard")
"""The settings that have no effect on those formats."""
BUILD_ID = "[0-9a-f]{16}"
SEGMENT_TOKENS = 8_000_000_000
_SEQUENCES_PER_SEGMENT = 4
Epochs = Annotated[float, Field(ge=1, le=10_000)]
LINE_FIELDS = ("text", "id", "source", "corpus", "file", "line", "starcoder-lang", "pajama-block")
"""The fields that `format: documents` writes by itself."""
ROW_FIELDS = ("label", "tools", "chat_template_kwargs", "source", "file", "line")
"""The fields that the formats of messages write by themselves, besides their lists."""
Sql = Annotated[Text, AfterValidator(lambda sql: parse_condition(sql).sql)]
NumberSql = Annotated[
    Text, AfterValidator(lambda sql: parse_number(sql).sql), also({"type": "number"})
]


class SourceSettings(Section):
    weight: float | None = Field(default=None, ge=0, allow_inf_nan=False)
    priority: bool = False
    max_epochs: Epochs | None = None
    where: Sql | None = None
    repeat: NumberSql | None = None

    @model_validator(mode="after")
    def _check_priority_or_weight(self) -> Self:
        if self.priority and self.weight is not None:
            raise ValueError("a priority source is filled first, so it takes no weight")
        return self


class Keep(Section):
    tokens: Count | None = None
    documents: Count | None = None
    fraction: Annotated[Share, Field(gt=0)] | None = None

    @model_validator(mode="after")
    def _check_one_budget(self) -> Self:
        if len(self.model_fields_set) != 1:
            raise ValueError("give one of tokens, documents or fraction, as in {tokens: 2B}")
        return self


def _parse_sources(given: Any) -> Any:
    """Accept a name, a mapping, or a list of names and mappings. A bare number is a weight."""
    merged: dict[Any, Any] = {}
    for item in given if isinstance(given, list | tuple) else [given]:
        if not isinstance(item, str | dict):
            raise ValueError("expected names of corpora, as in [web, code]")
        for name, value in ({item: None} if isinstance(item, str) else item).items():
            if name in merged:
                raise ValueError(f'"{name}" is listed twice')
            merged[name] = (
                {"weight": value} if isinstance(value, str | int | float) else value or {}
            )
    if not merged:
        raise ValueError("the list is empty")
    return merged


def _sources_schema(schema: JsonSchema) -> JsonSchema:
    source = any_of(schema["additionalProperties"], {"type": ["number", "string", "null"]})
    return one_or_list({"type": "object", "additionalProperties": source}, STRING)


class EvaluationSettings(ReadSettings):
    files: OneOrMore
    text: OneOrMore | None = None
    words: int = Field(default=13, ge=1, le=1000)
    min_words: int | None = Field(default=None, ge=1)

    @property
    def shortest(self) -> int:
        return self.min_words or min(8, self.words)

    @model_validator(mode="after")
    def _check_min_words(self) -> Self:
        if self.shortest > self.words:
            raise ValueError(f"min_words is above words, which is {self.words}")
        return self


def _parse_evaluations(given: Any) -> Any:
    """Accept one evaluation set or a list of sets. A bare path stands for a set's `files`."""
    items = given if isinstance(given, list | tuple) else [given]
    return [{"files": item} if isinstance(item, str) else item for item in items]


def _parse_fields(given: Any) -> Any:
    """Accept a field, a mapping from new names to fields, or a list of both."""
    items = given if isinstance(given, list | tuple) else [given]
    if not all(isinstance(item, str | dict) for item in items):
        raise ValueError("expected names of fields, as in [url, meta.score]")
    pairs = (({item: item} if isinstance(item, str) else item).items() for item in items)
    return {name: field for mapping in pairs for name, field in mapping}


class NearSettings(Section):
    min_overlap: Annotated[Share, Field(gt=0)] = 0.8
    ngram: int = Field(default=5, ge=1, le=100)
    bands: int = Field(default=14, ge=1, le=500)
    rows: int = Field(default=8, ge=1, le=100)


def _parse_dedup(given: Any) -> Any:
    if isinstance(given, dict):
        return NearSettings.model_validate(given)
    if not isinstance(given, NearSettings) and given not in ("none", "exact", "near", "prompt"):
        raise ValueError(
            f"expected none, exact, near, prompt, or {{min_overlap: 0.8}}, not {given!r}"
        )
    return given


class DatasetSettings(Section):
    sources: Annotated[
        dict[Text, SourceSettings], BeforeValidator(_parse_sources), Shorthand(_sources_schema)
    ]
    keep: Keep | None = None
    max_epochs: Epochs = 1
    validation: Annotated[Share, Field(lt=1)] = 0
    where: Sql | None = None
    repeat: NumberSql | None = None
    after: OneOrMore = ()
    dedup: Annotated[
        Literal["none", "exact", "near", "prompt"] | NearSettings, BeforeValidator(_parse_dedup)
    ] = "none"
    decontaminate: Annotated[
        tuple[EvaluationSettings, ...],
        BeforeValidator(_parse_evaluations),
        Shorthand(lambda schema: one_or_list(schema["items"], STRING)),
    ] = ()
    packing: Literal["concatenate", "best_fit", "none"] = "concatenate"
    seq_len: int = Field(default=2048, ge=1, le=1 << 24)
    sequences_per_shard: int = Field(default=8192, ge=1, le=1 << 31)
    format: FormatName = "json"
    seed: Seed = 0
    last_sequence: Literal["drop", "pad"] = "drop"
    segment_tokens: Annotated[Count | None, OR_OFF, OR_SWITCH] = SEGMENT_TOKENS
    keep_builds: int | None = Field(default=None, ge=1)
    fields: Annotated[
        dict[Text, Text],
        BeforeValidator(_parse_fields),
        Shorthand(lambda schema: one_or_list(schema, STRING)),
    ] = Field(default_factory=dict)

    def conditions(self) -> list[tuple[str, Condition, list[str]]]:
        """Return each `where` with its place in these settings, and the sources that it is for."""
        given = [("where", self.where, list(self.sources))]
        given += [(f"sources.{n}.where", source.where, [n]) for n, source in self.sources.items()]
        return [(name, parse_condition(sql), sources) for name, sql, sources in given if sql]

    def repeats(self) -> list[tuple[str, Condition, list[str]]]:
        """Return the same for each `repeat`. The dataset's is for the sources without their own."""
        others = [name for name, source in self.sources.items() if not source.repeat]
        given = [("repeat", self.repeat, others)]
        given += [(f"sources.{n}.repeat", source.repeat, [n]) for n, source in self.sources.items()]
        return [(name, parse_number(sql), some) for name, sql, some in given if sql and some]

    @property
    def dedup_columns(self) -> list[str]:
        """Return the columns that dedup gives `repeat`."""
        return [] if self.dedup == "none" else [CLUSTER_SIZE]

    @property
    def sample_columns(self) -> Sequence[str]:
        """Return the columns that an instruct set gives the SQL, besides `tokens`."""
        return SAMPLE_COLUMNS if self.holds_samples else ()

    def columns_of(self, source: str) -> set[str]:
        """Return the fields, the signals and the scorers that a source's SQL names."""
        where, repeat = (
            {name for _, sql, sources in some if source in sources for name in sql.fields}
            for some in (self.conditions(), self.repeats())
        )
        return (where | (repeat - {*self.dedup_columns})) - {*self.sample_columns}

    def fields_of(self, source: str, measured: Collection[str] = ()) -> set[str]:
        """Return the record fields that the dataset needs of a source.

        In SQL, a name that is among the `measured` means that signal or scorer, and not a field.
        """
        return {*self.fields.values(), *(self.columns_of(source) - {*measured})}

    def for_sources(self, sets: Sequence[str], corpora: Sequence[str]) -> Self:
        """Return the settings for these instruct sets and corpora, or raise if they do not fit."""
        if not sets:
            for name, values in (
                ("format", SAMPLE_FORMATS),
                ("packing", ["none"]),
                ("dedup", ["prompt"]),
            ):
                if (value := getattr(self, name)) in values:
                    raise ValueError(f"{name}: {value} is for instruct sets, and these are corpora")
            return self
        if corpora:
            raise ValueError(
                f'sources: "{sets[0]}" is an instruct set and "{corpora[0]}" is a corpus. Give '
                "each kind a dataset of its own"
            )
        allowed: dict[str, Sequence[str]] = {
            "format": SAMPLE_FORMATS,
            "packing": ["none"] if self.holds_messages else ["none", "best_fit"],
            "last_sequence": ["pad"],
        }
        for name, choices in allowed.items():
            if name in self.model_fields_set and getattr(self, name) not in choices:
                raise ValueError(
                    f"{name}: this dataset of instruct sets takes {' or '.join(choices)}. Leave it "
                    f"out for {choices[0]}"
                )
        unset = {"format", "packing"} - self.model_fields_set
        return self.model_copy(update={name: allowed[name][0] for name in unset})

    @property
    def holds_samples(self) -> bool:
        """Return whether the sources are instruct sets, whose rows have masks and are never cut."""
        return self.format in SAMPLE_FORMATS

    @property
    def noun(self) -> str:
        """Return what summaries call the dataset's documents."""
        return "sample" if self.holds_samples else "document"

    @property
    def holds_messages(self) -> bool:
        return self.format in MESSAGE_COLUMNS

    @property
    def holds_tokens(self) -> bool:
        return self.format != "documents" and not self.holds_messages

    @property
    def held_out_below(self) -> int:
        """Return the 64-bit hash below which a text is held out for validation."""
        return int(Fraction(str(self.validation)) * (1 << 64))

    @property
    def near(self) -> NearSettings | None:
        explicit = self.dedup if isinstance(self.dedup, NearSettings) else None
        return NearSettings() if self.dedup == "near" else explicit

    @property
    def selects(self) -> bool:
        """Return whether the dataset may take anything other than every document once."""
        filtered = self.validation or self.decontaminate or self.dedup != "none"
        ranks = any(condition.percentiles for _, condition, _ in self.conditions())
        return bool(self.has_budget or filtered or ranks or self.repeats())

    def segment_limit(self, tokens: int) -> int | None:
        """Return the most tokens in a segment, or None if this many are built as one."""
        return self.segment_tokens if self.segment_tokens and tokens > self.segment_tokens else None

    @property
    def has_budget(self) -> bool:
        return bool(self.keep) or any(own.weight is not None for own in self.sources.values())

    @property
    def after_datasets(self) -> list[str]:
        """Return the entries of `after` that name a dataset, and not one of its builds."""
        return [name for name in self.after if "/" not in name]

    @property
    def holds_sequences(self) -> bool:
        return self.holds_tokens and not self.holds_whole_documents

    @property
    def holds_whole_documents(self) -> bool:
        return self.format in WHOLE_DOCUMENT_FORMATS

    @property
    def ignored(self) -> list[str]:
        """Return the settings that are given, but have no effect on the format."""
        given = [name for name in ROW_SETTINGS if name in self.model_fields_set]
        return given if self.holds_whole_documents else []

    @property
    def pads(self) -> bool:
        padded = self.packing != "concatenate" or self.last_sequence == "pad"
        return padded and self.holds_sequences

    @model_validator(mode="after")
    def _check_percentiles(self) -> Self:
        for name, sql, _ in self.repeats() if self.dedup_columns else ():
            if any(CLUSTER_SIZE in own.argument.fields for own in sql.percentiles):
                raise ValueError(
                    f"{name}: percentiles are taken before dedup, so cluster_size has none. "
                    "Compare it with a number"
                )
        return self

    @model_validator(mode="after")
    def _check_segments(self) -> Self:
        least = _SEQUENCES_PER_SEGMENT * (self.seq_len + 1)
        if self.holds_tokens and self.segment_tokens and self.segment_tokens < least:
            raise ValueError(
                f"segment_tokens must be at least {least:,}, since each segment ends with a part "
                "of a sequence that is dropped or padded"
            )
        return self

    @model_validator(mode="after")
    def _check_packing(self) -> Self:
        if self.format == "documents" and self.packing == "best_fit":
            raise ValueError("format is documents, which are not packed")
        return self

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if self.fields and self.holds_tokens:
            raise ValueError("fields is only for format: documents, pairs, labelled or prompts")
        own = (*MESSAGE_COLUMNS[self.format], *ROW_FIELDS) if self.holds_messages else LINE_FIELDS
        for name, field in self.fields.items():
            top = name.partition(".")[0]
            if top in own and (top != "label" or self.format == "labelled"):
                raise ValueError(
                    f'fields: each line has a "{top}" of its own. Give the record\'s another name, '
                    f"as in fields: [{{original_{top}: {field}}}]"
                )
            if inner := [other for other in self.fields if other.startswith(f"{name}.")]:
                raise ValueError(f'fields: "{inner[0]}" is a part of "{name}". Name only one')
        return self

    @model_validator(mode="after")
    def _check_weights(self) -> Self:
        weights = {
            name: source.weight for name, source in self.sources.items() if not source.priority
        }
        lacking = [name for name, weight in weights.items() if weight is None]
        if lacking and len(lacking) < len(weights):
            raise ValueError(f'"{lacking[0]}" has no weight, though other sources do. Give it one')
        if weights and not lacking and not any(weights.values()):
            raise ValueError("every weight is 0")
        return self
