"""Validates and encodes one file of instruct or pretraining data."""

import struct
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any

import numpy as np
import xxhash

from dataprep_assets.corpus.documents.jobs import Output
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.records import Block
from dataprep_assets.engine.cache.entries import Reject
from dataprep_assets.instruct.convert.padding import restore_row
from dataprep_assets.instruct.findings import FaultError, Finding
from dataprep_assets.instruct.templates.base import EncodedRow, LaidOut, Piece, Row, Template
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.templates.limits import LimitError
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.instruct.validate.examine import RecordChecker, Sample, ValidationOptions
from dataprep_assets.instruct.validate.results import CheckedBlock, ValidatedFile, write_results
from dataprep_assets.tokens.token_file import DOCUMENT, TRAINED, TokenBatch

PREVIEW_CHARACTERS = 300
PREVIEW_PARTS = 9
_ROW_BITS = 16


@dataclass(frozen=True)
class ValidateJob:
    model: ChatModel
    options: ValidationOptions
    tables: bool
    """Whether to write the token ids, for trainers and for datasets, and a table of findings."""
    copies: bool = True
    """Whether to write a copy of the valid records."""

    @property
    def reading(self) -> Reading:
        return Reading(None, exact=True)

    def convert(self, block: Block, first: bool) -> CheckedBlock:
        template = template_of(self.model)
        checked = CheckedBlock(block.by_line, findings=list(_reader_findings(block)))
        samples = dict(self._samples(block, template, checked))
        wanted = {line: self._rows_of(sample) for line, sample in samples.items()}
        lines = [line for line, rows in wanted.items() for _ in rows]
        encoded = iter(template.encode([r for rows in wanted.values() for r in rows], lines, first))
        ids = {
            line: _id_of(record) for line, record in zip(block.lines, block.records, strict=True)
        }
        table = SampleRows()
        for line, sample in samples.items():
            sample_rows = list(islice(encoded, len(wanted[line])))
            answers = sample_rows[: len(sample.answers)]
            sample_rows = sample_rows[len(sample.answers) :]
            warnings = sample.warnings | (self._pair_warnings(*answers) if answers else {})
            if laid_out := sample.laid_out:
                warnings |= self._add(checked, line, laid_out, sample_rows)
                checked.preview = checked.preview or _preview(laid_out.rows[-1], template)
                # Outputs that nobody wants would still be sent between workers.
                checked.sources += [sample.source] if self.copies else []
                if self.tables:
                    rows = sample_rows[: len(laid_out.prefix_rows) + len(laid_out.rows)]
                    table.add(line, ids[line], content_hash(laid_out.messages), rows)
            if sample.kind:
                checked.preferences[sample.kind].append(sample.preference if self.copies else b"")
            checked.valid += bool(sample.kind or sample.laid_out)
            checked.ignored.update(sample.ignored)
            checked.findings += [
                Finding(line, "warning", None, *warning) for warning in warnings.items()
            ]
        checked.rows = table.packed()
        checked.findings.sort(key=lambda finding: finding.line or 0)
        return checked

    def _samples(
        self, block: Block, template: Template, checked: CheckedBlock
    ) -> Iterator[tuple[int, Sample]]:
        checker = RecordChecker(template, self.options)
        for line, record in zip(block.lines, block.records, strict=True):
            if block.from_table and not self.options.pretraining:
                record = restore_row(record, block.schema)
            try:
                sample = checker.examine(record, block.sources.get(line))
            except FaultError as fault:
                block.rejects.append(Reject(line, str(fault), fault.rule))
                finding = Finding(line, "fault", fault.category, fault.rule, str(fault))
                checked.findings.append(finding)
                continue
            except LimitError as error:
                raise type(error)(f"line {line}: {error}") from None
            changes = sample.changes.items()
            checked.findings += [Finding(line, "repair", None, *change) for change in changes]
            yield line, sample

    def _rows_of(self, sample: Sample) -> list[Row]:
        """Return all that must be encoded: a pair's answers, the rows, and a plan's prefixes."""
        if not (laid_out := sample.laid_out):
            return sample.answers
        shorter = laid_out.prefix_rows if self.tables else []
        return [*sample.answers, *shorter, *laid_out.rows, *(row for row, _ in laid_out.prefixes)]

    def _add(
        self, checked: CheckedBlock, line: int, laid_out: LaidOut, encoded: Sequence[EncodedRow]
    ) -> dict[str, str]:
        """Count a conversation's rows, and return the warnings on their lengths."""
        end = len(encoded) - len(laid_out.prefixes)
        rows, seq_len = encoded[end - len(laid_out.rows) : end], self.options.seq_len
        for (_, count), prefix in zip(laid_out.prefixes, encoded[end:], strict=True):
            checked.prefix_tokens += count * len(prefix.mask)
        checked.lines.append(line)
        checked.hashes.append(xxhash.xxh3_64_intdigest(rows[-1].ids))
        checked.lengths += [len(row.mask) for row in rows]
        checked.trained_tokens += sum(row.mask.count(1) for row in rows)
        checked.whole_tokens += len(rows[-1].mask)
        warnings, longest = {}, max(len(row.mask) for row in rows)
        # A sequence holds one id more than seq_len, as the last is only a target.
        if all(1 not in row.mask for row in rows):
            warnings["no_trained_tokens"] = "no token is trained"
        elif any(row.mask.find(1) > seq_len for row in rows):
            warnings["truncated_untrained"] = f"no trained token is within seq_len {seq_len:,}"
        if longest > seq_len and not self.options.pretraining:
            warnings["too_long"] = f"its {longest:,} tokens exceed seq_len {seq_len:,}"
        return warnings

    def _pair_warnings(self, chosen: EncodedRow, rejected: EncodedRow) -> dict[str, str]:
        seq_len, longest = self.options.seq_len, max(len(chosen.mask), len(rejected.mask))
        if chosen.ids == rejected.ids:
            return {"equal_answers": "the chosen and the rejected answer are the same"}
        if chosen.ids[: 4 * seq_len] == rejected.ids[: 4 * seq_len]:
            return {"equal_within_seq_len": f"the two differ only beyond seq_len {seq_len:,}"}
        too_long = f"its {longest:,} tokens exceed seq_len {seq_len:,}"
        return {"too_long": too_long} if longest > seq_len else {}

    def write(self, converted: Iterator[CheckedBlock], output: Output) -> ValidatedFile:
        return write_results(converted, output, self.model if self.tables else None)


