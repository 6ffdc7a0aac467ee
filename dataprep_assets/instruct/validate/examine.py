"""Takes one record through conversion, repair, the rules and the template."""

import json
from dataclasses import dataclass, field
from typing import Any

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
from dataprep_assets.instruct.convert.preferences import PAIRS, Preference, preference_of
from dataprep_assets.instruct.convert.repair import has_empty_turn, repair
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.rules.mistral import check_pretraining
from dataprep_assets.instruct.templates.base import LaidOut, Row, Template

SWITCHED_OFF = "switched_off"
_DROPPED = {"dropped": "dropped a conversation with an empty message"}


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


@dataclass
class Sample:
    """The result of checking a valid record. Without `laid_out` and `kind`, it is left out."""

    laid_out: LaidOut | None = None
    """The conversation to train on."""
    source: bytes = b""
    """The JSON line to write to the copy of the file."""
    kind: str | None = None
    """PAIRS or LABELLED for preference data."""
    preference: bytes = b""
    """The JSON line of preference data, in the layout of TRL's trainers."""
    answers: list[Row] = field(default_factory=list)
    """The rows of a pair's two conversations."""
    warnings: dict[str, str] = field(default_factory=dict)
    changes: dict[str, str] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class RecordChecker:
    template: Template
    options: ValidationOptions

    @property
    def _converts(self) -> bool:
        return self.options.convert or not self.template.is_mistral

    def examine(self, record: Record, source: bytes | None) -> Sample:
        """Return a record's sample, or raise FaultError for anything that is wrong with it."""
        try:
            if self.options.pretraining:
                return self._document(record, source)
            sample = Sample()
            if self.options.marks and (marked := with_marks(record, self.options.marks)) != record:
                record, sample.changes["marks"] = marked, "read its keys as `marks` says"
            if self._converts and (key := off_switch(record)):
                return Sample(changes={SWITCHED_OFF: f'left out, since "{key}" switches it off'})
            # mistral-finetune trains on `messages`, whatever else the record says.
            has_messages = "messages" in record or "interactions" in record
            is_conversation = self.options.as_trainer or has_messages
            if (self._converts or not is_conversation) and (preference := preference_of(record)):
                return self._preference(preference)
            if not (result := self._conversation(record, sample, self._converts)):
                return Sample(changes=_DROPPED)
            sample.laid_out = result[1]
            sample.source = source if source and not sample.changes else _json_line(result[0])
        except UnicodeEncodeError as error:
            problem = f"the text has an unpaired surrogate (U+{ord(error.object[error.start]):04X})"
            raise FaultError("tokenization", "not_encodable", problem) from None
        except (RecursionError, ValueError):
            problem = "it holds JSON that is nested too deeply, or has a number of too many digits"
            raise FaultError("tokenization", "not_encodable", problem) from None
        return sample

    def _document(self, record: Record, source: bytes | None) -> Sample:
        (text := check_pretraining(record)).encode()
        warnings = {} if text.strip() else {"empty_content": "the text is empty"}
        laid_out = LaidOut([self.template.document(text)])
        return Sample(laid_out, source or _json_line(record), warnings=warnings)

    def _conversation(
        self, record: Record, sample: Sample, converts: bool
    ) -> tuple[Record, LaidOut] | None:
        """Return the repaired record and its rows, or None if repair drops it."""
        template = self.template
        if converts and (layout := layout_of(record)):
            record = converted(record)
            sample.changes["converted"] = f"converted from the {layout} layout"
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
        return record, laid_out

    def _check_ignored_keys(self, record: Record, sample: Sample, converts: bool) -> None:
        template, warnings = self.template, []
        for key, value in ignored_keys(record, template.is_mistral, converts, template.reads):
            sample.ignored.add(key)
            fault = ignored_key_fault(key, value, record)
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

    def _preference(self, preference: Preference) -> Sample:
        sample, answers = Sample(kind=preference.kind), list[list[Any]]()
        for side, size in zip(preference.sides, preference.answer_sizes, strict=True):
            given = side.get("messages")
            if isinstance(given, list) and preference.kind == PAIRS:
                side = side | {"messages": untrained(given[:-size]) + given[-size:]}
            if not (result := self._conversation(side, sample, True)):
                return Sample(changes=_DROPPED)
            if "trailing_cut" in sample.changes:
                raise FaultError("conversation", "last_role", "it does not end with an answer")
            record, laid_out = result
            sample.answers += laid_out.rows[-1:] if preference.kind == PAIRS else []
            if not answers:
                prompt, first = laid_out.messages[:-size], laid_out
                if self.options.train_on_chosen and preference.is_good:
                    sample.laid_out, sample.source = laid_out, _json_line(record)
            answers.append(laid_out.messages[-size:])
        line: dict[str, Any]
        if preference.kind == PAIRS:
            line = {"prompt": prompt, "chosen": answers[0], "rejected": answers[1]}
        else:
            line = {"prompt": prompt, "completion": answers[0], "label": preference.is_good}
        # As text, the tools have one type in every row, and no table pads them with nulls.
        tools = json.dumps(first.tools, ensure_ascii=False, default=str)
        line |= {"tools": tools, "chat_template_kwargs": first.variables}
        sample.preference = _json_line(line)
        return sample


def _json_line(record: Record) -> bytes:
    # A surrogate in a key that the trainer ignores is written as JSON's own escape.
    return json.dumps(record, ensure_ascii=False, default=str).encode(errors="backslashreplace")
