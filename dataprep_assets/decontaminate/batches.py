"""Cuts texts into batches of words, so that a text of any length takes bounded memory."""

import sys
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from dataprep_assets.corpus.words import Words, folded

# Texts are hashed this many characters at a time, at 30 to 80 bytes of memory a character.
_BATCH = 1 << 20
_PIECE = 1 << 18
_MAX_ACCENTS = 1000


@dataclass(frozen=True)
class Splitting:
    unspaced: bool
    """Whether each letter of a script that is written without spaces is a term."""
    overlap: int
    """The maximum number of terms in a run. The pieces of a long text overlap by this many."""
    longest_term: Callable[[], int] = lambda: sys.maxsize
    """Returns a length above which a term matches nothing, and need not be kept whole."""


def batches(texts: Sequence[str], splitting: Splitting) -> Iterator[tuple[list[int], Words]]:
    """Yield the words of the texts in batches, each with the indices of its texts.

    Each text comes twice, since a copy may drop punctuation or replace it with spaces.
    """
    numbers: list[int] = []
    batch: list[str] = []
    size = 0
    for number, text in enumerate(texts):
        short = folded(text) if len(text) <= _BATCH else None
        if batch and (short is None or size + len(short) > _BATCH):
            for joined in (False, True):
                yield numbers, Words(batch, joined, splitting.unspaced)
            numbers, batch, size = [], [], 0
        if short is None or len(short) > _BATCH:
            for joined in (False, True):
                yield from (([number], words) for words in _pieces(text, joined, splitting))
        else:
            numbers.append(number)
            batch.append(short)
            size += len(short) + 1
    if batch:
        for joined in (False, True):
            yield numbers, Words(batch, joined, splitting.unspaced)


def _pieces(text: str, joined: bool, splitting: Splitting) -> Iterator[Words]:
    """Yield a long text in pieces that overlap, so that every run lies whole in some piece."""
    carried, too_long = "", splitting.longest_term() + 1
    for part in _folded_parts(text):
        words = Words([carried + part], joined, splitting.unspaced, unfinished=True)
        # A piece with fewer terms is carried whole, and must not be mistaken for a short item.
        if len(words) >= splitting.overlap:
            yield words
        last = words.spelled(max(0, len(words) - splitting.overlap), len(words)).split()
        carried = " ".join(term[:too_long] for term in [*last, words.rest])
    yield Words([carried], joined, splitting.unspaced)


def _folded_parts(text: str) -> Iterator[str]:
    """Yield the folded text in parts. Folding it all at once takes up to 20 bytes a character."""
    start = 0
    while start < len(text):
        places = range(start + _PIECE, min(start + _PIECE + _MAX_ACCENTS, len(text)))
        end = next((at for at in places if not _may_combine(text[at])), places.stop)
        part = folded(text[start:end])
        yield from (part[at : at + _PIECE] for at in range(0, len(part), _PIECE))
        start = end


def _may_combine(character: str) -> bool:
    """Return whether NFKC may merge a character into the one before: a mark, or a Hangul jamo."""
    first = unicodedata.normalize("NFKD", character)[0]
    return unicodedata.category(first)[0] == "M" or "\u1160" <= first <= "\u11ff"
