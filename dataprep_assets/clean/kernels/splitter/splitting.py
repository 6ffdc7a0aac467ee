"""Splits texts into the tokens of one of spaCy's blank pipelines, without white space.

A chunk between spaces loses prefixes and suffixes, and is then cut at infixes unless it is a URL.
Exceptions override this, first for chunks and then for phrases of adjacent tokens.
"""

from typing import Any, NamedTuple

import numpy as np

from dataprep_assets.clean.kernels.characters import ASCII_LETTER, SPACE
from dataprep_assets.clean.kernels.compiled import helper, inlined, kernel
from dataprep_assets.clean.kernels.splitter.automata import DEAD, NO_MATCH
from dataprep_assets.clean.kernels.splitter.patterns import CONTEXT
from dataprep_assets.clean.kernels.splitter.spacy_rules import (
    INFIX,
    LONGEST_EXCEPTION,
    LONGEST_PHRASE,
    PREFIX,
    SUFFIX,
    URL,
    WEIGHTS,
    WHOLE,
    Affixes,
    Exceptions,
    Rules,
    character_table,
    rules,
)
from dataprep_assets.clean.kernels.texts import SPACE_POINT, Array, Texts, is_same

START, END = 0, 1
_STRING = 2
"""The column with the number of a draft token's string among the exceptions, or else -1."""
_TAKEN, _SEEN = 1, 1 << (LONGEST_PHRASE + 1)
"""Marks on a draft token. Between these two, bit n says that a phrase of n tokens starts there."""
_MAX_UNMATCHED = 200
"""An automaton gives up after so many characters without a match, except in a URL. Some languages'
rules would otherwise take quadratic time on a long chunk."""


class WordTokens(NamedTuple):
    """Each token's START and END in the code points. Text n has those from `bounds[n]` on."""

    spans: Array
    bounds: Array

    def most(self) -> int:
        """Return the number of tokens in the longest text."""
        return int(np.diff(self.bounds).max(initial=0))


def split(texts: Texts, code: str = "en") -> WordTokens:
    # A token has at least one character. Pages that are never touched take no memory.
    longest = int(np.diff(texts.bounds).max(initial=0)) + 1
    tokens = WordTokens(np.empty((len(texts.points), 2), np.int32), np.zeros_like(texts.bounds))
    draft, marks, stack = (np.empty(size, np.int32) for size in ((longest, 3), longest, longest))
    _split(character_table(), rules(code), texts, tokens, draft, marks, stack)
    return tokens


@inlined
def _string_at(known: Exceptions, points: Array, start: int, end: int) -> int:
    length = end - start
    if not 0 < length <= LONGEST_EXCEPTION:
        return -1
    slot = length * WEIGHTS[0] + points[start] * WEIGHTS[1]
    slot += points[start + length // 2] * WEIGHTS[2] + points[end - 1] * WEIGHTS[3]
    mask = len(known.slots) - 1
    while known.slots[np.uint64(slot & mask)] >= 0:
        number = known.slots[np.uint64(slot & mask)]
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
def _next_node(known: Exceptions, node: int, string: int) -> int:
    """Return the node of the trie of phrases that a token leads to, or else 0."""
    if string < 0:
        return 0
    slot, mask, rows = (
        node * WEIGHTS[0] + string * WEIGHTS[2],
        len(known.branches) - 1,
        known.branches,
    )
    while rows[slot & mask, 2] and (rows[slot & mask, 0] != node or rows[slot & mask, 1] != string):
        slot += 1
    return int(rows[slot & mask, 2])


@inlined
def _class_at(affixes: Affixes, points: Array, at: int, low: int, high: int) -> Any:
    point = points[np.uint64(at)] if low <= at < high else len(affixes.classes) - 1
    return affixes.classes[np.uint64(point)]


@inlined
def _match_length(affixes: Affixes, kind: int, points: Array, at: int, low: int, high: int) -> int:
    """Return the length of an expression's match at a place in a chunk, or else NO_MATCH.

    A suffix is read backwards, from the chunk's last character.
    """
    state, step = np.uint16(affixes.starts[kind]), -1 if kind == SUFFIX else 1
    for before in range(CONTEXT if kind == INFIX else 0, 0, -1):
        state = affixes.following[state, _class_at(affixes, points, at - before, low, high)]
    length, read = NO_MATCH, 0
    while state != DEAD and low - 1 <= at <= high:
        state = affixes.following[state, _class_at(affixes, points, at, low, high)]
        at, read = at + step, read + 1
        if affixes.match_ends[state] != NO_MATCH:
            found = read - affixes.match_ends[state]
            length = max(length, found) if kind == SUFFIX else found
        elif kind != URL and read - length > _MAX_UNMATCHED:
            break
    return length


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
    is_whole = False
    while start < end and not cuts:
        is_whole = _match_length(affixes, WHOLE, points, start, start, end) != NO_MATCH
        if is_whole:
            break
        after, before = (
            start + max(0, _match_length(affixes, PREFIX, points, start, start, end)),
            end,
        )
        if after == start or not _cuts_at(known, points, after, end):
            before -= max(0, _match_length(affixes, SUFFIX, points, end - 1, after, end))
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
    while at < end and not cuts and not is_whole:
        length = NO_MATCH
        if affixes.starts_infix[_class_at(affixes, points, at, start, end)]:
            length = _match_length(affixes, INFIX, points, at, start, end)
        if length != NO_MATCH and at > start:
            if done == start and _match_length(affixes, URL, points, start, start, end) != NO_MATCH:
                break
            if at > done:
                count = _add(draft, count, done, at, -1)
            # An infix may be empty, as the one after the apostrophe in French is.
            if length:
                count = _add(draft, count, at, at + length, -1)
            done = at + length
        at += max(length, 1)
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

    A phrase may span single spaces. Unless its exception has them too, it then changes no
    token, but may still displace another.
    """
    matched = lengths = 0
    for first in range(count):
        node, last, mark = 0, first, 0
        while True:
            node, last = _next_node(known, node, draft[last, _STRING]), last + 1
            if not node:
                break
            mark |= int(known.is_phrase[node]) << (last - first)
            if last == count:
                break
            gap = draft[last, START] - draft[last - 1, END]
            if gap > 1 or (gap and points[draft[last - 1, END]] != SPACE_POINT):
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
    flags: Array,
    rules: Rules,
    texts: Texts,
    tokens: WordTokens,
    draft: Array,
    marks: Array,
    stack: Array,
) -> None:
    points, known, total = texts.points, rules.exceptions, 0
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
