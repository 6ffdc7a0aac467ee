"""Takes one record through conversion, repair, the rules and the template."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import takewhile
from typing import Any

from dataprep_assets.instruct.conversation_text import PROMPTS, messages_in, prompt_in, usual_role
from dataprep_assets.instruct.convert.columns import suggested_columns, with_columns
from dataprep_assets.instruct.convert.json_values import strings_in
from dataprep_assets.instruct.convert.keys import (
    ignored_key_fault,
    ignored_key_warning,
    ignored_keys,
    missing_media,
)
from dataprep_assets.instruct.convert.layouts import (
    converted,
    layout_of,
    untrained,
    with_system_prompt,
    with_weights,
)
from dataprep_assets.instruct.convert.marks import Marks, Record, off_switch, with_marks
from dataprep_assets.instruct.convert.padding import was_padded, without_padding
from dataprep_assets.instruct.convert.preferences import LABELLED, PAIRS, Preference, preference_of
from dataprep_assets.instruct.convert.repair import has_empty_turn, repair
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.rules.mistral import check_pretraining, only_last_of
from dataprep_assets.instruct.rules.shapes import weight_of
from dataprep_assets.instruct.templates.base import EncodedRow, LaidOut, Row, Template
from dataprep_assets.instruct.validate.cleaner import Cleaner
from dataprep_assets.instruct.validate.exact_json import exact_json
from dataprep_assets.instruct.validate.samples import is_blank
from dataprep_assets.project.datasets import MESSAGE_COLUMNS, SAMPLE_NOUNS

SWITCHED_OFF, _NO_QUESTION = "switched_off", "no_question"
_DROPPED = {"dropped": "dropped a conversation with an empty message"}
STAND_INS = "_stand_ins"
"""The key under which a stored record keeps its stand-ins, for the fields that are carried on."""
_PLACEHOLDER_ANSWER = {"role": "assistant", "content": "Yes."}

UNTRAINED, EMPTY_PROMPT, EMPTY_ANSWER = "untrained", "empty_prompt", "empty_answer"
EQUAL_ANSWERS, CONTROL_TOKEN_TEXT = "equal_answers", "control_token_text"
REASONS = {
    UNTRAINED: "Nothing in it is trained",
    EMPTY_PROMPT: "The prompt is empty",
    EMPTY_ANSWER: "An answer to train on is empty",
    EQUAL_ANSWERS: "The two answers are the same",
    CONTROL_TOKEN_TEXT: "Its text spells a control token, which the trainer would take for one",
}
"""The reasons for which no dataset takes a valid record, with their labels."""


@dataclass(frozen=True)
class ValidationOptions:
    pretraining: bool = False
    convert: bool = False
    repair: bool = False
    seq_len: int = 2048
    prefixes: bool = False
    """Whether to count the prefix samples that mistral-finetune adds."""
    as_trainer: bool = False
    """Whether mistral-finetune is to read the files as they are."""
    train_on_chosen: bool = False
    marks: Marks = field(default_factory=dict)
    columns: Mapping[str, str] = field(default_factory=dict)
    prompts: bool = False
    """Whether a record that is good only as a prompt is valid."""
    only_prompts: bool = False
    """Whether no dataset takes the answers, so that a mark on one need not be clear."""


@dataclass
class Sample:
    """The result of checking a valid record. Without `laid_out` and `kind`, it is left out."""

    laid_out: LaidOut | None = None
    """The conversation to train on."""
    source: bytes = b""
    """The JSON line to write to the copy of the file."""
    kind: str | None = None
    """PAIRS, LABELLED or PROMPTS, for a record that is no conversation to train on."""
    columns: dict[str, Any] = field(default_factory=dict)
    """Such a record in the layout of TRL's trainers."""
    stored: str = ""
    """The same as JSON, if it is for a dataset."""
    sides: list[Row] = field(default_factory=list)
    """Its row, or a pair's two."""
    left_out: str = ""
    """One of REASONS, if one is known before the record is encoded."""
    is_rewritten: bool = False
    warnings: dict[str, str] = field(default_factory=dict)
    changes: dict[str, str] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)

    @property
    def noun(self) -> str:
        """Return what kind of record it is, for the accounts of a dataset that skips it."""
        if self.kind or self.laid_out:
            return SAMPLE_NOUNS[self.kind or "parquet"]
        if _NO_QUESTION in self.changes:
            return "promptless conversation"
        return "switched-off record" if SWITCHED_OFF in self.changes else "emptied conversation"

    def reason_to_drop(self, sides: Sequence[EncodedRow]) -> str:
        are_equal = len(sides) == 2 and sides[0].ids == sides[1].ids
        return self.left_out or (EQUAL_ANSWERS if are_equal else "")

    def preference_line(self) -> bytes:
        # As text, the tools have one type in every row, and no table pads them with nulls.
        return _json_line(self.columns | {"tools": _as_json(self.columns["tools"])})


