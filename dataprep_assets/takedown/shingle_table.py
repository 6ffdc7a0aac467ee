"""The table of one input file's shingles, by which takedowns find documents and their copies.

A document has a row for each `version` of its text. A row has the document's `line` and the hashes
of its `names`, the text's sorted `shingles`, and a hash of all its `words` together.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.corpus.documents.document import Document, joined_messages
from dataprep_assets.corpus.documents.extraction import documents_of, original_documents, reading_of
from dataprep_assets.corpus.documents.text import TextRule
from dataprep_assets.corpus.formats.reader import Reading
from dataprep_assets.corpus.passes.jobs import Output
from dataprep_assets.corpus.records import ID_FIELD, Block
from dataprep_assets.dedup.shingles import Shingles, shingle_sets, without_marks
from dataprep_assets.storage.arrow_lists import list_array
from dataprep_assets.storage.columns import (
    LINE,
    ArrowTable,
    ColumnFile,
    Lines,
    in_groups,
    table_of,
    to_numpy,
    write_parquet,
)
from dataprep_assets.takedown.names import names_of

SUFFIX = "parquet"
NAMES = "names"
_NGRAM = 5
_LONG_MESSAGE = 100
"""A message of this many characters may be a copy of a document by itself."""
_OPENING_COMMENTS = re.compile(
    r'(?:\s*+(?:/\*.*?\*/|<!--.*?-->|""".*?"""'
    r"|(?:#(?!include|define|if)|//|--|;|%|<\?)[^\n]*+))++",
    re.DOTALL,
)
_LICENCE = re.compile("copyright|licen[cs]e", re.IGNORECASE)


class Version(IntEnum):
    ORIGINAL = 0
    """The text as the input has it. Of a conversation, that is all but the system prompt."""
    CLEANED = 1
    CHOSEN = 2
    """A pair without its rejected answer."""
    CORE = 3
    """What sets a text apart: a conversation's answers, or a source file without its licence."""
    MESSAGE = 4
    TRIMMED = 5
    """The cleaned text without its repeated passages."""


@dataclass(frozen=True)
class ShingledTexts:
    lines: Lines
    versions: NDArray[np.uint8]
    words: NDArray[np.uint64]
    bounds: NDArray[np.int32]
    shingles: Shingles
    """The shingles of all texts. Text i has those from bounds[i] up to bounds[i + 1]."""

    @classmethod
    def of(cls, rows: Sequence[tuple[int, Version, str]]) -> "ShingledTexts":
        """Shingle some texts, which are given with their lines and their versions."""
        sets = shingle_sets(texts := [text for _, _, text in rows], _NGRAM)
        return cls(
            np.array([line for line, _, _ in rows], np.int64),
            np.array([version for _, version, _ in rows], np.uint8),
            np.array(list(map(_words_hash, texts, sets)), np.uint64),
            np.cumsum([0, *map(len, sets)], dtype=np.int32),
            np.concatenate([np.empty(0, np.uint32), *sets]),
        )

    @classmethod
    def of_decoded(cls, texts: Iterable[tuple[int, str]]) -> "ShingledTexts":
        """Shingle texts that were decoded from a build's tokens, given with their lines."""
        each = ((line, [(Version.ORIGINAL, text), *_without_licence(text)]) for line, text in texts)
        return cls.of([(line, *version) for line, versions in each for version in versions])

    def __getitem__(self, row: int) -> Shingles:
        return self.shingles[self.bounds[row] : self.bounds[row + 1]]


def _words_hash(text: str, shingles: Shingles) -> int:
    if len(shingles):
        return xxhash.xxh3_64_intdigest(shingles.astype("<u4").tobytes())
    return xxhash.xxh3_64_intdigest((without_marks(text) or text).encode(errors="replace"))


def read_texts(table: ColumnFile, lines: Lines | None = None) -> Iterator[ShingledTexts]:
    """Yield the rows of a table, or those of these sorted lines, a group at a time."""
    columns = ["version", "words", "shingles"]
    runs = table.groups(names=columns) if lines is None else _rows_at(table, lines, columns)
    for rows in runs:
        plain = (to_numpy(rows[name]) for name in (LINE, "version", "words"))
        yield ShingledTexts(next(plain), next(plain), next(plain), *lists_in(rows, "shingles"))


