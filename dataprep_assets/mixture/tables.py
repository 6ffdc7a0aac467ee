"""The token files' documents as the selection sees them, and the rules that leave some out."""

from collections import Counter
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import BinaryIO

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute import progress
from dataprep_assets.mixture.accounts import CONTAMINATED, DUPLICATE, Size, SourceFile
from dataprep_assets.mixture.extents import Rows, extents_of
from dataprep_assets.mixture.leak import Leak
from dataprep_assets.mixture.order import Indices, mix
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.storage.location import Location
from dataprep_assets.tokens.token_file import TokenFile

Mask = NDArray[np.bool_]

_READERS = 8


@dataclass(frozen=True)
class Candidate:
    file: SourceFile
    tokens: TokenFile
    leaks: Location | None = None


@dataclass
class FileDocuments:
    """One file's documents."""

    number: int
    file: SourceFile
    sizes: NDArray[np.uint32]
    ranks: Indices
    held_out: Mask
    usable: Mask
    hashes: Indices | None
    """Two words for each, where they are needed."""
    leaks: list[Leak] = field(default_factory=list)
    left_out: dict[str, Size] = field(default_factory=dict)

    def size_of(self, some: Mask) -> Size:
        return Size(int(some.sum()), int(self.sizes.sum(dtype=np.int64, where=some)))

    def leave_out(self, some: Mask, reason: str) -> None:
        self.left_out[reason] = self.size_of(some & self.usable)
        self.usable = self.usable & ~some

    def extents(self, some: Mask) -> Rows:
        """Adjacent documents make one extent."""
        bounds = np.concatenate([[0], np.cumsum(self.sizes, dtype=np.int64)])
        edges = bounds[np.flatnonzero(np.diff(some, prepend=False, append=False))]
        return extents_of(self.number, edges[::2], edges[1::2] - edges[::2])


def read_tables(settings: DatasetSettings, candidates: Sequence[Candidate]) -> list[FileDocuments]:
    """Without the contaminated documents, and then without the duplicates."""
    # Copies of a file must not be taken or left together.
    seen: Counter[str] = Counter()
    salts = []
    for one in candidates:
        salts.append(seen[one.file.digest] << 40)
        seen[one.file.digest] += 1
    seed = mix(np.array([settings.seed], np.uint64))
    below = int(Fraction(str(settings.validation)) * (1 << 64))

    def read(number: int) -> FileDocuments:
        candidate = candidates[number]
        rows = candidate.tokens.read_table()
        hashes = rows["text_hash"].copy().view("<u8").reshape(-1, 2)
        table = FileDocuments(
            number,
            candidate.file,
            np.diff(rows["end"].astype(np.int64), prepend=0).astype(np.uint32),
            mix(mix(hashes[:, 0] + seed) + rows["line"] + np.uint64(salts[number])),
            # By the text alone: not the seed, the file or the rest of the corpus.
            hashes[:, 1] < below,
            np.ones(len(rows), np.bool_),
            hashes if settings.dedup == "exact" else None,
        )
        if candidate.leaks:
            leaks = msgspec.json.Decoder(Leak).decode_lines(candidate.leaks.read())
            leaked = np.isin(rows["line"], np.array([leak.line for leak in leaks], np.uint64))
            table.leave_out(leaked, CONTAMINATED)
            lines = set(rows["line"][leaked].tolist())
            table.leaks = [leak for leak in leaks if leak.line in lines]
        return table

    tables = []
    with ThreadPoolExecutor(_READERS) as threads:
        for table in threads.map(read, range(len(candidates))):
            tables.append(table)
            progress.advance(len(table.sizes))
    if settings.dedup == "exact":
        # A priority source is to be taken whole.
        _leave_out_duplicates(
            sorted(tables, key=lambda t: not settings.sources[t.file.source].priority)
        )
    return tables


def _leave_out_duplicates(tables: list[FileDocuments]) -> None:
    """Of equal texts the first stays."""
    hashes = np.concatenate([table.hashes for table in tables if table.hashes is not None])
    for table in tables:
        table.hashes = None
    # Sorting by one word is much the quicker, and leaves few to sort by both.
    order = np.argsort(hashes[:, 0])
    same = np.diff(hashes[order, 0]) == 0
    close = order[np.append(same, False) | np.append(False, same)] if len(order) else order
    close = close[np.lexsort((close, *hashes[close].T))]
    later = np.zeros(len(hashes), np.bool_)
    later[close[1:][(hashes[close[1:]] == hashes[close[:-1]]).all(1)]] = True
    cuts = np.cumsum([len(table.sizes) for table in tables[:-1]], dtype=int)
    for table, some in zip(tables, np.split(later, cuts), strict=True):
        table.leave_out(some, DUPLICATE)


def write_leaks(tables: list[FileDocuments], stream: BinaryIO) -> str:
    """Returns a digest of the list."""
    digest = xxhash.xxh3_128()
    for table in tables:
        named = [replace(one, corpus=table.file.corpus, file=table.file.key) for one in table.leaks]
        stream.write(data := msgspec.json.Encoder().encode_lines(named))
        digest.update(data)
    return digest.hexdigest()
