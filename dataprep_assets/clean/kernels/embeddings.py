"""Averages the rows of a fastText model for a text's words, subwords and word n-grams."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from dataprep_assets.clean.kernels.compiled import inlined, kernel
from dataprep_assets.clean.kernels.texts import SPACE_POINT, Array, is_same, slot_of
from dataprep_assets.clean.kernels.vectors import add_row

_U = np.uint64
_FNV_START, _FNV_PRIME, _N_GRAM_FACTOR = _U(2166136261), _U(16777619), _U(116049371)
_TAG_START, _TAG_PRIME = _U(0xCBF29CE484222325), _U(0x100000001B3)
_END_OF_LINE, _LABEL = np.frombuffer(b"</s>", np.uint8), np.frombuffer(b"__label__", np.uint8)
_WORD_START, _WORD_END = b"<>"
_IS_SPACE = np.isin(np.arange(256), list(b" \n\r\t\v\f\0"))
_CACHE_BYTES, _BATCH = 32 << 20, 256
_TAG, _ROWS, _HASH = range(3)


class Embeddings(NamedTuple):
    rows: Array
    """A row for each word, followed by the rows for hashed subwords and word n-grams."""
    letters: Array
    bounds: Array
    """Where each entry of the dictionary starts in `letters`. The labels follow the words."""
    slots: Array
    bucket_rows: Array
    """For a pruned model, each bucket's row after the words, or -1. Otherwise this is empty."""
    has_row: Array
    """A bit for each bucket. This fits in the processor's cache, where `bucket_rows` does not."""
    words: int
    buckets: int
    shortest_subword: int
    longest_subword: int
    word_ngrams: int


