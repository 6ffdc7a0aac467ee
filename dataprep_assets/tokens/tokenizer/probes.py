"""Fixed texts that show where tokenizers differ, and what a tokenizer loses."""

from collections.abc import Callable

AWKWARD_TEXTS = [
    "Hello, world! I'm sure they'll say it's DON'T, not don\u2019t.",
    " leading, trailing and  double  spaces ",
    "\ttabs\t\tand\r\nline\n\n\nends \n \n" + " " * 70 + "x",
    "1234567890 3.14159 1,000,000 0x1F 1st \u0663\u0664 \u00bd \u2167",
    "def f(x_1, *args):\n        return {'k': [x_1 ** 2]}  # https://a.b/c?d=e&f",
    "caf\u00e9 cafe\u0301 \u212b \ufb01 \u0130stanbul Stra\u00dfe \u01c5 \uff21\uff42",
    "日本語のテキスト、中文。한국어 \u1112\u1161\u11ab ภาษาไทย हिन्दी Привет",
    "\U0001f468\u200d\U0001f469\u200d\U0001f467 \u2764\ufe0f \U0001fae8 \U000e0041 \U0010ffff",
    "\x00\x01\x1c\x7f\x85\xa0\u2003\u2028\u200b\u3000\ufeff\ufffd",
    # SentencePiece's mark for a space sends a text to the reference, so it has its own text.
    "a\u2581b \u2581",
    "a" * 300 + "=" * 200 + "\n" * 40,
    " ",
    "".join(f"{' ' * run}a{' ' * run}\n" for run in range(1, 40)),
]

SCANNED_TEXT = "".join(f"{' ' * run}1" for run in range(1, 70)) + ";\r\n m\u00b2.'some"
"""Text that GPT-2's pattern splits at places that SentencePiece's merges span."""

WORD_TEXTS = [
    " ".join(f"{'-' * run} 1{'0' * run} x{'.' * run}" for run in range(1, 40)),
    "a\vb\fc \u00aa\u0301 x\u0301\u0323 \u039f\u03a3 \u9f98\u9f98<unk>\u9f98 \u2026 ##s ",
    "a\n\u200d\u0301b \u200d\u0301b",
    "a \x01",
]
"""Texts with ties between pieces, and with characters that a normalizer drops or joins."""

DISPUTED_CHARACTERS = [
    # PCRE2, which fastokens uses for a pattern that it does not know, treats this as a space.
    "\u180e",
    # These numerals are newer than the tables of the regex libraries.
    *map(chr, [*range(0x11DE0, 0x11DEA), *range(0x16FF4, 0x16FF7)]),
]
"""The only Unicode characters at which an engine is known to split text unlike its reference."""

# NFC and NFKC leave these unchanged.
_ORDINARY_TEXTS = ("Hello, world!", "café 日本語 Привет", "one\n  two")


def around(spelling: str) -> str:
    """Return a text that has a token's spelling at its ends, and beside letters and spaces."""
    return f"{spelling}a{spelling} {spelling} \n{spelling}"


def beside(character: str) -> str:
    """Return a text that has a character after spaces, letters, digits and punctuation."""
    return character.join(["a  ", "'s", ".a\n\n", "123 ", "1", " .", "\n", "a\n\n ", "a\t ", ""])


def lost_text(round_trip: Callable[[str], str]) -> list[str]:
    """Return a note on the first ordinary text that does not decode back to itself, if any."""
    for text in _ORDINARY_TEXTS:
        try:
            back = round_trip(text)
        except Exception as error:  # The tokenizer libraries raise bare exceptions.
            return [f"it cannot encode {text!r} ({error})"]
        if back.removeprefix(" ") != text:
            return [
                f"it loses text: {text!r} does not decode back, but gives {back!r}. "
                "Check that the model's tokenizer is meant to do so"
            ]
    return []
