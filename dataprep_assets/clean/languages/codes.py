"""Reads the ways in which users, models and FineWeb-2 spell a language."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache

from dataprep_assets.project.cleaning import ANY_LANGUAGE

LABEL_PREFIX = "__label__"
ENGLISH = "eng_Latn"

_USUAL_MEMBER = {
    "ak": "twi",
    "ar": "arb",
    "ay": "ayr",
    "az": "azj",
    "cr": "crk",
    "et": "ekk",
    "ff": "fuv",
    "gn": "gug",
    "ik": "esi",
    "iu": "ike",
    "kg": "kng",
    "kr": "knc",
    "ku": "kmr",
    "kv": "kpv",
    "lv": "lvs",
    "mg": "plt",
    "mn": "khk",
    "ms": "zsm",
    "ne": "npi",
    "no": "nob",
    "oj": "ojb",
    "om": "gaz",
    "or": "ory",
    "ps": "pbt",
    "qu": "quy",
    "sq": "als",
    "sw": "swh",
    "tl": "fil",
    "uz": "uzn",
    "yi": "ydd",
    "za": "zyb",
    "zh": "cmn",
}
"""These codes name a group of languages, where GlotLID and FineWeb-2 name only its members."""
_COMMON_CODE = {member: code for code, member in _USUAL_MEMBER.items()}
_WIKIPEDIA_CODES = {"als": "gsw", "bh": "bho"}
"""lid.176 has Wikipedia's codes. In ISO 639-3, `als` is Albanian and not Alemannic."""
_SAME_SCRIPT = {"Hans": "Hani", "Hant": "Hani", "Kore": "Hang"}
_NO_LANGUAGE = ("und", "zxx")
"""GlotLID's labels for unknown scripts, and for noise such as text in a wrong encoding."""


@dataclass(frozen=True)
class LanguageCode:
    language: str
    """The ISO 639-3 code of an individual language, or else the name as it was given."""
    script: str = ""

    def __str__(self) -> str:
        """Return the name as FineWeb-2 spells it, such as `deu_Latn`."""
        return f"{self.language}_{self.script}" if self.script else self.language

    @property
    def common(self) -> str:
        """Return the code that people use: that of two letters, if the language has one."""
        two_letters = getattr(_iso_entry(self.language), "alpha_2", self.language)
        return _COMMON_CODE.get(self.language, two_letters)

    @property
    def is_known(self) -> bool:
        return _iso_entry(self.language) is not None

    @property
    def is_language(self) -> bool:
        return self.language not in _NO_LANGUAGE

    def matches(self, other: "LanguageCode") -> bool:
        """Return whether both name one language. A code without a script stands for every one."""
        return self.language == other.language and len({self.script, other.script} - {""}) < 2


@cache
def parse_code(name: str) -> LanguageCode:
    """Read a code such as `de`, `deu`, `deu_Latn` or `sr-Latn`."""
    name = name.removeprefix(LABEL_PREFIX).lower()
    parts = re.fullmatch("([a-z]{2,3})(?:[-_]([a-z]{4}))?", name)
    if not parts:
        return LanguageCode(name)
    entry, script = _iso_entry(parts[1]), (parts[2] or "").title()
    language = _USUAL_MEMBER.get(getattr(entry, "alpha_2", ""), getattr(entry, "alpha_3", parts[1]))
    return LanguageCode(language, _SAME_SCRIPT.get(script, script))


def parse_label(label: str) -> LanguageCode:
    """Read a label of a language model."""
    return parse_code(_WIKIPEDIA_CODES.get(label.removeprefix(LABEL_PREFIX), label))


def is_among(name: str, codes: Sequence[str]) -> bool:
    """Return whether a user's codes may stand for a name such as `deu_Latn`, with some model."""
    language, _, script = name.partition("_")
    named = (parse(code) for code in codes for parse in (parse_code, parse_label))
    return ANY_LANGUAGE in codes or any(map(LanguageCode(language, script).matches, named))


def _iso_entry(code: str) -> object | None:
    import pycountry

    entry: object | None = pycountry.languages.get(**{f"alpha_{2 if len(code) == 2 else 3}": code})
    return entry
