"""Reads the documents of one part from the token files' tables, and applies the rules to them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from itertools import chain
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.compute.splitmix import Indices, splitmix64
from dataprep_assets.corpus.documents.drops import DropTable
from dataprep_assets.dedup.bands import document_numbers
from dataprep_assets.fields.field_file import FieldFile
from dataprep_assets.mixture.accounts import DocumentRow, SourceFile
from dataprep_assets.mixture.filtered import Funnel, judged
from dataprep_assets.mixture.parts import Mask, Part, Segment
from dataprep_assets.mixture.rules.where import Where
from dataprep_assets.project.datasets import DatasetSettings
from dataprep_assets.storage.reads import read_each
from dataprep_assets.tokens.token_file import TokenFile, text_hashes

TOO_LONG = "too_long"


@dataclass(frozen=True)
class Candidate:
    """A file that a dataset may take documents from, with its drop tables by their kinds' names."""

    file: SourceFile
    tokens: TokenFile
    drops: Sequence[tuple[str, DropTable]] = ()
    fields: FieldFile | None = None
    signals: SignalFile | None = None

    def split(self, segments: Sequence[range]) -> list["Candidate"]:
        """Check a large file's cache files, and return a view of them for each range of rows."""
        tokens = self.tokens.with_sound_table()

        def line_of(row: int) -> int:
            return int(tokens.rows(row, row + 1).table["line"][0])

        lines = [range(line_of(rows[0]), line_of(rows[-1]) + 1) for rows in segments]
        drops = [(kind, table.split(lines)) for kind, table in self.drops]
        fields = self.fields.split(lines) if self.fields else [None] * len(lines)
        signals = self.signals.split(lines) if self.signals else [None] * len(lines)
        return [
            Candidate(self.file, tokens, [(k, v[n]) for k, v in drops], fields[n], signals[n])
            for n in range(len(lines))
        ]


@dataclass(frozen=True)
class FilteredPart:
    """A part that the rules were applied to. It has these columns, with a value for each document:

    `codes`, `starts` and `sizes` (among the file's ids), `held_out`, `ranks` (a budget takes the
    documents in their order), `hashes` (of the text), `names` (by file and line) and `verdicts`.
    Each kind that lists its drops has the bytes of its list as a column too: see `list_column`.
    """

    part: Part
    funnel: Funnel
    first_name: int
    shortest_too_long: int | None


def list_column(kind: str) -> str:
    return f"list of {kind}"


def apply_rules(
    settings: DatasetSettings,
    candidates: Sequence[Candidate],
    parts: Sequence[Part],
    where: Where | None,
    pool: Pool,
    advance: Advance,
) -> list[FilteredPart]:
    """Apply cleaning, drop tables and `where`."""
    # Each copy of a file gets its own salt, so that a budget does not take or leave them together.
    seen, salts = Counter[str](), []
    for one in candidates:
        salts.append(seen[one.file.digest] << 40)
        seen[one.file.digest] += 1
    views = _views_of_cut_files(candidates, parts, pool)
    tasks = []
    for part in parts:
        inputs = [(views.get(one, candidates[one.file]), salts[one.file]) for one in part.segments]
        tasks.append(partial(_apply, settings, where, part, inputs))
    return pool.map(tasks, advance)


def _views_of_cut_files(
    candidates: Sequence[Candidate], parts: Sequence[Part], pool: Pool
) -> dict[Segment, Candidate]:
    """Read each file that several parts share once, so that no part need read all of it."""
    by_file = defaultdict[int, list[Segment]](list)
    for segment in (segment for part in parts for segment in part.segments):
        by_file[segment.file].append(segment)
    cut = [some for some in by_file.values() if len(some) > 1]
    views = pool.map([partial(candidates[s[0].file].split, [one.rows for one in s]) for s in cut])
    return dict(zip(chain(*cut), chain(*views), strict=True))


