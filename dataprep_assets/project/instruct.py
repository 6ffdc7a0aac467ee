"""The settings of an instruct set."""

import datetime
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, JsonValue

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


class TemplateSettings(Section):
    chat_template: Text | None = None
    template_args: Annotated[
        dict[str, JsonValue], BeforeValidator(with_types), AfterValidator(_own_variables)
    ] = Field(default_factory=dict)
    date: datetime.date = DEFAULT_DATE
    history: Literal["split", "whole"] = "split"


class RecordSettings(TemplateSettings):
    """The settings that `dataprep validate` takes as flags."""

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
