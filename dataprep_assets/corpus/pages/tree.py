"""Parses a page into a tree, and names the kinds of its elements."""

import html
import re
from collections.abc import Iterable

import turbohtml
from turbohtml import Document, Element

from dataprep_assets.corpus.records import BadRecordError

MAX_TAGS = 500_000
MAX_DEPTH = 510
"""Like a browser, the parser puts deeper elements beside their text, so 2³² would become 232."""

BLOCK_TAGS = frozenset(
    [
        "address",
        "article",
        "aside",
        "blockquote",
        "body",
        "caption",
        "center",
        "dd",
        "details",
        "dialog",
        "dir",
        "div",
        "dl",
        "dt",
        "fieldset",
        "figcaption",
        "figure",
        "footer",
        "form",
        "h1",
        "h2",
        "h3",
        "h4",
        "h5",
        "h6",
        "header",
        "hgroup",
        "hr",
        "legend",
        "li",
        "listing",
        "main",
        "menu",
        "nav",
        "ol",
        "p",
        "plaintext",
        "pre",
        "search",
        "section",
        "summary",
        "table",
        "tbody",
        "td",
        "tfoot",
        "th",
        "thead",
        "tr",
        "ul",
        "xmp",
    ]
)
HEADINGS = frozenset(("h1", "h2", "h3", "h4", "h5", "h6"))
PREFORMATTED = frozenset(("pre", "listing", "plaintext", "xmp"))
LISTS = frozenset(("ul", "ol", "menu", "dir"))

_XHTML = re.compile(r"""<\?xml\s|<!DOCTYPE html PUBLIC ["']-//W3C//DTD XHTML|/1999/xhtml""")
_XML_SYNTAX = re.compile(
    r"""<(?:
        (?!(?:area|base|br|col|embed|hr|img|input|link|meta|param|source|track|wbr)\b)
        (?P<empty>[a-z][\w:-]*+)(?:\s++[^\s<>=/]++(?:\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'))?+)*+\s*+/>
      | !\[CDATA\[(?P<text>.*?)(?:\]\]>|\Z)
      | !--.*?(?:-->|\Z)
      | (?P<raw>script|style)\b.*?(?:</(?P=raw)|\Z)
    )""",
    re.DOTALL | re.VERBOSE,
)


def parse(page: str) -> Document:
    """Return a page's tree, or raise if the page is past a limit."""
    if len(page) > MAX_TAGS and page.count("<") > MAX_TAGS:
        raise BadRecordError(f"the page has over {MAX_TAGS:,} tags")
    if _XHTML.search(page, 0, 2000):
        page = _XML_SYNTAX.sub(_as_html, page)
    document = turbohtml.parse(page, positions=False, allow_declarative_shadow_roots=False)
    if '<div hidden id="S:' in page:
        _place_streamed_parts(document)
    if document.xpath("/*" * (MAX_DEPTH + 2)):
        raise BadRecordError(f"the page has elements nested or unclosed over {MAX_DEPTH} deep")
    return document


def _as_html(match: re.Match[str]) -> str:
    """Rewrite what only XML knows. In HTML, `<script/>` would swallow the rest of the page."""
    if match["empty"]:
        return f"{match[0][:-2]}></{match['empty']}>"
    is_text = match["text"] is not None and match[0].endswith("]]>")
    return html.escape(match["text"]) if is_text else match[0]


def ancestors_of(elements: Iterable[Element]) -> set[Element]:
    """Return all elements that hold one of these."""
    ancestors = set[Element]()
    for element in elements:
        parent = element.parent
        while type(parent) is Element and parent not in ancestors:
            ancestors.add(parent)
            parent = parent.parent
    return ancestors


def _place_streamed_parts(document: Document) -> None:
    """Move the parts that React sends later, hidden, to their places, as its script would."""
    places = {(e.attr("id") or "")[2:]: e for e in document.select('template[id*=":"]')}
    for part in document.select('div[hidden][id^="S:"]'):
        place = places.pop((part.attr("id") or "")[2:], None)
        if place and part not in place.ancestors:
            place.replace_with(*part)
