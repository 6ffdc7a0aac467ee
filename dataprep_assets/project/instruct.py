"""The settings of an instruct set."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

from dataprep_assets.project.clean_section import Clean
from dataprep_assets.project.cleaning import CleanSettings
from dataprep_assets.project.section import OneOrMore, Section, Share, Text, with_types

DEFAULT_INSTRUCT_TOKENIZER = "mistral-v3"
DEFAULT_DATE = datetime.date(2025, 1, 1)
OUR_VARIABLES = ("messages", "tools", "add_generation_prompt")
"""The variables that dataprep itself passes to a chat template."""


def _own_variables(given: dict[str, Any]) -> dict[str, Any]:
    if taken := [name for name in given if name in OUR_VARIABLES]:
        raise ValueError(f"{taken[0]} comes from each record, and cannot be set")
    return given


def _verdicts_on_records(marks: dict[str, str]) -> dict[str, str]:
    for key, meaning in marks.items():
        if meaning == "verdict" and key.startswith("messages."):
            raise ValueError(f"{key} is a message's key, and only a record's can be a verdict")
    return marks


def _for_conversations(clean: CleanSettings | None) -> CleanSettings | None:
    steps = [*clean.steps, *(["repeated"] if clean.repeated else [])] if clean else []
    if others := [step for step in steps if step not in ("language", "secrets", "pii", "python")]:
        raise ValueError(
            f"{others[0]} is for corpora. An instruct set takes language, secrets, pii and python"
        )
    return clean


def _one_layout(columns: dict[str, str]) -> dict[str, str]:
    if unknown := [name for name in columns if name not in _COLUMNS]:
        raise ValueError(
            f'"{unknown[0]}" is none of {", ".join(_COLUMNS)}. Write one of those first, and then '
            "the record's field, as in {user: problem}"
        )
    if "messages" in columns and (single := columns.keys() & {"user", "assistant"}):
        raise ValueError(f"give either messages or {min(single)}")
    if ("chosen" in columns) != ("rejected" in columns):
        raise ValueError("a pair needs both chosen and rejected")
    return columns


_COLUMNS = ("system", "user", "assistant", "messages", "chosen", "rejected", "label")


class TemplateSettings(Section):
    chat_template: Text | None = None
    template_args: Annotated[
        dict[str, JsonValue], BeforeValidator(with_types), AfterValidator(_own_variables)
    ] = Field(default_factory=dict)
    date: datetime.date = DEFAULT_DATE
    history: Literal["split", "whole"] = "split"


class RecordSettings(TemplateSettings):
    """The settings that `dataprep validate` takes as flags."""

    columns: Annotated[dict[Text, Text], AfterValidator(_one_layout)] = Field(default_factory=dict)
    marks: Annotated[
        dict[Text, Literal["ignore", "verdict"]], AfterValidator(_verdicts_on_records)
    ] = Field(default_factory=dict)


class InstructSettings(RecordSettings):
    files: OneOrMore
    exclude: OneOrMore | None = None
    tokenizer: Text = DEFAULT_INSTRUCT_TOKENIZER
    seq_len: int = Field(default=2048, ge=1)
    repair: bool = False
    train_on_chosen: bool = False
    max_rejected: Share = 0.01
    clean: Annotated[Clean, AfterValidator(_for_conversations)] = None

    @property
    def signals(self) -> list[str]:
        return self.clean.signals if self.clean else []