def _id_of(record: dict[str, object]) -> bytes:
    record_id = record.get("id")
    if not isinstance(record_id, str | int):
        return b""
    return str(record_id).encode(errors="backslashreplace")


def _reader_findings(block: Block) -> Iterator[Finding]:
    for reject in block.rejects:
        category = "conversation" if reject.rule else "json"
        yield Finding(reject.line, "fault", category, reject.rule or "not_json", reject.reason)
    for line in block.blank if block.by_line else []:
        yield Finding(line, "warning", None, "blank_line", "the line is blank")
    for line in block.bom_lines:
        yield Finding(line, "warning", None, "byte_order_mark", "it starts with a byte-order mark")


def _preview(row: Row, template: Template) -> list[tuple[str, bool]]:
    """Return each part of a row as shortened text, with whether the part is trained."""

    def spelled(piece: Piece) -> str:
        text, half = template.spelled(piece), PREVIEW_CHARACTERS // 2
        # A part's end shows whether the prompt and the stop token are trained.
        return text if len(text) <= PREVIEW_CHARACTERS else f"{text[:half]}…{text[-half:]}"

    parts = [("".join(map(spelled, part.pieces[:20])), part.trained) for part in row]
    if len(parts) > PREVIEW_PARTS:
        parts[PREVIEW_PARTS - 3 : -2] = [("…", False)]
    return parts


def content_hash(messages: Sequence[dict[str, Any]]) -> int:
    """Hash the roles and texts, so that the split depends on neither template nor layout."""
    texts = (text for message in messages for text in (message["role"], *_texts_of(message)))
    return xxhash.xxh3_64_intdigest("\0".join(texts).encode())


def _texts_of(message: dict[str, Any]) -> list[str]:
    """Return a message's text, and the names of the functions that it calls."""
    content = message.get("content") or ""
    text = content if isinstance(content, str) else "".join(chunk["text"] for chunk in content)
    return [text, *(call["function"]["name"] for call in message.get("tool_calls", ()))]


class SampleRows:
    """Collects one block's rows as the documents of a token file, so that datasets can mix them.

    The rows of one conversation share a line and all but the last bits of their hash. So they get
    the same rank in a budget and the same side of the validation split, and a row can only be a
    duplicate of the same row of another conversation.
    """

    def __init__(self) -> None:
        self._rows: list[EncodedRow] = []
        self._table: list[tuple[int, int, int, bytes]] = []
        self._record_ids, self._tokens = bytearray(), 0

    def add(self, line: int, record_id: bytes, content: int, rows: Sequence[EncodedRow]) -> None:
        # Rows without a trained token are left out, unless there are no others.
        rows = [row for row in rows if 1 in row.mask] or rows
        exact = xxhash.xxh3_64_intdigest(b"".join(part for r in rows for part in (r.ids, r.mask)))
        for number, row in enumerate(rows):
            self._tokens += len(row.mask)
            self._record_ids += record_id
            text_hash = struct.pack("<QQ", exact, content >> _ROW_BITS << _ROW_BITS | number)
            self._table.append((self._tokens, line, len(self._record_ids), text_hash))
        self._rows += rows

    def packed(self) -> TokenBatch:
        ids = np.frombuffer(b"".join(row.ids for row in self._rows), "<u4")
        mask = np.frombuffer(b"".join(row.mask for row in self._rows), np.uint8)
        return TokenBatch(
            ids | mask * TRAINED, np.array(self._table, DOCUMENT), bytes(self._record_ids)
        )
