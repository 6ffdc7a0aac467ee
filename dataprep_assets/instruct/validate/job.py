"""Validates and encodes one file of instruct or pretraining data."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice

import xxhash

from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.corpus.documents.drops import Drop
from dataprep_assets.corpus.documents.extraction import documents_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import Block
from dataprep_assets.instruct.convert.preferences import PAIRS
from dataprep_assets.instruct.findings import FaultError, Finding
from dataprep_assets.instruct.templates.base import EncodedRow, LaidOut, Row, Template
from dataprep_assets.instruct.templates.choice import template_of
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.instruct.validate.examine import (
    EMPTY_ANSWER,
    UNTRAINED,
    RecordChecker,
    Sample,
    ValidationOptions,
)
from dataprep_assets.instruct.validate.records import examined
from dataprep_assets.instruct.validate.results import CheckedBlock, ValidatedFile, write_results
from dataprep_assets.instruct.validate.samples import SampleRows
from dataprep_assets.tokens.pieces import Piece

PREVIEW_CHARACTERS = 300
PREVIEW_PARTS = 9


@dataclass(frozen=True)
class ValidateJob:
    model: ChatModel
    options: ValidationOptions
    tables: bool
    """Whether to write the token ids, for trainers and for datasets, and a table of findings."""
    copies: bool = True
    """Whether to write a copy of the valid records."""
    cleaned_by: TextRule | None = None
    """The rule with `clean`'s changes, and with a selector if it may drop records."""

    @property
    def reading(self) -> Reading:
        return Reading(None, exact=True)

    def convert(self, block: Block, first: bool) -> CheckedBlock:
        template = template_of(self.model)
        checked = CheckedBlock(block.by_line, findings=list(_reader_findings(block)))
        samples: dict[int, Sample] = {}
        checker, ids = RecordChecker(template, self.options), {}
        for line, record_id, sample in examined(block, checker, self.cleaned_by):
            if isinstance(sample, FaultError):
                checked.findings.append(
                    Finding(line, "fault", sample.category, sample.rule, str(sample))
                )
            else:
                samples[line], ids[line] = sample, record_id
                checked.findings += [
                    Finding(line, "repair", None, *c) for c in sample.changes.items()
                ]
        wanted = {line: self._rows_of(sample) for line, sample in samples.items()}
        lines = [line for line, rows in wanted.items() for _ in rows]
        encoded = iter(template.encode([r for rows in wanted.values() for r in rows], lines, first))
        table, filtered = SampleRows(), self._filtered(block)
        for line, sample in samples.items():
            rows = list(islice(encoded, len(wanted[line])))
            sides, rows = (rows[:2], rows[2:]) if sample.kind == PAIRS else ([], rows)
            warnings = sample.warnings | (self._pair_warnings(*sides) if sides else {})
            if laid_out := sample.laid_out:
                warnings |= self._add(checked, line, laid_out, rows)
                if self.tables:
                    own = rows[: len(laid_out.prefix_rows) + len(laid_out.rows)]
                    # Rows without a trained token are left out, unless there are no others.
                    trained = [row for row in own if 1 in row.mask]
                    table.add(line, ids[line], laid_out.messages, [[row] for row in trained or own])
                    if why := sample.left_out or ("" if trained else UNTRAINED):
                        table.drops.append(Drop(line, why))
            else:
                table.skipped[sample.noun] += 1
            reason = FILTERED if line in filtered else self._withheld(sample, sides, template)
            self._copy(checked, line, sample, reason, template)
            checked.valid += bool(sample.kind or sample.laid_out)
            checked.ignored.update(sample.ignored)
            checked.findings += [
                Finding(line, "warning", None, *warning) for warning in warnings.items()
            ]
        checked.samples = table.packed()
        if self.tables:
            from dataprep_assets.instruct.validate.parquet_outputs import samples_piece

            checked.parquet = samples_piece(checked.samples.tokens, checked.unpublished)
        checked.findings.sort(key=lambda finding: finding.line or 0)
        return checked

    def _withheld(self, sample: Sample, sides: Sequence[EncodedRow], template: Template) -> str:
        """Return why a project's files for trainers lack a valid record, if they do."""
        # mistral-finetune refuses an empty answer but accepts one of white space, and its files
        # follow that rule.
        is_judged_here = self.tables and bool(sample.kind or not template.is_mistral)
        return sample.reason_to_drop(sides) if is_judged_here else ""

    def _filtered(self, block: Block) -> set[int]:
        """Return the lines of the records that cleaning drops."""
        if not self.cleaned_by or not self.cleaned_by.selector:
            return set()
        documents_of(own := block.for_one_job(), self.cleaned_by)
        return {part.line for part in own.skipped}

    def _copy(
        self, checked: CheckedBlock, line: int, sample: Sample, reason: str, template: Template
    ) -> None:
        """Add a valid record to the files for trainers, unless `reason` leaves it out."""
        if reason and (sample.kind or sample.laid_out):
            checked.left_out[reason] += 1
        if sample.laid_out and reason in (FILTERED, EMPTY_ANSWER):
            checked.unpublished.append(line)
        elif sample.laid_out:
            checked.preview = checked.preview or _preview(sample.laid_out.rows[-1], template)
            # Outputs that nobody wants would still be sent between workers.
            if self.copies:
                checked.sources.append(sample.source)
        if sample.kind in checked.preferences and not reason:
            checked.preferences[sample.kind].append(
                sample.preference_line() if self.copies else b""
            )

    def _rows_of(self, sample: Sample) -> list[Row]:
        """Return all that must be encoded: a pair's sides, the rows, and a plan's prefixes."""
        sides = sample.sides if sample.kind == PAIRS else []
        if not (laid_out := sample.laid_out):
            return sides
        shorter = laid_out.prefix_rows if self.tables else []
        return [*sides, *shorter, *laid_out.rows, *(row for row, _ in laid_out.prefixes)]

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