@dataclass(frozen=True)
class RecordChecker:
    template: Template
    options: ValidationOptions
    format: str = "parquet"
    """The format of the datasets that the records are for."""

    @property
    def _converts(self) -> bool:
        return self.options.convert or bool(self.options.columns) or not self.template.is_mistral

    def examine(
        self, record: Record, source: bytes | None, cleaner: Cleaner | None = None
    ) -> Sample:
        """Return a record's sample, or raise FaultError for anything that is wrong with it."""
        try:
            if self.options.pretraining:
                return self._document(record, source)
            sample = Sample()
            if (mapped := with_columns(record, self.options.columns)) is not record:
                record, sample.is_rewritten = mapped, True
            if self.options.marks and (marked := with_marks(record, self.options.marks)) != record:
                record, sample.changes["marks"] = marked, "read its keys as `marks` says"
            if self._converts and (key := off_switch(record)):
                return Sample(changes={SWITCHED_OFF: f'left out, since "{key}" switches it off'})
            sample = self._of_any_kind(record, sample, source, cleaner)
            if sample.kind == self.format:
                sample.stored = _stored(sample, cleaner)
        except UnicodeEncodeError as error:
            problem = f"the text has an unpaired surrogate (U+{ord(error.object[error.start]):04X})"
            raise FaultError("tokenization", "not_encodable", problem) from None
        except (RecursionError, ValueError):
            problem = "it holds JSON that is nested too deeply, or has a number of too many digits"
            raise FaultError("tokenization", "not_encodable", problem) from None
        return sample

    def _of_any_kind(
        self, record: Record, sample: Sample, source: bytes | None, cleaner: Cleaner | None
    ) -> Sample:
        # mistral-finetune trains on `messages`, whatever else the record says.
        has_messages = "messages" in record or "interactions" in record
        is_conversation = self.options.as_trainer or has_messages
        preference = preference_of(record) if self._converts or not is_conversation else None
        if self.format == PROMPTS and not preference and _lacks_question(record):
            self._conversation(record, sample, True, cleaner)
            return Sample(changes={_NO_QUESTION: "left out, since it has no user's message"})
        if self.format == PROMPTS:
            return self._prompt(record, preference, cleaner)
        try:
            if preference:
                return self._preference(preference, cleaner)
            if not (result := self._conversation(record, sample, self._converts, cleaner)):
                return Sample(changes=_DROPPED)
        except FaultError as fault:
            is_harmless = self.options.only_prompts and fault.rule == "unclear_mark"
            if is_harmless or (self.options.prompts and _lacks_answer(record)):
                return self._prompt(record, preference, cleaner)
            if fault.rule == "last_role" and layout_of(record) == "prompt":
                cure = f"If a field has the answer, name it. A guess is {suggested_columns(record)}"
                raise FaultError(fault.category, fault.rule, f"{fault}. {cure}") from None
            raise
        record, sample.laid_out = result
        is_copied = source and not sample.changes and not sample.is_rewritten
        sample.source = source if source and is_copied else _json_line(record)
        return sample

    def _document(self, record: Record, source: bytes | None) -> Sample:
        (text := check_pretraining(record)).encode()
        warnings = {} if text.strip() else {"empty_content": "the text is empty"}
        laid_out = LaidOut([self.template.document(text)])
        return Sample(laid_out, source or _json_line(record), warnings=warnings)

    def _conversation(
        self,
        record: Record,
        sample: Sample,
        converts: bool,
        cleaner: Cleaner | None,
        rejected: int = 0,
    ) -> tuple[Record, LaidOut] | None:
        """Return the record to copy and its rows, or None if repair drops it.

        The last `rejected` messages are a pair's worse answer.
        """
        template = self.template
        if converts and (layout := layout_of(record)):
            record = converted(record)
            sample.changes["converted"] = f"converted from the {layout} layout"
        if cleaner and (cleaned := cleaner.cleaned(record, rejected)) != record:
            record, sample.is_rewritten = cleaned, True
        if converts and (weighted := with_weights(record)) is not record:
            record, sample.changes["loss_flags"] = weighted, "turned loss flags into weight: 0"
        if converts and template.is_mistral and (named := with_system_prompt(record)) != record:
            record, sample.changes["system_prompt"] = named, 'turned "system" into "system_prompt"'
        if converts and was_padded(record):
            record = without_padding(record)
            sample.changes["null_padding"] = "removed null padding"
        if self.options.repair:
            repaired = repair(record, template.check)
            record = repaired.record
            sample.changes |= repaired.changes
            if has_empty_turn(record):
                return None
        laid_out = template.lay_out(record, self.options.prefixes)
        sample.warnings |= laid_out.warnings
        self._check_ignored_keys(record, sample, converts)
        if "empty_content" in laid_out.warnings and not rejected and _has_empty_answer(record):
            sample.left_out = EMPTY_ANSWER
        return cleaner.for_copy(record) if cleaner else record, laid_out

    def _check_ignored_keys(self, record: Record, sample: Sample, converts: bool) -> None:
        template, warnings = self.template, []
        for key, value in ignored_keys(record, template.is_mistral, converts, template.reads):
            sample.ignored.add(key)
            fault = ignored_key_fault(key, value, record)
            if fault and fault.rule == "unclear_mark" and sample.kind == PROMPTS:
                continue
            # mistral-finetune accepts such a record, so a training plan must count it.
            if fault and not self.options.as_trainer:
                raise fault
            warnings.append(
                f'the trainer does not read "{key}"' if fault else ignored_key_warning(key)
            )
        if not self.options.as_trainer and (fault := missing_media(record, self.options.marks)):
            raise fault
        if any(warnings):
            sample.warnings["ignored_key"] = "; ".join(dict.fromkeys(filter(None, warnings)))

    def _preference(self, preference: Preference, cleaner: Cleaner | None) -> Sample:
        sample, answers = Sample(kind=preference.kind), list[list[Any]]()
        for side, size in zip(preference.sides, preference.answer_sizes, strict=True):
            given = side.get("messages")
            if isinstance(given, list) and (preference.kind == PAIRS or self.format == LABELLED):
                side = side | {"messages": untrained(given[:-size]) + given[-size:]}
            if not (
                result := self._conversation(side, sample, True, cleaner, size if answers else 0)
            ):
                return Sample(changes=_DROPPED)
            if "trailing_cut" in sample.changes:
                raise FaultError("conversation", "last_role", "it does not end with an answer")
            record, laid_out = result
            sample.sides.append(laid_out.rows[-1])
            if not answers:
                first = laid_out
                if self.options.train_on_chosen and preference.is_good:
                    sample.laid_out, sample.source = laid_out, _json_line(record)
            answers.append(laid_out.messages[-size:])
        own: dict[str, Any] = dict(zip(MESSAGE_COLUMNS[preference.kind][1:], answers, strict=True))
        if preference.kind == LABELLED:
            own["label"] = preference.is_good
            # An empty answer that is labelled bad is kept, since it teaches the model something.
            sample.left_out = sample.left_out if preference.is_good else ""
        sample.columns = _columns(first, preference.answer_sizes[0], own)
        return sample

    def _prompt(
        self, record: Record, preference: Preference | None, cleaner: Cleaner | None
    ) -> Sample:
        """Check a record's prompt. A placeholder answer follows, so that the same rules apply."""
        record = preference.sides[0] if preference else converted(record)
        if messages := messages_in(record):
            asked = messages[: -preference.answer_sizes[0]] if preference else prompt_in(messages)
            record = {key: value for key, value in record.items() if key != "interactions"}
            record["messages"] = [*untrained(asked), _PLACEHOLDER_ANSWER]
        if not (
            result := self._conversation(record, sample := Sample(kind=PROMPTS), True, cleaner)
        ):
            return Sample(changes=_DROPPED)
        sample.columns = _columns(laid_out := result[1], 1, {})
        if not (prompt := sample.columns["prompt"]) or prompt[-1]["role"] not in ("user", "tool"):
            raise FaultError("conversation", "empty", "it has no user's message to answer")
        sample.sides = [list(takewhile(lambda part: not part.trained, laid_out.rows[-1]))]
        sample.left_out = (
            EMPTY_PROMPT if prompt[-1]["role"] == "user" and is_blank(prompt[-1]) else ""
        )
        return sample