def _apply(
    settings: DatasetSettings,
    where: Where | None,
    part: Part,
    inputs: Sequence[tuple[Candidate, int]],
) -> FilteredPart:
    """Filter a part, given the file and the salt of each of its segments."""
    columns, funnel = defaultdict[str, list[NDArray[Any]]](list), Funnel()
    segments = list(zip(part.segments, inputs, strict=True))
    tables = read_each(lambda pair: _read(pair[1][0].tokens, pair[0]), segments)
    for (segment, (candidate, salt)), (rows, bounds) in zip(segments, tables, strict=True):
        found = _columns_of(settings, segment, rows, bounds, salt)
        first, sizes = DocumentRow(segment.file, segment.rows.start), found["sizes"]
        cleaned = judged(candidate.signals, rows, sizes, first)
        if FILTERED in part.reasons:
            found["verdicts"] = funnel.add(candidate.file.corpus, cleaned)
        codes = found["codes"] = np.zeros(len(rows), np.uint8)
        if candidate.signals:
            codes[cleaned.dropped] = part.code_of(FILTERED)
        for kind, drops in candidate.drops:
            listed = b"".join(_drop(drops, candidate.file, rows["line"].copy(), codes, part))
            if drops.declared.listed_in:
                found[list_column(kind)] = np.frombuffer(listed, np.uint8)
        further: dict[str, Mask] = {}
        if where:
            cached = candidate.fields, candidate.signals
            further = where.verdicts(candidate.file, *cached, rows, sizes)
        if settings.holds_samples:
            further[TOO_LONG] = sizes > settings.seq_len
        for reason, some in further.items():
            codes[some & (codes == 0)] = part.code_of(reason)
        for name, column in found.items():
            columns[name].append(column)
        progress.advance(len(rows))
    del tables, rows
    whole = {name: np.concatenate(columns.pop(name)) for name in [*columns]}
    codes, names = whole.pop("codes"), whole.get("names", ())
    too_long = whole["sizes"][codes == part.code_of(TOO_LONG)] if settings.holds_samples else ()
    return FilteredPart(
        part.with_columns(**whole).with_codes(codes),
        funnel,
        int(names[0]) if len(names) else 0,
        int(np.min(too_long)) if len(too_long) else None,
    )


def _columns_of(
    settings: DatasetSettings,
    segment: Segment,
    rows: NDArray[np.void],
    bounds: NDArray[np.int64],
    salt: int,
) -> dict[str, NDArray[Any]]:
    """Return the columns that follow from a token file's table alone."""
    seed, hashes = splitmix64(np.array([settings.seed], np.uint64)), text_hashes(rows)
    columns: dict[str, NDArray[Any]] = {
        "starts": bounds[:-1],
        "sizes": np.diff(bounds).astype(np.uint32),
        # The split depends on the text alone, not on the seed, the file or the corpus.
        "held_out": hashes[:, 1] < int(Fraction(str(settings.validation)) * (1 << 64)),
        "ranks": splitmix64(splitmix64(hashes[:, 0] + seed) + rows["line"] + np.uint64(salt)),
    }
    if settings.after or settings.dedup != "none":
        columns["hashes"] = hashes
    if settings.near:
        columns["names"] = document_numbers(segment.file, rows["line"].copy())
    return columns


def _read(file: TokenFile, segment: Segment) -> tuple[NDArray[np.void], NDArray[np.int64]]:
    """Return a segment's rows, and the offsets that bound their ids."""
    if len(segment.rows) < file.documents:
        found = file.rows(segment.rows.start, segment.rows.stop)
        return found.table, found.bounds
    return (rows := file.read_table()), np.append(0, rows["end"].astype(np.int64))


def _drop(
    drops: DropTable, file: SourceFile, lines: Indices, codes: NDArray[np.uint8], part: Part
) -> Iterator[bytes]:
    """Leave out the documents in a drop table, and yield their rows if the kind lists them."""
    for row in drops.rows():
        first, stop = lines.searchsorted(np.array([row["line"], row["line"] + 1], np.uint64))
        reason = row.pop("reason")
        # A line that the tokenizer rejected is no document, and a conversation may be several.
        for at in (at for at in range(first, stop) if not codes[at]):
            codes[at] = part.code_of(reason)
            if drops.declared.listed_in:
                name, line = file.place_of(row["line"], row.get("id", ""))
                named = row | {"line": line, "corpus": file.corpus, "file": name}
                several = {"reason": reason} if len(drops.declared.reasons) > 1 else {}
                yield msgspec.json.encode(named | several) + b"\n"