def _rows_at(table: ColumnFile, lines: Lines, columns: Sequence[str]) -> Iterator[ArrowTable]:
    return (rows for _, rows in table.runs(lines, columns))


def lists_in(rows: ArrowTable, name: str) -> tuple[NDArray[np.int32], NDArray[Any]]:
    """Return the bounds and the values of a column of lists."""
    lists = rows[name].combine_chunks()
    return to_numpy(lists.offsets), to_numpy(lists.values)


@dataclass(frozen=True)
class ShingledFile:
    texts: int


@dataclass(frozen=True)
class ShingleJob:
    rule: TextRule
    url_fields: Sequence[str]
    trimmed: ColumnFile | None = None

    @property
    def reading(self) -> Reading:
        return replace(reading_of(self.rule, ID_FIELD), optional=self.url_fields)

    def convert(self, block: Block, first: bool) -> ArrowTable:
        cleaned = {document.line: document for document in documents_of(block, self.rule)}
        originals = [doc for doc in original_documents(block, self.rule) if doc.text]
        # A bad record is in no dataset, and its corpus's tokens report it.
        block.rejects.clear()
        rows, names = list[tuple[int, Version, str]](), list[list[int]]()
        trimmed = dict(self._trimmed_texts([document.line for document in originals]))
        for document in originals:
            rewritten = cleaned.get(document.line, document)
            for version, text in _versions(document, rewritten, trimmed.get(document.line, "")):
                rows.append((document.line, version, text))
                is_first = version is Version.ORIGINAL
                names.append(names_of(document, self.url_fields) if is_first else [])
        texts = ShingledTexts.of(rows)
        hashes = np.array([name for of_row in names for name in of_row], np.uint64)
        return table_of(
            {
                LINE: texts.lines,
                NAMES: list_array(np.cumsum([0, *map(len, names)], dtype=np.int32), hashes),
                "version": texts.versions,
                "words": texts.words,
                "shingles": list_array(texts.bounds, texts.shingles),
            }
        )

    def _trimmed_texts(self, lines: Sequence[int]) -> Iterator[tuple[int, str]]:
        wanted = np.array(lines, np.int64)
        for rows in _rows_at(self.trimmed, wanted, ["text"]) if self.trimmed else ():
            yield from zip(rows[LINE].to_pylist(), rows["text"].to_pylist(), strict=True)

    def write(self, converted: Iterator[ArrowTable], output: Output) -> ShingledFile:
        groups = in_groups(converted)
        return ShingledFile(write_parquet(output(SUFFIX), groups, use_dictionary=False))


def _versions(original: Document, cleaned: Document, trimmed: str) -> Iterator[tuple[Version, str]]:
    yield Version.ORIGINAL, (text := _without_roles(original, "system"))
    if cleaned.text and (rewritten := _without_roles(cleaned, "system")) != text:
        yield Version.CLEANED, rewritten
    if trimmed and trimmed != cleaned.text:
        yield Version.TRIMMED, trimmed
    if (chosen := _without_roles(original, "system", "rejected")) != text:
        yield Version.CHOSEN, chosen
    if answers := tuple(message for message in original.messages if message[0] == "assistant"):
        yield Version.CORE, joined_messages(answers)
    else:
        yield from _without_licence(text)
    for message in original.messages:
        if len(message[1]) >= _LONG_MESSAGE and (message,) != answers:
            yield Version.MESSAGE, message[1]


def _without_licence(text: str) -> Iterator[tuple[Version, str]]:
    comments = _OPENING_COMMENTS.match(text)
    if comments and _LICENCE.search(comments[0]) and (code := text[comments.end() :].strip()):
        yield Version.CORE, code


def _without_roles(document: Document, *roles: str) -> str:
    others = tuple(message for message in document.messages if message[0] not in roles)
    return joined_messages(others) if others else document.text
