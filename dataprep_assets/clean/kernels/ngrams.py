"""Counts what Gopher's rules need of each text's tokens: words, stop words and repeated n-grams."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataprep_assets.clean.kernels.characters import LETTER, SEPARATOR, TERMINAL
from dataprep_assets.clean.kernels.compiled import helper, kernel
from dataprep_assets.clean.kernels.splitter.spacy_rules import character_table
from dataprep_assets.clean.kernels.splitter.splitting import END, START, WordTokens
from dataprep_assets.clean.kernels.texts import (
    MULTIPLIER,
    Array,
    Texts,
    cleared,
    hash_table,
    is_same,
    slot_of,
)

TOP_SIZES, REPEATED_SIZES = (2, 3, 4), (5, 6, 7, 8, 9, 10)
_NAMES = (
    "words",
    "word_characters",
    "alpha_tokens",
    "stop_words",
    *(f"top_{n}_gram_characters" for n in TOP_SIZES),
    *(f"repeated_{n}_gram_characters" for n in REPEATED_SIZES),
)
_WORDS, _WORD_CHARACTERS, _ALPHA_TOKENS, _STOP_WORDS = range(4)
_N_GRAMS = _STOP_WORDS - 1
"""The column of an n-gram's count is this plus n."""


class _Work(NamedTuple):
    """Room for one text. The arrays after the second have an element for each token."""

    letters: Array
    """The tokens' characters, with nothing between them."""
    slots: Array
    bounds: Array
    hashes: Array
    powers: Array
    """What appending the token multiplies a hash by."""
    same_token: Array
    """The place of the first token with the same text."""
    same_gram: Array
    """The place of the first equal n-gram, for the current n."""
    counts: Array
    keys: Array


def token_counts(texts: Texts, tokens: WordTokens, stop_words: Sequence[str]) -> dict[str, Array]:
    most, longest = tokens.most() + 1, int(np.diff(texts.bounds).max(initial=0))
    types = (np.int32, np.uint64, np.uint64, np.int32, np.int32, np.int32, np.uint64)
    each = (np.empty(most, kind) for kind in types)
    work = _Work(np.empty(longest, np.uint32), hash_table(most), *each)
    results = np.zeros((len(texts.bounds) - 1, len(_NAMES)), np.int64)
    _count(character_table(), texts.points, tokens, Texts.of(stop_words), work, results)
    return {"tokens": np.diff(tokens.bounds), **dict(zip(_NAMES, results.T, strict=True))}


@helper
def _count_words(flags: Array, points: Array, spans: Array, work: _Work, results: Array) -> None:
    """Also pack the tokens' letters, and hash each token."""
    at = work.bounds[0] = 0
    for token in range(len(spans)):
        start, end = spans[token, START], spans[token, END]
        value, power, any_flags, is_word = np.uint64(0), np.uint64(1), 0, False
        for place in range(start, end):
            point = work.letters[np.uint64(at)] = points[np.uint64(place)]
            value, power, at = value * MULTIPLIER + np.uint64(point), power * MULTIPLIER, at + 1
            any_flags |= flags[point]
            is_word |= not flags[point] & (SEPARATOR | TERMINAL)
        work.bounds[token + 1], work.hashes[token], work.powers[token] = at, value, power
        results[_WORDS] += is_word
        results[_WORD_CHARACTERS] += (end - start) * is_word
        results[_ALPHA_TOKENS] += bool(any_flags & LETTER)


