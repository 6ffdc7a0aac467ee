"""Normalizes and pre-tokenizes many words at once, with a table that the reference fills.

A *word* is a run of text between separators. The model encodes *pre-tokens*, of which a word has
any number: BERT makes "Don't" into "don", "'" and "t".
"""

import sys
import unicodedata
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from dataprep_assets.tokens.engines.words.trie import SPACE, Numbers, code_points, text_of
from dataprep_assets.tokens.tokenizer.translation import MARK

NO_ID = -1
_UNSEEN = 0
_ISOLATED = 1 << 21
"""This flag is on a character that is a pre-token by itself, such as punctuation for BERT."""
_COMPLEX = -1
"""The character does not become exactly one character, or it depends on its neighbours."""
# SentencePiece's normalizer makes this "a", and drops whatever else is in the same grapheme.
_GRAPHEME_PROBE = "\u00aa"


@dataclass(frozen=True)
class PreTokens:
    """Pre-tokens as code points, with at least one space before and after each."""

    characters: Numbers

    @cached_property
    def bounds(self) -> tuple[Numbers, Numbers]:
        """Return where each pre-token starts, and where it ends."""
        edges = np.flatnonzero(np.diff(self.characters == SPACE)) + 1
        return edges[::2], edges[1::2]


class PreTokenizer:
    def __init__(self, reference: Any, marks_words: bool) -> None:
        """With `marks_words`, the reference puts a mark before each pre-token. It is left out."""
        self._normalize = reference.normalizer.normalize_str
        self._pre_tokenize = reference.pre_tokenizer.pre_tokenize_str
        self._mark = MARK if marks_words else ""
        self._neighbour = self._normalize(_GRAPHEME_PROBE)
        self._table = np.zeros(sys.maxunicode + 1, np.int32)
        """What each code point becomes. The reference is asked when a character is first seen."""

    def split(self, words: str) -> tuple[PreTokens, Numbers, list[int]]:
        """Split words that have one space between each two.

        Also return where each word starts, followed by the end, and the indices of the words whose
        pre-tokens depend on the separator before them.
        """
        original = code_points(f" {words} ")
        spaces = np.flatnonzero(original == SPACE)
        entries = self._entries(original)
        complex_words = np.unique(spaces.searchsorted(np.flatnonzero(entries == _COMPLEX))) - 1
        starts, ends = spaces[complex_words] + 1, spaces[complex_words + 1]
        spelled = [
            words[a - 1 : b - 1] for a, b in zip(starts.tolist(), ends.tolist(), strict=True)
        ]
        redone = [" ".join(self._pre_tokens(word)) for word in spelled]
        disputed = [
            index
            for index, word in zip(complex_words.tolist(), spelled, strict=True)
            if self._depends_on_separator(word)
        ]
        # An isolated character gets a space on each side. A complex word is replaced whole.
        is_isolated = entries >= _ISOLATED
        widths = 1 + 2 * is_isolated
        replaced = ranges(starts, ends - starts)
        widths[replaced], is_isolated[replaced] = 0, False
        widths[starts] = [len(word) for word in redone]
        places = widths.cumsum() - widths
        characters = (entries & (_ISOLATED - 1)).astype(np.intp).repeat(widths)
        isolated = places[is_isolated]
        characters[isolated] = characters[isolated + 2] = SPACE
        characters[ranges(places[starts], widths[starts])] = code_points("".join(redone))
        return PreTokens(characters), places[spaces], disputed

    def is_letter(self, character: str) -> bool:
        """Return whether a character always becomes one character that is not a space."""
        return self._entry(character) not in (SPACE, _COMPLEX)

    def _entries(self, characters: Numbers) -> NDArray[np.int32]:
        entries = self._table.take(characters)
        if entries.all():
            return entries
        unseen = np.unique(characters[entries == _UNSEEN])
        self._table[unseen] = list(map(self._entry, text_of(unseen)))
        return self._table.take(characters)

    def _entry(self, character: str) -> int:
        # Marks are reordered among themselves, and an unassigned character may be a newer mark.
        if unicodedata.category(character) in ("Mn", "Mc", "Me", "Cn"):
            return _COMPLEX
        alone = self._normalize(character)
        if self._normalize(_GRAPHEME_PROBE + character) != self._neighbour + alone:
            return _COMPLEX
        match self._pre_tokens(f"a{character}a"):
            case ["a", "a"]:
                return SPACE
            case ["a", isolated, "a"] if len(isolated) == 1:
                return ord(isolated) | _ISOLATED
            case [joined] if len(joined) == 3 and ord(joined[1]) != _UNSEEN:
                return ord(joined[1])
        return _COMPLEX

    def _pre_tokens(self, word: str) -> list[str]:
        parts = self._pre_tokenize(self._normalize(word))
        return [part.removeprefix(self._mark) for part, _ in parts if part != self._mark]

    def _depends_on_separator(self, word: str) -> bool:
        # A combining character joins the grapheme of a space before it, but not that of a line end.
        is_complex = int(self._table[ord(word[0])]) == _COMPLEX
        return is_complex and self._normalize(" " + word) != " " + self._normalize(word)


def ranges(starts: NDArray[np.integer], lengths: Numbers) -> Numbers:
    """Return the numbers of all the ranges, one range after another."""
    numbers: Numbers = (starts - lengths.cumsum() + lengths).repeat(lengths)
    numbers += np.arange(len(numbers))
    return numbers
