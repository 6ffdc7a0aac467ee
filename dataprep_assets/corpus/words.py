"""Splits many texts into words, and hashes runs of them, without a Python step for each word."""

import re
import sys
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.splitmix import Indices, splitmix64

_BASE = 0x9E3779B97F4A7C15
_LETTER, _SPACE, _OTHER = range(3)
"""The kinds of character. Digits and accents count as letters."""

WORD = 20
"""The weight of a whole word."""

# In scripts that are written without spaces, no dictionary is used to find words. Each letter is
# compared by itself, so a copy is found wherever it starts. A letter's weight is the share of an
# English word that it expresses on average.
_WEIGHTS = {
    12: [
        (0x3005, 0x3007),  # Han's repetition marks and zero
        (0x3021, 0x3029),  # Hangzhou numerals
        (0x3400, 0x4DBF),  # Han
        (0x4E00, 0x9FFF),
        (0xF900, 0xFAFF),
        (0x20000, 0x3FFFF),
        (0xA000, 0xA48C),  # Yi
        (0x17000, 0x18D7F),  # Tangut and Khitan
        (0x1B170, 0x1B2FF),  # Nushu
    ],
    6: [
        (0x0F00, 0x0FFF),  # Tibetan
        (0x3031, 0x3035),  # Kana
        (0x3041, 0x30FF),
        (0x31F0, 0x31FF),
        (0x1AFF0, 0x1B16F),
        (0x3105, 0x312F),  # Bopomofo
        (0x31A0, 0x31BF),
    ],
    5: [
        (0x0E00, 0x0EFF),  # Thai and Lao
        (0x1000, 0x109F),  # Myanmar
        (0xA9E0, 0xA9FF),
        (0xAA60, 0xAA7F),
        (0x1780, 0x17FF),  # Khmer
        (0x1950, 0x19DF),  # Tai Le and New Tai Lue
        (0x1A00, 0x1AAF),  # Buginese and Tai Tham
        (0xAA80, 0xAADF),  # Tai Viet
        (0x1B00, 0x1B7F),  # Balinese
        (0x1BC0, 0x1BFF),  # Batak
        (0xA980, 0xA9DF),  # Javanese
        (0x11700, 0x1174F),  # Ahom
    ],
}
RANGES = [(first, last, weight) for weight, blocks in _WEIGHTS.items() for first, last in blocks]
"""The first and the last code point of each block, and the weight of each letter in the block."""

MAX_LETTERS_PER_WORD = WORD // min(_WEIGHTS)

_BLOCKS = "".join(f"{chr(first)}-{chr(last)}" for first, last, _ in RANGES)
# The blocks have punctuation too, such as the "・" that English text borrows.
_UNSPACED_LETTER = re.compile(rf"[{_BLOCKS}](?<=\w)")
_GAP = re.compile(rf"(?<=[{_BLOCKS}]) (?=[{_BLOCKS}])")


def has_unspaced(text: str) -> bool:
    """Return whether a folded text has a letter of a script that is written without spaces."""
    return not text.isascii() and bool(_UNSPACED_LETTER.search(text))


def as_written(terms: str) -> str:
    """Remove the spaces that `Words.spelled` puts between the letters of these scripts."""
    return _GAP.sub("", terms)


def folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


@cache
def _character_kinds() -> NDArray[np.uint8]:
    """Return each code point's kind. Past the first two planes, nearly all are ideographs."""
    table = np.full(sys.maxunicode + 1, _LETTER, np.uint8)
    table[: 1 << 17] = [_kind_of(chr(code)) for code in range(1 << 17)]
    return table


def _kind_of(character: str) -> int:
    if unicodedata.category(character)[0] in "LNM":
        return _LETTER
    return _SPACE if character.isspace() else _OTHER


@cache
def _character_weights() -> NDArray[np.uint8]:
    """Return the weight of a term that starts with each code point."""
    table = np.full(sys.maxunicode + 1, WORD, np.uint8)
    for first, last, weight in RANGES:
        table[first : last + 1] = weight
    return table


@lru_cache(maxsize=4)
def _powers(bits: int) -> tuple[Indices, Indices]:
    """Return the first 2**bits powers of the base and of its inverse, modulo 2**64."""
    base, inverse = (
        np.full(1 << bits, factor, np.uint64) for factor in (_BASE, pow(_BASE, -1, 1 << 64))
    )
    return np.cumprod(base), np.cumprod(inverse)


