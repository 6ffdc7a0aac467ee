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
_OTHER_SCRIPT = re.compile(rb"[\x80-\xff]{4}")
_INSIDE_WORD = re.compile(rb"(?<=[a-z])[\x8a\x9a-\x9f\xb1-\xb3\xb6\xb9-\xff](?=[a-z\xb9-\xff])")
_SURE_OF_SCRIPT, _SURE_OF_LETTERS = 3, 5
"""It takes this many words for the detector to overrule a declaration. Signs do not count."""
_UNDETECTED = (
    "iso-8859-3",
    "iso-8859-10",
    "iso-8859-14",
    "iso-8859-15",
    "iso-8859-16",
    "macintosh",
)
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
    # ISO-2022-JP is valid UTF-8, but for its escapes. Looking for ESC alone is a quick first test.
    if "\ufffd" not in text and not (b"\x1b" in content and b"\x1b$B" in content):
        return text
    invalid = text.count("\ufffd") - content.count("\ufffd".encode())
    foreign = len(text) - len(text.encode("ascii", "ignore"))
    if foreign and 2 * invalid <= foreign:
        return text
    return content.decode(f"whatwg-{_legacy_charset(content, declared)}")


def _legacy_charset(content: bytes, declared: str | None) -> str:
    """Return the declared charset that fits the bytes best, unless the words rule out all."""
    in_page = match[1].decode() if (match := _DECLARATION.search(content, 0, 8192)) else None
    known = [lookup(label) for label in (declared, in_page) if label]
    names = [charset.name for charset in known if charset and charset.name not in _NOT_LEGACY]
    guesses = detect_all(_PAST_META + content)
    best = guesses[0]
    for guess in guesses:
        if guess.confidence > best.confidence / 2 and (guess.encoding or "").lower() in names:
            return str(guess.encoding)
    words = len((_OTHER_SCRIPT if best.language else _INSIDE_WORD).findall(content))
    is_sure = words >= (_SURE_OF_SCRIPT if best.language else _SURE_OF_LETTERS)
    is_sure |= best.encoding == "ISO-2022-JP"
    if names and not (is_sure and (best.language or names[-1] not in _UNDETECTED)):
        return str(names[-1])
    return best.encoding or "windows-1252"
