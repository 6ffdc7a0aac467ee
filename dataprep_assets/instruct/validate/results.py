"""Writes and reads the outputs of validating one file.

conversations     the valid conversations, as JSONL
pairs, labelled   preference data, as JSONL
findings          faults, warnings and repairs, as JSONL
hashes            each distinct conversation's hash and first line
ids, faults       the token ids with their loss masks, and the findings, as Parquet
tokens, samples   the rows as a token file, and what is counted of each, for datasets
drops             a drop table of the conversations that no dataset takes
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.dedup.exact import first_copies
from dataprep_assets.instruct.convert.preferences import LABELLED, PAIRS
from dataprep_assets.instruct.findings import Finding
from dataprep_assets.instruct.templates.source import ChatModel
from dataprep_assets.instruct.validate.samples import SampleBatch, SampleFile, write_samples
from dataprep_assets.report.wording import counted, some_of
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.location import Location

_MAX_KEYS = 50
HASH = np.dtype([("hash", "<u8"), ("line", "<u8")])


@dataclass
class CheckedBlock:
    """The valid samples and the findings of one block of records."""

    by_line: bool
    findings: list[Finding]
    valid: int = 0
    lines: list[int] = field(default_factory=list)
    """The line of each conversation to train on, in the order of `hashes`."""
    sources: list[bytes] = field(default_factory=list)
    hashes: list[int] = field(default_factory=list)
    lengths: list[int] = field(default_factory=list)
    samples: SampleBatch | None = None
    unpublished: list[int] = field(default_factory=list)
    """The lines of the samples that are only counted, and are in no file for trainers."""
    parquet: bytes = b""
    """The other samples, as a piece of the table of token ids."""
    left_out: Counter[str] = field(default_factory=Counter)
    preferences: dict[str, list[bytes]] = field(default_factory=lambda: {PAIRS: [], LABELLED: []})
    trained_tokens: int = 0
    whole_tokens: int = 0
    prefix_tokens: int = 0
    ignored: Counter[str] = field(default_factory=Counter)
    preview: list[tuple[str, bool]] = field(default_factory=list)


@dataclass
class ValidatedFile:
    valid: int = 0
    """The number of valid records, including preference data."""
    conversations: int = 0
    preferences: dict[str, int] = field(default_factory=dict)
    tokens: int = 0
    """The tokens of all rows, except the shorter samples that mistral-finetune adds by itself."""
    trained_tokens: int = 0
    whole_tokens: int = 0
    """The tokens of each conversation's last row."""
    prefix_tokens: int = 0
    by_line: bool = True
    percentiles: dict[str, int] = field(default_factory=dict)
    lengths: dict[int, int] = field(default_factory=dict)
    """The number of rows by length in tokens, rounded down to a power of two."""
    findings: dict[str, int] = field(default_factory=dict)
    """The number of findings under each key "<severity> <rule>"."""
    ignored_keys: dict[str, int] = field(default_factory=dict)
    preview: list[tuple[str, bool]] = field(default_factory=list)
    digest: str = ""
    samples: SampleFile = field(default_factory=SampleFile)
    """The totals of the token file, which has every row."""
    left_out: dict[str, int] = field(default_factory=dict)
    """The number of valid records that the files for trainers lack, by reason."""


