"""Splits many texts into words, and hashes runs of them, without a Python step for each word."""

import sys
import unicodedata
from collections.abc import Sequence
from functools import cache, lru_cache

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.mixture.order import Indices, splitmix64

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
    """The words of some case-folded texts, numbered consecutively across the texts.

    Punctuation separates words, so "ten-day" is "ten day". With `joined` it is deleted: "tenday".
    """

    def __init__(self, texts: Sequence[str], joined: bool) -> None:
        codes = np.frombuffer(" ".join(texts).encode("utf-32-le", "surrogatepass"), "<u4")
        kinds = _character_kinds()[codes]
        firsts = np.cumsum([0, *(len(text) + 1 for text in texts)])
        if joined:
            kept = np.flatnonzero(kinds != _OTHER)
            codes, kinds, firsts = codes[kept], kinds[kept], np.searchsorted(kept, firsts)
        edges = np.flatnonzero(np.diff(kinds == _LETTER, prepend=False, append=False))
        self._codes, self._starts, self._ends = codes, edges[::2], edges[1::2]
        self._hashes = _RollingHash(splitmix64(_RollingHash(codes).of(self._starts, self._ends)))
        self.bounds = np.searchsorted(self._starts, firsts)
        """Text i has the words from bounds[i] up to bounds[i + 1]."""

    def __len__(self) -> int:
        return len(self._starts)

    def text_of(self, words: NDArray[np.intp]) -> NDArray[np.intp]:
        return np.searchsorted(self.bounds, words, "right") - 1

    def hashes(self, firsts: NDArray[np.intp], count: int | NDArray[np.intp]) -> Indices:
        return self._hashes.of(firsts, firsts + count)

    def spelled(self, first: int, count: int) -> str:
        spans = zip(self._starts[first:][:count], self._ends[first:][:count], strict=True)
        return " ".join(
            self._codes[start:end].tobytes().decode("utf-32-le") for start, end in spans
        )
