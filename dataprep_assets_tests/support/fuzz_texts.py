"""Seeded texts made of the pieces that word splitters and cleaning rules trip over."""

import random

_PIECES = [
    *"the be to of and that have with a I it we don can gon im cannot Mr e.g U.S a.m vs".split(),  # noqa: SIM905
    *".,;:!?'\"()[]{}<>-_/\\@#$%&*+=~^|`…•’“”«»—–°§©€£¿。、！？",  # noqa: RUF001
    *["n't", "'s", "'ll", "’s", "...", "..", "--", ":)", ":-)", "(:", "<3", "^_^", "o.O", "8)"],  # noqa: RUF001
    *["http://", "https://", "www.", "example", ".com", ".org/", "a@b.co", ":80", "10.0.0.1"],
    *["1", "23", "4.5", "1,000", "٣", "²", "km", "kg", "US$", "°C", "12am", "3pm", "4.3.2.1"],
    *["[1]", "[]", "[edit]", "[citation needed]", "Lorem Ipsum", "JavaScript", "terms of use"],
    *["use coo\u212aies", "İ", "ß", "ΟΔΟΣ", "é", "e\u0301", "ﬁ", "東京", "привет", "مرحبا", "한글"],
    *["😀", "\0", "\x7f", "\u200b", "\ufeff", "\U0010ffff", "A", "Ab", "x" * 40, "</s>"],
]
_SPACES = [*" " * 24, *"\n" * 5, "  ", "\n\n", "\r\n", *"\r\t\v\f\x1c\x1f\x85\xa0\u2028\u3000"]


def awkward_text(seed):
    choose = random.Random(seed)
    pieces = choose.sample(_PIECES, choose.choice([2, 5, 20, len(_PIECES)]))
    spacing, parts = choose.choice([0.1, 0.4, 0.9]), []
    for _ in range(choose.choice([0, 1, 3, 20, 150])):
        anything = chr(choose.choice([choose.randrange(0xD800), choose.randrange(0xE000, 0x20000)]))
        parts.append(anything if choose.random() < 0.02 else choose.choice(pieces))
        parts += [choose.choice(_SPACES)] if choose.random() < spacing else []
        if choose.random() < 0.02:
            parts += parts[-choose.randrange(1, 30) :]
    return "".join(parts)
