"""Finds the documents that the user names, in the shingle tables."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from dataprep_assets.compute.pool import Pool
from dataprep_assets.dedup.shingles import Shingles
from dataprep_assets.engine.model.partition_keys import file_name
from dataprep_assets.engine.model.step import Task
from dataprep_assets.storage.columns import LINE, ColumnFile, to_numpy
from dataprep_assets.takedown.names import hashes_of
from dataprep_assets.takedown.shingle_table import (
    NAMES,
    ShingledTexts,
    Version,
    lists_in,
    read_texts,
)
from dataprep_assets.takedown.steps import shingle_table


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
