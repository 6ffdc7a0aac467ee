"""Indexes the runs of words (n-grams) in evaluation items, and finds them in documents."""

import io
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import msgspec
import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.splitmix import Indices
from dataprep_assets.corpus.words import (
    MAX_LETTERS_PER_WORD,
    Words,
    as_written,
    folded,
    has_unspaced,
)
from dataprep_assets.decontaminate.batches import Splitting, batches
from dataprep_assets.decontaminate.item_runs import EvaluationItem, runs_of
from dataprep_assets.errors import DamagedError
from dataprep_assets.storage.location import Location

_EARLY_PLACES = 64


@dataclass(frozen=True)
class ItemMatch:
    item: EvaluationItem
    words: str


@dataclass(frozen=True)
class NgramIndex:
    items: list[EvaluationItem]
    runs: NDArray[np.void]
    """The distinct runs as RUN rows, sorted by hash."""
    lines: NDArray[np.void]
    """The same for the short items, which match only a whole line, paragraph or document."""
    too_short: int = 0
    _spellings: dict[int, str] = field(default_factory=dict, repr=False, compare=False)
    """The terms of each item that a document has matched, by the item's number."""

    @classmethod
    def of(cls, items: list[EvaluationItem]) -> "NgramIndex":
        runs = runs_of(items, _splitting(items))
        return cls(items, runs.anywhere, runs.whole, runs.unsearched)

    @property
    def unspaced(self) -> bool:
        """Return whether an item has text in a script that is written without spaces."""
        return self._splitting.unspaced

    @cached_property
    def _splitting(self) -> Splitting:
        return _splitting(self.items)

    @cached_property
    def _longest_term(self) -> int:
        """Return a length that no term of any item exceeds."""
        return max(max(map(len, folded(item.text).split()), default=0) for item in self.items)

    def save(self, file: Location) -> str:
        """Write the runs as .npy arrays and then the items as JSON. Return the file's digest."""
        np.save(data := io.BytesIO(), self.runs)
        np.save(data, self.lines)
        data.write(msgspec.json.encode(self.items))
        file.write(data.getvalue())
        return xxhash.xxh3_128_hexdigest(data.getvalue())

    @classmethod
    def load(cls, file: Location, digest: str) -> "NgramIndex":
        data = io.BytesIO(file.read())
        if xxhash.xxh3_128_hexdigest(data.getvalue()) != digest:
            raise DamagedError(file.url, "its checksum is not the receipt's")
        runs, lines = np.load(data), np.load(data)
        return cls(msgspec.json.decode(data.read(), type=list[EvaluationItem]), runs, lines)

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

    def matches(self, texts: Sequence[str]) -> dict[int, ItemMatch]:
        """Return one match for each text that has any, by the text's number."""
        matches: dict[int, ItemMatch] = {}
        splitting = replace(self._splitting, longest_term=lambda: self._longest_term)
        for numbers, words in batches(texts, splitting):
            pending = np.array([number not in matches for number in numbers])
            if pending.any() and len(self.runs):
                matches |= {numbers[n]: match for n, match in self._search(words, pending)}
            if pending.any() and len(self.lines):
                matches |= {numbers[n]: match for n, match in self._search_lines(words, pending)}
        return matches

    def _search(self, words: Words, pending: NDArray[np.bool_]) -> Iterator[tuple[int, ItemMatch]]:
        """Yield a match for each text of a batch that is `pending`, and mark the text as done."""
        (table, shift, opening), (hashes, lengths) = self._prefilter, self._lookup
        places = np.arange(len(words))
        ends = words.reach(places, opening)
        whole = np.searchsorted(ends, len(words), "right")
        # The prefilter lets few of a document's places through to the binary search.
        places = np.flatnonzero(table[words.hashes(places[:whole], ends[:whole]) >> shift])
        owners = words.text_of(places)
        # A copy of a long item already matches at its first places, so those are tried first.
        is_early = np.arange(len(places)) - np.searchsorted(owners, owners) < _EARLY_PLACES
        for length in lengths:
            fits = places + length <= words.bounds[owners + 1]
            for chosen in (fits & is_early, fits & ~is_early):
                firsts = places[chosen & pending[owners]]
                wanted = words.hashes(firsts, firsts + length)
                at = np.searchsorted(hashes, wanted).clip(max=len(hashes) - 1)
                firsts, runs = firsts[hits := hashes[at] == wanted], at[hits]
                texts, hit = words.text_of(firsts), 0
                while hit < len(firsts):
                    terms = words.spelled(firsts[hit], firsts[hit] + length)
                    if self._occurs_in(item := int(self.runs["item"][runs[hit]]), terms):
                        pending[texts[hit]] = False
                        yield int(texts[hit]), self._match(item, terms)
                        hit = int(np.searchsorted(texts, texts[hit], "right"))
                    else:
                        hit += 1

    def _search_lines(
        self, words: Words, pending: NDArray[np.bool_]
    ) -> Iterator[tuple[int, ItemMatch]]:
        firsts, ends = words.whole_parts()
        is_short = ends - firsts <= self.lines["words"].max()
        firsts, ends = firsts[is_short], ends[is_short]
        wanted, hashes = words.hashes(firsts, ends), self.lines["hash"].copy()
        places = hashes.searchsorted(wanted).clip(max=len(hashes) - 1)
        for hit in np.flatnonzero(hashes[places] == wanted).tolist():
            text, item = int(words.text_of(firsts[hit])), int(self.lines["item"][places[hit]])
            if pending[text] and self._occurs_in(
                item, terms := words.spelled(firsts[hit], ends[hit])
            ):
                pending[text] = False
                yield text, self._match(item, terms)

    def _match(self, item: int, terms: str) -> ItemMatch:
        return ItemMatch(self.items[item], as_written(terms) if self.unspaced else terms)

    def _occurs_in(self, item: int, terms: str) -> bool:
        """Return whether an item has these terms. In terabytes of text, hashes can collide."""
        if item not in self._spellings:
            split = batches([self.items[item].text], self._splitting)
            self._spellings[item] = "\n".join(
                f" {words.spelled(0, len(words))} " for _, words in split
            )
        return f" {terms} " in self._spellings[item]


def _splitting(items: Sequence[EvaluationItem]) -> Splitting:
    """Return how these items, and the documents that are compared with them, are split."""
    unspaced = any(has_unspaced(folded(item.text)) for item in items if not item.text.isascii())
    return Splitting(unspaced, max(item.words for item in items) * MAX_LETTERS_PER_WORD)
