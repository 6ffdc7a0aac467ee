"""Writes and reads the outputs of validating one file.

conversations   the valid records, as JSONL
findings        faults, warnings and repairs, as JSONL
hashes          each distinct conversation's hash and first line
ids, faults     the token ids with their loss masks, and the findings, as Parquet
"""

from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.corpus.jobs import Output
from dataprep_assets.instruct.findings import Finding
from dataprep_assets.storage.checksums import CheckedFile
from dataprep_assets.storage.location import Location

HASH = np.dtype([("hash", "<u8"), ("line", "<u8")])


@dataclass
class CheckedBlock:
    """The valid samples and the findings of one block of records."""

    by_line: bool
    findings: list[Finding]
    lines: list[int] = field(default_factory=list)
    sources: list[bytes] = field(default_factory=list)
    ids: list[bytes] = field(default_factory=list)
    masks: list[bytes] = field(default_factory=list)
    hashes: list[int] = field(default_factory=list)
    prefix_tokens: int = 0
    preview: list[tuple[str, bool]] = field(default_factory=list)


@dataclass
class ValidatedFile:
    valid: int = 0
    tokens: int = 0
    trained_tokens: int = 0
    prefix_tokens: int = 0
    by_line: bool = True
    percentiles: dict[str, int] = field(default_factory=dict)
    lengths: dict[int, int] = field(default_factory=dict)
    """The number of conversations by length in tokens, rounded down to a power of two."""
    findings: dict[str, int] = field(default_factory=dict)
    """The number of findings under each key "<severity> <rule>"."""
    preview: list[tuple[str, bool]] = field(default_factory=list)


def write_results(blocks: Iterator[CheckedBlock], output: Output, tables: bool) -> ValidatedFile:
    """Write a file's outputs, with a warning for each duplicate in it, and return its totals."""
    result = ValidatedFile()
    lengths: Counter[int] = Counter()
    counts: Counter[str] = Counter()
    hashes = [np.empty(0, HASH)]
    with ExitStack() as stack:
        lines = stack.enter_context(output("conversations").create())
        findings = stack.enter_context(output("findings").create())
        parquet = None
        if tables:
            from dataprep_assets.instruct.tables import ParquetTables

            parquet = ParquetTables(stack, output)

        def add_findings(found: list[Finding]) -> None:
            findings.write(msgspec.json.Encoder().encode_lines(found))
            counts.update(f"{one.severity} {one.rule}" for one in found)
            if parquet:
                parquet.add_findings(found)

        for block in blocks:
            lines.write(b"\n".join([*block.sources, b""]))
            add_findings(block.findings)
            if parquet:
                parquet.add_samples(block.lines, block.ids, block.masks)
            hashes.append(np.array(list(zip(block.hashes, block.lines, strict=True)), HASH))
            lengths.update(map(len, block.masks))
            result.trained_tokens += b"".join(block.masks).count(1)
            result.prefix_tokens += block.prefix_tokens
            result.by_line = block.by_line
            result.preview = result.preview or block.preview
        rows = np.concatenate(hashes)
        firsts = first_occurrences(rows["hash"])
        is_first = firsts == np.arange(len(rows))
        repeats = np.flatnonzero(~is_first)
        for batch in np.array_split(repeats, 1 + len(repeats) // 10_000):
            copies, originals = rows["line"][batch].tolist(), rows["line"][firsts[batch]].tolist()
            pairs = zip(copies, originals, strict=True)
            add_findings(
                [Finding(a, "warning", None, "duplicate", f"it repeats line {b}") for a, b in pairs]
            )
        output("hashes").write(rows[is_first].tobytes())
    result.valid, result.findings = len(rows), dict(counts)
    for length, count in sorted(lengths.items()):
        power = 1 << length.bit_length() - 1
        result.lengths[power] = result.lengths.get(power, 0) + count
        result.tokens += length * count
        for name, percent in (("p50", 50), ("p90", 90), ("p99", 99), ("max", 100)):
            if sum(result.lengths.values()) * 100 >= percent * result.valid:
                result.percentiles.setdefault(name, length)
    return result


def first_occurrences(hashes: NDArray[np.uint64]) -> NDArray[np.int64]:
    """Return, for each hash, the index at which that hash first occurs."""
    _, firsts, inverse = np.unique(hashes, return_index=True, return_inverse=True)
    return firsts[inverse]


def read_hashes(file: Location | CheckedFile) -> NDArray[np.void]:
    return np.frombuffer(file.read(), HASH)


def read_findings(file: Location | CheckedFile) -> Iterator[Finding]:
    with file.open() as lines:
        yield from map(msgspec.json.Decoder(Finding).decode, lines)
