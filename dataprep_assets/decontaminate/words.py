"""Splits many texts into words, and hashes runs of them, without a Python step for each word."""

import sys
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.compute.splitmix import Indices, splitmix64
from dataprep_assets.decontaminate.scripts import RANGES, WORD

_BASE = 0x9E3779B97F4A7C15
_LETTER, _SPACE, _OTHER = range(3)
"""The kinds of character. Digits and accents count as letters."""


def folded(text: str) -> str:
    return text.lower() if text.isascii() else unicodedata.normalize("NFKC", text).casefold()


@cache
def _character_kinds() -> NDArray[np.uint8]:
    """Return each code point's kind. Past the first two planes, nearly all are ideographs."""
    table = np.full(sys.maxunicode + 1, _LETTER, np.uint8)
    table[: 1 << 17] = [
        _LETTER if unicodedata.category(one)[0] in "LNM" else _SPACE if one.isspace() else _OTHER
        for one in map(chr, range(1 << 17))
    ]
    return table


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
    base, inverse = (np.full(1 << bits, one, np.uint64) for one in (_BASE, pow(_BASE, -1, 1 << 64)))
    return np.cumprod(base), np.cumprod(inverse)


class _RollingHash:
    """A polynomial hash that gives the hash of any stretch of values from one running sum."""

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
        starts, ends = _unspaced_terms(codes, letters) if unspaced else _stretches(letters)
        self.rest = ""
        """The term that was left out because it may go on."""
        if unfinished and len(ends) and ends[-1] == len(codes):
            self.rest, starts, ends = _decoded(codes[starts[-1] :]), starts[:-1], ends[:-1]
        self._codes, self._starts, self._ends = codes, starts, ends
        self._hashes = _RollingHash(splitmix64(_RollingHash(codes).of(starts, ends)))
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

    def spelled(self, first: int, end: int) -> str:
        """Return some terms with a space between each two."""
        if first >= end:
            return ""
        starts, ends = self._starts[first:end], self._ends[first:end]
        text = _decoded(self._codes[starts[0] : ends[-1]])
        spans = zip((starts - starts[0]).tolist(), (ends - starts[0]).tolist(), strict=True)
        return " ".join([text[start:stop] for start, stop in spans])


def _decoded(codes: NDArray[np.uint32]) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def _stretches(letters: NDArray[np.bool_]) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Return where each stretch of letters starts and ends."""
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