class RollingHash:
    """A polynomial hash that gives the hash of any range of values from one running sum."""

    def __init__(self, values: NDArray[np.unsignedinteger]) -> None:
        powers, self._inverses = _powers(max(21, len(values).bit_length()))
        self._sums = np.zeros(len(values) + 1, np.uint64)
        np.multiply(values, powers[: len(values)], out=self._sums[1:])
        np.cumsum(self._sums, out=self._sums)

    def of(self, starts: NDArray[np.intp], ends: NDArray[np.intp]) -> Indices:
        return (self._sums[ends] - self._sums[starts]) * self._inverses[starts]


class Words:
    """The terms of some case-folded texts, numbered consecutively across the texts.

    A term is a word. With `unspaced`, each letter of a script that is written without spaces is a
    term too, and counts as a part of a word. Punctuation separates words, so "ten-day" is
    "ten day". With `joined` it is deleted: "tenday".
    """

    def __init__(
        self, texts: Sequence[str], joined: bool, unspaced: bool, unfinished: bool = False
    ) -> None:
        """Split the texts. If the last is `unfinished`, a term at its very end is left out."""
        codes = np.frombuffer(" ".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
        kinds = _character_kinds()[codes]
        firsts = np.cumsum([0, *(len(text) + 1 for text in texts)])
        if joined:
            kept = np.flatnonzero(kinds != _OTHER)
            codes, kinds, firsts = codes[kept], kinds[kept], np.searchsorted(kept, firsts)
        letters = kinds == _LETTER
        unspaced = unspaced and not all(map(str.isascii, texts))
        starts, ends = _unspaced_terms(codes, letters) if unspaced else _letter_runs(letters)
        self.rest = ""
        """The term that was left out because it may continue in the next piece."""
        if unfinished and len(ends) and ends[-1] == len(codes):
            self.rest, starts, ends = _decoded(codes[starts[-1] :]), starts[:-1], ends[:-1]
        self._codes, self._starts, self._ends = codes, starts, ends
        self._hashes = RollingHash(splitmix64(RollingHash(codes).of(starts, ends)))
        self._weights: NDArray[np.intp] | None = None
        """The weight of all the terms before each term, or None if every term is a word."""
        if unspaced and ((weights := _character_weights()[codes[starts]]) < WORD).any():
            self._weights = np.concatenate([[0], np.cumsum(weights, dtype=np.intp)])
        self.bounds = np.searchsorted(starts, firsts)
        """Text i has the terms from bounds[i] up to bounds[i + 1]."""

    def __len__(self) -> int:
        return len(self._starts)

    def counts(self) -> NDArray[np.intp]:
        """Return how many whole words each text counts as."""
        if self._weights is None:
            return np.diff(self.bounds)
        return np.diff(self._weights[self.bounds]) // WORD

    def text_of(self, terms: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.searchsorted(self.bounds, terms, "right") - 1

    def reach(self, firsts: NDArray[np.intp], words: int | NDArray[np.intp]) -> NDArray[np.intp]:
        """Return where the shortest runs of this many words end, which may be past the texts."""
        if self._weights is None:
            return firsts + words
        return np.searchsorted(self._weights, self._weights[firsts] + words * WORD)

    def hashes(self, firsts: NDArray[np.intp], ends: NDArray[np.intp]) -> Indices:
        return self._hashes.of(firsts, ends)

    def whole_parts(self) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
        """Return the first term and the end of each line, each paragraph and each text."""
        line_ends = np.flatnonzero(self._codes == ord("\n"))
        terms = self._starts.searchsorted(line_ends)
        blank_lines = terms[1:][terms[1:] == terms[:-1]]
        edges = [np.union1d(self.bounds, some) for some in (terms, blank_lines, terms[:0])]
        return np.concatenate([at[:-1] for at in edges]), np.concatenate([at[1:] for at in edges])

    def spelled(self, first: int, end: int) -> str:
        """Return the terms from `first` up to `end`, separated by spaces."""
        if first >= end:
            return ""
        starts, ends = self._starts[first:end], self._ends[first:end]
        text = _decoded(self._codes[starts[0] : ends[-1]])
        spans = zip((starts - starts[0]).tolist(), (ends - starts[0]).tolist(), strict=True)
        return " ".join([text[start:stop] for start, stop in spans])


def _decoded(codes: NDArray[np.uint32]) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def _letter_runs(letters: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return where each run of letters starts and ends."""
    edges = np.flatnonzero(np.diff(letters, prepend=False, append=False))
    return edges[::2], edges[1::2]


def _unspaced_terms(
    codes: NDArray[np.uint32], letters: NDArray[np.bool_]
) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return where the terms start and end, if each letter of an unspaced script is a term."""
    in_word = letters & (_character_weights()[codes] == WORD)
    continues = np.zeros(len(codes) + 1, np.bool_)
    continues[1:-1] = in_word[:-1] & in_word[1:]
    return np.flatnonzero(letters & ~continues[:-1]), np.flatnonzero(letters & ~continues[1:]) + 1
