"""Divides a dataset's documents into parts, each small enough for one task.

Documents are numbered through all files in order. What is known of a part's documents lies in
scratch files, a column each, so that the driver holds only their names and a few sums.
"""

import io
import os
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate
from typing import Any, Protocol, Self, TypeVar

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.pool import Pool
from dataprep_assets.compute.rows import DAMAGED_SCRATCH
from dataprep_assets.errors import DataprepError
from dataprep_assets.mixture.accounts import DocumentRow, Size, SourceFile
from dataprep_assets.storage.location import Location

Mask = NDArray[np.bool_]

Tally = Mapping[tuple[str, str | None, bool], Size]
"""The size of some documents by source, by reason (None if usable), and by whether held out."""


NO_COPY = -1
DETAILS = {"thresholds": np.uint32(0), "values": np.float64("nan"), "kept": np.int64(NO_COPY)}
DETAILS |= {"cluster_sizes": np.int64(0)}
"""The columns in which a rule explains its verdict, each with the value that stands for none.

    thresholds      the number of the threshold that dropped the document
    values          the signal's value that failed it, or a duplicate's overlap with the kept copy
    kept            for a duplicate, the number of the kept copy
    cluster_sizes   for a document that dedup keeps, 1 plus the number of its dropped copies
"""


@dataclass(frozen=True)
class FileRange:
    """Adjacent rows of one file's table."""

    file: int
    source: str
    rows: range


