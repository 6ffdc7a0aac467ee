"""Indexes the runs of words (n-grams) in evaluation items, and finds them in documents."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.clean.words import Words, folded
from dataprep_assets.errors import DamagedError
from dataprep_assets.mixture.order import Indices
from dataprep_assets.storage.location import Location

RUN = np.dtype([("hash", "<u8"), ("opening", "<u8"), ("item", "<u4"), ("words", "<u4")])
"""An indexed run. `opening` hashes its first words, as many as the shortest run may have."""

# Texts are hashed this many characters at a time, at some 30 bytes of memory a character.
_BATCH, _OVERLAP = 1 << 20, 1 << 14


@dataclass(frozen=True)
class EvaluationItem:
    file: str
    line: int
    field: str
    text: str
    words: int = 13
    min_words: int = 8


@dataclass(frozen=True)
class Match:
    item: EvaluationItem
    words: str


@dataclass(frozen=True)
class NgramIndex:
    items: list[EvaluationItem]
    runs: NDArray[np.void]
    """The distinct runs as RUN rows, sorted by hash."""

    @classmethod
    def of(cls, items: list[EvaluationItem]) -> "NgramIndex":
        opening = min(item.min_words for item in items)
        found = []
        for numbers, words in _batches([item.text for item in items]):
            counts = np.diff(words.bounds)
            lengths = np.minimum(counts, [items[n].words for n in numbers])
            long_enough = counts >= [items[n].min_words for n in numbers]
            starts = np.where(long_enough, counts - lengths + 1, 0)
            texts = np.repeat(np.arange(len(numbers)), starts)
            offsets = np.arange(len(texts)) - (np.cumsum(starts) - starts)[texts]
            firsts = words.bounds[texts] + offsets
            runs = np.empty(len(texts), RUN)
            runs["hash"] = words.hashes(firsts, lengths[texts])
            runs["opening"] = words.hashes(firsts, opening)
            runs["item"], runs["words"] = np.array(numbers)[texts], lengths[texts]
            found.append(runs)
        runs = np.concatenate(found)
        return cls(items, runs[np.unique(runs["hash"], return_index=True)[1]])

    def too_short(self) -> int:
        """Count the items that have fewer words than their `min_words`."""
        long_enough = {
            number
            for numbers, words in _batches([item.text for item in self.items])
            for number, count in zip(numbers, np.diff(words.bounds).tolist(), strict=True)
            if count >= self.items[number].min_words
        }
        return len(self.items) - len(long_enough)

    def save(self, file: Location) -> str:
        """Write the runs as a .npy array and then the items as JSON. Return the file's digest."""
        np.save(data := io.BytesIO(), self.runs)
        data.write(msgspec.json.encode(self.items))
        file.write(data.getvalue())
        return xxhash.xxh3_128_hexdigest(data.getvalue())

    @classmethod
    def load(cls, file: Location, digest: str) -> "NgramIndex":
        data = io.BytesIO(file.read())
        if xxhash.xxh3_128_hexdigest(data.getvalue()) != digest:
            raise DamagedError(file.url, "its checksum is not the receipt's")
        runs = np.load(data)
        return cls(msgspec.json.decode(data.read(), type=list[EvaluationItem]), runs)

    @cached_property
    def _prefilter(self) -> tuple[NDArray[np.bool_], np.uint64, int]:
        """Return a table of the openings' top bits, its shift, and an opening's length in words."""
        bits = min(27, len(self.runs).bit_length() + 7)
        table, shift = np.zeros(1 << bits, np.bool_), np.uint64(64 - bits)
        table[self.runs["opening"] >> shift] = True
        return table, shift, min(item.min_words for item in self.items)

    @cached_property
    def _lookup(self) -> tuple[Indices, list[int]]:
        return self.runs["hash"].copy(), np.unique(self.runs["words"]).tolist()[::-1]

    def matches(self, texts: Sequence[str]) -> dict[int, Match]:
        """Return one match for each text that has any, by the text's number."""
        found: dict[int, Match] = {}
        (table, shift, opening), (hashes, lengths) = self._prefilter, self._lookup
        for numbers, words in _batches(texts):
            places = np.arange(max(0, len(words) - opening + 1))
            # The prefilter lets few of a document's places through to the binary search.
            places = np.flatnonzero(table[words.hashes(places, opening) >> shift])
            owners = words.text_of(places)
            for length in lengths:
                fits = places + length <= words.bounds[owners + 1]
                wanted = words.hashes(places[fits], length)
                at = np.searchsorted(hashes, wanted).clip(max=len(hashes) - 1)
                hits = np.stack([places[fits], owners[fits], at], 1)[hashes[at] == wanted]
                for first, owner, run in hits.tolist():
                    if numbers[owner] not in found:
                        item = self.items[self.runs["item"][run]]
                        match = Match(item, words.spelled(first, length))
                        if _occurs_in_item(match):
                            found[numbers[owner]] = match
        return found


def _occurs_in_item(match: Match) -> bool:
    """Confirm a match by its words, since a terabyte of text has room for a hash collision."""
    each = (Words([folded(match.item.text)], joined) for joined in (False, True))
    return any(f" {match.words} " in f" {words.spelled(0, len(words))} " for words in each)


def _batches(texts: Sequence[str]) -> Iterator[tuple[list[int], Words]]:
    """Yield each batch twice, since a copy may drop punctuation or replace it with spaces."""
    numbers: list[int] = []
    batch: list[str] = []
    size = 0
    for number, text in enumerate(map(folded, texts)):
        for piece in _pieces(text):
            if batch and size + len(piece) > _BATCH:
                yield from ((numbers, Words(batch, joined)) for joined in (False, True))
                numbers, batch, size = [], [], 0
            numbers.append(number)
            batch.append(piece)
            size += len(piece) + 1
    if batch:
        yield from ((numbers, Words(batch, joined)) for joined in (False, True))


def _pieces(text: str) -> Iterator[str]:
    """Yield a long text in overlapping parts, which are cut at spaces."""
    start = 0
    while (end := text.find(" ", start + _BATCH)) >= 0:
        yield text[start:end]
        start = text.find(" ", end - _OVERLAP)
    yield text[start:]
