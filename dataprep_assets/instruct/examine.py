"""Takes one record through conversion, repair, the rules and the template."""

import json
from dataclasses import dataclass, field

from dataprep_assets.instruct.findings import FaultError
from dataprep_assets.instruct.layouts import Record, convert, layout_of
from dataprep_assets.instruct.repair import has_empty_turn, repair
from dataprep_assets.instruct.rules import check_conversation, check_pretraining
from dataprep_assets.instruct.templates.mistral import Part, Piece, Template
from dataprep_assets.instruct.warning_rules import find_warnings


@dataclass(frozen=True)
class Options:
    pretraining: bool = False
    convert: bool = False
    repair: bool = False
    seq_len: int = 2048
    prefixes: bool = False
    """Whether to count the prefix samples that the trainer adds."""


@dataclass
class Sample:
    source: bytes = b""
    """The record's line in a copy of the file that the trainer can read."""
    parts: list[Part] = field(default_factory=list)
    """The record laid out by the template. This is empty if repair dropped the record."""
    prefixes: list[tuple[list[Piece], int]] = field(default_factory=list)
    warnings: dict[str, str] = field(default_factory=dict)
    changes: dict[str, str] = field(default_factory=dict)

    def texts(self) -> list[str]:
        pieces = [part.pieces for part in self.parts] + [some for some, _ in self.prefixes]
        return [piece for some in pieces for piece in some if isinstance(piece, str)]


def examine(
    record: Record, source: bytes | None, from_table: bool, template: Template, options: Options
) -> Sample:
    """Return a record's sample. Whatever the record holds, raise nothing but FaultError."""
    try:
        sample = Sample()
        if options.pretraining:
            text = check_pretraining(record)
            sample.parts = template.document(text)
            sample.warnings = {} if text.strip() else {"empty_content": "the text is empty"}
        else:
            record = _convert_and_repair(record, from_table, options, sample)
            if options.repair and has_empty_turn(record):
                return Sample(changes={"dropped": "dropped a conversation with an empty message"})
            conversation = check_conversation(record)
            sample.parts = template.parts(conversation)
            if options.prefixes and conversation.only_last:
                sample.prefixes = list(template.prefix_pieces(conversation))
            sample.warnings = find_warnings(conversation, template.is_v7)
            if ignored := [key for key in ("system", "functions") if record.get(key)]:
                sample.warnings["ignored_key"] = f'the trainer does not read "{ignored[0]}"'
        for text in sample.texts():
            text.encode()
        sample.source = source if source and not sample.changes else _json_line(record)
    except UnicodeEncodeError as error:
        problem = f"the text has an unpaired surrogate (U+{ord(error.object[error.start]):04X})"
        raise FaultError("tokenization", "not_encodable", problem) from None
    except (RecursionError, ValueError):
        problem = "it holds JSON that is nested too deeply, or has a number of too many digits"
        raise FaultError("tokenization", "not_encodable", problem) from None
    return sample


def _convert_and_repair(
    record: Record, from_table: bool, options: Options, sample: Sample
) -> Record:
    if options.convert and (layout := layout_of(record)):
        record = convert(record, layout)
        sample.changes["converted"] = f"converted from the {layout} layout"
    if not options.repair:
        return record
    repaired = repair(record, from_table)
    sample.changes |= repaired.changes
    return repaired.record


def _json_line(record: Record) -> bytes:
    # A surrogate in a key that the trainer ignores is written as JSON's own escape.
    return json.dumps(record, ensure_ascii=False, default=str).encode(errors="backslashreplace")