class _Writer:
    """Writes a file's outputs block by block, and adds up its totals."""

    def __init__(self, stack: ExitStack, output: Output, model: ChatModel | None) -> None:
        names = ("conversations", PAIRS, LABELLED, "findings")
        self._streams = {name: stack.enter_context(output(name).create()) for name in names}
        self._parquet, self._output, self.result = None, output, ValidatedFile()
        self._lengths, self._hashes = Counter[int](), [np.empty(0, HASH)]
        if model:
            from dataprep_assets.instruct.validate.parquet_outputs import ParquetTables

            self._parquet = ParquetTables(stack, output, model)

    def add(self, block: CheckedBlock) -> SampleBatch:
        result = self.result
        assert block.samples
        for name, lines in {"conversations": block.sources, **block.preferences}.items():
            self._streams[name].write(b"\n".join([*filter(None, lines), b""]))
        self._add_findings(block.findings)
        self._hashes.append(np.array(list(zip(block.hashes, block.lines, strict=True)), HASH))
        self._lengths.update(block.lengths)
        for name in ("valid", "trained_tokens", "whole_tokens", "prefix_tokens"):
            setattr(result, name, getattr(result, name) + getattr(block, name))
        kinds = {kind: len(lines) for kind, lines in block.preferences.items()}
        result.preferences = dict(Counter(result.preferences) + Counter(kinds))
        for key, count in sorted(block.ignored.items()):
            is_known = key in result.ignored_keys or len(result.ignored_keys) < _MAX_KEYS
            key = ascii(key)[1:-1][:60] if is_known else "others"
            result.ignored_keys[key] = result.ignored_keys.get(key, 0) + count
        result.by_line, result.preview = block.by_line, result.preview or block.preview
        result.left_out = dict(Counter(result.left_out) + block.left_out)
        if self._parquet:
            self._parquet.samples.add(block.parquet)
        return block.samples

    def _add_findings(self, findings: list[Finding]) -> None:
        self._streams["findings"].write(msgspec.json.Encoder().encode_lines(findings))
        counts = Counter(f"{finding.severity} {finding.rule}" for finding in findings)
        self.result.findings = dict(Counter(self.result.findings) + counts)
        if self._parquet:
            self._parquet.add_findings(findings)

    def finish(self) -> ValidatedFile:
        """Warn of each duplicate in the file, and return its totals."""
        result, rows = self.result, np.concatenate(self._hashes)
        firsts = first_copies(rows["hash"][:, None])
        is_first = firsts == np.arange(len(rows))
        repeats = np.flatnonzero(~is_first)
        for batch in np.array_split(repeats, 1 + len(repeats) // 10_000):
            copies, originals = rows["line"][batch].tolist(), rows["line"][firsts[batch]].tolist()
            pairs = zip(copies, originals, strict=True)
            self._add_findings(
                [
                    Finding(copy, "warning", None, "duplicate", f"it repeats line {original}")
                    for copy, original in pairs
                ]
            )
        self._output("hashes").write(rows[is_first].tobytes())
        result.conversations, total = len(rows), self._lengths.total()
        for length, count in sorted(self._lengths.items()):
            power = 1 << length.bit_length() - 1
            result.lengths[power] = result.lengths.get(power, 0) + count
            result.tokens += length * count
            for name, percent in (("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)):
                if sum(result.lengths.values()) * 100 >= percent * total:
                    result.percentiles.setdefault(name, length)
        return result


def write_results(
    blocks: Iterator[CheckedBlock], output: Output, model: ChatModel | None
) -> ValidatedFile:
    """Write a file's outputs, and return its totals. With a `model`, write Parquet too."""
    with ExitStack() as stack:
        writer = _Writer(stack, output, model)
        samples = write_samples(map(writer.add, blocks), output)
        result = writer.finish()
    result.digest, result.samples = samples.digest, samples
    return result


def read_hashes(file: Location | CheckedFile) -> NDArray[np.void]:
    return np.frombuffer(file.read(), HASH)


def read_findings(file: Location | CheckedFile) -> Iterator[Finding]:
    with file.open() as lines:
        yield from map(msgspec.json.Decoder(Finding).decode, lines)


def ignored_note(files: Sequence[ValidatedFile]) -> str:
    """Return a note that names the ignored keys, each with the number of records that have it."""
    counts = sum((Counter(file.ignored_keys) for file in files), Counter[str]())
    named = [f"{key} ({count:,})" for key, count in counts.most_common()]
    return f"keys that are not trained on: {some_of(named, 20)}" if named else ""


def extra_rows_notes(files: Sequence[ValidatedFile]) -> Iterator[str]:
    """Yield a note on the extra tokens, if some conversations need several rows."""
    tokens = sum(max(file.tokens, file.samples.tokens) for file in files)
    rows = sum(max(sum(file.lengths.values()), file.samples.rows) for file in files)
    if tokens > (whole := sum(file.whole_tokens for file in files)):
        yield (
            f"as {counted(rows, 'row')} with {tokens / whole:.2f}× the tokens of one row each, so "
            "that every answer is trained as the model would write it"
        )
