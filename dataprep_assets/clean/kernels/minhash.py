"""Computes datatrove's MinHash signatures, and a 64-bit key for each band of a signature."""

import unicodedata
from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np

from dataprep_assets.clean.kernels.characters import (
    ACCENT,
    DECIMAL_MARKS,
    DIGIT,
    SEPARATOR,
    SPACE,
)
from dataprep_assets.clean.kernels.compiled import inlined, kernel
from dataprep_assets.clean.kernels.spacy_rules import rules
from dataprep_assets.clean.kernels.splitting import END, START, WordTokens, split
from dataprep_assets.clean.kernels.texts import Array, Texts
from dataprep_assets.clean.kernels.xxh64 import xxh64

PRIME = np.uint64((1 << 61) - 1)
_MARKS = tuple(map(ord, DECIMAL_MARKS))


@cache
def permutations(values: int) -> tuple[Array, Array]:
    """Return the factor and the offset of each of a signature's hash functions."""
    random = np.random.RandomState(1)
    factors = random.randint(1, int(PRIME), values, np.uint64)
    return factors, random.randint(0, int(PRIME), values, np.uint64)


def signatures(strings: Sequence[str], ngram: int, values: int) -> tuple[Array, Array]:
    """Return which texts have at least `ngram` tokens, and a signature for each of those."""
    texts = _simplified(strings)
    tokens = split(texts)
    long_enough = np.flatnonzero(np.diff(tokens.bounds) >= ngram)
    minima = np.full((len(long_enough), values), PRIME)
    utf8 = np.empty(5 * int(np.diff(texts.bounds).max(initial=0)), np.uint8)
    starts = np.empty(tokens.most() + 1, np.int64)
    _sign(texts.points, tokens, long_enough, ngram, *permutations(values), utf8, starts, minima)
    return long_enough, minima


def band_keys(signed: Array, bands: int) -> Array:
    """Hash each band with its number, so that equal values in different bands do not match."""
    keys = np.empty((len(signed), bands), np.uint64)
    _hash_bands(signed.view(np.uint8), keys)
    return keys


def _simplified(strings: Sequence[str]) -> Texts:
    """Lower the case, turn numbers into 0 and punctuation into spaces, and drop accents."""
    texts, flags = Texts.of([string.lower() for string in strings]), rules().flags
    points, bounds = np.empty(len(texts.points) + 1, np.uint32), np.zeros_like(texts.bounds)
    _simplify(flags, texts, points, bounds)
    plain = Texts.filled(points, bounds).strings()
    texts = Texts.of([unicodedata.normalize("NFD", string) for string in plain])
    points, bounds = np.empty(len(texts.points) + 1, np.uint32), np.zeros_like(texts.bounds)
    _drop_accents(flags, texts, points, bounds)
    return Texts.filled(points, bounds)


@inlined
def _after_digits(flags: Array, points: Array, at: int) -> int:
    while at < len(points) and flags[points[at]] & DIGIT:
        at += 1
    return at


@kernel
def _simplify(flags: Array, texts: Texts, output: Array, bounds: Array) -> None:
    for text in range(len(bounds) - 1):
        points, size = texts.points[texts.bounds[text] : texts.bounds[text + 1]], bounds[text]
        at, after_space = 0, True
        while at < len(points):
            point, at = points[np.uint64(at)], at + 1
            own = flags[point]
            if own & DIGIT:
                point, own, at = (
                    np.uint32(ord("0")),
                    flags[ord("0")],
                    _after_digits(flags, points, at),
                )
                has_mark = at + 1 < len(points) and np.int64(points[at]) in _MARKS
                if has_mark and flags[points[at + 1]] & DIGIT:
                    at = _after_digits(flags, points, at + 1)
            is_space = bool(own & (SPACE | SEPARATOR))
            output[np.uint64(size)] = ord(" ") if is_space else point
            size, after_space = size + (not (is_space & after_space)), is_space
        bounds[text + 1] = size


@kernel
def _drop_accents(flags: Array, texts: Texts, output: Array, bounds: Array) -> None:
    for text in range(len(bounds) - 1):
        size = bounds[text]
        for at in range(texts.bounds[text], texts.bounds[text + 1]):
            point = output[np.uint64(size)] = texts.points[np.uint64(at)]
            size += not flags[point] & ACCENT
        bounds[text + 1] = size


@inlined
def _append_utf8(utf8: Array, size: int, point: Any) -> int:
    if point < 0x80:
        utf8[np.uint64(size)] = point
        return size + 1
    more = 1 + (point >= 0x800) + (point >= 0x10000)
    utf8[size] = (0xFF80 >> more | point >> 6 * more) & 0xFF
    for byte in range(1, more + 1):
        utf8[size + byte] = 0x80 | point >> 6 * (more - byte) & 0x3F
    return int(size + more + 1)


@kernel
def _sign(
    points: Array,
    tokens: WordTokens,
    chosen: Array,
    ngram: int,
    factors: Array,
    offsets: Array,
    utf8: Array,
    starts: Array,
    minima: Array,
) -> None:
    for row in range(len(chosen)):
        spans = tokens.spans[tokens.bounds[chosen[row]] : tokens.bounds[chosen[row] + 1]]
        size = starts[0] = 0
        for token in range(len(spans)):
            for at in range(spans[token, START], spans[token, END]):
                size = _append_utf8(utf8, size, np.int64(points[np.uint64(at)]))
            size = starts[token + 1] = _append_utf8(utf8, size, ord(" "))
        least = minima[row]
        for token in range(len(spans) - ngram + 1):
            shingle = xxh64(utf8, starts[token], starts[token + ngram] - 1, np.uint64(0))
            for n in range(len(least)):
                # The product overflows, as in datatrove. The rest is a remainder without division.
                value = shingle * factors[n] + offsets[n]
                value = (value & PRIME) + (value >> np.uint64(61))
                least[n] = min(least[n], min(value, value - PRIME))


@kernel
def _hash_bands(signed: Array, keys: Array) -> None:
    size = signed.shape[1] // keys.shape[1]
    for row in range(len(keys)):
        for band in range(keys.shape[1]):
            keys[row, band] = xxh64(signed[row], band * size, (band + 1) * size, np.uint64(band))
