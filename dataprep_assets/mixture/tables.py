"""Reads the documents of one part from the token files' tables, and applies the rules to them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from functools import partial
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from dataprep_assets.clean.signals.signal_file import SignalFile
from dataprep_assets.clean.thresholds import FILTERED
from dataprep_assets.compute import progress
from dataprep_assets.compute.pool import Advance, Pool
from dataprep_assets.compute.splitmix import Indices, splitmix64
from dataprep_assets.corpus.drops import DropTable
from dataprep_assets.dedup.bands import document_numbers
from dataprep_assets.fields.field_file import FieldFile
from dataprep_assets.mixture.accounts import DocumentRow, SourceFile
from dataprep_assets.mixture.filtered import Funnel, judged
from dataprep_assets.mixture.parts import Mask, Part, Segment
from dataprep_assets.mixture.where import Where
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


@dataclass(frozen=True)
class Ruled:
    """A part that the rules were applied to. It has these columns, with a value for each document:

    `codes`, `starts` and `sizes` (among the file's ids), `held_out`, `ranks` (a budget takes the
    documents in their order), `hashes` (of the text), `names` (by file and line) and `verdicts`.
    Each kind that lists its drops has the bytes of its list as a column too.
    """

    part: Part
    funnel: Funnel
    first_name: int
    shortest_too_long: int | None


def apply_rules(
    settings: DatasetSettings,
    candidates: Sequence[Candidate],
    parts: Sequence[Part],
    where: Where | None,
    pool: Pool,
    advance: Advance,
) -> list[Ruled]:
    """Apply cleaning, drop tables and `where`."""
    # Each copy of a file gets its own salt, so that a budget does not take or leave them together.
    seen, salts = Counter[str](), []
    for one in candidates:
        salts.append(seen[one.file.digest] << 40)
        seen[one.file.digest] += 1
    # A task that reads only some rows of a table cannot check it.
    cut = {one.file for part in parts for one in part.segments if one.rows.start}
    pool.map([candidates[number].tokens.with_sound_table for number in cut])
    own = ({s.file: (candidates[s.file], salts[s.file]) for s in part.segments} for part in parts)
    tasks = [partial(_apply, settings, where, *pair) for pair in zip(parts, own, strict=True)]
    return pool.map(tasks, advance)


def _apply(
    settings: DatasetSettings,
    where: Where | None,
    part: Part,
    files: Mapping[int, tuple[Candidate, int]],
) -> Ruled:
    seed = splitmix64(np.array([settings.seed], np.uint64))
    below = int(Fraction(str(settings.validation)) * (1 << 64))
    columns, funnel = defaultdict[str, list[NDArray[Any]]](list), Funnel()
    tables = read_each(lambda one: _read(files[one.file][0].tokens, one), part.segments)
    for segment, (rows, bounds) in zip(part.segments, tables, strict=True):
        (candidate, salt), hashes = files[segment.file], text_hashes(rows)
        sizes, lines = np.diff(bounds).astype(np.uint32), rows["line"].copy()
        codes = np.zeros(len(rows), np.uint8)
        own = judged(candidate.signals, rows, sizes, DocumentRow(segment.file, segment.rows.start))
        codes[own.dropped] = part.code_of(FILTERED) if candidate.signals else 0
        for kind, drops in candidate.drops:
            listed = b"".join(_drop(drops, candidate.file, lines, codes, part))
            columns[kind] += [np.frombuffer(listed, np.uint8)] if drops.declared.listed_in else []
        cached, further = (candidate.fields, candidate.signals), dict[str, Mask]()
        further |= where.verdicts(candidate.file, *cached, rows, sizes) if where else {}
        further |= {TOO_LONG: sizes > settings.seq_len} if settings.holds_samples else {}
        for reason, some in further.items():
            codes[some & (codes == 0)] = part.code_of(reason)
        found: dict[str, NDArray[Any] | None] = {
            "codes": codes,
            "starts": bounds[:-1],
            "sizes": sizes,
            # The split depends on the text alone, not on the seed, the file or the corpus.
            "held_out": hashes[:, 1] < below,
            "ranks": splitmix64(splitmix64(hashes[:, 0] + seed) + lines + np.uint64(salt)),
            "hashes": hashes if settings.after or settings.dedup != "none" else None,
            "names": document_numbers(segment.file, lines) if settings.near else None,
            "verdicts": funnel.add(candidate.file.corpus, own)
            if FILTERED in part.reasons
            else None,
        }
        for name, column in found.items():
            columns[name] += [] if column is None else [column]
        progress.advance(len(rows))
    del tables, rows
    whole = {name: np.concatenate(columns.pop(name)) for name in [*columns] if columns[name]}
    codes, names = whole.pop("codes"), whole.get("names", ())
    too_long = whole["sizes"][codes == part.code_of(TOO_LONG)] if settings.holds_samples else ()
    return Ruled(
        part.with_columns(**whole).with_codes(codes),
        funnel,
        int(names[0]) if len(names) else 0,
        int(np.min(too_long)) if len(too_long) else None,
    )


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
