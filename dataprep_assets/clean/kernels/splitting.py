"""Splits texts into exactly the tokens of spaCy's blank English tokenizer, without whitespace.

A chunk between spaces loses prefixes and suffixes, and is then cut at infixes unless it is a URL.
Exceptions override this, first for chunks and then for phrases of adjacent tokens.
"""

from typing import NamedTuple

import numpy as np

from dataprep_assets.clean.kernels.characters import ASCII_LETTER, SPACE
from dataprep_assets.clean.kernels.compiled import helper, inlined, kernel
from dataprep_assets.clean.kernels.spacy_rules import (
    AHEAD,
    BEHIND,
    BODY,
    INFIX,
    IS_RUN,
    LONGEST_EXCEPTION,
    LONGEST_PHRASE,
    NOT_AHEAD,
    PREFIX,
    SETS,
    SLOTS,
    SUFFIX,
    WEIGHTS,
    Affixes,
    Exceptions,
    Rules,
    rules,
)
from dataprep_assets.clean.kernels.texts import Array, Texts, is_same

START, END = 0, 1
_STRING = 2
"""The column with the number of a draft token's string among the exceptions, or else -1."""
_TAKEN, _SEEN = 1, 1 << (LONGEST_PHRASE + 1)
"""Marks on a draft token. Between these two, bit n says that a phrase of n tokens starts there."""


class WordTokens(NamedTuple):
    """Each token's START and END in the code points. Text n has those from `bounds[n]` on."""

    spans: Array
    bounds: Array

    def most(self) -> int:
        """Return the number of tokens in the longest text."""
        return int(np.diff(self.bounds).max(initial=0))


def split(texts: Texts) -> WordTokens:
    # A token has at least one character. Pages that are never touched take no memory.
    longest = int(np.diff(texts.bounds).max(initial=0)) + 1
    tokens = WordTokens(np.empty((len(texts.points), 2), np.int32), np.zeros_like(texts.bounds))
    draft, marks, stack = (np.empty(size, np.int32) for size in ((longest, 3), longest, longest))
    _split(rules(), texts, tokens, draft, marks, stack)
    return tokens


