"""Reads each file's table of documents, and leaves out those that a rule drops."""

from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from fractions import Fraction

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.compute import progress
from dataprep_assets.compute.splitmix import Indices, splitmix64
from dataprep_assets.corpus.drops import DropTable
from dataprep_assets.dedup.exact import DUPLICATE, later_copies
from dataprep_assets.fields.field_file import FieldFile
from dataprep_assets.mixture.accounts import Size, SourceFile
from dataprep_assets.mixture.extents import Rows, extents_of
from dataprep_assets.mixture.filtered import Judged, VerdictWriter, judged
from dataprep_assets.mixture.used import USED, UsedTexts, text_hashes
from dataprep_assets.mixture.where import Where
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.tokens.token_file import TokenFile

Mask = NDArray[np.bool_]

TOO_LONG = "too_long"

_READERS = 8


@dataclass(frozen=True)
class Candidate:
    """A file that a dataset may take documents from, with its drop tables by their kinds' names."""

    file: SourceFile
    tokens: TokenFile
    drops: Sequence[tuple[str, DropTable]] = ()
    fields: FieldFile | None = None
    signals: SignalFile | None = None


@dataclass
class FileDocuments:
    """One file's documents, as arrays with an element for each document."""

    number: int
    file: SourceFile
    sizes: NDArray[np.uint32]
    ranks: Indices
    """Seeded sort keys. A budget takes the documents in ascending order of rank."""
    held_out: Mask
    reasons: Sequence[str]
    codes: NDArray[np.uint8]
    """Each document's code: 0 if it is usable, or else its reason's number, counted from 1."""
    hashes: Indices | None
    """The hash of each text, in two words, for as long as dedup needs it."""
    listed: dict[str, bytes]
    """For each kind that lists its drops, the lines that this file adds to the list."""
    lines: Indices | None = None
    """Each document's line, if near-dedup needs it."""
    used: Mask | None = None
    """Which documents an earlier dataset has used, even if another reason leaves them out."""

    @property
    def usable(self) -> Mask:
        return np.asarray(self.codes == 0)

    def size_of(self, some: Mask) -> Size:
        return Size(int(some.sum()), int(self.sizes.sum(dtype=np.int64, where=some)))

    def without(self, some: Mask, reason: str) -> "FileDocuments":
        """Return a copy that leaves out the masked documents. A document's first reason stays."""
        code = np.uint8(1 + self.reasons.index(reason))
        return replace(self, codes=np.where(some & self.usable, code, self.codes))

    def has(self, reason: str) -> Mask:
        """Return which documents are left out for this reason."""
        code = 1 + self.reasons.index(reason) if reason in self.reasons else -1
        return np.asarray(self.codes == code)

    def left_out(self, reason: str) -> Size:
        return self.size_of(self.has(reason))

    def extents(self, some: Mask) -> Rows:
        """Return the extents of the masked documents. Adjacent documents make one extent."""
        bounds = np.concatenate([[0], np.cumsum(self.sizes, dtype=np.int64)])
        edges = bounds[np.flatnonzero(np.diff(some, prepend=False, append=False))]
        return extents_of(self.number, edges[::2], edges[1::2] - edges[::2])


def read_tables(
    settings: DatasetSettings,
    candidates: Sequence[Candidate],
    reasons: Sequence[str],
    used: UsedTexts | None,
    where: Where | None,
    verdicts: VerdictWriter | None,
) -> list[FileDocuments]:
    """Read the files' documents, and apply cleaning, drop tables, `where` and `after`."""
    # Each copy of a file gets its own salt, so that a budget does not take or leave them together.
    seen: Counter[str] = Counter()
    salts = []
    for one in candidates:
        salts.append(seen[one.file.digest] << 40)
        seen[one.file.digest] += 1
    seed = splitmix64(np.array([settings.seed], np.uint64))
    below = int(Fraction(str(settings.validation)) * (1 << 64))

    def read(number: int) -> tuple[FileDocuments, Judged | None]:
        candidate = candidates[number]
        rows = candidate.tokens.read_table()
        hashes = text_hashes(rows)
        table = FileDocuments(
            number,
            candidate.file,
            sizes=np.diff(rows["end"].astype(np.int64), prepend=0).astype(np.uint32),
            ranks=splitmix64(
                splitmix64(hashes[:, 0] + seed) + rows["line"] + np.uint64(salts[number])
            ),
            # The split depends on the text alone, not on the seed, the file or the corpus.
            held_out=hashes[:, 1] < below,
            reasons=reasons,
            codes=np.zeros(len(rows), np.uint8),
            hashes=hashes if DUPLICATE in reasons else None,
            listed={},
            lines=rows["line"].copy() if settings.near else None,
        )
        own = judged(candidate.signals, rows, table.sizes, number) if verdicts else None
        table = table.without(own.dropped, FILTERED) if own else table
        for kind, drops in candidate.drops:
            if listed := b"".join(_apply(drops, table, rows["line"].copy())):
                table.listed[kind] = listed
        if where:
            cached = candidate.fields, candidate.signals
            for reason, some in where.verdicts(candidate.file, *cached, rows, table.sizes).items():
                table = table.without(some, reason)
        if settings.holds_samples:
            table = table.without(table.sizes > settings.seq_len, TOO_LONG)
        table.used = used.among(hashes, table.held_out) if used else None
        return table if table.used is None else table.without(table.used, USED), own

    tables = []
    with ThreadPoolExecutor(_READERS) as threads:
        for table, own in threads.map(read, range(len(candidates))):
            if verdicts and own:
                verdicts.add(table.file.corpus, own)
            tables.append(table)
            progress.advance(len(table.sizes))
    return tables


def _apply(drops: DropTable, table: FileDocuments, lines: Indices) -> Iterator[bytes]:
    """Leave out the documents in a drop table, and yield their rows if the kind lists them."""
    for row in drops.rows():
        first, stop = lines.searchsorted(np.array([row["line"], row["line"] + 1], np.uint64))
        reason = row.pop("reason")
        # A line that the tokenizer rejected is no document, and a conversation may be several.
        for at in (at for at in range(first, stop) if not table.codes[at]):
            table.codes[at] = 1 + table.reasons.index(reason)
            if drops.declared.listed_in:
                file, line = table.file.place_of(row["line"], row.get("id", ""))
                named = row | {"line": line, "corpus": table.file.corpus, "file": file}
                several = {"reason": reason} if len(drops.declared.reasons) > 1 else {}
                yield msgspec.json.encode(named | several) + b"\n"


def without_duplicates(tables: list[FileDocuments], sources: Sequence[str]) -> list[FileDocuments]:
    """Drop all usable copies of each text but the first, with the sources in this order."""
    ordered = sorted(tables, key=lambda table: sources.index(table.file.source))
    hashes = np.concatenate([t.hashes[t.usable] for t in ordered if t.hashes is not None])
    later = zip(ordered, per_table(ordered, later_copies(hashes)), strict=True)
    kept = [replace(table.without(some, DUPLICATE), hashes=None) for table, some in later]
    return sorted(kept, key=lambda table: table.number)


def per_table(tables: list[FileDocuments], of_usable: Mask) -> list[Mask]:
    """Split a mask over all usable documents into a mask over each table's documents."""
    cuts = np.cumsum([table.usable.sum() for table in tables[:-1]], dtype=int)
    masks = [np.zeros(len(table.sizes), np.bool_) for table in tables]
    for table, mask, part in zip(tables, masks, np.split(of_usable, cuts), strict=True):
        mask[table.usable] = part
    return masks