def _lacks_answer(record: Record) -> bool:
    messages = messages_in(converted(record))
    return bool(messages) and usual_role(messages[-1]) != "assistant"


def _lacks_question(record: Record) -> bool:
    roles = list(map(usual_role, messages_in(converted(record))))
    return roles[-1:] == ["assistant"] and "user" not in roles


def _has_empty_answer(record: Record) -> bool:
    """Return whether a valid record would train the model to say nothing."""
    answers = [message for message in messages_in(record) if usual_role(message) == "assistant"]
    trained = answers[-1:] if only_last_of(record) else answers
    texts = (
        [own.get("content"), own.get("text")]
        for own in trained
        if weight_of(own.get("weight")) != 0 and not own.get("tool_calls")
    )
    return any(not "".join(strings_in(text)).strip() for text in texts)


def _columns(laid_out: LaidOut, answer_size: int, answers: dict[str, Any]) -> dict[str, Any]:
    others = {"tools": laid_out.tools, "chat_template_kwargs": laid_out.variables}
    return {"prompt": laid_out.messages[:-answer_size], **answers, **others}


def _stored(sample: Sample, cleaner: Cleaner | None) -> str:
    """Drop the keys of messages that nothing reads, and return the columns as JSON."""
    if "reasoning_restored" in sample.warnings:
        problem = (
            "its trainer applies the template, which removes the answer's reasoning. Give the set "
            "a chat_template that keeps it"
        )
        raise FaultError("template", "omitted", problem)
    columns, unread = sample.columns, sample.ignored
    for name in (names := MESSAGE_COLUMNS[str(sample.kind)]):
        columns[name] = [
            {key: value for key, value in message.items() if f"messages.{key}" not in unread}
            for message in columns[name]
        ]
    texts: dict[str, Any] = {name: list(map(exact_json, columns[name])) for name in names}
    texts["chat_template_kwargs"] = exact_json(columns["chat_template_kwargs"])
    if cleaner and cleaner.stand_ins.numbers:
        texts[STAND_INS] = cleaner.stand_ins.numbers
    return _as_json(columns | texts | {"tools": _as_json(columns["tools"])})


def _as_json(value: Any) -> str:
    return json.dumps(value, ensure_ascii=False, default=str)


def _json_line(record: Record) -> bytes:
    # A surrogate in a key that the trainer ignores is written as JSON's own escape.
    return _as_json(record).encode(errors="backslashreplace")
