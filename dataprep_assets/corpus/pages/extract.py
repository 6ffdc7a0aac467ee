"""Extracts the main text of a web page. The same bytes always give the same text."""

import codecs
import sys
import warnings
from functools import cache

from dataprep_assets.corpus.decoding import decode
from dataprep_assets.corpus.pages.limits import check_page_limits
from dataprep_assets.corpus.records import BadRecordError

MAX_PAGE_BYTES = 16 << 20
PAGE_TOO_LARGE = "the page is over 16 MB"
_BROWSER_CODECS = {
    "shift_jis": "cp932",
    "euc_jp": "euc_jis_2004",
    "euc_kr": "cp949",
    "gbk": "gb18030",
    "big5": "big5hkscs",
}
"""Browsers read these charsets as their supersets. `webencodings.lookup` lacks two of them."""


def page_text(content: bytes, charset: str | None, extractor: str) -> str:
    """Return a page's text. Without a `charset`, the library finds it in the page or guesses."""
    if len(content) > MAX_PAGE_BYTES:
        raise BadRecordError(PAGE_TOO_LARGE)
    # As in a browser, a byte-order mark overrules the charset, and a bad byte becomes U+FFFD.
    html = "".join(
        decode([content], _browser_codec(charset or _detected_charset(content)), "replace")
    )
    check_page_limits(html, html.encode() if b"\0" in content[:64] else content)
    try:
        return _trafilatura(html) if extractor.startswith("trafilatura") else _resiliparse(html)
    except (ValueError, RecursionError) as error:
        raise BadRecordError(f"the page cannot be parsed ({type(error).__name__})") from None


def _detected_charset(content: bytes) -> str:
    from resiliparse.parse.encoding import detect_encoding

    charset = detect_encoding(content, from_html_meta=True) or "utf-8"
    # A page whose own tag could be read as ASCII is not UTF-16, whatever the tag says.
    return (
        "utf-8" if charset.lower().startswith("utf-16") and b"\0" not in content[:64] else charset
    )


@cache
def _browser_codec(charset: str) -> str:
    return _BROWSER_CODECS.get(name := codecs.lookup(charset).name, name)


def _resiliparse(html: str) -> str:
    from resiliparse.extract.html2text import extract_plain_text

    return extract_plain_text(html, main_content=True, alt_texts=False, list_bullets=False)


def _trafilatura(html: str) -> str:
    if "trafilatura" not in sys.modules:
        # Its downloader, which we never use, warns of a missing SOCKS package.
        warnings.filterwarnings("ignore", "SOCKS support in urllib3")
    from trafilatura import extract

    # These are FineWeb's settings, except that its deduplication remembers earlier pages.
    return extract(html, favor_precision=True, include_comments=False, deduplicate=False) or ""
