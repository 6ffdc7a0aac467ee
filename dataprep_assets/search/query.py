"""Matches a text whatever its case and spacing, and a URL whatever its spelling."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Self

from dataprep_assets.corpus.documents.urls import URL, plain_url
from dataprep_assets.errors import SettingsError

# The soft hyphen, the zero-width space and joiners, and the byte-order mark.
_INVISIBLE = "\u00ad\u200b\u200c\u200d\u2060\ufeff"
_QUOTES = dict.fromkeys("\u2018\u2019", "'") | dict.fromkeys("\u201c\u201d\u201e", '"')
# Thai, Lao, Tibetan, Myanmar, Khmer, Chinese and Japanese put no spaces between words, and Korean
# writers differ on where they go.
_UNSPACED = re.compile(
    "[\u0e00-\u109f\u1100-\u11ff\u1780-\u17ff\u2e80-\u9fff\uac00-\ud7ff\uf900-\ufaff\uff66-\uffdc"
    "\U00020000-\U0003ffff]"
)
_SHORT = 16
"""Below this many characters, words must break where the query's do: "tent" is not "at entry"."""
_HOST = re.compile(r"[\w-]+(\.[\w-]+)+\.?(:\d+)?")
_CONTEXT, _LONGEST_MATCH = 60, 120
_REPLACEMENT = "\ufffd"


def folded(text: str) -> str:
    """Return a text without case, curly quotes and invisible characters, in composed form."""
    if text.isascii():
        return text.lower()
    # Turkish has a dotted and a dotless I, whose cases differ from those of other languages.
    plain = text.casefold().replace("i\u0307", "i").replace("\u0131", "i")
    for character in _INVISIBLE:
        plain = plain.replace(character, "")
    for typeset, typed in _QUOTES.items():
        plain = plain.replace(typeset, typed)
    return unicodedata.normalize("NFC", plain)


@dataclass(frozen=True)
class Query:
    pattern: re.Pattern[str]
    """This matches in a folded text."""
    characters: str
    """The folded text, without its spacing."""
    url: str | None
    """The plain form of the text, if that can be a URL."""

    @classmethod
    def of(cls, text: str) -> Self:
        text = text.strip()
        parts = URL.fullmatch(text)
        is_url = parts and ("//" in text[: parts.start("host")] or _HOST.fullmatch(parts["host"]))
        url = plain_url(text) if is_url else None
        had_scheme = had_slash = False
        if parts and is_url:
            # A document may mention the URL with another scheme, or without the last slash.
            had_scheme, had_slash = parts.start("host") > 0, text.endswith("/")
            text = text[parts.start("host") :].rstrip("/")
        # Arguments that are not UTF-8 arrive with surrogates, which no document has.
        if re.search("[\ud800-\udfff]", text):
            raise SettingsError("The text to find is not valid UTF-8.")
        if not (words := folded(text).split()):
            raise SettingsError("The text to find is empty.")
        characters = "".join(words)
        starts = set(accumulate(map(len, words)))
        # A pattern that starts with a plain character is searched several times faster.
        pattern = [re.escape(characters[0]), "(?<![a-z0-9.@-].)" if had_scheme else ""]
        for at, character in enumerate(characters[1:], 1):
            pair = characters[at - 1 : at + 1]
            if len(characters) >= _SHORT or not _are_spaced_letters(pair):
                pattern.append(r"\s*+")
            elif at in starts:
                pattern.append(r"\s++")
            pattern.append(re.escape(character))
        pattern.append("(?![a-z0-9_-]|\\.[a-z0-9])" if had_slash else "")
        return cls(re.compile("".join(pattern)), characters, url)

    def is_url(self, value: str) -> bool:
        """Return whether a record's field is this URL."""
        return plain_url(value) == self.url

    def excerpt(self, text: str) -> str | None:
        """Return the first match with some text around it, on one line, or None without a match."""
        if not (match := self.pattern.search(plain := folded(text))):
            return None
        start, end = match.span()
        if not text.isascii() and (len(plain) != len(text) or folded(text[:end]) != plain[:end]):
            start, end = (_unfolded_place(text, place) for place in (start, end))
        return excerpt_at(text, start, end)

    def pieces_with_match(self, pieces: Sequence[str]) -> set[int]:
        """Return the numbers of the pieces of a text that hold at least a part of a match."""
        texts = list(map(folded, pieces))
        for at in range(1, len(texts)):
            texts[at - 1 : at + 1] = self._with_split_character(*texts[at - 1 : at + 1])
        ends = list(accumulate(map(len, texts)))
        return {
            number
            for match in self.pattern.finditer("".join(texts))
            for number in range(
                bisect_right(ends, match.start()), bisect_left(ends, match.end()) + 1
            )
        }

    def _with_split_character(self, before: str, after: str) -> tuple[str, str]:
        """Restore a character whose bytes two pieces share, if a match needs it."""
        if before.endswith(_REPLACEMENT) and after.startswith(_REPLACEMENT):
            head, tail = before.rstrip(_REPLACEMENT), after.lstrip(_REPLACEMENT)
            reach = 4 * len(self.characters)
            near = head[-reach:]
            for character in dict.fromkeys(self.characters):
                matches = self.pattern.finditer(near + character + tail[:reach])
                if any(match.start() <= len(near) < match.end() for match in matches):
                    return head + character, tail
        return before, after


def _are_spaced_letters(pair: str) -> bool:
    """Return whether two characters can be neighbours within a word of a script with spaces."""
    return all(unicodedata.category(c)[0] in "LMN" for c in pair) and not _UNSPACED.search(pair)


def _unfolded_place(text: str, place: int) -> int:
    """Return the place in a text that a place in its folded form stands for."""
    # A folded text is seldom much shorter, and the match may be near the start of a long one.
    last = 2 * place if len(folded(text[: 2 * place])) >= place else len(text)
    return bisect_left(range(min(last, len(text))), place, key=lambda at: len(folded(text[:at])))


def excerpt_at(text: str, start: int, end: int) -> str:
    first, stop = max(0, start - _CONTEXT), min(end, start + _LONGEST_MATCH) + _CONTEXT
    return "…" * (first > 0) + " ".join(text[first:stop].split()) + "…" * (stop < len(text))