@dataclass(frozen=True)
class Part:
    """Adjacent documents of a dataset. `part[name]` reads a column from its scratch file.

    Every part has `codes`, `lines`, `starts` and `sizes` (among the file's ids), `held_out`, and
    `ranks`, in whose order a budget takes the documents. If a rule needs them, it also has `hashes`
    of the texts, and `names`, which number the documents by file and line. The parts of a
    fine-tuning dataset also have the columns of SAMPLE. If any corpus has `repository`, all have
    those of MEMBER, which are 0 for other corpora.
    """

    first: int
    """The number of the first document."""
    ranges: Sequence[FileRange]
    reasons: Sequence[str]
    """A document's code is 0 if it is usable, or else its reason's number, counted from 1."""
    folder: Location
    columns: Mapping[str, tuple[Location, int]] = field(default_factory=dict)
    tally: Tally = field(default_factory=dict)

    @property
    def stop(self) -> int:
        return self.first + sum(len(file_range.rows) for file_range in self.ranges)

    @property
    def numbers(self) -> NDArray[np.uint64]:
        return np.arange(self.first, self.stop, dtype=np.uint64)

    @property
    def files(self) -> list[int]:
        """Return the numbers of the files that the part has rows of."""
        return [file_range.file for file_range in self.ranges]

    def slices(self) -> Iterator[tuple[FileRange, slice]]:
        """Yield each file's range of rows, with its place among the part's documents."""
        ends = accumulate(len(file_range.rows) for file_range in self.ranges)
        for file_range, end in zip(self.ranges, ends, strict=True):
            yield file_range, slice(end - len(file_range.rows), end)

    def by_source(self) -> dict[str, slice]:
        slices: dict[str, slice] = {}
        for file_range, own in self.slices():
            slices[file_range.source] = slice(slices.get(file_range.source, own).start, own.stop)
        return slices

    def row_of(self, number: int) -> DocumentRow:
        at = number - self.first
        file_range, own = next(pair for pair in self.slices() if at < pair[1].stop)
        return DocumentRow(file_range.file, file_range.rows[at - own.start])

    def __getitem__(self, name: str) -> NDArray[Any]:
        file, checksum = self.columns[name]
        if xxhash.xxh3_64_intdigest(data := file.read()) != checksum:
            raise DataprepError(DAMAGED_SCRATCH)
        column: NDArray[Any] = np.load(io.BytesIO(data))
        return column

    def with_columns(self, **arrays: NDArray[Any]) -> "Part":
        columns = dict(self.columns)
        for name, array in arrays.items():
            np.save(data := io.BytesIO(), array)
            (file := self.folder / os.urandom(8).hex()).write(data.getvalue(), durable=False)
            columns[name] = file, xxhash.xxh3_64_intdigest(data.getbuffer())
        return replace(self, columns=columns)

    def code_of(self, reason: str) -> np.uint8:
        return np.uint8(1 + self.reasons.index(reason))

    def with_codes(self, codes: NDArray[np.uint8]) -> "Part":
        """Return a copy with these codes, and with its tally counted again."""
        # A code and a side are counted as one number, whose lowest bit says "held out".
        kinds, sizes, tally = 2 * codes.astype(np.intp) + self["held_out"], self["sizes"], {}
        for source, own in self.by_source().items():
            documents, tokens = np.bincount(kinds[own]), np.bincount(kinds[own], sizes[own])
            for kind in np.flatnonzero(documents).tolist():
                key = source, [None, *self.reasons][kind // 2], bool(kind % 2)
                tally[key] = Size(int(documents[kind]), int(tokens[kind]))
        return replace(self.with_columns(codes=codes), tally=tally)

    def without(self, mask: Mask, reason: str, **details: NDArray[Any]) -> "Part":
        """Return a copy that leaves out the masked documents. A document's first reason stays.

        The details are those columns of DETAILS that the rule has values for.
        """
        codes = self["codes"]
        if not (is_new := mask & (codes == 0)).any():
            return self
        merged = {
            name: np.where(is_new, values, self.detail(name)) for name, values in details.items()
        }
        return self.with_columns(**merged).with_codes(np.where(is_new, self.code_of(reason), codes))

    def restored(self, mask: Mask) -> "Part":
        """Return a copy in which the masked documents are usable again."""
        if not mask.any():
            return self
        said = (name for name in DETAILS if name in self.columns)
        details = {name: np.where(mask, np.asarray(DETAILS[name]), self[name]) for name in said}
        return self.with_columns(**details).with_codes(np.where(mask, 0, self["codes"]))

    def detail(self, name: str) -> NDArray[Any]:
        """Return one of the columns of DETAILS, which a rule may or may not have set."""
        return (
            self[name] if name in self.columns else np.full(self.stop - self.first, DETAILS[name])
        )


def divide(
    files: Sequence[SourceFile], max_rows: int, reasons: Sequence[str], folder: Location
) -> list[Part]:
    """Return parts of up to `max_rows` documents. A file with several rows a line is not cut."""
    groups, firsts, held = [list[FileRange]()], [0], 0
    for number, file in enumerate(files):
        count = file.counts.documents
        step = count if file.counts.further_rows else max_rows
        for rows in (range(count)[at : at + step] for at in range(0, count or 1, step)):
            if rows and held and held + len(rows) > max_rows:
                groups.append([])
                firsts.append(firsts[-1] + held)
                held = 0
            groups[-1].append(FileRange(number, file.source, rows))
            held += len(rows)
    return [Part(first, some, reasons, folder) for first, some in zip(firsts, groups, strict=True)]


def shared_files(parts: Sequence[Part]) -> list[int]:
    """Return the numbers of the files whose rows lie in several parts."""
    uses = Counter(number for part in parts for number in part.files)
    return [number for number, count in uses.items() if count > 1]


class FileReader(Protocol):
    """Reads what is stored of one input file's documents."""

    def checked(self) -> Self:
        """Check the stored files now, so that each part need read only its own rows."""


R = TypeVar("R", bound=FileReader)


def readers_by_part(
    parts: Sequence[Part], readers: Mapping[int, R], pool: Pool
) -> list[dict[int, R]]:
    """Return the readers that each part needs, by their files' numbers.

    A file that several parts share is checked once, here. Any other is checked as it is read.
    """
    shared = [number for number in shared_files(parts) if number in readers]
    checked = pool.map([readers[number].checked for number in shared])
    readers = {**readers, **dict(zip(shared, checked, strict=True))}
    return [{n: readers[n] for n in part.files if n in readers} for part in parts]


def number_edges(parts: Sequence[Part]) -> list[int]:
    """Return the edges that give each part a bucket, for rows whose keys are documents' numbers."""
    return [*(part.first for part in parts), parts[-1].stop]


@dataclass(frozen=True)
class Totals:
    """The tallies of all parts together."""

    tally: Tally

    @classmethod
    def of(cls, parts: Iterable[Part]) -> "Totals":
        tally: dict[tuple[str, str | None, bool], Size] = {}
        for key, size in (pair for part in parts for pair in part.tally.items()):
            tally[key] = tally.get(key, Size()) + size
        return cls(tally)

    def size(self, reason: str | None, source: str | None = None) -> Size:
        """Return the size of the documents with a reason, or of the usable ones for None."""
        sources = [source] if source else {key[0] for key in self.tally}
        keys = ((name, reason, held_out) for name in sources for held_out in (False, True))
        return sum((self.tally.get(key, Size()) for key in keys), Size())

    def for_training(self, source: str) -> Size:
        return self.tally.get((source, None, False), Size())
