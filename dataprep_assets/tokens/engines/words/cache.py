"""Keeps the ids of the words that a process has seen lately, in bounded memory.

A word's hash chooses its one slot, and a new word replaces the one that is there. The slot holds
the word's own bytes, so two words with the same hash are never confused.
"""

import threading
from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.tokens.engines.libraries import Encoded
from dataprep_assets.tokens.engines.words.splitting import ranges
from dataprep_assets.tokens.engines.words.trie import SPACE, Numbers

SEPARATORS = " \t\n\r"
SLOT_BITS = 20
MAX_IDS = 1 << 23
"""With these two, the cache takes 75 MB. Half the size makes T5's tokenizer 6% slower."""
BATCH_BYTES = 1 << 17
"""New words are encoded this many bytes at a time, as a model needs about 300 bytes for each."""

_KEY_BYTES = 32
"""A word of this length or more is not kept."""
_IS_SEPARATOR = bytes(chr(byte) in SEPARATORS for byte in range(256))
# Row n fills a key from byte n on with 0xFF, which UTF-8 never has.
_FILLERS = np.triu(np.full((_KEY_BYTES + 1, _KEY_BYTES), 0xFF, np.uint8)).view(np.uint64)
_MULTIPLIERS = np.array(
    [0x9E3779B97F4A7C15, 0xC2B2AE3D27D4EB4F, 0x165667B19E3779F9, 0xD6E8FEB86659FD93], np.uint64
)


class WordCache:
    def __init__(self, encode_new: Callable[[str], Encoded]) -> None:
        """`encode_new` gets words with one space between each two, and returns the ids of each."""
        self._encode_new = encode_new
        # A Dask worker may run several tasks in threads.
        self._lock = threading.Lock()
        self._clear()

    def _clear(self) -> None:
        self._keys = np.zeros((1 << SLOT_BITS, _KEY_BYTES // 8), np.uint64)
        self._spans = np.zeros((1 << SLOT_BITS, 2), np.int32)
        """For each slot, where its word's ids start, and how many they are."""
        self._ids, self._used = np.empty(MAX_IDS, np.uint32), 0

    def encode(self, texts: list[bytes]) -> Encoded:
        """Return the ids of each text, which are those of its words."""
        data = b" ".join([b"", *texts, b" " * _KEY_BYTES])
        edges = np.flatnonzero(np.diff(np.frombuffer(data.translate(_IS_SEPARATOR), bool))) + 1
        starts, lengths = edges[::2].copy(), edges[1::2] - edges[::2]
        with self._lock:
            ids, counts = self._encode_words(data, starts, lengths)
        first_words = starts.searchsorted(np.cumsum([0, *(len(text) + 1 for text in texts)]))
        return Encoded(ids, np.concatenate([[0], counts.cumsum()])[first_words])

    def _encode_words(
        self, data: bytes, starts: Numbers, lengths: Numbers
    ) -> tuple[NDArray[np.uint32], Numbers]:
        """Return the words' ids, and how many each word has."""
        # A word hardly ever has more ids than bytes, so only a huge text makes the array grow.
        if self._used + len(data) > MAX_IDS:
            self._clear()
        keys = _keys_of(data, starts, lengths)
        slots = (keys @ _MULTIPLIERS >> np.uint64(64 - SLOT_BITS)).view(np.intp)
        spans = self._spans.take(slots, axis=0)
        fits = lengths < _KEY_BYTES
        missing = np.flatnonzero(~(fits & _are_equal(self._keys.take(slots, axis=0), keys)))
        keys, slots, fits = keys.take(missing, axis=0), slots[missing], fits[missing]
        # One of the missing words that want a slot gets it, and its copies share its ids.
        numbers, owners = np.arange(len(missing)), np.empty(len(self._spans), np.int32)
        owners[slots] = numbers
        sources = owners.take(slots)
        sources = np.where(fits & _are_equal(keys.take(sources, axis=0), keys), sources, numbers)
        is_new = sources == numbers
        new_spans = self._add(data, starts[missing[is_new]], lengths[missing[is_new]])
        new_spans = new_spans.take((is_new.cumsum() - 1)[sources], axis=0)
        _rows(spans)[missing] = _rows(new_spans)
        kept = np.flatnonzero(fits & (owners.take(slots) == numbers))
        _rows(self._keys)[slots[kept]] = _rows(keys).take(kept)
        _rows(self._spans)[slots[kept]] = _rows(new_spans).take(kept)
        counts = spans[:, 1].astype(np.intp)
        return self._ids.take(ranges(spans[:, 0], counts)), counts

    def _add(self, data: bytes, starts: Numbers, lengths: Numbers) -> NDArray[np.int32]:
        """Encode words, store their ids, and return their spans."""
        spans, sizes = np.empty((len(starts), 2), np.int32), lengths + 1
        cuts = np.flatnonzero(np.diff(sizes.cumsum() // BATCH_BYTES, prepend=-1)).tolist()
        for batch in (slice(*bounds) for bounds in pairwise([*cuts, len(starts)])):
            words = np.frombuffer(data, np.uint8).take(ranges(starts[batch], sizes[batch]))
            words[sizes[batch].cumsum() - 1] = SPACE
            encoded = self._encode_new(words[:-1].tobytes().decode())
            end = self._used + len(encoded.ids)
            if end > len(self._ids):
                self._ids = np.resize(self._ids, 2 * end)
            self._ids[self._used : end] = encoded.ids
            spans[batch, 0] = self._used + encoded.offsets[:-1]
            spans[batch, 1] = np.diff(encoded.offsets)
            self._used = end
        return spans


def _keys_of(data: bytes, starts: Numbers, lengths: Numbers) -> NDArray[np.uint64]:
    windows = np.ndarray(len(data) - _KEY_BYTES + 1, f"V{_KEY_BYTES}", data, strides=(1,))
    keys: NDArray[np.uint64] = windows[starts].view(np.uint64).reshape(-1, _KEY_BYTES // 8)
    keys |= _FILLERS.take(lengths, axis=0, mode="clip")
    return keys


def _are_equal(first: NDArray[np.uint64], second: NDArray[np.uint64]) -> NDArray[np.bool_]:
    """Compare keys. Reading a row's four results as one number is much faster than `all`."""
    are_equal: NDArray[np.bool_] = (first == second).view(np.uint32).ravel() == 0x01010101
    return are_equal


def _rows(table: NDArray[np.integer]) -> NDArray[np.void]:
    """Return a view with each row as one item, which numpy assigns several times as fast."""
    return table.view(f"V{table.shape[1] * table.itemsize}").ravel()
