"""Runs a job over one file's blocks, in one worker or striped over several."""

import pickle
import shutil
import tempfile
import time
from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, replace
from itertools import cycle
from typing import Any, Generic, Protocol, TypeVar

import msgspec

from dataprep_assets.compute import progress
from dataprep_assets.corpus.formats.reader import Reading, read_blocks
from dataprep_assets.corpus.records import Block
from dataprep_assets.engine.cache.entries import REJECTS, CacheEntry, Receipt, Reject
from dataprep_assets.storage.checksums import ChecksummedOutput, Writable
from dataprep_assets.storage.inputs import InputFile
from dataprep_assets.storage.location import Location

B = TypeVar("B")
R = TypeVar("R")
Output = Callable[[str], Writable]
"""Returns the file to write one of a job's outputs to, given the output's name."""


class FileJob(Protocol[B]):
    """The work that workers do on the records of one file."""

    @property
    def reading(self) -> Reading: ...

    def convert(self, block: Block, first: bool) -> B:
        """Do the slow work on any one block, and add unusable records to the block's rejects."""

    def write(self, converted: Iterator[B], output: Output) -> Any:
        """Store the converted blocks, which come in order. Return a dataclass for the receipt."""


@dataclass(frozen=True)
class _Converted(Generic[B]):
    value: B
    records: int
    rejects: list[Reject]
    skipped: list[Reject]


class FilePass(ABC, Generic[R]):
    """The work on one input file, which any number of workers can share."""

    file: InputFile

    @property
    @abstractmethod
    def reading(self) -> Reading: ...

    @abstractmethod
    def convert_block(self, block: Block, first: bool) -> Any:
        """Do the slow work on any one block."""

    @abstractmethod
    def store(self, blocks: Iterator[Any], started: float) -> R:
        """Store the converted blocks, which come in order."""

    def run(self) -> R:
        return self.store(self._convert(0, 1), time.monotonic())

    def run_stripe(self, stripe: int, parts: list[Location]) -> float:
        """Convert one stripe's blocks into a part file for `merge`. Return the seconds taken."""
        started = time.monotonic()
        with parts[stripe].create(durable=False) as stream:
            for converted in self._convert(stripe, len(parts)):
                pickle.dump(converted, stream, pickle.HIGHEST_PROTOCOL)
            pickle.dump(None, stream)
        return time.monotonic() - started

    def merge(self, parts: list[Location], seconds: float) -> R:
        """Interleave the stripes' part files, and store the same bytes as `run` would."""
        with ExitStack() as stack:
            turns = cycle([stack.enter_context(part.open()) for part in parts])
            blocks = iter(lambda: pickle.load(next(turns)), None)
            return self.store(blocks, time.monotonic() - seconds)

    def _convert(self, stripe: int, stripes: int) -> Iterator[Any]:
        blocks = read_blocks(self.file, self.reading, stripe, stripes, progress.advance)
        for index, block in enumerate(blocks):
            yield self.convert_block(block, first=index == stripe == 0)


@dataclass(frozen=True)
class FileConversion(FilePass[Receipt], Generic[B]):
    """Runs one job, and stores its outputs and its receipt in the cache."""

    job: FileJob[B]
    file: InputFile
    cache: CacheEntry

    @property
    def reading(self) -> Reading:
        return self.job.reading

    def convert_block(self, block: Block, first: bool) -> _Converted[B]:
        block.source, records = self.file, len(block.records) + len(block.rejects)
        value = self.job.convert(block, first)
        rejects = sorted(block.rejects, key=lambda reject: reject.line)
        return _Converted(value, records, rejects, block.skipped)

    def store(self, blocks: Iterator[_Converted[B]], started: float) -> Receipt:
        records = rejected = 0
        first_reject, skipped, first_skipped = None, Counter[str](), dict[str, int]()
        outputs: dict[str, ChecksummedOutput] = {}

        def output(suffix: str) -> ChecksummedOutput:
            return outputs.setdefault(suffix, ChecksummedOutput(self.cache.file(suffix)))

        def values() -> Iterator[B]:
            nonlocal records, rejected, first_reject
            for block in blocks:
                records += block.records
                rejected += len(block.rejects)
                first_reject = first_reject or next(iter(block.rejects), None)
                rejects.write(msgspec.json.Encoder().encode_lines(block.rejects))
                for part in block.skipped:
                    skipped[part.reason] += 1
                    first_skipped.setdefault(part.reason, part.line)
                yield block.value

        with tempfile.SpooledTemporaryFile(1 << 20) as rejects:
            result = self.job.write(values(), output)
            if rejected:
                rejects.seek(0)
                with output(REJECTS).create() as stream:
                    shutil.copyfileobj(rejects, stream)
        seconds, checksums = time.monotonic() - started, {s: o.checksum for s, o in outputs.items()}
        receipt = Receipt(result, seconds, records, rejected, first_reject, checksums)
        receipt = replace(receipt, skipped=dict(skipped), first_skipped=first_skipped)
        return self.cache.save_receipt(receipt)
