"""Extracts the main text of a web page. The same bytes always give the same text."""

import re
from collections import Counter

import numpy as np

from dataprep_assets.corpus.records import BadRecordError

MAX_PAGE_BYTES = 16 << 20
MAX_TAGS = 500_000
MAX_DEPTH = 1000
PAGE_TOO_LARGE = "the page is over 16 MB"

_TAG = re.compile(
    r"<!--.*?(?:-->|\Z)|<(script|style|textarea)\b.*?(?:</\1|\Z)|<(/?)([a-z][^\s/>]*+)([^>]*+)",
    re.DOTALL | re.IGNORECASE,
)
# These are the void elements, and those that the next one of their kind closes.
_NEVER_NESTS = re.compile(
    "area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr"
    "|a|body|colgroup|dd|dt|head|html|li|optgroup|option|p|rp|rt|tbody|td|tfoot|th|thead|tr"
)
_LETTERS = np.array([byte & 31 if bytes([byte]).isalpha() else 0 for byte in range(256)])


def page_text(content: bytes, charset: str | None, extractor: str) -> str:
    """Return a page's text. Without a `charset`, the library finds it in the page or guesses."""
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding

    if len(content) > MAX_PAGE_BYTES:
        raise BadRecordError(PAGE_TOO_LARGE)
    html = bytes_to_str(
        content, charset or detect_encoding(content, from_html_meta=True) or "utf-8"
    )
    _require_tame(html, html.encode() if b"\0" in content[:64] else content)
    try:
        return _trafilatura(html) if extractor.startswith("trafilatura") else _resiliparse(html)
    except (ValueError, RecursionError) as error:
        raise BadRecordError(f"the page cannot be parsed ({type(error).__name__})") from None


def _resiliparse(html: str) -> str:
    from resiliparse.extract.html2text import extract_plain_text

    return extract_plain_text(html, main_content=True, alt_texts=False, list_bullets=False)


def _trafilatura(html: str) -> str:
    from trafilatura import extract

    # These are FineWeb's settings, except that its deduplication remembers earlier pages.
    return extract(html, favor_precision=True, include_comments=False, deduplicate=False) or ""


def _require_tame(html: str, content: bytes) -> None:
    """Raise before parsing, whose time and memory grow with the square of a page's depth."""
    data = np.frombuffer(content + b"   ", np.uint8)
    tags = np.flatnonzero(data == ord("<"))
    if len(tags) > MAX_TAGS:
        raise BadRecordError(f"the page has over {MAX_TAGS:,} tags")
    if len(tags) <= MAX_DEPTH:
        return
    # A quick bound on the depth spares most pages the scan, which is slower than the extraction.
    closes = data[tags + 1] == ord("/")
    first, second = _LETTERS[data[tags + 1 + closes]], _LETTERS[data[tags + 2 + closes]]
    steps = np.where(closes, -1, 1) * (first > 0)
    strays = -np.bincount(first * 32 + second, steps).clip(max=0).sum()
    if steps.cumsum().max() + strays > MAX_DEPTH and _is_too_deep(html):
        raise BadRecordError(f"the page has elements nested or unclosed over {MAX_DEPTH:,} deep")


def _is_too_deep(html: str) -> bool:
    unclosed, depth = Counter[str](), 0
    for tag in _TAG.finditer(html):
        if not tag[3] or _NEVER_NESTS.fullmatch(name := tag[3].lower()):
            continue
        # Only SVG and MathML let a tag close itself.
        is_whole = tag[4].endswith("/") and (unclosed["svg"] or unclosed["math"])
        step = -min(1, unclosed[name]) if tag[2] else int(not is_whole)
        unclosed[name] += step
        if (depth := depth + step) > MAX_DEPTH:
            return True
    return False
