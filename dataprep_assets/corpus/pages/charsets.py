"""Turns a page's bytes into text, also where the page names the wrong charset.

No library call does this alone. Those that follow the declaration garble a wrongly declared page.
Those that ignore it read "£5" as "Ł5", and garble a whole page of UTF-8 for one stray byte.
"""

import re

from turbohtml.detect import detect_all
from webencodings import lookup

from dataprep_assets.corpus.decoding import decode

_PAST_META = b" " * 1024
"""The detector takes a meta tag in the first 1,024 bytes at its word. After these, it sees none."""
_DECLARATION = re.compile(
    rb"""<(?:meta\b[^<>]*?charset|\?xml\b[^<>]*?encoding)\s*+=\s*+["']?([\w.:-]++)""", re.IGNORECASE
)
_SURE = 16
"""With this many bytes outside ASCII, the detector may overrule a declaration."""
_WITHOUT_MARK = {b"<\0": "utf-16-le", b"\0<": "utf-16-be"}
_SUPERSETS = {"shift_jis": "cp932", "euc_jp": "euc_jis_2004", "euc_kr": "cp949", "gbk": "gb18030"}
_SUPERSETS |= {"gb2312": "gb18030", "big5": "big5hkscs"}
"""Browsers read these charsets as their supersets, so pages use those."""
_NOT_LEGACY = ("utf-8", "utf-16le", "utf-16be", "replacement", "x-user-defined")


def html_in_encoding(content: bytes, encoding: str) -> str:
    """Decode a page by the user's setting, which only a byte-order mark overrules."""
    return "".join(decode([content], _SUPERSETS.get(encoding, encoding), "replace"))


def page_html(content: bytes, declared: str | None = None) -> str:
    """Decode a page. `declared` is the charset in its HTTP header."""
    text = "".join(decode([content], _WITHOUT_MARK.get(content[:2], "utf-8"), "replace"))
    # ISO-2022-JP is valid UTF-8, but for its escapes.
    if "\ufffd" not in text and b"\x1b$B" not in content:
        return text
    invalid = text.count("\ufffd") - content.count("\ufffd".encode())
    foreign = len(text) - len(text.encode("ascii", "ignore"))
    if foreign and 2 * invalid <= foreign:
        return text
    has_enough_text = foreign >= _SURE or not invalid
    return content.decode(f"whatwg-{_legacy_charset(content, declared, has_enough_text)}")


def _legacy_charset(content: bytes, declared: str | None, has_enough_text: bool) -> str:
    """Return the declared charset that fits the bytes best, unless they rule out all of those."""
    in_page = match[1].decode() if (match := _DECLARATION.search(content, 0, 8192)) else None
    known = [lookup(label) for label in (declared, in_page) if label]
    names = [charset.name for charset in known if charset and charset.name not in _NOT_LEGACY]
    guesses = detect_all(_PAST_META + content)
    best = guesses[0]
    for guess in guesses:
        if guess.confidence > best.confidence / 4 and (guess.encoding or "").lower() in names:
            return str(guess.encoding)
    # Servers declare Latin-1 by default. Any other Latin charset was someone's choice.
    is_overruled = has_enough_text and (best.language or set(names) == {"windows-1252"})
    if names and not is_overruled:
        return str(names[-1])
    return best.encoding or "windows-1252"