@inlined
def _string_at(known: Exceptions, points: Array, start: int, end: int) -> int:
    length = end - start
    if not 0 < length <= LONGEST_EXCEPTION:
        return -1
    slot = length * WEIGHTS[0] + points[start] * WEIGHTS[1]
    slot += points[start + length // 2] * WEIGHTS[2] + points[end - 1] * WEIGHTS[3]
    while known.slots[slot & (SLOTS - 1)] >= 0:
        number = known.slots[slot & (SLOTS - 1)]
        at = known.bounds[number]
        if known.bounds[number + 1] - at == length and is_same(
            known.points, at, points, start, length
        ):
            return int(number)
        slot += 1
    return -1


@inlined
def _cuts_at(known: Exceptions, points: Array, start: int, end: int) -> int:
    number = _string_at(known, points, start, end)
    return int(known.cuts[number]) if number >= 0 else 0


@inlined
def _match(affixes: Affixes, row: int, points: Array, at: int, low: int, high: int) -> int:
    """Return where an alternative that starts at `at` ends, or else `at`, within a chunk."""
    classes, members, rows = affixes.classes, affixes.members, affixes.rows
    first, end = at - rows[row, BEHIND], at + rows[row, BODY]
    if first < low or end > high:
        return at
    for place in range(first, end):
        if not members[rows[row, SETS + place - first], classes[points[place]]]:
            return at
    while rows[row, IS_RUN] and end < high and members[rows[row, SETS], classes[points[end]]]:
        end += 1
    wanted, barred = rows[row, AHEAD], rows[row, NOT_AHEAD]
    if wanted >= 0 and not (end < high and members[wanted, classes[points[end]]]):
        return at
    return at if barred >= 0 and end < high and members[barred, classes[points[end]]] else int(end)


@inlined
def _first_match(affixes: Affixes, kind: int, points: Array, at: int, low: int, high: int) -> int:
    own = affixes.classes[points[at]]
    for row in range(affixes.firsts[kind, own], affixes.firsts[kind, own + 1]):
        end = _match(affixes, row, points, at, low, high)
        if end > at:
            return end
    return at


@inlined
def _suffix_start(affixes: Affixes, points: Array, low: int, high: int) -> int:
    """Return where the longest suffix starts, or else `high`."""
    if low == high:
        return high
    classes, rows, own, best = (
        affixes.classes,
        affixes.rows,
        affixes.classes[points[high - 1]],
        high,
    )
    for row in range(affixes.firsts[SUFFIX, own], affixes.firsts[SUFFIX, own + 1]):
        at = high - rows[row, BODY]
        if _match(affixes, row, points, at, low, high) == high:
            is_run, run = rows[row, IS_RUN], rows[row, SETS]
            while is_run and at > low and affixes.members[run, classes[points[at - 1]]]:
                at -= 1
            best = min(best, at)
    return best


@inlined
def _is_url(rules: Rules, points: Array, start: int, end: int) -> bool:
    state = 1
    for at in range(start, end):
        state = rules.url_states[state, rules.affixes.classes[points[at]]]
    return bool(rules.is_url[state])


@inlined
def _add(draft: Array, count: int, start: int, end: int, string: int) -> int:
    draft[count, START], draft[count, END], draft[count, _STRING] = start, end, string
    return count + 1


@inlined
def _split_chunk(
    rules: Rules, points: Array, start: int, end: int, draft: Array, count: int, stack: Array
) -> int:
    """Add a chunk's tokens to the draft, and return their new number."""
    affixes, known = rules.affixes, rules.exceptions
    first, chunk_end, suffixes = count, end, 0
    cuts = _cuts_at(known, points, start, end)
    while start < end and not cuts:
        after = _first_match(affixes, PREFIX, points, start, start, end)
        before = end
        if after == start or not _cuts_at(known, points, after, end):
            before = _suffix_start(affixes, points, after, end)
            if after > start and before < end and _cuts_at(known, points, start, before):
                after = start
        if after == start and before == end:
            break
        if after > start:
            count = _add(draft, count, start, after, -1)
        if before < end:
            stack[suffixes] = before
            suffixes += 1
        start, end = after, before
        cuts = _cuts_at(known, points, start, end)
    done = at = start
    while at < end and not cuts:
        after = _first_match(affixes, INFIX, points, at, start, end)
        if after > at > start:
            if done == start and _is_url(rules, points, start, end):
                break
            if at > done:
                count = _add(draft, count, done, at, -1)
            count, done = _add(draft, count, at, after, -1), after
        at = max(after, at + 1)
    for at in range(start + 1, end if cuts else start):
        if cuts >> (at - start) & 1:
            count, done = _add(draft, count, done, at, -1), at
    if done < end:
        count = _add(draft, count, done, end, -1)
    for n in range(suffixes - 1, -1, -1):
        count = _add(draft, count, stack[n], stack[n - 1] if n else chunk_end, -1)
    for n in range(first, count):
        draft[n, _STRING] = _string_at(known, points, draft[n, START], draft[n, END])
    return count


@helper
def _mark_phrases(
    known: Exceptions, points: Array, draft: Array, count: int, marks: Array, starts: Array
) -> None:
    """Mark the phrases that count: the longer and then the earlier of those that overlap.

    A phrase may span single spaces. It then changes no token, but may still displace another.
    """
    matched = lengths = 0
    for first in range(count):
        node, last, mark = 0, first, 0
        while draft[last, _STRING] >= 0 and known.phrases[node, draft[last, _STRING]]:
            node, last = known.phrases[node, draft[last, _STRING]], last + 1
            mark |= int(known.is_phrase[node]) << (last - first)
            if last == count:
                break
            gap = draft[last, START] - draft[last - 1, END]
            if gap > 1 or (gap and points[draft[last - 1, END]] != ord(" ")):
                break
        marks[first] = mark
        if mark:
            starts[matched], matched, lengths = first, matched + 1, lengths | mark
    for length in range(LONGEST_PHRASE, 0, -1):
        for n in range(matched if lengths >> length & 1 else 0):
            first = starts[n]
            if marks[first] >> length & 1:
                if not (marks[first] | marks[first + length - 1]) & _SEEN:
                    marks[first] |= _TAKEN
                    draft[first, _STRING] = length
                for token in range(first, first + length):
                    marks[token] |= _SEEN


@kernel
def _split(
    rules: Rules, texts: Texts, tokens: WordTokens, draft: Array, marks: Array, stack: Array
) -> None:
    points, flags, known, total = texts.points, rules.flags, rules.exceptions, 0
    for text in range(len(texts.bounds) - 1):
        at, end, count = texts.bounds[text], texts.bounds[text + 1], 0
        while at < end:
            start, shared = at, ASCII_LETTER
            while at < end and not flags[points[np.uint64(at)]] & SPACE:
                at, shared = at + 1, shared & flags[points[np.uint64(at)]]
            if at > start:
                # No affix is made of ASCII letters alone.
                string = _string_at(known, points, start, at) if shared else -1
                if shared and (string < 0 or not known.cuts[string]):
                    count = _add(draft, count, start, at, string)
                else:
                    count = _split_chunk(rules, points, start, at, draft, count, stack)
            at += 1
        _mark_phrases(known, points, draft, count, marks, stack)
        token = 0
        while token < count:
            start, end, cuts = draft[token, START], draft[token, END], 0
            # The phrase's length has taken the place of its first token's string.
            if marks[token] & _TAKEN:
                last = token + draft[token, _STRING] - 1
                cuts = _cuts_at(known, points, start, draft[last, END])
                if cuts:
                    token, end = last, draft[last, END]
            done = start
            for at in range(start + 1, end if cuts else start):
                if cuts >> (at - start) & 1:
                    tokens.spans[total, START], tokens.spans[total, END] = done, at
                    total, done = total + 1, at
            tokens.spans[total, START], tokens.spans[total, END] = done, end
            total, token = total + 1, token + 1
        tokens.bounds[text + 1] = total
