"""Extracts the main text of a web page. The same bytes always give the same text."""

import sys
import warnings

from dataprep_assets.corpus.formats.page_limits import require_tame
from dataprep_assets.corpus.records import BadRecordError

MAX_PAGE_BYTES = 16 << 20
PAGE_TOO_LARGE = "the page is over 16 MB"


def page_text(content: bytes, charset: str | None, extractor: str) -> str:
    """Return a page's text. Without a `charset`, the library finds it in the page or guesses."""
    from resiliparse.parse.encoding import bytes_to_str, detect_encoding

    if len(content) > MAX_PAGE_BYTES:
        raise BadRecordError(PAGE_TOO_LARGE)
    html = bytes_to_str(
        content, charset or detect_encoding(content, from_html_meta=True) or "utf-8"
    )
    require_tame(html, html.encode() if b"\0" in content[:64] else content)
    try:
        return _trafilatura(html) if extractor.startswith("trafilatura") else _resiliparse(html)
    except (ValueError, RecursionError) as error:
        raise BadRecordError(f"the page cannot be parsed ({type(error).__name__})") from None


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
