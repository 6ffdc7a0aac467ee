"""Hashes the runs of lines that `clean.repeated` may remove, and removes them.

Blank lines and the white space at a line's end do not count, and lines are numbered without them.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import xxhash
from numpy.typing import NDArray

from dataprep_assets.compute.rows import Rows, rows_of
from dataprep_assets.compute.splitmix import Indices, splitmix64
from dataprep_assets.corpus.words import RollingHash

_LINE_BITS = 32
_LITTLE_CHARACTERS, _LITTLE_SHARE, _MANY_SPANS = 100, 0.2, 4
_CODE = re.compile(
    r"^(?:#!|#\s*include |import |from \S+ import |package \S+$)|(?:[;{}]|\w\(.{0,200}\))$"
)
"""Lines of code stay, although many programs start with the same imports or end with a brace."""


@dataclass(frozen=True)
class Runs:
    """Rows of a run's hash, its document, and its span of lines in one number."""

    passages: Rows
    edges: Rows
    """These have one more column: the hash of the longer passage at that end of the document."""


def lines_of(text: str) -> list[str]:
    return list(filter(None, map(str.rstrip, text.split("\n"))))


def span_of(firsts: NDArray[np.intp], stops: NDArray[np.intp]) -> Indices:
    return (firsts << _LINE_BITS | stops).astype(np.uint64)


def bounds_of(spans: Indices) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    signed = spans.astype(np.intp)
    return signed >> _LINE_BITS, signed & (1 << _LINE_BITS) - 1


def runs_of(texts: Sequence[str], documents: Indices, min_chars: int) -> Runs:
    """Return the shortest passage from each line on and up to each line, and the runs at the ends.

    Every line of a longer passage lies in one of these shortest ones inside it.
    """
    by_text = list(map(lines_of, texts))
    lines, counts = list(chain.from_iterable(by_text)), list(map(len, by_text))
    hashes = RollingHash(
        np.fromiter(map(xxhash.xxh3_64_intdigest, map(str.encode, lines)), np.uint64)
    )
    # With its line end, a passage has one character more.
    ends = np.append(0, (np.fromiter(map(len, lines), np.intp) + 1).cumsum())
    bounds, owners = np.cumsum([0, *counts]), np.repeat(np.arange(len(texts)), counts)
    own, starts, limits = np.arange(len(lines)), bounds[owners], bounds[owners + 1]
    forward = ends.searchsorted(ends[:-1] + min_chars + 1)
    backward = ends.searchsorted(ends[1:] - min_chars - 1, "right") - 1

    def rows(mask: NDArray[np.bool_], firsts: NDArray[np.intp], stops: NDArray[np.intp]) -> Rows:
        firsts, stops, offsets = firsts[mask], stops[mask], starts[mask]
        spans = span_of(firsts - offsets, stops - offsets)
        return rows_of(splitmix64(hashes.of(firsts, stops)), documents[owners[mask]], spans)

    is_new = (backward >= starts) & (forward[backward] != own + 1)
    passages = [rows(forward <= limits, own, forward), rows(is_new, backward, own + 1)]

    opening, closing = np.minimum(forward[starts], limits), np.maximum(backward[limits - 1], starts)
    is_head, is_tail = own + 1 < forward[starts], own > backward[limits - 1]
    at_edge, is_code = np.flatnonzero(is_head | is_tail), np.zeros(len(lines), np.intp)
    is_code[at_edge] = [bool(_CODE.search(lines[at])) for at in at_edge.tolist()]
    code = np.append(0, is_code.cumsum())
    is_head, is_tail = is_head & (code[1:] == code[starts]), is_tail & (code[:-1] == code[limits])
    heads = np.column_stack([rows(is_head, starts, own + 1), hashes.of(starts, opening)[is_head]])
    tails = np.column_stack([rows(is_tail, own, limits), hashes.of(closing, limits)[is_tail]])
    tails[:, 0] = ~tails[:, 0]
    return Runs(np.concatenate(passages), np.concatenate([heads, tails]))


def without_lines(text: str, spans: Sequence[tuple[int, int]]) -> str:
    """Remove spans of lines, which are in order. A blank line on either side of one stays, once."""
    lines = text.split("\n")
    places = [place for place, line in enumerate(lines) if line.strip()]
    for first, stop in reversed(spans):
        if not first:
            del lines[: places[stop] if stop < len(places) else None]
        elif stop == len(places):
            del lines[places[first - 1] + 1 :]
        elif places[stop] > places[stop - 1] + 1:
            del lines[places[first - 1] + 1 : places[stop - 1] + 1]
        else:
            del lines[places[first] : places[stop]]
    return "\n".join(lines)


def is_too_little_left(rest: str, text: str, spans: Sequence[tuple[int, int]]) -> bool:
    """Return whether only a few words are left, or only the edits of a near-copy."""
    if len(spans) >= _MANY_SPANS and 2 * len(rest) < len(text):
        return True
    return len(rest.strip()) < min(_LITTLE_CHARACTERS, _LITTLE_SHARE * len(text))