@helper
def _number_tokens(work: _Work, count: int, stop_words: Texts) -> int:
    """Find each token's first copy, and return how many of the stop words occur."""
    letters, bounds, slots = work.letters, work.bounds, work.slots
    mask, present = cleared(slots, count), 0
    for token in range(count):
        at, length = bounds[token], bounds[token + 1] - bounds[token]
        slot = slot_of(work.hashes[token], mask)
        other = slots[slot]
        while other >= 0 and not (
            work.hashes[other] == work.hashes[token]
            and bounds[other + 1] - bounds[other] == length
            and is_same(letters, bounds[other], letters, at, length)
        ):
            slot = (slot + 1) & mask
            other = slots[slot]
        if other < 0:
            other = slots[slot] = token
            work.counts[token] = 0
        work.same_token[token] = work.same_gram[token] = other
        work.counts[other] += 1
    for word in range(len(stop_words.bounds) - 1):
        at, length = stop_words.bounds[word], stop_words.bounds[word + 1] - stop_words.bounds[word]
        value = np.uint64(0)
        for place in range(at, at + length):
            value = value * MULTIPLIER + np.uint64(stop_words.points[place])
        slot = slot_of(value, mask)
        while slots[slot] >= 0:
            other = slots[slot]
            if bounds[other + 1] - bounds[other] == length:
                present += is_same(letters, bounds[other], stop_words.points, at, length)
            slot = (slot + 1) & mask
    return present


@helper
def _top_gram(work: _Work, count: int, n: int) -> int:
    """Extend the numbering of (n - 1)-grams to n-grams, and return the commonest's characters."""
    slots, keys, counts, grams = work.slots, work.keys, work.counts, count - n + 1
    mask = cleared(slots, count)
    for at in range(grams):
        # An n-gram that starts with a unique (n - 1)-gram is unique too.
        is_unique = work.same_gram[at] == at and counts[at] == 1
        first, counts[at] = at, 0
        if not is_unique:
            keys[at] = key = np.uint64(work.same_gram[at] * count + work.same_token[at + n - 1])
            slot = slot_of(key, mask)
            while slots[slot] >= 0 and keys[slots[slot]] != key:
                slot = (slot + 1) & mask
            if slots[slot] < 0:
                slots[slot] = at
            first = slots[slot]
        work.same_gram[at] = first
        counts[first] += 1
    best = 0
    for at in range(grams):
        if counts[at] > counts[best]:
            best = at
    return int((work.bounds[best + n] - work.bounds[best] + n - 1) * counts[best])


@helper
def _repeated_grams(work: _Work, count: int, n: int) -> int:
    """Return the characters in repeats. N-grams are compared without spaces, and never overlap."""
    letters, bounds, slots, keys = work.letters, work.bounds, work.slots, work.keys
    mask, at, repeated = cleared(slots, count), 0, 0
    while at <= count - n:
        slot, length = slot_of(keys[at], mask), bounds[at + n] - bounds[at]
        other = slots[slot]
        while other >= 0 and not (
            keys[other] == keys[at]
            and bounds[other + n] - bounds[other] == length
            and is_same(letters, bounds[other], letters, bounds[at], length)
        ):
            slot = (slot + 1) & mask
            other = slots[slot]
        if other < 0:
            slots[slot], at = at, at + 1
        else:
            repeated, at = repeated + length, at + n
    return repeated


@kernel
def _count(
    flags: Array, points: Array, tokens: WordTokens, stop_words: Texts, work: _Work, results: Array
) -> None:
    for text in range(len(results)):
        spans = tokens.spans[tokens.bounds[text] : tokens.bounds[text + 1]]
        count = len(spans)
        _count_words(flags, points, spans, work, results[text])
        results[text, _STOP_WORDS] = _number_tokens(work, count, stop_words)
        for n in range(TOP_SIZES[0], min(count, TOP_SIZES[-1]) + 1):
            results[text, _N_GRAMS + n] = _top_gram(work, count, n)
        for at in range(count):
            work.keys[at] = work.hashes[at]
        for n in range(2, min(count, REPEATED_SIZES[-1]) + 1):
            powers, hashes = work.powers[n - 1 : count], work.hashes[n - 1 : count]
            for at in range(len(hashes)):
                work.keys[at] = work.keys[at] * powers[at] + hashes[at]
            if n >= REPEATED_SIZES[0]:
                results[text, _N_GRAMS + n] = _repeated_grams(work, count, n)
