"""Applies C4's rules for lines, and counts the sentences in the lines that stay."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from dataprep_assets.clean.citations import citation_spans
from dataprep_assets.clean.kernels.characters import (
    SENTENCE_END,
    SPACE,
    UNICODE_PUNCTUATION,
)
from dataprep_assets.clean.kernels.compiled import inlined, kernel
from dataprep_assets.clean.kernels.lines import (
    NEWLINE,
    ends_in_dots,
    line_at,
    next_newline,
    stripped,
)
from dataprep_assets.clean.kernels.splitter.spacy_rules import character_table
from dataprep_assets.clean.kernels.splitter.splitting import END, START, WordTokens
from dataprep_assets.clean.kernels.texts import SPACE_POINT, Array, Texts
from dataprep_assets.project.cleaning import POLICY_PHRASES, C4Settings

LOREM_IPSUM, _JAVASCRIPT, CURLY_BRACKET, _POLICY = 1, 2, 4, 8
"""What a line may hold. The lowest bit decides what becomes of it."""
_SMALL_K = ord("k")
_PHRASES = {"lorem ipsum": LOREM_IPSUM, "javascript": _JAVASCRIPT, "{": CURLY_BRACKET}
_PHRASES |= dict.fromkeys(POLICY_PHRASES, _POLICY)
_ENDINGS = tuple(map(ord, ".?!\"'"))
_KELVIN_SIGN = 0x212A
"""The one character beyond ASCII whose lower case is an ASCII letter."""


class _Options(NamedTuple):
    min_words: int
    max_word_length: int
    line_endings: bool
    sought: int


class KeptLines(NamedTuple):
    texts: Texts
    """The lines that stay, joined by newlines. The result is not stripped yet."""
    lines: Array
    verdicts: Array
    """LOREM_IPSUM or CURLY_BRACKET for a text that is dropped whole and has no lines, or else 0."""


def _phrase_automaton() -> tuple[Array, Array]:
    """Return the next state by state and ASCII character of any case, and what each state finds."""
    states = sorted({phrase[:end] for phrase in _PHRASES for end in range(len(phrase) + 1)})
    numbers = {state: number for number, state in enumerate(states)}
    following = np.zeros((len(states), 128), np.uint8)
    for state, number in numbers.items():
        for letter in set("".join(_PHRASES)):
            tails = ((state + letter)[start:] for start in range(len(state) + 2))
            target = numbers[next(tail for tail in tails if tail in numbers)]
            following[number, [ord(letter), ord(letter.upper())]] = target
    return following, np.array([_PHRASES.get(state, 0) for state in states], np.uint8)


_FOLLOWING, _FINDS = _phrase_automaton()


def kept_lines(strings: Sequence[str], texts: Texts, settings: C4Settings) -> KeptLines:
    """Apply the rules to some texts, which are given both as strings and packed."""
    deleted = np.zeros(len(texts.points), np.bool_)
    for string, offset in zip(strings, texts.bounds.tolist(), strict=False):
        for start, end in citation_spans(string) if settings.citations else ():
            deleted[offset + start : offset + end] = True
    sought = LOREM_IPSUM * settings.lorem_ipsum + _JAVASCRIPT * settings.javascript
    sought += CURLY_BRACKET * settings.curly_bracket + _POLICY * settings.policy
    longest = len(texts.points) if settings.max_word_length is None else settings.max_word_length
    least = settings.min_words_per_line or 0
    options = _Options(least, longest, settings.line_endings, sought)
    points, bounds = np.empty(len(texts.points) + 1, np.uint32), np.zeros_like(texts.bounds)
    lines, verdicts = np.zeros((2, len(bounds) - 1), np.int64)
    _keep_lines(character_table(), texts, options, deleted, points, bounds, lines, verdicts)
    return KeptLines(Texts.filled(points, bounds), lines, verdicts)


def sentence_counts(kept: KeptLines, tokens: WordTokens) -> Array:
    """Count as spaCy's sentencizer does on each line. Even an empty line has one sentence."""
    counts = kept.lines.copy()
    _add_later_sentences(character_table(), kept.texts, tokens, counts)
    return counts


@inlined
def _has_fitting_words(flags: Array, line: Array, options: _Options) -> bool:
    words = length = longest = 0
    for at in range(len(line)):
        length = 0 if flags[line[at]] & SPACE else length + 1
        words, longest = words + (length == 1), max(longest, length)
    return words >= options.min_words and longest <= options.max_word_length


@kernel
def _keep_lines(
    flags: Array,
    texts: Texts,
    options: _Options,
    deleted: Array,
    output: Array,
    bounds: Array,
    lines: Array,
    verdicts: Array,
) -> None:
    for text in range(len(lines)):
        after, size = texts.bounds[text], bounds[text]
        while after < texts.bounds[text + 1] and not verdicts[text]:
            start = after
            end, after = line_at(flags, texts.points, start, texts.bounds[text + 1])
            start, end = stripped(flags, texts.points, start, end)
            line = texts.points[start:end]
            if not _has_fitting_words(flags, line, options):
                continue
            output[size] = NEWLINE
            first = last = size + (lines[text] > 0)
            state = phrases = 0
            for at in range(len(line)):
                if deleted[np.uint64(start + at)]:
                    continue
                point = line[np.uint64(at)]
                output[np.uint64(last)], last = point, last + 1
                letter = point if point < 128 else _SMALL_K * (point == _KELVIN_SIGN)
                state = _FOLLOWING[np.uint64(state), np.uint64(letter)]
                phrases |= _FINDS[np.uint64(state)]
            ends_well = last > first and np.int64(output[last - 1]) in _ENDINGS
            if options.line_endings and (not ends_well or ends_in_dots(output, first, last)):
                continue
            phrases &= options.sought
            verdicts[text] = phrases & -phrases & (LOREM_IPSUM | CURLY_BRACKET)
            if not phrases:
                size, lines[text] = last, lines[text] + 1
        if verdicts[text]:
            size, lines[text] = bounds[text], 0
        bounds[text + 1] = size


@inlined
def _has_space_token(points: Array, start: int, end: int) -> bool:
    """Return whether the whitespace after a token is a token. One space is not."""
    return end - start > 1 or (end > start and bool(points[start] != SPACE_POINT))


@kernel
def _add_later_sentences(flags: Array, texts: Texts, tokens: WordTokens, counts: Array) -> None:
    """After a full stop, a sentence starts at the line's next token that is not punctuation."""
    points = texts.points
    for text in range(len(counts)):
        has_ended, line_end, last = False, -1, tokens.bounds[text + 1] - 1
        for token in range(tokens.bounds[text], last + 1):
            start, end = tokens.spans[token, START], tokens.spans[token, END]
            if start > line_end:
                has_ended, line_end = False, next_newline(points, start, texts.bounds[text + 1])
            if end - start == 1 and flags[points[start]] & SENTENCE_END:
                has_ended = True
            elif has_ended:
                for at in range(start, end):
                    has_ended &= bool(flags[points[at]] & UNICODE_PUNCTUATION)
                counts[text] += not has_ended
            following = min(line_end, tokens.spans[token + 1, START]) if token < last else line_end
            if has_ended and _has_space_token(points, end, following):
                has_ended, counts[text] = False, counts[text] + 1
