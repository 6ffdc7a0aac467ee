"""What the rules need to know of each Unicode code point, as bits in one table."""

import sys
import unicodedata
from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

SPACE, LINE_BREAK, LETTER = 1, 2, 4
SEPARATOR = 32
"""Punctuation, which makes no word."""
TERMINAL = 64
"""A mark that ends a line well, to FineWeb. A token of only these and separators is no word."""
SENTENCE_END, UNICODE_PUNCTUATION = 128, 256
"""What spaCy's sentencizer looks at."""
ASCII_LETTER = 512

CODE_POINTS = sys.maxunicode + 1

# The code points that datatrove 0.10.1 takes for punctuation. They follow no Unicode property: the
# second set is close to Sentence_Terminal, which changes with each version of Unicode.
_SEPARATORS = """
0-8 b-1f 21-2f 3a-40 5b-60 7b-9f ab b4 bb 2013-2014 2019 201c-201e 2026 2236 2501 25ba 3001-3002
3008-300d 3010-3011 ff01 ff05 ff08-ff09 ff0c ff0e ff11 ff1a-ff1b ff1f ff5e
"""
_TERMINALS = """
21 2e 3f 589 61d-61f 6d4 700-702 7f9 837 839 83d-83e 964-965 104a-104b 1362 1367-1368 166e
1735-1736 17d4-17d6 17d9-17da 1803 1809 1944-1945 1aa8-1aab 1b5a-1b5b 1b5e-1b5f 1b7d-1b7e
1c3b-1c3c 1c7e-1c7f 203c-203d 2047-2049 2e2e 2e3c 2e53-2e54 3002 a4ff a60e-a60f a6f3 a6f7
a876-a877 a8ce-a8cf a92f a9c8-a9c9 aa5d-aa5f aaf0-aaf1 abeb fe52 fe56-fe57 ff01 ff0e ff1f ff61
10a56-10a57 10f55-10f59 10f86-10f89 11047-11048 110be-110c1 11141-11143 111c5-111c6 111cd
111de-111df 11238-11239 1123b-1123c 112a9 1144b-1144c 115c2-115c3 115c9-115d7 11641-11642
1173c-1173e 11944 11946 11a42-11a43 11a9b-11a9c 11c41-11c42 11ef7-11ef8 11f43-11f44 16a6e-16a6f
16af5 16b37-16b38 16b44 16e98 1bc9f 1da88
"""


def _characters(ranges: str) -> frozenset[str]:
    pairs = ([int(end, 16) for end in pair.split("-")] for pair in ranges.split())
    return frozenset(chr(point) for pair in pairs for point in range(pair[0], pair[-1] + 1))


SEPARATORS, TERMINALS = _characters(_SEPARATORS), _characters(_TERMINALS)


def character_flags(sentence_ends: Iterable[str]) -> NDArray[np.uint16]:
    """Return the bits of every code point, by this Python's version of Unicode."""
    everything = list(map(chr, range(CODE_POINTS)))
    spaces = list(filter(str.isspace, everything))
    members: dict[int, Iterable[str]] = {
        SPACE: spaces,
        LINE_BREAK: (space for space in spaces if space.splitlines() == [""]),
        LETTER: filter(str.isalpha, everything),
        SEPARATOR: SEPARATORS,
        TERMINAL: TERMINALS,
        SENTENCE_END: sentence_ends,
        UNICODE_PUNCTUATION: (
            character for character in everything if unicodedata.category(character)[0] == "P"
        ),
        ASCII_LETTER: filter(str.isalpha, everything[:128]),
    }
    flags = np.zeros(CODE_POINTS, np.uint16)
    for bit, characters in members.items():
        flags[list(map(ord, characters))] |= bit
    return flags
