"""Finds the documents that the user names, and makes their takedowns, from the shingle tables."""

import os
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.pool import Pool
from dataprep_assets.corpus.listing.keys import file_name
from dataprep_assets.dedup.shingles import Shingles
from dataprep_assets.engine.model.step import Task
from dataprep_assets.project.takedowns import Fingerprint, Takedown
from dataprep_assets.storage.columns import LINE, ColumnFile, to_numpy
from dataprep_assets.takedown.fingerprints import MIN_OWN, Likeness, fingerprint_of
from dataprep_assets.takedown.names import hashes_of
from dataprep_assets.takedown.shingle_table import (
    NAMES,
    ShingledTexts,
    Version,
    lists_in,
    read_texts,
)
from dataprep_assets.takedown.steps import shingle_table

_TEMPLATE_DOCUMENTS = 10
"""What this many other documents have is a template. `clean.repeated` has the same default."""
_FILTER_SIZE = 1 << 22


@dataclass(frozen=True)
class Place:
    """A document as users know it."""

    corpus: str
    file: str
    line: int
    origin: tuple[Task, int] | None = field(default=None, compare=False)
    """A task on its input file, and its line in that task's tables."""

    @classmethod
    def of(cls, task: Task, line: int) -> "Place":
        assert task.file
        file, shown_line = task.file.place_of(line)
        name = file.key if task.is_bundle else file_name(file.key)
        return cls(task.step.entry, name, shown_line, (task, line))

    def __str__(self) -> str:
        return f"{self.corpus}/{self.file}:{self.line}"


@dataclass(frozen=True)
class Text:
    words: int
    shingles: Shingles


@dataclass(frozen=True)
class NamedDocument:
    given: Sequence[str]
    """The names by which the user asked for it."""
    place: Place
    names: Sequence[int]
    texts: dict[Version, Text]

    @property
    def words(self) -> str:
        return f"{self.texts[Version.ORIGINAL].words:016x}"


def texts_at(texts: ShingledTexts, line: int) -> dict[Version, Text]:
    rows = np.flatnonzero(texts.lines == line).tolist()
    return {Version(texts.versions[n]): Text(int(texts.words[n]), texts[n].copy()) for n in rows}


def find_named(names: Sequence[str], tasks: Sequence[Task], pool: Pool) -> list[NamedDocument]:
    """Return the documents with these ids, URLs or places, given the current shingles' tasks."""
    by_hash = defaultdict[int, list[str]](list)
    for name in names:
        for hashed in hashes_of(name):
            by_hash[hashed].append(name)
    searches = [
        partial(_search, shingle_table(task), dict(by_hash), _lines_named(names, task))
        for task in tasks
    ]
    return [
        NamedDocument(given, Place.of(task, line), hashes, texts)
        for task, documents in zip(tasks, pool.map(searches), strict=True)
        for line, given, hashes, texts in documents
    ]


def _lines_named(names: Sequence[str], task: Task) -> dict[int, list[str]]:
    """Return the lines of a file that are named as `[CORPUS/]FILE:LINE`, or by a member's path."""
    assert task.file
    numbers, lines = dict[str, int](), defaultdict[int, list[str]](list)
    for number, file in enumerate(task.file.members or [task.file], 1):
        for key in (file.key, file.key if task.is_bundle else file_name(file.key)):
            numbers |= dict.fromkeys([key, f"{task.step.entry}/{key}", file.location.url], number)
    for name in names:
        path, _, line = name.rpartition(":")
        path = name.removesuffix(":1") if task.is_bundle else path
        if not (number := numbers.get(path) or numbers.get(os.path.abspath(path), 0)):
            continue
        if task.is_bundle:
            lines[number].append(name)
        elif line.isdecimal() and len(line) < 19:
            lines[int(line)].append(name)
    return dict(lines)


