"""Takes one record through conversion, repair, the rules and the template."""

import json
from dataclasses import dataclass, field
from typing import Any

from dataprep_assets.instruct.convert.keys import fault_of, ignored_keys, missing_media, warning_of
from dataprep_assets.instruct.convert.layouts import (
    converted,
    layout_of,
    untrained,
    with_system_prompt,
    with_weights,
)
from dataprep_assets.instruct.convert.marks import Marks, Record, off_switch, with_marks
from dataprep_assets.instruct.convert.padding import export_as_written, was_padded
from dataprep_assets.instruct.convert.preferences import PAIRS, Preference, preference_of
from dataprep_assets.instruct.convert.repair import has_empty_turn, repair
from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.rules import check_pretraining
from dataprep_assets.instruct.templates.base import LaidOut, Row, Template

SWITCHED_OFF = "switched_off"
_DROPPED = {"dropped": "dropped a conversation with an empty message"}


@dataclass(frozen=True)
class Options:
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
    """What becomes of a valid record. One that has no layout and no kind is left out."""

    laid_out: LaidOut | None = None
    """The conversation to train on."""
    source: bytes = b""
    """Its line in a copy of the file."""
    kind: str | None = None
    """PAIRS or LABELLED for preference data."""
    preference: bytes = b""
    """Its line as TRL's trainers take it."""
    answers: list[Row] = field(default_factory=list)
    """The rows of a pair's two conversations."""
    warnings: dict[str, str] = field(default_factory=dict)
    changes: dict[str, str] = field(default_factory=dict)
    ignored: set[str] = field(default_factory=set)


@dataclass(frozen=True)
class Examiner:
    template: Template
    options: Options

    @property
    def _converts(self) -> bool:
        return self.options.convert or not self.template.is_mistrals

    def examine(self, record: Record, source: bytes | None) -> Sample:
        """Return a record's sample. Whatever the record holds, its faults raise FaultError."""
        try:
            if self.options.pretraining:
                return self._document(record, source)
            sample = Sample()
            if self.options.marks and (marked := with_marks(record, self.options.marks)) != record:
                record, sample.changes["marks"] = marked, "read its keys as `marks` says"
            if self._converts and (key := off_switch(record)):
                return Sample(changes={SWITCHED_OFF: f'left out, since "{key}" switches it off'})
            # mistral-finetune trains on `messages`, whatever else the record says.
            is_trainers = self.options.as_trainer or record.keys() & {"messages", "interactions"}
            if (self._converts or not is_trainers) and (preference := preference_of(record)):
                return self._preference(preference)
            if not (taken := self._conversation(record, sample, self._converts)):
                return Sample(changes=_DROPPED)
            sample.laid_out = taken[1]
            sample.source = source if source and not sample.changes else _json_line(taken[0])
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
        """Return a record as mended and as laid out, or None if repair drops it."""
        template = self.template
        if converts and (layout := layout_of(record)):
            record = converted(record)
            sample.changes["converted"] = f"converted from the {layout} layout"
        if converts and (weighted := with_weights(record)) is not record:
            record, sample.changes["loss_flags"] = weighted, "turned loss flags into weight: 0"
        if converts and template.is_mistrals and (named := with_system_prompt(record)) != record:
            record, sample.changes["system_prompt"] = named, 'turned "system" into "system_prompt"'
        if converts and was_padded(record):
            record = export_as_written(record)
            sample.changes["null_padding"] = "removed null padding"
        if self.options.repair:
            repaired = repair(record, template.check)
            record = repaired.record
            sample.changes |= repaired.changes
            if has_empty_turn(record):
                return None
        laid_out = template.lay_out(record, self.options.prefixes)
        sample.warnings |= laid_out.warnings
        self._judge_ignored_keys(record, sample, converts)
        return record, laid_out

    def _judge_ignored_keys(self, record: Record, sample: Sample, converts: bool) -> None:
        template, warnings = self.template, []
        for key, value in ignored_keys(record, template.is_mistrals, converts, template.reads):
            sample.ignored.add(key)
            fault = fault_of(key, value, record)
            # A plan counts what mistral-finetune will train, and that trainer takes the record.
            if fault and not self.options.as_trainer:
                raise fault
            warnings.append(f'the trainer does not read "{key}"' if fault else warning_of(key))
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
            if not (taken := self._conversation(side, sample, True)):
                return Sample(changes=_DROPPED)
            if "trailing_cut" in sample.changes:
                raise FaultError("conversation", "last_role", "it does not end with an answer")
            record, laid_out = taken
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
