"""Splits the languages that write no spaces, or that spaCy has no rules for, with libraries."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain
from typing import Any

import numpy as np

from dataprep_assets.clean.kernels.characters import SPACE
from dataprep_assets.clean.kernels.splitter.spacy_rules import character_table
from dataprep_assets.clean.kernels.splitter.splitting import WordTokens
from dataprep_assets.clean.kernels.texts import Texts

_JIEBA_ASCII = re.compile(r"[cC](?:\+\+|#)|[a-zA-Z0-9]+(?:\.\d+)?%?|[^a-zA-Z0-9]+")
_SUDACHI_PIECES = re.compile(r"(?s).{1,1900}(?:(?<=[\n\u3002])|\Z)|.{1,1900}")
"""Sudachi takes 65,535 bytes after normalizing, which can make 33 bytes of one character."""
_TSHEG, _ZERO_WIDTH_SPACE = "\u0f0b", 0x200B


def split_with(library: str, texts: Texts) -> WordTokens:
    """Return the tokens that a library finds, without their white space."""
    pieces = chain.from_iterable(map(_CUTTERS[library], texts.strings()))
    ends = np.fromiter(map(len, pieces), np.int64).cumsum()
    assert ends[-1:].sum() == len(texts.points), f"{library} must keep every character."
    is_space = character_table()[texts.points] & SPACE != 0
    # Khmer, Lao and Burmese are often written with an invisible space between the words.
    visible = np.flatnonzero(~is_space & (texts.points != _ZERO_WIDTH_SPACE))
    # These count the visible characters before each piece's end.
    stops = np.unique(np.append(0, visible.searchsorted(ends)))
    spans = np.column_stack([visible[stops[:-1]], visible[stops[1:] - 1] + 1]).astype(np.int32)
    return WordTokens(spans, spans[:, 0].searchsorted(texts.bounds))


def _jieba(text: str) -> Iterator[str]:
    import rjieba

    for piece in rjieba.cut(text):
        # rjieba keeps `apt-get` and `smb.conf` whole. The thresholds were tuned on jieba's parts.
        if piece.isascii() and len(piece) > 2 and piece[0].isalnum() and not piece.isalnum():
            yield from _JIEBA_ASCII.findall(piece)
        else:
            yield piece


def _sudachi(text: str) -> Iterator[str]:
    # It joins digits to numbers by the last two fields. The others would only cost time.
    tokenizer = _sudachi_dictionary().tokenizer("A", fields={"split_a", "pos", "normalized_form"})
    for piece in _SUDACHI_PIECES.findall(text):
        yield from [morpheme.raw_surface() for morpheme in tokenizer.tokenize(piece)]


@cache
def _sudachi_dictionary() -> Any:
    from sudachipy import Dictionary

    return Dictionary(dict="core")


def _icu(text: str) -> Iterable[str]:
    from icu4py.breakers import WordBreaker

    pieces = WordBreaker(text, "und")
    if _TSHEG not in text:
        return pieces
    # Tibetan's words end with this mark, which ICU makes a token of its own.
    joined: list[str] = []
    for piece in pieces:
        is_end = piece == _TSHEG and joined and not joined[-1].endswith(_TSHEG)
        joined.append(joined.pop() + piece if is_end else piece)
    return joined


_CUTTERS: dict[str, Callable[[str], Iterable[str]]] = {
    "jieba": _jieba,
    "sudachi": _sudachi,
    "icu": _icu,
}
"""Each cuts a text into pieces that together are the whole text."""
