"""Says how much of a word each letter is, in the scripts that are written without spaces.

No dictionary finds the words of such text. Each letter is compared by itself, so that a copy is
found wherever it starts, and counts as the part of an English word that it says on average.
"""

import re

WORD = 20
"""The weight of a whole word."""

_WEIGHTS = {
    12: [
        (0x3005, 0x3007),  # Han's repetition marks and zero
        (0x3021, 0x3029),  # Hangzhou numerals
        (0x3400, 0x4DBF),  # Han
        (0x4E00, 0x9FFF),
        (0xF900, 0xFAFF),
        (0x20000, 0x3FFFF),
        (0xA000, 0xA48C),  # Yi
        (0x17000, 0x18D7F),  # Tangut and Khitan
        (0x1B170, 0x1B2FF),  # Nushu
    ],
    6: [
        (0x0F00, 0x0FFF),  # Tibetan
        (0x3031, 0x3035),  # Kana
        (0x3041, 0x30FF),
        (0x31F0, 0x31FF),
        (0x1AFF0, 0x1B16F),
        (0x3105, 0x312F),  # Bopomofo
        (0x31A0, 0x31BF),
    ],
    5: [
        (0x0E00, 0x0EFF),  # Thai and Lao
        (0x1000, 0x109F),  # Myanmar
        (0xA9E0, 0xA9FF),
        (0xAA60, 0xAA7F),
        (0x1780, 0x17FF),  # Khmer
        (0x1950, 0x19DF),  # Tai Le and New Tai Lue
        (0x1A00, 0x1AAF),  # Buginese and Tai Tham
        (0xAA80, 0xAADF),  # Tai Viet
        (0x1B00, 0x1B7F),  # Balinese
        (0x1BC0, 0x1BFF),  # Batak
        (0xA980, 0xA9DF),  # Javanese
        (0x11700, 0x1174F),  # Ahom
    ],
}
RANGES = [(first, last, weight) for weight, some in _WEIGHTS.items() for first, last in some]
"""The first and the last code point of each block, and the weight of each letter in the block."""

MOST_LETTERS_A_WORD = WORD // min(_WEIGHTS)

_BLOCKS = "".join(f"{chr(first)}-{chr(last)}" for first, last, _ in RANGES)
# The blocks have punctuation too, such as the "・" that English text borrows.
_LETTER = re.compile(rf"[{_BLOCKS}](?<=\w)")
_GAP = re.compile(rf"(?<=[{_BLOCKS}]) (?=[{_BLOCKS}])")


def has_unspaced(text: str) -> bool:
    """Return whether a folded text has a letter of a script that is written without spaces."""
    return not text.isascii() and bool(_LETTER.search(text))


def as_written(terms: str) -> str:
    """Remove the spaces that `Words.spelled` puts between the letters of these scripts."""
    return _GAP.sub("", terms)
