"""Averages the rows of a fastText model for a text's words, subwords and word n-grams."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dataprep_assets.clean.kernels.compiled import helper, inlined, kernel
from dataprep_assets.clean.kernels.texts import Array, is_same, slot_of
from dataprep_assets.clean.kernels.xxh64 import xxh64

_U = np.uint64
_FNV_START, _FNV_PRIME, _N_GRAM_FACTOR = _U(2166136261), _U(16777619), _U(116049371)
_END_OF_LINE, _LABEL = np.frombuffer(b"</s>", np.uint8), np.frombuffer(b"__label__", np.uint8)
_IS_SPACE = np.isin(np.arange(256), list(b" \n\r\t\v\f\0"))
_CACHE_BYTES, _MOST_CACHED = 32 << 20, 1 << 17
_ROWS, _HASH = range(2)


class Embeddings(NamedTuple):
    rows: Array
    """A row for each word, followed by the rows for hashed subwords and word n-grams."""
    letters: Array
    bounds: Array
    """Where each entry of the dictionary starts in `letters`. The labels follow the words."""
    slots: Array
    bucket_rows: Array
    """For a pruned model, each bucket's row after the words, or -1. Otherwise this is empty."""
    words: int
    buckets: int
    shortest_subword: int
    longest_subword: int
    word_ngrams: int


class WordCache(NamedTuple):
    """The summed rows of recent words. A word's hash decides its one place."""

    tags: Array
    sums: Array
    facts: Array
    """The number of rows in the sum, which is -1 for a label, and fastText's hash of the word."""

    @classmethod
    def empty(cls, width: int) -> "WordCache":
        size = 1 << max(0, min(_CACHE_BYTES // (4 * width), _MOST_CACHED).bit_length() - 1)
        sums, facts = np.zeros((size, width), np.float32), np.zeros((size, 2), np.int64)
        return cls(np.zeros(size, np.uint64), sums, facts)


def dictionary_slots(letters: Array, bounds: Array) -> Array:
    """Return a hash table of a dictionary's entries."""
    slots = np.full(2 << len(bounds).bit_length(), -1, np.int32)
    _fill(letters, bounds, slots)
    return slots


def mean_rows(model: Embeddings, cache: WordCache, texts: Sequence[str]) -> Array:
    """Return each text's mean row, or NaN if it has none. A newline counts as a space."""
    lines = [text.encode() + b" </s> " for text in texts]
    bounds = np.cumsum([0, *map(len, lines)], dtype=np.int64)
    data, found = (
        np.frombuffer(b"".join(lines), np.uint8),
        np.zeros((len(lines), cache.sums.shape[1])),
    )
    _average(model, cache, data, bounds, np.zeros(model.word_ngrams, np.uint64), found)
    return found


@inlined
def _fnv(value: Any, byte: Any) -> Any:
    """Add a byte to fastText's hash, which is FNV-1a on signed bytes."""
    return ((value ^ _U(np.int64(np.int8(byte)))) * _FNV_PRIME) & _U(0xFFFFFFFF)


@inlined
def _word_hash(data: Array, start: int, end: int) -> Any:
    value = _FNV_START
    for at in range(start, end):
        value = _fnv(value, data[at])
    return value


@kernel
def _fill(letters: Array, bounds: Array, slots: Array) -> None:
    mask = len(slots) - 1
    for entry in range(len(bounds) - 1):
        slot = slot_of(_word_hash(letters, bounds[entry], bounds[entry + 1]), mask)
        while slots[slot] >= 0:
            slot = (slot + 1) & mask
        slots[slot] = entry


@inlined
def _entry_of(model: Embeddings, data: Array, start: int, end: int, hashed: Any) -> int:
    mask = len(model.slots) - 1
    slot = slot_of(hashed, mask)
    while model.slots[slot] >= 0:
        entry = model.slots[slot]
        at, length = model.bounds[entry], model.bounds[entry + 1] - model.bounds[entry]
        if length == end - start and is_same(model.letters, at, data, start, length):
            break
        slot = (slot + 1) & mask
    return int(model.slots[slot])


@inlined
def _add_row(rows: Array, row: Any, total: Array) -> None:
    for column in range(len(total)):
        total[column] += rows[_U(row), column]


@inlined
def _add_bucket(model: Embeddings, hashed: Any, total: Array) -> int:
    """Add the row of a hash, and return 1, or 0 if the row was pruned."""
    row = int(np.int64(hashed % _U(model.buckets)))
    row = model.bucket_rows[row] if len(model.bucket_rows) else row
    if row < 0:
        return 0
    _add_row(model.rows, model.words + row, total)
    return 1


@inlined
def _bracketed(data: Array, start: int, end: int, at: int) -> Any:
    """Return a byte of a word that stands between < and >."""
    return np.uint8(ord("<") if at < start else ord(">") if at >= end else data[at])


@inlined
def _starts_with(data: Array, start: int, end: int, prefix: Array) -> bool:
    return end - start >= len(prefix) and is_same(data, start, prefix, 0, len(prefix))


@helper
def _sum_word(
    model: Embeddings, data: Array, start: int, end: int, is_last: bool, total: Array, facts: Array
) -> None:
    hashed = _word_hash(data, start, end)
    entry, count = _entry_of(model, data, start, end, hashed), 0
    facts[_ROWS], facts[_HASH] = -1, np.int32(hashed)
    if entry >= model.words or (entry < 0 and _starts_with(data, start, end, _LABEL)):
        return
    for column in range(len(total)):
        total[column] = 0
    if entry >= 0:
        _add_row(model.rows, entry, total)
        count = 1
    for first in range(start - 1, start - 1 if is_last else end + 1):
        if _bracketed(data, start, end, first) & 0xC0 == 0x80:
            continue
        value, at, characters = _FNV_START, first, 0
        while at <= end and characters < model.longest_subword:
            value, at = _fnv(value, _bracketed(data, start, end, at)), at + 1
            while at < end and data[at] & 0xC0 == 0x80:
                value, at = _fnv(value, data[at]), at + 1
            characters += 1
            is_bracket = characters == 1 and (first < start or at > end)
            if characters >= model.shortest_subword and not is_bracket:
                count += _add_bucket(model, value, total)
    facts[_ROWS] = count


@kernel
def _average(
    model: Embeddings, cache: WordCache, data: Array, bounds: Array, recent: Array, found: Array
) -> None:
    """`recent` holds the hashes of the n-grams that end at the last word, the shortest first."""
    for text in range(len(found)):
        at, total, rows, words, is_last = bounds[text], found[text], 0, 0, False
        while not is_last:
            while _IS_SPACE[data[_U(at)]]:
                at += 1
            start = at
            while not _IS_SPACE[data[_U(at)]]:
                at += 1
            is_last = at - start == len(_END_OF_LINE) and _starts_with(
                data, start, at, _END_OF_LINE
            )
            tag = xxh64(data, start, at, _U(0)) | _U(1)
            place = np.int64(tag >> _U(32)) & (len(cache.tags) - 1)
            if cache.tags[place] != tag:
                _sum_word(model, data, start, at, is_last, cache.sums[place], cache.facts[place])
                cache.tags[place] = tag
            if cache.facts[place, _ROWS] < 0:
                continue
            _add_row(cache.sums, place, total)
            rows, own = rows + cache.facts[place, _ROWS], _U(cache.facts[place, _HASH])
            for n in range(min(words, len(recent) - 1), 0, -1):
                recent[n] = recent[n - 1] * _N_GRAM_FACTOR + own
                rows += _add_bucket(model, recent[n], total)
            recent[0], words = own, words + 1
        for column in range(len(total)):
            total[column] /= rows