def _search(
    table: ColumnFile, by_hash: dict[int, list[str]], by_line: dict[int, list[str]]
) -> list[tuple[int, list[str], list[int], dict[Version, Text]]]:
    table, wanted = table.checked(), np.array([*by_hash], np.uint64)
    named: dict[int, list[int]] = {}
    for rows in table.groups(names=[NAMES]):
        lines, (bounds, hashes) = to_numpy(rows[LINE]), lists_in(rows, NAMES)
        has_name = bounds.searchsorted(np.flatnonzero(np.isin(hashes, wanted)), "right") - 1
        for row in np.union1d(has_name, np.flatnonzero(np.isin(lines, [*by_line]))).tolist():
            # A document's first row has its names.
            named.setdefault(int(lines[row]), hashes[bounds[row] : bounds[row + 1]].tolist())
    documents = []
    for texts in read_texts(table, np.array(sorted(named), np.int64)):
        for line in np.unique(texts.lines).tolist():
            given = [name for hashed in named[line] for name in by_hash.get(hashed, ())]
            documents.append(
                (line, given + by_line.get(line, []), named[line], texts_at(texts, line))
            )
    return documents


def takedowns_of(
    documents: Sequence[NamedDocument], tasks: Sequence[Task], likeness: Likeness, pool: Pool
) -> list[Takedown]:
    """Fingerprint the documents. The tasks' other documents show what is only a template."""
    originals = [document.texts[Version.ORIGINAL].shingles for document in documents]
    holders = [np.zeros(len(shingles), np.int64) for shingles in originals]
    counts = [partial(_holders, shingle_table(task), originals, likeness) for task in tasks]
    for of_file in pool.map(counts if documents else []):
        for number, places, count in of_file:
            holders[number][places] += count
    return [
        Takedown.of(
            [f"{name:016x}" for name in document.names],
            list(_fingerprints(document.texts, shingles[count >= _TEMPLATE_DOCUMENTS])),
        )
        for document, shingles, count in zip(documents, originals, holders, strict=True)
    ]


def _holders(
    table: ColumnFile, originals: Sequence[Shingles], likeness: Likeness
) -> list[tuple[int, NDArray[np.intp], NDArray[np.intp]]]:
    """Count the documents that have a text's shingles, and are no copy or excerpt of it.

    Return the number of each text that has any, with the places of those shingles and the counts.
    """
    is_wanted, counts = np.zeros(_FILTER_SIZE, np.bool_), []
    is_wanted[np.concatenate(originals) % _FILTER_SIZE] = True
    for texts in read_texts(table):
        places = np.flatnonzero(is_wanted[texts.shingles % _FILTER_SIZE])
        rows, sizes = texts.bounds.searchsorted(places, "right") - 1, np.diff(texts.bounds)
        is_original = texts.versions[rows] == Version.ORIGINAL
        rows, shingles = rows[is_original], texts.shingles[places[is_original]]
        for number, original in enumerate(originals):
            is_shared = np.isin(shingles, original)
            holding, shared = np.unique(rows[is_shared], return_counts=True)
            others = [
                row
                for row, count in zip(holding.tolist(), shared.tolist(), strict=True)
                if count < likeness.min_overlap * sizes[row]
                and not likeness.holds(count, sizes[row], len(original))
            ]
            if len(held := original.searchsorted(shingles[is_shared & np.isin(rows, others)])):
                counts.append((number, *np.unique(held, return_counts=True)))
    return counts


def _fingerprints(texts: dict[Version, Text], template: Shingles) -> Iterator[Fingerprint]:
    original, core = texts[Version.ORIGINAL], texts.get(Version.CORE)
    distinctive = np.setdiff1d(original.shingles, template)
    for version, text in sorted(texts.items()):
        is_own = ~np.isin(text.shingles, template)
        if version is Version.MESSAGE or (version is Version.CORE and is_own.sum() < MIN_OWN):
            continue
        # What cleaning leaves may be no more than a notice that unrelated pages have too.
        is_rest = version in (Version.CLEANED, Version.TRIMMED)
        if is_rest and not np.isin(text.shingles, distinctive).any():
            continue
        # As in near-dedup, another answer to a long prompt makes no copy. Neither does other code
        # under the same licence. A text with a short core has only exact copies.
        if core and len(core.shingles) < MIN_OWN:
            yield Fingerprint(f"{text.words:016x}")
        else:
            is_own &= np.isin(text.shingles, core.shingles) if core else True
            yield fingerprint_of(text.words, text.shingles, is_own)
    # A mirror may have the text without the site's template.
    if not core and MIN_OWN <= len(distinctive) <= len(original.shingles) - MIN_OWN:
        yield fingerprint_of(original.words, distinctive, np.ones(len(distinctive), np.bool_))
