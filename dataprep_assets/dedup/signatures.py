"""Stores the band keys and the shingles of one input file's documents.

A row of the table has a document's `line`, its `bands` as a list with a 64-bit key for each, and
the `start` and `size` in bytes of its shingles in the second file. There, each document's shingles
follow their checksum. A document has no row if it is too short, or if C4 or a function drops it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import xxhash

from dataprep_assets.clean.filters.base import MAX_CHARACTERS
from dataprep_assets.clean.rewrite.rewriter import Rewriter
from dataprep_assets.corpus.documents.extraction import reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.dedup.shingles import Shingles, Signed, sign_conversations, sign_documents
from dataprep_assets.errors import DamagedError
from dataprep_assets.project.datasets import NearSettings
from dataprep_assets.storage.arrow_lists import list_array
from dataprep_assets.storage.columns import (
    LINE,
    ArrowTable,
    Lines,
    in_groups,
    table_of,
    write_parquet,
)
from dataprep_assets.storage.location import Location
from dataprep_assets.storage.reads import read_each

SUFFIX, SHINGLES = "parquet", "shingles"
BANDS, START, SIZE = "bands", "start", "size"
ShinglePlace = tuple[int, int, int]
"""The number of a file of shingles, and the start and the size of a document in it."""
_CHECKSUM = 8
_GAP, _MAX_READ = 1 << 15, 8 << 20


@dataclass(frozen=True)
class SignedFile:
    documents: int


@dataclass(frozen=True)
class SignatureJob:
    rule: TextRule
    """The corpus's rule, without the transform."""
    rewriter: Rewriter
    near: NearSettings

    @property
    def reading(self) -> Reading:
        return reading_of(replace(self.rule, transform=self.rewriter), ID_FIELD)

    def convert(self, block: Block, first: bool) -> tuple[Lines, Signed]:
        documents = self.rewriter.inputs(block, self.rule)
        new = self.rewriter.rewrite(block, documents)
        alive = [
            at
            for at, document in enumerate(documents)
            if new.after_c4[at] and not new.reasons[at] and len(document.text) <= MAX_CHARACTERS
        ]
        sign = sign_conversations if self.rule.takes_whole_records else sign_documents
        signed = sign([new.after_functions[at] for at in alive], self.near)
        return np.array([documents[alive[place]].line for place in signed.places], np.int64), signed

    def write(self, converted: Iterator[tuple[Lines, Signed]], output: Output) -> SignedFile:
        def tables() -> Iterator[ArrowTable]:
            written = 0
            for lines, signed in converted:
                data = [shingles.astype("<u4").tobytes() for shingles in signed.sets]
                stream.write(b"".join([xxhash.xxh3_64_digest(row) + row for row in data]))
                sizes = np.array([_CHECKSUM + len(row) for row in data], np.int64)
                starts, written = written + sizes.cumsum() - sizes, written + int(sizes.sum())
                offsets = self.near.bands * np.arange(len(lines) + 1, dtype=np.int32)
                bands = list_array(offsets, signed.bands.ravel())
                yield table_of({LINE: lines, BANDS: bands, START: starts, SIZE: sizes})

        with output(SHINGLES).create() as stream:
            rows = write_parquet(output(SUFFIX), in_groups(tables()), use_dictionary=False)
        return SignedFile(rows)


def read_shingles(files: Sequence[Location], places: Sequence[ShinglePlace]) -> list[Shingles]:
    """Return the shingles of some documents. Those that lie close together are read at once."""
    runs = list[list[ShinglePlace]]()
    for place in sorted(set(places)):
        file, start, _ = place
        if runs and runs[-1][0][0] == file and start - runs[-1][0][1] < _MAX_READ:
            _, last_start, last_size = runs[-1][-1]
            if start - last_start - last_size < _GAP:
                runs[-1].append(place)
                continue
        runs.append([place])

    def read(run: list[ShinglePlace]) -> dict[ShinglePlace, Shingles]:
        (file, first, _), (_, last, last_size) = run[0], run[-1]
        data, shingles = files[file].read_range(first, last + last_size - first), {}
        for place in run:
            start = place[1] - first
            row = data[start + _CHECKSUM : start + place[2]]
            if xxhash.xxh3_64_digest(row) != data[start : start + _CHECKSUM]:
                raise DamagedError(files[file].url, "a part of it does not have its checksum")
            shingles[place] = np.frombuffer(row, "<u4")
        return shingles

    by_place = dict(pair for of_run in read_each(read, runs) for pair in of_run.items())
    return [by_place[place] for place in places]
