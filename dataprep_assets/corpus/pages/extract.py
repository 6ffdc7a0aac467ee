"""Extracts the main text of a web page. The same page always gives the same text."""

import re
import sys
import warnings

from dataprep_assets.corpus.decoding import CONTROL_CHARACTER
from dataprep_assets.corpus.records import BadRecordError

REVISION = 2
"""Raise this when a change of ours gives other text for some page, so that pages are read again."""
MAX_PAGE_BYTES = 16 << 20
PAGE_TOO_LARGE = "the page is over 16 MB"
_MAX_ATTRIBUTES = _MAX_OPTIONS = 10_000
_MAX_REOPENED = 20_000
_OTHER_FORMAT = re.compile(
    r"""%PDF-|%!PS|\{\\rtf|\s*+(?:\[\s*+)?\{\s*+"[^"]*+"\s*+:"""
    r"|\s*+(?:<[?!][^>]*+>\s*+)*+<(?:rss|feed|rdf:RDF|urlset|sitemapindex)\b"
)


def is_other_format(page: str) -> bool:
    """Return whether what claims to be a page is binary, or a PDF, JSON, a feed or the like."""
    start = page[:2000]
    # A real page may have a stray control character.
    allowed = len(start) // 50 if start.lstrip()[:1] == "<" else 1
    return len(CONTROL_CHARACTER.findall(start)) > allowed or bool(_OTHER_FORMAT.match(start))


def page_text(page: str, extractor: str) -> str:
    """Return a page's text. `extractor` is an extractor's name, followed by its version."""
    if extractor.startswith("faithful"):
        from dataprep_assets.corpus.pages.faithful import faithful_text

        return faithful_text(page)
    _check_for_other_parsers(page)
    try:
        return _trafilatura(page) if extractor.startswith("trafilatura") else _resiliparse(page)
    except (ValueError, RecursionError) as error:
        raise BadRecordError(f"the page cannot be parsed ({type(error).__name__})") from None


def _check_for_other_parsers(page: str) -> None:
    """Reject a page on which trafilatura or resiliparse would need quadratic time or memory.

    A timeout would be simpler, but would give other results on a slower machine.
    """
    from dataprep_assets.corpus.pages.tree import parse

    document = parse(page)
    if document.xpath(f"//@*[{_MAX_ATTRIBUTES + 1}]"):
        raise BadRecordError(f"the page has a tag with over {_MAX_ATTRIBUTES:,} attributes")
    if len(document.select("option")) > _MAX_OPTIONS:
        raise BadRecordError(f"the page has over {_MAX_OPTIONS:,} options")
    # A parser opens each unclosed <b> or <font> again in every later paragraph.
    if document.xpath(f"count(//*) > {page.count('<') - page.count('</') + _MAX_REOPENED}"):
        raise BadRecordError("the page has too many unclosed tags such as <b> and <font>")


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
