"""Counts what Gopher's and FineWeb's rules need of lines, which each rule splits its own way."""

import numpy as np

from dataprep_assets.clean.kernels.characters import LINE_BREAK, SPACE, TERMINAL
from dataprep_assets.clean.kernels.compiled import helper, inlined, kernel
from dataprep_assets.clean.kernels.splitter.spacy_rules import character_table
from dataprep_assets.clean.kernels.texts import Array, Texts, add_span, cleared, hash_table
from dataprep_assets.clean.kernels.vectors import next_line_break

NEWLINE, DOT, _RETURN, _HYPHEN, _HASH, _ELLIPSIS, _BULLET = map(ord, "\n.\r-#\u2026\u2022")
_GOPHER = (
    *("paragraphs", "repeated_paragraphs", "repeated_paragraph_characters"),
    *("lines", "repeated_lines", "repeated_line_characters"),
    *("split_lines", "bullet_lines", "ellipsis_lines", "hashes", "ellipses"),
)
_FINEWEB = ("full_lines", "terminal_lines", "repeated_full_line_characters", "newlines")
_LONGEST = np.iinfo(np.uint16).max


def gopher_line_counts(texts: Texts) -> dict[str, Array]:
    results = np.zeros((len(texts.bounds) - 1, len(_GOPHER)), np.int64)
    _gopher(character_table(), texts, *_room(texts), results)
    return dict(zip(_GOPHER, results.T, strict=True))


def fineweb_line_counts(texts: Texts) -> dict[str, Array]:
    """Also return `line_lengths`, for all the lines that are not blank, text after text."""
    results = np.zeros((len(texts.bounds) - 1, len(_FINEWEB)), np.int64)
    lengths = np.empty(len(texts.points), np.uint16)
    lines = _fineweb(character_table(), texts, *_room(texts), results, lengths)
    return dict(zip(_FINEWEB, results.T, strict=True)) | {"line_lengths": lengths[:lines].copy()}


def _room(texts: Texts) -> tuple[Array, Array]:
    most = int(np.count_nonzero(texts.points == NEWLINE)) + 1
    return np.empty((most, 2), np.int32), hash_table(most)


@inlined
def stripped(flags: Array, points: Array, start: int, end: int) -> tuple[int, int]:
    while start < end and flags[points[start]] & SPACE:
        start += 1
    while start < end and flags[points[end - 1]] & SPACE:
        end -= 1
    return start, end


@inlined
def line_at(flags: Array, points: Array, start: int, end: int) -> tuple[int, int]:
    """Return where a line ends and where the next starts, as `str.splitlines` has it."""
    at = next_line_break(points, start, end)
    while at < end and not flags[points[np.uint64(at)]] & LINE_BREAK:
        at = next_line_break(points, at + 1, end)
    is_pair = at + 1 < end and points[at] == _RETURN and points[at + 1] == NEWLINE
    return at, at + 1 + is_pair


@inlined
def next_newline(points: Array, at: int, end: int) -> int:
    at = next_line_break(points, at, end)
    while at < end and points[np.uint64(at)] != NEWLINE:
        at = next_line_break(points, at + 1, end)
    return at


@inlined
def ends_in_dots(points: Array, start: int, end: int) -> bool:
    return end - start >= 3 and bool(points[end - 1] == points[end - 2] == points[end - 3] == DOT)


@inlined
def _occurrences(points: Array, point: int) -> int:
    count = 0
    for at in range(len(points)):
        count += points[at] == point
    return count


@helper
def _count_repeats(points: Array, least: int, spans: Array, slots: Array, results: Array) -> None:
    """Split at runs of `least` or more newlines. Count the parts, the repeats and their length."""
    mask = cleared(slots, _occurrences(points, NEWLINE) + 1)
    start = at = distinct = 0
    while True:
        at = after = next_newline(points, at, len(points))
        while after < len(points) and points[after] == NEWLINE:
            after += 1
        if after - at >= least or at == len(points):
            is_new = add_span(points, start, at, spans, distinct, slots, mask) == distinct
            distinct, start, length = distinct + is_new, after, at - start
            results[0] += 1
            results[1] += not is_new and length > 0
            results[2] += 0 if is_new else length
        if at == len(points):
            return
        at = after


@inlined
def _ellipses(points: Array) -> int:
    """Count as `str.count` does. Few texts have three dots in a row, which is quick to see."""
    triples = count = dots = 0
    for at in range(len(points) - 2):
        triples += (points[at] == DOT) & (points[at + 1] == DOT) & (points[at + 2] == DOT)
    for at in range(len(points) if triples else 0):
        dots = (dots + 1) * (points[at] == DOT)
        count, dots = count + (dots == 3), dots * (dots != 3)
    return count + _occurrences(points, _ELLIPSIS)


@kernel
def _gopher(flags: Array, texts: Texts, spans: Array, slots: Array, results: Array) -> None:
    for text in range(len(results)):
        points = texts.points[texts.bounds[text] : texts.bounds[text + 1]]
        start, end = stripped(flags, points, 0, len(points))
        _count_repeats(points[start:end], 2, spans, slots, results[text, 0:3])
        _count_repeats(points, 1, spans, slots, results[text, 3:6])
        at = lines = bullets = trailing = 0
        while at < len(points):
            end, after = line_at(flags, points, at, len(points))
            start, end = stripped(flags, points, at, end)
            at, lines = after, lines + 1
            if start < end:
                bullets += points[start] == _HYPHEN or points[start] == _BULLET
                trailing += points[end - 1] == _ELLIPSIS or ends_in_dots(points, start, end)
        results[text, 6], results[text, 7], results[text, 8] = lines, bullets, trailing
        results[text, 9], results[text, 10] = _occurrences(points, _HASH), _ellipses(points)


@kernel
def _fineweb(
    flags: Array, texts: Texts, spans: Array, slots: Array, results: Array, lengths: Array
) -> int:
    total = 0
    for text in range(len(results)):
        points = texts.points[texts.bounds[text] : texts.bounds[text + 1]]
        newlines = _occurrences(points, NEWLINE)
        mask, start, distinct, lines, terminal, repeated = (
            cleared(slots, newlines + 1),
            0,
            0,
            0,
            0,
            0,
        )
        while start < len(points):
            end = next_newline(points, start, len(points))
            first, last = stripped(flags, points, start, end)
            if first < last:
                is_new = add_span(points, start, end, spans, distinct, slots, mask) == distinct
                distinct, repeated = distinct + is_new, repeated + (0 if is_new else end - start)
                terminal += bool(flags[points[end - 1]] & TERMINAL)
                lengths[total + lines], lines = min(end - start, _LONGEST), lines + 1
            start = end + 1
        results[text, 0], results[text, 1], results[text, 2] = lines, terminal, repeated
        results[text, 3], total = newlines, total + lines
    return total