class RowCache(NamedTuple):
    """The summed rows of recent words. A word's hash decides its one place."""

    sums: Array
    facts: Array
    """The word's 64-bit hash, the number of rows in its sum or -1 for a label, and its FNV hash."""

    @classmethod
    def empty(cls, rows: Array) -> "RowCache":
        """A small model's words are summed faster than they are fetched from a large cache."""
        width = rows.shape[1]
        fitting = min(_CACHE_BYTES, rows.nbytes // 4) // (4 * width + 24)
        size = 1 << max(0, fitting.bit_length() - 1)
        return cls(np.zeros((size, width), np.float32), np.zeros((size, 3), np.int64))


def dictionary_slots(letters: Array, bounds: Array) -> Array:
    """Return a hash table of a dictionary's entries."""
    slots = np.full(2 << len(bounds).bit_length(), -1, np.int32)
    _fill(letters, bounds, slots)
    return slots


def mean_rows(model: Embeddings, cache: RowCache, texts: Sequence[bytes]) -> Array:
    """Return each UTF-8 text's mean row, or NaN if it has none. A newline counts as a space."""
    seam = bytearray(b" </s>  ")
    bounds = np.cumsum([len(seam) - 1, *(len(seam) + len(text) for text in texts)], dtype=np.int64)
    data = np.frombuffer(seam.join([b"", *texts, b""]), np.uint8)
    means = np.zeros((len(texts), cache.sums.shape[1]), np.float32)
    recent, batch = np.zeros(model.word_ngrams, np.uint64), np.empty(2 * _BATCH, np.uint32)
    _average(model, cache, data, bounds, recent, batch, means)
    return means


@inlined
def _fnv(value: Any, byte: Any) -> Any:
    """Add a byte to fastText's hash, which is FNV-1a on signed bytes."""
    return ((value ^ _U(np.int64(np.int8(byte)))) * _FNV_PRIME) & _U(0xFFFFFFFF)


@inlined
def _word_hash(data: Array, start: int, end: int) -> Any:
    value = _FNV_START
    for at in range(start, end):
        value = _fnv(value, data[_U(at)])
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
def _has_row(model: Embeddings, bucket: Any) -> int:
    return int(np.int64(model.has_row[bucket >> _U(3)] >> (bucket & _U(7)) & _U(1)))


@inlined
def _add_bucket(model: Embeddings, bucket: Any, total: Array) -> None:
    row = np.int64(model.bucket_rows[bucket]) if len(model.bucket_rows) else np.int64(bucket)
    add_row(model.rows, model.words + row, total)


@inlined
def _starts_with(data: Array, start: int, end: int, prefix: Array) -> bool:
    return end - start >= len(prefix) and is_same(data, start, prefix, 0, len(prefix))


@inlined
def _add_subwords(
    model: Embeddings, data: Array, start: int, end: int, batch: Array, total: Array
) -> int:
    """Add the rows of a word that has its < and >. They are fetched in batches, to overlap."""
    first, count, waiting = start, 0, 0
    while first < end:
        value, at, following = _FNV_START, first, end
        for characters in range(1, model.longest_subword + 1):
            value, at = _fnv(value, data[_U(at)]), at + 1
            while at < end and data[_U(at)] & 0xC0 == 0x80:
                value, at = _fnv(value, data[_U(at)]), at + 1
            following = min(following, at)
            is_bracket = characters == 1 and (first == start or at == end)
            if characters >= model.shortest_subword and not is_bracket:
                batch[_U(waiting)] = bucket = value % _U(model.buckets)
                waiting += _has_row(model, bucket)
            if at == end:
                break
        first = following
        if waiting >= _BATCH or first == end:
            for n in range(waiting):
                _add_bucket(model, batch[_U(n)], total)
            count, waiting = count + waiting, 0
    return count


@inlined
def _sum_word(
    model: Embeddings, data: Array, start: int, end: int, is_last: bool, batch: Array, total: Array
) -> tuple[int, int]:
    """Sum a word's rows. Return their number, or -1 for a label, and the word's hash."""
    hashed = _word_hash(data, start, end)
    entry, count = _entry_of(model, data, start, end, hashed), 0
    if entry >= model.words or (entry < 0 and _starts_with(data, start, end, _LABEL)):
        return -1, 0
    for column in range(len(total)):
        total[column] = 0
    if entry >= 0:
        add_row(model.rows, entry, total)
        count = 1
    if not is_last:
        data[start - 1], data[end] = _WORD_START, _WORD_END
        count += _add_subwords(model, data, start - 1, end + 1, batch, total)
        data[end] = SPACE_POINT
    return count, int(np.int64(np.int32(hashed)))


@kernel
def _average(
    model: Embeddings,
    cache: RowCache,
    data: Array,
    bounds: Array,
    recent: Array,
    batch: Array,
    means: Array,
) -> None:
    """`recent` holds the hashes of the n-grams that end at the last word, the shortest first."""
    facts = cache.facts
    for text in range(len(means)):
        at, total, rows, words, is_last = bounds[text], means[text], 0, 0, False
        while not is_last:
            while _IS_SPACE[data[_U(at)]]:
                at += 1
            start, tag = at, _TAG_START
            while not _IS_SPACE[data[_U(at)]]:
                tag, at = (tag ^ _U(data[_U(at)])) * _TAG_PRIME, at + 1
            is_last = data[_U(start)] == _WORD_START and at - start == len(_END_OF_LINE)
            is_last = is_last and _starts_with(data, start, at, _END_OF_LINE)
            place = _U(slot_of(tag, len(facts) - 1))
            if facts[place, _TAG] != np.int64(tag):
                summed = _sum_word(model, data, start, at, is_last, batch, cache.sums[place])
                facts[place, _TAG], (facts[place, _ROWS], facts[place, _HASH]) = tag, summed
            if facts[place, _ROWS] < 0:
                continue
            add_row(cache.sums, place, total)
            rows, own = rows + facts[place, _ROWS], _U(facts[place, _HASH])
            for n in range(min(words, len(recent) - 1), 0, -1):
                recent[n] = recent[n - 1] * _N_GRAM_FACTOR + own
                bucket = recent[n] % _U(model.buckets)
                if _has_row(model, bucket):
                    _add_bucket(model, bucket, total)
                    rows += 1
            recent[0], words = own, words + 1
        for column in range(len(total)):
            total[column] /= rows
