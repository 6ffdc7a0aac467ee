"""Validates and encodes one file of instruct or pretraining data."""

from collections.abc import Iterator
from dataclasses import dataclass

import xxhash

from dataprep_assets.corpus.jobs import Output
from dataprep_assets.corpus.reader import Reading
from dataprep_assets.corpus.records import Block
from dataprep_assets.engine.cache import Reject
from dataprep_assets.instruct.examine import Options, Sample, examine
from dataprep_assets.instruct.findings import FaultError, Finding
from dataprep_assets.instruct.results import CheckedBlock, ValidatedFile, write_results
from dataprep_assets.instruct.templates.mistral import Piece, Template, template_of
from dataprep_assets.tokens.exactness import encode_checked
from dataprep_assets.tokens.spec import Tokenizer

PREVIEW_CHARACTERS = 300
PREVIEW_PARTS = 9


@dataclass(frozen=True)
class ValidateJob:
    tokenizer: Tokenizer
    options: Options
    tables: bool
    """Whether to write the token ids and the findings as Parquet."""
    copies: bool = True
    """Whether to write a copy of the valid records."""

    @property
    def reading(self) -> Reading:
        return Reading(None, exact=True)

    def convert(self, block: Block, first: bool) -> CheckedBlock:
        template = template_of(self.tokenizer)
        checked = CheckedBlock(block.by_line, findings=list(_reader_findings(block)))
        samples: dict[int, Sample] = {}
        for line, record in zip(block.lines, block.records, strict=True):
            try:
                source = block.sources.get(line)
                sample = examine(record, source, block.from_table, template, self.options)
            except FaultError as fault:
                block.rejects.append(Reject(line, str(fault), fault.rule))
                finding = Finding(line, "fault", fault.category, fault.rule, str(fault))
                checked.findings.append(finding)
                continue
            checked.findings += [
                Finding(line, "repair", None, *one) for one in sample.changes.items()
            ]
            if sample.parts:
                samples[line] = sample
        # System prompts and tools recur, so each distinct text is encoded once in a block.
        texts = {text: line for line, sample in samples.items() for text in sample.texts()}
        encoded = encode_checked(self.tokenizer, list(texts), list(texts.values()), first)
        flat, ends = encoded.ids.astype("<i4").tobytes(), (encoded.offsets * 4).tolist()
        ids: dict[Piece, bytes] = {
            text: flat[ends[i] : ends[i + 1]] for i, text in enumerate(texts)
        }
        ids |= {token: token.to_bytes(4, "little") for token in template.ids.values()}
        for line, sample in samples.items():
            self._add(checked, line, sample, ids)
        if samples:
            checked.preview = _preview(next(iter(samples.values())), template)
        checked.findings.sort(key=lambda finding: finding.line or 0)
        return checked

    def _add(
        self, checked: CheckedBlock, line: int, sample: Sample, ids: dict[Piece, bytes]
    ) -> None:
        """Add a sample to `checked`, with its ids, loss mask, hash and warnings."""
        parts = [b"".join(map(ids.__getitem__, part.pieces)) for part in sample.parts]
        flags = zip(parts, sample.parts, strict=True)
        mask = b"".join(bytes([part.trained]) * (len(data) // 4) for data, part in flags)
        tokens = b"".join(parts)
        checked.lines.append(line)
        # Outputs that nobody wants would still be sent between the workers that share a file.
        if self.copies:
            checked.sources.append(sample.source)
        if self.tables:
            checked.ids.append(tokens)
        checked.masks.append(mask)
        checked.hashes.append(xxhash.xxh3_64_intdigest(tokens))
        for pieces, count in sample.prefixes:
            checked.prefix_tokens += count * sum(len(ids[piece]) for piece in pieces) // 4
        warnings, seq_len = dict(sample.warnings), self.options.seq_len
        # A sequence holds one id more than seq_len, as the last is only a target.
        if 1 not in mask:
            warnings["no_trained_tokens"] = "no token is trained"
        elif 1 not in mask[: seq_len + 1]:
            warnings["truncated_untrained"] = f"no trained token is within seq_len {seq_len:,}"
        if len(mask) > seq_len and not self.options.pretraining:
            warnings["too_long"] = f"its {len(mask):,} tokens exceed seq_len {seq_len:,}"
        checked.findings += [Finding(line, "warning", None, *one) for one in warnings.items()]

    def write(self, converted: Iterator[CheckedBlock], output: Output) -> ValidatedFile:
        return write_results(converted, output, self.tables)


def _reader_findings(block: Block) -> Iterator[Finding]:
    for reject in block.rejects:
        category = "conversation" if reject.rule else "json"
        yield Finding(reject.line, "fault", category, reject.rule or "not_json", reject.reason)
    for line in block.blank if block.by_line else []:
        yield Finding(line, "warning", None, "blank_line", "the line is blank")
    for line in block.bom_lines:
        yield Finding(line, "warning", None, "byte_order_mark", "it starts with a byte-order mark")


def _preview(sample: Sample, template: Template) -> list[tuple[str, bool]]:
    """Return each part of a sample as shortened text, with whether the part is trained."""
    names: dict[Piece, str] = {token: name for name, token in template.ids.items()}

    def spelled(piece: Piece) -> str:
        text = names.get(piece, str(piece))
        return text if len(text) <= PREVIEW_CHARACTERS else f"{text[:PREVIEW_CHARACTERS]}…"

    parts = [("".join(map(spelled, part.pieces[:20])), part.trained) for part in sample.parts]
    if len(parts) > PREVIEW_PARTS:
        parts[PREVIEW_PARTS - 3 : -2] = [("…", False)]
    return parts
